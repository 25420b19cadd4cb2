//! Finding, reading and listing an image's resources.
//!
//! An `HRSRC` is the address of the resource's entry in the tree, and an `HGLOBAL` that of its bytes.

use std::ops::Range;
use std::sync::Arc;

use super::{Handle, data_files, module_of};
use crate::cpu::reg::RSP;
use crate::image::pe::{Directory, Mapped, ResourceId, ResourceNode, Resources, in_language};
use crate::loader::pe::pe_of_module;
use crate::machine::Module;
use crate::memory::{Memory, Ptr, Word};
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, Task, exports};
use crate::windows::codes::Error;
use crate::windows::text::{self, Buffer};
use crate::windows::{Process, Thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    EnumResourceLanguagesA / EnumResourceLanguagesW = enum_resource_languages;
    EnumResourceNamesA / EnumResourceNamesW = enum_resource_names;
    EnumResourceTypesA / EnumResourceTypesW = enum_resource_types;
    FindResourceA / FindResourceW = find_resource;
    FindResourceExA / FindResourceExW = find_resource_ex;
    FreeResource = free_resource;
    LoadResource = load_resource;
    LockResource = lock_resource;
    SizeofResource = sizeof_resource;
};

const USER32: &[&str] = &["user32"];

pub const STRINGS: Family = exports! { stdcall in USER32:
    LoadStringA / LoadStringW = load_string;
};

/// Language 0 asks for the best there is.
pub const NEUTRAL: u16 = 0;
const STRING_TABLE: ResourceId = ResourceId::Number(6);
const STRINGS_IN_BLOCK: u32 = 16;

/// The resources of one mapped image.
pub struct Tree<'a> {
    image: Mapped<'a>,
    root: u64,
}

impl<'a> Tree<'a> {
    pub fn of(memory: &'a Memory, module: &Module) -> Result<Self> {
        let root = pe_of_module(module).directory(Directory::Resource).ok_or(Error::RESOURCE_DATA_NOT_FOUND)?.start;
        Ok(Self { image: Mapped { memory, base: module.base }, root })
    }

    fn from_handle(thread: &'a Thread, handle: Handle) -> Result<Self> {
        Self::of(thread.memory(), &*image_of(&thread.process, handle)?)
    }

    /// The addresses of a resource's bytes.
    pub fn bytes(&self, kind: &ResourceId, name: &ResourceId, language: u16) -> Result<Range<u64>> {
        self.data(self.entry(kind, name, language)?)
    }

    fn resources(&self) -> Resources<'_, Mapped<'a>> {
        Resources { image: &self.image, root: self.root }
    }

    /// What lies under a type, or under a type and a name.
    fn children(&self, path: &[&ResourceId]) -> Result<Vec<(ResourceId, ResourceNode)>> {
        let resources = self.resources();
        resources.find(&path[..path.len().min(1)]).ok_or(Error::RESOURCE_TYPE_NOT_FOUND)?;
        Ok(resources.children(resources.find(path).ok_or(Error::RESOURCE_NAME_NOT_FOUND)?).collect())
    }

    fn entry(&self, kind: &ResourceId, name: &ResourceId, language: u16) -> Result<Ptr> {
        let entry = in_language(&self.children(&[kind, name])?, language);
        Ok(Ptr::new(self.image.base + entry.ok_or(Error::RESOURCE_LANG_NOT_FOUND)?))
    }

    fn data(&self, entry: Ptr) -> Result<Range<u64>> {
        let rvas = entry.address().checked_sub(self.image.base).and_then(|rva| self.resources().data(rva));
        let rvas = rvas.ok_or(Error::RESOURCE_DATA_NOT_FOUND)?;
        Ok(self.image.base + rvas.start..self.image.base + rvas.end)
    }
}

/// A module, or an image that is loaded as data.
pub fn image_of(process: &Process, handle: Handle) -> Result<Arc<Module>> {
    data_files::find(process, handle).map_or_else(|| module_of(process, handle), Ok)
}

/// A pointer below 64 KB is a number, and so is `#` followed by digits.
fn read_id<C: Char>(thread: &Thread, id: Str<C>) -> Result<ResourceId> {
    if let Ok(number) = u16::try_from(id.0.address()) {
        return Ok(ResourceId::Number(number));
    }
    let name = id.wide(thread)?;
    let number = String::from_utf16_lossy(&name).strip_prefix('#').and_then(|digits| digits.parse().ok());
    Ok(number.map_or(ResourceId::Name(name), ResourceId::Number))
}

fn find_resource<C: Char>(thread: &mut Thread, module: Handle, name: Str<C>, kind: Str<C>) -> Result<Ptr> {
    find_resource_ex(thread, module, kind, name, NEUTRAL)
}

fn find_resource_ex<C: Char>(
    thread: &mut Thread,
    module: Handle,
    kind: Str<C>,
    name: Str<C>,
    language: u16,
) -> Result<Ptr> {
    Tree::from_handle(thread, module)?.entry(&read_id(thread, kind)?, &read_id(thread, name)?, language)
}

fn load_resource(thread: &mut Thread, module: Handle, entry: Ptr) -> Result<Ptr> {
    Ok(Ptr::new(Tree::from_handle(thread, module)?.data(entry)?.start))
}

fn sizeof_resource(thread: &mut Thread, module: Handle, entry: Ptr) -> Result<u32> {
    Tree::from_handle(thread, module)?.data(entry).map(|bytes| (bytes.end - bytes.start) as u32)
}

fn lock_resource(_: &mut Thread, bytes: Ptr) -> Result<Ptr> {
    Ok(bytes)
}

/// Obsolete: it always returns false, which here means success.
fn free_resource(_: &mut Thread, _bytes: Ptr) -> Result<bool> {
    Ok(false)
}

async fn enum_resource_types<C: Char>(
    task: &mut Task,
    module: Handle,
    callback: Ptr,
    context: Word,
) -> Result<Success> {
    enumerate::<C>(task, module, &[], callback, context).await
}

async fn enum_resource_names<C: Char>(
    task: &mut Task,
    module: Handle,
    kind: Str<C>,
    callback: Ptr,
    context: Word,
) -> Result<Success> {
    enumerate(task, module, &[kind], callback, context).await
}

async fn enum_resource_languages<C: Char>(
    task: &mut Task,
    module: Handle,
    kind: Str<C>,
    name: Str<C>,
    callback: Ptr,
    context: Word,
) -> Result<Success> {
    enumerate(task, module, &[kind, name], callback, context).await
}

/// Calls `callback(module, path…, key, context)` for each key under `path`.
async fn enumerate<C: Char>(
    task: &mut Task,
    module: Handle,
    path: &[Str<C>],
    callback: Ptr,
    context: Word,
) -> Result<Success> {
    const USER_STOPPED: Error = Error(15106);
    let ids = path.iter().map(|&id| read_id(task, id)).collect::<Result<Vec<_>>>()?;
    let children = Tree::from_handle(task, module)?.children(&ids.iter().collect::<Vec<_>>())?;
    let stack_pointer = task.cpu.stack_pointer();
    for (id, _) in children {
        let key = match id {
            ResourceId::Number(number) => number.into(),
            ResourceId::Name(name) => {
                let units = text::from_wide::<C>(&task.process, &name);
                let address = stack_pointer.wrapping_sub(size_of_val(&units[..]) as u64 + 2) & !0xf;
                text::write_terminated(task.memory(), Ptr::new(address), &units)?;
                task.cpu.set_gpr(RSP, address);
                address
            }
        };
        let keys = path.iter().map(|id| id.0.address()).chain([key]);
        let arguments: Vec<_> = [module.address()].into_iter().chain(keys).chain([context.0]).collect();
        let go_on = task.call(callback.address(), &arguments).await? as u32 != 0;
        task.cpu.set_gpr(RSP, stack_pointer);
        if !go_on {
            return Err(USER_STOPPED.into());
        }
    }
    Ok(Success)
}

/// Strings come in blocks of sixteen, each a length and that many units.
fn load_string<C: Char>(thread: &mut Thread, module: Handle, id: u32, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let (memory, output) = (thread.memory(), Buffer(buffer.non_null().ok_or(Error::INVALID_PARAMETER)?, capacity));
    output.write_truncated(thread, &[])?;
    let block = ResourceId::Number((u32::from(id as u16) / STRINGS_IN_BLOCK + 1) as u16);
    let mut address = Tree::from_handle(thread, module)?.bytes(&STRING_TABLE, &block, NEUTRAL)?.start;
    for _ in 0..id % STRINGS_IN_BLOCK {
        address += 2 + 2 * u64::from(memory.read::<u16>(address)?);
    }
    let length = memory.read::<u16>(address)?;
    if C::WIDE && capacity == 0 {
        buffer.cast().write(memory, Word(address + 2))?;
        return Ok(length.into());
    }
    Ok(output.write_truncated(thread, &memory.read_vec(address + 2, length.into())?)?.0)
}

/// A text from an image's message table, which is a count of blocks that each give a range of ids and their entries.
pub fn message(thread: &Thread, module: Handle, id: u32, language: u16) -> Result<Vec<u16>> {
    const MESSAGE_TABLE: ResourceId = ResourceId::Number(11);
    const IS_WIDE: u16 = 1;
    const HEADER: u64 = 4;
    let memory = thread.memory();
    let table = Tree::from_handle(thread, module)?.bytes(&MESSAGE_TABLE, &ResourceId::Number(1), language)?;
    let blocks: Vec<[u32; 3]> = memory.read_vec(table.start + HEADER, memory.read::<u32>(table.start)?.into())?;
    let block = blocks.into_iter().find(|&[first, last, _]| (first..=last).contains(&id));
    let [first, _, offset] = block.ok_or(Error::MR_MID_NOT_FOUND)?;
    let mut entry = table.start + u64::from(offset);
    for _ in (first..id).take((table.end - table.start) as usize) {
        entry += u64::from(memory.read::<u16>(entry)?);
    }
    Ok(match memory.read::<[u16; 2]>(entry)? {
        [_, IS_WIDE] => Str::<u16>(Ptr::new(entry + HEADER)).wide(thread)?,
        _ => Str::<u8>(Ptr::new(entry + HEADER)).wide(thread)?,
    })
}
