//! The system calls, one file a family.
//!
//! A handler is a plain function whose parameter types say how to read its arguments and how to show them in a trace.
//! Each family lists its handlers in a [`calls!`] table, under the kernel's names, from which the numbers for both ABIs
//! and the coverage page follow.

/// `name;` uses the function of that name. `name(32)` is for one ABI only, `name = function` names the function, and
/// `, partial "…"` or `, refused "…"` says how the call falls short of Linux's.
macro_rules! calls {
    (@function $name:ident) => { $name };
    (@function $name:ident $function:expr) => { $function };
    ($($name:ident $(($bits:literal))? $(= $function:expr)? $(, $level:ident $note:literal)?;)*) => {
        pub(super) const CALLS: &[super::table::Call] = &[$(
            super::table::Call::new(
                stringify!($name),
                |task, registers| super::table::Handler::invoke(calls!(@function $name $($function)?), task, registers),
                |memory, values| super::table::Handler::show(calls!(@function $name $($function)?), memory, values),
            )$(.only($bits))?$(.$level($note))?
        ),*];
    };
}

mod attributes;
mod control;
pub mod coverage;
mod futex;
mod identity;
mod io;
mod memory;
mod names;
mod open;
mod poll;
mod process;
mod signal;
mod socket;
mod status;
mod system;
mod table;
mod thread;
mod time;
mod wait;

pub use futex::Futexes;
pub use system::RELEASE;
pub use table::dispatch;
pub use thread::reload_segments;

const FAMILIES: [(&str, &[table::Call]); 17] = [
    ("Reading and writing", io::CALLS),
    ("Opening and closing", open::CALLS),
    ("File status", status::CALLS),
    ("Names and folders", names::CALLS),
    ("File attributes", attributes::CALLS),
    ("Descriptor and terminal control", control::CALLS),
    ("Waiting for descriptors", poll::CALLS),
    ("Local sockets", socket::CALLS),
    ("Memory", memory::CALLS),
    ("Time and timers", time::CALLS),
    ("Futexes", futex::CALLS),
    ("Threads", thread::CALLS),
    ("Signals", signal::CALLS),
    ("Processes", process::CALLS),
    ("Waiting for children", wait::CALLS),
    ("Identity and limits", identity::CALLS),
    ("The system", system::CALLS),
];
