//! Reading and writing values. The A functions convert the three types that hold text.

use zerocopy::IntoBytes;

use super::store::{Path, Value, value_type};
use super::{path_below, path_of, store, with_key};
use crate::memory::Ptr;
use crate::windows::api::{Char, Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::object::Handle;
use crate::windows::services::{ADVAPI32, declined};
use crate::windows::text::{from_wide, to_wide, write_sized};
use crate::windows::{Thread, environment};

pub const VALUES: Family = exports! { stdcall in ADVAPI32:
    RegQueryValueExA / RegQueryValueExW = query;
    RegQueryValueA / RegQueryValueW = query_default;
    RegGetValueA / RegGetValueW = get;
    RegEnumValueA / RegEnumValueW = enumerate;
    RegSetValueExA / RegSetValueExW = set;
    RegSetKeyValueA / RegSetKeyValueW = set_below;
    RegLoadMUIStringW = load_translation, partial("finds no translation");
    RegSetValueA / RegSetValueW = set_default;
    RegDeleteKeyValueA / RegDeleteKeyValueW = delete_below;
    RegDeleteValueA / RegDeleteValueW = delete;
};

declined! {
    load_translation(Handle, Ptr, Ptr, u32, Ptr, u32, Ptr) -> Error = Error::FILE_NOT_FOUND;
}

const UNSUPPORTED_TYPE: Error = Error(1630);
const ANY_TYPE: u32 = 0xffff;
const NO_EXPANSION: u32 = 0x1000_0000;

fn is_text(kind: u32) -> bool {
    matches!(kind, value_type::TEXT | value_type::EXPANDABLE_TEXT | value_type::TEXT_LIST)
}

/// The `RRF_RT_*` bit of a type.
fn type_flag(kind: u32) -> u32 {
    use value_type::*;
    match kind {
        0 | TEXT | EXPANDABLE_TEXT | BINARY | NUMBER_32 => 1 << kind,
        TEXT_LIST => 0x20,
        NUMBER_64 => 0x40,
        _ => 0,
    }
}

fn units(data: &[u8]) -> Vec<u16> {
    data.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect()
}

/// Null is the key's default value.
fn value_name<C: Char>(thread: &Thread, name: Str<C>) -> Result<Vec<u16>> {
    Ok(name.optional(thread)?.unwrap_or_default())
}

/// Where a caller wants a value. Each is optional, and `size` starts as the capacity.
struct Results {
    kind: Ptr<u32>,
    data: Ptr,
    size: Ptr<u32>,
}

impl Results {
    fn write<C: Char>(self, thread: &Thread, mut value: Value) -> Result<Error> {
        let memory = thread.memory();
        if !C::WIDE && is_text(value.kind) {
            value.data = from_wide(&thread.process, &units(&value.data));
        }
        self.kind.write_optional(memory, value.kind)?;
        let Some(capacity) = self.size.read_optional(memory)? else {
            return Ok(if self.data.is_null() { Error::SUCCESS } else { Error::INVALID_PARAMETER });
        };
        self.size.write(memory, value.data.len() as u32)?;
        match self.data.address() {
            0 => {}
            _ if value.data.len() > capacity as usize => return Ok(Error::MORE_DATA),
            data => memory.write_bytes(data, &value.data)?,
        }
        Ok(Error::SUCCESS)
    }
}

fn query<C: Char>(
    thread: &mut Thread,
    key: Handle,
    name: Str<C>,
    _reserved: Ptr,
    kind: Ptr<u32>,
    data: Ptr,
    size: Ptr<u32>,
) -> Result<Error> {
    let name = value_name(thread, name)?;
    let value = with_key(thread, key, |key| Ok(key.value(&name)?.clone()))?;
    Results { kind, data, size }.write::<C>(thread, value)
}

/// The outer error is that the key is missing, and the inner that the value is.
fn find(thread: &Thread, path: &Path, name: &[u16]) -> Result<Result<Value, Error>> {
    Ok(store(thread).lock().get(path).ok_or(Error::FILE_NOT_FOUND)?.value(name).cloned())
}

/// A default value that is not set reads as empty text.
fn query_default<C: Char>(thread: &mut Thread, key: Handle, below: Str<C>, data: Ptr, size: Ptr<u32>) -> Result<Error> {
    let empty = Value { name: Vec::new(), kind: value_type::TEXT, data: vec![0; 2] };
    let value = find(thread, &path_below(thread, key, below)?, &[])?.unwrap_or(empty);
    Results { kind: Ptr::NULL, data, size }.write::<C>(thread, value)
}

/// Unlike `query`, this checks the type, expands variables, and terminates text.
#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn get<C: Char>(
    thread: &mut Thread,
    key: Handle,
    below: Str<C>,
    name: Str<C>,
    flags: u32,
    kind: Ptr<u32>,
    data: Ptr,
    size: Ptr<u32>,
) -> Result<Error> {
    let mut value = find(thread, &path_below(thread, key, below)?, &value_name(thread, name)?)??;
    if is_text(value.kind) {
        let mut text = units(&value.data);
        text.extend((text.last() != Some(&0)).then_some(0));
        if value.kind == value_type::EXPANDABLE_TEXT && flags & NO_EXPANSION == 0 {
            (value.kind, text) = (value_type::TEXT, environment::variables(&thread.process)?.expand(&text));
        }
        value.data = text.as_bytes().to_vec();
    }
    if flags & ANY_TYPE != ANY_TYPE && flags & type_flag(value.kind) == 0 {
        return Ok(UNSUPPORTED_TYPE);
    }
    Results { kind, data, size }.write::<C>(thread, value)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn enumerate<C: Char>(
    thread: &mut Thread,
    key: Handle,
    index: u32,
    name: Ptr<C>,
    name_size: Ptr<u32>,
    _reserved: Ptr,
    kind: Ptr<u32>,
    data: Ptr,
    size: Ptr<u32>,
) -> Result<Error> {
    let value = with_key(thread, key, |key| Ok(key.values.get(index as usize).ok_or(Error::NO_MORE_ITEMS)?.clone()))?;
    write_sized(thread, name, name_size, &value.name, Error::MORE_DATA)?;
    Results { kind, data, size }.write::<C>(thread, value)
}

fn set_at<C: Char>(thread: &Thread, path: &Path, name: Str<C>, kind: u32, data: Ptr, size: u32) -> Result<Error> {
    let mut data: Vec<u8> = thread.memory().read_vec(data.address(), size.into()).map_err(|_| Error::NOACCESS)?;
    if !C::WIDE && is_text(kind) {
        data = to_wide(&thread.process, &data).as_bytes().to_vec();
    }
    store(thread).lock().set_value(path, Value { name: value_name(thread, name)?, kind, data })?;
    Ok(Error::SUCCESS)
}

fn set<C: Char>(
    thread: &mut Thread,
    key: Handle,
    name: Str<C>,
    _reserved: u32,
    kind: u32,
    data: Ptr,
    size: u32,
) -> Result<Error> {
    set_at(thread, &path_of(thread, key)?, name, kind, data, size)
}

fn set_below<C: Char>(
    thread: &mut Thread,
    key: Handle,
    below: Str<C>,
    name: Str<C>,
    kind: u32,
    data: Ptr,
    size: u32,
) -> Result<Error> {
    let path = path_below(thread, key, below)?;
    store(thread).lock().create(&path)?;
    set_at(thread, &path, name, kind, data, size)
}

fn set_default<C: Char>(
    thread: &mut Thread,
    key: Handle,
    below: Str<C>,
    kind: u32,
    text: Str<C>,
    _: u32,
) -> Result<Error> {
    let size = (text.units(thread.memory())?.len() + 1) * size_of::<C>();
    set_below(thread, key, below, Str(Ptr::NULL), kind, text.0.cast(), size as u32)
}

fn delete<C: Char>(thread: &mut Thread, key: Handle, name: Str<C>) -> Result<Error> {
    delete_below(thread, key, Str(Ptr::NULL), name)
}

fn delete_below<C: Char>(thread: &mut Thread, key: Handle, below: Str<C>, name: Str<C>) -> Result<Error> {
    let path = path_below(thread, key, below)?;
    store(thread).lock().delete_value(&path, &value_name(thread, name)?)?;
    Ok(Error::SUCCESS)
}
