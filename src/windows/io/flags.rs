//! The constants of the file functions, by Microsoft's names.

pub const FILE_READ_DATA: u32 = 0x1;
pub const FILE_WRITE_DATA: u32 = 0x2;
pub const FILE_APPEND_DATA: u32 = 0x4;
pub const FILE_EXECUTE: u32 = 0x20;
pub const FILE_READ_ATTRIBUTES: u32 = 0x80;
pub const FILE_WRITE_ATTRIBUTES: u32 = 0x100;
pub const DELETE: u32 = 0x1_0000;
pub const SYNCHRONIZE: u32 = 0x10_0000;
pub const MAXIMUM_ALLOWED: u32 = 0x200_0000;
pub const GENERIC_ALL: u32 = 0x1000_0000;
pub const GENERIC_EXECUTE: u32 = 0x2000_0000;
pub const GENERIC_WRITE: u32 = 0x4000_0000;
pub const GENERIC_READ: u32 = 0x8000_0000;
pub const FILE_GENERIC_READ: u32 = 0x12_0089;
pub const FILE_GENERIC_WRITE: u32 = 0x12_0116;
pub const FILE_GENERIC_EXECUTE: u32 = 0x12_00a0;
pub const FILE_ALL_ACCESS: u32 = 0x1f_01ff;
/// Either right lets a handle add bytes to a file.
pub const ANY_WRITE: u32 = FILE_WRITE_DATA | FILE_APPEND_DATA;

pub const FILE_SHARE_READ: u32 = 0x1;
pub const FILE_SHARE_WRITE: u32 = 0x2;
pub const FILE_SHARE_DELETE: u32 = 0x4;
pub const SHARE_ALL: u32 = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

pub const CREATE_NEW: u32 = 1;
pub const CREATE_ALWAYS: u32 = 2;
pub const OPEN_EXISTING: u32 = 3;
pub const OPEN_ALWAYS: u32 = 4;
pub const TRUNCATE_EXISTING: u32 = 5;

pub const FILE_ATTRIBUTE_READONLY: u32 = 0x1;
pub const FILE_ATTRIBUTE_HIDDEN: u32 = 0x2;
pub const FILE_ATTRIBUTE_SYSTEM: u32 = 0x4;
pub const FILE_ATTRIBUTE_DIRECTORY: u32 = 0x10;
pub const FILE_ATTRIBUTE_ARCHIVE: u32 = 0x20;
pub const FILE_ATTRIBUTE_NORMAL: u32 = 0x80;
pub const FILE_ATTRIBUTE_TEMPORARY: u32 = 0x100;
pub const FILE_ATTRIBUTE_REPARSE_POINT: u32 = 0x400;
pub const FILE_ATTRIBUTE_OFFLINE: u32 = 0x1000;
pub const FILE_ATTRIBUTE_NOT_CONTENT_INDEXED: u32 = 0x2000;

pub const FILE_FLAG_FIRST_PIPE_INSTANCE: u32 = 0x8_0000;
pub const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x20_0000;
pub const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x200_0000;
pub const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x400_0000;
pub const FILE_FLAG_OVERLAPPED: u32 = 0x4000_0000;

pub const FILE_DIRECTORY_FILE: u32 = 0x1;
pub const FILE_SYNCHRONOUS_IO_ALERT: u32 = 0x10;
pub const FILE_SYNCHRONOUS_IO_NONALERT: u32 = 0x20;
pub const FILE_NON_DIRECTORY_FILE: u32 = 0x40;
pub const FILE_DELETE_ON_CLOSE: u32 = 0x1000;
pub const FILE_OPEN_REPARSE_POINT: u32 = 0x20_0000;

pub const MOVEFILE_REPLACE_EXISTING: u32 = 0x1;
pub const MOVEFILE_COPY_ALLOWED: u32 = 0x2;
pub const MOVEFILE_DELAY_UNTIL_REBOOT: u32 = 0x4;

pub const IO_REPARSE_TAG_MOUNT_POINT: u32 = 0xa000_0003;
pub const IO_REPARSE_TAG_SYMLINK: u32 = 0xa000_000c;

pub const MAX_PATH: usize = 260;

/// Replaces the generic rights with those that they stand for on a file.
pub fn specific_rights(access: u32) -> u32 {
    [
        (GENERIC_READ, FILE_GENERIC_READ),
        (GENERIC_WRITE, FILE_GENERIC_WRITE),
        (GENERIC_EXECUTE, FILE_GENERIC_EXECUTE),
        (GENERIC_ALL, FILE_ALL_ACCESS),
        (MAXIMUM_ALLOWED, FILE_GENERIC_READ | FILE_WRITE_ATTRIBUTES),
    ]
    .into_iter()
    .filter(|(generic, _)| access & generic != 0)
    .fold(access, |access, (generic, specific)| access & !generic | specific)
}

/// What to do if the file exists, and if it does not, as the Nt functions number it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Supersede,
    Open,
    Create,
    OpenIf,
    Overwrite,
    OverwriteIf,
}

impl Disposition {
    pub fn from_nt(number: u32) -> Option<Self> {
        use Disposition::*;
        [Supersede, Open, Create, OpenIf, Overwrite, OverwriteIf].get(number as usize).copied()
    }

    pub fn from_win32(creation: u32) -> Option<Self> {
        Some(match creation {
            CREATE_NEW => Self::Create,
            CREATE_ALWAYS => Self::OverwriteIf,
            OPEN_EXISTING => Self::Open,
            OPEN_ALWAYS => Self::OpenIf,
            TRUNCATE_EXISTING => Self::Overwrite,
            _ => return None,
        })
    }

    pub fn creates(self) -> bool {
        !matches!(self, Self::Open | Self::Overwrite)
    }

    pub fn truncates(self) -> bool {
        matches!(self, Self::Supersede | Self::Overwrite | Self::OverwriteIf)
    }
}

/// What opening did, as an `IO_STATUS_BLOCK` reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opened {
    Superseded,
    Existing,
    Created,
    Overwritten,
}

/// How to open something, in the terms of `NtCreateFile`.
#[derive(Clone, Copy, Debug)]
pub struct Open {
    /// Without generic rights.
    pub access: u32,
    pub share: u32,
    pub disposition: Disposition,
    pub options: u32,
    /// For a new file.
    pub attributes: u32,
}

impl Open {
    /// An existing file or folder, for synchronous use, shared with everyone.
    pub fn existing(access: u32, options: u32) -> Self {
        let options = options | FILE_SYNCHRONOUS_IO_NONALERT;
        Self {
            access: specific_rights(access),
            share: SHARE_ALL,
            disposition: Disposition::Open,
            options,
            attributes: 0,
        }
    }

    pub fn has(&self, options: u32) -> bool {
        self.options & options != 0
    }
}
