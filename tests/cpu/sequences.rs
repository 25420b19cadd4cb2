//! Random programs with loops, calls and a stack: the host's processor against each engine, and exact counts.

use fastrand::Rng;
use iced_x86::code_asm::{CodeAssembler, CodeLabel, asm_traits::*, get_gpr32, get_gpr64, ptr};
use iced_x86::{
    Code, CpuidFeature, FlowControl, IcedError, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic, OpAccess,
    OpKind, Register,
};
use premain::cpu::Exit;
use premain::cpu::reg::RSP;
use premain::memory::Width;

use crate::compare::{allow_wrapping, differences};
use crate::coverage::{advertised, exemption};
use crate::differential::setting;
use crate::encode::Encoded;
use crate::guest::Guest;
use crate::native::Native;
use crate::operands::random_cpu;
use crate::state::{CODE, DATA, PAGE, State, Trap, code_page};
use crate::values::{Pools, fill, integer, one_in, pick};

const DEFAULT_PROGRAMS: u64 = 500;
const STACK_TOP: u64 = DATA + PAGE as u64 - 0x100;
const FUNCTIONS: usize = 2;

/// Instructions with a defined result that go on to the next one, and leave the stack and the segments alone.
fn is_plain(code: Code) -> bool {
    use CpuidFeature::*;
    use Mnemonic::*;
    let integer_or_vector = code.cpuid_features().iter().all(|feature| {
        matches!(feature, INTEL8086 | INTEL186 | INTEL386 | INTEL486 | X64 | CMOV | BMI1 | BMI2 | ADX | MOVBE | POPCNT)
            || matches!(code.mnemonic(), Movdqu | Movd | Movq | Paddd | Pmovmskb | Vmovdqu | Vpxor | Addsd | Cvtsi2sd)
    });
    let implicit = code.is_stack_instruction() || code.is_string_instruction() || code.is_privileged();
    let awkward = matches!(code.mnemonic(), Shld | Shrd | Std | Xlatb | Bound | Lds | Les | Lfs | Lgs | Lss);
    // A random selector may be one of the host kernel's own.
    let asks_kernel = matches!(code.mnemonic(), Lar | Lsl);
    integer_or_vector
        && !implicit
        && !awkward
        && !asks_kernel
        && code.flow_control() == FlowControl::Next
        && exemption(code).is_none()
}

struct Generator<'a> {
    rng: &'a mut Rng,
    codes: &'a [Code],
    width: Width,
    asm: CodeAssembler,
    info: InstructionInfoFactory,
    functions: [CodeLabel; FUNCTIONS],
    /// Registers that random instructions read but do not write: two that point into the data, and a loop counter.
    pointers: [usize; 2],
    counter: usize,
    free: Vec<usize>,
}

type Emitted = Result<(), IcedError>;

impl Generator<'_> {
    fn register(&self, number: usize) -> Register {
        self.width.pick(Register::EAX, Register::RAX) + number as u32
    }

    fn emit(&mut self, instruction: Result<Instruction, IcedError>) -> Emitted {
        self.asm.add_instruction(instruction?)
    }

    /// `lea`, which moves a register without touching the flags.
    fn offset(&mut self, to: usize, from: usize, distance: i64) -> Emitted {
        let source = MemoryOperand::with_base_displ(self.register(from), distance);
        self.emit(Instruction::with2(self.width.pick(Code::Lea_r32_m, Code::Lea_r64_m), self.register(to), source))
    }

    fn push(&mut self, register: usize) -> Emitted {
        self.emit(Instruction::with1(self.width.pick(Code::Push_r32, Code::Push_r64), self.register(register)))
    }

    fn pop(&mut self, register: usize) -> Emitted {
        self.emit(Instruction::with1(self.width.pick(Code::Pop_r32, Code::Pop_r64), self.register(register)))
    }

    fn constant(&mut self, to: usize, value: u64) -> Emitted {
        let code = self.width.pick(Code::Mov_r32_imm32, Code::Mov_r64_imm64);
        self.emit(Instruction::with2(code, self.register(to), self.width.truncate(value)))
    }

    /// Points the memory operand at the data, or so far below the stack that even FS leaves it there.
    fn redirect(&mut self, instruction: &mut Instruction) {
        let base = pick(self.rng, &[self.pointers[0], self.pointers[1], RSP]);
        let indexed = base != RSP && one_in(self.rng, 3);
        let displacement = if base == RSP { self.rng.i64(-200..-100) } else { self.rng.i64(-200..200) };
        instruction.set_memory_base(self.register(base));
        instruction.set_memory_index(if indexed { self.register(self.counter) } else { Register::None });
        instruction.set_memory_index_scale(if indexed { 1 << self.rng.u32(..4) } else { 1 });
        instruction.set_memory_displacement64(self.width.truncate(displacement as u64));
        instruction.set_memory_displ_size(1);
    }

    fn is_usable(&mut self, instruction: &Instruction) -> bool {
        let harmless = self.info.info(instruction).used_registers().iter().all(|used| {
            let register = used.register().full_register();
            matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
                || register.is_vector_register()
                || register.is_gpr() && self.free.contains(&register.number())
        });
        let strays = matches!(instruction.mnemonic(), Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts)
            && instruction.op0_kind() == OpKind::Memory;
        let usually_faults = matches!(instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv) && !one_in(self.rng, 8);
        let encodes = iced_x86::Encoder::new(self.width.bits()).encode(instruction, CODE).is_ok();
        harmless && encodes && !strays && !usually_faults
    }

    fn plain(&mut self) -> Emitted {
        loop {
            let code = pick(self.rng, self.codes);
            let mut instruction = Encoded::random(self.rng, code, self.width, 0).instruction;
            instruction.set_segment_prefix(if one_in(self.rng, 10) { Register::FS } else { Register::None });
            if instruction.op_kinds().any(|kind| kind == OpKind::Memory) {
                self.redirect(&mut instruction);
            }
            if self.is_usable(&instruction) {
                self.asm.add_instruction(instruction)?;
                return if instruction.rflags_undefined() == 0 { Ok(()) } else { self.define_flags() };
            }
        }
    }

    fn define_flags(&mut self) -> Emitted {
        let [a, b] = [(); 2].map(|()| pick(self.rng, &self.free)).map(|number| self.register(number));
        self.emit(Instruction::with2(self.width.pick(Code::Cmp_r32_rm32, Code::Cmp_r64_rm64), a, b))
    }

    fn place(&mut self, label: &mut CodeLabel) -> Emitted {
        self.asm.set_label(label)?;
        self.asm.zero_bytes()
    }

    fn skip(&mut self, depth: u32) -> Emitted {
        let mut after = self.asm.create_label();
        let jumps = [CodeAsmJe::je, CodeAsmJb::jb, CodeAsmJle::jle, CodeAsmJo::jo, CodeAsmJp::jp, CodeAsmJs::js];
        pick::<fn(&mut CodeAssembler, CodeLabel) -> Emitted>(self.rng, &jumps)(&mut self.asm, after)?;
        self.statements(depth)?;
        self.place(&mut after)
    }

    /// `dec` leaves the carry flag alive around the loop.
    fn repeat(&mut self, depth: u32) -> Emitted {
        let (mut again, times) = (self.asm.create_label(), self.rng.u64(1..5));
        self.push(self.counter)?;
        self.constant(self.counter, times)?;
        self.place(&mut again)?;
        self.statements(depth)?;
        self.emit(Instruction::with1(self.width.pick(Code::Dec_rm32, Code::Dec_rm64), self.register(self.counter)))?;
        self.asm.jnz(again)?;
        self.pop(self.counter)
    }

    fn call(&mut self) -> Emitted {
        const POP_LEA_JMP_BYTES: i32 = 6;
        let (function, through) = (pick(self.rng, &self.functions), pick(self.rng, &self.free));
        let through = self.register(through);
        match (self.rng.bool(), get_gpr64(through), get_gpr32(through)) {
            (true, Some(through), _) => self.asm.lea(through, ptr(function)).and_then(|()| self.asm.call(through)),
            (true, _, Some(through)) => {
                // 32-bit code finds its own address by calling the next instruction.
                let mut here = self.asm.create_label();
                self.asm.call(here)?;
                self.asm.set_label(&mut here)?;
                self.asm.pop(through)?;
                self.asm.lea(through, through + POP_LEA_JMP_BYTES)?;
                self.asm.jmp(through)
            }
            _ => self.asm.call(function),
        }
    }

    /// `depth` bounds the nesting. Functions are the innermost level, so they call nothing.
    fn statements(&mut self, depth: u32) -> Emitted {
        for _ in 0..self.rng.u32(1..5) {
            let (free, pointer) = (pick(self.rng, &self.free), pick(self.rng, &self.pointers));
            let (distance, anywhere) = (self.rng.i64(-4..5) * 8, integer(self.rng, 8));
            match self.rng.u32(..if depth == 0 { 100 } else { 200 }) {
                // A pointer that was good a moment ago and may now be anywhere.
                0 => self.constant(pointer, anywhere)?,
                1..10 => self.offset(pointer, pointer, distance)?,
                10..100 => self.plain()?,
                100..130 => self.skip(depth - 1)?,
                130..150 => self.repeat(depth - 1)?,
                150..170 => self.call()?,
                170..190 => {
                    self.push(free)?;
                    self.statements(depth - 1)?;
                    let other = pick(self.rng, &self.free);
                    self.pop(other)?;
                }
                _ => {
                    self.offset(RSP, RSP, -distance.abs())?;
                    self.statements(depth - 1)?;
                    self.offset(RSP, RSP, distance.abs())?;
                }
            }
        }
        Ok(())
    }

    fn program(&mut self) -> Result<Vec<u8>, IcedError> {
        for _ in 0..3 {
            self.statements(2)?;
        }
        self.asm.int3()?;
        for mut function in self.functions {
            self.place(&mut function)?;
            self.statements(0)?;
            self.asm.ret()?;
        }
        self.asm.assemble(CODE)
    }
}

fn generate(rng: &mut Rng, codes: &[Code], pool: &[u8], width: Width) -> (Vec<u8>, State) {
    let mut free: Vec<_> = (0..width.pick(8, 16)).filter(|&register| register != RSP).collect();
    rng.shuffle(&mut free);
    let [first, second, counter] = [(); 3].map(|()| free.pop().unwrap());
    let mut state = State { cpu: random_cpu(rng, pool, width), data: Box::new([0; PAGE]) };
    fill(rng, pool, &mut *state.data, 0);
    state.cpu.rip = CODE;
    for (register, value) in [(first, DATA + 0x400), (second, DATA + 0x480), (counter, 0), (RSP, STACK_TOP)] {
        state.cpu.gpr[register] = value;
    }
    let mut asm = CodeAssembler::new(width.bits()).unwrap();
    let (functions, info) = ([(); FUNCTIONS].map(|()| asm.create_label()), InstructionInfoFactory::new());
    let mut generator = Generator { rng, codes, width, asm, info, functions, pointers: [first, second], counter, free };
    (generator.program().unwrap(), state)
}

fn listing(width: Width, code: &[u8]) -> String {
    let decoder = iced_x86::Decoder::with_ip(width.bits(), code, CODE, 0);
    decoder.into_iter().map(|instruction| format!("{:x}  {instruction}\n", instruction.ip())).collect()
}

/// Stops each counting engine at the same random counts, where their registers must be the same.
fn check_counts(rng: &mut Rng, guests: &mut [Guest], start: &State) -> Result<(), String> {
    let mut cpus: Vec<_> =
        guests.iter_mut().filter(|guest| guest.counts).map(|guest| (guest, start.cpu.clone())).collect();
    cpus.iter().for_each(|(guest, _)| guest.memory().write_bytes(DATA, &*start.data).unwrap());
    let mut until = 0;
    loop {
        until += rng.u64(1..30);
        let stops = cpus.iter_mut().map(|(guest, cpu)| (guest.resume(cpu, until), cpu.instructions, cpu.rip, cpu.gpr));
        let stops: Vec<_> = stops.collect();
        let (exit, count, ..) = stops[0];
        if stops.iter().any(|stop| *stop != stops[0]) || count > until || exit == Exit::Budget && count != until {
            return Err(format!("told to stop at {until:#x}: {stops:x?}"));
        }
        if exit != Exit::Budget {
            return Ok(());
        }
    }
}

fn programs_match_the_host(width: Width) {
    let rng = &mut Rng::with_seed(setting("PREMAIN_CPU_SEED").unwrap_or(0));
    let codes: Vec<_> = advertised(width).filter(|&code| is_plain(code)).collect();
    let (pools, mut native, mut guests) = (Pools::new(rng), Native::start(), Guest::all(width));
    let (programs, mut finished) = (setting("PREMAIN_CPU_PROGRAMS").unwrap_or(DEFAULT_PROGRAMS), 0);
    for _ in 0..programs {
        let pool = pools.choose(rng, iced_x86::MemorySize::UInt32);
        let (code, start) = generate(rng, &codes, pool, width);
        let page = code_page(0, &code);
        let mut expected = native.run(&page, &start);
        finished += u64::from(expected.trap == Trap::Breakpoint);
        for guest in &mut guests {
            guest.load(&page);
            let actual = guest.run(&start);
            allow_wrapping(&start, &mut expected, &actual);
            let report = differences(&start, &expected, &actual);
            assert!(report.is_empty(), "{}:\n{}{:x?}\n{report}", guest.name, listing(width, &code), expected.trap);
        }
        if let Err(report) = check_counts(rng, &mut guests, &start) {
            panic!("{}{report}", listing(width, &code));
        }
    }
    assert!(2 * finished > programs, "only {finished} of {programs} programs ran to their end");
}

#[test]
fn programs_match_the_host_in_32_bit_mode() {
    programs_match_the_host(Width::Bits32);
}

#[test]
fn programs_match_the_host_in_64_bit_mode() {
    programs_match_the_host(Width::Bits64);
}
