//! What Windows' own DLLs export, whether or not premain implements it, and which DLL is behind each API set.
//!
//! `tools/known_exports.py` generates the table and describes its format. It is searched where it lies, so a program
//! pays only for the DLLs that it loads.

use std::cmp::Ordering;

use crate::memory::Width;

static TABLE: &str = include_str!("known_exports.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownExport {
    pub name: &'static str,
    /// Only where it is the same on every version of Windows.
    pub ordinal: Option<u16>,
    pub is_data: bool,
}

/// The exports of one DLL.
#[derive(Clone, Copy, Debug, Default)]
pub struct KnownDll(&'static str);

impl KnownDll {
    /// `name` is in lower case, with its extension.
    pub fn find(name: &str) -> Option<Self> {
        let (index, body) = parts();
        let (start, end) = look_up(index, name)?.split_once(' ')?;
        body.get(start.parse().ok()?..end.parse().ok()?).map(Self)
    }

    /// A little more than the length of all the names.
    pub fn text_size(self) -> u64 {
        self.0.len() as u64
    }

    /// Sorted by name.
    pub fn exports(self, width: Width) -> impl Iterator<Item = KnownExport> {
        self.0.lines().filter_map(move |line| {
            let mut words = line.split(' ');
            let mut export = KnownExport { name: words.next()?, ordinal: None, is_data: false };
            for word in words {
                match word {
                    "data" => export.is_data = true,
                    _ if word == width.pick("64", "32") => return None,
                    _ => export.ordinal = export.ordinal.or_else(|| word.strip_prefix('@')?.parse().ok()),
                }
            }
            Some(export)
        })
    }
}

/// The host of an API set, whatever version of it the lower-case `name` asks for.
pub fn api_set_host(name: &str) -> Option<&'static str> {
    if !name.starts_with("api-") && !name.starts_with("ext-") {
        return None;
    }
    let (contract, version) = name.strip_suffix(".dll")?.rsplit_once("-l")?;
    let is_version = version.split('-').all(|number| number.parse::<u8>().is_ok());
    look_up(parts().0, contract).filter(|_| is_version)
}

/// The index and the exports.
fn parts() -> (&'static str, &'static str) {
    let (size, rest) = TABLE.split_once('\n').unwrap_or_default();
    rest.split_at(size.parse().unwrap_or(0))
}

/// Bisects sorted lines for the one whose first word is `key`, and returns the rest of it.
fn look_up(mut lines: &'static str, key: &str) -> Option<&'static str> {
    while !lines.is_empty() {
        let (before, from) = lines.split_at(lines[..lines.len() / 2].rfind('\n').map_or(0, |end| end + 1));
        let (line, after) = from.split_once('\n')?;
        let (word, rest) = line.split_once(' ')?;
        lines = match word.cmp(key) {
            Ordering::Less => after,
            Ordering::Equal => return Some(rest),
            Ordering::Greater => before,
        };
    }
    None
}

pub fn dll_names() -> impl Iterator<Item = &'static str> {
    parts().0.lines().filter_map(|line| line.split(' ').next()).filter(|name| name.contains('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_index_is_found() {
        for (key, rest) in parts().0.lines().filter_map(|line| line.split_once(' ')) {
            assert_eq!(look_up(parts().0, key), Some(rest));
            assert!(KnownDll::find(if key.contains('.') { key } else { rest }).is_some(), "{key}");
        }
    }

    #[test]
    fn api_sets_match_at_any_version() {
        assert_eq!(api_set_host("api-ms-win-crt-locale-l1-1-0.dll"), Some("ucrtbase.dll"));
        assert_eq!(api_set_host("api-ms-win-core-libraryloader-l2-1-7.dll"), Some("kernelbase.dll"));
        assert_eq!(api_set_host("api-ms-win-crt-locale.dll"), None);
        assert_eq!(api_set_host("api-ms-win-core-made-up-l1-1-0.dll"), None);
    }

    #[test]
    fn exports_have_their_ordinals_and_widths() {
        let find = |dll, width, name| KnownDll::find(dll)?.exports(width).find(|export| export.name == name);
        assert_eq!(find("ws2_32.dll", Width::Bits64, "WSAStartup").unwrap().ordinal, Some(115));
        assert!(find("msvcrt.dll", Width::Bits32, "_iob").unwrap().is_data);
        assert!(find("kernel32.dll", Width::Bits32, "InterlockedIncrement").is_some());
        assert!(find("kernel32.dll", Width::Bits64, "InterlockedIncrement").is_none());
    }
}
