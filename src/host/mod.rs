//! The host OS.
