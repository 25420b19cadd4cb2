//! Splitting a command line into `argv`.

use super::unit::Unit;

pub struct Argument<U> {
    pub text: Vec<U>,
    /// Quotes protect an argument from wildcard expansion.
    pub quoted: bool,
}

fn is_blank<U: Unit>(unit: &U) -> bool {
    matches!(unit.ascii(), b' ' | b'\t')
}

/// Inside quotes, `""` is a quote. In msvcrt (`legacy`) it also ends the quoted part.
pub fn split<U: Unit>(line: &[U], legacy: bool) -> Vec<Argument<U>> {
    let mut rest = line.iter().copied().peekable();
    let mut arguments = Vec::new();
    while arguments.is_empty() || rest.peek().is_some() {
        // The program's name is a path: its backslashes escape nothing.
        let escapes = !arguments.is_empty();
        let (mut text, mut quoted, mut in_quotes, mut backslashes) = (Vec::new(), false, false, 0);
        while let Some(unit) = rest.next_if(|unit| in_quotes || !is_blank(unit)) {
            if unit.is(b'"') {
                text.truncate(text.len() - usize::div_ceil(backslashes, 2));
                if backslashes % 2 == 1 {
                    text.push(unit);
                } else if escapes && in_quotes && rest.next_if_eq(&unit).is_some() {
                    text.push(unit);
                    in_quotes = !legacy;
                } else {
                    (in_quotes, quoted) = (!in_quotes, true);
                }
            } else {
                text.push(unit);
            }
            backslashes = if escapes && unit.is(b'\\') { backslashes + 1 } else { 0 };
        }
        arguments.push(Argument { text, quoted });
        while rest.next_if(is_blank).is_some() {}
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str, legacy: bool) -> Vec<String> {
        split(line.as_bytes(), legacy).into_iter().map(|word| String::from_utf8(word.text).unwrap()).collect()
    }

    #[test]
    fn backslashes_only_matter_before_a_quote() {
        assert_eq!(words(r#""C:\a b\" a\\b d"e f"g "" "#, false), [r"C:\a b\", r"a\\b", "de fg", ""]);
        assert_eq!(words(r#"p a\\\"b a\\\\"b c""#, false), ["p", r#"a\"b"#, r"a\\b c"]);
    }

    #[test]
    fn a_doubled_quote_depends_on_the_runtime() {
        assert_eq!(words(r#"p a"b"" c d"#, false), ["p", r#"ab" c d"#]);
        assert_eq!(words(r#"p a"b"" c d"#, true), ["p", r#"ab""#, "c", "d"]);
    }
}
