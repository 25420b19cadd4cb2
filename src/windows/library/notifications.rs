//! Telling modules that the process or a thread begins or ends: first their TLS callbacks, then their `DllMain`.
//!
//! A module is told after those that it depends on, and at the end before them. The program has no `DllMain`, and its
//! TLS callbacks always come last.

use std::sync::Arc;

use super::built_in::stem;
use super::{loader, lock_loader};
use crate::loader::pe::{State, pe_of_module};
use crate::machine::{Event, InitializerKind, Module, Notification};
use crate::windows::api::{Result, Task};
use crate::windows::{Process, crt};

/// `DllMain`'s third argument tells these apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    /// `LoadLibrary`, `FreeLibrary`, or a thread.
    Dynamic = 0,
    /// The start or the end of the process.
    Static = 1,
}

/// Initializes a module and all that it needs. False if a `DllMain` refused. The caller holds the loader lock.
pub(super) async fn attach(task: &mut Task, base: u64, occasion: Occasion) -> Result<bool> {
    let order = loader(&task.process).initialization_order(base);
    for module in order {
        // An earlier `DllMain` may have loaded this one itself.
        let is_due = loader(&task.process).begin_attach(module.base);
        if is_due && !notify(task, &module, Notification::ProcessAttach, occasion).await? {
            detach(task, &module, occasion).await?;
            set_state(&task.process, &module, State::Mapped);
            return Ok(false);
        }
    }
    Ok(true)
}

/// Drops a reference to a module, and unloads whatever is no longer needed. The caller holds the loader lock.
pub(super) async fn release(task: &mut Task, base: u64) -> Result<()> {
    let unneeded = loader(&task.process).release(base);
    // All are claimed first, so that a `FreeLibrary` in one's `DllMain` does not unload the others a second time.
    let states: Vec<_> = unneeded.iter().map(|module| set_state(&task.process, module, State::Detached)).collect();
    for (module, _) in unneeded.iter().zip(states).filter(|(_, state)| matches!(state, Some(State::Attached(_)))) {
        notify(task, module, Notification::ProcessDetach, Occasion::Dynamic).await?;
    }
    let mut loader = loader(&task.process);
    unneeded.iter().for_each(|module| loader.remove(module.base));
    Ok(())
}

/// The first thing that a new thread does.
pub async fn attach_thread(task: &mut Task) -> Result<()> {
    notify_of_thread(task, Notification::ThreadAttach).await
}

/// The last thing that a thread does, unless the process ends with it.
pub async fn detach_thread(task: &mut Task) -> Result<()> {
    notify_of_thread(task, Notification::ThreadDetach).await
}

/// The last thing that a process does, once its other threads are gone.
pub async fn detach_process(task: &mut Task) -> Result<()> {
    let _lock = lock_loader(task)?;
    loader(&task.process).pin_all();
    // The built-in DLLs go last, so that the C runtime's streams are still open for every other.
    let mut modules = audience(&task.process, Notification::ProcessDetach);
    modules.sort_by_key(|module| module.built_in);
    for module in modules {
        detach(task, &module, Occasion::Static).await?;
    }
    Ok(())
}

async fn notify_of_thread(task: &mut Task, reason: Notification) -> Result<()> {
    let _lock = lock_loader(task)?;
    for module in audience(&task.process, reason) {
        let wanted = loader(&task.process).library(module.base).is_some_and(|library| library.wants_thread_calls);
        if wanted && !module.built_in {
            notify(task, &module, reason, Occasion::Dynamic).await?;
        }
    }
    Ok(())
}

/// The initialized modules, in the order in which they are told of `reason`.
fn audience(process: &Process, reason: Notification) -> Vec<Arc<Module>> {
    let loader = loader(process);
    let mut modules: Vec<_> = loader.attached().into_iter().map(|library| library.module.clone()).collect();
    if reason != Notification::ThreadAttach {
        modules.reverse();
    }
    modules.sort_by_key(|module| Arc::ptr_eq(module, loader.program()));
    modules
}

async fn detach(task: &mut Task, module: &Arc<Module>, occasion: Occasion) -> Result<()> {
    if let Some(State::Attached(_)) = set_state(&task.process, module, State::Detached) {
        notify(task, module, Notification::ProcessDetach, occasion).await?;
    }
    Ok(())
}

/// Returns the state that the module had.
fn set_state(process: &Process, module: &Module, state: State) -> Option<State> {
    loader(process).library_mut(module.base).map(|library| std::mem::replace(&mut library.state, state))
}

/// Returns what `DllMain` did.
async fn notify(task: &mut Task, module: &Arc<Module>, reason: Notification, occasion: Occasion) -> Result<bool> {
    if module.built_in {
        match reason {
            Notification::ProcessAttach => crt::attach(task, stem(&module.name))?,
            Notification::ProcessDetach => crt::detach(task, stem(&module.name))?,
            _ => {}
        }
        return Ok(true);
    }
    let mut next = loader(&task.process).tls_callbacks(module);
    while let Some(entry) = next
        && let Ok(callback) = entry.read(task.memory())
        && callback.0 != 0
    {
        call(task, InitializerKind::TlsCallback, module, callback.0, reason, Occasion::Dynamic).await?;
        next = Some(entry.at(1, task.width()));
    }
    match module.entry.filter(|_| pe_of_module(module).is_dll()) {
        Some(entry) => call(task, InitializerKind::DllMain, module, entry, reason, occasion).await,
        None => Ok(true),
    }
}

async fn call(
    task: &mut Task,
    kind: InitializerKind,
    module: &Arc<Module>,
    address: u64,
    reason: Notification,
    occasion: Occasion,
) -> Result<bool> {
    task.machine.emit(|| Event::Initializer {
        kind,
        module: module.clone(),
        address,
        reason,
        thread: task.handle.id(),
    });
    // Windows reads the result as a BOOLEAN: one byte.
    Ok(task.call(address, &[module.base, reason as u64, occasion as u64]).await? as u8 != 0)
}
