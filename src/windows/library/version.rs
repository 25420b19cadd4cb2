//! Version information: a tree of named values in an image's first resource of type `RT_VERSION`.
//!
//! The block that the guest gets is that resource followed by as much room again, where `VerQueryValueA` puts the
//! narrow copy of a string at the string's own offset.

use zerocopy::IntoBytes;

use super::built_in::Windows;
use super::load::refuse;
use super::name::DllName;
use super::search_path::{self, LoadFlags};
use super::{loader, resources};
use crate::image::Image;
use crate::image::pe::{ResourceId, VersionNode};
use crate::loader::pe::layout::WINDOWS_VERSION;
use crate::loader::pe::{Request, System};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::{Thread, io, text};

const VERSION: &[&str] = &["version"];

pub const FAMILY: Family = exports! { stdcall in VERSION:
    GetFileVersionInfoA / GetFileVersionInfoW = get_info;
    GetFileVersionInfoExA / GetFileVersionInfoExW = get_info_ex;
    GetFileVersionInfoSizeA / GetFileVersionInfoSizeW = get_size;
    GetFileVersionInfoSizeExA / GetFileVersionInfoSizeExW = get_size_ex;
    VerQueryValueA / VerQueryValueW = query_value;
};

const VERSION_TYPE: ResourceId = ResourceId::Number(16);
/// Microsoft's signature for a block with room for narrow strings.
const SEPARATOR: &[u8] = b"FE2X";

fn read_block<C: Char>(thread: &mut Thread, name: Str<C>) -> Result<Vec<u8>> {
    let name = DllName::parse(&thread.process, &io::read_name(thread, name)?)?;
    let search = search_path::for_load(&thread.process, LoadFlags::empty(), None)?;
    let file = loader(&thread.process).find_file(name.request(), &search);
    let mut block = match (file.map_err(|error| refuse(thread, error))?.map(|file| file.image), name.request()) {
        (Some(Image::Pe(pe)), _) => {
            let resource = pe.resource(&VERSION_TYPE, &ResourceId::Number(1), resources::NEUTRAL);
            let root = resource.and_then(|bytes| Some(&bytes[..VersionNode::root(bytes)?.size()]));
            root.ok_or(Error::RESOURCE_TYPE_NOT_FOUND)?.to_vec()
        }
        (Some(Image::Elf(_)), _) => return Err(Error::RESOURCE_DATA_NOT_FOUND.into()),
        (None, Request::Name(name)) if Windows.precedence(&Request::file_name(name).to_lowercase()).is_some() => {
            windows_version()
        }
        (None, _) => return Err(Error::FILE_NOT_FOUND.into()),
    };
    let size = block.len();
    block.extend(SEPARATOR);
    block.resize(block.len() + size, 0);
    Ok(block)
}

/// The version of a built-in DLL, from which programs learn that of Windows: a root with only `VS_FIXEDFILEINFO`.
fn windows_version() -> Vec<u8> {
    const SIGNATURE: u32 = 0xfeef_04bd;
    const STRUCTURE_VERSION: u32 = 0x1_0000;
    const ALL_FLAGS: u32 = 0x3f;
    const NT_WINDOWS32: u32 = 0x4_0004;
    const DLL: u32 = 2;
    let (major, minor, build) = WINDOWS_VERSION;
    let (high, low) = (major << 16 | minor, build << 16);
    let fixed = [SIGNATURE, STRUCTURE_VERSION, high, low, high, low, ALL_FLAGS, 0, NT_WINDOWS32, DLL, 0, 0, 0];
    let key = text::wide("VS_VERSION_INFO\0\0");
    let mut header = [0, size_of_val(&fixed) as u16, 0];
    header[0] = (size_of_val(&header) + key.as_bytes().len() + size_of_val(&fixed)) as u16;
    [header.as_bytes(), key.as_bytes(), fixed.as_bytes()].concat()
}

fn get_size<C: Char>(thread: &mut Thread, name: Str<C>, unused: Ptr<u32>) -> Result<u32> {
    unused.write_optional(thread.memory(), 0)?;
    Ok(read_block(thread, name)?.len() as u32)
}

fn get_size_ex<C: Char>(thread: &mut Thread, _flags: u32, name: Str<C>, unused: Ptr<u32>) -> Result<u32> {
    get_size(thread, name, unused)
}

fn get_info<C: Char>(thread: &mut Thread, name: Str<C>, _unused: u32, capacity: u32, buffer: Ptr) -> Result<Success> {
    let block = read_block(thread, name)?;
    thread.memory().write_bytes(buffer.address(), &block[..block.len().min(capacity as usize)])?;
    Ok(Success)
}

fn get_info_ex<C: Char>(
    thread: &mut Thread,
    _flags: u32,
    name: Str<C>,
    unused: u32,
    capacity: u32,
    buffer: Ptr,
) -> Result<Success> {
    get_info(thread, name, unused, capacity, buffer)
}

fn query_value<C: Char>(
    thread: &mut Thread,
    block: Ptr<u16>,
    path: Str<C>,
    value: Ptr<Word>,
    length: Ptr<u32>,
) -> Result<Success> {
    let memory = thread.memory();
    let bytes = memory.read_vec::<u8>(block.address(), block.read(memory)?.into())?;
    let path = String::from_utf16_lossy(&path.optional(thread)?.unwrap_or_default());
    length.write_optional(memory, 0)?;
    let root = VersionNode::root(&bytes).ok_or(Error::INVALID_DATA)?;
    let mut keys = path.split('\\').filter(|key| !key.is_empty());
    let node = keys.try_fold(root, |node, key| node.child(key)).ok_or(Error::RESOURCE_TYPE_NOT_FOUND)?;

    let (mut address, mut count) = (block.address() + node.value.start as u64, u32::from(node.value_length));
    if node.is_text && !C::WIDE {
        let narrow = text::from_wide::<C>(&thread.process, &node.text());
        address += (bytes.len() + SEPARATOR.len()) as u64;
        text::write_terminated(memory, Ptr::new(address), &narrow)?;
        count = count.min(1) + narrow.len() as u32;
    }
    value.write(memory, Word(address))?;
    length.write_optional(memory, count)?;
    Ok(Success)
}
