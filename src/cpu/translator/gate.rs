//! Crossing between Rust and translated code.
//!
//! Both directions are jumps, not calls, so that the processor's return predictor holds only the guest's calls.

use std::arch::{asm, global_asm};
use std::mem::offset_of;

use super::frame::{Frame, STACK_OFFSET, slot};
use crate::cpu::{Cpu, DEFAULT_MXCSR, X87, flag, fpu_image};

/// Why translated code left, and at which guest address. It travels in the scratch register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure(pub u64);

/// The reasons, other than a branch that is not linked yet.
pub mod reason {
    /// Nothing ran, or a signal stopped the code between two instructions.
    pub const KICKED: u32 = 0;
    /// The instruction here is for the interpreter, has faulted, or is at a stop point.
    pub const INTERPRET: u32 = 1;
    pub const SYSTEM_CALL: u32 = 2;
    pub const HOST_CALL: u32 = 3;
    /// The target of an indirect jump or call, which is in the frame's `argument`, has no landing pad.
    pub const JUMP_MISS: u32 = 4;
    pub const CALL_MISS: u32 = 5;
    /// The volatile code here has changed, or the frame's `until_sample` has run out.
    pub const STALE: u32 = 6;
    /// This and above: the number of the link to resolve.
    pub const FIRST_LINK: u32 = 7;
}

impl Departure {
    const ADDRESS_BITS: u32 = super::frame::WINDOW_BITS;

    pub const fn new(reason: u32, address: u64) -> Self {
        Self((reason as u64) << Self::ADDRESS_BITS | address)
    }

    pub const fn reason(self) -> u32 {
        (self.0 >> Self::ADDRESS_BITS) as u32
    }

    pub const fn address(self) -> u64 {
        self.0 & ((1 << Self::ADDRESS_BITS) - 1)
    }
}

/// Where GS points while the window is at host address zero and does not need it. Windows images are within a
/// 32-bit displacement of it, so their data is reached without a register.
pub const ANCHOR: u64 = 0x1_8000_0000;

/// The flags that live in the host's flags register.
const HOST_FLAGS: u64 = flag::ARITHMETIC | flag::DIRECTION;
const MXCSR_STATUS: u32 = 0x3f;

// Enter with the frame's stack pointer in RDI and the `Cpu` in R10. Resumes with the departure in RAX.
global_asm!(
    ".balign 64",
    ".globl premain_enter, premain_entering, premain_refuse, premain_exit",
    ".hidden premain_enter, premain_entering, premain_refuse, premain_exit",
    "premain_enter:",
    "mov [rdi + {host_stack}], rsp",
    "mov [rdi + {cpu}], r10",
    "mov rsp, rdi",
    "premain_entering:",
    "cmp byte ptr [rsp + {kicked}], 0",
    "jne premain_refuse",
    "ldmxcsr [r10 + {mxcsr}]",
    // Some processors run SSE code slowly once any upper half has been loaded, so zeros are not.
    "vpxor xmm0, xmm0, xmm0",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "vpor xmm0, xmm0, [r10 + {vectors} + 32 * \\n + 16]",
    ".endr",
    "vptest xmm0, xmm0",
    "jnz 2f",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "vmovdqa xmm\\n, [r10 + {vectors} + 32 * \\n]",
    ".endr",
    "3:",
    // POPF is slow: set DF by itself, OF by an addition that overflows, and the rest with SAHF.
    "mov ecx, [r10 + {rflags}]",
    "test ecx, {direction}",
    "jnz 4f",
    "5:",
    "bt ecx, {overflow_bit}",
    "setc al",
    "add al, 0x7f",
    "mov ah, cl",
    "sahf",
    "mov rax, [r10 + {gpr} + 8 * 10]",
    "mov [rsp + {evicted}], rax",
    "mov rax, [r10 + {gpr} + 8 * 11]",
    "mov [rsp + {evicted} + 8], rax",
    ".set premain_index, 0",
    ".irp r, rax,rcx,rdx,rbx,r11,rbp,rsi,rdi,r8,r9",
    "mov \\r, [r10 + {gpr} + 8 * premain_index]",
    ".set premain_index, premain_index + 1",
    ".endr",
    ".irp n, 12,13,14,15",
    "mov r\\n, [r10 + {gpr} + 8 * \\n]",
    ".endr",
    // As after an indirect branch, since the entry may be a landing pad.
    "mov [rsp + {saved}], rcx",
    "mov r10, [r10 + {rip}]",
    "jmp [rsp + {entry}]",
    "2:",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "vmovdqa ymm\\n, [r10 + {vectors} + 32 * \\n]",
    ".endr",
    "jmp 3b",
    "4:",
    "std",
    "jmp 5b",
    "premain_refuse:",
    "mov rax, [rsp + {cpu}]",
    "mov rax, [rax + {rip}]",
    "jmp 6f",
    ".balign 16",
    "premain_exit:",
    "mov [rsp + {entry}], r10",
    "mov r10, [rsp + {cpu}]",
    ".set premain_index, 0",
    ".irp r, rax,rcx,rdx,rbx,r11,rbp,rsi,rdi,r8,r9",
    "mov [r10 + {gpr} + 8 * premain_index], \\r",
    ".set premain_index, premain_index + 1",
    ".endr",
    ".irp n, 12,13,14,15",
    "mov [r10 + {gpr} + 8 * \\n], r\\n",
    ".endr",
    "pushfq",
    "pop rcx",
    "mov rax, [r10 + {rflags}]",
    "xor rcx, rax",
    "and ecx, {host_flags}",
    "xor rax, rcx",
    "mov [r10 + {rflags}], rax",
    "mov rdx, [rsp + {evicted}]",
    "mov [r10 + {gpr} + 8 * 10], rdx",
    "mov rdx, [rsp + {evicted} + 8]",
    "mov [r10 + {gpr} + 8 * 11], rdx",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "vmovdqa [r10 + {vectors} + 32 * \\n], ymm\\n",
    ".endr",
    "stmxcsr [r10 + {mxcsr}]",
    "mov ecx, [r10 + {mxcsr}]",
    "and ecx, ~{mxcsr_status}",
    "xor ecx, {default_mxcsr}",
    "and eax, {direction}",
    "or ecx, eax",
    "mov rax, [rsp + {entry}]",
    "jz 7f",
    "6:",
    "cld",
    "mov dword ptr [rsp + {saved}], {default_mxcsr}",
    "ldmxcsr [rsp + {saved}]",
    "7:",
    "vzeroupper",
    "mov rcx, [rsp + {resume}]",
    "mov rsp, [rsp + {host_stack}]",
    "jmp rcx",
    host_stack = const slot!(host_stack),
    resume = const slot!(resume),
    cpu = const slot!(cpu),
    evicted = const slot!(evicted),
    saved = const slot!(saved),
    entry = const slot!(entry),
    kicked = const slot!(kicked),
    vectors = const offset_of!(Cpu, vectors),
    gpr = const offset_of!(Cpu, gpr),
    rip = const offset_of!(Cpu, rip),
    rflags = const offset_of!(Cpu, rflags),
    mxcsr = const offset_of!(Cpu, mxcsr),
    direction = const flag::DIRECTION,
    overflow_bit = const flag::OVERFLOW.ilog2(),
    host_flags = const HOST_FLAGS,
    mxcsr_status = const MXCSR_STATUS,
    default_mxcsr = const DEFAULT_MXCSR,
);

unsafe extern "C" {
    safe static premain_enter: u8;
    safe static premain_entering: u8;
    safe static premain_refuse: u8;
    safe static premain_exit: u8;
}

/// The part of the entry gate after its look at `kicked`. It changes nothing, so it can be abandoned by jumping to
/// its end.
pub fn entering() -> std::ops::Range<usize> {
    &raw const premain_entering as usize..&raw const premain_refuse as usize
}

/// Where translated code jumps with a [`Departure`].
pub fn exit() -> usize {
    &raw const premain_exit as usize
}

/// Runs translated code from the frame's `entry`. Leaves `cpu.rip` and the x87 state to the caller.
///
/// # Safety
/// The entry is live code in the cache, and RIP, RSP and the frame's segment bases lie in the window.
#[inline(always)]
pub unsafe fn enter(frame: *mut Frame, cpu: &mut Cpu) -> Departure {
    let departure;
    // SAFETY: every register but RBX, RBP and RSP is declared clobbered, and those are restored.
    unsafe {
        asm!(
            "push rbx",
            "push rbp",
            "lea rax, [rip + 2f]",
            "mov [rdi + {resume}], rax",
            "jmp {enter}",
            "2:",
            "pop rbp",
            "pop rbx",
            resume = const slot!(resume),
            enter = sym premain_enter,
            inout("rdi") frame as usize + STACK_OFFSET => _,
            inout("r10") cpu => _,
            out("rax") departure,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("C"),
        );
    }
    Departure(departure)
}

#[repr(align(16))]
struct FxImage([u8; fpu_image::FXSAVE_SIZE]);

/// Puts the guest's state in the x87 unit, where it stays between runs: Rust code on x86-64 never uses the unit.
pub fn load_x87(x87: &X87) {
    let mut image = FxImage([0; _]);
    fpu_image::store_legacy(x87, DEFAULT_MXCSR, &mut image.0);
    // SAFETY: reads the image, which has Rust's MXCSR. The vector registers are declared clobbered.
    unsafe { asm!("fxrstor64 [{}]", in(reg) &image, clobber_abi("C"), options(nostack, readonly)) };
}

/// The state that translated code left in the x87 unit.
pub fn read_x87() -> X87 {
    let mut image = FxImage([0; _]);
    // SAFETY: writes the image.
    unsafe { asm!("fxsave64 [{}]", in(reg) &mut image, options(nostack)) };
    fpu_image::legacy_x87(&image.0)
}
