//! Users, groups, resource limits and priority. The guest is the user who ran premain.

use rustix::process as host_process;

use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, Outcome, Ptr, Word, c, require};
use crate::linux::task::Task;

calls! {
    getuid; geteuid; getgid; getegid; getresuid(64); getresgid(64); getgroups(64);
    getuid32 = getuid; geteuid32 = geteuid; getgid32 = getgid; getegid32 = getegid;
    getresuid32 = getresuid; getresgid32 = getresgid; getgroups32 = getgroups;
    setuid(64); setgid(64); setreuid(64); setregid(64); setresuid(64); setresgid(64); setgroups(64);
    setuid32 = setuid; setgid32 = setgid; setreuid32 = setreuid; setregid32 = setregid;
    setresuid32 = setresuid; setresgid32 = setresgid; setgroups32 = setgroups;
    getrlimit; ugetrlimit = getrlimit;
    setrlimit, partial "Enforced: descriptors, stack, data, address space, file size, processor time, processes.";
    prlimit64, partial "As `setrlimit`, and only of the calling process.";
    capget, partial "Reports none, since what they allow is refused.";
    getpriority; setpriority, partial "Only of the calling thread.";
}

fn getuid(_: &mut Task) -> Outcome {
    Ok(host_process::getuid().as_raw().into())
}

fn geteuid(_: &mut Task) -> Outcome {
    Ok(host_process::geteuid().as_raw().into())
}

fn getgid(_: &mut Task) -> Outcome {
    Ok(host_process::getgid().as_raw().into())
}

fn getegid(_: &mut Task) -> Outcome {
    Ok(host_process::getegid().as_raw().into())
}

type Id = [u32; 1];

fn get_ids(
    task: &Task,
    query: fn(&mut Id, &mut Id, &mut Id) -> Result<u64, Errno>,
    results: [Ptr<Id>; 3],
) -> Outcome<()> {
    let [mut real, mut effective, mut saved] = [[0]; 3];
    query(&mut real, &mut effective, &mut saved)?;
    results.into_iter().zip([real, effective, saved]).try_for_each(|(result, id)| task.put(result, id))
}

fn getresuid(task: &mut Task, real: Ptr<Id>, effective: Ptr<Id>, saved: Ptr<Id>) -> Outcome<()> {
    get_ids(task, host::getresuid, [real, effective, saved])
}

fn getresgid(task: &mut Task, real: Ptr<Id>, effective: Ptr<Id>, saved: Ptr<Id>) -> Outcome<()> {
    get_ids(task, host::getresgid, [real, effective, saved])
}

fn getgroups(task: &mut Task, capacity: i32, list: Ptr) -> Outcome {
    let groups: Vec<_> = host_process::getgroups()?.iter().map(|group| group.as_raw().to_le_bytes()).collect();
    if capacity != 0 {
        require(capacity >= groups.len() as i32, Errno::INVAL)?;
        task.put_bytes(list, u64::MAX, groups.as_flattened())?;
    }
    Ok(groups.len() as u64)
}

/// The host decides what its user may become.
macro_rules! credential_calls {
    ($($name:ident($($id:ident),*);)*) => {$(
        fn $name(_: &mut Task, $($id: u32),*) -> Outcome {
            Ok(host::$name($($id),*)?)
        }
    )*};
}
credential_calls! {
    setuid(id); setgid(id); setreuid(real, effective); setregid(real, effective);
    setresuid(real, effective, saved); setresgid(real, effective, saved);
}

fn setgroups(task: &mut Task, count: u32, list: Ptr) -> Outcome {
    require(count <= c::NGROUPS_MAX, Errno::INVAL)?;
    Ok(host::setgroups(&task.memory().read_vec(list.address(), u64::from(count) * 4)?)?)
}

fn capget(task: &mut Task, header: Ptr<[u32; 2]>, sets: Ptr) -> Outcome<()> {
    /// The effective, permitted and inheritable sets, for 32 capabilities.
    const SETS_SIZE: u64 = 12;
    let [version, pid] = task.get(header)?;
    let size = match version {
        c::_LINUX_CAPABILITY_VERSION_1 => SETS_SIZE,
        c::_LINUX_CAPABILITY_VERSION_2 | c::_LINUX_CAPABILITY_VERSION_3 => 2 * SETS_SIZE,
        _ => {
            task.put(header, [c::_LINUX_CAPABILITY_VERSION_3, pid])?;
            return Ok(require(sets.is_null(), Errno::INVAL)?);
        }
    };
    task.check_known(pid as i32)?;
    Ok(sets.non_null().map_or(Ok(()), |sets| task.memory().fill(sets.address(), 0, size))?)
}

fn getrlimit(task: &mut Task, resource: u32, result: Ptr<[Word; 2]>) -> Outcome<()> {
    let infinity = task.width().truncate(u64::MAX);
    task.put(result, task.process.limits.get(resource)?.map(|limit| Word(limit.min(infinity))))
}

fn setrlimit(task: &mut Task, resource: u32, new: Ptr<[Word; 2]>) -> Outcome<()> {
    let infinity = task.width().truncate(u64::MAX);
    let limit = task.get(new)?.map(|limit| if limit.0 == infinity { u64::MAX } else { limit.0 });
    Ok(task.process.limits.set(resource, limit, task.process.owns_host_process())?)
}

fn prlimit64(task: &mut Task, pid: i32, resource: u32, new: Ptr<[u64; 2]>, old: Ptr<[u64; 2]>) -> Outcome<()> {
    task.check_known(pid)?;
    require(pid == 0 || pid == task.process.pid(), Errno::PERM)?;
    let previous = task.process.limits.get(resource)?;
    if let Some(limit) = task.get_optional(new)? {
        task.process.limits.set(resource, limit, task.process.owns_host_process())?;
    }
    task.put_optional(old, previous)
}

fn getpriority(task: &mut Task, kind: u32, id: i32) -> Outcome {
    require(kind <= c::PRIO_USER, Errno::INVAL)?;
    task.check_known(if kind == c::PRIO_PROCESS { id } else { 0 })?;
    // The call returns this difference so that no priority looks like an error.
    Ok((20 - host_process::getpriority_process(None)?) as u64)
}

fn setpriority(task: &mut Task, kind: u32, id: i32, niceness: i32) -> Outcome<()> {
    getpriority(task, kind, id)?;
    require(kind == c::PRIO_PROCESS && (id == 0 || id == task.tid), Errno::PERM)?;
    Ok(host_process::setpriority_process(None, niceness)?)
}
