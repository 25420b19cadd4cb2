//! Commands that move through the run, and the report of where they stop.

use super::{Console, Error, Lines, refuse};
use crate::debug::expression::parse_number;
use crate::debug::{Goal, Reason};
use crate::machine::Stop;
use crate::symbols::code::{disassemble, is_call};
use crate::trace::{Phase, crash_report};

type Moved = Result<Reason, Error>;

fn count(text: &str) -> Result<u64, Error> {
    let count = if text.is_empty() { Some(1) } else { parse_number(text).filter(|&count| count > 0) };
    count.map_or_else(|| refuse(format!("{text:?} is not a count")), Ok)
}

fn describe_value(bytes: &Option<Vec<u8>>) -> String {
    let number = |bytes: &Vec<u8>| bytes.iter().rev().fold(0_u64, |value, &byte| value << 8 | u64::from(byte));
    bytes.as_ref().map_or("(not mapped)".into(), |bytes| format!("{:#x}", number(bytes)))
}

impl Console {
    pub(super) fn go_on(&mut self, _: &str) -> Lines {
        self.repeat(1, |console| console.debugger.run(Goal::End))
    }

    pub(super) fn go_back(&mut self, _: &str) -> Lines {
        self.repeat(1, |console| console.debugger.run_back())
    }

    pub(super) fn next_step(&mut self, times: &str) -> Lines {
        self.repeat(count(times)?, |console| console.debugger.run(Goal::NextStep))
    }

    /// A phase that is over is reached by going back.
    pub(super) fn until(&mut self, name: &str) -> Lines {
        let phase: Phase = name.parse().or_else(refuse)?;
        let has_begun = !self.debugger.story().is_empty() && self.view().phase >= phase;
        if has_begun {
            self.debugger.step_back(u64::MAX)?;
        }
        self.repeat(1, |console| console.debugger.run(Goal::Phase(phase)))
    }

    pub(super) fn step_instructions(&mut self, times: &str) -> Lines {
        let goal = self.debugger.steps_ahead(count(times)?);
        self.repeat(1, |console| console.debugger.run(goal))
    }

    pub(super) fn step_back(&mut self, times: &str) -> Lines {
        let count = count(times)?;
        self.repeat(1, |console| console.debugger.step_back(count))
    }

    pub(super) fn next_instructions(&mut self, times: &str) -> Lines {
        self.repeat(count(times)?, |console| console.one_instruction(|_| false))
    }

    pub(super) fn step_lines(&mut self, times: &str) -> Lines {
        self.repeat(count(times)?, |console| console.one_line(true))
    }

    pub(super) fn next_lines(&mut self, times: &str) -> Lines {
        self.repeat(count(times)?, |console| console.one_line(false))
    }

    pub(super) fn finish(&mut self, _: &str) -> Lines {
        let (Some(thread), Some(caller)) = (self.thread(), self.frames()?.into_iter().nth(1)) else {
            return refuse("this is the outermost frame");
        };
        // The frame of a built-in function shows its name, not the place in it that a callback returns to.
        let address = match &caller.location.module {
            Some(module) if module.built_in => {
                self.view().word(caller.stack_pointer.wrapping_sub(self.view().word_size() as u64))?
            }
            _ => caller.location.address,
        };
        let goal = Goal::Return { thread, address, stack_pointer: self.cpu()?.stack_pointer().saturating_add(1) };
        self.repeat(1, |console| console.debugger.run(goal))
    }

    /// Executes one instruction of the thread. If that is a call, `stays` decides whether to stop in the function.
    fn one_instruction(&mut self, stays: impl Fn(&Self) -> bool) -> Moved {
        let Some(thread) = self.thread() else { return self.debugger.run(self.debugger.steps_ahead(1)) };
        let (cpu, is_next) = (self.cpu()?, self.view().is_at_instruction());
        let call = disassemble(&self.view().memory, cpu.rip).filter(|instruction| is_next && is_call(instruction));
        // A call of the very next instruction only fetches its address.
        let call = call.filter(|call| call.near_branch_target() != call.next_ip());
        let back =
            call.map(|call| Goal::Return { thread, address: call.next_ip(), stack_pointer: cpu.stack_pointer() });
        match (self.debugger.run(Goal::Thread(thread))?, back) {
            (Reason::Arrived, Some(back)) if !stays(self) => self.debugger.run(back),
            (reason, _) => Ok(reason),
        }
    }

    /// Stops in code without source too, unless that is a built-in function on its way between callbacks.
    fn one_line(&mut self, into_calls: bool) -> Moved {
        let line = |console: &Self| console.line_at(console.cpu().ok()?.rip);
        let Some(start) = line(self) else { return refuse("there is no source line here; use `nexti` or `finish`") };
        loop {
            let reason = self.one_instruction(|console| into_calls && line(console).is_some())?;
            let in_built_in = self.locate(self.cpu()?.rip).module.is_some_and(|module| module.built_in);
            if reason != Reason::Arrived || line(self).map_or(!in_built_in, |now| now != start) {
                return Ok(reason);
            }
            if self.debugger.is_asked_to_stop() {
                return Ok(Reason::Interrupted);
            }
        }
    }

    fn repeat(&mut self, times: u64, mut one_move: impl FnMut(&mut Self) -> Moved) -> Lines {
        let mut reason = one_move(self)?;
        for _ in 1..times {
            if reason != Reason::Arrived {
                break;
            }
            reason = if self.debugger.is_asked_to_stop() { Reason::Interrupted } else { one_move(self)? };
        }
        Ok([self.describe_reason(&reason), self.describe_place()].concat())
    }

    fn describe_reason(&self, reason: &Reason) -> Vec<String> {
        match reason {
            Reason::Arrived | Reason::End => Vec::new(),
            Reason::Interrupted => vec!["Interrupted.".into()],
            Reason::Beginning => vec!["This is as far back as the record goes.".into()],
            Reason::Breakpoint(number) => {
                let hit = self.debugger.breakpoints().iter().filter(|breakpoint| breakpoint.number == *number);
                hit.map(|breakpoint| format!("Breakpoint {number}, {}", breakpoint.trigger)).collect()
            }
            Reason::Watchpoint { number, address, old, new } => vec![
                format!("Watchpoint {number} at {address:#x}{}", self.label(*address)),
                format!("Old value = {}", describe_value(old)),
                format!("New value = {}", describe_value(new)),
            ],
        }
    }

    /// What has just happened, or the source line and instruction that are next.
    pub(in crate::debug) fn describe_place(&self) -> Vec<String> {
        let view = self.view();
        if let Some(Stop::Crashed(crash)) = view.end() {
            return vec![crash_report(crash, &self.debugger.symbols, Some(view.phase))];
        }
        let mut lines: Vec<_> = view.note.iter().map(ToString::to_string).collect();
        let Some(cpu) = view.cpu().filter(|_| view.is_at_instruction()) else { return lines };
        lines.extend(view.thread.filter(|_| view.threads.len() > 1).map(|thread| format!("[thread {thread}]")));
        if let Some(line) = self.line_at(cpu.rip) {
            let text = line.context(1).and_then(|mut lines| lines.pop()).map(|line| line.text).unwrap_or_default();
            lines.push(format!("{line}  {}", text.trim()).trim_end().into());
        }
        let instruction = self.listing(cpu.rip).next().map(|line| self.describe_instruction(&line));
        lines.push(instruction.unwrap_or_else(|| format!("=> {:#x}:  (no instruction)", cpu.rip)));
        lines
    }
}
