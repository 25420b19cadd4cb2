//! What the machine says about itself, `prctl`, and the calls that would change the host.

use crate::guest_struct;
use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, Flags, Outcome, Ptr, SignedWord, Word, c, require};
use crate::linux::files::HOST_NAME;
use crate::linux::task::Task;

calls! {
    uname; sysinfo; getrandom;
    prctl, partial "Thread names and the parent-death signal; \
        the dumpable, no-new-privileges and timer-slack settings are only remembered.";
    personality, partial "Reports that addresses are not randomised, and accepts no other change.";
    sync, partial "Leaves flushing to the host.";
    chroot = forbidden, refused ""; mount = forbidden, refused ""; umount2 = forbidden, refused "";
    pivot_root = forbidden, refused ""; unshare = forbidden, refused ""; setns = forbidden, refused "";
    ptrace = forbidden, refused ""; reboot = forbidden, refused ""; swapon = forbidden, refused "";
    swapoff = forbidden, refused ""; sethostname = forbidden, refused ""; setdomainname = forbidden, refused "";
    settimeofday = forbidden, refused ""; clock_settime = forbidden, refused "";
    clock_settime64 = forbidden, refused "";
    init_module = forbidden, refused ""; delete_module = forbidden, refused ""; acct = forbidden, refused "";
    iopl = forbidden, refused ""; ioperm = forbidden, refused ""; syslog = forbidden, refused "";
}

/// The version of Linux whose interface this follows.
pub const RELEASE: &str = "6.1.0";
const DETERMINISTIC_MEMORY: u64 = 8 << 30;

guest_struct! {
    /// `struct sysinfo`, without the padding that follows it on i386. The sizes are in units of `unit` bytes.
    struct SystemInfo {
        uptime: SignedWord, loads: [Word; 3], total: Word, free: Word, other_sizes: [Word; 4], processes: u16,
        high_memory: [Word; 2], unit: u32,
    }
}

fn forbidden(_: &mut Task) -> Outcome {
    Err(Errno::PERM.into())
}

fn uname(task: &mut Task, result: Ptr<[[u8; 65]; 6]>) -> Outcome<()> {
    let fields = ["Linux", HOST_NAME, RELEASE, "#1 SMP premain", "x86_64", "(none)"];
    task.put(result, fields.map(|text| std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0))))
}

impl Task {
    /// The total and free memory, in bytes, within any limit on the guest.
    pub fn memory_sizes(&self) -> (u64, u64) {
        let (settings, host) = (&self.process.world.settings, rustix::system::sysinfo());
        let [total, free] = match settings.deterministic {
            true => [DETERMINISTIC_MEMORY; 2],
            false => [host.totalram, host.freeram + host.bufferram].map(|size| size * u64::from(host.mem_unit)),
        };
        let limit = settings.max_memory.unwrap_or(u64::MAX);
        (total.min(limit), free.min(limit.saturating_sub(self.memory().charged())))
    }
}

fn sysinfo(task: &mut Task, result: Ptr<SystemInfo>) -> Outcome<()> {
    let ((total, free), unit) = (task.memory_sizes(), task.width().pick(crate::memory::PAGE_SIZE, 1));
    let (uptime, total, free) =
        (SignedWord(task.clock().monotonic().as_secs() as i64), Word(total / unit), Word(free / unit));
    task.put(result, SystemInfo { uptime, total, free, processes: 1, unit: unit as u32, ..SystemInfo::default() })
}

fn getrandom(task: &mut Task, buffer: Ptr, len: u64, flags: Flags) -> Outcome {
    const MAX_AT_ONCE: u64 = (32 << 20) - 1;
    flags.allow_only(c::GRND_NONBLOCK | c::GRND_RANDOM | c::GRND_INSECURE)?;
    let mut bytes = vec![0; len.min(MAX_AT_ONCE) as usize];
    task.process.world.fill_random(&mut bytes);
    task.put_bytes(buffer, len, &bytes)
}

fn prctl(task: &mut Task, option: i32, argument: Ptr) -> Outcome {
    use libc::{
        PR_GET_DUMPABLE, PR_GET_NO_NEW_PRIVS, PR_GET_TIMERSLACK, PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS,
        PR_SET_TIMERSLACK,
    };
    const NAME_SIZE: usize = 16;
    /// How to set each, how to read it, and its first value.
    const REMEMBERED: [(i32, i32, u64); 3] = [
        (PR_SET_DUMPABLE, PR_GET_DUMPABLE, 1),
        (PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS, 0),
        (PR_SET_TIMERSLACK, PR_GET_TIMERSLACK, 50_000),
    ];
    if option == libc::PR_SET_PDEATHSIG && task.process.owns_host_process() {
        return Ok(host::set_parent_death_signal(argument.address() as usize)?);
    }
    if matches!(option, libc::PR_SET_NAME | libc::PR_GET_NAME) {
        let mut signals = task.process.signals.lock();
        let me = signals.threads.get_mut(&task.tid).ok_or(Errno::SRCH)?;
        if option == libc::PR_SET_NAME {
            me.rename(&task.memory().read_string(argument.address(), NAME_SIZE as u64 - 1)?);
        } else {
            task.put_bytes(argument, NAME_SIZE as u64, &[me.name(), &[0; NAME_SIZE]].concat())?;
        }
        return Ok(0);
    }
    let (set, _, first) =
        REMEMBERED.into_iter().find(|&(set, get, _)| option == set || option == get).ok_or(Errno::INVAL)?;
    let mut preferences = task.process.preferences.lock();
    let value = preferences.entry(set as u32).or_insert(first);
    if option != set {
        return Ok(*value);
    }
    *value = argument.address();
    Ok(0)
}

fn personality(_: &mut Task, persona: Flags) -> Outcome {
    const QUERY: u32 = u32::MAX;
    require(matches!(persona.0 as i32, 0 | libc::ADDR_NO_RANDOMIZE) || persona.0 == QUERY, Errno::INVAL)?;
    Ok(libc::ADDR_NO_RANDOMIZE as u64)
}

fn sync(_: &mut Task) -> Outcome<()> {
    Ok(())
}
