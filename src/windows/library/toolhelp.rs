//! Toolhelp snapshots: lists of modules, threads and processes that are read one entry at a time.

use std::sync::Arc;

use parking_lot::Mutex;
use zerocopy::IntoBytes;

use super::built_in::Windows;
use super::loader;
use crate::guest_struct;
use crate::loader::pe::System;
use crate::machine::Module;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, KERNEL32, Or, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::path;
use crate::windows::object::{self, Handle, Object};
use crate::windows::system::{BASE_PRIORITY, encode};
use crate::windows::thread::ProcessObject;
use crate::windows::{Thread, text, thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    CreateToolhelp32Snapshot = create_snapshot, partial("lists no heaps");
    Module32First / Module32FirstW = read_module<true>;
    Module32Next / Module32NextW = read_module<false>;
    Process32First / Process32FirstW = read_process<true>;
    Process32Next / Process32NextW = read_process<false>;
    Thread32First = read_thread<true>;
    Thread32Next = read_thread<false>;
};

const SNAP_PROCESSES: u32 = 0x2;
const SNAP_THREADS: u32 = 0x4;
const SNAP_MODULES: u32 = 0x8;
const MODULE_NAME_UNITS: usize = 256;
const PATH_UNITS: usize = 260;

guest_struct! {
    /// Its name and its path follow.
    struct ModuleEntry {
        length: u32, unused: u32, process: u32, usage: [u32; 2], base: Word, image_size: u32, handle: Word,
    }

    struct ThreadEntry { length: u32, unused: u32, id: u32, process: u32, priority: u32, unused_too: [u32; 2] }

    struct ProcessEntry {
        length: u32, unused: u32, id: u32, heap: Word, module: u32, threads: u32, parent: u32, priority: u32,
        flags: u32,
        /// Where its name begins.
        name: [u8; 0],
    }
}

struct Snapshot {
    modules: Cursor<(u32, Arc<Module>)>,
    threads: Cursor<ThreadEntry>,
    processes: Cursor<(ProcessEntry, Arc<Module>)>,
}

struct Cursor<T> {
    entries: Vec<T>,
    next: Mutex<usize>,
}

impl Object for Snapshot {
    fn type_name(&self) -> &'static str {
        "Section"
    }
}

impl<T> Cursor<T> {
    fn new(wanted: bool, entries: impl IntoIterator<Item = T>) -> Self {
        Self { entries: entries.into_iter().filter(|_| wanted).collect(), next: Mutex::new(0) }
    }

    fn advance(&self, restart: bool) -> Result<&T> {
        let mut next = self.next.lock();
        *next = if restart { 1 } else { *next + 1 };
        Ok(self.entries.get(*next - 1).ok_or(Error::NO_MORE_FILES)?)
    }
}

/// `id` chooses whose modules to list; zero is the caller.
fn create_snapshot(thread: &mut Thread, flags: u32, id: u32) -> Result<Or<Handle, -1>> {
    let own = &thread.process;
    let target = match id {
        _ if id == 0 || id == own.id || flags & SNAP_MODULES == 0 => own.clone(),
        _ => object::session(own).find::<ProcessObject>(id).ok_or(Error::INVALID_PARAMETER)?.running()?,
    };
    let modules: Vec<_> =
        loader(&target).libraries().iter().map(|library| (target.id, library.module.clone())).collect();
    let (everyone, priority) = (thread::processes(own), BASE_PRIORITY);
    let threads = everyone.iter().flat_map(|process| thread::threads(process));
    let threads = threads.map(|it| ThreadEntry { id: it.id, process: it.process.id, priority, ..<_>::default() });
    let processes = everyone.iter().map(|process| {
        let (threads, parent) = (thread::threads(process).len() as u32, thread::process_object(process).parent_id());
        let entry = ProcessEntry { id: process.id, threads, parent, priority, ..<_>::default() };
        (entry, loader(process).program().clone())
    });
    let snapshot = Snapshot {
        modules: Cursor::new(flags & SNAP_MODULES != 0, modules),
        threads: Cursor::new(flags & SNAP_THREADS != 0, threads),
        processes: Cursor::new(flags & SNAP_PROCESSES != 0, processes),
    };
    own.handles().insert(Arc::new(snapshot), false).map(Or)
}

fn read_module<C: Char, const FIRST: bool>(thread: &mut Thread, snapshot: Handle, entry: Ptr) -> Result<Success> {
    const PERMANENT: u32 = 0xffff;
    let snapshot = thread.object::<Snapshot>(snapshot)?;
    let (process, module) = snapshot.modules.advance(FIRST)?;
    let (base, image_size) = (Word(module.base), module.size as u32);
    let fields =
        ModuleEntry { process: *process, usage: [PERMANENT; 2], base, image_size, handle: base, ..<_>::default() };
    let name = fixed_text::<C>(thread, &path::to_units(&module.name), MODULE_NAME_UNITS);
    let path = fixed_text::<C>(thread, &Windows.guest_path(module), PATH_UNITS);
    write_entry(thread, entry, &[encode(&fields, thread.width()), name, path].concat())
}

fn read_process<C: Char, const FIRST: bool>(thread: &mut Thread, snapshot: Handle, entry: Ptr) -> Result<Success> {
    let snapshot = thread.object::<Snapshot>(snapshot)?;
    let (fields, program) = snapshot.processes.advance(FIRST)?;
    let fields = &encode(fields, thread.width())[..ProcessEntry::name(Ptr::NULL, thread.width()).address() as usize];
    write_entry(thread, entry, &[fields, &fixed_text::<C>(thread, &path::to_units(&program.name), PATH_UNITS)].concat())
}

fn read_thread<const FIRST: bool>(thread: &mut Thread, snapshot: Handle, entry: Ptr) -> Result<Success> {
    write_entry(thread, entry, &encode(thread.object::<Snapshot>(snapshot)?.threads.advance(FIRST)?, thread.width()))
}

/// An array of `units` characters that holds as much of the text as fits before a zero.
fn fixed_text<C: Char>(thread: &Thread, text: &[u16], units: usize) -> Vec<u8> {
    let mut array = text::from_wide::<C>(&thread.process, text);
    array.truncate(units - 1);
    array.resize(units, C::from(0));
    array.as_bytes().to_vec()
}

/// An entry begins with its size, which the caller sets and which stays as it is.
fn write_entry(thread: &Thread, entry: Ptr, bytes: &[u8]) -> Result<Success> {
    const SIZE_FIELD: usize = size_of::<u32>();
    if (entry.cast::<u32>().read(thread.memory())? as usize) < bytes.len() {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    thread.memory().write_bytes(entry.address() + SIZE_FIELD as u64, &bytes[SIZE_FIELD..])?;
    Ok(Success)
}
