//! The Nt functions of threads and processes, which Zig's programs use in place of kernel32's.

use super::functions::{self, stack_reservation};
use super::{Apc, ProcessObject, STILL_ACTIVE, Start, ThreadObject, process};
use crate::guest_struct;
use crate::loader::pe::layout::UnicodeString;
use crate::memory::{Ptr, Value, Word};
use crate::windows::api::{Family, NTDLL, Result, exports};
use crate::windows::codes::Status;
use crate::windows::exception::Context;
use crate::windows::object::{Handle, ObjectAttributes, counted_string};
use crate::windows::system::{self, affinity_mask, encode};
use crate::windows::time::FileTime;
use crate::windows::{Thread, environment, library};

pub const FAMILY: Family = exports! { stdcall in NTDLL:
    NtAlertThread = alert, partial("ends an alertable wait as an APC does");
    NtCreateThreadEx = create, partial("of the attributes, only fills in the id and the TEB");
    NtGetContextThread = get_context;
    NtOpenProcess = open<false>;
    NtOpenThread = open<true>;
    NtQueryInformationProcess = query_process, partial("ids, names, times, counters, debugging and WoW64");
    NtQueryInformationThread = query_thread, partial("basic information and the name");
    NtQueueApcThread = queue_apc;
    NtResumeThread = change_suspension<false>;
    NtSetContextThread = set_context;
    NtSetInformationThread = set_thread_information, partial("the name only");
    NtSuspendThread = change_suspension<true>;
    NtTerminateThread = terminate;
};

const BASIC: u32 = 0;
const THREAD_NAME: u32 = 38;

guest_struct! {
    struct ThreadBasics { exit_code: u32, teb: Word, ids: [Word; 2], affinity: Word, priorities: [i32; 2] }
    struct ProcessBasics { exit_code: u32, peb: Word, affinity: Word, priority: u32, id: Word, parent_id: Word }
    /// One of those that follow the size of a `PS_ATTRIBUTE_LIST`.
    struct Attribute { kind: Word, size: Word, value: Ptr<Word>, length: Ptr<Word> }
}

fn fill_attributes(thread: &Thread, list: Ptr<Word>, created: &ThreadObject) -> Result<()> {
    const CLIENT_ID: u16 = 3;
    const TEB: u16 = 4;
    let (memory, width) = (thread.memory(), thread.width());
    let (first, size) = (list.at(1, width).cast::<Attribute>(), list.read_optional(memory)?.unwrap_or_default());
    for index in 0..u64::from(size.0 as u16) / <Attribute as Value>::size(width) {
        let Attribute { kind, value, .. } = first.at(index, width).read(memory)?;
        match kind.0 as u16 {
            CLIENT_ID => value.cast().write(memory, ids(created))?,
            TEB => value.write(memory, Word(created.control.lock().teb))?,
            _ => {}
        }
    }
    Ok(())
}

fn ids(thread: &ThreadObject) -> [Word; 2] {
    [thread.process.id, thread.id].map(|id| Word(id.into()))
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn create(
    thread: &mut Thread,
    result: Ptr<Handle>,
    rights: u32,
    attributes: Ptr<ObjectAttributes>,
    process: Handle,
    function: Ptr,
    argument: Word,
    flags: u32,
    _zero_bits: Word,
    commit: Word,
    reserve: Word,
    list: Ptr<Word>,
) -> Result<Status> {
    const SUSPENDED: u32 = 1;
    let inherit = attributes.read_optional(thread.memory())?.is_some_and(|it| it.inherits());
    let stack_size = stack_reservation(thread, commit.0, reserve.0)?;
    let start = Start { function: function.address(), argument: argument.0, stack_size, suspended: true };
    let created = start.spawn_in(&thread.object::<ProcessObject>(process)?.running()?)?;
    result.write(thread.memory(), thread.process.handles().insert_with(created.clone(), rights, inherit)?)?;
    fill_attributes(thread, list, &created)?;
    if flags & SUSPENDED == 0 {
        created.resume();
    }
    Ok(Status::SUCCESS)
}

fn open<const THREAD: bool>(
    thread: &mut Thread,
    result: Ptr<Handle>,
    rights: u32,
    attributes: Ptr<ObjectAttributes>,
    ids: Ptr<[Word; 2]>,
) -> Result<Status> {
    let (inherit, id) = (attributes.read(thread.memory())?.inherits(), ids.read(thread.memory())?[usize::from(THREAD)]);
    let handle = if THREAD { functions::open } else { process::open }(thread, rights, inherit, id.0 as u32)?;
    result.write(thread.memory(), handle)?;
    Ok(Status::SUCCESS)
}

fn change_suspension<const SUSPENDS: bool>(thread: &mut Thread, handle: Handle, before: Ptr<u32>) -> Result<Status> {
    let count = if SUSPENDS { functions::suspend } else { functions::resume }(thread, handle)?;
    before.write_optional(thread.memory(), count.0)?;
    Ok(Status::SUCCESS)
}

fn terminate(thread: &mut Thread, handle: Handle, code: u32) -> Result<Status> {
    let handle = if handle.is_null() { Handle::CURRENT_THREAD } else { handle };
    functions::terminate(thread, handle, code).map(|_| Status::SUCCESS)
}

fn get_context(thread: &mut Thread, handle: Handle, context: Ptr<Context>) -> Result<Status> {
    functions::get_context(thread, handle, context).map(|_| Status::SUCCESS)
}

fn set_context(thread: &mut Thread, handle: Handle, context: Ptr<Context>) -> Result<Status> {
    functions::set_context(thread, handle, context).map(|_| Status::SUCCESS)
}

fn queue_apc(thread: &mut Thread, handle: Handle, function: Word, one: Word, two: Word, three: Word) -> Result<Status> {
    let apc = Apc { function: function.0, arguments: vec![one.0, two.0, three.0] };
    Ok(if thread.object::<ThreadObject>(handle)?.queue_apc(apc) { Status::SUCCESS } else { Status::UNSUCCESSFUL })
}

fn alert(thread: &mut Thread, handle: Handle) -> Result<Status> {
    queue_apc(thread, handle, Word(0), Word(0), Word(0), Word(0)).map(|_| Status::SUCCESS)
}

fn query_thread(
    thread: &mut Thread,
    handle: Handle,
    class: u32,
    out: Ptr,
    size: u32,
    used: Ptr<u32>,
) -> Result<Status> {
    let target = thread.object::<ThreadObject>(handle)?;
    let control = target.control.lock();
    let bytes = match class {
        BASIC => {
            let (exit_code, affinity) = (control.exit_code.unwrap_or(STILL_ACTIVE), Word(affinity_mask(thread)));
            let (teb, priorities) = (Word(control.teb), [control.priority; 2]);
            encode(&ThreadBasics { exit_code, teb, ids: ids(&target), affinity, priorities }, thread.width())
        }
        THREAD_NAME => counted_string(&control.description, 0, out, thread.width()),
        _ => return Err(Status::INVALID_INFO_CLASS.into()),
    };
    system::return_information(thread.memory(), &bytes, out, size, used)
}

fn set_thread_information(
    thread: &mut Thread,
    handle: Handle,
    class: u32,
    name: Ptr<UnicodeString>,
    _: u32,
) -> Result<Status> {
    if class != THREAD_NAME {
        return Err(Status::INVALID_INFO_CLASS.into());
    }
    thread.object::<ThreadObject>(handle)?.control.lock().description =
        name.read(thread.memory())?.text(thread.memory())?;
    Ok(Status::SUCCESS)
}

fn query_process(
    thread: &mut Thread,
    handle: Handle,
    class: u32,
    out: Ptr,
    size: u32,
    used: Ptr<u32>,
) -> Result<Status> {
    const IO_COUNTERS: u32 = 2;
    const MEMORY_COUNTERS: u32 = 3;
    const TIMES: u32 = 4;
    const DEBUG_PORT: u32 = 7;
    const WOW64: u32 = 26;
    const NATIVE_IMAGE_NAME: u32 = 27;
    const IMAGE_NAME: u32 = 43;
    const COMMAND_LINE: u32 = 60;
    let (object, width) = (thread.object::<ProcessObject>(handle)?, thread.width());
    let peb = object.running().map_or(0, |process| process.peb);
    let bytes = match class {
        BASIC => {
            let (id, parent_id) = (Word(object.id.into()), Word(object.parent_id().into()));
            let (exit_code, affinity) = (object.exit_code().unwrap_or(STILL_ACTIVE), Word(affinity_mask(thread)));
            encode(
                &ProcessBasics { exit_code, peb: Word(peb), affinity, priority: system::BASE_PRIORITY, id, parent_id },
                width,
            )
        }
        IO_COUNTERS => encode(&system::NO_IO, width),
        MEMORY_COUNTERS => encode(&system::MemoryUse::of(object.running().ok().as_deref()), width),
        TIMES if size as usize >= size_of::<[u64; 4]>() => {
            let [created, ended, kernel, user] = [0, 1, 2, 3].map(|index| out.cast::<FileTime>().at(index, width));
            process::get_times(thread, handle, created, ended, kernel, user)?;
            used.write_optional(thread.memory(), size_of::<[u64; 4]>() as u32)?;
            return Ok(Status::SUCCESS);
        }
        DEBUG_PORT => encode(&Word(0), width),
        WOW64 => encode(&Word(object.width.pick(peb, 0)), width),
        NATIVE_IMAGE_NAME | IMAGE_NAME => {
            counted_string(&library::program_path(&*object.running()?, class == NATIVE_IMAGE_NAME), 0, out, width)
        }
        COMMAND_LINE => counted_string(&environment::command_line(&*object.running()?)?, 0, out, width),
        _ => return Err(Status::INVALID_INFO_CLASS.into()),
    };
    system::return_information(thread.memory(), &bytes, out, size, used)
}
