//! The guest's state as lines of text, for the commands and for the panes of the terminal UI.

mod code;
mod memory;
mod system;

use std::sync::Arc;

use super::registers::{self, Register, Slot};
use super::{Console, Error};
use crate::cpu::Cpu;
use crate::machine::Module;
use crate::symbols::Location;

pub use code::Line;

pub type Lines = Result<Vec<String>, Error>;

impl Console {
    pub(super) fn locate(&self, address: u64) -> Location {
        self.debugger.symbols.locate(&self.view().modules, address)
    }

    /// ` <module!symbol+0x4>`, or nothing outside a module.
    pub(super) fn label(&self, address: u64) -> String {
        let location = self.locate(address);
        location.module.as_ref().map(|_| format!(" <{location}>")).unwrap_or_default()
    }

    pub(super) fn describe_registers(&self, registers: &[Register]) -> Lines {
        let cpu = self.cpu()?;
        let line = |register: &Register| {
            let value = register.get(cpu);
            let meaning = match register.slot {
                Slot::Flags => format!(" [ {} ]", registers::flag_names(cpu.rflags)),
                Slot::General(_) | Slot::InstructionPointer => self.label(value as u64),
                _ => String::new(),
            };
            format!("{:<8} {value:<#18x}{meaning}", register.name).trim_end().into()
        };
        Ok(registers.iter().map(line).collect())
    }

    pub(super) fn describe_threads(&self) -> Vec<String> {
        let line = |(&id, cpu): (&u32, &Cpu)| {
            let marker = if Some(id) == self.thread() { '*' } else { ' ' };
            format!("{marker} {id:<6} {:#x}{}", cpu.rip, self.label(cpu.rip))
        };
        self.view().threads.iter().map(line).collect()
    }

    pub(super) fn describe_modules(&self) -> Vec<String> {
        let line = |module: &Arc<Module>| {
            let origin = if module.built_in { "built in".into() } else { module.path.display().to_string() };
            let moved = module.delta() != 0 && module.preferred_base != 0;
            let moved = if moved { format!(", rebased from {:#x}", module.preferred_base) } else { String::new() };
            format!("{:#x}-{:#x}  {}  ({origin}{moved})", module.base, module.base + module.size, module.name)
        };
        self.view().modules.iter().map(line).collect()
    }

    pub(super) fn describe_story(&self) -> Vec<String> {
        self.debugger.story().iter().map(ToString::to_string).collect()
    }
}
