//! The parts of the C runtime that are functions of their input alone: they know no process and no guest memory.

pub mod arguments;
pub mod calendar;
pub mod classes;
pub mod float_text;
pub mod number;
pub mod path;
pub mod printf;
pub mod scanf;
pub mod strftime;
pub mod text_mode;
pub mod unit;
