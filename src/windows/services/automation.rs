//! oleaut32's strings and variants. A `BSTR` points to UTF-16 text, after its size in bytes and before a zero.

use super::hresult::Hresult;
use crate::guest_struct;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Failure, Family, Result, Str, Task, exports};
use crate::windows::{Thread, heap};

const OLEAUT32: &[&str] = &["oleaut32"];

pub const FAMILY: Family = exports! { stdcall in OLEAUT32:
    SysAllocString = allocate_terminated;
    SysAllocStringLen = allocate_units;
    SysAllocStringByteLen = allocate_bytes;
    SysFreeString = free_string;
    SysStringLen = length_in_units;
    SysStringByteLen = length_in_bytes;
    VariantInit = initialize_variant;
    VariantClear = clear_variant, partial("no arrays or records");
    VariantCopy = copy_variant, partial("no arrays or records");
    GetErrorInfo = error_information;
    CreateTypeLib2 = create_type_library, partial("only checks its arguments");
};

/// Before the text: the size, and padding that keeps the text aligned.
const HEADER: u64 = 8;

mod variant_type {
    pub const STRING: u16 = 8;
    pub const DISPATCH: u16 = 9;
    pub const UNKNOWN: u16 = 13;
    pub const LAST_SCALAR: u16 = 23;
    pub const RECORD: u16 = 36;
    pub const ARRAY: u16 = 0x2000;
    pub const BY_REFERENCE: u16 = 0x4000;
}

/// `IUnknown`'s methods, by their place in the virtual table.
const ADD_REFERENCE: u64 = 1;
const RELEASE: u64 = 2;

guest_struct! {
    struct Variant {
        kind: u16,
        reserved: [u16; 3],
        value: [Word; 2],
    }
}

fn new_string(thread: &Thread, source: Ptr, size: u64) -> Result<Ptr> {
    let Ok(prefix) = u32::try_from(size) else { return Ok(Ptr::NULL) };
    let text = heap::allocate_zeroed(&thread.process, HEADER + size + 3)? + HEADER;
    thread.memory().write(text - 4, prefix)?;
    if !source.is_null() {
        thread.memory().copy(text, source.address(), size)?;
    }
    Ok(Ptr::new(text))
}

fn allocate_terminated(thread: &mut Thread, text: Str<u16>) -> Result<Ptr> {
    if text.is_null() {
        return Ok(Ptr::NULL);
    }
    new_string(thread, text.0.cast(), 2 * text.units(thread.memory())?.len() as u64)
}

fn allocate_units(thread: &mut Thread, text: Ptr, count: u32) -> Result<Ptr> {
    new_string(thread, text, 2 * u64::from(count))
}

fn allocate_bytes(thread: &mut Thread, text: Ptr, size: u32) -> Result<Ptr> {
    new_string(thread, text, size.into())
}

fn free_string(thread: &mut Thread, text: Ptr) -> Result<()> {
    text.non_null().map_or(Ok(()), |text| heap::free(&thread.process, text.address().wrapping_sub(HEADER)))
}

fn length_in_bytes(thread: &mut Thread, text: Ptr) -> Result<u32> {
    Ok(text.non_null().map_or(Ok(0), |text| thread.memory().read(text.address().wrapping_sub(4)))?)
}

fn length_in_units(thread: &mut Thread, text: Ptr) -> Result<u32> {
    Ok(length_in_bytes(thread, text)? / 2)
}

fn initialize_variant(thread: &mut Thread, variant: Ptr<Variant>) -> Result<()> {
    Ok(Variant::kind(variant, thread.width()).write(thread.memory(), 0)?)
}

impl Variant {
    fn is_valid(&self) -> Result<bool> {
        use variant_type::*;
        match self.kind {
            kind if kind & BY_REFERENCE != 0 => Ok(true),
            kind if kind & ARRAY != 0 || kind == RECORD => {
                Err(Failure::unsupported("a VARIANT with an array or a record"))
            }
            kind => Ok(kind <= LAST_SCALAR),
        }
    }

    /// Calls a method of the interface that the variant holds, if it holds one.
    async fn call_interface(&self, task: &mut Task, method: u64) -> Result<()> {
        if let (variant_type::DISPATCH | variant_type::UNKNOWN, object @ 1..) = (self.kind, self.value[0].0) {
            let table = Ptr::<Word>::new(task.memory().read_word(object)?);
            let function = table.at(method, task.width()).read(task.memory())?;
            task.call(function.0, &[object]).await?;
        }
        Ok(())
    }
}

async fn clear_variant(task: &mut Task, pointer: Ptr<Variant>) -> Result<Hresult> {
    let variant = pointer.read(task.memory())?;
    if !variant.is_valid()? {
        return Ok(Hresult::BAD_VARIANT_TYPE);
    }
    if variant.kind == variant_type::STRING {
        free_string(task, Ptr::new(variant.value[0].0))?;
    }
    variant.call_interface(task, RELEASE).await?;
    initialize_variant(task, pointer).map(|()| Hresult::OK)
}

async fn copy_variant(task: &mut Task, to: Ptr<Variant>, from: Ptr<Variant>) -> Result<Hresult> {
    let mut variant = from.read(task.memory())?;
    if to == from {
        return Ok(Hresult::OK);
    }
    if !variant.is_valid()? || clear_variant(task, to).await? != Hresult::OK {
        return Ok(Hresult::BAD_VARIANT_TYPE);
    }
    if variant.kind == variant_type::STRING {
        let text = Ptr::new(variant.value[0].0);
        let size = length_in_bytes(task, text)?;
        variant.value[0] = Word(allocate_bytes(task, text, size)?.address());
    }
    variant.call_interface(task, ADD_REFERENCE).await?;
    to.write(task.memory(), variant)?;
    Ok(Hresult::OK)
}

fn create_type_library(_: &mut Thread, _system: u32, name: Str<u16>, result: Ptr<Ptr>) -> Result<Hresult> {
    if name.is_null() || result.is_null() {
        return Ok(Hresult::INVALID_ARGUMENT);
    }
    Err(Failure::unsupported("creating a type library"))
}

/// Nothing here sets an error object.
fn error_information(thread: &mut Thread, _reserved: u32, result: Ptr<Ptr>) -> Result<Hresult> {
    result.write(thread.memory(), Ptr::NULL)?;
    Ok(Hresult::FALSE)
}
