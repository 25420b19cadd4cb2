//! How a built-in function is declared, called, and calls back.
//!
//! A function is ordinary Rust whose signature is its ABI for both widths. One line of [`exports!`] names it:
//!
//! ```text
//! fn get_tick_count(thread: &mut Thread) -> Result<u32> { … }
//! fn delete_file<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<Success> { … }
//! async fn qsort(task: &mut Task, base: Ptr, count: Word, size: Word, compare: Ptr) -> Result<()> { … }
//!
//! pub const FAMILY: Family = exports! { stdcall in KERNEL32:
//!     GetTickCount = get_tick_count;
//!     DeleteFileA / DeleteFileW = delete_file;
//!     Beep = beep, partial("makes no sound");
//! };
//! ```
//!
//! That yields the export, its stub, the marshalling, the trace line and the row in the coverage page.
//! A function that calls guest code is `async`, and holds no host stack while the guest runs: see [`Task`].

mod argument;
mod declaration;
mod failure;
mod function;
mod result;
mod shortcuts;
mod task;

pub use argument::{Argument, Arguments, Char, Str, VaList, VarArgs};
pub use declaration::{
    Body, CALLBACK_RETURN, Call, Export, Family, KERNEL32, NOT_IMPLEMENTED, NTDLL, Support, all_exports, trap_stub,
};
pub(crate) use declaration::{export, exports};
pub use failure::{Failure, Result};
pub use function::{Function, Outcome, shape};
pub use result::{Or, Return, Success};
pub use task::{CallerState, Task};
pub(super) use task::{Job, Suspended};
