//! Text mode: a line ends in CR LF outside the program and in LF inside it.

use super::unit::Unit;

/// Ctrl-Z, which ends a text file.
pub const END_OF_TEXT: u8 = 0x1a;

pub fn expand<U: Unit>(mut text: &[U]) -> Vec<U> {
    let mut expanded = Vec::with_capacity(text.len() + text.len() / 16 + 2);
    while let Some(end) = U::find(text, b'\n'.into()) {
        expanded.extend_from_slice(&text[..end]);
        expanded.extend([U::from(b'\r'), U::from(b'\n')]);
        text = &text[end + 1..];
    }
    expanded.extend_from_slice(text);
    expanded
}

/// Drops each CR that an LF follows.
pub fn collapse<U: Unit>(text: &mut Vec<U>) {
    let (mut kept, mut next) = (0, 0);
    while next < text.len() {
        let end = U::find(&text[next..], b'\r'.into()).map_or(text.len(), |offset| next + offset + 1);
        let dropped = text.get(end).is_some_and(|unit| unit.is(b'\n'));
        text.copy_within(next..end, kept);
        (kept, next) = (kept + end - next - usize::from(dropped), end);
    }
    text.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn reading_undoes_writing(text in "[a\r\n]{0,20}") {
            let mut file = expand(text.as_bytes());
            proptest::prop_assert_eq!(&file, &text.replace('\n', "\r\n").into_bytes());
            collapse(&mut file);
            proptest::prop_assert_eq!(file, text.as_bytes());
        }
    }
}
