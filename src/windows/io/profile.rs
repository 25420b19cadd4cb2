//! INI files: `GetPrivateProfileString` and its family.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::context::{read_name, target};
use super::create::open;
use super::flags::*;
use super::path::{self, WINDOWS_FOLDER};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Failure, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::text::{self, Buffer, equal_ignoring_case, wide};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetPrivateProfileIntA / GetPrivateProfileIntW = get_number;
    GetPrivateProfileSectionA / GetPrivateProfileSectionW = get_section;
    GetPrivateProfileSectionNamesA / GetPrivateProfileSectionNamesW = get_section_names;
    GetPrivateProfileStringA / GetPrivateProfileStringW = get_string;
    WritePrivateProfileStringA / WritePrivateProfileStringW = write_string;
};

const LARGEST_FILE: u64 = 16 << 20;
const UTF16_MARK: &[u8] = &[0xff, 0xfe];

/// The lines of a file, which are written back as they were unless they are changed.
#[derive(Default)]
struct Profile {
    lines: Vec<String>,
    is_wide: bool,
}

fn same(one: &str, other: &str) -> bool {
    equal_ignoring_case(&wide(one.trim()), &wide(other.trim()))
}

fn heading(line: &str) -> Option<&str> {
    Some(line.trim().strip_prefix('[')?.split(']').next()?.trim())
}

fn entry(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(key, value)| (key.trim(), value.trim())).filter(|(key, _)| !key.starts_with(';'))
}

impl Profile {
    /// The numbers of the lines below a heading.
    fn section(&self, name: &str) -> Option<Range<usize>> {
        let start = 1 + self.lines.iter().position(|line| heading(line).is_some_and(|it| same(it, name)))?;
        Some(start..start + self.lines[start..].iter().take_while(|line| heading(line).is_none()).count())
    }

    fn entries(&self, section: &str) -> impl Iterator<Item = (&str, &str)> {
        self.lines[self.section(section).unwrap_or_default()].iter().filter_map(|line| entry(line))
    }

    fn value(&self, section: &str, key: &str) -> Option<&str> {
        let value = self.entries(section).find(|entry| same(entry.0, key))?.1;
        Some(['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value))
    }

    /// Without a value it removes the key, and without a key the section.
    fn set(&mut self, section: &str, key: Option<&str>, value: Option<&str>) {
        let new = key.zip(value).map(|(key, value)| format!("{}={value}", key.trim()));
        let Some(lines) = self.section(section) else {
            return self.lines.extend(new.into_iter().flat_map(|line| [format!("[{}]", section.trim()), line]));
        };
        let has = |key| lines.clone().find(|&at| entry(&self.lines[at]).is_some_and(|entry| same(entry.0, key)));
        let end = lines.clone().rfind(|&at| !self.lines[at].trim().is_empty()).map_or(lines.start, |at| at + 1);
        let replaced = key.map_or(lines.start - 1..lines.end, |key| has(key).map_or(end..end, |at| at..at + 1));
        self.lines.splice(replaced, new);
    }

    fn open<C: Char>(thread: &Thread, name: Str<C>, how: &Open) -> Result<super::File> {
        let name = read_name(thread, name)?;
        let name = if path::split_name(&name).0.is_empty() { path::join(WINDOWS_FOLDER, &name) } else { name };
        Ok(open(&thread.process, &target(&thread.process, &name)?, how)?.0)
    }

    fn read(thread: &Thread, file: &super::File) -> Result<Self> {
        let size = Some(file.disk()?.size()?).filter(|&size| size <= LARGEST_FILE).ok_or(Status::FILE_TOO_LARGE)?;
        let mut bytes = vec![0; size as usize];
        file.disk()?.read(&mut bytes, Some(0))?;
        let units = match bytes.strip_prefix(UTF16_MARK) {
            Some(rest) => rest.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect(),
            None => text::to_wide(&thread.process, &bytes),
        };
        let lines = String::from_utf16_lossy(&units).lines().map(String::from).collect();
        Ok(Self { lines, is_wide: bytes.starts_with(UTF16_MARK) })
    }

    /// A file that cannot be read is empty, and only the last error says so.
    fn load<C: Char>(thread: &Thread, name: Str<C>) -> Result<Self> {
        match Self::open(thread, name, &Open::existing(FILE_READ_DATA, 0)).and_then(|file| Self::read(thread, &file)) {
            Err(Failure::Status(status)) => Ok(thread.set_last_error(status.into()).map(|()| Self::default())?),
            result => result,
        }
    }
}

fn optional<C: Char>(thread: &Thread, text: Str<C>) -> Result<Option<String>> {
    Ok(text.optional(thread)?.map(|units| String::from_utf16_lossy(&units)))
}

/// Texts that each end in a zero, and one more zero. If they are cut short, the result is two less than the capacity.
fn write_list<C: Char>(thread: &Thread, out: Buffer<C>, texts: impl Iterator<Item = impl AsRef<str>>) -> Result<u32> {
    let list: String = texts.map(|text| format!("{}\0", text.as_ref())).collect();
    match out.write_truncated(thread, &wide(&list))? {
        (length @ 1.., false) => {
            out.0.at(u64::from(length) - 1, thread.width()).write(thread.memory(), C::from(0))?;
            Ok(length - 1)
        }
        (length, _) => Ok(length),
    }
}

fn get_section_names<C: Char>(thread: &mut Thread, buffer: Ptr<C>, capacity: u32, file: Str<C>) -> Result<u32> {
    let profile = Profile::load(thread, file)?;
    write_list(thread, Buffer(buffer, capacity), profile.lines.iter().filter_map(|line| heading(line)))
}

fn get_section<C: Char>(thread: &mut Thread, section: Str<C>, out: Ptr<C>, capacity: u32, file: Str<C>) -> Result<u32> {
    let (profile, section) = (Profile::load(thread, file)?, section.string(thread)?);
    write_list(thread, Buffer(out, capacity), profile.entries(&section).map(|(key, value)| format!("{key}={value}")))
}

/// Without a key it lists the keys, and without a section the sections.
fn get_string<C: Char>(
    thread: &mut Thread,
    section: Str<C>,
    key: Str<C>,
    default: Str<C>,
    buffer: Ptr<C>,
    capacity: u32,
    file: Str<C>,
) -> Result<u32> {
    let Some(section) = optional(thread, section)? else { return get_section_names(thread, buffer, capacity, file) };
    let (profile, out) = (Profile::load(thread, file)?, Buffer(buffer, capacity));
    let Some(key) = optional(thread, key)? else {
        return write_list(thread, out, profile.entries(&section).map(|it| it.0));
    };
    let default = optional(thread, default)?.unwrap_or_default();
    Ok(out.write_truncated(thread, &wide(profile.value(&section, &key).unwrap_or(default.trim_end())))?.0)
}

/// The number that a text starts with, in decimal or with `0x`.
fn leading_number(text: &str) -> u32 {
    let (sign, text) = text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |rest| (u32::MAX, rest));
    let (radix, digits) = text.strip_prefix("0x").map_or((10, text), |rest| (16, rest));
    let digits = digits.chars().map_while(|digit| digit.to_digit(radix));
    digits.fold(0u32, |number, digit| number.wrapping_mul(radix).wrapping_add(digit)).wrapping_mul(sign)
}

fn get_number<C: Char>(thread: &mut Thread, section: Str<C>, key: Str<C>, default: u32, file: Str<C>) -> Result<u32> {
    let profile = Profile::load(thread, file)?;
    let value = profile.value(&section.string(thread)?, &key.string(thread)?);
    Ok(value.filter(|value| !value.is_empty()).map_or(default, leading_number))
}

fn write_string<C: Char>(
    thread: &mut Thread,
    section: Str<C>,
    key: Str<C>,
    value: Str<C>,
    file: Str<C>,
) -> Result<Success> {
    let section = optional(thread, section)?.ok_or(Error::FILE_NOT_FOUND)?;
    let how = Open { disposition: Disposition::OpenIf, ..Open::existing(GENERIC_READ | GENERIC_WRITE, 0) };
    let file = Profile::open(thread, file, &how)?;
    let mut profile = Profile::read(thread, &file)?;
    profile.set(&section, optional(thread, key)?.as_deref(), optional(thread, value)?.as_deref());
    let units = wide(&profile.lines.iter().flat_map(|line| [line, "\r\n"]).collect::<String>());
    let bytes = if profile.is_wide {
        [UTF16_MARK, units.as_bytes()].concat()
    } else {
        text::from_wide(&thread.process, &units)
    };
    file.disk()?.write(&bytes, Some(0))?;
    file.set_len(bytes.len() as u64).map(|()| Success)
}
