//! The commands that people type, in gdb's spelling. Every front end runs them through a [`Console`].

mod breaking;
mod looking;
mod moving;

use super::describe::Lines;
use super::{Debugger, Error, View, refuse};
use crate::cpu::Cpu;
use crate::symbols::printable;

struct Command {
    /// The first is its full name.
    names: &'static [&'static str],
    arguments: &'static str,
    summary: &'static str,
    run: fn(&mut Console, &str) -> Lines,
}

macro_rules! commands {
    ($($($name:literal)|+ $arguments:literal => $run:ident: $summary:literal,)*) => {
        &[$(Command { names: &[$($name),+], arguments: $arguments, summary: $summary, run: Console::$run }),*]
    };
}

const COMMANDS: &[Command] = commands! {
    "next-step" | "ns" "[N]" => next_step: "go to the next step of loading, start-up or exit",
    "until" | "u" "PHASE" => until: "go to a phase, such as entry or main",
    "continue" | "c" | "run" | "r" "" => go_on: "go to the next breakpoint",
    "stepi" | "si" "[N]" => step_instructions: "execute one instruction",
    "nexti" | "ni" "[N]" => next_instructions: "the same, but run through a call",
    "step" | "s" "[N]" => step_lines: "go to another source line",
    "next" | "n" "[N]" => next_lines: "the same, but run through calls",
    "finish" | "fin" "" => finish: "go until this function returns",
    "reverse-stepi" | "rsi" "[N]" => step_back: "go back one instruction",
    "reverse-continue" | "rc" "" => go_back: "go back to the last breakpoint or change",
    "break" | "b" | "catch" "PLACE" => set_breakpoint: "NAME, *ADDRESS, FILE:LINE, syscall [NAME], load [MODULE]",
    "watch" "PLACE" => set_watchpoint: "stop when NAME, __imp_NAME or *ADDRESS changes",
    "delete" | "d" "[N…]" => delete: "remove breakpoints and watchpoints",
    "backtrace" | "bt" | "where" "" => show_backtrace: "list the calls that led here",
    "print" | "p" "[/d] EXPRESSION" => print: "show a value, such as $pc or *(int *)$sp",
    "x" "[/NFU] ADDRESS" => examine: "show memory; F is x d u c s a i, U is b h w g",
    "disassemble" | "disas" "[START[,END]]" => disassemble: "show instructions",
    "list" | "l" "" => list: "show the source",
    "info" | "i" "TOPIC" => info: "registers, modules, mappings, threads, tls and more",
    "translate" "ADDRESS" => translate: "walk the page tables",
    "thread" "ID" => select_thread: "look at another thread",
    "set" "PLACE = VALUE" => assign: "change a register or memory",
    "help" | "h" "" => help: "show this list",
    "quit" | "q" "" => quit: "end the program and leave",
};

pub struct Console {
    pub debugger: Debugger,
    pub has_quit: bool,
    /// The values of `$1`, `$2` and so on.
    pub(super) printed: Vec<u64>,
    /// The thread to look at, with the tick for which that choice holds.
    chosen: Option<(u32, u64)>,
}

impl Console {
    pub fn new(debugger: Debugger) -> Self {
        Self { debugger, has_quit: false, printed: Vec::new(), chosen: None }
    }

    /// Runs one command, and returns what it prints. Names from the guest cannot smuggle control characters into it.
    pub fn execute(&mut self, line: &str) -> Result<Vec<String>, Error> {
        let line = line.trim();
        let (name, arguments) = line.split_at(line.find([' ', '/']).unwrap_or(line.len()));
        let lines = match COMMANDS.iter().find(|command| command.names.contains(&name)) {
            Some(command) => (command.run)(self, arguments.trim())?,
            None if line.is_empty() => Vec::new(),
            None => return refuse(format!("there is no command {name:?}; `help` lists them")),
        };
        Ok(lines.iter().flat_map(|text| text.lines()).map(printable).collect())
    }

    pub fn view(&self) -> &View {
        self.debugger.view()
    }

    pub(super) fn thread(&self) -> Option<u32> {
        let chosen = self.chosen.filter(|&(_, tick)| tick == self.view().time.tick);
        chosen.map(|(thread, _)| thread).or(self.view().thread)
    }

    pub(super) fn cpu(&self) -> Result<&Cpu, Error> {
        let cpu = self.thread().and_then(|thread| self.view().threads.get(&thread));
        cpu.map_or_else(|| refuse("no thread has started yet; `stepi` goes to the first instruction"), Ok)
    }

    fn help(&mut self, _: &str) -> Lines {
        let line = |command: &Command| {
            let alias = command.names.get(1).map(|alias| format!(", {alias}")).unwrap_or_default();
            format!("{:<24} {}", format!("{}{alias} {}", command.names[0], command.arguments), command.summary)
        };
        Ok(COMMANDS.iter().map(line).collect())
    }

    fn quit(&mut self, _: &str) -> Lines {
        self.has_quit = true;
        Ok(Vec::new())
    }
}
