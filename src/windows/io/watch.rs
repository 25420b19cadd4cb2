//! Notice of changes in a folder, from the host's inotify.
//!
//! Changes come from outside the run too, so each watched folder has a host thread that waits for them.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::context::{read_name, target};
use super::create::open;
use super::disk::status;
use super::file::File;
use super::flags::*;
use super::layout::Answer;
use super::request::{Done, IoStatusBlock, Notice, Overlapped, Progress, Queue, Request, Sink};
use super::{add_handle, file, object, path};
use crate::fs::{Errno, FileType, FileView, Mode, OFlags, descriptor_path};
use crate::memory::{Memory, Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, NTDLL, Or, Result, Str, Success, exports};
use crate::windows::codes::Status;
use crate::windows::object::{Handle, Object, Signal};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    ReadDirectoryChangesW = read_changes;
    FindFirstChangeNotificationA / FindFirstChangeNotificationW = find_first_notification;
    FindNextChangeNotification = find_next_notification;
    FindCloseChangeNotification = close_notification;
};

pub const NT: Family = exports! { stdcall in NTDLL:
    NtNotifyChangeDirectoryFile = nt_read_changes;
};

const NOTIFY_FILE_NAME: u32 = 0x1;
const NOTIFY_DIR_NAME: u32 = 0x2;
const NOTIFY_ATTRIBUTES: u32 = 0x4;
const NOTIFY_SIZE: u32 = 0x8;
const NOTIFY_LAST_WRITE: u32 = 0x10;
/// More than this, and the program is told to list the folder again.
const MOST_CHANGES: usize = 4096;
/// The host reports the two halves of a rename apart. Without a second half by then, the file has left the folder.
const RENAME_GAP: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Added = 1,
    Removed,
    Modified,
    RenamedFrom,
    RenamedTo,
}

#[derive(Default)]
struct Changes {
    /// With paths from the watched folder.
    unread: VecDeque<(Action, PathBuf)>,
    overflowed: bool,
    /// The address and capacity of each request's buffer.
    readers: Queue<(u64, u32)>,
}

/// `FILE_NOTIFY_INFORMATION` records for all the changes, if there are any.
fn take(
    unread: &mut VecDeque<(Action, PathBuf)>,
    overflowed: &mut bool,
    memory: &Memory,
    (address, capacity): (u64, u32),
) -> Option<Done> {
    let mut bytes = Vec::new();
    while let Some((action, name)) = unread.pop_front() {
        let mut record =
            Answer::of(action as u32).and_name(&path::from_host(name.as_os_str()).replace('/', "\\")).bytes;
        let mut next = 0;
        if !unread.is_empty() {
            record.resize(record.len().next_multiple_of(size_of::<u32>()), 0);
            next = size_of::<u32>() + record.len();
        }
        bytes.extend((next as u32).to_le_bytes().into_iter().chain(record));
    }
    if std::mem::take(overflowed) || bytes.len() > capacity as usize {
        return Some(Status::NOTIFY_ENUM_DIR.into());
    }
    (!bytes.is_empty()).then(|| Sink::Guest(address).deliver(memory, Status::SUCCESS, bytes))
}

/// What the host thread owns.
struct Watcher {
    files: Arc<FileView>,
    root: PathBuf,
    subtree: bool,
    filter: u32,
    inotify: Arc<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    changes: Arc<Mutex<Changes>>,
}

impl Watcher {
    fn add(&mut self, relative: &Path) -> Result<(), Errno> {
        let events =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MODIFY | WatchFlags::ATTRIB;
        let mut pending = vec![relative.to_owned()];
        while let Some(relative) = pending.pop() {
            let path: PathBuf = self.root.iter().chain(&relative).collect();
            if let Some(fd) =
                self.files.open(&path, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?.fd
            {
                self.folders.insert(inotify::add_watch(&self.inotify, descriptor_path(&fd), events)?, relative.clone());
            }
            if self.subtree {
                let folders = self.files.list(&path).into_iter().flatten().filter(|it| it.kind == FileType::Directory);
                pending.extend(folders.map(|folder| relative.join(folder.name)));
            }
        }
        Ok(())
    }

    fn record(&mut self, changes: &mut Changes, event: ReadFlags, name: PathBuf, ends_rename: bool) {
        let is_folder = event.contains(ReadFlags::ISDIR);
        let naming = if is_folder { NOTIFY_DIR_NAME } else { NOTIFY_FILE_NAME };
        let (action, kinds) = match event - ReadFlags::ISDIR {
            ReadFlags::MOVED_TO if ends_rename => (Action::RenamedTo, naming),
            ReadFlags::CREATE | ReadFlags::MOVED_TO => (Action::Added, naming),
            ReadFlags::DELETE | ReadFlags::MOVED_FROM => (Action::Removed, naming),
            ReadFlags::MODIFY => (Action::Modified, NOTIFY_SIZE | NOTIFY_LAST_WRITE),
            _ => (Action::Modified, NOTIFY_ATTRIBUTES | NOTIFY_LAST_WRITE),
        };
        if self.subtree && is_folder && matches!(action, Action::Added | Action::RenamedTo) {
            // It may be gone again already.
            let _ = self.add(&name);
        }
        if self.filter & kinds != 0 {
            if let Some((last @ Action::Removed, _)) = changes.unread.back_mut().filter(|_| action == Action::RenamedTo)
            {
                *last = Action::RenamedFrom;
            }
            changes.overflowed |= changes.unread.len() == MOST_CHANGES;
            changes.unread.extend((!changes.overflowed).then_some((action, name)));
        }
    }

    fn run(mut self, stop: &OwnedFd) {
        let (inotify, changes, mut buffer) =
            (self.inotify.clone(), self.changes.clone(), [MaybeUninit::uninit(); 4096]);
        let mut events = inotify::Reader::new(&inotify, &mut buffer);
        loop {
            let mut ready = [PollFd::new(stop, PollFlags::IN), PollFd::new(&inotify, PollFlags::IN)];
            if rustix::io::retry_on_intr(|| poll(&mut ready, None)).is_err() || !ready[0].revents().is_empty() {
                return;
            }
            let (changes, mut last_cookie) = (&mut *changes.lock(), 0);
            let mut half_a_rename = false;
            while !half_a_rename || !events.is_buffer_empty() || poll(&mut ready[1..], Some(&RENAME_GAP)) != Ok(0) {
                let Ok(event) = events.next() else { break };
                half_a_rename = event.events().contains(ReadFlags::MOVED_FROM);
                changes.overflowed |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                    let name = folder.join(OsStr::from_bytes(name.to_bytes()));
                    let ends_rename = std::mem::replace(&mut last_cookie, event.cookie()) == event.cookie();
                    self.record(changes, event.events(), name, ends_rename);
                }
            }
            changes
                .readers
                .complete_where(|memory, buffer| take(&mut changes.unread, &mut changes.overflowed, memory, *buffer));
        }
    }
}

/// Collects changes from the first request on a handle until it is closed.
pub struct Watch {
    changes: Arc<Mutex<Changes>>,
    stop: Arc<OwnedFd>,
}

impl Watch {
    fn start(files: Arc<FileView>, root: PathBuf, subtree: bool, filter: u32) -> Result<Self, Errno> {
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        let (changes, stop) = (Arc::<Mutex<Changes>>::default(), Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?));
        let mut watcher =
            Watcher { files, root, subtree, filter, inotify, folders: HashMap::new(), changes: changes.clone() };
        watcher.add(Path::new(""))?;
        let stopped = stop.clone();
        std::thread::Builder::new().spawn(move || watcher.run(&stopped)).map_err(|_| Errno::NOMEM)?;
        Ok(Self { changes, stop })
    }

    fn read(&self, request: &Request, buffer: (u64, u32)) -> Progress {
        let changes = &mut *self.changes.lock();
        take(&mut changes.unread, &mut changes.overflowed, request.memory(), buffer)
            .map_or_else(|| changes.readers.push(request, buffer), Progress::Done)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // Adding one to a new event counter cannot fail.
        let _ = rustix::io::write(&self.stop, &1u64.to_ne_bytes());
        self.changes.lock().readers.complete_all(Status::CANCELLED);
    }
}

/// The first request on a handle decides what is watched.
fn request_changes(
    thread: &mut Thread,
    file: &File,
    notice: &Notice,
    buffer: (Ptr, u32),
    subtree: bool,
    filter: u32,
) -> Result<Done> {
    let folder = file.require(FILE_READ_DATA)?.disk()?;
    if !folder.is_directory || filter == 0 {
        return Err(Status::INVALID_PARAMETER.into());
    }
    let files = thread.machine.world.files.clone();
    file.run(thread, notice, |request| {
        let mut slot = file.watch.lock();
        let watch =
            slot.take().map_or_else(|| Watch::start(files, folder.path()?, subtree, filter).map_err(status), Ok)?;
        Ok(slot.insert(watch).read(request, (buffer.0.address(), buffer.1)))
    })
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn read_changes(
    thread: &mut Thread,
    handle: Handle,
    buffer: Ptr,
    capacity: u32,
    subtree: bool,
    filter: u32,
    count: Ptr<u32>,
    overlapped: Ptr<Overlapped>,
    routine: Ptr,
) -> Result<Success> {
    let (file, (notice, _)) = (file(&thread.process, handle)?, Notice::win32(thread, overlapped, routine)?);
    match request_changes(thread, &file, &notice, (buffer, capacity), subtree, filter)? {
        Done { status: Status::PENDING, .. } => Ok(Success),
        done => count.write_optional(thread.memory(), done.count as u32).map(|()| done)?.into_win32(),
    }
}

#[expect(clippy::too_many_arguments, reason = "the signature is Windows'")]
fn nt_read_changes(
    thread: &mut Thread,
    handle: Handle,
    event: Handle,
    routine: Ptr,
    context: Word,
    status_block: Ptr<IoStatusBlock>,
    buffer: Ptr,
    capacity: u32,
    filter: u32,
    subtree: u8,
) -> Result<Status> {
    let (file, notice) = (file(&thread.process, handle)?, Notice::nt(thread, event, routine, context, status_block)?);
    Ok(request_changes(thread, &file, &notice, (buffer, capacity), subtree != 0, filter)?.status)
}

/// A folder with a request that has no buffer, so that its own signal says when something has changed.
struct Notification {
    folder: File,
    subtree: bool,
    filter: u32,
}

impl Object for Notification {
    fn type_name(&self) -> &'static str {
        self.folder.type_name()
    }

    fn signal(&self) -> Option<&Signal> {
        self.folder.signal()
    }
}

impl Notification {
    fn arm(&self, thread: &mut Thread) -> Result<Success> {
        request_changes(thread, &self.folder, &Notice::default(), (Ptr::NULL, 0), self.subtree, self.filter)
            .map(|_| Success)
    }
}

fn find_first_notification<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    subtree: bool,
    filter: u32,
) -> Result<Or<Handle, -1>> {
    let how = Open { options: FILE_DIRECTORY_FILE, ..Open::existing(FILE_READ_DATA, 0) };
    let (folder, _) = open(&thread.process, &target(&thread.process, &read_name(thread, name)?)?, &how)?;
    let notification = Notification { folder, subtree, filter };
    notification.arm(thread)?;
    add_handle(&thread.process, notification, false).map(Or)
}

fn find_next_notification(thread: &mut Thread, handle: Handle) -> Result<Success> {
    object::<Notification>(&thread.process, handle)?.arm(thread)
}

fn close_notification(thread: &mut Thread, handle: Handle) -> Result<Success> {
    super::close::<Notification>(&thread.process, handle)
}
