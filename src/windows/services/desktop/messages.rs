//! Posting, sending, taking and waiting for messages.

use std::sync::Arc;
use std::time::Duration;

use super::queue::{Message, Queue, Sent, WM_QUIT, WM_TIMER, kind};
use super::windows::{call_procedure, window};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, Or, Result, Str, Success, Task, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::{Handle, Object};
use crate::windows::services::USER32;
use crate::windows::sync::{self, Event};
use crate::windows::{Thread, system, thread};

pub const MESSAGES: Family = exports! { stdcall in USER32:
    CallMsgFilterA | CallMsgFilterW = call_filters;
    DispatchMessageA | DispatchMessageW = dispatch;
    GetMessageA | GetMessageW = get;
    GetQueueStatus = queue_status;
    KillTimer = kill_timer;
    MsgWaitForMultipleObjects = wait_with_objects, partial("a wait for all the objects does not need a message too");
    MsgWaitForMultipleObjectsEx = wait_with_flags, partial("a wait for all the objects does not need a message too");
    PeekMessageA | PeekMessageW = peek;
    PostMessageA | PostMessageW = post;
    PostQuitMessage = post_quit;
    PostThreadMessageA | PostThreadMessageW = post_to_thread;
    RegisterClipboardFormatA / RegisterClipboardFormatW | RegisterWindowMessageA / RegisterWindowMessageW = register;
    SendMessageA | SendMessageW = send, partial("text in a message is not converted");
    SendMessageTimeoutA | SendMessageTimeoutW = send_within, partial("text in a message is not converted");
    SetTimer = set_timer;
    TranslateMessage = translate;
    WaitMessage = wait_for_news;
};

/// `HWND_BROADCAST`. Only windows that could be shown hear it.
const EVERYONE: Word = Word(0xffff);
const INVALID_THREAD_ID: Error = Error(1444);
const WAIT_ALL: u32 = 1;
const ALERTABLE: u32 = 2;
/// Old messages end the wait too.
const INPUT_AVAILABLE: u32 = 4;

fn now(thread: &Thread) -> Duration {
    thread.machine.world.clock.monotonic()
}

/// No window means the calling thread.
fn queue_for(thread: &mut Thread, handle: Word) -> Result<Arc<Queue>> {
    if handle.0 == 0 { Ok(Queue::own(thread)) } else { Ok(window(thread, handle)?.queue.clone()) }
}

fn post(thread: &mut Thread, window: Word, number: u32, first: Word, second: Word) -> Result<Success> {
    if window != EVERYONE {
        queue_for(thread, window)?.post(Message::new(window, number, first, second))?;
    }
    Ok(Success)
}

fn post_to_thread(thread: &mut Thread, id: u32, number: u32, first: Word, second: Word) -> Result<Success> {
    Queue::own(thread);
    let queue = Queue::of(thread, id).ok_or(INVALID_THREAD_ID)?;
    queue.post(Message::new(Word(0), number, first, second)).map(|()| Success)
}

fn post_quit(thread: &mut Thread, code: u32) -> Result<()> {
    Queue::own(thread).post_quit(Word(code.into()))
}

fn register<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<u16> {
    system::look_up_atom::<C, true>(thread, name)
}

/// Waits for the objects, or for a message of one of these kinds, which gives the index after theirs.
fn wait(
    thread: &mut Thread,
    objects: &[Arc<dyn Object>],
    kinds: u32,
    flags: u32,
    deadline: Option<Duration>,
) -> Result<Status> {
    let (queue, for_message) = (Queue::own(thread), Status(objects.len() as u32));
    let awaited = [objects, &[queue.clone() as _]].concat();
    loop {
        let start = now(thread);
        let (present, new) = queue.status(start);
        let is_ready = kinds & if flags & INPUT_AVAILABLE != 0 { present } else { new } != 0;
        let is_last = is_ready || deadline.is_some_and(|end| end <= start);
        let until = if is_ready { Some(start) } else { deadline.into_iter().chain(queue.next_timer(start)).min() };
        match sync::wait_for(thread, &awaited, false, until, flags & ALERTABLE != 0)? {
            status if status != Status::TIMEOUT && status != for_message => return Ok(status),
            _ if is_last => return Ok(if is_ready { for_message } else { Status::TIMEOUT }),
            _ => {}
        }
    }
}

async fn wait_with_flags(
    task: &mut Task,
    count: u32,
    handles: Ptr<Handle>,
    ms: u32,
    kinds: u32,
    flags: u32,
) -> Result<Or<u32, -1>> {
    let objects = if count == 0 { Default::default() } else { sync::read_objects(task, count, handles)? };
    let deadline = sync::deadline(task, ms);
    let status = match flags & WAIT_ALL {
        0 => wait(task, &objects, kinds, flags, deadline)?,
        _ => sync::wait_for(task, &objects, true, deadline, flags & ALERTABLE != 0)?,
    };
    if status == Status::USER_APC {
        thread::run_apcs(task).await?;
    }
    Ok(Or(status.0))
}

async fn wait_with_objects(
    task: &mut Task,
    count: u32,
    handles: Ptr<Handle>,
    all: bool,
    ms: u32,
    kinds: u32,
) -> Result<Or<u32, -1>> {
    wait_with_flags(task, count, handles, ms, kinds, if all { WAIT_ALL } else { 0 }).await
}

fn wait_for_news(thread: &mut Thread) -> Result<Success> {
    wait(thread, &[], kind::ANY, 0, None).map(|_| Success)
}

fn queue_status(thread: &mut Thread, kinds: u32) -> Result<u32> {
    let (present, new) = Queue::own(thread).status(now(thread));
    Ok((present & kinds) << 16 | new & kinds)
}

async fn answer_senders(task: &mut Task) -> Result<()> {
    while let Some(sent) = Queue::own(task).next_sent() {
        let result = call_procedure(task, &sent.message).await?;
        *sent.result.lock() = result.0;
        sent.answered.signal.set();
    }
    Ok(())
}

/// While it waits for another thread, the sender answers what is sent to itself.
async fn deliver(task: &mut Task, message: Message, deadline: Option<Duration>) -> Result<Word> {
    if message.window == EVERYONE {
        return Ok(Word(0));
    }
    let queue = window(task, message.window)?.queue.clone();
    if queue.owner.id == task.handle.id() {
        return call_procedure(task, &message).await;
    }
    let sent = Arc::new(Sent { message, result: 0.into(), answered: Arc::new(Event::new(true, false)) });
    queue.send(sent.clone())?;
    let endings: [Arc<dyn Object>; 2] = [sent.answered.clone(), queue.owner.clone()];
    loop {
        match wait(task, &endings, kind::SENT, 0, deadline)? {
            Status::TIMEOUT => return Err(Error::TIMEOUT.into()),
            index if (index.0 as usize) < endings.len() => return Ok(Word(*sent.result.lock())),
            _ => answer_senders(task).await?,
        }
    }
}

async fn send(task: &mut Task, window: Word, number: u32, first: Word, second: Word) -> Result<Word> {
    deliver(task, Message::new(window, number, first, second), None).await
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
async fn send_within(
    task: &mut Task,
    window: Word,
    number: u32,
    first: Word,
    second: Word,
    _flags: u32,
    milliseconds: u32,
    result: Ptr<Word>,
) -> Result<Success> {
    let deadline = sync::deadline(task, milliseconds);
    let value = deliver(task, Message::new(window, number, first, second), deadline).await?;
    result.write_optional(task.memory(), value)?;
    Ok(Success)
}

async fn peek(task: &mut Task, result: Ptr<Message>, handle: Word, first: u32, last: u32, flags: u32) -> Result<bool> {
    const REMOVE: u32 = 1;
    answer_senders(task).await?;
    // A handle of -1 asks for the messages that belong to no window.
    let only = match handle.0 as i32 {
        0 => None,
        -1 => Some(Word(0)),
        _ => window(task, handle).map(|_| Some(handle))?,
    };
    let wanted = |message: &Message| {
        only.is_none_or(|only| only == message.window)
            && (first | last == 0 || (first..=last).contains(&message.number))
    };
    let time = now(task);
    let Some(mut message) = Queue::own(task).next(time, flags & REMOVE != 0, wanted) else { return Ok(false) };
    message.time = time.as_millis() as u32;
    result.write(task.memory(), message)?;
    Ok(true)
}

async fn get(task: &mut Task, result: Ptr<Message>, window: Word, first: u32, last: u32) -> Result<Or<bool, -1>> {
    loop {
        let before = now(task);
        if peek(task, result, window, first, last, 1).await? {
            return Ok(Or(result.read(task.memory())?.number != WM_QUIT));
        }
        // A timer that is due but not wanted must not end the wait, so timers only set its length.
        let next_timer = Queue::own(task).next_timer(before);
        wait(task, &[], kind::POSTED | kind::SENT, 0, next_timer)?;
    }
}

async fn dispatch(task: &mut Task, message: Ptr<Message>) -> Result<Word> {
    match message.read(task.memory())? {
        Message { number: WM_TIMER, window, parameters: [id, Word(function @ 1..)], time, .. } => {
            task.call(function, &[window.0, WM_TIMER.into(), id.0, time.into()]).await.map(Word)
        }
        message => call_procedure(task, &message).await,
    }
}

/// No hook can have been set.
fn call_filters(_: &mut Thread, _message: Ptr<Message>, _code: i32) -> Result<bool> {
    Ok(false)
}

/// Only key messages are translated, and there is no keyboard.
fn translate(_: &mut Thread, _message: Ptr<Message>) -> Result<bool> {
    Ok(false)
}

fn set_timer(thread: &mut Thread, window: Word, id: Word, milliseconds: u32, function: Word) -> Result<Word> {
    const SHORTEST: u32 = 10;
    let period = Duration::from_millis(milliseconds.max(SHORTEST).into());
    Ok(queue_for(thread, window)?.set_timer(window, id, now(thread), period, function)?.max(Word(1)))
}

fn kill_timer(thread: &mut Thread, window: Word, id: Word) -> Result<Success> {
    Ok(queue_for(thread, window)?.kill_timer(window, id).then_some(Success).ok_or(Error::INVALID_PARAMETER)?)
}
