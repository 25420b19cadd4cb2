//! Delay-loaded imports. Their slots begin by pointing at code in the image that asks for them to be bound.
//!
//! Most programs link in a helper that uses `LoadLibrary` and `GetProcAddress`. The others call this one.

use object::LittleEndian as LE;
use object::pe::ImageDelayloadDescriptor;

use super::load::{find_export, load};
use super::search_path::LoadFlags;
use super::{Handle, module_of};
use crate::image::pe::{Mapped, Symbol, View};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Failure, Family, KERNEL32, NTDLL, Result, Task, exports};
use crate::windows::codes::Error;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    ResolveDelayLoadedAPI = resolve, partial("stops the program if the import is missing, without calling the hooks");
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    LdrResolveDelayLoadedAPI = resolve, partial("stops the program if the import is missing, without calling the hooks");
};

async fn resolve(
    task: &mut Task,
    importer: Handle,
    descriptor: Ptr,
    _dll_hook: Ptr,
    _system_hook: Ptr,
    slot: Ptr<Word>,
    _flags: u32,
) -> Result<Word> {
    let image = Mapped { memory: task.memory(), base: importer.address() };
    let (library, symbol, cached) = describe(&image, descriptor, slot).ok_or(Error::INVALID_PARAMETER)?;
    let bind = async |task: &mut Task| {
        if cached.read(task.memory())?.is_null() {
            let handle = load(task, &library, LoadFlags::empty()).await?;
            patch(task, cached.address(), handle.address())?;
        }
        let module = module_of(&task.process, cached.read(task.memory())?)?;
        let address = find_export(task, &module, &symbol).await?;
        patch(task, slot.address(), address).map(|()| Word(address))
    };
    bind(task).await.map_err(|failure| match failure {
        Failure::Error(error) => Failure::unsupported(format!("delay-loading {symbol} of {library} gave {error:?}")),
        other => other,
    })
}

/// The DLL and symbol that a slot stands for, and where the image keeps that DLL's handle.
fn describe(image: &Mapped, descriptor: Ptr, slot: Ptr<Word>) -> Option<(String, Symbol, Ptr<Handle>)> {
    let descriptor: ImageDelayloadDescriptor = image.structure(descriptor.address().checked_sub(image.base)?)?;
    let table = image.base + u64::from(descriptor.import_address_table_rva.get(LE));
    let entry = slot.address().checked_sub(table)?.checked_add(descriptor.import_name_table_rva.get(LE).into())?;
    let symbol = Symbol::from_lookup_entry(image, image.word(entry)?)?;
    let library = String::from_utf8_lossy(&image.name(descriptor.dll_name_rva.get(LE).into())?).into_owned();
    Some((library, symbol, Ptr::new(image.base + u64::from(descriptor.module_handle_rva.get(LE)))))
}

/// With Control Flow Guard, these variables are read-only.
fn patch(task: &Task, address: u64, value: u64) -> Result<()> {
    Ok(task.memory().patch(address, &value.to_le_bytes()[..task.width().bytes() as usize])?)
}
