//! Commands that set and remove breakpoints.

use super::{Console, Error, Lines, refuse};
use crate::debug::expression::Value;
use crate::debug::{Breakpoint, Trigger};

impl Console {
    fn trigger(&self, place: &str) -> Result<Trigger, Error> {
        let (kind, name) = place.split_once(' ').map_or((place, None), |(kind, name)| (kind, Some(name.trim().into())));
        let line = place.rsplit_once(':').and_then(|(file, line)| Some((file.into(), line.parse().ok()?)));
        Ok(match (kind, line) {
            ("", _) => Trigger::Address(self.cpu()?.rip),
            ("syscall", _) => Trigger::SystemCall(name),
            ("load", _) => Trigger::Load(name),
            (_, Some((file, line))) => Trigger::Line { file, line },
            _ if place.starts_with(['*', '$']) || place.starts_with("0x") => {
                Trigger::Address(self.address(place.strip_prefix('*').unwrap_or(place))?)
            }
            _ => Trigger::symbol(place),
        })
    }

    pub(super) fn describe_breakpoint(&self, Breakpoint { number, trigger }: &Breakpoint) -> String {
        let addresses = trigger.addresses(&self.debugger.symbols, &self.view().modules);
        let places: Vec<_> = addresses.iter().map(|&address| format!("{address:#x}{}", self.label(address))).collect();
        match trigger {
            Trigger::Watch { .. } => format!("Watchpoint {number} on {trigger}"),
            Trigger::SystemCall(_) | Trigger::Load(_) => format!("Breakpoint {number} at {trigger}"),
            _ if places.is_empty() => format!("Breakpoint {number} at {trigger}, pending until a module has it"),
            _ => format!("Breakpoint {number} at {}", places.join(", ")),
        }
    }

    fn add(&mut self, trigger: Trigger) -> Lines {
        let number = self.debugger.add_breakpoint(trigger.clone());
        Ok(vec![self.describe_breakpoint(&Breakpoint { number, trigger })])
    }

    pub(super) fn set_breakpoint(&mut self, place: &str) -> Lines {
        self.add(self.trigger(place)?)
    }

    pub(super) fn set_watchpoint(&mut self, place: &str) -> Lines {
        let (address, len) = match self.evaluate(place.strip_prefix("-l ").unwrap_or(place))? {
            Value::Memory { address, size } | Value::Variable { address, size } => (address, size),
            Value::Pointer(address, size) => (address, size),
            Value::Number(address) => (address, self.view().word_size()),
            Value::Register(_) => return refuse("only memory can be watched"),
        };
        self.add(Trigger::Watch { address, len })
    }

    pub(super) fn delete(&mut self, numbers: &str) -> Lines {
        if numbers.is_empty() {
            let all: Vec<_> = self.debugger.breakpoints().iter().map(|breakpoint| breakpoint.number).collect();
            all.into_iter().for_each(|number| _ = self.debugger.remove_breakpoint(number));
        }
        for number in numbers.split_whitespace() {
            if !number.parse().is_ok_and(|number| self.debugger.remove_breakpoint(number)) {
                return refuse(format!("there is no breakpoint {number}"));
            }
        }
        Ok(Vec::new())
    }
}
