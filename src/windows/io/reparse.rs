//! The host's symbolic links, shown as reparse points.

use std::path::PathBuf;

use zerocopy::IntoBytes;

use super::context::guest_path;
use super::disk::DiskFile;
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

/// Replaces an empty file or folder with a link to `target`, which is relative or full. The host follows links in one
/// letter case only, so the link holds the spelling that the target has now.
pub(super) fn make_link(process: &Process, file: &DiskFile, target: &str) -> Result<()> {
    let target = match path::form(target) {
        Form::Relative => {
            let (folder, relative) = (file.path()?.with_file_name(""), path::to_host(&target.replace('\\', "/")));
            let matched = process.machine.world.files.match_case(&folder.join(&relative));
            matched
                .strip_prefix(&folder)
                .ok()
                .filter(|it| !it.as_os_str().is_empty())
                .map_or(relative.into(), PathBuf::from)
        }
        _ => guest_path(process, target)?,
    };
    Ok(file.become_link(&target)?)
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
    make_link(process, file.require(FILE_WRITE_DATA | FILE_WRITE_ATTRIBUTES)?.disk()?, &target)
}
