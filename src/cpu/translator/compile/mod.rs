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
use super::decode::{Decoder, Source};
use super::form::Class;
use super::frame::{WINDOW_BITS, slot};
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
    decoder: Decoder,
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
            decoder: Decoder::default(),
            forwards: Vec::new(),
            counting,
        }
    }

    /// Compiles the trace at `start` for the end of the cache. Fails if there is no instruction to fetch.
    pub fn compile(&mut self, code: &CodeSpace, arena: &Arena, cache: &Cache, start: u64, arrival: Arrival) -> bool {
        if self.decoder.start(&mut self.source, code, start).is_none() {
            return false;
        }
        // Both have to know what lies ahead.
        if self.counting || self.source.volatile {
            self.decoder.finish(&self.source);
        }
        let Translation { sources, entries, branches, return_pads, marks } = &mut self.translation;
        sources.clear();
        entries.clear();
        branches.clear();
        return_pads.clear();
        marks.clear();
        self.forwards.clear();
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
        .compile(&mut self.decoder, arrival);
        self.translation.sources.insert(0, start..self.decoder.end(&self.source));
        true
    }
}

impl Trace<'_> {
    fn compile(mut self, decoder: &mut Decoder, arrival: Arrival) {
        const ALIGNMENT: u32 = 16;
        let stale = self.source.volatile.then(|| self.stale_exit());
        self.out.align(ALIGNMENT, (1 + u32::from(arrival.table().is_some())) * pad::JUMP_SIZE);
        self.unexpected_return = Some(pad::unexpected_return(self.out));
        let body = self.arrive(arrival);
        self.compile_body(decoder, stale);
        if arrival.is_call() {
            self.at = self.source.start;
            self.add_entry(Arrival::Resumed);
            self.out.lea(self.width.is_64(), GUEST_STACK, Address::at(GUEST_STACK, self.word()));
            self.out.fixed_jump(body);
        }
    }

    fn compile_body(&mut self, decoder: &mut Decoder, stale: Option<u32>) {
        if self.source.is_stop_point {
            return self.leave(reason::INTERPRET, self.at);
        }
        if let Some(stale) = stale {
            self.apply_stack_delta();
            self.verify_bytes(self.source.bytes_before(decoder.end(self.source)), stale);
        }
        let mut index = 0;
        loop {
            decoder.advance(self.source);
            let instructions = &decoder.instructions;
            let Some(instruction) = instructions.get(index) else { return self.go_to(self.at) };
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
                    let Some(next) = self.resume(instructions) else { return };
                    index = next;
                    continue;
                }
            };
            self.at = instruction.next_ip();
            self.after_counted(instruction);
        }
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

    #[inline(always)]
    fn instruction(&mut self, instruction: &Instruction) -> Flow {
        let (start, stack_delta, count) = (self.out.here(), self.stack_delta, self.count);
        let entries = self.translation.entries.len();
        if let Some(flow) = self.rewrite(instruction) {
            return flow;
        }
        std::hint::cold_path();
        self.out.move_to(start);
        self.translation.marks.retain(|mark| u32::from(mark.host) < start - self.cache.end);
        self.translation.entries.truncate(entries);
        (self.stack_delta, self.count) = (stack_delta, count);
        self.settle_count(0);
        self.leave(reason::INTERPRET, self.at);
        Flow::End
    }

    /// `None` leaves the instruction to the interpreter.
    #[inline(always)]
    fn rewrite(&mut self, instruction: &Instruction) -> Option<Flow> {
        match instruction.class {
            Class::Interpret => return None,
            Class::Nop => {}
            Class::Integer | Class::Arithmetic | Class::X87 => self.copy(instruction)?,
            Class::Strings => self.string(instruction),
            Class::Push => self.push(instruction)?,
            Class::Pop => self.pop(instruction)?,
            Class::Leave => self.leave_frame()?,
            Class::Jump | Class::Branch | Class::CountBranch | Class::Call
                if instruction.target() >> WINDOW_BITS != 0 =>
            {
                return None;
            }
            Class::Jump | Class::Branch | Class::CountBranch => return Some(self.direct_branch(instruction)),
            Class::Call | Class::IndirectCall => return self.call(instruction),
            Class::IndirectJump => return self.indirect_jump(instruction),
            Class::Return => return Some(self.return_to_caller(instruction)),
            Class::SystemCall | Class::HostCall => return Some(self.call_host(instruction)),
        }
        Some(Flow::Next)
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
