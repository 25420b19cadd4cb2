//! Events, semaphores and mutexes.

use std::sync::Arc;

use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, NTDLL, Result, Str, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::access::MODIFY_STATE;
use crate::windows::object::{
    Handle, Object, ObjectAttributes, SecurityAttributes, Signal, create_named, create_named_with, downcast,
    nt_create_named, nt_open_named, open_named,
};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    CreateEventA / CreateEventW = create_event;
    CreateEventExA / CreateEventExW = create_event_ex;
    CreateMutexA / CreateMutexW = create_mutex;
    CreateMutexExA / CreateMutexExW = create_mutex_ex;
    CreateSemaphoreA / CreateSemaphoreW = create_semaphore;
    CreateSemaphoreExA / CreateSemaphoreExW = create_semaphore_ex;
    OpenEventA / OpenEventW = open_named<Event>;
    OpenMutexA / OpenMutexW = open_named<Mutant>;
    OpenSemaphoreA / OpenSemaphoreW = open_named<Semaphore>;
    PulseEvent = pulse_event;
    ReleaseMutex = release_mutex;
    ReleaseSemaphore = release_semaphore;
    ResetEvent = reset_event;
    SetEvent = set_event;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtClearEvent = nt_clear_event;
    NtCreateEvent = nt_create_event;
    NtOpenEvent = nt_open_named<Event>;
    NtOpenMutant = nt_open_named<Mutant>;
    NtOpenSemaphore = nt_open_named<Semaphore>;
    NtResetEvent = nt_change_event<false>;
    NtSetEvent = nt_change_event<true>;
};

type Attributes = Ptr<SecurityAttributes>;

macro_rules! signalled_objects {
    ($($visibility:vis $type:ident),*) => {$(
        $visibility struct $type {
            $visibility signal: Signal,
        }

        impl Object for $type {
            fn type_name(&self) -> &'static str {
                stringify!($type)
            }

            fn signal(&self) -> Option<&Signal> {
                Some(&self.signal)
            }
        }
    )*};
}
signalled_objects!(pub Event, Semaphore, Mutant);

impl Event {
    pub fn new(manual: bool, set: bool) -> Self {
        Self { signal: Signal::event(manual, set) }
    }
}

fn create_event<C: Char>(
    thread: &mut Thread,
    attributes: Attributes,
    manual: bool,
    set: bool,
    name: Str<C>,
) -> Result<Handle> {
    create_named(thread, attributes, name, || Ok(Event::new(manual, set)))
}

fn create_event_ex<C: Char>(
    thread: &mut Thread,
    attributes: Attributes,
    name: Str<C>,
    flags: u32,
    rights: u32,
) -> Result<Handle> {
    const MANUAL_RESET: u32 = 1;
    const INITIAL_SET: u32 = 2;
    let event = Event::new(flags & MANUAL_RESET != 0, flags & INITIAL_SET != 0);
    create_named_with(thread, rights, attributes, name, || Ok(event))
}

fn nt_create_event(
    thread: &mut Thread,
    handle: Ptr<Handle>,
    rights: u32,
    attributes: Ptr<ObjectAttributes>,
    automatic: bool,
    set: u8,
) -> Result<Status> {
    nt_create_named(thread, handle, rights, attributes, || Ok(Event::new(!automatic, set != 0)))
}

fn set_event(thread: &mut Thread, handle: Handle) -> Result<Success> {
    nt_change_event::<true>(thread, handle, Ptr::NULL).map(|_| Success)
}

fn reset_event(thread: &mut Thread, handle: Handle) -> Result<Success> {
    nt_clear_event(thread, handle).map(|_| Success)
}

fn pulse_event(thread: &mut Thread, handle: Handle) -> Result<Success> {
    thread.object_with::<Event>(handle, MODIFY_STATE)?.signal.pulse();
    Ok(Success)
}

fn nt_clear_event(thread: &mut Thread, handle: Handle) -> Result<Status> {
    nt_change_event::<false>(thread, handle, Ptr::NULL)
}

fn nt_change_event<const SET: bool>(thread: &mut Thread, handle: Handle, before: Ptr<u32>) -> Result<Status> {
    let signal = &thread.object_with::<Event>(handle, MODIFY_STATE)?.signal;
    before.write_optional(thread.memory(), if SET { signal.set() } else { signal.reset() }.into())?;
    Ok(Status::SUCCESS)
}

fn create_semaphore<C: Char>(
    thread: &mut Thread,
    attributes: Attributes,
    count: i32,
    maximum: i32,
    name: Str<C>,
) -> Result<Handle> {
    if maximum <= 0 || !(0..=maximum).contains(&count) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    create_named(thread, attributes, name, || Ok(Semaphore { signal: Signal::semaphore(count as u32, maximum as u32) }))
}

fn create_semaphore_ex<C: Char>(
    thread: &mut Thread,
    attributes: Attributes,
    count: i32,
    maximum: i32,
    name: Str<C>,
    _flags: u32,
    _access: u32,
) -> Result<Handle> {
    create_semaphore(thread, attributes, count, maximum, name)
}

pub(super) fn release_semaphore(thread: &mut Thread, handle: Handle, amount: i32, before: Ptr<u32>) -> Result<Success> {
    let amount = u32::try_from(amount).ok().filter(|&amount| amount > 0).ok_or(Error::INVALID_PARAMETER)?;
    before
        .write_optional(thread.memory(), thread.object_with::<Semaphore>(handle, MODIFY_STATE)?.signal.post(amount)?)?;
    Ok(Success)
}

/// The mutexes that a thread abandons if it ends.
#[derive(Default)]
struct Owned(Vec<Arc<Mutant>>);

pub(super) fn note_acquired(thread: &mut Thread, objects: &[Arc<dyn Object>]) {
    for mutex in objects.iter().cloned().filter_map(downcast::<Mutant>) {
        let owned = &mut thread.state::<Owned>().0;
        owned.retain(|other| !Arc::ptr_eq(other, &mutex) && Arc::strong_count(other) > 1);
        owned.push(mutex);
    }
}

pub fn abandon_mutexes(thread: &mut Thread) {
    for mutex in std::mem::take(&mut thread.state::<Owned>().0) {
        let _ = mutex.signal.release(thread.handle.id(), true);
    }
}

fn create_mutex<C: Char>(thread: &mut Thread, attributes: Attributes, owned: bool, name: Str<C>) -> Result<Handle> {
    let owner = owned.then(|| thread.handle.id());
    let handle = create_named(thread, attributes, name, || Ok(Mutant { signal: Signal::mutex(owner) }))?;
    if owned && thread.last_error()? == Error::SUCCESS {
        let mutex = thread.any_object(handle)?;
        note_acquired(thread, &[mutex]);
    }
    Ok(handle)
}

fn create_mutex_ex<C: Char>(
    thread: &mut Thread,
    attributes: Attributes,
    name: Str<C>,
    flags: u32,
    _: u32,
) -> Result<Handle> {
    const INITIAL_OWNER: u32 = 1;
    create_mutex(thread, attributes, flags & INITIAL_OWNER != 0, name)
}

fn release_mutex(thread: &mut Thread, handle: Handle) -> Result<Success> {
    let mutex = thread.object::<Mutant>(handle)?;
    if !mutex.signal.release(thread.handle.id(), false)? {
        thread.state::<Owned>().0.retain(|other| !Arc::ptr_eq(other, &mutex));
    }
    Ok(Success)
}

/// Sets an event, or releases a semaphore or a mutex once.
pub(super) fn signal_any(thread: &mut Thread, handle: Handle) -> Result<Success> {
    if thread.object::<Semaphore>(handle).is_ok() {
        release_semaphore(thread, handle, 1, Ptr::NULL)
    } else if thread.object::<Mutant>(handle).is_ok() {
        release_mutex(thread, handle)
    } else {
        set_event(thread, handle)
    }
}
