//! Doubles as the text of `%e`, `%f`, `%g` and `%a`, without sign or padding.

use std::fmt::{self, Write};

use smallvec::SmallVec;

pub type Text = SmallVec<[u8; 64]>;

/// No double has a non-zero decimal digit further than this from its first digit or from the point.
const EXACT_DIGITS: usize = 1100;
const FRACTION_BITS: u32 = 52;
const FRACTION_MASK: u64 = (1 << FRACTION_BITS) - 1;
const QUIET_BIT: u64 = 1 << (FRACTION_BITS - 1);

#[derive(Clone, Copy)]
pub struct Style {
    /// `e`, `f`, `g` or `a`.
    pub conversion: u8,
    pub precision: Option<usize>,
    /// The `#` flag: keep the point, and the trailing zeros of `%g`.
    pub alternate: bool,
    pub exponent_digits: usize,
    /// Before Windows 10 version 2004, a tie was always rounded away from zero.
    pub ties_to_even: bool,
}

fn append(text: &mut Text, arguments: fmt::Arguments) {
    struct Sink<'a>(&'a mut Text);

    impl Write for Sink<'_> {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.0.extend_from_slice(piece.as_bytes());
            Ok(())
        }
    }
    // Neither the sink nor a number's formatting can fail.
    let _ = Sink(text).write_fmt(arguments);
}

/// The magnitude as `odd * 2^exponent`. It must not be zero.
fn odd_and_exponent(value: f64) -> (u64, i32) {
    let (biased, fraction) = ((value.to_bits() >> FRACTION_BITS) as i32 & 0x7ff, value.to_bits() & FRACTION_MASK);
    let mantissa = if biased == 0 { fraction } else { fraction | 1 << FRACTION_BITS };
    (mantissa >> mantissa.trailing_zeros(), biased.max(1) - 1075 + mantissa.trailing_zeros() as i32)
}

/// Whether the value lies exactly between two multiples of `10^-decimals`.
fn is_tie(value: f64, decimals: i32) -> bool {
    if value == 0.0 {
        return false;
    }
    let (odd, exponent) = odd_and_exponent(value);
    exponent + decimals + 1 == 0
        && (decimals >= 0 || 5u64.checked_pow(decimals.unsigned_abs()).is_some_and(|power| odd % power == 0))
}

/// Adds one in the last place. Returns whether it carried out of the first.
fn increment(digits: &mut [u8]) -> bool {
    for digit in digits.iter_mut().rev().filter(|digit| digit.is_ascii_digit()) {
        if *digit < b'9' {
            *digit += 1;
            return false;
        }
        *digit = b'0';
    }
    true
}

/// The magnitude with that many digits after the point, which is always there.
pub fn fixed(value: f64, decimals: usize, ties_to_even: bool) -> Text {
    let (mut text, exact) = (Text::new(), decimals.min(EXACT_DIGITS));
    if !ties_to_even && is_tie(value, exact as i32) {
        append(&mut text, format_args!("{:.*}", exact + 1, value.abs()));
        text.pop();
        if increment(&mut text) {
            text.insert(0, b'1');
        }
    } else {
        append(&mut text, format_args!("{:.*}{}", exact, value.abs(), if exact == 0 { "." } else { "" }));
    }
    text.resize(text.len() + decimals - exact, b'0');
    text
}

/// The first `count` digits of the magnitude (at least one), and the power of ten of the first.
pub fn significant(value: f64, count: usize, ties_to_even: bool) -> (Text, i32) {
    let nearest = |count: usize| {
        let mut text = Text::new();
        append(&mut text, format_args!("{:.*e}", count - 1, value.abs()));
        let mark = text.iter().rposition(|&byte| byte == b'e').unwrap_or(0);
        let exponent: i32 = str::from_utf8(&text[mark + 1..]).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        text.truncate(mark);
        text.retain(|byte| *byte != b'.');
        (text, exponent)
    };
    let exact = count.clamp(1, EXACT_DIGITS);
    let (mut digits, mut exponent) = nearest(exact);
    if !ties_to_even && is_tie(value, exact as i32 - 1 - exponent) {
        (digits, exponent) = nearest(exact + 1);
        digits.pop();
        if increment(&mut digits) {
            (digits[0], exponent) = (b'1', exponent + 1);
        }
    }
    digits.resize(count.max(1), b'0');
    (digits, exponent)
}

fn push_exponent(text: &mut Text, mark: char, exponent: i32, digits: usize) {
    append(text, format_args!("{mark}{}{:0digits$}", if exponent < 0 { '-' } else { '+' }, exponent.unsigned_abs()));
}

/// A finite magnitude in lower case; `%a` without its `0x`.
pub fn finite(value: f64, style: Style) -> Text {
    let precision = style.precision.unwrap_or(6);
    let (mut text, exponent) = match style.conversion {
        b'a' => return hexadecimal(value, style),
        b'f' => (fixed(value, precision, style.ties_to_even), None),
        b'e' => {
            let (mut digits, exponent) = significant(value, precision + 1, style.ties_to_even);
            digits.insert(1, b'.');
            (digits, Some(exponent))
        }
        _ => general(value, precision.max(1), style),
    };
    if !style.alternate && text.last() == Some(&b'.') {
        text.pop();
    }
    if let Some(exponent) = exponent {
        push_exponent(&mut text, 'e', exponent, style.exponent_digits);
    }
    text
}

fn general(value: f64, precision: usize, style: Style) -> (Text, Option<i32>) {
    let (mut text, exponent) = significant(value, precision, style.ties_to_even);
    let scientific = exponent < -4 || i64::from(exponent) >= precision as i64;
    match exponent {
        _ if scientific => text.insert(1, b'.'),
        0.. => text.insert(exponent as usize + 1, b'.'),
        _ => text.insert_from_slice(0, &b"0.000"[..exponent.unsigned_abs() as usize + 1]),
    }
    while !style.alternate && text.last() == Some(&b'0') {
        text.pop();
    }
    (text, scientific.then_some(exponent))
}

/// Unlike glibc, Microsoft prints all thirteen digits by default.
fn hexadecimal(value: f64, style: Style) -> Text {
    const DIGITS: usize = 13;
    let (bits, precision) = (value.abs().to_bits(), style.precision.unwrap_or(DIGITS));
    let (mut mantissa, exponent) = match bits >> FRACTION_BITS {
        0 => (bits, if bits == 0 { 0 } else { -1022 }),
        biased => (bits & FRACTION_MASK | 1 << FRACTION_BITS, biased as i32 - 1023),
    };
    let kept = precision.min(DIGITS);
    let dropped = 4 * (DIGITS - kept);
    if dropped > 0 {
        let stays_even = style.ties_to_even && mantissa >> dropped & 1 == 0;
        mantissa = (mantissa + (1 << (dropped - 1)) - u64::from(stays_even)) >> dropped;
    }
    let mut text = Text::new();
    append(&mut text, format_args!("{mantissa:00$x}", kept + 1));
    text.resize(precision + 1, b'0');
    if precision > 0 || style.alternate {
        text.insert(1, b'.');
    }
    push_exponent(&mut text, 'p', exponent, 1);
    text
}

/// The UCRT's name for an infinity or a NaN, and the digits that msvcrt uses in its place.
pub fn special_names(value: f64) -> (&'static str, &'static str) {
    match value.to_bits() & FRACTION_MASK {
        0 => ("inf", "1#INF"),
        QUIET_BIT if value.is_sign_negative() => ("nan(ind)", "1#IND"),
        fraction if fraction & QUIET_BIT != 0 => ("nan", "1#QNAN"),
        _ => ("nan(snan)", "1#SNAN"),
    }
}

/// msvcrt treats the name as digits, and rounds them: infinity to two places is `1.#J`.
pub fn legacy_special(value: f64, style: Style) -> Text {
    let general = style.conversion == b'g';
    let precision = style.precision.unwrap_or(if style.conversion == b'a' { 13 } else { 6 });
    let count = if general { precision.max(1) } else { precision + 1 };
    let mut text = Text::from_slice(special_names(value).1.as_bytes());
    if text.get(count).is_some_and(|&next| next >= b'5') {
        text[count - 1] += 1;
    }
    text.resize(if general && !style.alternate { count.min(text.len()) } else { count }, b'0');
    if count > 1 || style.alternate {
        text.insert(1, b'.');
    }
    match style.conversion {
        b'e' => push_exponent(&mut text, 'e', 0, style.exponent_digits),
        b'a' => push_exponent(&mut text, 'p', 0, 1),
        _ => {}
    }
    text
}

/// Puts a locale's decimal point in the place of C's.
#[inline]
pub fn localize(text: &mut [u8], point: u8) {
    if point != b'.' {
        text.iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = point);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn text(value: f64, conversion: u8, precision: usize, ties_to_even: bool) -> String {
        let style =
            Style { conversion, precision: Some(precision), alternate: false, exponent_digits: 2, ties_to_even };
        String::from_utf8(finite(value, style).to_vec()).unwrap()
    }

    #[test]
    fn ties_follow_the_chosen_rule() {
        for (value, conversion, precision, even, away) in [
            (2.5, b'f', 0, "2", "3"),
            (0.125, b'f', 2, "0.12", "0.13"),
            (99.5, b'f', 0, "100", "100"),
            (250.0, b'e', 0, "2e+02", "3e+02"),
            (0.15, b'f', 1, "0.1", "0.1"),
            (1.25, b'g', 2, "1.2", "1.3"),
        ] {
            assert_eq!(text(value, conversion, precision, true), even);
            assert_eq!(text(value, conversion, precision, false), away);
        }
    }

    proptest! {
        #[test]
        fn seventeen_digits_identify_a_double(value in prop::num::f64::POSITIVE | prop::num::f64::NORMAL, even: bool) {
            prop_assert_eq!(text(value, b'g', 17, even).parse::<f64>().unwrap(), value);
        }
    }
}
