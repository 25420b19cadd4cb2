//! The host's symbolic links, shown as reparse points.

use std::path::PathBuf;

use zerocopy::IntoBytes;

use super::context::guest_path;
use super::file::File;
use super::flags::*;
use super::layout::{Answer, Input};
use super::path::{self, Form};
use crate::guest_struct;
use crate::memory::Value;
use crate::windows::Process;
use crate::windows::api::Result;
use crate::windows::codes::Status;

const SYMLINK_FLAG_RELATIVE: u32 = 1;

guest_struct! {
    /// The start of a `REPARSE_DATA_BUFFER`. A symbolic link's flags follow, and then the two names.
    struct ReparseHeader {
        tag: u32,
        /// Of everything after `reserved`.
        length: u16,
        reserved: u16,
        substitute_offset: u16,
        substitute_length: u16,
        print_offset: u16,
        print_length: u16,
    }
}

/// What a host link must hold to lead to `target`, which is relative or full.
pub(super) fn host_target(process: &Process, target: &str) -> Result<PathBuf> {
    match path::form(target) {
        Form::Relative => Ok(path::to_host(&target.replace('\\', "/")).into()),
        _ => guest_path(process, target),
    }
}

/// `FSCTL_GET_REPARSE_POINT`.
pub(super) fn get(file: &File) -> Result<Answer> {
    const OFFSETS_AND_FLAGS: u16 = 12;
    let target = file.disk()?.link_target()?;
    let (prefix, printed, flags) = match target.is_absolute() {
        true => (path::NT_PREFIX, path::to_windows(&target), 0),
        false => ("", path::from_host(target.as_os_str()).replace('/', "\\"), SYMLINK_FLAG_RELATIVE),
    };
    let [substitute, printed] = [format!("{prefix}{printed}"), printed].map(|name| path::to_units(&name));
    let [substitute_length, print_length] = [&substitute, &printed].map(|name| name.as_bytes().len() as u16);
    let header = ReparseHeader {
        tag: IO_REPARSE_TAG_SYMLINK,
        length: OFFSETS_AND_FLAGS + substitute_length + print_length,
        substitute_length,
        print_offset: substitute_length,
        print_length,
        ..Default::default()
    };
    Ok(Answer::of(header).and(flags).and_tail([substitute, printed].concat().as_bytes()))
}

/// `FSCTL_SET_REPARSE_POINT`. A junction becomes a symbolic link too.
pub(super) fn set(process: &Process, file: &File, input: Input) -> Result<()> {
    let header: ReparseHeader = input.read()?;
    let names = ReparseHeader::size(process.machine.width())
        + match header.tag {
            IO_REPARSE_TAG_SYMLINK => size_of_val(&SYMLINK_FLAG_RELATIVE) as u64,
            IO_REPARSE_TAG_MOUNT_POINT => 0,
            _ => return Err(Status::IO_REPARSE_TAG_INVALID.into()),
        };
    let target = input.name(names + u64::from(header.substitute_offset), header.substitute_length.into())?;
    Ok(file.require(FILE_WRITE_DATA | FILE_WRITE_ATTRIBUTES)?.disk()?.become_link(&host_target(process, &target)?)?)
}
