//! The computer as a monitoring tool sees it. Its only processes are those of this run, and it started with them.

use zerocopy::IntoBytes;

use super::information::{basic_information, memory_status};
use super::{encode, processor_count, return_information};
use crate::guest_struct;
use crate::loader::pe::layout::UnicodeString;
use crate::memory::{PAGE_SIZE, Ptr, Region, Value, Word};
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::io::path;
use crate::windows::object::Handle;
use crate::windows::sync::Event;
use crate::windows::thread;
use crate::windows::time::{self, FileTime};
use crate::windows::{Process, Thread, library};

const PSAPI_DLL: &[&str] = &["psapi"];
const POWRPROF: &[&str] = &["powrprof"];
const PROCESSORS_ONLY: &str = "describes the processors only";

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CreateMemoryResourceNotification = create_memory_notification, partial("memory is never low");
    GetSystemPowerStatus = power_status;
    K32EnumProcesses = list_processes;
    K32GetPerformanceInfo = performance;
    QueryMemoryResourceNotification = query_memory_notification;
};

pub const PSAPI: Family = exports! { stdcall in PSAPI_DLL:
    EnumProcesses = list_processes;
    GetPerformanceInfo = performance;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtPowerInformation = power_information, partial(PROCESSORS_ONLY);
    NtQuerySystemInformation = nt_query, partial("basics, the time of day, processes and processor times");
};

pub const POWER: Family = exports! { stdcall in POWRPROF:
    CallNtPowerInformation = power_information, partial(PROCESSORS_ONLY);
};

pub const BASE_PRIORITY: u32 = 8;
pub const NOMINAL_MEGAHERTZ: u32 = 3000;
/// An `IO_COUNTERS`.
pub const NO_IO: [u64; 6] = [0; 6];

guest_struct! {
    /// `VM_COUNTERS`. Each pair is a peak and a present size.
    pub struct MemoryUse { address_space: [Word; 2], faults: u32, working_set: [Word; 2], pools: [Word; 4], commit: [Word; 2] }

    /// Its threads and then its name follow.
    struct ProcessRecord {
        next: u32,
        threads: u32,
        times: [u64; 6],
        name: UnicodeString,
        priority: u32,
        ids: [Word; 2],
        handles: u32,
        session: u32,
        key: Word,
        memory: MemoryUse,
        private: Word,
        io: [u64; 6],
    }

    struct ThreadRecord { times: [u64; 3], waited: u32, start: Word, ids: [Word; 2], priorities: [u32; 2], state: [u32; 3] }

    /// The amounts count pages.
    struct Performance { length: u32, commit: [Word; 3], physical: [Word; 2], system: [Word; 4], page_size: Word, counts: [u32; 3] }
}

impl MemoryUse {
    /// A process that has ended has none.
    pub fn of(process: Option<&Process>) -> Self {
        let Some(memory) = process.map(|process| &process.machine.memory) else { return Self::default() };
        let (mapped, used) = (Word(memory.regions().iter().map(Region::size).sum()), Word(memory.charged()));
        Self { address_space: [mapped; 2], working_set: [used; 2], commit: [used; 2], ..Self::default() }
    }
}

fn process_records(thread: &Thread, buffer: Ptr) -> Vec<u8> {
    let (width, processes) = (thread.width(), thread::processes(&thread.process));
    let mut bytes = Vec::new();
    for (index, process) in processes.iter().enumerate() {
        let (threads, path) = (thread::threads(process), path::from_units(&library::program_path(process, false)));
        let name = path::to_units(path::split_name(&path).1);
        let (start, length) = (bytes.len() as u64, name.as_bytes().len() as u16);
        let name_offset = ProcessRecord::size(width) + threads.len() as u64 * ThreadRecord::size(width);
        let size = (name_offset + u64::from(length) + 2).next_multiple_of(8);
        let with_id = |other: u32| [process.id, other].map(|id| Word(id.into()));
        let record = ProcessRecord {
            next: if index + 1 < processes.len() { size as u32 } else { 0 },
            threads: threads.len() as u32,
            name: UnicodeString { length, capacity: length + 2, buffer: buffer.byte_add(start + name_offset).cast() },
            priority: BASE_PRIORITY,
            ids: with_id(thread::process_object(process).parent_id()),
            handles: process.handles().count() as u32,
            session: thread::CONSOLE_SESSION,
            memory: MemoryUse::of(Some(process)),
            ..ProcessRecord::default()
        };
        bytes.extend(encode(&record, width));
        for member in threads {
            let record = ThreadRecord { ids: with_id(member.id), priorities: [BASE_PRIORITY; 2], ..<_>::default() };
            bytes.extend(encode(&record, width));
        }
        bytes.extend(name.as_bytes());
        bytes.resize((start + size) as usize, 0);
    }
    bytes
}

fn nt_query(thread: &mut Thread, class: u32, buffer: Ptr, capacity: u32, length: Ptr<u32>) -> Result<Status> {
    const BASIC: u32 = 0;
    const TIME_OF_DAY: u32 = 3;
    const PROCESSES: u32 = 5;
    const PROCESSOR_TIMES: u32 = 8;
    let (clock, processors) = (&thread.machine.world.clock, processor_count(&thread.machine));
    let uptime = FileTime::from_duration(clock.monotonic()).0;
    let bytes = match class {
        BASIC => basic_information(thread),
        TIME_OF_DAY => {
            let (now, local) = (time::now(thread).0, time::local_now(thread).0);
            [now.saturating_sub(uptime), now, now.wrapping_sub(local), 0, 0, 0].as_bytes().to_vec()
        }
        PROCESSES => process_records(thread, buffer),
        PROCESSOR_TIMES => {
            // The kernel's time includes the idle time.
            let busy = FileTime::from_duration(clock.process_time() / processors).0;
            let idle = uptime.saturating_sub(busy);
            [idle, idle, busy, 0, 0, 0].as_bytes().repeat(processors as usize)
        }
        _ => return Err(Status::INVALID_INFO_CLASS.into()),
    };
    return_information(thread.memory(), &bytes, buffer, capacity, length)
}

fn list_processes(thread: &mut Thread, list: Ptr, capacity: u32, used: Ptr<u32>) -> Result<Success> {
    let ids = thread::processes(&thread.process).into_iter().map(|process| process.id);
    let ids: Vec<u32> = ids.take(capacity as usize / size_of::<u32>()).collect();
    thread.memory().write_bytes(list.address(), ids.as_bytes())?;
    used.write(thread.memory(), ids.as_bytes().len() as u32)?;
    Ok(Success)
}

fn performance(thread: &mut Thread, result: Ptr<Performance>, capacity: u32) -> Result<Success> {
    let length = Some(Performance::size(thread.width()) as u32).filter(|&size| size <= capacity);
    let ([total, free, ..], processes) = (memory_status(thread).1, thread::processes(&thread.process));
    let [total, free, used] = [total, free, total - free].map(|size| Word(size / PAGE_SIZE));
    let sum = |count: fn(&Process) -> usize| processes.iter().map(|process| count(process) as u32).sum();
    let value = Performance {
        length: length.ok_or(Error::BAD_LENGTH)?,
        commit: [used, total, used],
        physical: [total, free],
        system: Default::default(),
        page_size: Word(PAGE_SIZE),
        counts: [sum(|it| it.handles().count()), sum(|_| 1), sum(|it| thread::threads(it).len())],
    };
    result.write(thread.memory(), value)?;
    Ok(Success)
}

fn create_memory_notification(thread: &mut Thread, when_plentiful: bool) -> Result<Handle> {
    thread.process.handles().insert(std::sync::Arc::new(Event::new(true, when_plentiful)), false)
}

fn query_memory_notification(thread: &mut Thread, handle: Handle, state: Ptr<u32>) -> Result<Success> {
    state.write(thread.memory(), thread.object::<Event>(handle)?.signal.is_set().into())?;
    Ok(Success)
}

fn power_status(thread: &mut Thread, status: Ptr<[u32; 3]>) -> Result<Success> {
    /// On the mains, with no battery, whose charge is therefore unknown.
    const STATE: [u8; 4] = [1, 0x80, 0xff, 0];
    status.write(thread.memory(), [u32::from_le_bytes(STATE), u32::MAX, u32::MAX])?;
    Ok(Success)
}

fn power_information(thread: &mut Thread, level: u32, _in: Ptr, _in_size: u32, out: Ptr, size: u32) -> Result<Status> {
    const PROCESSORS: u32 = 11;
    let record = |number| [number, NOMINAL_MEGAHERTZ, NOMINAL_MEGAHERTZ, NOMINAL_MEGAHERTZ, 0, 0];
    match Vec::from_iter((0..processor_count(&thread.machine)).map(record)).as_bytes() {
        _ if level != PROCESSORS => Ok(Status::NOT_SUPPORTED),
        bytes if bytes.len() > size as usize => Ok(Status::BUFFER_TOO_SMALL),
        bytes => return_information(thread.memory(), bytes, out, size, Ptr::NULL),
    }
}
