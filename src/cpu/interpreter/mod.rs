//! The interpreter: the one written statement of what each instruction does.

mod context;
mod flags;
mod op;
mod vector;
mod x87;

use context::Context;
use flags::Flags;
use op::{Handler, Op};
