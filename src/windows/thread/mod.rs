//! Threads and processes as objects: how they start, are controlled from outside, and end; and what each thread
//! keeps for itself.

mod control;
mod fiber;
mod fls;
mod functions;
mod life;
mod native;
mod process;
mod settings;
mod snapshot;
mod tls;

pub use control::{Apc, ThreadObject, on_interrupt, run_apcs};
pub use life::{
    Start, current, end_if_sole_survivor, exit_process, exit_thread, is_sole_survivor, main_thread, run_main,
    shut_down, spawn, spawn_with, terminate_process, threads,
};
pub use process::{ProcessObject, STILL_ACTIVE, process_object, processes};
pub use settings::CONSOLE_SESSION;

use super::api::Family;

pub const FAMILIES: &[Family] = &[
    fiber::FAMILY,
    fls::FAMILY,
    functions::WIN32,
    functions::NATIVE,
    native::FAMILY,
    process::WIN32,
    process::NATIVE,
    settings::FAMILY,
    snapshot::FAMILY,
    tls::WIN32,
    tls::NATIVE,
];
