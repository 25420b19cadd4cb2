//! COM's per-thread initialisation and its allocator. No class is registered.

use super::free;
use super::hresult::Hresult;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::{Thread, heap};

pub const DLLS: &[&str] = &["ole32", "combase"];

pub const FAMILY: Family = exports! { stdcall in DLLS:
    CoInitialize = initialize_apartment;
    CoInitializeEx = initialize;
    CoUninitialize = uninitialize;
    CoCreateInstance = create_instance, partial("no class is registered");
    CLSIDFromProgID = class_of_name, partial("no class is registered");
    ProgIDFromCLSID = name_of_class, partial("no class is registered");
    CoTaskMemAlloc = allocate;
    CoTaskMemRealloc = reallocate;
    CoTaskMemFree = free;
};

const APARTMENT_THREADED: u32 = 2;

#[derive(Default)]
struct Apartment {
    entries: u32,
    model: u32,
}

fn initialize(thread: &mut Thread, _reserved: Ptr, flags: u32) -> Result<Hresult> {
    let apartment = thread.state::<Apartment>();
    if apartment.entries > 0 && apartment.model != flags & APARTMENT_THREADED {
        return Ok(Hresult::CHANGED_MODE);
    }
    *apartment = Apartment { entries: apartment.entries.saturating_add(1), model: flags & APARTMENT_THREADED };
    Ok(if apartment.entries == 1 { Hresult::OK } else { Hresult::FALSE })
}

fn initialize_apartment(thread: &mut Thread, reserved: Ptr) -> Result<Hresult> {
    initialize(thread, reserved, APARTMENT_THREADED)
}

fn uninitialize(thread: &mut Thread) -> Result<()> {
    let apartment = thread.state::<Apartment>();
    apartment.entries = apartment.entries.saturating_sub(1);
    Ok(())
}

fn create_instance(
    thread: &mut Thread,
    _class: Ptr,
    _outer: Ptr,
    _context: u32,
    _interface: Ptr,
    result: Ptr<Ptr>,
) -> Result<Hresult> {
    result.write(thread.memory(), Ptr::NULL)?;
    Ok(if thread.state::<Apartment>().entries == 0 { Hresult::NOT_INITIALIZED } else { Hresult::CLASS_NOT_REGISTERED })
}

fn class_of_name(thread: &mut Thread, _name: Str<u16>, result: Ptr<u128>) -> Result<Hresult> {
    result.write(thread.memory(), 0)?;
    Ok(Hresult::BAD_CLASS_STRING)
}

fn name_of_class(thread: &mut Thread, _class: Ptr, result: Ptr<Ptr>) -> Result<Hresult> {
    result.write(thread.memory(), Ptr::NULL)?;
    Ok(Hresult::CLASS_NOT_REGISTERED)
}

fn allocate(thread: &mut Thread, size: Word) -> Result<Ptr> {
    heap::allocate(&thread.process, size.0).map(Ptr::new)
}

fn reallocate(thread: &mut Thread, block: Ptr, size: Word) -> Result<Ptr> {
    match (block.address(), size.0) {
        (0, _) => allocate(thread, size),
        (_, 0) => free(thread, block).map(|()| Ptr::NULL),
        (block, size) => heap::reallocate(&thread.process, block, size).map(Ptr::new),
    }
}
