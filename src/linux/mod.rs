//! The Linux system that a guest sees.
