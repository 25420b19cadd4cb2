//! Matching names against a search pattern.
//!
//! The file system knows five wildcards: `*`, `?`, and `<`, `>` and `"`, which behave as DOS's `*`, `?` and `.` did.

use crate::windows::io::path::fold;

const WILDCARDS: [char; 5] = ['*', '?', '<', '>', '"'];

#[derive(Clone, Debug)]
pub struct Pattern(Vec<char>);

impl Pattern {
    /// As the Nt functions take it.
    pub fn new(pattern: &str) -> Self {
        Self(pattern.chars().map(fold).collect())
    }

    /// As `FindFirstFile` takes it, where `*.*` matches names without a dot, and `*.` only those.
    pub fn from_dos(pattern: &str) -> Self {
        let Self(plain) = Self::new(pattern);
        let translate = |(index, &character): (usize, &char)| match (character, plain.get(index + 1)) {
            ('?', _) => '>',
            ('*', Some('.')) => '<',
            ('.', Some('?' | '*')) => '"',
            ('.', None) if index > 0 && plain[index - 1] == '*' => '"',
            _ => character,
        };
        if pattern == "*.*" { Self::new("*") } else { Self(plain.iter().enumerate().map(translate).collect()) }
    }

    pub fn has_wildcards(pattern: &str) -> bool {
        pattern.contains(WILDCARDS)
    }

    /// Tracks every place in the name that the pattern so far can reach, so no pattern takes exponential time.
    pub fn matches(&self, name: &str) -> bool {
        if self.0 == ['*'] {
            return true;
        }
        // What comes before the first wildcard turns most names down.
        let plain = self.0.iter().take_while(|it| !WILDCARDS.contains(it));
        if !plain.zip(name.chars()).all(|(&wanted, character)| fold(character) == wanted) {
            return false;
        }
        let name: Vec<char> = name.chars().map(fold).collect();
        let last_dot = name.iter().rposition(|&it| it == '.');
        let mut reached = vec![false; name.len() + 1];
        reached[0] = true;
        for &wanted in &self.0 {
            let mut next = vec![false; reached.len()];
            for at in 0..reached.len() {
                let (here, before) = (name.get(at), at.checked_sub(1));
                let after = |test: &dyn Fn(char) -> bool| before.is_some_and(|it| reached[it] && test(name[it]));
                next[at] = match wanted {
                    '*' => reached[at] || before.is_some_and(|it| next[it]),
                    '<' => reached[at] || before.is_some_and(|it| next[it] && Some(it) != last_dot),
                    '?' => after(&|_| true),
                    '>' => after(&|it| it != '.') || (reached[at] && matches!(here, None | Some('.'))),
                    '"' => after(&|it| it == '.') || (reached[at] && here.is_none()),
                    _ => after(&|it| it == wanted),
                };
            }
            reached = next;
        }
        reached[name.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn dos_patterns_treat_the_extension_apart() {
        let names = ["a", "ab", "a.txt", "ab.TXT", "a.b.txt", "a.c"];
        for (pattern, expected) in [
            ("*.*", &names[..]),
            ("*.", &["a", "ab"]),
            ("*.txt", &["a.txt", "ab.TXT", "a.b.txt"]),
            ("a?.txt", &["a.txt", "ab.TXT"]),
            ("A.*", &["a", "a.txt", "a.b.txt", "a.c"]),
            ("?", &["a"]),
        ] {
            let matched: Vec<_> = names.into_iter().filter(|name| Pattern::from_dos(pattern).matches(name)).collect();
            assert_eq!(matched, expected, "{pattern}");
        }
    }

    #[test]
    fn many_stars_do_not_backtrack() {
        assert!(!Pattern::new(&"*a".repeat(100)).matches(&format!("{}b", "a".repeat(200))));
    }
}
