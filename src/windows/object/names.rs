//! Creating and opening objects by name. Names are kept as the Nt functions spell them.

use std::sync::Arc;

use super::{Handle, Object, SecurityAttributes, access, session};
use crate::guest_struct;
use crate::loader::pe::layout::UnicodeString;
use crate::memory::{Memory, Ptr};
use crate::windows::Thread;
use crate::windows::api::{Char, Failure, Result, Str};
use crate::windows::codes::{Error, Status};

const MAX_LENGTH: usize = 260;
const GLOBAL_FOLDER: &str = r"\BaseNamedObjects\";
const LOCAL_FOLDER: &str = r"\Sessions\1\BaseNamedObjects\";

pub(super) const OBJ_INHERIT: u32 = 0x2;
const OBJ_OPENIF: u32 = 0x80;
const OBJ_DONT_REPARSE: u32 = 0x1000;

guest_struct! {
    /// The start of an `OBJECT_ATTRIBUTES`.
    pub struct ObjectAttributes {
        length: u32,
        pub root: Handle,
        name: Ptr<UnicodeString>,
        flags: u32,
    }
}

impl ObjectAttributes {
    pub fn inherits(&self) -> bool {
        self.flags & OBJ_INHERIT != 0
    }

    pub fn refuses_links(&self) -> bool {
        self.flags & OBJ_DONT_REPARSE != 0
    }

    /// Empty if there is no name.
    pub fn text(&self, memory: &Memory) -> Result<Vec<u16>> {
        Ok(self.name.read_optional(memory)?.map(|name| name.text(memory)).transpose()?.unwrap_or_default())
    }

    fn full_name(&self, memory: &Memory) -> Result<Option<String>> {
        match String::from_utf16_lossy(&self.text(memory)?) {
            name if name.is_empty() => Ok(None),
            name if name.starts_with('\\') && self.root.is_null() => Ok(Some(name)),
            _ => Err(Status::OBJECT_PATH_SYNTAX_BAD.into()),
        }
    }
}

/// `None` for an object without a name.
fn read_name<C: Char>(thread: &Thread, name: Str<C>) -> Result<Option<String>> {
    let Some(name) = name.optional(thread)?.filter(|name| !name.is_empty()) else { return Ok(None) };
    if name.len() >= MAX_LENGTH {
        return Err(Status::NAME_TOO_LONG.into());
    }
    let name = String::from_utf16_lossy(&name);
    let name = name.strip_prefix("Local\\").unwrap_or(&name);
    let (folder, name) = name.strip_prefix("Global\\").map_or((LOCAL_FOLDER, name), |name| (GLOBAL_FOLDER, name));
    if name.contains('\\') { Err(Status::OBJECT_PATH_NOT_FOUND.into()) } else { Ok(Some([folder, name].concat())) }
}

fn find_or_create<T: Object>(
    thread: &Thread,
    name: Option<String>,
    create: impl FnOnce() -> Result<T>,
) -> Result<(Arc<T>, bool)> {
    match name {
        Some(name) => session(&thread.process).named(name, create),
        None => Ok((Arc::new(create()?), false)),
    }
}

fn find<T: Object>(thread: &Thread, name: Option<String>) -> Result<Arc<T>> {
    let missing = if name.is_some() { Status::OBJECT_NAME_NOT_FOUND } else { Status::INVALID_PARAMETER };
    Ok(find_or_create(thread, name, || Err(Failure::from(missing)))?.0)
}

/// Opens the object of this name, or makes one. The last error says which, as `CreateEvent` and its kin promise.
pub fn create_named<T: Object, C: Char>(
    thread: &Thread,
    attributes: Ptr<SecurityAttributes>,
    name: Str<C>,
    create: impl FnOnce() -> Result<T>,
) -> Result<Handle> {
    create_named_with(thread, access::ALL, attributes, name, create)
}

/// As [`create_named`], for a handle with only some rights.
pub fn create_named_with<T: Object, C: Char>(
    thread: &Thread,
    rights: u32,
    attributes: Ptr<SecurityAttributes>,
    name: Str<C>,
    create: impl FnOnce() -> Result<T>,
) -> Result<Handle> {
    let inherit = attributes.inherits(thread.memory())?;
    let (object, existed) = find_or_create(thread, read_name(thread, name)?, create)?;
    thread.set_last_error(if existed { Error::ALREADY_EXISTS } else { Error::SUCCESS })?;
    thread.process.handles().insert_with(object, rights, inherit)
}

pub fn open_named<C: Char, T: Object>(thread: &mut Thread, rights: u32, inherit: bool, name: Str<C>) -> Result<Handle> {
    thread.process.handles().insert_with(find::<T>(thread, read_name(thread, name)?)?, rights, inherit)
}

pub fn nt_create_named<T: Object>(
    thread: &Thread,
    result: Ptr<Handle>,
    rights: u32,
    attributes: Ptr<ObjectAttributes>,
    create: impl FnOnce() -> Result<T>,
) -> Result<Status> {
    let memory = thread.memory();
    let attributes = attributes.read_optional(memory)?.unwrap_or_default();
    let (object, existed) = find_or_create(thread, attributes.full_name(memory)?, create)?;
    if existed && attributes.flags & OBJ_OPENIF == 0 {
        return Err(Status::OBJECT_NAME_COLLISION.into());
    }
    result.write(memory, thread.process.handles().insert_with(object, rights, attributes.inherits())?)?;
    Ok(if existed { Status::OBJECT_NAME_EXISTS } else { Status::SUCCESS })
}

pub fn nt_open_named<T: Object>(
    thread: &mut Thread,
    result: Ptr<Handle>,
    rights: u32,
    attributes: Ptr<ObjectAttributes>,
) -> Result<Status> {
    let (memory, handles) = (thread.memory(), thread.process.handles());
    let attributes = attributes.read(memory)?;
    let object = find::<T>(thread, attributes.full_name(memory)?)?;
    result.write(memory, handles.insert_with(object, rights, attributes.inherits())?)?;
    Ok(Status::SUCCESS)
}
