//! One thread's loop around translated code.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use super::arena::Table;
use super::cache::Arrival;
use super::compile::MAX_UNCHECKED;
use super::frame::{FrameMemory, SAMPLE_PERIOD, WINDOW_BITS};
use super::gate::{self, Departure, reason};
use super::recover::{self, ATTACHED, Attachment};
use super::{Runner, Translator, pad};
use crate::cpu::interpreter::Interpreter;
use crate::cpu::{Cpu, Exit, X87, flag, fpu_image, reg};
use crate::host::{Interrupt, signals};

pub struct Dispatcher {
    translator: Arc<Translator>,
    runner: Arc<Runner>,
    frame: FrameMemory,
    /// The translator's generation and the memory's code epoch when this thread last held the workshop.
    generation: u64,
    epoch: u64,
    /// The cache's count of resets then, after which the table of returns points at nothing.
    resets: Option<u64>,
    /// What the host's x87 unit holds, if that is known.
    loaded_x87: Option<X87>,
}

/// What the loop does next.
enum Next {
    /// Look the instruction pointer up.
    Dispatch,
    Enter(usize),
    Exit(Exit),
}

impl Dispatcher {
    pub fn new(translator: Arc<Translator>, interrupt: Arc<Interrupt>) -> io::Result<Self> {
        let frame = FrameMemory::new()?;
        // SAFETY: nothing else has the frame yet.
        let fields = unsafe { &mut *frame.get() };
        (fields.exit_gate, fields.probe) = (gate::exit(), pad::table_base(&translator.arena));
        fields.until_sample = SAMPLE_PERIOD;
        let runner = Arc::new(Runner { running: AtomicBool::new(false), interrupt });
        translator.runners.lock().push(runner.clone());
        Ok(Self { translator, runner, frame, generation: u64::MAX, epoch: 0, resets: None, loaded_x87: None })
    }

    /// For the child of a fork.
    pub fn forget_other_threads(&self) {
        *self.translator.runners.lock() = vec![self.runner.clone()];
    }

    /// Inlined for the sake of the return predictor: see `gate`.
    #[inline(always)]
    pub fn run(&mut self, cpu: &mut Cpu, until: u64, interpreter: &mut Interpreter) -> Exit {
        if ATTACHED.get().is_none_or(|attached| attached.frame != self.frame.get()) {
            self.attach();
        }
        let mut next = Next::Dispatch;
        loop {
            let entry = match next {
                Next::Dispatch => None,
                Next::Enter(entry) => Some(entry),
                Next::Exit(exit) => return exit,
            };
            let Some(departure) = self.enter(cpu, until, entry) else {
                next = self.make_ready(cpu, until, interpreter);
                continue;
            };
            cpu.rip = departure.address();
            next = match departure.reason() {
                reason::HOST_CALL => return Exit::HostCall(self.argument() as u32),
                reason::SYSTEM_CALL => {
                    (cpu.gpr[reg::RCX], cpu.gpr[reg::R11]) = (cpu.rip, cpu.rflags);
                    return Exit::SystemCall;
                }
                _ => self.resolve(departure, cpu, until, interpreter),
            };
        }
    }

    #[inline(always)]
    fn argument(&self) -> u64 {
        // SAFETY: translated code is not running on this thread.
        unsafe { (*self.frame.get()).argument }
    }

    /// Whether translated code can stand for this state, and run a trace within the limit.
    #[inline(always)]
    fn suits(&self, cpu: &Cpu, until: u64) -> bool {
        (cpu.rip | cpu.stack_pointer() | cpu.fs_base | cpu.gs_base) >> WINDOW_BITS == 0
            && cpu.rflags & flag::TRAP == 0
            && (!self.translator.counting || until.saturating_sub(cpu.instructions) > MAX_UNCHECKED)
    }

    /// Runs translated code, unless something has to be seen to first.
    #[inline(always)]
    fn enter(&mut self, cpu: &mut Cpu, until: u64, entry: Option<usize>) -> Option<Departure> {
        let (translator, frame) = (&*self.translator, self.frame.get());
        // SAFETY: the frame is this thread's. From here on, a signal is noticed by the gate.
        unsafe { (&raw mut (*frame).kicked).write_volatile(0) };
        self.runner.running.store(true, Release);
        translator.barrier.light();
        if translator.generation.load(SeqCst) != self.generation
            || translator.code.memory.code_epoch() != self.epoch
            || self.runner.interrupt.is_raised()
            || !self.suits(cpu, until)
        {
            self.runner.running.store(false, Release);
            return None;
        }
        if self.loaded_x87.as_ref() != Some(&cpu.x87) {
            gate::load_x87(&cpu.x87);
            self.loaded_x87 = Some(cpu.x87);
        }
        // The budget is checked like an address, so it has to be as small as one.
        let budget =
            until.wrapping_sub(cpu.instructions).wrapping_sub(MAX_UNCHECKED).min(1 << (WINDOW_BITS - 1)) as i64;
        // SAFETY: the entry belongs to this generation, which lasts while `running` is set, and the state suits.
        let departure = unsafe {
            (*frame).entry = entry.unwrap_or_else(|| translator.arena.bucket(Table::Jumps, cpu.rip).load(Acquire));
            ((*frame).fs_base, (*frame).gs_base, (*frame).budget) = (cpu.fs_base, cpu.gs_base, budget);
            let departure = gate::enter(frame, cpu);
            cpu.instructions += (budget - (*frame).budget) as u64;
            if std::mem::take(&mut (*frame).x87_used) != 0 {
                cpu.x87 = gate::read_x87();
                self.loaded_x87 = Some(cpu.x87);
            }
            departure
        };
        cpu.mxcsr &= fpu_image::MXCSR_MASK;
        self.runner.running.store(false, Release);
        Some(departure)
    }

    #[cold]
    fn attach(&mut self) {
        const ARCH_SET_GS: libc::c_int = 0x1001;
        let memory = &self.translator.code.memory;
        let (arena, window_base) = (&raw const self.translator.arena, memory.window().base());
        let gs_base = if window_base == 0 { gate::ANCHOR } else { window_base as u64 };
        // SAFETY: neither Rust nor the C library uses GS.
        unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SET_GS, gs_base) };
        ATTACHED.set(Some(Attachment { frame: self.frame.get(), arena, window_base, width: memory.width() }));
        signals::set_claim(recover::claim);
        self.loaded_x87 = None;
    }

    #[cold]
    fn make_ready(&mut self, cpu: &mut Cpu, until: u64, interpreter: &mut Interpreter) -> Next {
        if self.runner.interrupt.is_raised() {
            return Next::Exit(Exit::Interrupted);
        }
        if self.suits(cpu, until) {
            return self.find(cpu, until, interpreter, Arrival::IndirectJump, None);
        }
        self.interpret(cpu, until, interpreter)
    }

    /// Has the interpreter execute one instruction, as `run` would.
    fn interpret(&self, cpu: &mut Cpu, until: u64, interpreter: &mut Interpreter) -> Next {
        if self.translator.counting && cpu.instructions >= until {
            return Next::Exit(Exit::Budget);
        }
        if self.translator.code.is_stop_point(cpu.rip) {
            return Next::Exit(Exit::StopPoint);
        }
        log::trace!("interpreting at {:#x}", cpu.rip);
        let (code, epoch) = (&self.translator.code, self.translator.code.memory.code_epoch());
        let exit = interpreter.step(cpu).or_else(|| code.ends_run_since(epoch).then_some(Exit::Budget));
        exit.map_or(Next::Dispatch, Next::Exit)
    }

    #[inline(never)]
    fn resolve(&mut self, departure: Departure, cpu: &mut Cpu, until: u64, interpreter: &mut Interpreter) -> Next {
        match departure.reason() {
            reason::KICKED => Next::Dispatch,
            reason::INTERPRET => self.interpret(cpu, until, interpreter),
            reason::STALE => {
                let memory = &self.translator.code.memory;
                // SAFETY: translated code is not running on this thread, and signal handlers leave this field alone.
                match unsafe { &mut (*self.frame.get()).until_sample } {
                    until_sample @ 0 => {
                        *until_sample = SAMPLE_PERIOD;
                        memory.sample_volatile_code(cpu.rip);
                    }
                    _ => memory.invalidate_code(cpu.rip..cpu.rip + 1),
                }
                Next::Dispatch
            }
            miss @ (reason::JUMP_MISS | reason::CALL_MISS) => {
                cpu.rip = self.argument();
                let arrival = if miss == reason::CALL_MISS { Arrival::IndirectCall } else { Arrival::IndirectJump };
                self.find(cpu, until, interpreter, arrival, None)
            }
            link => self.find(cpu, until, interpreter, Arrival::Jump, Some(link - reason::FIRST_LINK)),
        }
    }

    /// Finds or makes the translation at the instruction pointer, and links the branch that led there.
    fn find(
        &mut self,
        cpu: &mut Cpu,
        until: u64,
        interpreter: &mut Interpreter,
        arrival: Arrival,
        link: Option<u32>,
    ) -> Next {
        let translator = &*self.translator;
        let mut workshop = translator.workshop.lock();
        translator.tidy(&mut workshop);
        let generation = translator.generation.load(SeqCst);
        let link = link.filter(|_| generation == self.generation);
        (self.generation, self.epoch) = (generation, workshop.epoch);
        if self.resets.replace(workshop.cache.resets).is_some_and(|before| before != workshop.cache.resets) {
            self.frame.forget_returns();
        }
        let arrival = link.map_or(arrival, |link| workshop.cache.arrival_of(link));
        let entry =
            (cpu.rip >> WINDOW_BITS == 0).then(|| translator.translate(&mut workshop, cpu.rip, arrival)).flatten();
        if let Some(link) = link {
            workshop.cache.link(&translator.arena, link, cpu.rip);
        }
        drop(workshop);
        match entry {
            Some(entry) => Next::Enter(translator.arena.address(entry)),
            None => self.interpret(cpu, until, interpreter),
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        if ATTACHED.get().is_some_and(|attached| attached.frame == self.frame.get()) {
            ATTACHED.set(None);
            compiler_fence(SeqCst);
            gate::load_x87(&X87::default());
        }
        self.translator.runners.lock().retain(|runner| !Arc::ptr_eq(runner, &self.runner));
    }
}
