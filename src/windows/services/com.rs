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
    CoInitializeSecurity = initialize_security;
    CoGetApartmentType = apartment_type, partial("a thread that has not initialised COM is in no apartment");
    CoGetClassObject = class_object, partial("no class is registered");
    CoCreateInstance = create_instance, partial("no class is registered");
    CLSIDFromProgID = class_of_name, partial("no class is registered");
    ProgIDFromCLSID = name_of_class, partial("no class is registered");
    CoTaskMemAlloc = allocate;
    CoTaskMemRealloc = reallocate;
    CoTaskMemFree = free;
};

const OLE32: &[&str] = &["ole32"];
const COMBASE: &[&str] = &["combase"];

pub const OLE: Family = exports! { stdcall in OLE32:
    OleInitialize = initialize_apartment;
    OleUninitialize = uninitialize;
};

pub const RUNTIME: Family = exports! { stdcall in COMBASE:
    RoInitialize = initialize_runtime;
    RoUninitialize = uninitialize;
    RoGetActivationFactory = runtime_factory, partial("no class is registered");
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

fn initialize_runtime(thread: &mut Thread, multithreaded: bool) -> Result<Hresult> {
    initialize(thread, Ptr::NULL, if multithreaded { 0 } else { APARTMENT_THREADED })
}

#[derive(Default)]
struct SecurityIsSet(std::sync::atomic::AtomicBool);

/// The settings are for calls between processes, of which there are none. They can be made once.
#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn initialize_security(
    thread: &mut Thread,
    _descriptor: Ptr,
    _service_count: i32,
    _services: Ptr,
    _reserved: Ptr,
    _authentication: u32,
    _impersonation: u32,
    _identities: Ptr,
    _capabilities: u32,
    _reserved_too: Ptr,
) -> Result<Hresult> {
    const TOO_LATE: Hresult = Hresult(0x8001_0119);
    let was_set = thread.process.state::<SecurityIsSet>().0.swap(true, std::sync::atomic::Ordering::Relaxed);
    Ok(if was_set { TOO_LATE } else { Hresult::OK })
}

fn apartment_type(thread: &mut Thread, kind: Ptr<i32>, qualifier: Ptr<u32>) -> Result<Hresult> {
    const NONE: i32 = -1;
    const MULTITHREADED: i32 = 1;
    const MAIN_SINGLE_THREADED: i32 = 3;
    let (found, result) = match *thread.state::<Apartment>() {
        Apartment { entries: 0, .. } => (NONE, Hresult::NOT_INITIALIZED),
        Apartment { model: APARTMENT_THREADED, .. } => (MAIN_SINGLE_THREADED, Hresult::OK),
        _ => (MULTITHREADED, Hresult::OK),
    };
    kind.write(thread.memory(), found)?;
    qualifier.write(thread.memory(), 0)?;
    Ok(result)
}

fn class_object(
    thread: &mut Thread,
    class: Ptr,
    context: u32,
    _: Ptr,
    interface: Ptr,
    out: Ptr<Ptr>,
) -> Result<Hresult> {
    create_instance(thread, class, Ptr::NULL, context, interface, out)
}

fn runtime_factory(thread: &mut Thread, class: Ptr, interface: Ptr, result: Ptr<Ptr>) -> Result<Hresult> {
    create_instance(thread, class, Ptr::NULL, 0, interface, result)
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
