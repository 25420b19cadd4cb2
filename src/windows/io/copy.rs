//! Copying a file with its attributes and time, in steps that a progress routine can watch and cancel.

use super::context::{read_name, target};
use super::create::{file_exists, open};
use super::file::File;
use super::flags::*;
use crate::guest_struct;
use crate::memory::{Ptr, Width};
use crate::windows::api::{Char, Failure, Family, KERNEL32, Result, Str, Success, Task, exports};
use crate::windows::codes::Error;
use crate::windows::{Process, Thread};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CopyFileA / CopyFileW = copy_file_export;
    CopyFileExA / CopyFileExW = copy_file_ex;
    CopyFile2 = copy_file_2, partial("never reports progress");
};

pub(super) const COPY_FILE_FAIL_IF_EXISTS: u32 = 0x1;
const COPY_FILE_COPY_SYMLINK: u32 = 0x800;
const STEP: usize = 1 << 20;

struct Copy {
    from: File,
    to: File,
    buffer: Vec<u8>,
}

impl Copy {
    fn begin(process: &Process, from: &str, to: &str, flags: u32) -> Result<Self> {
        let options = if flags & COPY_FILE_COPY_SYMLINK != 0 { FILE_OPEN_REPARSE_POINT } else { 0 };
        let reading = Open::existing(GENERIC_READ, FILE_NON_DIRECTORY_FILE | options);
        let (from, _) = open(process, &target(process, from)?, &reading)?;
        let metadata = from.metadata()?;
        let writing = Open {
            disposition: if flags & COPY_FILE_FAIL_IF_EXISTS != 0 {
                Disposition::Create
            } else {
                Disposition::OverwriteIf
            },
            attributes: metadata.attributes,
            // Sharing nothing also stops a file from being copied over itself.
            share: 0,
            ..Open::existing(GENERIC_WRITE, FILE_NON_DIRECTORY_FILE)
        };
        let (to, _) = open(process, &target(process, to)?, &writing).map_err(file_exists)?;
        Ok(Self { from, to, buffer: vec![0; STEP.min(metadata.size as usize + 1)] })
    }

    /// Returns the bytes copied; after the last of them, 0.
    fn step(&mut self) -> Result<usize> {
        let (from, to) = (self.from.disk()?, self.to.disk()?);
        if let Ok(target) = from.link_target() {
            to.become_link(&target)?;
            return Ok(0);
        }
        let count = from.read(&mut self.buffer, None)?;
        if to.write(&self.buffer[..count], None)? == 0 {
            to.set_times(None, None, Some(from.metadata()?.written))?;
        }
        Ok(count)
    }
}

pub fn copy_file(process: &Process, from: &str, to: &str, flags: u32) -> Result<()> {
    let mut copy = Copy::begin(process, from, to, flags)?;
    while copy.step()? > 0 {}
    Ok(())
}

fn copy_file_export<C: Char>(thread: &mut Thread, from: Str<C>, to: Str<C>, fail_if_exists: bool) -> Result<Success> {
    copy_file(&thread.process, &read_name(thread, from)?, &read_name(thread, to)?, fail_if_exists.into())
        .map(|()| Success)
}

async fn copy_file_ex<C: Char>(
    task: &mut Task,
    from: Str<C>,
    to: Str<C>,
    mut routine: Ptr,
    data: Ptr,
    cancel: Ptr<u32>,
    flags: u32,
) -> Result<Success> {
    const PROGRESS_CONTINUE: u32 = 0;
    const PROGRESS_CANCEL: u32 = 1;
    const PROGRESS_STOP: u32 = 2;
    const PROGRESS_QUIET: u32 = 3;
    const FIRST_STREAM: u64 = 1;
    let mut copy = Copy::begin(&task.process, &read_name(task, from)?, &read_name(task, to)?, flags)?;
    let (size, mut copied) = (copy.from.metadata()?.size, 0);
    loop {
        let mut answer = PROGRESS_CONTINUE;
        if !routine.is_null() {
            let mut arguments = vec![size, copied, size, copied];
            if task.width() == Width::Bits32 {
                arguments = arguments.into_iter().flat_map(|number| [number, number >> 32]).collect();
            }
            // The reason is CALLBACK_STREAM_SWITCH at first, then CALLBACK_CHUNK_FINISHED.
            arguments.extend([FIRST_STREAM, u64::from(copied == 0), 0, 0, data.address()]);
            answer = task.call(routine.address(), &arguments).await? as u32;
        }
        if answer == PROGRESS_CANCEL || cancel.read_optional(task.memory())?.is_some_and(|cancel| cancel != 0) {
            copy.to.disk()?.unlink(true)?;
            return Err(Error::REQUEST_ABORTED.into());
        }
        match answer {
            PROGRESS_STOP => return Err(Error::REQUEST_ABORTED.into()),
            PROGRESS_QUIET => routine = Ptr::NULL,
            _ => {}
        }
        match copy.step()? {
            0 => return Ok(Success),
            count => copied += count as u64,
        }
    }
}

guest_struct! {
    /// The start of `COPYFILE2_EXTENDED_PARAMETERS`.
    struct CopyParameters { size: u32, flags: u32 }
}

fn copy_file_2(thread: &mut Thread, from: Str<u16>, to: Str<u16>, more: Ptr<CopyParameters>) -> Result<u32> {
    let flags = more.read_optional(thread.memory())?.unwrap_or_default().flags;
    match copy_file(&thread.process, &read_name(thread, from)?, &read_name(thread, to)?, flags) {
        Err(Failure::Error(error)) => Ok(error.hresult()),
        Err(Failure::Status(status)) => Ok(Error::from(status).hresult()),
        result => result.map(|()| 0),
    }
}
