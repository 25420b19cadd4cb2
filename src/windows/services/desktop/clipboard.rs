//! A clipboard that starts empty and belongs to one process. The host's is never read or written.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::memory::Word;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::services::USER32;

pub const CLIPBOARD: Family = exports! { stdcall in USER32:
    OpenClipboard = open;
    CloseClipboard = close;
    EmptyClipboard = empty;
    GetClipboardData = get, partial("does not convert between formats");
    SetClipboardData = set;
    IsClipboardFormatAvailable = has;
};

const NOT_OPEN: Error = Error(1418);

#[derive(Default)]
struct Clipboard {
    /// The thread that has it open.
    user: Option<u32>,
    /// The guest's memory handles, by format.
    contents: BTreeMap<u16, Word>,
}

fn clipboard(thread: &Thread) -> parking_lot::MutexGuard<'_, Clipboard> {
    thread.process.state::<Mutex<Clipboard>>().lock()
}

fn while_open<T>(thread: &Thread, action: impl FnOnce(&mut Clipboard) -> T) -> Result<T> {
    let clipboard = Some(clipboard(thread)).filter(|clipboard| clipboard.user == Some(thread.handle.id()));
    Ok(action(&mut *clipboard.ok_or(NOT_OPEN)?))
}

fn open(thread: &mut Thread, _window: Word) -> Result<Success> {
    let is_own = *clipboard(thread).user.get_or_insert(thread.handle.id()) == thread.handle.id();
    Ok(is_own.then_some(Success).ok_or(Error::ACCESS_DENIED)?)
}

fn close(thread: &mut Thread) -> Result<Success> {
    while_open(thread, |clipboard| clipboard.user = None).map(|()| Success)
}

fn empty(thread: &mut Thread) -> Result<Success> {
    while_open(thread, |clipboard| clipboard.contents.clear()).map(|()| Success)
}

fn get(thread: &mut Thread, format: u16) -> Result<Word> {
    while_open(thread, |clipboard| clipboard.contents.get(&format).copied().unwrap_or_default())
}

fn set(thread: &mut Thread, format: u16, memory: Word) -> Result<Word> {
    while_open(thread, |clipboard| clipboard.contents.insert(format, memory)).map(|_| memory)
}

fn has(thread: &mut Thread, format: u16) -> Result<bool> {
    Ok(clipboard(thread).contents.contains_key(&format))
}
