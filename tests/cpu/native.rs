//! Running a case on the host's processor, in either mode.
//!
//! The runner is a tiny ELF program, assembled here, that is all signal handler. It writes the interrupted state to
//! its standard output, reads a new one over it and returns into that. The code selector chooses the mode.

use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command, Stdio};

use iced_x86::code_asm::*;
use iced_x86::{CpuidFeature, IcedError};
use premain::cpu::fpu_image::{self, XSAVE_SIZE, component};
use premain::cpu::{Cpu, flag, reg, segment};
use premain::memory::Access;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::state::{CODE, DATA, Outcome, PAGE, Page, READ_ONLY, State, Trap};

/// Far from any address that a case is likely to make.
const RUNNER: u64 = 0x5a5_a5a5_0000;
const HEADERS_SIZE: u64 = 64 + 56;
const MESSAGE: u64 = RUNNER + 0x1000;
const SIGNAL_STACK: u64 = RUNNER + 0x10000;
const SIGNAL_STACK_SIZE: u64 = 0x10000;
const CASE_SECONDS: i32 = 5;

/// The registers in the order of the kernel's `sigcontext`.
const CONTEXT_ORDER: [usize; 16] =
    [8, 9, 10, 11, 12, 13, 14, 15, reg::RDI, reg::RSI, reg::RBP, reg::RBX, reg::RDX, reg::RAX, reg::RCX, reg::RSP];
const CONTEXT_IN_UCONTEXT: usize = 40;
/// Where the kernel describes its own XSAVE image, which must be handed back unchanged.
const KERNEL_BYTES: std::ops::Range<usize> = 464..512;

/// The kernel's `sigcontext`, up to its pointer to the XSAVE image.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct SignalContext {
    gpr: [u64; 16],
    rip: u64,
    rflags: u64,
    code_selector: u16,
    unused_selectors: [u16; 2],
    stack_selector: u16,
    error_code: u64,
    trap: u64,
    old_mask: u64,
    fault_address: u64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Message {
    context: SignalContext,
    /// ES, DS, FS and GS.
    selectors: [u16; 4],
    bases: [u64; 2],
    xsave: [u8; XSAVE_SIZE],
    data: Page,
    code: Page,
}

const DATA_SEGMENTS: [usize; 4] = [segment::ES, segment::DS, segment::FS, segment::GS];

macro_rules! field {
    ($name:ident) => {
        std::mem::offset_of!(Message, $name)
    };
}

fn system_call(a: &mut CodeAssembler, number: i64, arguments: &[u64]) -> Result<(), IcedError> {
    for (register, &value) in [rdi, rsi, rdx, r10, r8, r9].into_iter().zip(arguments) {
        a.mov(register, value)?;
    }
    a.mov(rax, number)?;
    a.syscall()
}

/// Copies between a field of the message, at RBX, and the address in RAX.
fn copy(a: &mut CodeAssembler, field: usize, len: usize, into_message: bool) -> Result<(), IcedError> {
    let (message, other) = if into_message { (rdi, rsi) } else { (rsi, rdi) };
    a.lea(message, rbx + field)?;
    a.mov(other, rax)?;
    a.mov(ecx, len as u32)?;
    a.rep().movsb()
}

/// Copies the state into the message or out of it. RBP points to the signal context.
fn exchange_state(a: &mut CodeAssembler, into_message: bool) -> Result<(), IcedError> {
    a.mov(rax, rbp)?;
    copy(a, field!(context), size_of::<SignalContext>(), into_message)?;
    a.mov(rax, rbp + size_of::<SignalContext>())?;
    copy(a, field!(xsave), XSAVE_SIZE, into_message)?;
    a.mov(rax, DATA)?;
    copy(a, field!(data), PAGE, into_message)?;
    for (index, selector) in [es, ds, fs, gs].into_iter().enumerate() {
        let slot = word_ptr(rbx + field!(selectors) + 2 * index);
        if into_message { a.mov(slot, selector)? } else { a.mov(selector, slot)? }
    }
    let (fs_base, gs_base) = (rbx + field!(bases), rbx + field!(bases) + 8);
    if into_message {
        a.rdfsbase(rax)?;
        a.mov(fs_base, rax)?;
        a.rdgsbase(rax)?;
        a.mov(gs_base, rax)
    } else {
        a.mov(rax, fs_base)?;
        a.wrfsbase(rax)?;
        a.mov(rax, gs_base)?;
        a.wrgsbase(rax)
    }
}

/// Reads or writes the whole message, and exits when the test has gone.
fn transfer(a: &mut CodeAssembler, number: i64, descriptor: u64) -> Result<(), IcedError> {
    let (mut again, mut progress) = (a.create_label(), a.create_label());
    a.mov(rsi, rbx)?;
    a.mov(edx, size_of::<Message>() as u32)?;
    a.set_label(&mut again)?;
    system_call(a, number, &[descriptor])?;
    a.test(rax, rax)?;
    a.jg(progress)?;
    system_call(a, libc::SYS_exit, &[0])?;
    a.set_label(&mut progress)?;
    a.add(rsi, rax)?;
    a.sub(rdx, rax)?;
    a.jnz(again)
}

fn assemble_runner() -> Result<Vec<u8>, IcedError> {
    const SA_RESTORER: i32 = 0x0400_0000;
    let [read, write, execute] = [libc::PROT_READ, libc::PROT_WRITE, libc::PROT_EXEC].map(|bit| bit as u64);
    let a = &mut CodeAssembler::new(64)?;
    let mut handler = a.create_label();

    for (address, protection) in [(CODE, read), (READ_ONLY, read), (DATA, read | write)] {
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED) as u64;
        system_call(a, libc::SYS_mmap, &[address, PAGE as u64, protection, flags, u64::MAX, 0])?;
    }
    a.mov(rbx, MESSAGE)?;
    let store = |a: &mut CodeAssembler, first: usize, words: [u64; 3]| {
        (first..).zip(words).try_for_each(|(index, word)| a.mov(rax, word).and_then(|()| a.mov(rbx + 8 * index, rax)))
    };
    store(a, 0, [SIGNAL_STACK, 0, SIGNAL_STACK_SIZE])?;
    system_call(a, libc::SYS_sigaltstack, &[MESSAGE, 0])?;
    a.lea(rax, ptr(handler))?;
    a.mov(qword_ptr(rbx), rax)?;
    store(a, 1, [(libc::SA_SIGINFO | libc::SA_ONSTACK | SA_RESTORER) as u64, 0, 0])?;
    for signal in [libc::SIGILL, libc::SIGTRAP, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV] {
        system_call(a, libc::SYS_rt_sigaction, &[signal as u64, MESSAGE, 0, 8])?;
    }
    a.int3()?;

    a.set_label(&mut handler)?;
    // Returning from a signal does not restore every flag.
    a.push(0)?;
    a.popfq()?;
    a.mov(rbx, MESSAGE)?;
    a.lea(rbp, rdx + CONTEXT_IN_UCONTEXT)?;
    exchange_state(a, true)?;
    transfer(a, libc::SYS_write, 1)?;
    transfer(a, libc::SYS_read, 0)?;
    exchange_state(a, false)?;
    system_call(a, libc::SYS_mprotect, &[CODE, PAGE as u64, read | write])?;
    a.mov(rax, CODE)?;
    copy(a, field!(code), PAGE, false)?;
    system_call(a, libc::SYS_mprotect, &[CODE, PAGE as u64, read | execute])?;
    // A case that never ends kills the runner.
    for word in [0, CASE_SECONDS, 0, 0] {
        a.push(word)?;
    }
    a.mov(rsi, rsp)?;
    a.xor(edx, edx)?;
    system_call(a, libc::SYS_setitimer, &[libc::ITIMER_VIRTUAL as u64])?;
    a.mov(rsp, rbp)?;
    a.sub(rsp, CONTEXT_IN_UCONTEXT as i32)?;
    system_call(a, libc::SYS_rt_sigreturn, &[])?;
    a.assemble(RUNNER + HEADERS_SIZE)
}

/// An executable of one segment, which holds the headers, the code, the message and the signal stack.
fn executable(code: &[u8]) -> Vec<u8> {
    const EXECUTABLE: u16 = 2;
    const X86_64: u16 = 62;
    const LOAD: u32 = 1;
    const EVERY_ACCESS: u32 = 7;
    let (file_size, memory_size) = (HEADERS_SIZE + code.len() as u64, SIGNAL_STACK + SIGNAL_STACK_SIZE - RUNNER);
    [
        b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".as_slice(),
        [EXECUTABLE, X86_64, 1, 0].as_bytes(),
        [RUNNER + HEADERS_SIZE, 64, 0].as_bytes(),
        [0_u16, 0, 64, 56, 1, 0, 0, 0].as_bytes(),
        [LOAD, EVERY_ACCESS].as_bytes(),
        [0, RUNNER, RUNNER, file_size, memory_size, PAGE as u64].as_bytes(),
        code,
    ]
    .concat()
}

/// Whether the host can be asked about instructions of this feature. It must have the rest of x86-64-v3.
pub fn host_has(feature: CpuidFeature) -> bool {
    match feature {
        CpuidFeature::SHA => is_x86_feature_detected!("sha"),
        CpuidFeature::ADX => is_x86_feature_detected!("adx"),
        _ => true,
    }
}

pub struct Native {
    child: Child,
    message: Box<Message>,
}

impl Native {
    pub fn start() -> Self {
        assert!(is_x86_feature_detected!("avx2"), "the reference is the host's processor, which must be x86-64-v3");
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = folder.path().join("runner");
        let mut file = std::fs::File::options().create_new(true).write(true).mode(0o700).open(&path).unwrap();
        file.write_all(&executable(&assemble_runner().unwrap())).unwrap();
        drop(file);
        // The file stays busy while a child that another test is starting still has it open.
        let spawn = || Command::new(&path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let is_busy = |error: &std::io::Error| error.kind() == std::io::ErrorKind::ExecutableFileBusy;
        let child = std::iter::repeat_with(spawn).find(|result| !result.as_ref().is_err_and(is_busy)).unwrap();
        let mut native = Self { child: child.unwrap(), message: Box::new(Message::new_zeroed()) };
        native.receive();
        native
    }

    fn receive(&mut self) {
        self.child.stdout.as_mut().unwrap().read_exact(self.message.as_mut_bytes()).expect("the runner has died");
    }

    pub fn run(&mut self, code: &Page, State { cpu, data }: &State) -> Outcome {
        let message = &mut *self.message;
        let context = &mut message.context;
        (context.gpr, context.rip, context.rflags) = (CONTEXT_ORDER.map(|index| cpu.gpr[index]), cpu.rip, cpu.rflags);
        (context.code_selector, context.stack_selector) = (cpu.selectors[segment::CS], cpu.selectors[segment::SS]);
        message.selectors = DATA_SEGMENTS.map(|index| cpu.selectors[index]);
        message.bases = [cpu.fs_base, cpu.gs_base];
        let mut xsave = fpu_image::xsave(cpu);
        xsave[KERNEL_BYTES].copy_from_slice(&message.xsave[KERNEL_BYTES]);
        (message.xsave, message.data, message.code) = (xsave, **data, *code);
        self.child.stdin.as_mut().unwrap().write_all(message.as_bytes()).unwrap();
        self.receive();
        let state = State { cpu: self.message.registers(cpu), data: Box::new(self.message.data) };
        Outcome { state, trap: self.message.context.trap() }
    }
}

impl Drop for Native {
    /// Waiting closes the runner's input, which ends it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

impl Message {
    fn registers(&self, before: &Cpu) -> Cpu {
        let (mut cpu, context) = (before.clone(), &self.context);
        for (index, value) in CONTEXT_ORDER.into_iter().zip(context.gpr) {
            cpu.set_gpr(index, value);
        }
        (cpu.rip, cpu.rflags) = (context.rip, context.rflags & (flag::USER | flag::ALWAYS_SET | flag::INTERRUPT));
        (cpu.selectors[segment::CS], cpu.selectors[segment::SS]) = (context.code_selector, context.stack_selector);
        for (index, selector) in DATA_SEGMENTS.into_iter().zip(self.selectors) {
            cpu.selectors[index] = selector;
        }
        [cpu.fs_base, cpu.gs_base] = self.bases;
        let mut image = self.xsave;
        image[fpu_image::layout::PRESENT].copy_from_slice(&component::ALL.to_le_bytes());
        fpu_image::xrstor(&mut cpu, &image, component::ALL).unwrap();
        // These two are taken as they are, since restoring them would correct them.
        [cpu.x87.control, cpu.x87.status] = <[u16; 2]>::read_from_prefix(&image).unwrap().0;
        cpu
    }
}

impl SignalContext {
    fn trap(&self) -> Trap {
        const WRITE: u64 = 1 << 1;
        const FETCH: u64 = 1 << 4;
        match self.trap {
            0 => Trap::Divide,
            1 => Trap::Debug,
            3 => Trap::Breakpoint,
            4 => Trap::Overflow,
            5 => Trap::BoundRange,
            6 => Trap::InvalidOpcode,
            11..=13 => Trap::Protection,
            14 if self.error_code & FETCH != 0 => Trap::Page(self.fault_address, Access::Execute),
            14 if self.error_code & WRITE != 0 => Trap::Page(self.fault_address, Access::Write),
            14 => Trap::Page(self.fault_address, Access::Read),
            16 => Trap::X87,
            19 => Trap::Simd,
            other => panic!("the host raised exception {other}"),
        }
    }
}
