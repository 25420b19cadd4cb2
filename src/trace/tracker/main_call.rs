//! Recognising `main` by its arguments.
//!
//! On Linux, `main` is what the entry point passes to the C library along with `argc` and `argv`. On Windows it is
//! the function that the runtime calls with the command line: split into `argv`, or whole after the image's base.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};
use object::elf;

use super::points::Point;
use super::walk::{Goal, Transfer};
use super::{Here, Watch, unpacker};
use crate::image::Image;
use crate::loader::pe::layout::ProcessParameters;
use crate::memory::Ptr;
use crate::symbols::code::{Peek, call_before, disassemble, fixed_address, instructions};
use crate::symbols::go::is_go;
use crate::trace::Phase;
use crate::trace::record::{Hex, Record};

/// In characters, as is every limit on a string here.
const LONGEST_COMMAND_LINE: u64 = 32768;
const SHOWN_ARGUMENTS: u64 = 32;
const SHOWN_LENGTH: u64 = 200;
/// `SW_FORCEMINIMIZE`.
const LAST_SHOW_COMMAND: u32 = 11;
/// MinGW's adapter from `main` to `WinMain` is shorter than this, in instructions.
const LONGEST_ADAPTER: usize = 120;
/// A static position-independent program first relocates itself, at about an instruction for each byte of its table.
const RELOCATION_TABLE_SIZES: [elf::DynamicTag; 2] = [elf::DT_RELASZ, elf::DT_RELSZ];
const STEPS_PER_TABLE_BYTE: u64 = 2;

/// What the search starts from, and how far it has come.
#[derive(Default)]
pub(super) struct Start {
    /// A Windows process's `RTL_USER_PROCESS_PARAMETERS`.
    pub parameters: u64,
    /// A Linux process's first stack pointer, at `argc`.
    pub stack_pointer: u64,
    command_line: Vec<u16>,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Idle,
    Searching,
    /// Within a `main` that only exists to call `WinMain`, and that returns to this address.
    InAdapter {
        returns_to: u64,
    },
    Found {
        signature: Signature,
        returns_to: Option<u64>,
    },
    NotFound,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Signature {
    /// With the size of a character.
    Main(u64),
    WinMain(u64),
    Go,
}

impl Signature {
    fn name(self) -> &'static str {
        match self {
            Self::Main(1) => "main",
            Self::Main(_) => "wmain",
            Self::WinMain(1) => "WinMain",
            Self::WinMain(_) => "wWinMain",
            Self::Go => "main.main",
        }
    }
}

/// Incremental linking sends every call through a table of jumps.
pub(super) fn behind_link_thunk(peek: Peek, address: u64) -> u64 {
    const JUMP: Option<u64> = Some(0xe9);
    const LENGTH: u64 = 5;
    let is_jump = |address| peek.number(address, 1) == JUMP;
    let in_table = is_jump(address) && (is_jump(address.wrapping_add(LENGTH)) || is_jump(address.wrapping_sub(LENGTH)));
    in_table.then(|| disassemble(peek.0, address)).flatten().map_or(address, |jump| jump.near_branch_target())
}

impl Watch<'_> {
    /// The thread is at the entry point.
    pub(super) fn look_for_main(&mut self, here: Here) {
        let Some(program) = self.process.program.clone() else { return };
        self.process.start.state = State::Searching;
        if is_go(&program) {
            return match self.symbols.address_of(&program, Signature::Go.name()) {
                Some(main) => self.expect_main(main, Signature::Go, None),
                None => self.give_up_on_main("this Go program is stripped, and older than Go 1.18"),
            };
        }
        let extra_steps = match &program.image {
            Image::Pe(_) => {
                self.process.start.command_line = self.command_line().unwrap_or_default();
                0
            }
            Image::Elf(elf) => {
                let size =
                    elf.dynamic().and_then(|it| RELOCATION_TABLE_SIZES.into_iter().find_map(|tag| it.value(tag)));
                size.unwrap_or(0).min(elf.data().len() as u64) * STEPS_PER_TABLE_BYTE
            }
        };
        if unpacker::is_packed(&program) {
            self.wait_for_unpacker()
        } else {
            self.begin_walk(here, Goal::Main, extra_steps)
        }
    }

    fn command_line(&self) -> Option<Vec<u16>> {
        let field = ProcessParameters::command_line(Ptr::new(self.process.start.parameters), self.machine.width());
        self.peek.string(field.read(self.peek.0).ok()?.buffer.address(), 2, LONGEST_COMMAND_LINE)
    }

    pub(super) fn check_for_main(&mut self, transfer: Transfer, here: Here) {
        let (address, arguments) = (here.cpu.rip, self.arguments(here.cpu));
        match self.process.start.state {
            State::Searching if !self.is_windows() => self.check_for_start_main(arguments, here),
            _ if !self.in_program(address) || self.is_listed(address) => {}
            State::Searching if transfer != Transfer::Jump || self.is_tail_call(here) => {
                match self.as_main(arguments).or_else(|| self.as_win_main(arguments)) {
                    Some(Signature::Main(_)) if self.is_adapter(address) => {
                        let returns_to = self.peek.word(here.cpu.stack_pointer()).unwrap_or(0);
                        self.process.start.state = State::InAdapter { returns_to };
                    }
                    Some(signature) => self.expect_main(address, signature, None),
                    None => {}
                }
            }
            State::InAdapter { returns_to } => {
                if let Some(signature) = self.as_win_main(arguments) {
                    self.expect_main(address, signature, Some(returns_to));
                }
            }
            _ => {}
        }
    }

    /// Whether a jump has left a return address on top of the stack, as a call would have.
    fn is_tail_call(&self, here: Here) -> bool {
        self.peek.word(here.cpu.stack_pointer()).is_some_and(|top| call_before(self.peek.0, top).is_some())
    }

    /// `__libc_start_main(main, argc, argv, …)`.
    fn check_for_start_main(&mut self, [main, count, vector, _]: [u64; 4], here: Here) {
        let top = self.process.start.stack_pointer;
        if vector == top + self.word_size()
            && self.peek.word(top) == Some(count & 0xffff_ffff)
            && self.peek.is_code(main)
        {
            self.enter(Phase::CrtInit, here.cpu.rip);
            self.expect_main(self.behind_start_wrapper(main), Signature::Main(1), None);
        }
    }

    /// Some builds of glibc for i386 pass a jump to `main`, which lies right behind `_start`.
    fn behind_start_wrapper(&self, main: u64) -> u64 {
        const START_SIZE: u64 = 64;
        let entry = self.process.program.as_ref().and_then(|program| program.entry).unwrap_or(0);
        let follows_halt = main.wrapping_sub(entry) < START_SIZE && !self.machine.width().is_64();
        let first = instructions(self.peek.0, main).find(|it| it.mnemonic() != Mnemonic::Endbr32);
        first.filter(|it| follows_halt && it.is_jmp_short_or_near()).map_or(main, |jump| jump.near_branch_target())
    }

    /// `(argc, argv, …)`, where `argv[0]` is how the command line begins.
    fn as_main(&self, [count, vector, ..]: [u64; 4]) -> Option<Signature> {
        const COMPARED: u64 = 8;
        let count = u64::from(count as u32);
        ((1..LONGEST_COMMAND_LINE).contains(&count) && self.peek.element(vector, count)? == 0).then_some(())?;
        let (name, last) = (self.peek.word(vector)?, self.peek.element(vector, count - 1)?);
        self.peek.number(last, 1)?;
        // Other characters depend on the code page.
        let line = self.process.start.command_line.iter().copied().filter(|&unit| unit != u16::from(b'"'));
        let plain =
            line.take(COMPARED as usize).take_while(|&unit| u8::try_from(unit).is_ok_and(|it| it.is_ascii_graphic()));
        let expected: Vec<_> = plain.collect();
        let matches = |text: Vec<u16>| !text.is_empty() && text.starts_with(&expected);
        // A wide string's first character is a narrow string too.
        [2, 1]
            .into_iter()
            .find(|&unit| self.peek.string(name, unit, COMPARED).is_some_and(matches))
            .map(Signature::Main)
    }

    /// `(base, NULL, tail, show)`, where `tail` ends as the command line does, or is empty and lies at its end.
    fn as_win_main(&self, [instance, previous, tail, show]: [u64; 4]) -> Option<Signature> {
        (instance == self.process.program.as_ref()?.base && previous == 0 && show as u32 <= LAST_SHOW_COMMAND)
            .then_some(())?;
        let expected = u64::from(*self.process.start.command_line.last()?);
        [2, 1].into_iter().find_map(|unit| {
            let length = self.peek.string(tail, unit, LONGEST_COMMAND_LINE)?.len() as u64;
            let last = self.peek.number(tail.wrapping_add(length * unit).wrapping_sub(unit), unit)?;
            (last == expected || (unit == 1 && expected >= 0x80 && last != 0)).then_some(Signature::WinMain(unit))
        })
    }

    /// Whether this is MinGW's `main` for a program that has `WinMain` instead: it is short, fetches the image's
    /// base, and ends with the one call or jump that passes it on.
    fn is_adapter(&self, address: u64) -> bool {
        let base = self.process.program.as_ref().map(|program| program.base);
        let is_base =
            |value| std::iter::successors(Some(value), |&it| self.peek.word(it)).take(3).any(|it| Some(it) == base);
        let leaves = |it: &Instruction| {
            let far = it.near_branch_target().wrapping_sub(address) > 4 * LONGEST_ADAPTER as u64;
            it.flow_control() == FlowControl::Return || (it.is_jmp_short_or_near() && far)
        };
        let mut body: Vec<_> = instructions(self.peek.0, address).take(LONGEST_ADAPTER).collect();
        let Some(last) = body.iter().position(leaves).filter(|_| self.process.evidence.gnu_lists) else { return false };
        body.truncate(last + 1);
        let Some(fetch) = body.iter().rposition(|it| constants(it).any(is_base)) else { return false };
        let mut exits = body[fetch..].iter().filter(|it| it.is_call_near() || it.is_jmp_short_or_near());
        // A program's own `main` would more likely hand its base to the system, through an import's thunk.
        let is_own = |target| disassemble(self.peek.0, target).is_some_and(|it| !it.is_jmp_near_indirect());
        exits.next_back().is_some_and(|exit| is_own(exit.near_branch_target()))
    }

    fn expect_main(&mut self, address: u64, signature: Signature, returns_to: Option<u64>) {
        self.process.start.state = State::Found { signature, returns_to };
        self.set_point(address, Point::Main);
    }

    pub(super) fn main_reached(&mut self, here: Here) {
        let State::Found { signature, returns_to } = self.process.start.state else { return };
        let address = here.cpu.rip;
        self.end_walks(here.thread);
        self.records.push(self.runtime(Some(signature.name())));
        self.enter(Phase::Main, address);
        let arguments = self.describe_arguments(signature, self.arguments(here.cpu));
        self.records.push(Record::MainCalled { function: signature.name().into(), address: Hex(address), arguments });
        if signature != Signature::Go {
            self.expect_exit(returns_to.or_else(|| self.peek.word(here.cpu.stack_pointer())).unwrap_or(0));
            self.expect_rust_main(address);
        }
    }

    /// The `main` that rustc generates only passes the program's own to the Rust runtime.
    fn expect_rust_main(&mut self, main: u64) {
        const LENGTH: usize = 16;
        let Some(module) = self.machine.module_at(main) else { return };
        let code = instructions(self.peek.0, main).take(LENGTH).take_while(|it| it.mnemonic() != Mnemonic::Ret);
        let named = |address| Some((address, self.symbols.name_at(&module, address)?));
        let mut functions = code.flat_map(|it| constants(&it)).filter(|&it| module.contains(it)).filter_map(named);
        let found = functions.find(|(_, name)| name.ends_with("::main"));
        drop(functions);
        found.into_iter().for_each(|(address, name)| self.set_point(address, Point::LanguageMain(name)));
    }

    fn describe_arguments(&self, signature: Signature, [first, second, third, fourth]: [u64; 4]) -> Vec<String> {
        let text = |address, unit| {
            let units = self.peek.string(address, unit, SHOWN_LENGTH).unwrap_or_default();
            let narrow = || String::from_utf8_lossy(&units.iter().map(|&it| it as u8).collect::<Vec<_>>()).into_owned();
            format!("\"{}\"", if unit == 1 { narrow() } else { String::from_utf16_lossy(&units) })
        };
        match signature {
            Signature::Main(unit) => {
                let count = u64::from(first as u32);
                let shown = (0..count.min(SHOWN_ARGUMENTS)).filter_map(|index| self.peek.element(second, index));
                let more = (count > SHOWN_ARGUMENTS).then(|| "…".to_owned());
                let vector: Vec<_> = shown.map(|argument| text(argument, unit)).chain(more).collect();
                vec![count.to_string(), format!("[{}]", vector.join(", "))]
            }
            Signature::WinMain(unit) => {
                vec![Hex(first).to_string(), "NULL".into(), text(third, unit), (fourth as u32).to_string()]
            }
            Signature::Go => Vec::new(),
        }
    }

    /// The walk has used up its steps. A symbol may still say where `main` is.
    pub(super) fn main_out_of_reach(&mut self) {
        let (State::Searching, Some(program)) = (self.process.start.state, self.process.program.clone()) else {
            return;
        };
        let signatures = [Signature::WinMain(2), Signature::WinMain(1), Signature::Main(2), Signature::Main(1)];
        match signatures.into_iter().find_map(|it| Some((self.symbols.address_of(&program, it.name())?, it))) {
            Some((address, signature)) => self.expect_main(address, signature, None),
            None => self.give_up_on_main("the start-up code called nothing with the program's arguments"),
        }
    }

    pub(super) fn give_up_on_main(&mut self, reason: &'static str) {
        if let State::Searching | State::InAdapter { .. } = self.process.start.state {
            self.process.start.state = State::NotFound;
            self.records.push(self.runtime(None));
            self.records.push(Record::NotIdentified { what: "main", reason });
        }
    }
}

/// The numbers in an instruction that may be addresses.
fn constants(instruction: &Instruction) -> impl Iterator<Item = u64> + use<> {
    let immediate = instruction
        .op_kinds()
        .position(|kind| matches!(kind, OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64));
    immediate.map(|operand| instruction.immediate(operand as u32)).into_iter().chain(fixed_address(instruction))
}
