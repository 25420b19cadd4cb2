//! Formatting numbers and amounts of money, which come as decimal text.

use super::data::{
    ICURRDIGITS, ICURRENCY, IDIGITS, INEGCURR, INEGNUMBER, SCURRENCY, SDECIMAL, SGROUPING, SMONDECIMALSEP,
    SMONGROUPING, SMONTHOUSANDSEP, STHOUSAND,
};
use super::{Locale, LocaleKey, Name, reply};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::text::Buffer;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetNumberFormatA / GetNumberFormatW = format<u32, false>;
    GetNumberFormatEx = format<u16, Name, false>;
    GetCurrencyFormatA / GetCurrencyFormatW = format<u32, true>;
    GetCurrencyFormatEx = format<u16, Name, true>;
};

/// Where the number and the currency's symbol go, by `LOCALE_INEGNUMBER`, `LOCALE_ICURRENCY` and `LOCALE_INEGCURR`.
const NEGATIVE_NUMBERS: &str = "(n),-n,- n,n-,n -";
const POSITIVE_AMOUNTS: &str = "$n,n$,$ n,n $";
const NEGATIVE_AMOUNTS: &str = "($n),-$n,$-n,$n-,(n$),-n$,n-$,n$-,-n $,-$ n,n $-,$ n-,$ -n,n- $,($ n),(n $)";
const MAX_DECIMALS: u32 = 9;

crate::guest_struct! {
    /// `NUMBERFMT`, which is also the start of `CURRENCYFMT`.
    struct NumberFormat { decimals: u32, leading_zero: u32, grouping: u32, point: Ptr, separator: Ptr, negative: u32 }

    struct CurrencyFormat {
        decimals: u32,
        leading_zero: u32,
        grouping: u32,
        point: Ptr,
        separator: Ptr,
        negative: u32,
        positive: u32,
        symbol: Ptr,
    }
}

#[derive(Default)]
struct Style {
    decimals: u32,
    leading_zero: bool,
    /// From the right. The last repeats, unless it is zero.
    groups: Vec<u8>,
    point: String,
    separator: String,
    negative: u32,
    positive: u32,
    /// `None` for a plain number.
    symbol: Option<String>,
}

impl Style {
    fn of(locale: Locale, money: bool) -> Self {
        let [decimals, grouping, point, separator, negative] = match money {
            true => [ICURRDIGITS, SMONGROUPING, SMONDECIMALSEP, SMONTHOUSANDSEP, INEGCURR],
            false => [IDIGITS, SGROUPING, SDECIMAL, STHOUSAND, INEGNUMBER],
        };
        Self {
            decimals: locale.number(decimals),
            leading_zero: true,
            groups: locale.groups(grouping),
            point: locale.text(point).into(),
            separator: locale.text(separator).into(),
            negative: locale.number(negative),
            positive: locale.number(ICURRENCY),
            symbol: money.then(|| locale.text(SCURRENCY).into()),
        }
    }

    fn read<C: Char>(thread: &Thread, address: Ptr<NumberFormat>, money: bool) -> Result<Self> {
        let text = |text: Ptr| -> Result<String> {
            Ok(Str::<C>(text.non_null().ok_or(Error::INVALID_PARAMETER)?.cast()).string(thread)?)
        };
        let given = address.read(thread.memory())?;
        let currency = money.then(|| address.cast::<CurrencyFormat>().read(thread.memory())).transpose()?;
        Ok(Self {
            decimals: given.decimals,
            leading_zero: given.leading_zero != 0,
            groups: given.grouping.to_string().bytes().map(|digit| digit - b'0').collect(),
            point: text(given.point)?,
            separator: text(given.separator)?,
            negative: given.negative,
            positive: currency.as_ref().map_or(0, |currency| currency.positive),
            symbol: currency.map(|currency| text(currency.symbol)).transpose()?,
        })
    }

    fn grouped(&self, mut digits: &str) -> String {
        let mut parts = Vec::new();
        for &size in self.groups.iter().chain(self.groups.last().into_iter().cycle()) {
            let Some(start @ 1..) = digits.len().checked_sub(size.into()).filter(|_| size > 0) else { break };
            parts.push(&digits[start..]);
            digits = &digits[..start];
        }
        parts.push(digits);
        parts.reverse();
        parts.join(&self.separator)
    }

    /// `None` unless the value is digits with at most a leading minus and a point, and the style is valid.
    fn apply(&self, value: &str) -> Option<String> {
        let magnitude = value.strip_prefix('-').unwrap_or(value);
        let digits = rounded(magnitude, Some(self.decimals).filter(|&it| it <= MAX_DECIMALS)? as usize)?;
        let (whole, fraction) = digits.split_at(digits.len() - self.decimals as usize);
        let number = match self.grouped(whole.trim_start_matches('0')) {
            whole if whole.is_empty() && (self.leading_zero || fraction.is_empty()) => "0".into(),
            whole => whole,
        } + if fraction.is_empty() { "" } else { &self.point }
            + fraction;
        let is_negative = magnitude != value && digits.bytes().any(|digit| digit != b'0');
        let (layouts, index) = match (&self.symbol, is_negative) {
            (None, false) => ("n", 0),
            (None, true) => (NEGATIVE_NUMBERS, self.negative),
            (Some(_), false) => (POSITIVE_AMOUNTS, self.positive),
            (Some(_), true) => (NEGATIVE_AMOUNTS, self.negative),
        };
        let (before, after) = layouts.split(',').nth(index as usize)?.split_once('n')?;
        let with_symbol = |part: &str| part.replace('$', self.symbol.as_deref().unwrap_or_default());
        Some(with_symbol(before) + &number + &with_symbol(after))
    }
}

/// The digits without their point, rounded half up to end with `decimals` places.
fn rounded(magnitude: &str, decimals: usize) -> Option<String> {
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    let mut digits = format!("0{whole}{fraction:0<0$}", decimals + 1).into_bytes();
    if magnitude.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let rounds_up = digits.drain(1 + whole.len() + decimals..).next()? >= b'5';
    if rounds_up {
        let carried_to = digits.iter().rposition(|&digit| digit != b'9')?;
        digits[carried_to] += 1;
        digits[carried_to + 1..].fill(b'0');
    }
    String::from_utf8(digits).ok()
}

fn format<C: Char, Key: LocaleKey, const MONEY: bool>(
    thread: &mut Thread,
    key: Key,
    flags: u32,
    value: Str<C>,
    style: Ptr<NumberFormat>,
    buffer: Ptr<C>,
    capacity: u32,
) -> Result<u32> {
    let locale = key.locale(thread)?;
    let style = if style.is_null() { Style::of(locale, MONEY) } else { Style::read::<C>(thread, style, MONEY)? };
    let value = String::from_utf16_lossy(&value.optional(thread)?.unwrap_or_default());
    reply(thread, locale, flags, Buffer(buffer, capacity), &style.apply(&value).ok_or(Error::INVALID_PARAMETER)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn rounding_agrees_with_integer_arithmetic(thousandths in 0..10_000_000u64) {
            let style = Style { decimals: 2, leading_zero: true, point: ".".into(), ..Style::default() };
            let (text, hundredths) = (format!("{}.{:03}", thousandths / 1000, thousandths % 1000), (thousandths + 5) / 10);
            proptest::prop_assert_eq!(style.apply(&text), Some(format!("{}.{:02}", hundredths / 100, hundredths % 100)));
        }
    }
}
