//! The state of a runtime. msvcrt.dll and ucrtbase.dll each have their own, as they do on Windows.

use std::cell::{Cell, RefCell};
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::exposed::PerProcess;
use super::variables::Variables;
use super::{allocator, calendar, descriptor, exit, locale, locks, stream};
use crate::memory::Ptr;
use crate::windows::api::Result;
use crate::windows::{Process, Thread, library};

const DLLS: [&str; 2] = ["msvcrt", "ucrtbase"];

/// What the threads of a process share.
pub struct Runtime {
    pub is_ucrt: bool,
    image: Range<u64>,
    pub variables: Variables,
    pub settings: Settings,
    pub descriptors: Mutex<descriptor::Table>,
    pub streams: Mutex<stream::List>,
    pub exit_tables: Mutex<exit::Tables>,
    pub locales: locale::Shared,
    pub zone: Mutex<Option<Arc<calendar::zone::Zone>>>,
}

/// A value that the guest sets and reads back: a handler's address, or a mode.
#[derive(Default)]
pub struct Setting(AtomicU64);

impl Setting {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn replace(&self, value: u64) -> u64 {
        self.0.swap(value, Relaxed)
    }

    pub fn increment(&self) -> u64 {
        self.0.fetch_add(1, Relaxed)
    }
}

/// Each starts as zero.
#[derive(Default)]
pub struct Settings {
    pub app_type: Setting,
    pub invalid_parameter_handler: Setting,
    pub math_error_handler: Setting,
    pub new_handler: Setting,
    pub new_mode: Setting,
    pub pure_call_handler: Setting,
    pub thread_exit_callback: Setting,
    pub signal_handlers: [Setting; 23],
    /// The bits of `_set_abort_behavior` that differ from the default.
    pub abort_behavior_changes: Setting,
    pub console_hooked: Setting,
    pub error_mode: Setting,
    pub printf_count_output: Setting,
    pub output_format: Setting,
    /// What `_getch` returns next.
    pub pending_key: Setting,
    pub umask: Setting,
    pub temporary_names: Setting,
    /// The monotonic clock when the runtime was loaded, in milliseconds.
    pub started: Setting,
}

/// Memory of the runtime's that a function returns a pointer to. Each thread has its own.
#[derive(Clone, Copy)]
pub enum Buffer {
    Time,
    TimeText,
    Digits,
    ErrorText,
    TemporaryName,
    ShiftState,
    SignalCause,
    LocaleName,
}

/// One thread's view of a runtime.
pub struct Crt {
    runtime: Arc<Runtime>,
    process: Arc<Process>,
    buffers: RefCell<[(Ptr, u64); Buffer::LocaleName as usize + 1]>,
    /// Where `strtok`, `wcstok` and `_mbstok` go on.
    pub tokens: [Cell<u64>; 3],
    pub invalid_parameter_handler: Cell<u64>,
    pub own_locale: locale::Own,
}

#[derive(Default)]
struct Runtimes([OnceLock<Arc<Runtime>>; 2]);

#[derive(Default)]
struct Views([Option<Rc<Crt>>; 2]);

impl Crt {
    /// The runtime whose function is being called. Other DLLs, such as vcruntime140, belong to the UCRT.
    #[inline]
    pub fn of(thread: &mut Thread) -> Result<Rc<Self>> {
        let rip = thread.cpu.rip;
        match thread.state::<Views>().0.iter().flatten().find(|view| view.image.contains(&rip)) {
            Some(view) => Ok(view.clone()),
            None => {
                let msvcrt = thread.process.state::<Runtimes>().0[0].get();
                Self::view(thread, !msvcrt.is_some_and(|runtime| runtime.image.contains(&rip)))
            }
        }
    }

    /// The runtime in the DLL of that name, if it is one.
    pub fn named(thread: &mut Thread, dll: &str) -> Result<Option<Rc<Self>>> {
        DLLS.contains(&dll).then(|| Self::view(thread, dll == DLLS[1])).transpose()
    }

    #[cold]
    fn view(thread: &mut Thread, is_ucrt: bool) -> Result<Rc<Self>> {
        let (process, index) = (thread.process.clone(), usize::from(is_ucrt));
        if let Some(view) = &thread.state::<Views>().0[index] {
            return Ok(view.clone());
        }
        let slot = &process.state::<Runtimes>().0[index];
        let runtime = match slot.get() {
            Some(runtime) => runtime.clone(),
            None => {
                let runtime = Runtime::new(thread, is_ucrt)?;
                slot.get_or_init(|| Arc::new(runtime)).clone()
            }
        };
        let view = Self {
            runtime,
            process,
            buffers: RefCell::default(),
            tokens: Default::default(),
            invalid_parameter_handler: Cell::new(0),
            own_locale: locale::Own::default(),
        };
        Ok(thread.state::<Views>().0[index].insert(Rc::new(view)).clone())
    }

    /// At least `size` bytes, zero at first. They stay where they are unless a larger size is asked for.
    pub fn buffer<T>(&self, buffer: Buffer, size: u64) -> Result<Ptr<T>> {
        const USUAL: u64 = 256;
        let (address, capacity) = &mut self.buffers.borrow_mut()[buffer as usize];
        if size > *capacity {
            let larger = allocator::allocate_zeroed(&self.process, size.max(USUAL))?;
            allocator::release(&self.process, std::mem::replace(address, larger))?;
            *capacity = size.max(USUAL);
        }
        Ok(address.cast())
    }
}

impl Deref for Crt {
    type Target = Runtime;

    #[inline]
    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl Drop for Crt {
    fn drop(&mut self) {
        for (address, _) in self.buffers.take() {
            // A guest that has damaged its heap can no longer be told.
            let _ = allocator::release(&self.process, address);
        }
    }
}

impl Runtime {
    fn new(thread: &mut Thread, is_ucrt: bool) -> Result<Self> {
        let runtime = Self {
            is_ucrt,
            image: library::builtin_range(&thread.process, DLLS[usize::from(is_ucrt)]).unwrap_or_default(),
            variables: Variables::locate(&thread.process, is_ucrt)?,
            settings: Settings::default(),
            descriptors: Mutex::default(),
            streams: Mutex::default(),
            exit_tables: Mutex::default(),
            locales: locale::Shared::default(),
            zone: Mutex::default(),
        };
        // Not left to the DLL's entry point, since ntdll and user32 lend functions without loading it.
        locks::initialize(thread, &runtime)?;
        locale::select::initialize(thread, &runtime)?;
        let streams = PerProcess::streams(runtime.per_process(thread), thread.width());
        streams.write(thread.memory(), runtime.variables.streams)?;
        Ok(runtime)
    }

    /// The address of one of this runtime's own exports.
    pub fn export(&self, process: &Process, name: &str) -> Option<u64> {
        library::builtin_export(process, DLLS[usize::from(self.is_ucrt)], name)
    }
}
