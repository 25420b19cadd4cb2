//! What happens after `main`: exit handlers, the last flush, and the end of the process.

use std::collections::HashMap;

use super::errors::{ENOMEM, Nullable, Posix, errno};
use super::runtime::Crt;
use super::{CRT, MSVCRT, UCRT, allocator, descriptor, stream};
use crate::machine::Event;
use crate::memory::Ptr;
use crate::windows::api::{Family, Result, Task, exports};
use crate::windows::thread::exit_process;
use crate::windows::{Thread, heap};

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        exit = exit;
        _exit = exit_at_once;
        _cexit = clean_up;
        _c_exit = skip_clean_up;
    },
    exports! { cdecl in MSVCRT:
        atexit = register<AT_EXIT>;
        _onexit = register_and_return;
        __dllonexit = append_to_guest_table;
        _amsg_exit = runtime_error;
    },
    exports! { cdecl in UCRT:
        _Exit = exit_at_once;
        quick_exit = quick_exit;
        _crt_atexit = register<AT_EXIT>;
        _crt_at_quick_exit = register<AT_QUICK_EXIT>;
        _initialize_onexit_table = initialize_table;
        _register_onexit_function = register_in;
        _execute_onexit_table = execute_table;
        _register_thread_local_exe_atexit_callback = set_thread_callback;
    },
];

/// Handlers in order of registration, by the address of the DLL's opaque table or one of these two.
pub type Tables = HashMap<u64, Vec<u64>>;

const AT_EXIT: u64 = 1;
const AT_QUICK_EXIT: u64 = 2;
const MAX_HANDLERS: usize = 1 << 20;
const MAX_TABLES: usize = 1 << 12;

fn register_in(thread: &mut Thread, table: Ptr, handler: Ptr) -> Result<Posix> {
    let crt = Crt::of(thread)?;
    let mut tables = crt.exit_tables.lock();
    if table.is_null()
        || tables.len() > MAX_TABLES
        || tables.get(&table.address()).is_some_and(|it| it.len() > MAX_HANDLERS)
    {
        return errno(ENOMEM);
    }
    tables.entry(table.address()).or_default().extend(handler.non_null().map(Ptr::address));
    Ok(Posix(0))
}

fn register<const TABLE: u64>(thread: &mut Thread, handler: Ptr) -> Result<Posix> {
    register_in(thread, Ptr::new(TABLE), handler)
}

fn register_and_return(thread: &mut Thread, handler: Ptr) -> Result<Nullable> {
    register::<AT_EXIT>(thread, handler).map(|_| Posix(handler))
}

/// A table is empty until something is registered in it, and again once it has been executed.
fn initialize_table(_: &mut Thread, table: Ptr) -> Result<i32> {
    Ok(if table.is_null() { -1 } else { 0 })
}

/// Last in, first out; so a handler that another registers runs next.
async fn execute_table(task: &mut Task, table: Ptr) -> Result<i32> {
    let crt = Crt::of(task)?;
    let next = || crt.exit_tables.lock().get_mut(&table.address())?.pop();
    while let Some(handler) = next() {
        task.call(handler, &[]).await?;
    }
    crt.exit_tables.lock().remove(&table.address());
    initialize_table(task, table)
}

/// A DLL on msvcrt allocates its own table, and walks it itself.
fn append_to_guest_table(
    thread: &mut Thread,
    handler: Ptr,
    first: Ptr<Ptr<Ptr>>,
    end: Ptr<Ptr<Ptr>>,
) -> Result<Nullable> {
    let (memory, word) = (thread.memory(), thread.width().bytes());
    let old = first.read(memory)?.address();
    let used = end.read(memory)?.address().wrapping_sub(old);
    let size = used.saturating_add(word);
    let new = Ptr::new(if old == 0 {
        allocator::allocate(thread, size)?
    } else {
        heap::reallocate(&thread.process, old, size)?
    });
    new.byte_add(used).write(memory, handler)?;
    first.write(memory, new)?;
    end.write(memory, new.byte_add(size))?;
    Ok(Posix(handler))
}

fn set_thread_callback(thread: &mut Thread, callback: Ptr) -> Result<()> {
    Crt::of(thread)?.settings.thread_exit_callback.replace(callback.address());
    Ok(())
}

/// The exiting thread's `thread_local` objects are destroyed before any static one.
async fn clean_up(task: &mut Task) -> Result<()> {
    const DLL_PROCESS_DETACH: u64 = 0;
    let crt = Crt::of(task)?;
    if let callback @ 1.. = crt.settings.thread_exit_callback.replace(0) {
        task.call(callback, &[0, DLL_PROCESS_DETACH, 0]).await?;
    }
    execute_table(task, Ptr::new(AT_EXIT)).await?;
    task.machine.emit(|| Event::StreamsFlushed);
    stream::control::flush_everything(task, &crt, true).map(drop)
}

/// `_c_exit` is `_exit` without the exit, which leaves nothing.
fn skip_clean_up(_: &mut Thread) -> Result<()> {
    Ok(())
}

async fn exit(task: &mut Task, code: u32) -> Result<()> {
    clean_up(task).await?;
    exit_at_once(task, code).await
}

async fn quick_exit(task: &mut Task, code: u32) -> Result<()> {
    execute_table(task, Ptr::new(AT_QUICK_EXIT)).await?;
    exit_at_once(task, code).await
}

pub async fn exit_at_once(task: &mut Task, code: u32) -> Result<()> {
    exit_process(task, code).await
}

async fn runtime_error(task: &mut Task, number: i32) -> Result<()> {
    descriptor::report(task, &format!("\nruntime error R60{number:02}\n"))?;
    exit_at_once(task, 255).await
}

/// Flushes the streams as the DLL is unloaded, however the process came to end. The other threads are gone by now,
/// possibly with locks held.
pub fn detach(thread: &mut Thread, dll: &str) -> Result<()> {
    Crt::named(thread, dll)?.map_or(Ok(()), |crt| stream::control::flush_everything(thread, &crt, false).map(drop))
}
