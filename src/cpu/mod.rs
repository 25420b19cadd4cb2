//! The processor: its state, and two engines with one behaviour.

mod code_space;
mod engine;
mod exit;
pub mod float;
pub mod fpu_image;
pub mod interpreter;
pub mod model;
mod state;
mod translator;

pub use code_space::CodeSpace;
pub use engine::{Engine, EngineKind, Executor};
pub use exit::{Exit, Fault, HOST_CALL_LENGTH, HOST_CALL_OPCODE, host_call_instruction};
pub use state::{Cpu, DEFAULT_MXCSR, DESCRIPTORS, X87, flag, reg, segment};
