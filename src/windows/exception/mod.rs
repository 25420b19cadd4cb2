//! To come.

pub const FAMILIES: &[super::api::Family] = &[];

/// Turns a fault, `int n` or `syscall` into an exception. It must not itself fail with `Failure::Fault`.
pub async fn on_trap(task: &mut super::api::Task, trap: crate::machine::Trap) -> super::api::Result<()> {
    Err(crate::machine::Stop::from(crate::machine::Crash::new(task, format!("{trap:?}"), None, 11)).into())
}
