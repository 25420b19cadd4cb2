//! The Windows that a guest sees. It is built in, and needs no Microsoft file.
//!
//! [`api`] says how a function is declared. Each other module is a group of families with their own state.

pub mod api;
pub mod child;
pub mod codes;
pub mod crt;
pub mod environment;
pub mod exception;
pub mod heap;
pub mod io;
pub mod library;
pub mod locale;
pub mod object;
mod run;
pub mod services;
mod shell;
mod state;
pub mod sync;
pub mod system;
pub mod text;
pub mod thread;
pub mod time;
pub mod virtual_memory;

pub use state::{Process, Thread};

static FAMILIES: &[&[api::Family]] = &[
    child::FAMILIES,
    crt::FAMILIES,
    environment::FAMILIES,
    exception::FAMILIES,
    heap::FAMILIES,
    io::FAMILIES,
    library::FAMILIES,
    locale::FAMILIES,
    object::FAMILIES,
    services::FAMILIES,
    sync::FAMILIES,
    system::FAMILIES,
    text::FAMILIES,
    thread::FAMILIES,
    time::FAMILIES,
    virtual_memory::FAMILIES,
];
