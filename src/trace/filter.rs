//! Which calls `--calls` shows.

use std::convert::Infallible;
use std::str::FromStr;

/// Names separated by commas, in any letter case. A name matches wherever it occurs, unless it has a `*`, which stands
/// for any text; `!` before one leaves its matches out.
#[derive(Clone, Debug, Default)]
pub struct CallFilter {
    wanted: Vec<String>,
    unwanted: Vec<String>,
}

impl CallFilter {
    pub fn matches(&self, name: &str) -> bool {
        let any = |patterns: &[String]| patterns.iter().any(|pattern| glob(pattern.as_bytes(), name.as_bytes()));
        (self.wanted.is_empty() || any(&self.wanted)) && !any(&self.unwanted)
    }
}

impl FromStr for CallFilter {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let mut filter = Self::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (list, name) =
                item.strip_prefix('!').map_or((&mut filter.wanted, item), |name| (&mut filter.unwanted, name));
            list.push(if name.contains('*') { name.into() } else { format!("*{name}*") });
        }
        Ok(filter)
    }
}

fn glob(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skipped| glob(rest, &name[skipped..])),
        ([wanted, pattern @ ..], [found, name @ ..]) => wanted.eq_ignore_ascii_case(found) && glob(pattern, name),
        _ => pattern.is_empty() && name.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_select_and_exclude() {
        let chosen = |text: &str| {
            let Ok(filter) = text.parse::<CallFilter>();
            ["CreateFileW", "WriteFile", "write", "mmap"].map(|name| filter.matches(name))
        };
        assert_eq!(chosen(""), [true; 4]);
        assert_eq!(chosen("file"), [true, true, false, false]);
        assert_eq!(chosen("*File,mmap"), [false, true, false, true]);
        assert_eq!(chosen("!write*"), [true, false, false, true]);
    }
}
