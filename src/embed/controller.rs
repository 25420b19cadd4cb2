//! The observer behind a [`Process`](super::Process). Everything here but the set-up runs on the guest's threads.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use parking_lot::Mutex;

use super::guest::map_for_host;
use super::hooks::Hook;
use super::{Action, Guest, Hooks};
use crate::cpu::Cpu;
use crate::image::Image;
use crate::image::pe::{Directory, Export, ExportTable, Mapped, Symbol};
use crate::machine::{Event, GuestThread, Machine, Module, Observer, Stop};
use crate::memory::Protection;
use crate::trace::{Detail, Phase, Record, Tracker};
use crate::windows::api::{Body, all_exports};

/// Where the first process is to pause next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    FirstInstruction,
    /// It becomes an address when the loader knows it.
    EntryPoint,
    Address(u64),
    Phase(Phase),
    Step {
        thread: u32,
        from: u64,
    },
    /// The end of a call that the host made.
    Return {
        thread: u32,
        address: u64,
        stack_pointer: u64,
    },
}

/// With the bytes of arguments that its function pops.
type FunctionHook = (Hook, u16);

pub enum Notice {
    Paused(Box<Guest>),
    Ended(Stop),
}

pub struct Controller {
    hooks: Hooks,
    tracker: Tracker,
    /// A DLL by itself has no phases to follow.
    follows_phases: bool,
    /// By process number and address.
    points: Mutex<BTreeMap<(u32, u64), Vec<FunctionHook>>>,
    goal: Mutex<Option<Goal>>,
    notify: Sender<Notice>,
    resumptions: Mutex<Receiver<(Cpu, Option<Goal>)>>,
    /// A Linux guest's `fork` copies all this into a host process where nobody would resume it.
    host_process: u32,
}

impl Controller {
    pub fn new(hooks: Hooks, goal: Goal, notify: Sender<Notice>, resumptions: Receiver<(Cpu, Option<Goal>)>) -> Self {
        Self {
            hooks,
            tracker: Tracker::new(Detail::Summary),
            follows_phases: goal != Goal::EntryPoint,
            points: Mutex::default(),
            goal: Mutex::new(Some(goal)),
            notify,
            resumptions: Mutex::new(resumptions),
            host_process: std::process::id(),
        }
    }

    pub fn phase(&self, machine: &Machine) -> Phase {
        self.tracker.phase(machine)
    }

    /// Makes threads stop at `address`, to see whether that is the goal.
    pub fn watch(&self, machine: &Machine, address: u64) {
        self.add_point(machine, address, None);
    }

    pub fn hook(&self, machine: &Machine, address: u64, hook: Hook) {
        self.add_point(machine, address, Some((hook, 0)));
    }

    fn add_point(&self, machine: &Machine, address: u64, hook: Option<FunctionHook>) {
        let create = || {
            machine.code.add_stop_point(address);
            Vec::new()
        };
        self.points.lock().entry((machine.number, address)).or_insert_with(create).extend(hook);
    }

    /// An export or a symbol of one module.
    pub fn find(&self, machine: &Machine, module: &Arc<Module>, name: &str) -> Option<u64> {
        let view = Mapped { memory: &machine.memory, base: module.base };
        if let Image::Pe(pe) = &module.image
            && let Some(table) = pe.directory(Directory::Export).and_then(|extent| ExportTable::new(&view, extent))
            && let Some(Export::At(rva)) = table.find(&Symbol::Name(name.into()))
        {
            return Some(module.base + rva);
        }
        (!module.built_in).then(|| self.tracker.symbols(machine).address_of(module, name)).flatten()
    }

    fn publish(&self, machine: &Machine, records: Vec<Record>) {
        for record in &records {
            guarded(machine, || self.hooks.listeners.iter().for_each(|listener| listener(record)));
        }
    }

    /// Takes the goal if the thread has reached it, so that no other thread does.
    fn reached(&self, thread: &mut GuestThread) -> bool {
        let (mut goal, id, cpu) = (self.goal.lock(), thread.handle.id(), &thread.cpu);
        let is_reached = |goal: &mut Goal| match *goal {
            Goal::FirstInstruction => true,
            Goal::EntryPoint => false,
            Goal::Address(address) => cpu.rip == address,
            Goal::Phase(phase) => self.phase(&thread.machine) >= phase,
            Goal::Step { thread, from } => thread == id && cpu.instructions > from,
            Goal::Return { thread, address, stack_pointer } => {
                thread == id && cpu.rip == address && cpu.stack_pointer() > stack_pointer
            }
        };
        thread.machine.number == 0 && goal.take_if(is_reached).is_some() && std::process::id() == self.host_process
    }

    /// Lends the registers to the host until it has a new goal.
    fn hand_over(&self, thread: &mut GuestThread) {
        let resumptions = self.resumptions.lock();
        let sent = self.notify.send(Notice::Paused(Box::new(Guest::of(thread))));
        if let Some((cpu, goal)) = sent.ok().and_then(|()| resumptions.recv().ok()) {
            Guest::restore(thread, cpu);
            *self.goal.lock() = goal;
            // For a step, and for the tracker, which may have been following this thread before a call.
            thread.pause_at = thread.cpu.instructions + 1;
        }
    }

    fn run_hooks(&self, thread: &mut GuestThread) {
        let address = thread.cpu.rip;
        let hooks = self.points.lock().get(&(thread.machine.number, address)).cloned().unwrap_or_default();
        for (hook, popped) in hooks {
            let mut guest = Guest::of(thread);
            let left = match guarded(&thread.machine, || hook(&mut guest)) {
                None | Some(Action::Continue) => Ok(()),
                Some(Action::Return(value)) => guest.leave(value, popped.into()),
                Some(Action::ReturnStdcall(value, arguments)) => guest.leave(value, 4 * u64::from(arguments)),
            };
            if let Err(fault) = left {
                thread.machine.world.stop(Stop::Host(format!("the hook at {address:#x} cannot return: {fault}")));
            }
            Guest::restore(thread, guest.cpu);
            if thread.cpu.rip != address {
                break;
            }
        }
    }
}

impl Observer for Controller {
    fn event(&self, machine: &Machine, event: &Event) {
        match event {
            Event::ModuleMapped { module, .. } => {
                for (name, hook) in &self.hooks.functions {
                    let popped = if module.built_in { popped_by_built_in(name) } else { 0 };
                    if let Some(address) = self.find(machine, module, name) {
                        self.add_point(machine, address, Some((hook.clone(), popped)));
                    }
                }
            }
            Event::ModuleUnmapped { module } => {
                let inside = (machine.number, module.base)..(machine.number, module.base + module.size);
                for ((_, address), _) in self.points.lock().extract_if(inside, |_, _| true) {
                    machine.code.remove_stop_point(address);
                }
            }
            &Event::Initializer { address, .. } => self.watch(machine, address),
            &Event::EntryPoint { address, .. } => {
                self.watch(machine, address);
                if let Some(goal @ Goal::EntryPoint) = &mut *self.goal.lock() {
                    *goal = Goal::Address(address);
                }
            }
            _ => {}
        }
        if self.follows_phases || !matches!(event, Event::EntryPoint { .. }) {
            self.publish(machine, self.tracker.event(machine, event));
        }
    }

    fn wants_call(&self, name: &str) -> bool {
        Tracker::wants_call(name) || self.hooks.system_calls.iter().any(|(hooked, _)| hooked == name)
    }

    fn paused(&self, thread: &mut GuestThread) {
        // The thread executes one instruction after this, unasked. So wherever it is sent is looked at here too.
        let mut seen = None;
        while seen != Some(thread.cpu.rip) && thread.machine.check_running().is_ok() {
            let id = thread.handle.id();
            if !matches!(*self.goal.lock(), Some(Goal::Return { thread, .. }) if thread == id) {
                let records = self.tracker.paused(thread);
                self.publish(&thread.machine, records);
            }
            seen = Some(thread.cpu.rip);
            if self.reached(thread) {
                self.hand_over(thread);
            }
            if seen == Some(thread.cpu.rip) {
                self.run_hooks(thread);
            }
        }
    }

    fn intercept_system_call(&self, thread: &mut GuestThread, name: &str) -> Option<u64> {
        self.hooks.system_calls.iter().filter(|(hooked, _)| hooked == name).find_map(|(_, hook)| {
            let mut guest = Guest { in_system_call: true, ..Guest::of(thread) };
            let action = guarded(&thread.machine, || hook(&mut guest));
            Guest::restore(thread, guest.cpu);
            match action {
                Some(Action::Continue) => None,
                Some(Action::Return(value) | Action::ReturnStdcall(value, _)) => Some(value),
                None => Some(-libc::EINTR as u64),
            }
        })
    }

    fn supply_import(&self, machine: &Machine, library: &str, symbol: &Symbol) -> Option<u64> {
        let matches =
            |(dll, name, _): &&(String, String, Hook)| dll.eq_ignore_ascii_case(library) && *name == symbol.to_string();
        let (.., hook) = self.hooks.imports.iter().find(matches)?;
        // The function is one invalid instruction, which the guest reaches only if the hook does not return.
        const UD2: [u8; 2] = [0x0f, 0x0b];
        let address = map_for_host(machine, UD2.len() as u64, Protection::READ_EXECUTE).ok()?;
        machine.memory.patch(address, &UD2).ok()?;
        self.hook(machine, address, hook.clone());
        Some(address)
    }
}

fn popped_by_built_in(name: &str) -> u16 {
    let popped = all_exports().iter().find_map(|(_, export)| match export.body {
        Body::Function { popped, .. } if export.name == name => Some(popped),
        _ => None,
    });
    popped.unwrap_or(0)
}

/// Runs the host's code. A panic must not unwind a guest thread, which others may be waiting for.
fn guarded<T>(machine: &Machine, code: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(code)).map_err(|_| machine.world.stop(Stop::Host("a hook panicked".into()))).ok()
}
