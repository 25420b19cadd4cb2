//! Asking about an open file and changing it: the Nt information classes, and the Win32 functions built on them.

use std::io::SeekFrom;

use super::context::target;
use super::create::relative_target;
use super::file::{Device, File, FileKind};
use super::flags::*;
use super::layout::{Answer, BasicInformation, HandleInformation, Input, NetworkOpenInformation, StandardInformation};
use super::manage::new_path;
use super::request::{Done, IoStatusBlock};
use super::{file, find, path, pipe, port};
use crate::guest_struct;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, NTDLL, Or, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::Handle;

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetFileType = get_file_type;
    GetFileSize = get_file_size;
    GetFileSizeEx = get_file_size_ex;
    GetFileTime = get_file_time;
    SetFileTime = set_file_time;
    SetFilePointer = set_file_pointer;
    SetFilePointerEx = set_file_pointer_ex;
    SetEndOfFile = set_end_of_file;
    GetFileInformationByHandle = get_file_information;
    GetFileInformationByHandleEx = get_file_information_ex;
    SetFileInformationByHandle = set_file_information;
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtQueryInformationFile = nt_query_information_file;
    NtSetInformationFile = nt_set_information_file;
};

/// `FILE_INFORMATION_CLASS`.
mod class {
    pub const BASIC: u32 = 4;
    pub const STANDARD: u32 = 5;
    pub const INTERNAL: u32 = 6;
    pub const EXTENDED_ATTRIBUTES: u32 = 7;
    pub const ACCESS: u32 = 8;
    pub const NAME: u32 = 9;
    pub const RENAME: u32 = 10;
    pub const LINK: u32 = 11;
    pub const DISPOSITION: u32 = 13;
    pub const POSITION: u32 = 14;
    pub const MODE: u32 = 16;
    pub const ALIGNMENT: u32 = 17;
    pub const ALL: u32 = 18;
    pub const ALLOCATION: u32 = 19;
    pub const END_OF_FILE: u32 = 20;
    pub const PIPE: u32 = 23;
    pub const PIPE_LOCAL: u32 = 24;
    pub const COMPLETION: u32 = 30;
    pub const NETWORK_OPEN: u32 = 34;
    pub const ATTRIBUTE_TAG: u32 = 35;
    pub const NOTIFICATION_MODES: u32 = 41;
    pub const PRIORITY_HINT: u32 = 43;
    pub const NORMALIZED_NAME: u32 = 48;
    pub const ID: u32 = 59;
    pub const REPLACE_COMPLETION: u32 = 61;
    pub const DISPOSITION_EX: u32 = 64;
    pub const RENAME_EX: u32 = 65;
    pub const STAT: u32 = 68;
    pub const CASE_SENSITIVE: u32 = 71;
    pub const LINK_EX: u32 = 72;
}

/// The path within its volume.
fn name_on_volume(file: &File) -> Result<String> {
    Ok(match &file.device {
        Device::Pipe(end) => path::join("", &end.pipe.name),
        _ if file.kind() == FileKind::Pipe => path::join("", ""),
        _ => file.disk()?.windows_path()?.split_off(2),
    })
}

fn standard(file: &File) -> Result<StandardInformation> {
    let metadata = file.metadata()?;
    let doomed = file.disk().is_ok_and(|file| file.is_doomed());
    Ok(StandardInformation {
        allocated: metadata.allocated(),
        size: metadata.size,
        links: metadata.links.saturating_sub(doomed.into()),
        delete_pending: doomed.into(),
        is_directory: metadata.is_directory().into(),
    })
}

fn query(file: &File, class: u32) -> Result<Answer> {
    let mode = file.options & (FILE_SYNCHRONOUS_IO_ALERT | FILE_SYNCHRONOUS_IO_NONALERT | FILE_DELETE_ON_CLOSE);
    Ok(match class {
        class::BASIC => Answer::of(BasicInformation::from(file.metadata()?)),
        class::STANDARD => Answer::of(standard(file)?),
        class::INTERNAL => Answer::of(file.metadata()?.index),
        class::EXTENDED_ATTRIBUTES | class::ALIGNMENT | class::CASE_SENSITIVE => Answer::of(0u32),
        class::ACCESS => Answer::of(file.access),
        class::NAME | class::NORMALIZED_NAME => Answer::default().and_name(&name_on_volume(file)?),
        class::POSITION => Answer::of(file.seek(SeekFrom::Current(0))?),
        class::MODE => Answer::of(mode),
        class::ALL => query(file, class::BASIC)?
            .and(standard(file)?)
            .and(file.metadata()?.index)
            .and([0, file.access])
            .and(file.seek(SeekFrom::Current(0))?)
            .and([mode, 0])
            .and_name(&name_on_volume(file).unwrap_or_default()),
        class::PIPE => pipe::functions::describe_mode(file)?,
        class::PIPE_LOCAL => Answer::of(pipe::functions::describe(file)?),
        class::NETWORK_OPEN => Answer::of(NetworkOpenInformation::from(file.metadata()?)),
        class::ATTRIBUTE_TAG => file.metadata().map(|it| Answer::of([it.attributes, it.reparse_tag()]))?,
        class::NOTIFICATION_MODES => Answer::of(file.notifier.modes()),
        class::ID => file.metadata().map(|it| Answer::of([it.volume.into(), it.index, 0]))?,
        class::STAT => {
            let it = file.metadata()?;
            let numbers = [it.attributes, it.reparse_tag(), it.links, file.access];
            Answer::of(it.index).and(it.times()).and([it.allocated(), it.size]).and(numbers)
        }
        _ => return Err(Status::INVALID_INFO_CLASS.into()),
    })
}

guest_struct! {
    /// `FILE_RENAME_INFORMATION` and `FILE_LINK_INFORMATION`.
    struct NewName {
        flags: u32,
        root: Handle,
        length: u32,
        first_unit: u16,
    }

    struct CompletionInformation {
        port: Handle,
        key: Word,
    }
}

/// `win32` if the name may be relative to the current directory.
fn give_name(thread: &Thread, file: &File, class: u32, input: Input, win32: bool) -> Result<()> {
    const REPLACE: u32 = 0x1;
    const POSIX: u32 = 0x2;
    let new: NewName = input.read()?;
    let flags = if matches!(class, class::RENAME | class::LINK) { u32::from(new.flags as u8 != 0) } else { new.flags };
    let name = input.name(NewName::first_unit(Ptr::NULL, thread.width()).address(), new.length)?;
    let name = name.trim_end_matches('\0');
    let disk = file.disk()?;
    let to = new_path(match new.root {
        Handle::NULL if win32 => target(&thread.process, name)?,
        Handle::NULL if name.starts_with('\\') => path::nt_target(name).map_err(Status::from)?,
        Handle::NULL => path::below(&disk.path()?.with_file_name(""), name).map_err(Status::from)?,
        root => relative_target(&*super::file(&thread.process, root)?, name)?,
    })?;
    Ok(match class {
        class::LINK | class::LINK_EX => disk.link(&to, flags & REPLACE != 0),
        _ => file.require(DELETE).and_then(|_| disk.rename(&to, flags & REPLACE != 0, flags & POSIX != 0)),
    }?)
}

fn dispose(file: &File, flags: u32) -> Result<()> {
    const DELETE_IT: u32 = 0x1;
    const POSIX: u32 = 0x2;
    const ON_CLOSE: u32 = 0x8;
    const IGNORE_READONLY: u32 = 0x10;
    let (file, has) = (file.require(DELETE)?.disk()?, |flag: u32| flags & flag != 0);
    match has(DELETE_IT) {
        delete if has(ON_CLOSE) => file.set_delete_on_close(delete),
        false => file.reprieve(),
        true if has(POSIX) => file.unlink(has(IGNORE_READONLY))?,
        true => file.doom(has(IGNORE_READONLY))?,
    }
    Ok(())
}

/// Zero leaves a time or the attributes as they are. So does a negative time, which asks not to have it updated.
fn set_basic(file: &File, basic: BasicInformation) -> Result<()> {
    let file = file.require(FILE_WRITE_ATTRIBUTES)?.disk()?;
    let [created, accessed, written, _] = basic.times.map(|time| (time > 0).then_some(time));
    if created.or(accessed).or(written).is_some() {
        file.set_times(created, accessed, written)?;
    }
    if basic.attributes != 0 {
        file.set_attributes(basic.attributes)?;
    }
    Ok(())
}

fn set(thread: &Thread, file: &File, class: u32, input: Input, win32: bool) -> Result<()> {
    let offset = || {
        Ok::<_, crate::windows::api::Failure>(
            u64::try_from(input.read::<i64>()?).map_err(|_| Status::INVALID_PARAMETER)?,
        )
    };
    match class {
        class::BASIC => set_basic(file, input.read()?),
        class::RENAME | class::RENAME_EX | class::LINK | class::LINK_EX => give_name(thread, file, class, input, win32),
        class::DISPOSITION => dispose(file, (input.read::<u8>()? != 0).into()),
        class::DISPOSITION_EX => dispose(file, input.read()?),
        class::POSITION => file.seek(SeekFrom::Start(offset()?)).map(drop),
        class::END_OF_FILE => file.set_len(offset()?),
        class::ALLOCATION if offset()? < file.metadata()?.size => file.set_len(offset()?),
        class::ALLOCATION => Ok(file.require(FILE_WRITE_DATA).map(drop)?),
        class::PRIORITY_HINT => input.read::<u32>().map(drop),
        class::PIPE => pipe::functions::set_mode(file, input.read()?),
        class::NOTIFICATION_MODES => port::set_notification_modes(file, input.read()?),
        class::COMPLETION | class::REPLACE_COMPLETION => {
            let CompletionInformation { port, key } = input.read()?;
            port::associate(&thread.process, file, port, key, class == class::REPLACE_COMPLETION)
        }
        _ => Err(Status::INVALID_INFO_CLASS.into()),
    }
}

fn nt_query_information_file(
    thread: &mut Thread,
    handle: Handle,
    status_block: Ptr<IoStatusBlock>,
    buffer: Ptr,
    capacity: u32,
    class: u32,
) -> Result<Status> {
    let memory = thread.memory();
    query(&*file(&thread.process, handle)?, class)?.write(memory, buffer, capacity)?.report(memory, status_block)
}

fn nt_set_information_file(
    thread: &mut Thread,
    handle: Handle,
    status_block: Ptr<IoStatusBlock>,
    buffer: Ptr,
    length: u32,
    class: u32,
) -> Result<Status> {
    set(thread, &*file(&thread.process, handle)?, class, Input(thread.memory(), buffer, length), false)?;
    Done::ok(0).report(thread.memory(), status_block)
}

/// The Nt class for a `FILE_INFO_BY_HANDLE_CLASS`.
fn nt_class(win32: u32) -> Result<u32> {
    Ok(match win32 {
        0 => class::BASIC,
        1 => class::STANDARD,
        2 => class::NAME,
        3 => class::RENAME,
        4 => class::DISPOSITION,
        5 => class::ALLOCATION,
        6 => class::END_OF_FILE,
        9 => class::ATTRIBUTE_TAG,
        12 => class::PRIORITY_HINT,
        17 => class::ALIGNMENT,
        18 => class::ID,
        21 => class::DISPOSITION_EX,
        22 => class::RENAME_EX,
        23 => class::CASE_SENSITIVE,
        24 => class::NORMALIZED_NAME,
        _ => return Err(Error::INVALID_PARAMETER.into()),
    })
}

fn get_file_information_ex(
    thread: &mut Thread,
    handle: Handle,
    class: u32,
    buffer: Ptr,
    capacity: u32,
) -> Result<Success> {
    let file = file(&thread.process, handle)?;
    match find::Listing::from_win32(class) {
        Some(listing) => listing.next(thread.memory(), &file, buffer, capacity)?,
        None => query(&file, nt_class(class)?)?.write(thread.memory(), buffer, capacity)?,
    }
    .into_win32()
}

fn set_file_information(thread: &mut Thread, handle: Handle, class: u32, buffer: Ptr, length: u32) -> Result<Success> {
    let input = Input(thread.memory(), buffer, length);
    set(thread, &*file(&thread.process, handle)?, nt_class(class)?, input, true).map(|()| Success)
}

fn get_file_information(thread: &mut Thread, handle: Handle, out: Ptr<HandleInformation>) -> Result<Success> {
    out.write(thread.memory(), file(&thread.process, handle)?.metadata()?.into())?;
    Ok(Success)
}

fn get_file_type(thread: &mut Thread, handle: Handle) -> Result<u32> {
    Ok(file(&thread.process, handle)?.kind() as u32)
}

/// Returns a number in two halves. The last error tells a low half of all ones from a failure.
pub(super) fn split(thread: &Thread, number: u64, high: Ptr<u32>) -> Result<Or<u32, -1>> {
    high.write_optional(thread.memory(), (number >> 32) as u32)?;
    if number as u32 == u32::MAX {
        thread.set_last_error(Error::SUCCESS)?;
    }
    Ok(Or(number as u32))
}

fn get_file_size(thread: &mut Thread, handle: Handle, high: Ptr<u32>) -> Result<Or<u32, -1>> {
    split(thread, file(&thread.process, handle)?.metadata()?.size, high)
}

fn get_file_size_ex(thread: &mut Thread, handle: Handle, size: Ptr<u64>) -> Result<Success> {
    size.write(thread.memory(), file(&thread.process, handle)?.metadata()?.size)?;
    Ok(Success)
}

fn get_file_time(
    thread: &mut Thread,
    handle: Handle,
    created: Ptr<i64>,
    accessed: Ptr<i64>,
    written: Ptr<i64>,
) -> Result<Success> {
    for (out, time) in [created, accessed, written].into_iter().zip(file(&thread.process, handle)?.metadata()?.times())
    {
        out.write_optional(thread.memory(), time)?;
    }
    Ok(Success)
}

fn set_file_time(
    thread: &mut Thread,
    handle: Handle,
    created: Ptr<i64>,
    accessed: Ptr<i64>,
    written: Ptr<i64>,
) -> Result<Success> {
    let time = |time: Ptr<i64>| time.read_optional(thread.memory()).map(Option::unwrap_or_default);
    let basic = BasicInformation { times: [time(created)?, time(accessed)?, time(written)?, 0], attributes: 0 };
    set_basic(&*file(&thread.process, handle)?, basic).map(|()| Success)
}

fn seek(thread: &Thread, handle: Handle, distance: i64, method: u32) -> Result<u64> {
    let to = [SeekFrom::Start(distance as u64), SeekFrom::Current(distance), SeekFrom::End(distance)];
    file(&thread.process, handle)?.seek(*to.get(method as usize).ok_or(Error::INVALID_PARAMETER)?)
}

fn set_file_pointer(thread: &mut Thread, handle: Handle, low: i32, high: Ptr<u32>, method: u32) -> Result<Or<u32, -1>> {
    let distance =
        high.read_optional(thread.memory())?.map_or(low.into(), |high| i64::from(high) << 32 | i64::from(low as u32));
    split(thread, seek(thread, handle, distance, method)?, high)
}

fn set_file_pointer_ex(
    thread: &mut Thread,
    handle: Handle,
    distance: i64,
    position: Ptr<u64>,
    method: u32,
) -> Result<Success> {
    position.write_optional(thread.memory(), seek(thread, handle, distance, method)?)?;
    Ok(Success)
}

fn set_end_of_file(thread: &mut Thread, handle: Handle) -> Result<Success> {
    let file = file(&thread.process, handle)?;
    file.set_len(file.seek(SeekFrom::Current(0))?).map(|()| Success)
}
