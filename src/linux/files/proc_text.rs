//! The contents of the files in `/proc`, made when they are opened.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::CpuidFeature as Feature;

use crate::cpu::model;
use crate::fs::made_up_inode;
use crate::host::linux::calls as host;
use crate::linux::abi::c;
use crate::linux::signal::Action;
use crate::linux::task::Task;
use crate::memory::{PAGE_SIZE, Region, RegionKind};

pub type Generator = fn(&Task) -> Vec<u8>;

/// Describes another process, unless it has gone.
pub type RelativeGenerator = fn(&Task, i32) -> Option<Vec<u8>>;

pub const HOST_NAME: &str = "localhost";

pub const PROCESS_FILES: [(&str, Generator); 10] = [
    ("auxv", |task| guest_bytes(task, &task.space.initial_stack.auxiliary_vector)),
    ("cmdline", |task| guest_bytes(task, &task.space.initial_stack.arguments)),
    ("comm", |task| format!("{}\n", name(task)).into()),
    ("environ", |task| guest_bytes(task, &task.space.initial_stack.environment)),
    ("maps", |task| task.memory().regions().iter().map(|region| map_line(task, region)).collect::<String>().into()),
    ("mountinfo", |_| b"1 1 0:1 / / rw - premain premain rw\n".into()),
    ("mounts", |_| b"premain / premain rw 0 0\n".into()),
    ("stat", stat),
    ("statm", |task| {
        format!("{} {} 0 0 0 {1} 0\n", size(task) / PAGE_SIZE, task.memory().charged() / PAGE_SIZE).into()
    }),
    ("status", status),
];

pub const RELATIVE_FILES: [(&str, RelativeGenerator); 4] = [
    ("cmdline", |task, pid| Some(task.process.family.command_of(pid))),
    ("comm", |task, pid| Some(format!("{}\n", relative_name(task, pid)).into())),
    ("stat", |task, pid| {
        let fields = relative_fields(task, pid)?.join(" ");
        Some(format!("{pid} ({}) {fields}{}\n", relative_name(task, pid), " 0".repeat(30)).into())
    }),
    ("status", |task, pid| {
        let (name, fields) = (relative_name(task, pid), relative_fields(task, pid)?);
        let [state, parent, ..] = &fields[..] else { return None };
        Some(format!("Name:\t{name}\nState:\t{state}\nTgid:\t{pid}\nPid:\t{pid}\nPPid:\t{parent}\n").into())
    }),
];

/// By their paths beneath `/proc`.
const SYSTEM_FILES: [(&str, Generator); 12] = [
    ("cpuinfo", cpuinfo),
    ("filesystems", |_| b"nodev\tproc\nnodev\tpremain\n".into()),
    ("loadavg", |_| b"0.00 0.00 0.00 1/1 1\n".into()),
    ("meminfo", meminfo),
    ("stat", system_stat),
    ("sys/kernel/hostname", |_| format!("{HOST_NAME}\n").into()),
    ("sys/kernel/ngroups_max", |_| format!("{}\n", c::NGROUPS_MAX).into()),
    ("sys/kernel/osrelease", |_| format!("{}\n", crate::linux::calls::RELEASE).into()),
    ("sys/vm/mmap_min_addr", |task| format!("{}\n", task.memory().user_range().start).into()),
    ("sys/vm/overcommit_memory", |_| b"0\n".into()),
    ("uptime", |task| format!("{:.2} 0.00\n", task.clock().monotonic().as_secs_f64()).into()),
    ("version", |_| format!("Linux version {} (premain)\n", crate::linux::calls::RELEASE).into()),
];

pub fn system_file(path: &[&str]) -> Option<Generator> {
    SYSTEM_FILES.iter().find(|(name, _)| name.split('/').eq(path.iter().copied())).map(|file| file.1)
}

/// The names in one of the folders that hold the system's files.
pub fn system_names(folder: &[&str]) -> impl Iterator<Item = String> + use<> {
    let next_name = |path: &str| Some(path.split('/').collect::<Vec<_>>().strip_prefix(folder)?.first()?.to_string());
    SYSTEM_FILES.iter().filter_map(|(path, _)| next_name(path)).collect::<BTreeSet<_>>().into_iter()
}

fn guest_bytes(task: &Task, range: &Range<u64>) -> Vec<u8> {
    task.memory().read_vec(range.start, range.end - range.start).unwrap_or_default()
}

fn name(task: &Task) -> String {
    let signals = task.process.signals.lock();
    signals.threads.values().next().map(|main| String::from_utf8_lossy(main.name()).into_owned()).unwrap_or_default()
}

fn relative_name(task: &Task, pid: i32) -> String {
    let command = task.process.family.command_of(pid);
    let command = String::from_utf8_lossy(&command);
    command.split('\0').next().and_then(|program| program.rsplit('/').next()).unwrap_or("").chars().take(15).collect()
}

/// The host's `stat` fields from the state to the start time. Those after them describe the emulator's memory.
fn relative_fields(task: &Task, pid: i32) -> Option<Vec<String>> {
    let family = &task.process.family;
    let mut fields = crate::linux::process::host_status(family.member(pid).ok()?)?;
    fields.truncate(20);
    for id in fields.get_mut(1..4)? {
        *id = family.to_guest(id.parse().ok()?).to_string();
    }
    Some(fields)
}

fn size(task: &Task) -> u64 {
    task.memory().regions().iter().map(Region::size).sum()
}

fn map_line(task: &Task, region: &Region) -> String {
    let (origin, file) = (&region.origin, region.origin.file.as_ref());
    let (device, inode) = file.map_or((0, 0), |file| (1, made_up_inode(&file.path)));
    let (sharing, offset) = (if origin.shared { 's' } else { 'p' }, region.file_offset(region.start).unwrap_or(0));
    let Region { start, end, protection, .. } = region;
    let columns = format!("{start:08x}-{end:08x} {protection}{sharing} {offset:08x} 00:{device:02x} {inode} ");
    let name = match (file, origin.kind) {
        (Some(file), _) => file.path.display().to_string(),
        (None, RegionKind::Heap) => "[heap]".into(),
        (None, _) if task.space.stack.end == *end => "[stack]".into(),
        _ => return columns + "\n",
    };
    format!("{columns:73}{name}\n")
}

fn stat(task: &Task) -> Vec<u8> {
    let (process, stack) = (&task.process, &task.space.initial_stack);
    let [group, session] =
        [host::getpgid(0), host::getsid(0)].map(|id| process.family.to_guest(id.unwrap_or(0) as i32));
    let (ticks, threads) = (task.clock().process_time().as_millis() / 10, process.signals.lock().threads.len());
    let identity = format!("{} ({}) R {} {group} {session} 0 -1 0", process.pid(), name(task), task.parent_pid());
    let usage = format!("0 0 0 0 {ticks} 0 0 0 20 0 {threads} 0 0");
    let memory = format!("{} {} {} 0 0 {}", size(task), task.memory().charged() / PAGE_SIZE, u64::MAX, stack.pointer);
    let (arguments, environment, heap) = (&stack.arguments, &stack.environment, task.space.heap.lock().start);
    let places = format!("{heap} {} {} {} {}", arguments.start, arguments.end, environment.start, environment.end);
    format!("{identity} {usage} {memory} 0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 {places} 0\n").into()
}

fn status(task: &Task) -> Vec<u8> {
    use rustix::process::{getegid, geteuid, getgid, getuid};
    let (process, name) = (&task.process, name(task));
    let ids = |real: u32, effective: u32| format!("{real}\t{effective}\t{effective}\t{effective}");
    let kilobytes = |bytes: u64| format!("{:8} kB", bytes >> 10);
    let (size, writable) = (kilobytes(size(task)), kilobytes(task.memory().charged()));
    let signals = process.signals.lock();
    let fields = [
        ("Name", name),
        ("Umask", format!("{:04o}", process.umask.load(std::sync::atomic::Ordering::Relaxed))),
        ("State", "R (running)".into()),
        ("Tgid", process.pid().to_string()),
        ("Pid", process.pid().to_string()),
        ("PPid", task.parent_pid().to_string()),
        ("TracerPid", "0".into()),
        ("Uid", ids(getuid().as_raw(), geteuid().as_raw())),
        ("Gid", ids(getgid().as_raw(), getegid().as_raw())),
        ("VmSize", size),
        ("VmRSS", writable.clone()),
        ("VmData", writable),
        ("Threads", signals.threads.len().to_string()),
        ("SigPnd", format!("{:016x}", signals.pending(task.tid).0)),
        ("SigBlk", format!("{:016x}", signals.blocked(task.tid).0)),
        ("SigIgn", format!("{:016x}", signals.handled(|handler| handler == Action::IGNORE).0)),
        ("SigCgt", format!("{:016x}", signals.handled(|handler| handler > Action::IGNORE).0)),
    ];
    fields.map(|(field, value)| format!("{field}:\t{value}\n")).concat().into()
}

fn cpuinfo(task: &Task) -> Vec<u8> {
    #[rustfmt::skip]
    const FLAGS: [(&str, Feature); 26] = [
        ("fpu", Feature::FPU), ("tsc", Feature::TSC), ("cx8", Feature::CX8), ("cmov", Feature::CMOV),
        ("mmx", Feature::MMX), ("fxsr", Feature::FXSR), ("sse", Feature::SSE), ("sse2", Feature::SSE2),
        ("pni", Feature::SSE3), ("pclmulqdq", Feature::PCLMULQDQ), ("ssse3", Feature::SSSE3), ("fma", Feature::FMA),
        ("cx16", Feature::CMPXCHG16B), ("sse4_1", Feature::SSE4_1), ("sse4_2", Feature::SSE4_2),
        ("movbe", Feature::MOVBE), ("popcnt", Feature::POPCNT), ("aes", Feature::AES), ("xsave", Feature::XSAVE),
        ("avx", Feature::AVX), ("f16c", Feature::F16C), ("rdrand", Feature::RDRAND), ("abm", Feature::LZCNT),
        ("bmi1", Feature::BMI1), ("avx2", Feature::AVX2), ("bmi2", Feature::BMI2),
    ];
    let flags: Vec<_> = FLAGS.iter().filter(|(_, feature)| model::advertises(*feature)).map(|flag| flag.0).collect();
    let (flags, count, signature) = (flags.join(" "), task.processor_count(), model::SIGNATURE);
    let (family, model, stepping) =
        (signature >> 8 & 0xf, signature >> 12 & 0xf0 | signature >> 4 & 0xf, signature & 0xf);
    let describe = |index| {
        format!(
            "processor\t: {index}\nvendor_id\t: {}\ncpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: {}\n\
             stepping\t: {stepping}\ncpu MHz\t\t: 1000.000\nphysical id\t: 0\nsiblings\t: {count}\n\
             core id\t\t: {index}\ncpu cores\t: {count}\nflags\t\t: {flags} lm\n\n",
            model::VENDOR,
            model::BRAND,
        )
    };
    (0..count).map(describe).collect::<String>().into()
}

fn meminfo(task: &Task) -> Vec<u8> {
    let (total, free) = task.memory_sizes();
    let fields =
        [("MemTotal:", total), ("MemFree:", free), ("MemAvailable:", free), ("SwapTotal:", 0), ("SwapFree:", 0)];
    fields.map(|(field, bytes)| format!("{field:16}{:8} kB\n", bytes >> 10)).concat().into()
}

fn system_stat(task: &Task) -> Vec<u8> {
    let names = std::iter::once(" ".to_owned()).chain((0..task.processor_count()).map(|index| index.to_string()));
    let processors: String = names.map(|name| format!("cpu{name} 0 0 0 0 0 0 0 0 0 0\n")).collect();
    format!("{processors}btime {}\n", task.clock().real().saturating_sub(task.clock().monotonic()).as_secs()).into()
}
