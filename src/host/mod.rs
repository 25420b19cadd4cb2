//! The only layer that knows the host: reservations, fault-tolerant copies, signals and mapped files.
#![allow(unsafe_code)]

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("premain's host layer supports x86-64 Linux only");

pub mod access;
mod barrier;
mod fork;
mod heap;
mod interrupt;
pub mod landlock;
pub mod linux;
mod mapped_file;
mod reservation;
pub mod signals;

pub use barrier::Barrier;
pub use fork::{exit_now, fork};
pub use heap::{HUGE_PAGE, move_heap_to_huge_page};
pub use interrupt::Interrupt;
pub use mapped_file::MappedFile;
pub use reservation::Reservation;
