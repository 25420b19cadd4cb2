//! A thread's message queue: what has been posted or sent to it, and its timers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::guest_struct;
use crate::memory::Word;
use crate::windows::Thread;
use crate::windows::api::Result;
use crate::windows::codes::Error;
use crate::windows::object::{Object, Signal};
use crate::windows::sync::Event;
use crate::windows::thread::{self, ThreadObject};

pub const WM_QUIT: u32 = 0x12;
pub const WM_TIMER: u32 = 0x113;
/// As on Windows.
const MOST_ENTRIES: usize = 10_000;

/// The `QS_*` bits.
pub mod kind {
    pub const POSTED: u32 = 0x108;
    pub const TIMER: u32 = 0x10;
    pub const SENT: u32 = 0x40;
    pub const ANY: u32 = POSTED | TIMER | SENT;
}

guest_struct! {
    pub struct Message {
        pub window: Word,
        pub number: u32,
        pub parameters: [Word; 2],
        pub time: u32,
        point: [i32; 2],
    }
}

impl Message {
    pub fn new(window: Word, number: u32, first: Word, second: Word) -> Self {
        Self { window, number, parameters: [first, second], ..Self::default() }
    }
}

/// A message whose sender waits for the result.
pub struct Sent {
    pub message: Message,
    pub result: Mutex<u64>,
    pub answered: Arc<Event>,
}

struct Timer {
    due: Duration,
    period: Duration,
    function: Word,
}

#[derive(Default)]
struct State {
    posted: VecDeque<Message>,
    sent: VecDeque<Arc<Sent>>,
    quit: Option<Word>,
    /// By window and id.
    timers: BTreeMap<(Word, Word), Timer>,
    /// The kinds that have arrived since the thread last looked.
    news: u32,
}

pub struct Queue {
    pub owner: Arc<ThreadObject>,
    state: Mutex<State>,
    /// Wakes the owner, which then looks at the state again.
    signal: Signal,
}

impl Object for Queue {
    fn type_name(&self) -> &'static str {
        "Event"
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }
}

/// By the ids of their threads.
#[derive(Default)]
struct Queues(Mutex<BTreeMap<u32, Arc<Queue>>>);

/// Takes a thread's queue away when it ends.
#[derive(Default)]
struct Own(Option<(Arc<Queues>, Arc<Queue>)>);

impl Drop for Own {
    fn drop(&mut self) {
        self.0.iter().for_each(|(queues, queue)| drop(queues.0.lock().remove(&queue.owner.id)));
    }
}

impl Queue {
    /// A thread has none until it asks.
    pub fn own(thread: &mut Thread) -> Arc<Self> {
        let (queues, owner) = (thread.process.state::<Arc<Queues>>().clone(), thread::current(thread));
        let create = || {
            let queue = Arc::new(Self { owner, state: Mutex::default(), signal: Signal::event(false, false) });
            queues.0.lock().insert(queue.owner.id, queue.clone());
            (queues, queue)
        };
        thread.state::<Own>().0.get_or_insert_with(create).1.clone()
    }

    pub fn of(thread: &Thread, id: u32) -> Option<Arc<Self>> {
        thread.process.state::<Arc<Queues>>().0.lock().get(&id).cloned()
    }

    fn add(&self, kind: u32, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = self.state.lock();
        if state.posted.len() + state.sent.len() + state.timers.len() >= MOST_ENTRIES {
            return Err(Error::NOT_ENOUGH_QUOTA.into());
        }
        change(&mut state);
        state.news |= kind;
        self.signal.set();
        Ok(())
    }

    pub fn post(&self, message: Message) -> Result<()> {
        self.add(kind::POSTED, |state| state.posted.push_back(message))
    }

    pub fn post_quit(&self, code: Word) -> Result<()> {
        self.add(kind::POSTED, |state| state.quit = Some(code))
    }

    pub fn send(&self, sent: Arc<Sent>) -> Result<()> {
        self.add(kind::SENT, |state| state.sent.push_back(sent))
    }

    pub fn next_sent(&self) -> Option<Arc<Sent>> {
        self.state.lock().sent.pop_front()
    }

    /// A timer of no window gets a new id, unless it replaces one. Returns the id.
    pub fn set_timer(
        &self,
        window: Word,
        mut id: Word,
        now: Duration,
        period: Duration,
        function: Word,
    ) -> Result<Word> {
        self.add(0, |state| {
            if window.0 == 0 && !state.timers.contains_key(&(window, id)) {
                id = (1..).map(Word).find(|&id| !state.timers.contains_key(&(window, id))).unwrap_or_default();
            }
            state.timers.insert((window, id), Timer { due: now + period, period, function });
        })?;
        Ok(id)
    }

    pub fn kill_timer(&self, window: Word, id: Word) -> bool {
        self.state.lock().timers.remove(&(window, id)).is_some()
    }

    pub fn forget_window(&self, window: Word) {
        let mut state = self.state.lock();
        state.timers.retain(|key, _| key.0 != window);
        state.posted.retain(|message| message.window != window);
    }

    /// The first message that is `wanted`: one that was posted, else the request to quit, else a timer's.
    pub fn next(&self, now: Duration, removes: bool, wanted: impl Fn(&Message) -> bool) -> Option<Message> {
        let state = &mut *self.state.lock();
        state.news = 0;
        if let Some(index) = state.posted.iter().position(&wanted) {
            return if removes { state.posted.remove(index) } else { state.posted.get(index).cloned() };
        }
        if let Some(code) = if removes { state.quit.take() } else { state.quit } {
            return Some(Message::new(Word(0), WM_QUIT, code, Word(0)));
        }
        let due = state.timers.iter_mut().filter(|(_, timer)| timer.due <= now);
        let messages = due.map(|(&(window, id), timer)| (Message::new(window, WM_TIMER, id, timer.function), timer));
        let (message, timer) = messages.filter(|(message, _)| wanted(message)).min_by_key(|(_, timer)| timer.due)?;
        if removes {
            timer.due = now + timer.period;
        }
        Some(message)
    }

    /// The kinds that are in the queue, and those of them that are new.
    pub fn status(&self, now: Duration) -> (u32, u32) {
        let state = self.state.lock();
        let when = |present: bool, kind| if present { kind } else { 0 };
        let present = when(!state.posted.is_empty() || state.quit.is_some(), kind::POSTED)
            | when(!state.sent.is_empty(), kind::SENT)
            | when(state.timers.values().any(|timer| timer.due <= now), kind::TIMER);
        (present, present & (state.news | kind::TIMER | kind::SENT))
    }

    /// When the next timer that is not yet due will be.
    pub fn next_timer(&self, now: Duration) -> Option<Duration> {
        self.state.lock().timers.values().map(|timer| timer.due).filter(|&due| due > now).min()
    }
}
