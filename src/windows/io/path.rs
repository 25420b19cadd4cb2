//! The spelling of Windows paths, and how they map to the guest's view of files. Nothing here touches a file.
//!
//! Drive `Z:` is the view. Drive `C:` holds only the system's own folders and built-in files.
//!
//! Names are Rust strings. Windows allows unpaired surrogates in them, and the host allows bytes that are not UTF-8,
//! so both are carried as characters of the last private-use block, and survive a round trip.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

pub const WINDOWS_FOLDER: &str = r"C:\Windows";
pub const SYSTEM_FOLDER: &str = r"C:\Windows\System32";
pub const WOW64_FOLDER: &str = r"C:\Windows\SysWOW64";
pub const VIEW_ROOT: &str = r"Z:\";
pub const SYSTEM_ROOT: &str = r"C:\";
/// Every folder on drive `C:`.
pub(super) const SYSTEM_FOLDERS: [&str; 4] = [SYSTEM_ROOT, WINDOWS_FOLDER, SYSTEM_FOLDER, WOW64_FOLDER];

/// Turns off all normalisation of what follows.
pub(super) const VERBATIM: &str = r"\\?\";
/// The same, as the Nt functions spell it.
pub(super) const NT_PREFIX: &str = r"\??\";
const DEVICE_PREFIX: &str = r"\\.\";

const SURROGATES: std::ops::Range<u32> = 0xd800..0xe000;
/// Added to an unpaired surrogate to make it a character.
const SURROGATE_SHIFT: u32 = 0x11_0000 - SURROGATES.end;
/// Added to a host byte that is not UTF-8 to make it a surrogate.
const BYTE_SHIFT: u32 = 0xdc00;

fn carry(surrogate: u32) -> char {
    char::from_u32(surrogate + SURROGATE_SHIFT).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn carried(character: char) -> Option<u32> {
    u32::from(character).checked_sub(SURROGATE_SHIFT).filter(|unit| SURROGATES.contains(unit))
}

pub fn from_units(units: &[u16]) -> String {
    let characters = char::decode_utf16(units.iter().copied());
    characters.map(|it| it.unwrap_or_else(|error| carry(error.unpaired_surrogate().into()))).collect()
}

pub fn to_units(text: &str) -> Vec<u16> {
    let mut units = Vec::with_capacity(text.len() + 1);
    for character in text.chars() {
        match carried(character) {
            Some(surrogate) => units.push(surrogate as u16),
            None => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
        }
    }
    units
}

pub fn from_host(name: &OsStr) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|&byte| carry(BYTE_SHIFT + u32::from(byte))));
    }
    text
}

pub fn to_host(text: &str) -> OsString {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match carried(character).and_then(|unit| u8::try_from(unit.wrapping_sub(BYTE_SHIFT)).ok()) {
            // An ASCII byte could spell a slash or a dot that no check has seen.
            Some(byte) if !byte.is_ascii() => bytes.push(byte),
            _ => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    OsString::from_vec(bytes)
}

/// How a Windows guest spells an absolute path of the view.
pub fn to_windows(path: &Path) -> String {
    format!("Z:{}", from_host(path.as_os_str()).replace('/', "\\"))
}

pub fn is_separator(character: char) -> bool {
    matches!(character, '\\' | '/')
}

/// The folder part of a path, with its last separator, and the name after it.
pub fn split_name(path: &str) -> (&str, &str) {
    path.split_at(path.rfind(is_separator).map_or(drive(path).map_or(0, str::len), |at| at + 1))
}

pub fn join(folder: &str, name: &str) -> String {
    format!("{}\\{name}", folder.trim_end_matches(is_separator))
}

/// Windows compares names by folding each character to one upper-case character.
pub fn fold(character: char) -> char {
    u16::try_from(character)
        .ok()
        .and_then(|unit| char::from_u32(crate::windows::text::upper(unit).into()))
        .unwrap_or(character)
}

pub(super) fn strip_prefix_ignoring_case<'t>(text: &'t str, prefix: &str) -> Option<&'t str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// The `X:` that starts a path.
pub(super) fn drive(path: &str) -> Option<&str> {
    path.get(..2).filter(|start| start.ends_with(':') && !start.starts_with(is_separator))
}

/// `RTL_PATH_TYPE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Network = 1,
    Absolute,
    /// `Z:name`
    DriveRelative,
    /// `\name`
    Rooted,
    Relative,
    /// `\\.\name` or `\\?\name`
    Device,
    /// `\\.` or `\\?`
    DeviceRoot,
}

pub fn form(path: &str) -> Form {
    let mut start = path.chars().map(|it| if it == '/' { '\\' } else { it });
    match [start.next(), start.next(), start.next(), start.next()] {
        [Some('\\'), Some('\\'), Some('.' | '?'), Some('\\')] => Form::Device,
        [Some('\\'), Some('\\'), Some('.' | '?'), None] => Form::DeviceRoot,
        [Some('\\'), Some('\\'), ..] => Form::Network,
        [Some('\\'), ..] => Form::Rooted,
        [_, _, Some('\\'), _] if drive(path).is_some() => Form::Absolute,
        _ if drive(path).is_some() => Form::DriveRelative,
        _ => Form::Relative,
    }
}

/// The device that a name such as `nul` or `dir\con.txt` stands for in every folder.
pub(super) fn reserved_device(path: &str) -> Option<&str> {
    if matches!(form(path), Form::Network | Form::Device | Form::DeviceRoot) {
        return None;
    }
    let stem = split_name(path).1.split(['.', ':']).next()?.trim_end_matches(' ');
    let numbered = |kind| matches!(strip_prefix_ignoring_case(stem, kind).map(str::as_bytes), Some([b'1'..=b'9']));
    let named = ["NUL", "CON", "AUX", "PRN", "CONIN$", "CONOUT$"].iter().any(|it| it.eq_ignore_ascii_case(stem));
    (named || numbered("COM") || numbered("LPT")).then_some(stem)
}

/// What `GetFullPathName` makes of `path`. `current` is absolute, with a drive.
pub fn absolute(path: &str, current: &str) -> String {
    if let Some(device) = reserved_device(path) {
        return format!("{DEVICE_PREFIX}{device}");
    }
    let path = path.replace('/', "\\");
    let (current_drive, current_rest) = current.split_at_checked(2).unwrap_or_default();
    let (root, base, rest) = match form(&path) {
        Form::DeviceRoot => return DEVICE_PREFIX.into(),
        Form::Device => (&path[..3], "", &path[3..]),
        Form::Network => {
            let share_end = path.match_indices('\\').nth(3).map_or(path.len(), |(at, _)| at);
            (&path[..share_end], "", &path[share_end..])
        }
        Form::DriveRelative if path[..2].eq_ignore_ascii_case(current_drive) => {
            (current_drive, current_rest, &path[2..])
        }
        Form::Absolute | Form::DriveRelative => (&path[..2], "", &path[2..]),
        Form::Rooted => (current_drive, "", &path[..]),
        Form::Relative => (current_drive, current_rest, &path[..]),
    };
    let mut full = String::with_capacity(root.len() + base.len() + rest.len() + 1);
    full.push_str(root);
    for name in base.split('\\').chain(rest.split('\\')) {
        match name {
            "" | "." => {}
            ".." => full.truncate(full.rfind('\\').unwrap_or_default().max(root.len())),
            _ => full.extend(["\\", name.strip_suffix('.').filter(|it| !it.ends_with('.')).unwrap_or(name)]),
        }
    }
    if rest.ends_with('\\') || (full.len() == root.len() && form(&path) != Form::Network) {
        full.push('\\');
    }
    full.truncate(full.trim_end_matches(['.', ' ']).len().max(root.len()));
    full
}

/// What a path names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A path of the view, in the guest's letter case. `folder` if it ended with a separator.
    File {
        path: PathBuf,
        folder: bool,
    },
    /// One of [`SYSTEM_FOLDERS`].
    SystemFolder(&'static str),
    /// One of those, and a name in it. Nothing can be made there.
    InSystemFolder(&'static str, String),
    Null,
    MountManager,
    SocketDriver,
    /// `CON`, which is either of the next two.
    Console,
    ConsoleInput,
    ConsoleOutput,
    /// In upper case; empty for the folder of pipes.
    Pipe(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadPath {
    InvalidName,
    NoSuchFolder,
    NoSuchDevice,
    Network,
}

/// A Win32 path in the object manager's namespace; `None` if it is empty.
pub fn to_nt(path: &str, current: &str) -> Option<String> {
    Some(match path.strip_prefix(VERBATIM).or_else(|| path.strip_prefix(NT_PREFIX)) {
        Some(exact) => [NT_PREFIX, exact].concat(),
        None if path.trim_matches(' ').is_empty() => return None,
        None => match absolute(path, current) {
            full if form(&full) == Form::Device => [NT_PREFIX, &full[DEVICE_PREFIX.len()..]].concat(),
            full if form(&full) == Form::Network => [NT_PREFIX, "UNC", &full[1..]].concat(),
            full => [NT_PREFIX, &full].concat(),
        },
    })
}

/// Interprets a Win32 path.
pub fn target(path: &str, current: &str) -> Result<Target, BadPath> {
    nt_target(&to_nt(path, current).ok_or(BadPath::NoSuchFolder)?)
}

/// Interprets a path in the object manager's namespace.
pub fn nt_target(path: &str) -> Result<Target, BadPath> {
    let after = |prefix| strip_prefix_ignoring_case(path, prefix);
    if let Some(exact) = after(NT_PREFIX).or_else(|| after(r"\DosDevices\")).or_else(|| after(r"\GLOBAL??\")) {
        return exact_target(exact);
    }
    if after(r"\Device\Afd").is_some() {
        return Ok(Target::SocketDriver);
    }
    let device = devices().find_map(|(name, device)| Some((name, after(device)?)));
    let (name, rest) = device.ok_or(BadPath::NoSuchDevice)?;
    exact_target(&format!("{name}{rest}"))
}

/// The three names of a drive.
pub struct Drive {
    pub letter: &'static str,
    pub device: &'static str,
    pub volume: &'static str,
}

pub(super) const DRIVES: [Drive; 2] = [
    Drive { letter: "C:", device: r"\Device\HarddiskVolume1", volume: "Volume{00000000-0000-0000-0000-000000000001}" },
    Drive { letter: "Z:", device: r"\Device\HarddiskVolume2", volume: "Volume{00000000-0000-0000-0000-000000000002}" },
];

impl Drive {
    pub fn of(path: &str) -> Option<&'static Self> {
        DRIVES.iter().find(|drive| strip_prefix_ignoring_case(path, drive.letter).is_some())
    }

    pub fn root(&self) -> String {
        join(self.letter, "")
    }
}

/// The names under `\??\`, and the devices that they lead to.
pub(super) fn devices() -> impl Iterator<Item = (&'static str, &'static str)> {
    let drives = DRIVES.iter().flat_map(|drive| [(drive.letter, drive.device), (drive.volume, drive.device)]);
    drives.chain([("NUL", r"\Device\Null"), ("PIPE", r"\Device\NamedPipe")])
}

/// Interprets what follows `\??\`, where dots and forward slashes have no meaning.
fn exact_target(path: &str) -> Result<Target, BadPath> {
    let (device, rest) = path.split_once('\\').unwrap_or((path, ""));
    let device = DRIVES.iter().find(|it| it.volume.eq_ignore_ascii_case(device)).map_or(device, |it| it.letter);
    match device.to_ascii_uppercase().as_str() {
        "Z:" => below(Path::new("/"), rest),
        "C:" => {
            let find = |path: &str| {
                SYSTEM_FOLDERS
                    .into_iter()
                    .find(|it| it.trim_end_matches('\\').eq_ignore_ascii_case(path.trim_end_matches('\\')))
            };
            let (folder, name) = split_name(path);
            let inside = || find(folder).map(|folder| Target::InSystemFolder(folder, name.into()));
            find(path).map(Target::SystemFolder).or_else(inside).ok_or(BadPath::NoSuchFolder)
        }
        "NUL" => Ok(Target::Null),
        "MOUNTPOINTMANAGER" => Ok(Target::MountManager),
        "CON" => Ok(Target::Console),
        "CONIN$" => Ok(Target::ConsoleInput),
        "CONOUT$" => Ok(Target::ConsoleOutput),
        "PIPE" => Ok(Target::Pipe(rest.chars().map(fold).collect())),
        "UNC" => Err(BadPath::Network),
        _ if drive(device).is_some() => Err(BadPath::NoSuchFolder),
        _ => Err(BadPath::NoSuchDevice),
    }
}

/// The file at a relative path without dots.
pub(super) fn below(folder: &Path, relative: &str) -> Result<Target, BadPath> {
    let names = relative.strip_suffix('\\').unwrap_or(relative);
    let forbidden = |it: char| it < ' ' || matches!(it, '<' | '>' | ':' | '"' | '/' | '|' | '?' | '*');
    if relative.is_empty() {
        return Ok(Target::File { path: folder.to_owned(), folder: false });
    }
    if names.contains(forbidden) || names.split('\\').any(|name| matches!(name, "" | "." | "..")) {
        return Err(BadPath::InvalidName);
    }
    Ok(Target::File { path: folder.join(to_host(&names.replace('\\', "/"))), folder: names.len() < relative.len() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn full_paths_follow_the_documented_normalisation() {
        for (path, full) in [
            ("a/b", r"Z:\work\a\b"),
            (r"..\..\..\x", r"Z:\x"),
            (r"\x\.\y\", r"Z:\x\y\"),
            ("z:x", r"Z:\work\x"),
            ("D:x", r"D:\x"),
            ("name. .", r"Z:\work\name"),
            (r"a.\b", r"Z:\work\a\b"),
            (r"\\server\share\..\x", r"\\server\share\x"),
            ("//./pipe/a/../b", r"\\.\pipe\b"),
            (r"sub\nul.txt", r"\\.\nul"),
            ("..", r"Z:\"),
        ] {
            assert_eq!(absolute(path, r"Z:\work"), full, "{path}");
        }
    }

    #[test]
    fn verbatim_paths_take_no_dots() {
        assert_eq!(target(r"\\?\Z:\a\..\b", VIEW_ROOT), Err(BadPath::InvalidName));
        assert_eq!(nt_target(r"\??\Z:\a/../b"), Err(BadPath::InvalidName));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_file_target_is_absolute_and_free_of_dots(path in r"(\\\\[.?]\\|\\\?\?\\)?([zZé]:)?[\\/. aé:\u{10fc2e}\u{10fc2f}]{0,12}") {
            if let Ok(Target::File { path, .. }) = target(&path, r"Z:\work") {
                let bytes = path.as_os_str().as_bytes();
                prop_assert!(path.is_absolute() && bytes.split(|&it| it == b'/').all(|it| it != b"." && it != b".."));
            }
        }

        #[test]
        fn names_survive_a_round_trip(bytes in prop::collection::vec(any::<u8>(), 0..12), unit in 0xd800..0xe000u16) {
            let name = OsString::from_vec(bytes);
            prop_assert_eq!(to_host(&from_units(&to_units(&from_host(&name)))), name);
            prop_assert_eq!(to_units(&from_units(&[0x61, unit, 0x62])), [0x61, unit, 0x62]);
        }
    }
}
