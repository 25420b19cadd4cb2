//! Finding the unwind information of 64-bit code: in its image, or in a table that a JIT compiler has registered.

use std::ops::Range;

use parking_lot::RwLock;

use super::record::code;
use super::unhandled::abandon;
use super::{Context, KERNEL32_AND_NTDLL};
use crate::guest_struct;
use crate::image::unwind_x64::{Function, FunctionTable};
use crate::memory::{Ptr, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, NTDLL, Result, Task, exports};
use crate::windows::codes::Status;

pub const LOOKUP: Family = exports! { stdcall in KERNEL32_AND_NTDLL:
    RtlLookupFunctionEntry = lookup_function_entry, only(Width::Bits64);
    RtlVirtualUnwind = virtual_unwind, only(Width::Bits64);
    RtlAddFunctionTable = add_table, only(Width::Bits64);
    RtlInstallFunctionTableCallback = add_callback, only(Width::Bits64);
    RtlDeleteFunctionTable = delete_table, only(Width::Bits64);
};

pub const GROWABLE: Family = exports! { stdcall in NTDLL:
    RtlLookupFunctionTable = lookup_image_table, only(Width::Bits64);
    RtlAddGrowableFunctionTable = add_growable_table, only(Width::Bits64);
    RtlGrowFunctionTable = grow_table, only(Width::Bits64);
    RtlDeleteGrowableFunctionTable = delete_table, only(Width::Bits64);
};

/// Registration fails beyond this many, as it would on Windows for lack of memory.
const MAX_TABLES: usize = 1 << 20;
/// A callback's identifier has these bits set, which tells it from a table's address.
const CALLBACK_TAG: u64 = 3;

guest_struct! {
    /// `KNONVOLATILE_CONTEXT_POINTERS`: where on the stack each register was saved.
    struct SavedRegisters {
        xmm: [u64; 16],
        gpr: [u64; 16],
    }
}

#[derive(Clone, Copy)]
enum Source {
    Table { table: FunctionTable, sorted: bool },
    Callback { base: u64, function: u64, argument: u64 },
}

struct Dynamic {
    /// What the guest deletes it by.
    key: u64,
    code: Range<u64>,
    source: Source,
}

fn dynamic_tables(thread: &Thread) -> &RwLock<Vec<Dynamic>> {
    thread.process.state()
}

fn image_table(thread: &Thread, address: u64) -> Option<FunctionTable> {
    FunctionTable::of_image(thread.memory(), thread.machine.module_at(address)?.base)
}

/// The function that contains `address`, unless it is a leaf.
pub async fn find_function(task: &mut Task, address: u64) -> Result<Option<Function>> {
    if let Some(function) = image_table(task, address).and_then(|table| table.find(task.memory(), address)) {
        return Ok(Some(function));
    }
    let source = dynamic_tables(task).read().iter().find(|it| it.code.contains(&address)).map(|it| it.source);
    Ok(match source {
        None => None,
        Some(Source::Table { table, sorted: true }) => table.find(task.memory(), address),
        Some(Source::Table { table, sorted: false }) => (0..table.count)
            .map_while(|index| table.entry(task.memory(), index))
            .find(|function| (function.begin..function.end).contains(&address)),
        Some(Source::Callback { base, function, argument }) => {
            let entry = task.call(function, &[address, argument]).await?;
            Function::read(task.memory(), base, entry)
        }
    })
}

async fn lookup_function_entry(task: &mut Task, address: Word, base: Ptr<u64>, _history: Ptr) -> Result<Ptr> {
    let function = find_function(task, address.0).await?;
    let image = || task.machine.module_at(address.0).map(|module| module.base);
    base.write(task.memory(), function.map(|function| function.base).or_else(image).unwrap_or(0))?;
    Ok(Ptr::new(function.map_or(0, |function| function.entry)))
}

fn lookup_image_table(thread: &mut Thread, address: Word, base: Ptr<u64>, size: Ptr<u32>) -> Result<Ptr> {
    let Some(table) = image_table(thread, address.0) else { return Ok(Ptr::NULL) };
    base.write(thread.memory(), table.base)?;
    size.write(thread.memory(), table.count * Function::SIZE as u32)?;
    Ok(if table.count == 0 { Ptr::NULL } else { Ptr::new(table.entries) })
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn virtual_unwind(
    thread: &mut Thread,
    handler_kinds: u8,
    base: Word,
    pc: Word,
    entry: Ptr,
    context: Ptr<Context>,
    handler_data: Ptr<u64>,
    establisher: Ptr<u64>,
    saved: Ptr<SavedRegisters>,
) -> Result<Ptr> {
    let memory = thread.memory();
    let mut registers = Context::registers(context, memory)?;
    let function = Function::read(memory, base.0, entry.address());
    let frame = function.and_then(|function| function.unwind(memory, pc.0, &mut registers));
    let frame = frame.ok_or_else(|| abandon(thread, code::BAD_FUNCTION_TABLE))?;
    Context::set_registers(context, memory, &registers)?;
    establisher.write_optional(memory, frame.establisher)?;
    if let Some(old) = saved.read_optional(memory)? {
        let merge = |old: [u64; 16], new: [u64; 16]| std::array::from_fn(|n| if new[n] == 0 { old[n] } else { new[n] });
        saved.write(
            memory,
            SavedRegisters { xmm: merge(old.xmm, frame.xmm_slots), gpr: merge(old.gpr, frame.gpr_slots) },
        )?;
    }
    let Some(handler) = frame.handler.filter(|handler| handler.kinds & handler_kinds != 0) else {
        return Ok(Ptr::NULL);
    };
    handler_data.write_optional(memory, handler.data)?;
    Ok(Ptr::new(handler.address))
}

fn register(thread: &Thread, key: u64, code: Range<u64>, source: Source) -> bool {
    let mut tables = dynamic_tables(thread).write();
    let has_room = tables.len() < MAX_TABLES;
    tables.extend(has_room.then_some(Dynamic { key, code, source }));
    has_room
}

fn add_table(thread: &mut Thread, entries: Ptr, count: u32, base: Word) -> Result<bool> {
    let fields: Vec<[u32; 3]> = thread.memory().read_vec(entries.address(), count.into())?;
    let absolute = |rva: Option<u32>| base.0.wrapping_add(rva.unwrap_or(0).into());
    let code =
        absolute(fields.iter().map(|&[begin, ..]| begin).min())..absolute(fields.iter().map(|&[_, end, _]| end).max());
    let table = FunctionTable { base: base.0, entries: entries.address(), count };
    Ok(register(thread, entries.address(), code, Source::Table { table, sorted: fields.is_sorted() }))
}

fn add_callback(
    thread: &mut Thread,
    key: Word,
    base: Word,
    size: u32,
    function: Ptr,
    argument: Word,
    _: Ptr,
) -> Result<bool> {
    let source = Source::Callback { base: base.0, function: function.address(), argument: argument.0 };
    Ok(key.0 & CALLBACK_TAG == CALLBACK_TAG
        && register(thread, key.0, base.0..base.0.saturating_add(size.into()), source))
}

fn add_growable_table(
    thread: &mut Thread,
    handle: Ptr<Ptr>,
    entries: Ptr,
    count: u32,
    _capacity: u32,
    start: Word,
    end: Word,
) -> Result<Status> {
    handle.write(thread.memory(), entries)?;
    let table = FunctionTable { base: start.0, entries: entries.address(), count };
    let registered = register(thread, entries.address(), start.0..end.0, Source::Table { table, sorted: true });
    Ok(if registered { Status::SUCCESS } else { Status::NO_MEMORY })
}

fn grow_table(thread: &mut Thread, key: Word, count: u32) -> Result<()> {
    let mut tables = dynamic_tables(thread).write();
    if let Some(Dynamic { source: Source::Table { table, .. }, .. }) = tables.iter_mut().find(|it| it.key == key.0) {
        table.count = table.count.max(count);
    }
    Ok(())
}

fn delete_table(thread: &mut Thread, key: Word) -> Result<bool> {
    let mut tables = dynamic_tables(thread).write();
    let place = tables.iter().position(|it| it.key == key.0);
    Ok(place.map(|place| tables.remove(place)).is_some())
}
