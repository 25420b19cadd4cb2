//! The C runtime: one implementation behind msvcrt.dll, ucrtbase.dll and vcruntime140.dll.
//!
//! The first two keep separate state, and differ where programs can tell: see [`runtime`]. Everything that a program
//! may look at directly (`FILE`, `_environ`, `_ctype`, `errno`) lives in guest memory, and is read from there.
//! A function that is generic over `Unit` is both its narrow and its wide form. [`pure`] holds the algorithms.
//! Exceptions, `setjmp` and RTTI are in [`exception`](super::exception).

mod allocator;
mod calendar;
mod console;
mod conversion;
mod descriptor;
mod double_byte;
mod environment;
mod errors;
mod exit;
mod exposed;
mod files;
mod formatted;
mod integers;
mod locale;
mod locks;
mod math;
mod pure;
mod runtime;
mod signal;
mod sort;
mod spawn;
mod start;
mod stream;
mod string;
mod text;
mod threads;
mod variables;
mod wrappers;

pub use allocator::{allocate, free};
pub use errors::set_errno;
pub use exit::detach;
pub use pure::arguments::split as split_command_line;
pub use signal::{abort, call_signal_handler, take_signal_handler};
pub use start::attach;

use super::api::Family;

pub const MSVCRT: &[&str] = &["msvcrt"];
pub const UCRT: &[&str] = &["ucrtbase"];
pub const CRT: &[&str] = &["msvcrt", "ucrtbase"];
const VCRUNTIME: &[&str] = &["vcruntime140"];
/// The functions that a compiler may call by itself are in its own support DLL too.
const INTRINSICS: &[&str] = &["msvcrt", "ucrtbase", "vcruntime140"];

pub const FAMILIES: &[Family] = &concatenated::<{ family_count() }>();

const GROUPS: &[&[Family]] = &[
    &allocator::FAMILIES,
    &calendar::clock::FAMILIES,
    &calendar::dates::FAMILIES,
    &calendar::zone::FAMILIES,
    &conversion::FAMILIES,
    &[descriptor::FAMILY, descriptor::open::FAMILY, descriptor::transfer::FAMILY],
    &environment::FAMILIES,
    &errors::FAMILIES,
    &exit::FAMILIES,
    &[files::names::FAMILY, files::manage::FAMILY],
    &files::status::FAMILIES,
    &formatted::input::FAMILIES,
    &formatted::output::FAMILIES,
    &integers::FAMILIES,
    &locale::ctype::FAMILIES,
    &[locale::multibyte::FAMILY, locale::unicode::FAMILY],
    &locale::select::FAMILIES,
    &console::FAMILIES,
    &[locks::FAMILY],
    &[math::complex::FAMILY, math::handler::FAMILY],
    &math::environment::FAMILIES,
    &math::functions::FAMILIES,
    &math::parts::FAMILIES,
    &signal::FAMILIES,
    &[sort::FAMILY, spawn::FAMILY],
    &start::FAMILIES,
    &stream::characters::FAMILIES,
    &stream::control::FAMILIES,
    &stream::open::FAMILIES,
    &string::block::FAMILIES,
    &[string::checked::FAMILY, string::compare::FAMILY, string::copy::FAMILY],
    &double_byte::classes::FAMILIES,
    &[double_byte::edit::FAMILY, double_byte::japanese::FAMILY, double_byte::search::FAMILY],
    &string::search::FAMILIES,
    &[threads::FAMILY],
    &variables::FAMILIES,
    &wrappers::FAMILIES,
];

const fn family_count() -> usize {
    let (mut count, mut groups) = (0, GROUPS);
    while let [group, rest @ ..] = groups {
        (count, groups) = (count + group.len(), rest);
    }
    count
}

const fn concatenated<const COUNT: usize>() -> [Family; COUNT] {
    let (mut all, mut index, mut groups) = ([const { Family { dlls: &[], declare: |_| {} } }; COUNT], 0, GROUPS);
    while let &[mut group, ref rest @ ..] = groups {
        while let [family, others @ ..] = group {
            all[index] = Family { ..*family };
            (index, group) = (index + 1, others);
        }
        groups = rest;
    }
    all
}
