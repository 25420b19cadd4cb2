//! To come.

pub mod path;

pub const FAMILIES: &[super::api::Family] = &[];
