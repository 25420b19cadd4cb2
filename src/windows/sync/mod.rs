//! To come.

pub const FAMILIES: &[super::api::Family] = &[];
