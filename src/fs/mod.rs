//! The guest's view of files, shared by both systems.
