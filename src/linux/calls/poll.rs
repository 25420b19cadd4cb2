//! Waiting for several descriptors: `poll`, `select` and `epoll`, all by way of the host's `poll`; and `inotify`.

use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, epoll};
use rustix::fs::inotify;

use crate::guest_struct;
use crate::host::linux::calls::{self as host, EPOLL_EVENT_SIZE};
use crate::linux::abi::{Errno, Fd, Flags, Outcome, Ptr, Text, Time, Timespec, Timespec64, Timeval, Word, c, require};
use crate::linux::files::OpenFile;
use crate::linux::signal::SignalSet;
use crate::linux::task::{Task, never_restarted};

calls! {
    poll; ppoll = ppoll::<Timespec>; ppoll_time64 = ppoll::<Timespec64>;
    select(64); _newselect = select; pselect6 = pselect6::<Timespec>; pselect6_time64 = pselect6::<Timespec64>;
    epoll_create; epoll_create1; epoll_ctl; epoll_wait; epoll_pwait; epoll_pwait2;
    inotify_init; inotify_init1; inotify_add_watch; inotify_rm_watch;
}

/// The most events that one `epoll_wait` returns.
const MAX_EVENTS: usize = 1024;

guest_struct! {
    /// `struct pollfd`.
    struct Interest { fd: i32, wanted: u16, found: u16 }
}

fn in_milliseconds(task: &Task, timeout: i32) -> Option<Duration> {
    u64::try_from(timeout).ok().map(|timeout| task.clock().deadline_in(Duration::from_millis(timeout)))
}

/// Fills in `found`, waiting until `counts` accepts one of them or until the deadline.
fn wait_for(
    task: &Task,
    interests: &mut [Interest],
    deadline: Option<Duration>,
    mask: Option<SignalSet>,
    counts: fn(&Interest) -> bool,
) -> Outcome<()> {
    let files: Vec<_> = interests.iter().map(|interest| task.file(Fd(interest.fd)).ok()).collect();
    let wanted = |interest: &Interest| PollFlags::from_bits_retain(interest.wanted);
    let present = files.iter().zip(&*interests).filter_map(|(file, it)| Some(PollFd::new(file.as_ref()?, wanted(it))));
    let mut descriptors: Vec<_> = present.collect();
    let mut collect = |descriptors: &[PollFd]| {
        let mut results = descriptors.iter().map(|descriptor| descriptor.revents().bits());
        for (interest, file) in interests.iter_mut().zip(&files) {
            let absent = if interest.fd < 0 { 0 } else { c::POLLNVAL as u16 };
            interest.found = file.as_ref().and_then(|_| results.next()).unwrap_or(absent);
        }
        interests.iter().any(counts)
    };
    // What is ready already comes before any signal.
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut descriptors, Some(&Default::default())))?;
    if collect(&descriptors) {
        return Ok(());
    }
    let wait = || {
        while task.poll(&mut descriptors, deadline)? && !collect(&descriptors) {
            // A hang-up that the caller did not ask about ends the host's wait at once, for ever.
            if descriptors.iter().any(|descriptor| !descriptor.revents().is_empty()) {
                task.park(Some(task.clock().deadline_in(Duration::from_millis(1))))?;
                if deadline.is_some_and(|deadline| task.clock().monotonic() >= deadline) {
                    break;
                }
            }
        }
        Ok(())
    };
    task.with_mask(mask, wait).map_err(never_restarted)
}

fn poll_until(
    task: &Task,
    list: Ptr<Interest>,
    count: u32,
    deadline: Option<Duration>,
    mask: Option<SignalSet>,
) -> Outcome {
    require(count as usize <= task.descriptor_limit(), Errno::INVAL)?;
    let places = (0..count.into()).map(|index| list.at(index, task.width()));
    let mut interests = places.clone().map(|place| task.get(place)).collect::<Outcome<Vec<_>>>()?;
    wait_for(task, &mut interests, deadline, mask, |interest| interest.found != 0)?;
    for (place, interest) in places.zip(&interests) {
        task.put(Interest::found(place, task.width()), interest.found)?;
    }
    Ok(interests.iter().filter(|interest| interest.found != 0).count() as u64)
}

/// Runs `wait` with a timeout's deadline, then stores what is left of the timeout.
fn counting_down<T: Time>(task: &Task, timeout: Ptr<T>, wait: impl FnOnce(Option<Duration>) -> Outcome) -> Outcome {
    let deadline = task.deadline(timeout)?;
    let outcome = wait(deadline);
    if let Some(deadline) = deadline {
        // The timeout may be in read-only memory.
        let _ = task.put(timeout, T::of(deadline.saturating_sub(task.clock().monotonic())));
    }
    outcome
}

fn poll(task: &mut Task, list: Ptr<Interest>, count: u32, timeout: i32) -> Outcome {
    poll_until(task, list, count, in_milliseconds(task, timeout), None)
}

fn ppoll<T: Time>(
    task: &mut Task,
    list: Ptr<Interest>,
    count: u32,
    timeout: Ptr<T>,
    mask: Ptr<u64>,
    size: u64,
) -> Outcome {
    let mask = task.optional_signal_set(mask, size)?;
    counting_down(task, timeout, |deadline| poll_until(task, list, count, deadline, mask))
}

/// For each of `select`'s three sets: what to ask `poll` for, and which answers count.
const SELECT_EVENTS: [(u32, u32); 3] =
    [(c::POLLIN, c::POLLIN | c::POLLHUP | c::POLLERR), (c::POLLOUT, c::POLLOUT | c::POLLERR), (c::POLLPRI, c::POLLPRI)];

fn is_selected(interest: &Interest, (asked, answers): (u32, u32)) -> bool {
    u32::from(interest.wanted) & asked != 0 && u32::from(interest.found) & answers != 0
}

fn select_until(
    task: &Task,
    count: i32,
    sets: [Ptr; 3],
    deadline: Option<Duration>,
    mask: Option<SignalSet>,
) -> Outcome {
    let count = usize::try_from(count).or(Err(Errno::INVAL))?;
    // Callers pass the descriptor limit with sets of the usual size, and Linux too stops at the end of its table.
    let highest = || task.process.descriptors.all().last().map_or(0, |(fd, _)| fd.0 as usize + 1);
    let count = if count > libc::FD_SETSIZE { count.min(highest().max(libc::FD_SETSIZE)) } else { count };
    let size = count.div_ceil(8).next_multiple_of(task.width().bytes() as usize);
    let mut bits = [(); 3].map(|()| vec![0u8; size]);
    for (set, bits) in sets.iter().zip(&mut bits).filter(|(set, _)| !set.is_null()) {
        task.memory().read_bytes(set.address(), bits)?;
    }
    let interest = |fd: usize| {
        let members = bits.iter().zip(SELECT_EVENTS).filter(|(bits, _)| bits[fd / 8] >> (fd % 8) & 1 != 0);
        Interest { fd: fd as i32, wanted: members.map(|(_, (asked, _))| asked as u16).sum(), found: 0 }
    };
    let mut interests: Vec<_> = (0..count).map(interest).filter(|interest| interest.wanted != 0).collect();
    interests.iter().try_for_each(|interest| task.file(Fd(interest.fd)).map(drop))?;
    wait_for(task, &mut interests, deadline, mask, |it| SELECT_EVENTS.iter().any(|&events| is_selected(it, events)))?;
    let mut total = 0;
    for ((set, mut bits), events) in
        sets.into_iter().zip(bits).zip(SELECT_EVENTS).filter(|((set, _), _)| !set.is_null())
    {
        bits.fill(0);
        for interest in interests.iter().filter(|interest| is_selected(interest, events)) {
            bits[interest.fd as usize / 8] |= 1 << (interest.fd % 8);
            total += 1;
        }
        task.memory().write_bytes(set.address(), &bits)?;
    }
    Ok(total)
}

fn select(task: &mut Task, count: i32, read: Ptr, write: Ptr, except: Ptr, timeout: Ptr<Timeval>) -> Outcome {
    // Unlike everywhere else, surplus microseconds carry over into the seconds.
    if let Some((seconds, nanoseconds @ 1_000_000_000..)) = task.get_optional(timeout)?.map(|time| time.parts()) {
        task.put(
            timeout,
            Timeval::from_parts(seconds.saturating_add(nanoseconds / 1_000_000_000), nanoseconds % 1_000_000_000),
        )?;
    }
    counting_down(task, timeout, |deadline| select_until(task, count, [read, write, except], deadline, None))
}

fn pselect6<T: Time>(
    task: &mut Task,
    count: i32,
    read: Ptr,
    write: Ptr,
    except: Ptr,
    timeout: Ptr<T>,
    mask: Ptr<[Word; 2]>,
) -> Outcome {
    let [mask, size] = task.get_optional(mask)?.unwrap_or_default();
    let mask = task.optional_signal_set(Ptr::new(mask.0), size.0)?;
    counting_down(task, timeout, |deadline| select_until(task, count, [read, write, except], deadline, mask))
}

fn epoll_create(task: &mut Task, size: i32) -> Outcome {
    require(size > 0, Errno::INVAL)?;
    epoll_create1(task, Flags::NONE)
}

fn epoll_create1(task: &mut Task, flags: Flags) -> Outcome {
    flags.allow_only(c::EPOLL_CLOEXEC)?;
    task.install(OpenFile::anonymous(epoll::create(epoll::CreateFlags::CLOEXEC)?), flags.has(c::EPOLL_CLOEXEC))
}

fn epoll_ctl(task: &mut Task, epoll: Fd, operation: u32, fd: Fd, event: Ptr<[u8; EPOLL_EVENT_SIZE]>) -> Outcome {
    let mut event = if operation == c::EPOLL_CTL_DEL { Default::default() } else { task.get(event)? };
    Ok(host::epoll_ctl(task.file(epoll)?.as_fd(), operation as i32, task.file(fd)?.as_fd(), &mut event)?)
}

fn epoll_until(
    task: &Task,
    epoll: Fd,
    events: Ptr,
    capacity: i32,
    deadline: Option<Duration>,
    mask: Option<SignalSet>,
) -> Outcome {
    require(capacity > 0, Errno::INVAL)?;
    let (epoll, size) = (task.file(epoll)?, (capacity as usize).min(MAX_EVENTS) * EPOLL_EVENT_SIZE);
    let collect = || {
        Outcome::Ok(
            task.memory().lend_mut(events.address(), size as u64, |to| host::epoll_collect(epoll.as_fd(), to))??,
        )
    };
    let mut count = collect()?;
    if count == 0 && deadline.is_none_or(|deadline| deadline > task.clock().monotonic()) {
        let wait = || {
            while count == 0 && task.poll(&mut [PollFd::new(&*epoll, PollFlags::IN)], deadline)? {
                count = collect()?;
            }
            Ok(())
        };
        task.with_mask(mask, wait).map_err(never_restarted)?;
    }
    Ok(count)
}

fn epoll_wait(task: &mut Task, epoll: Fd, events: Ptr, capacity: i32, timeout: i32) -> Outcome {
    epoll_pwait(task, epoll, events, capacity, timeout, Ptr::NULL, 0)
}

fn epoll_pwait(
    task: &mut Task,
    epoll: Fd,
    events: Ptr,
    capacity: i32,
    timeout: i32,
    mask: Ptr<u64>,
    size: u64,
) -> Outcome {
    epoll_until(task, epoll, events, capacity, in_milliseconds(task, timeout), task.optional_signal_set(mask, size)?)
}

fn epoll_pwait2(
    task: &mut Task,
    epoll: Fd,
    events: Ptr,
    capacity: i32,
    timeout: Ptr<Timespec64>,
    mask: Ptr<u64>,
    size: u64,
) -> Outcome {
    epoll_until(task, epoll, events, capacity, task.deadline(timeout)?, task.optional_signal_set(mask, size)?)
}

fn inotify_init(task: &mut Task) -> Outcome {
    inotify_init1(task, Flags::NONE)
}

fn inotify_init1(task: &mut Task, flags: Flags) -> Outcome {
    let watcher = inotify::init(inotify::CreateFlags::from_bits_retain(flags.0) | inotify::CreateFlags::CLOEXEC)?;
    task.install(OpenFile::anonymous(watcher), flags.has(c::O_CLOEXEC))
}

fn inotify_add_watch(task: &mut Task, watcher: Fd, path: Text, events: Flags) -> Outcome {
    let follow = if events.has(c::IN_DONT_FOLLOW) { c::O_NOFOLLOW } else { 0 };
    let file = task.open_file(Fd::CURRENT_FOLDER, path, Flags(c::O_PATH | follow), 0)?;
    // Watching a host device would report other programs' use of it.
    require(file.came_from_view(), Errno::ACCESS)?;
    let events = inotify::WatchFlags::from_bits_retain(events.0 & !c::IN_DONT_FOLLOW);
    Ok(inotify::add_watch(&*task.file(watcher)?, crate::fs::descriptor_path(&file), events)? as u64)
}

fn inotify_rm_watch(task: &mut Task, watcher: Fd, watch: i32) -> Outcome<()> {
    Ok(inotify::remove_watch(&*task.file(watcher)?, watch)?)
}
