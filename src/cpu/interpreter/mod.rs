//! The interpreter: the one written statement of what each instruction does.
//!
//! Code is decoded once into blocks of [`Op`]s, each holding a pointer to a handler that was specialised for the
//! instruction's operands. Running a block is a loop of calls. `rip` and the instruction count are set for the whole
//! block in advance, and corrected if it ends early.

mod block;
mod cache;
mod context;
mod flags;
mod integer;
mod op;
mod operand;
mod size;
mod vector;
mod x87;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use block::Block;
use cache::{BlockId, Cache};
use context::Context;
use flags::Flags;
use op::{Handler, Op};

use super::{CodeSpace, Cpu, Exit, Fault, flag};
use crate::memory::{Memory, Tlb};

const MAX_BLOCK_OPS: usize = 64;

/// Executes the instructions of one thread.
pub struct Interpreter {
    code: Arc<CodeSpace>,
    tlb: Box<Tlb>,
    blocks: Cache,
    /// Blocks of one instruction, so that stepping does not decode what it will not run.
    steps: Cache,
    last_step: BlockId,
}

impl Interpreter {
    pub fn new(code: Arc<CodeSpace>) -> Self {
        let epoch = code.memory.code_epoch();
        Self {
            tlb: Box::new(Tlb::new(code.memory.clone())),
            blocks: Cache::new(MAX_BLOCK_OPS, epoch),
            steps: Cache::new(1, epoch),
            last_step: BlockId::default(),
            code,
        }
    }

    /// Executes until `cpu.instructions` reaches `until`, `interrupt` is raised, a stop point is next or an
    /// instruction exits.
    pub fn run(&mut self, cpu: &mut Cpu, until: u64, interrupt: &AtomicBool) -> Exit {
        let code = &*self.code;
        let cx = &mut context(code, &mut self.tlb, cpu, interrupt);
        let (mut last, first_epoch) = (BlockId::default(), code.memory.code_epoch());
        loop {
            if cx.cpu.instructions >= until || code.ends_run_since(first_epoch) {
                return Exit::Budget;
            }
            if interrupt.load(Ordering::Relaxed) {
                return Exit::Interrupted;
            }
            let exit = match self.blocks.next(code, &mut last, cx.cpu.rip) {
                Ok((block, _)) if block.is_stop_point => Some(Exit::StopPoint),
                Ok((block, epoch)) => execute(cx, block, until - cx.cpu.instructions, &code.memory, epoch),
                Err(_) if code.is_stop_point(cx.cpu.rip) => Some(Exit::StopPoint),
                Err(fault) => Some(fault_exit(fault)),
            };
            if let Some(exit) = exit {
                return exit;
            }
        }
    }

    /// Executes one instruction, even at a stop point.
    pub fn step(&mut self, cpu: &mut Cpu) -> Option<Exit> {
        let (code, never) = (&*self.code, AtomicBool::new(false));
        match self.steps.next(code, &mut self.last_step, cpu.rip) {
            Ok((block, epoch)) => {
                execute(&mut context(code, &mut self.tlb, cpu, &never), block, 1, &code.memory, epoch)
            }
            Err(fault) => Some(fault_exit(fault)),
        }
    }
}

fn context<'a>(code: &CodeSpace, tlb: &'a mut Tlb, cpu: &'a mut Cpu, interrupt: &'a AtomicBool) -> Context<'a> {
    Context { flags: Flags::from_bits(cpu.rflags), cpu, tlb, interrupt, deterministic: code.deterministic, exit: None }
}

/// Runs at most `budget` instructions of a block, and fewer if code changes after `epoch`.
#[inline(always)]
fn execute(cx: &mut Context, block: &Block, budget: u64, memory: &Memory, epoch: u64) -> Option<Exit> {
    let tracing = cx.cpu.rflags & flag::TRAP != 0;
    let mut ops = &*block.ops;
    cx.cpu.rip = block.next;
    if tracing || budget < ops.len() as u64 {
        let skipped;
        (ops, skipped) = ops.split_at(if tracing { 1 } else { budget as usize });
        cx.cpu.rip = skipped.first().map_or(block.next, |op| op.instruction.ip());
    }
    cx.cpu.instructions += ops.len() as u64;
    while let [op, rest @ ..] = ops {
        if let Err(fault) = (op.handler)(cx, op) {
            cx.abandon(op, ops.len());
            return Some(fault_exit(fault));
        }
        ops = rest;
        if memory.code_epoch() != epoch
            && let Some(next) = ops.first()
        {
            cx.abandon(next, ops.len());
            return None;
        }
    }
    if cx.exit.is_some() {
        return cx.exit;
    }
    (tracing && !block.delays_trap()).then_some(Exit::Fault(Fault::SingleStep))
}

/// Whether the upper bits of an address all repeat bit 47.
fn is_canonical(address: u64) -> bool {
    (address << 16) as i64 >> 16 == address as i64
}

/// The processor refuses an address that is not canonical before it looks for a page.
#[cold]
fn fault_exit(fault: Fault) -> Exit {
    Exit::Fault(match fault {
        Fault::Page(page) if !is_canonical(page.address) => Fault::Protection,
        other => other,
    })
}
