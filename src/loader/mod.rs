//! The steps from a file to a running process.
