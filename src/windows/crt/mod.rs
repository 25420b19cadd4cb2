//! To come.

pub const FAMILIES: &[super::api::Family] = &[];

pub fn set_errno(_: &mut super::Thread, _errno: i32) -> super::api::Result<()> {
    Err(super::api::Failure::unsupported("errno"))
}
