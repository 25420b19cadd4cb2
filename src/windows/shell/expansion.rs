//! Replacing `%NAME%` and `%1` when a line is read, and `%x` and `!NAME!` when its commands run.

use super::Shell;
use super::syntax::unquote;
use crate::windows::io::{self, path};
use crate::windows::time::{SystemTime, local_now};

/// A line stops growing once it has this many bytes. Windows' limit is 8,191 characters.
pub const LONGEST_LINE: usize = 1 << 15;

/// `rest` follows a `marker`. `replace` gives what it stands for and how many of its bytes that used, if anything.
fn replace_at(text: &str, marker: char, mut replace: impl FnMut(&str) -> Option<(String, usize)>) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(marker).filter(|_| result.len() < LONGEST_LINE) {
        let (value, used) = replace(after).unwrap_or_else(|| (marker.into(), 0));
        result = result + before + &value;
        rest = &after[used..];
    }
    result + rest
}

/// `~start,length`, where a negative number counts from the end.
fn substring(value: &str, range: &str) -> Option<String> {
    let number = |text: &str| if text.is_empty() { Some(0) } else { text.trim().parse::<i32>().ok().map(i64::from) };
    let count = value.chars().count() as i64;
    let (start, length) = range.split_once(',').map_or((range, None), |(start, length)| (start, Some(length)));
    let start = number(start).map(|start| if start < 0 { (count + start).max(0) } else { start })?;
    let end =
        length.map_or(Some(count), |it| number(it).map(|length| length + if length < 0 { count } else { start }))?;
    Some(value.chars().take(end.max(0) as usize).skip(start as usize).collect())
}

/// `old=new` in any case, or `*old=new` for everything up to the first match.
fn substitute(value: &str, edit: &str) -> Option<String> {
    let (old, new) = edit.split_once('=').filter(|(old, _)| !matches!(*old, "" | "*"))?;
    let (folded, sought) = (value.to_ascii_lowercase(), old.trim_start_matches('*').to_ascii_lowercase());
    if old.starts_with('*') {
        return Some(folded.find(&sought).map_or(value.into(), |at| format!("{new}{}", &value[at + sought.len()..])));
    }
    let (mut result, mut done) = (String::new(), 0);
    for (at, _) in folded.match_indices(&sought) {
        if result.len() < LONGEST_LINE {
            (result, done) = (result + &value[done..at] + new, at + sought.len());
        }
    }
    Some(result + &value[done..])
}

impl Shell<'_> {
    /// A variable, or one of the values that pass for one.
    pub(super) fn value(&self, name: &str) -> Option<String> {
        let now = || SystemTime::try_from(local_now(self.thread)).ok();
        self.variable(name).or_else(|| match name.to_ascii_lowercase().as_str() {
            "cd" => Some(self.folder()),
            "errorlevel" => Some(self.error_level.to_string()),
            "date" => now().map(|it| format!("{:02}/{:02}/{}", it.month, it.day, it.year)),
            "time" => {
                now().map(|it| format!("{:2}:{:02}:{:02}.{:02}", it.hour, it.minute, it.second, it.millisecond / 10))
            }
            "random" => Some((self.random.borrow_mut().u16(..) >> 1).to_string()),
            _ => None,
        })
    }

    /// `NAME` or `NAME:edit` up to `marker`. A script drops what is undefined, and a command line keeps it.
    fn named(&self, rest: &str, marker: char) -> Option<(String, usize)> {
        let in_script = !self.scripts.is_empty();
        let Some((reference, _)) = rest.split_once(marker) else { return in_script.then(|| (String::new(), 0)) };
        let value = match reference.split_once(':') {
            None => self.value(reference),
            Some((name, edit)) => self.value(name).and_then(|value| match edit.strip_prefix('~') {
                Some(range) => substring(&value, range),
                None => substitute(&value, edit),
            }),
        };
        Some((value.or(in_script.then(String::new))?, reference.len() + 1))
    }

    /// A name of one character, perhaps after `~` and letters that choose parts of a path.
    fn parameter(&self, rest: &str, look_up: impl Fn(char) -> Option<String>) -> Option<(String, usize)> {
        let at = |index: usize| rest[index..].chars().next().and_then(|it| Some((look_up(it)?, index + it.len_utf8())));
        let Some(modified) = rest.strip_prefix('~') else { return at(0) };
        let most = modified.chars().take_while(|letter| "fdpnxsz".contains(letter.to_ascii_lowercase())).count();
        let (letters, (value, used)) = (0..=most).rev().find_map(|count| Some((&modified[..count], at(1 + count)?)))?;
        Some((self.parts_of_path(&unquote(&value), &letters.to_ascii_lowercase()), used))
    }

    fn parts_of_path(&self, name: &str, letters: &str) -> String {
        if letters.is_empty() || name.is_empty() {
            return name.into();
        } else if letters == "z" {
            return io::metadata(&self.thread.process, name).map_or(String::new(), |it| it.size.to_string());
        }
        let full = path::absolute(name, &self.folder());
        let (drive, rooted) = full.split_at(full.find('\\').unwrap_or(0));
        let (folder, file) = rooted.split_at(rooted.rfind('\\').map_or(0, |at| at + 1));
        let (stem, extension) = file.split_at(file.rfind('.').unwrap_or(file.len()));
        let whole = !letters.contains(['d', 'p', 'n', 'x']);
        let parts = [('d', drive), ('p', folder), ('n', stem), ('x', extension)];
        parts.into_iter().filter(|&(letter, _)| whole || letters.contains(letter)).map(|(_, part)| part).collect()
    }

    pub(super) fn expand_line(&self, line: &str) -> String {
        replace_at(line, '%', |rest| {
            let Some(script) = self.scripts.last() else { return self.named(rest, '%') };
            match rest.chars().next() {
                Some('%') => Some(("%".into(), 1)),
                Some('*') => Some((script.tail.clone(), 1)),
                // With modifiers, argument 0 is the script's own file, however it was called.
                Some('~') => {
                    self.parameter(rest, |it| if it == '0' { Some(script.path.clone()) } else { script.argument(it) })
                }
                _ => self.parameter(rest, |digit| script.argument(digit)).or_else(|| self.named(rest, '%')),
            }
        })
    }

    pub(super) fn expand_loop_variables(&self, text: &str) -> String {
        let look_up = |name| self.loop_variables.iter().rfind(|(it, _)| *it == name).map(|(_, value)| value.clone());
        replace_at(text, '%', |rest| self.parameter(rest, look_up))
    }

    pub(super) fn expand_late(&self, text: &str) -> String {
        let text = self.expand_loop_variables(text);
        if self.scope.delayed_expansion { replace_at(&text, '!', |rest| self.named(rest, '!')) } else { text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_count_from_either_end() {
        let parts = ["1,2", "-2", "0,-1", ",", "9", "-9,1"].map(|range| substring("abcd", range).unwrap());
        assert_eq!(parts, ["bc", "cd", "abc", "", "", "a"]);
    }

    #[test]
    fn substitution_ignores_case() {
        assert_eq!(substitute("a-B-b", "b=x").unwrap(), "a-x-x");
        assert_eq!(substitute("a-B-b", "*b=x").unwrap(), "x-b");
    }
}
