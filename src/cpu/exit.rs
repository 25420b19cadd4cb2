//! Why an engine stopped executing instructions.

use crate::memory::PageFault;

/// An exception that the processor raises. `rip` is at the instruction and no state has changed, unless noted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Page(#[from] PageFault),
    /// #GP or #SS: a misaligned vector operand, a non-canonical address, a bad selector, a reserved bit.
    #[error("general protection fault")]
    Protection,
    /// #GP from an instruction that only the kernel may execute.
    #[error("privileged instruction")]
    Privileged,
    #[error("integer division by zero")]
    DivideByZero,
    /// #DE with a divisor that is not zero. Windows tells the two apart.
    #[error("integer division overflow")]
    DivideOverflow,
    #[error("invalid instruction")]
    InvalidOpcode,
    /// `int3` or `int 3`. A trap: `rip` is after the instruction.
    #[error("breakpoint instruction")]
    Breakpoint,
    /// The trap flag, or `int1`. A trap: `rip` is after the instruction.
    #[error("single step")]
    SingleStep,
    /// `into`. A trap: `rip` is after the instruction.
    #[error("integer overflow")]
    Overflow,
    #[error("array bounds exceeded")]
    BoundRange,
    /// An unmasked x87 exception; the status word says which.
    #[error("x87 floating-point exception")]
    X87,
    /// An unmasked SSE or AVX exception; MXCSR says which.
    #[error("SIMD floating-point exception")]
    Simd,
}

/// The first bytes of `ud1 edi, [rdi + disp32]`, the invalid instruction with which a built-in function's stub
/// calls the emulator. The displacement is the number in [`Exit::HostCall`].
pub const HOST_CALL_OPCODE: [u8; 3] = [0x0f, 0xb9, 0xbf];
pub const HOST_CALL_LENGTH: u64 = 7;

/// The instruction that ends execution with [`Exit::HostCall`].
pub fn host_call_instruction(number: u32) -> [u8; HOST_CALL_LENGTH as usize] {
    let ([a, b, c], [d, e, f, g]) = (HOST_CALL_OPCODE, number.to_le_bytes());
    [a, b, c, d, e, f, g]
}

/// For the first three, `rip` is after the instruction and it has been counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    HostCall(u32),
    /// `syscall` in 64-bit mode. RCX and R11 hold the return address and the flags.
    SystemCall,
    /// `int n`, other than 3. Always two bytes long.
    SoftwareInterrupt(u8),
    Fault(Fault),
    /// `rip` is at a stop point; the instruction there has not run.
    StopPoint,
    /// The instruction count reached the limit given to `run`.
    Budget,
    /// The thread's interrupt was raised.
    Interrupted,
}
