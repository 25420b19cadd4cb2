//! shlwapi's conversions between paths and `file:` URLs.

use super::hresult::Hresult;
use super::{SHLWAPI, path_text};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Failure, Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::text::{wide, write_sized};

pub const FAMILY: Family = exports! { stdcall in SHLWAPI:
    PathCreateFromUrlA / PathCreateFromUrlW = path_from_url;
    PathIsURLA / PathIsURLW = is_url;
    UrlCreateFromPathA / UrlCreateFromPathW = url_from_path;
    UrlIsA / UrlIsW = is_of_kind, partial("whether it is a URL, a file's or a folder's");
};

/// The scheme and the rest. One letter before the colon is a drive.
fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme =
        |name: &str| name.len() > 1 && name.chars().all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it));
    text.split_once(':').filter(|(scheme, _)| is_scheme(scheme))
}

fn after_file_scheme(text: &str) -> Option<&str> {
    split_scheme(text).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file")).map(|(_, rest)| rest)
}

fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_at_checked(2).and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend("%".bytes().chain(piece.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

fn to_path(url: &str) -> Option<String> {
    let path = unescape(after_file_scheme(url)?).replace('/', "\\");
    let path = path
        .strip_prefix(r"\\localhost")
        .or(path.strip_prefix(r"\\").filter(|rest| rest.starts_with('\\')))
        .unwrap_or(&path);
    Some(match path.trim_start_matches('\\') {
        bare if matches!(bare.get(1..2), Some(":" | "|")) => bare.replacen('|', ":", 1),
        _ => path.into(),
    })
}

fn to_url(path: &str) -> String {
    let escape = |it: char| if " \"#%&<>^`{|}".contains(it) { format!("%{:02X}", it as u8) } else { it.into() };
    let start = if path_text::is_network(path) || path_text::is_relative(path) { "file:" } else { "file:///" };
    start.to_owned() + &path.replace('\\', "/").chars().map(escape).collect::<String>()
}

fn give<C: Char>(thread: &Thread, text: &str, buffer: Ptr<C>, size: Ptr<u32>, success: Hresult) -> Result<Hresult> {
    const TOO_SMALL: Error = Error(0x8000_4003);
    write_sized(thread, buffer, size, &wide(text), TOO_SMALL).map(|()| success)
}

fn path_from_url<C: Char>(thread: &mut Thread, url: Str<C>, buffer: Ptr<C>, size: Ptr<u32>, _: u32) -> Result<Hresult> {
    give(thread, &to_path(&url.string(thread)?).ok_or(Error::INVALID_PARAMETER)?, buffer, size, Hresult::OK)
}

fn url_from_path<C: Char>(
    thread: &mut Thread,
    path: Str<C>,
    buffer: Ptr<C>,
    size: Ptr<u32>,
    _: u32,
) -> Result<Hresult> {
    match path.string(thread)? {
        url if split_scheme(&url).is_some() => give(thread, &url, buffer, size, Hresult::FALSE),
        path => give(thread, &to_url(&path), buffer, size, Hresult::OK),
    }
}

fn is_url<C: Char>(thread: &mut Thread, text: Str<C>) -> Result<bool> {
    Ok(!text.is_null() && split_scheme(&text.string(thread)?).is_some())
}

fn is_of_kind<C: Char>(thread: &mut Thread, text: Str<C>, kind: u32) -> Result<bool> {
    const ANY: u32 = 0;
    const FILE: u32 = 3;
    const FOLDER: u32 = 5;
    match kind {
        ANY => is_url(thread, text),
        FILE => Ok(after_file_scheme(&text.string(thread)?).is_some()),
        FOLDER => Ok(text.string(thread)?.ends_with(['/', '\\'])),
        _ => Err(Failure::unsupported(format!("UrlIs with kind {kind}"))),
    }
}
