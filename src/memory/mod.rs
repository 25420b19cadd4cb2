//! The simulated address space.
