//! The Windows system that a guest sees.
