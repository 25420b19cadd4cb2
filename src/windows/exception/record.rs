//! `EXCEPTION_RECORD`, and the numbers that handlers exchange.

use super::Context;
use crate::guest_struct;
use crate::memory::{Memory, PageFault, Ptr, Word};

pub const MAX_PARAMETERS: usize = 15;

guest_struct! {
    pub struct Record {
        pub code: u32,
        pub flags: u32,
        /// The exception during whose dispatch this one arose.
        pub cause: Ptr<Record>,
        pub address: Word,
        pub count: u32,
        pub parameters: [Word; MAX_PARAMETERS],
    }

    /// `EXCEPTION_POINTERS`: an exception that is being dispatched.
    #[derive(Copy)]
    pub struct Exception {
        pub record: Ptr<Record>,
        pub context: Ptr<Context>,
    }
}

impl Record {
    pub fn new(code: u32, flags: u32, address: u64, parameters: &[u64]) -> Self {
        Self {
            code,
            flags,
            cause: Ptr::NULL,
            address: Word(address),
            count: parameters.len().min(MAX_PARAMETERS) as u32,
            parameters: std::array::from_fn(|index| Word(parameters.get(index).copied().unwrap_or(0))),
        }
    }

    pub fn parameter(&self, index: usize) -> Option<u64> {
        self.parameters.get(index).filter(|_| index < self.count as usize).map(|word| word.0)
    }

    pub fn is_unwinding(&self) -> bool {
        self.flags & (flag::UNWINDING | flag::EXIT_UNWIND) != 0
    }

    pub fn change_flags(this: Ptr<Self>, memory: &Memory, set: u32, clear: u32) -> Result<(), PageFault> {
        let flags = Self::flags(this, memory.width());
        flags.write(memory, flags.read(memory)? & !clear | set)
    }
}

pub mod flag {
    pub const NONCONTINUABLE: u32 = 1;
    pub const UNWINDING: u32 = 2;
    /// The unwind has no target frame.
    pub const EXIT_UNWIND: u32 = 4;
    pub const STACK_INVALID: u32 = 8;
    /// This frame's handler has already been offered the exception whose handler raised this one.
    pub const NESTED_CALL: u32 = 0x10;
    /// This frame is where the unwind ends.
    pub const TARGET_UNWIND: u32 = 0x20;
    /// An earlier unwind was interrupted in this frame's handler.
    pub const COLLIDED_UNWIND: u32 = 0x40;
}

/// What a frame's handler returns.
pub mod disposition {
    pub const CONTINUE_EXECUTION: u32 = 0;
    pub const CONTINUE_SEARCH: u32 = 1;
    pub const NESTED_EXCEPTION: u32 = 2;
    pub const COLLIDED_UNWIND: u32 = 3;
}

/// What a filter or a vectored handler returns.
pub mod verdict {
    pub const CONTINUE_EXECUTION: i32 = -1;
    pub const CONTINUE_SEARCH: i32 = 0;
}

/// The host signals that stand for exceptions in premain's exit status.
mod signal {
    pub const ILLEGAL: u8 = 4;
    pub const TRAP: u8 = 5;
    pub const ABORT: u8 = 6;
    pub const BUS: u8 = 7;
    pub const ARITHMETIC: u8 = 8;
    pub const SEGMENT: u8 = 11;
}

macro_rules! exception_codes {
    ($($name:ident = $value:literal, $description:literal, $signal:ident;)*) => {
        pub mod code {
            $(pub const $name: u32 = $value;)*
        }

        /// What to call an exception that ends the process, and the signal that stands for it.
        pub fn describe(code: u32) -> (&'static str, u8) {
            match code {
                $(code::$name => ($description, signal::$signal),)*
                _ => ("exception", signal::ABORT),
            }
        }
    };
}

exception_codes! {
    GUARD_PAGE_VIOLATION = 0x8000_0001, "guard page violation", SEGMENT;
    BREAKPOINT = 0x8000_0003, "breakpoint", TRAP;
    SINGLE_STEP = 0x8000_0004, "single step", TRAP;
    LONGJUMP = 0x8000_0026, "longjmp", ABORT;
    UNWIND_CONSOLIDATE = 0x8000_0029, "unwind to a catch block", ABORT;
    ACCESS_VIOLATION = 0xc000_0005, "access violation", SEGMENT;
    IN_PAGE_ERROR = 0xc000_0006, "in-page error", BUS;
    ILLEGAL_INSTRUCTION = 0xc000_001d, "illegal instruction", ILLEGAL;
    NONCONTINUABLE_EXCEPTION = 0xc000_0025, "attempt to continue a noncontinuable exception", ABORT;
    INVALID_DISPOSITION = 0xc000_0026, "invalid result from an exception handler", ABORT;
    UNWIND = 0xc000_0027, "unwind", ABORT;
    BAD_STACK = 0xc000_0028, "invalid stack during an unwind", SEGMENT;
    INVALID_UNWIND_TARGET = 0xc000_0029, "invalid unwind target", ABORT;
    ARRAY_BOUNDS_EXCEEDED = 0xc000_008c, "array bounds exceeded", SEGMENT;
    FLOAT_DENORMAL_OPERAND = 0xc000_008d, "floating-point denormal operand", ARITHMETIC;
    FLOAT_DIVIDE_BY_ZERO = 0xc000_008e, "floating-point division by zero", ARITHMETIC;
    FLOAT_INEXACT_RESULT = 0xc000_008f, "inexact floating-point result", ARITHMETIC;
    FLOAT_INVALID_OPERATION = 0xc000_0090, "invalid floating-point operation", ARITHMETIC;
    FLOAT_OVERFLOW = 0xc000_0091, "floating-point overflow", ARITHMETIC;
    FLOAT_STACK_CHECK = 0xc000_0092, "floating-point stack fault", ARITHMETIC;
    FLOAT_UNDERFLOW = 0xc000_0093, "floating-point underflow", ARITHMETIC;
    INTEGER_DIVIDE_BY_ZERO = 0xc000_0094, "integer division by zero", ARITHMETIC;
    INTEGER_OVERFLOW = 0xc000_0095, "integer overflow", ARITHMETIC;
    PRIVILEGED_INSTRUCTION = 0xc000_0096, "privileged instruction", ILLEGAL;
    STACK_OVERFLOW = 0xc000_00fd, "stack overflow", SEGMENT;
    BAD_FUNCTION_TABLE = 0xc000_00ff, "invalid unwind table", ABORT;
    FLOAT_MULTIPLE_TRAPS = 0xc000_02b5, "SIMD floating-point exception", ARITHMETIC;
    STACK_BUFFER_OVERRUN = 0xc000_0409, "fast fail", ABORT;
    ASSERTION_FAILURE = 0xc000_0420, "assertion failure", ABORT;
    FAIL_FAST = 0xc000_0602, "fail-fast exception", ABORT;
    CXX = 0xe06d_7363, "uncaught C++ exception", ABORT;
}
