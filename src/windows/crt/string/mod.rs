//! `<string.h>`, with its wide, bounds-checked and multibyte twins.

pub mod block;
pub mod checked;
pub mod compare;
pub mod copy;
pub mod search;
