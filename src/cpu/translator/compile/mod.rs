//! Turning the instructions of one trace into host code.
//!
//! Every guest instruction becomes a sequence that changes nothing of the guest's until its last step that can
//! fault. A fault anywhere in it therefore leaves the state in which the interpreter can start the instruction over.

mod control;
mod counting;
mod encode;
mod joins;
mod operands;
mod stack;
mod strings;
mod verify;

use super::arena::{Arena, Loan, Mark};
use super::assembler::{Address, Assembler, GUEST_STACK, RSP, SCRATCH, frame};
use super::bounds::Bounds;
use super::cache::{Arrival, Cache, Entry, Translation, leave};
use super::decode::Source;
use super::form::Class;
use super::frame::slot;
use super::gate::{Departure, reason};
use super::instruction::Instruction;
use super::pad;
use crate::cpu::CodeSpace;
use crate::memory::Width;

pub use counting::MAX_UNCHECKED;

/// The buffers that are reused from trace to trace.
pub struct Compiler {
    pub assembler: Assembler,
    pub translation: Translation,
    source: Source,
    forwards: Vec<joins::Forward>,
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
    forwards: &'a mut Vec<joins::Forward>,
    /// The nearest target among them.
    next_join: u64,
    source: &'a Source,
    code: &'a CodeSpace,
    arena: &'a Arena,
    cache: &'a Cache,
    width: Width,
    /// Whether guest addresses are relative to GS.
    segmented: bool,
    /// The latest jump to where unexpected returns go, which a pad nearby can share.
    unexpected_return: Option<u32>,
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
            assembler: Assembler::new(),
            translation: Translation::default(),
            source: Source::new(code),
            forwards: Vec::new(),
            counting,
        }
    }

    /// Compiles the trace at `start` for the end of the cache. Fails if there is no instruction to fetch.
    pub fn compile(&mut self, code: &CodeSpace, arena: &Arena, cache: &Cache, start: u64, arrival: Arrival) -> bool {
        self.source.decode(code, start);
        if self.source.instructions.is_empty() {
            return false;
        }
        let Translation { sources, entries, branches, return_pads, marks } = &mut self.translation;
        sources.clear();
        entries.clear();
        branches.clear();
        return_pads.clear();
        marks.clear();
        self.forwards.clear();
        sources.push(start..self.source.end());
        self.assembler.restart(cache.end);
        Trace {
            out: &mut self.assembler,
            translation: &mut self.translation,
            forwards: &mut self.forwards,
            next_join: u64::MAX,
            source: &self.source,
            code,
            arena,
            cache,
            width: code.memory.width(),
            segmented: code.memory.window().base() != 0,
            unexpected_return: None,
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
        let calls = self.source.instructions.iter().any(|it| matches!(it.class, Class::Call | Class::IndirectCall));
        let jumps_before = u32::from(calls) + u32::from(arrival.table().is_some());
        self.out.align(ALIGNMENT, jumps_before * pad::JUMP_SIZE);
        self.unexpected_return = calls.then(|| pad::unexpected_return(self.out));
        let body = self.arrive(arrival);
        self.compile_body(stale);
        if arrival.is_call() {
            self.at = self.source.start;
            self.add_entry(Arrival::Resumed);
            self.out.lea(self.width.is_64(), GUEST_STACK, Address::at(GUEST_STACK, self.word()));
            self.out.fixed_jump(body);
        }
    }

    fn compile_body(&mut self, stale: Option<u32>) {
        if self.code.is_stop_point(self.at) {
            return self.leave(reason::INTERPRET, self.at);
        }
        if let Some(stale) = stale {
            self.apply_stack_delta();
            self.verify_bytes(stale);
        }
        let instructions = &self.source.instructions;
        let mut index = 0;
        while let Some(instruction) = instructions.get(index) {
            if self.at >= self.next_join {
                self.join(true);
            }
            self.before_counted(&instructions[index..]);
            // A store may have changed the instructions after it.
            let unverified = self.source.volatile && instruction.form.stores && !instruction.class.ends_block();
            index = match self.instruction(instruction) {
                Flow::Next if unverified => instructions.len(),
                Flow::Next => index + 1,
                Flow::Repeat => {
                    index = 0;
                    continue;
                }
                Flow::End => {
                    let Some(next) = self.resume() else { return };
                    index = next;
                    continue;
                }
            };
            self.at = instruction.next_ip();
            self.after_counted(instruction);
        }
        self.go_to(self.at);
    }

    /// Opens an entry at the current guest address, and returns where its instructions begin.
    fn arrive(&mut self, arrival: Arrival) -> u32 {
        if let Some(table) = arrival.table() {
            let miss = pad::unexpected_return(self.out);
            self.add_entry(arrival);
            pad::emit(self.out, self.width, self.at, table, Some(miss));
        }
        if arrival.is_call() {
            self.add_entry(Arrival::Call);
            pad::record_return(self.out, SCRATCH, self.width);
            self.stack_delta = -self.word();
            self.bounds.learn(Address::at(RSP, 0));
        } else {
            self.open_jump_entry();
        }
        let body = self.out.here();
        self.mark();
        self.check_budget();
        body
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

    fn instruction(&mut self, instruction: &Instruction) -> Flow {
        let (start, stack_delta, count) = (self.out.here(), self.stack_delta, self.count);
        let (entries, class) = (self.translation.entries.len(), instruction.class);
        let next = |done: Option<()>| done.map(|()| Flow::Next);
        let flow = match class {
            Class::Interpret => None,
            Class::Nop => Some(Flow::Next),
            Class::Integer | Class::Arithmetic | Class::X87 => {
                if class == Class::X87 {
                    self.note_x87();
                }
                next(self.copy(instruction))
            }
            Class::Strings => {
                self.string(instruction);
                Some(Flow::Next)
            }
            Class::Push => next(self.push(instruction)),
            Class::Pop => next(self.pop(instruction)),
            Class::Leave => next(self.leave_frame()),
            Class::Jump | Class::Branch | Class::CountBranch => Some(self.direct_branch(instruction)),
            Class::Call | Class::IndirectCall => self.call(instruction),
            Class::IndirectJump => self.indirect_jump(instruction),
            Class::Return => Some(self.return_to_caller(instruction)),
            Class::SystemCall | Class::HostCall => Some(self.call_host(instruction)),
        };
        flow.unwrap_or_else(|| {
            self.out.rewind(start);
            self.translation.marks.retain(|mark| u32::from(mark.host) < start - self.cache.end);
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

    #[inline(always)]
    fn mark_with(&mut self, loan: Loan) {
        let host = (self.out.here() - self.cache.end) as u16;
        let marks = &mut self.translation.marks;
        marks.truncate(marks.len() - usize::from(marks.last().is_some_and(|last| last.host == host)));
        marks.push(Mark {
            guest: (self.at - self.source.start) as u16,
            host,
            stack_delta: self.stack_delta as i16,
            uncharged: self.count.map_or(0, |it| it.uncharged),
            loan,
        });
    }

    fn note_x87(&mut self) {
        if !std::mem::replace(&mut self.x87_noted, true) {
            self.out.op(false, 0xc6, 0, frame(slot!(x87_used)));
            self.out.raw(&[1]);
        }
    }

    fn leave(&mut self, reason: u32, address: u64) {
        self.apply_stack_delta();
        leave(self.out, Departure::new(reason, address));
    }
}
