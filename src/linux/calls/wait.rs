//! Waiting for children, and the resources that they and the process have used.
//!
//! The host process may have children that are not the guest's, so each child is asked about by its own id.

use std::os::fd::AsRawFd;
use std::time::Duration;

use crate::host::linux::calls::{self as host, Usage};
use crate::linux::abi::{Abort, Errno, Fd, Flags, Outcome, Ptr, SignedWord, c, require};
use crate::linux::signal::{INFO_SIZE, Info};
use crate::linux::task::Task;

calls! { wait4; waitpid; waitid; getrusage; times; }

type GuestUsage = [SignedWord; 18];

/// Options that choose between children by their exit signal, which here is always SIGCHLD.
const IGNORED_OPTIONS: u32 = c::__WALL | c::__WNOTHREAD;
const TICKS_PER_SECOND: i64 = 100;

/// A child whose state has changed, or `None` if `WNOHANG` found none. `id` is the host's.
fn wait_for_child(task: &Task, kind: u32, id: i32, options: u32) -> Outcome<Option<(Info, Usage)>> {
    let (process, options) = (&task.process, options & !IGNORED_OPTIONS);
    let group = if id == 0 { host::getpgid(0)? } else { id as u64 };
    let is_wanted = |&child: &i32| match kind {
        c::P_PID => child == id,
        c::P_PGID => host::getpgid(child) == Ok(group),
        _ => true,
    };
    let (mut raw, mut usage) = ([0; 16], [0; 18]);
    let reported = |raw: &host::SignalInfo| Info::from_host(*raw.first_chunk()?);
    loop {
        let children: Vec<_> = process.children.lock().iter().copied().filter(is_wanted).collect();
        let mut any_left = false;
        for child in children {
            // One that is not the host's child any more was reaped because SIGCHLD is ignored, or by another thread.
            let info =
                host::waitid(c::P_PID, child, &mut raw, options | c::WNOHANG, &mut usage).map(|_| reported(&raw));
            let ended = |info: Info| matches!(info.code as u32, c::CLD_EXITED | c::CLD_KILLED | c::CLD_DUMPED);
            let is_gone =
                info.map_or(options & c::WEXITED != 0, |info| info.is_some_and(ended) && options & c::WNOWAIT == 0);
            if is_gone {
                process.children.lock().retain(|&other| other != child);
                process.family.forget(child);
            }
            match info {
                Ok(Some(info)) => return Ok(Some((info, usage))),
                other => any_left |= other.is_ok(),
            }
        }
        require(any_left, Errno::CHILD)?;
        if options & c::WNOHANG != 0 {
            return Ok(None);
        }
        match task.blocking(|| host::waitid(kind, id, &mut raw, options | c::WNOWAIT, &mut usage)) {
            // A child that is ready comes before the SIGCHLD that announces it.
            Err(Abort::Interrupted | Abort::Retry) => {
                return wait_for_child(task, kind, id, options | c::WNOHANG)?.map(Some).ok_or(Abort::Interrupted);
            }
            other => other?,
        };
        let is_foreign = reported(&raw).is_none_or(|info| !process.children.lock().contains(&(info.source[0] as i32)));
        if is_foreign {
            task.park(Some(task.clock().deadline_in(Duration::from_millis(1))))?;
        }
    }
}

fn wait4(task: &mut Task, pid: i32, status: Ptr<u32>, options: Flags, usage: Ptr<GuestUsage>) -> Outcome {
    options.allow_only(c::WNOHANG | c::WUNTRACED | c::WCONTINUED | IGNORED_OPTIONS)?;
    let (kind, id) = match pid {
        -1 => (c::P_ALL, 0),
        ..=0 => (c::P_PGID, task.process.family.to_host(pid.wrapping_neg())),
        _ => (c::P_PID, pid),
    };
    let Some((info, used)) = wait_for_child(task, kind, id, options.0 | c::WEXITED)? else { return Ok(0) };
    let value = info.value as u32;
    let encoded = match info.code as u32 {
        c::CLD_EXITED => value << 8,
        c::CLD_KILLED | c::CLD_DUMPED => value,
        c::CLD_CONTINUED => 0xffff,
        _ => value << 8 | 0x7f,
    };
    task.put_optional(status, encoded)?;
    task.put_optional(usage, used.map(SignedWord))?;
    Ok(info.source[0].into())
}

fn waitpid(task: &mut Task, pid: i32, status: Ptr<u32>, options: Flags) -> Outcome {
    wait4(task, pid, status, options, Ptr::NULL)
}

fn waitid(
    task: &mut Task,
    kind: u32,
    id: i32,
    result: Ptr<[u8; INFO_SIZE]>,
    options: Flags,
    usage: Ptr<GuestUsage>,
) -> Outcome<()> {
    const STATES: u32 = c::WEXITED | c::WSTOPPED | c::WCONTINUED;
    options.allow_only(STATES | c::WNOHANG | c::WNOWAIT | IGNORED_OPTIONS)?;
    require(options.has(STATES), Errno::INVAL)?;
    let (kind, id) = match kind {
        c::P_ALL | c::P_PID | c::P_PGID => (kind, task.process.family.to_host(id)),
        c::P_PIDFD => (c::P_PID, process_behind(task, Fd(id))?),
        _ => return Err(Errno::INVAL.into()),
    };
    let found = wait_for_child(task, kind, id, options.0)?;
    task.put_optional(result, found.map_or([0; INFO_SIZE], |(info, _)| info.encode(task.width())))?;
    found.map_or(Ok(()), |(_, used)| task.put_optional(usage, used.map(SignedWord)))
}

/// The host's id for the process that a descriptor from `pidfd_open` refers to.
pub(super) fn process_behind(task: &Task, fd: Fd) -> Outcome<i32> {
    let file = task.file(fd)?;
    let details =
        std::fs::read_to_string(format!("/proc/self/fdinfo/{}", std::os::fd::AsFd::as_fd(&*file).as_raw_fd()))?;
    Ok(details.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok()).ok_or(Errno::BADF)?)
}

fn usage_of(task: &Task, who: i32) -> Result<Usage, Errno> {
    let mut usage = [0; 18];
    host::getrusage(who, &mut usage)?;
    if task.process.world.settings.deterministic {
        let time = if who == c::RUSAGE_CHILDREN { Duration::ZERO } else { task.clock().process_time() };
        usage = [0; 18];
        (usage[0], usage[1]) = (time.as_secs() as i64, time.subsec_micros().into());
    }
    Ok(usage)
}

fn getrusage(task: &mut Task, who: i32, usage: Ptr<GuestUsage>) -> Outcome<()> {
    task.put(usage, usage_of(task, who)?.map(SignedWord))
}

fn times(task: &mut Task, result: Ptr<[[SignedWord; 2]; 2]>) -> Outcome {
    let ticks =
        |seconds: i64, microseconds: i64| seconds * TICKS_PER_SECOND + microseconds * TICKS_PER_SECOND / 1_000_000;
    let user_and_system = |usage: Usage| [ticks(usage[0], usage[1]), ticks(usage[2], usage[3])].map(SignedWord);
    task.put_optional(
        result,
        [usage_of(task, c::RUSAGE_SELF as i32)?, usage_of(task, c::RUSAGE_CHILDREN)?].map(user_and_system),
    )?;
    let uptime = task.clock().monotonic();
    Ok(ticks(uptime.as_secs() as i64, uptime.subsec_micros().into()) as u64)
}
