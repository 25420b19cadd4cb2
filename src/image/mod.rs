//! PE and ELF files as data.
