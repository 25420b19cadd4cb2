//! Delay-loaded imports. Their slots begin by pointing at code in the image that asks for them to be bound.
//!
//! Most programs link in a helper that uses `LoadLibrary` and `GetProcAddress`. The others call this one.

use object::LittleEndian as LE;
use object::pe::ImageDelayloadDescriptor;

use super::load::{find_export, load};
use super::search_path::LoadFlags;
use super::{Handle, module_of};
use crate::guest_struct;
use crate::image::pe::{Mapped, Symbol, View};
use crate::memory::{Ptr, Value, Word};
use crate::windows::api::{Failure, Family, KERNEL32, NTDLL, Result, Task, exports};
use crate::windows::codes::Error;
use crate::windows::{heap, system};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    ResolveDelayLoadedAPI = resolve;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    LdrResolveDelayLoadedAPI = resolve;
};

guest_struct! {
    /// `DELAYLOAD_INFO`.
    struct Report {
        length: u32,
        descriptor: Ptr,
        slot: Ptr<Word>,
        library: Word,
        by_name: u32,
        symbol: Word,
        module: Handle,
        unused: Word,
        error: u32,
    }
}

/// If the import is missing, the image's own hook may supply an address, or else the system's.
async fn resolve(
    task: &mut Task,
    importer: Handle,
    descriptor: Ptr,
    own_hook: Ptr,
    system_hook: Ptr,
    slot: Ptr<Word>,
    _flags: u32,
) -> Result<Word> {
    const NO_ADDRESS: u64 = 4;
    let image = Mapped { memory: task.memory(), base: importer.address() };
    let (library, symbol, cached, mut report) = describe(&image, descriptor, slot).ok_or(Error::INVALID_PARAMETER)?;
    let bind = async |task: &mut Task| {
        if cached.read(task.memory())?.is_null() {
            let handle = load(task, &library, LoadFlags::empty()).await?;
            patch(task, cached.address(), handle.address())?;
        }
        let module = module_of(&task.process, cached.read(task.memory())?)?;
        let address = find_export(task, &module, &symbol).await?;
        patch(task, slot.address(), address).map(|()| Word(address))
    };
    let error = match bind(task).await {
        Err(Failure::Error(error)) => error,
        bound => return bound,
    };
    (report.module, report.error) = (cached.read(task.memory())?, error.0);
    if !own_hook.is_null() {
        let copy = heap::allocate_bytes(&task.process, &system::encode(&report, task.width()))?;
        let address = task.call(own_hook.address(), &[NO_ADDRESS, copy]).await?;
        return heap::free(&task.process, copy).map(|()| Word(address));
    }
    match system_hook.address() {
        0 => Err(error.into()),
        hook => task.call(hook, &[report.library.0, report.symbol.0]).await.map(Word),
    }
}

/// The DLL and symbol that a slot stands for, where the image keeps that DLL's handle, and what a hook is told.
fn describe(image: &Mapped, at: Ptr, slot: Ptr<Word>) -> Option<(String, Symbol, Ptr<Handle>, Report)> {
    const HINT_SIZE: u64 = 2;
    let descriptor: ImageDelayloadDescriptor = image.structure(at.address().checked_sub(image.base)?)?;
    let table = image.base + u64::from(descriptor.import_address_table_rva.get(LE));
    let entry = slot.address().checked_sub(table)?.checked_add(descriptor.import_name_table_rva.get(LE).into())?;
    let symbol = Symbol::from_lookup_entry(image, image.word(entry)?)?;
    let library = String::from_utf8_lossy(&image.name(descriptor.dll_name_rva.get(LE).into())?).into_owned();
    let report = Report {
        length: Report::size(image.memory.width()) as u32,
        descriptor: at,
        slot,
        library: Word(image.base + u64::from(descriptor.dll_name_rva.get(LE))),
        by_name: matches!(symbol, Symbol::Name(_)).into(),
        symbol: Word(match symbol {
            Symbol::Name(_) => image.base + image.word(entry)? + HINT_SIZE,
            Symbol::Ordinal(ordinal) => ordinal.into(),
        }),
        ..Report::default()
    };
    Some((library, symbol, Ptr::new(image.base + u64::from(descriptor.module_handle_rva.get(LE))), report))
}

/// With Control Flow Guard, these variables are read-only.
fn patch(task: &Task, address: u64, value: u64) -> Result<()> {
    Ok(task.memory().patch(address, &value.to_le_bytes()[..task.width().bytes() as usize])?)
}
