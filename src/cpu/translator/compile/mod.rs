//! Turning the instructions of one trace into host code.
//!
//! Every guest instruction becomes a sequence that changes nothing of the guest's until its last step that can
//! fault. A fault anywhere in it therefore leaves the state in which the interpreter can start the instruction over.

mod control;
mod counting;
mod encode;
mod operands;
mod stack;
mod strings;
mod verify;

use iced_x86::InstructionInfoFactory;

use super::arena::{Arena, Loan, Mark};
use super::assembler::{Assembler, SCRATCH, frame};
use super::bounds::Bounds;
use super::cache::{Arrival, Cache, Entry, Translation, leave};
use super::classify::{Class, Classifier};
use super::decode::{Decoded, Source};
use super::frame::slot;
use super::gate::{Departure, reason};
use super::pad;
use crate::cpu::CodeSpace;
use crate::memory::Width;

pub use counting::MAX_UNCHECKED;

/// The buffers that are reused from trace to trace.
pub struct Compiler {
    pub assembler: Assembler,
    pub translation: Translation,
    source: Source,
    classifier: Classifier,
    info: InstructionInfoFactory,
    counting: bool,
}

/// What the scratch register is known to hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Scratch {
    #[default]
    Nothing,
    /// A copy of a guest register that lives in the frame.
    Guest(u8),
    Constant(u64),
}

/// What happens after an instruction.
enum Flow {
    Next,
    /// The trace is a loop: go through it a second time, with what the first has shown.
    Repeat,
    End,
}

/// One trace being compiled.
struct Trace<'a> {
    out: &'a mut Assembler,
    translation: &'a mut Translation,
    info: &'a mut InstructionInfoFactory,
    source: &'a Source,
    code: &'a CodeSpace,
    arena: &'a Arena,
    cache: &'a Cache,
    width: Width,
    /// The address of the current instruction.
    at: u64,
    /// Pushes and pops that have not been applied to the stack pointer yet.
    stack_delta: i32,
    scratch: Scratch,
    bounds: Bounds,
    x87_noted: bool,
    /// Whether a second pass could do without a bounds check of the first.
    worth_repeating: bool,
    has_called: bool,
    /// Where the second pass starts, and what it assumes.
    loop_head: Option<(u32, Bounds)>,
    count: Option<counting::Count>,
}

impl Compiler {
    pub fn new(code: &CodeSpace, counting: bool) -> Self {
        Self {
            assembler: Assembler::new(code.memory.window().base() != 0),
            translation: Translation::default(),
            source: Source::default(),
            classifier: Classifier::new(code.memory.width(), code.deterministic),
            info: InstructionInfoFactory::new(),
            counting,
        }
    }

    /// Compiles the trace at `start` for the end of the cache. Fails if there is no instruction to fetch.
    pub fn compile(&mut self, code: &CodeSpace, arena: &Arena, cache: &Cache, start: u64, arrival: Arrival) -> bool {
        self.source.decode(code, &mut self.classifier, start);
        if self.source.instructions.is_empty() {
            return false;
        }
        let Translation { sources, entries, branches, return_pads, marks } = &mut self.translation;
        sources.clear();
        entries.clear();
        branches.clear();
        return_pads.clear();
        marks.clear();
        sources.push(start..self.source.end());
        self.assembler.restart(cache.end);
        Trace {
            out: &mut self.assembler,
            translation: &mut self.translation,
            info: &mut self.info,
            source: &self.source,
            code,
            arena,
            cache,
            width: code.memory.width(),
            at: start,
            stack_delta: 0,
            scratch: Scratch::Nothing,
            bounds: Bounds::default(),
            x87_noted: false,
            worth_repeating: false,
            has_called: false,
            loop_head: None,
            count: self.counting.then(counting::Count::default),
        }
        .compile(arrival);
        true
    }
}

impl Trace<'_> {
    fn compile(mut self, arrival: Arrival) {
        const ALIGNMENT: u32 = 16;
        let stale = self.source.volatile.then(|| self.stale_exit());
        self.out.align(ALIGNMENT);
        self.arrive(arrival);
        if self.code.is_stop_point(self.at) {
            return self.leave(reason::INTERPRET, self.at);
        }
        if let Some(stale) = stale {
            self.verify_bytes(stale);
        }
        let instructions = &self.source.instructions;
        let mut index = 0;
        while let Some(decoded) = instructions.get(index) {
            self.at = decoded.instruction.ip();
            self.before_counted(&instructions[index..]);
            index = match self.instruction(decoded) {
                Flow::Next if self.source.volatile && self.writes_memory(decoded) => instructions.len(),
                Flow::Next => index + 1,
                Flow::Repeat => 0,
                Flow::End => return,
            };
            self.at = decoded.instruction.next_ip();
            self.after_counted(decoded);
        }
        self.go_to(self.at);
    }

    /// Opens an entry at the current guest address, where nothing is known.
    fn arrive(&mut self, arrival: Arrival) {
        if let Some(table) = arrival.table() {
            self.add_entry(arrival);
            pad::emit(self.out, self.at, table);
        }
        if matches!(arrival, Arrival::Call | Arrival::IndirectCall) {
            self.add_entry(Arrival::Call);
            pad::record_return(self.out, SCRATCH);
        }
        self.open_jump_entry();
        self.mark();
        self.check_budget();
    }

    fn open_jump_entry(&mut self) {
        (self.scratch, self.bounds, self.x87_noted) = (Scratch::Nothing, Bounds::default(), false);
        // Volatile code may only be entered where its bytes are compared.
        if !self.source.volatile || self.at == self.source.start && self.translation.marks.is_empty() {
            self.add_entry(Arrival::Jump);
        }
    }

    fn add_entry(&mut self, arrival: Arrival) {
        self.translation.entries.push(Entry { guest: self.at, host: self.out.here(), arrival });
    }

    fn instruction(&mut self, Decoded { instruction, class }: &Decoded) -> Flow {
        let (start, stack_delta, count) = (self.out.here(), self.stack_delta, self.count);
        let entries = self.translation.entries.len();
        let next = |done: Option<()>| done.map(|()| Flow::Next);
        let flow = match class {
            Class::Interpret => None,
            Class::Nop => Some(Flow::Next),
            Class::Integer => next(self.copy(instruction, false)),
            Class::Arithmetic => next(self.copy(instruction, true)),
            Class::X87 => {
                self.note_x87();
                next(self.copy(instruction, true))
            }
            Class::String => next(self.string(instruction)),
            Class::Push => next(self.push(instruction)),
            Class::Pop => next(self.pop(instruction)),
            Class::Leave => next(self.leave_frame()),
            Class::Jump | Class::Branch | Class::CountBranch => Some(self.direct_branch(instruction, *class)),
            Class::Call | Class::IndirectCall => self.call(instruction),
            Class::IndirectJump => self.indirect_jump(instruction),
            Class::Return => Some(self.return_to_caller(instruction)),
            Class::SystemCall | Class::HostCall => Some(self.call_host(instruction, *class)),
        };
        flow.unwrap_or_else(|| {
            self.out.rewind(start);
            self.translation.marks.retain(|mark| mark.host < start);
            self.translation.entries.truncate(entries);
            (self.stack_delta, self.count) = (stack_delta, count);
            self.settle_count(0);
            self.leave(reason::INTERPRET, self.at);
            Flow::End
        })
    }

    /// Records that the current instruction can be started over from here.
    fn mark(&mut self) {
        self.mark_with(Loan::default());
    }

    fn mark_with(&mut self, loan: Loan) {
        let (host, stack_delta) = (self.out.here(), self.stack_delta as i16);
        let marks = &mut self.translation.marks;
        marks.pop_if(|last| last.host == host);
        marks.push(Mark {
            guest: self.at,
            host,
            stack_delta,
            uncharged: self.count.map_or(0, |it| it.uncharged),
            loan,
        });
    }

    fn note_x87(&mut self) {
        if !std::mem::replace(&mut self.x87_noted, true) {
            self.out.op(false, &[0xc6], 0, frame(slot!(x87_used)));
            self.out.raw(&[1]);
        }
    }

    fn leave(&mut self, reason: u32, address: u64) {
        self.apply_stack_delta();
        leave(self.out, Departure::new(reason, address));
    }
}
