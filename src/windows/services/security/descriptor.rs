//! Security descriptors.

use zerocopy::IntoBytes;

use super::lists::{self, ALLOW, entry, list};
use super::sid::{PRIMARY_GROUP, Sid, USER};
use super::write_or_size;
use crate::guest_struct;
use crate::memory::{Memory, Ptr, Value, Width, Word};
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::{Handle, access};
use crate::windows::services::{ADVAPI32, allocate};
use crate::windows::{Thread, io};

const NOT_KEPT: &str = "the setting is not kept, as on a disk without access lists";

pub const DESCRIPTORS: Family = exports! { stdcall in ADVAPI32:
    InitializeSecurityDescriptor = initialize;
    IsValidSecurityDescriptor = is_valid;
    GetSecurityDescriptorControl = get_control;
    SetSecurityDescriptorOwner = set_sid<OWNER>;
    SetSecurityDescriptorGroup = set_sid<GROUP>;
    SetSecurityDescriptorDacl = set_access_list;
    GetSecurityDescriptorOwner = get_sid<OWNER>;
    GetSecurityDescriptorGroup = get_sid<GROUP>;
    GetSecurityDescriptorDacl = get_access_list;
    GetSecurityDescriptorLength = length;
    MakeSelfRelativeSD = pack;
    SetSecurityDescriptorControl = set_control;
    AccessCheck = check_access, partial("for the one user, without privileges");
    MapGenericMask = map_generic;
    SetFileSecurityA / SetFileSecurityW = protect_file, partial(NOT_KEPT);
    SetNamedSecurityInfoA / SetNamedSecurityInfoW = protect_name, partial(NOT_KEPT);
    GetKernelObjectSecurity = describe_object, partial("as GetSecurityInfo");
    SetKernelObjectSecurity = protect_object, partial(NOT_KEPT);
    SetSecurityInfo = protect_handle, partial(NOT_KEPT);
    GetSecurityInfo = describe_handle, partial("the user owns everything, and everyone has full access");
    GetNamedSecurityInfoA / GetNamedSecurityInfoW = describe_name, partial("files only, and as GetSecurityInfo");
    GetFileSecurityA / GetFileSecurityW = describe_file, partial("as GetSecurityInfo");
};

/// The parts of a descriptor, in the order of their fields.
pub const OWNER: usize = 0;
pub const GROUP: usize = 1;
pub const AUDIT_LIST: usize = 2;
pub const ACCESS_LIST: usize = 3;

pub const FILE_ALL_ACCESS: u32 = 0x1f_01ff;

const REVISION: u8 = 1;
const UNKNOWN_REVISION: Error = Error(1305);

pub mod control {
    pub const ACCESS_LIST_PRESENT: u16 = 4;
    pub const ACCESS_LIST_DEFAULTED: u16 = 8;
    pub const AUDIT_LIST_PRESENT: u16 = 0x10;
    /// The parts are 32-bit offsets instead of pointers.
    pub const SELF_RELATIVE: u16 = 0x8000;
}

guest_struct! {
    struct Header {
        revision: u8,
        padding: u8,
        control: u16,
    }

    struct Descriptor {
        header: Header,
        parts: [Word; 4],
    }
}

/// A descriptor in one block. An empty part is absent.
pub fn self_relative(control: u16, parts: &[Vec<u8>; 4]) -> Vec<u8> {
    let mut end = Descriptor::size(Width::Bits32) as u32;
    let offsets = parts.each_ref().map(|part| {
        end += part.len() as u32;
        if part.is_empty() { 0 } else { end - part.len() as u32 }
    });
    [&[REVISION, 0], (control | control::SELF_RELATIVE).as_bytes(), offsets.as_bytes(), &parts.concat()].concat()
}

/// The control bits, and the address of each part.
fn read(memory: &Memory, descriptor: Ptr<Descriptor>) -> Result<(u16, [u64; 4])> {
    let header = descriptor.cast::<Header>().read(memory)?;
    if header.revision != REVISION {
        return Err(UNKNOWN_REVISION.into());
    }
    if header.control & control::SELF_RELATIVE == 0 {
        return Ok((header.control, descriptor.read(memory)?.parts.map(|part| part.0)));
    }
    let offsets: [u32; 4] = memory.read(Descriptor::parts(descriptor, Width::Bits32).address())?;
    Ok((header.control, offsets.map(|offset| if offset == 0 { 0 } else { descriptor.address() + u64::from(offset) })))
}

/// Sets one part, and the control bits in `mask` to `bits`.
fn set_part(
    memory: &Memory,
    pointer: Ptr<Descriptor>,
    part: usize,
    value: Ptr,
    mask: u16,
    bits: u16,
) -> Result<Success> {
    if read(memory, pointer)?.0 & control::SELF_RELATIVE != 0 {
        return Err(Error::INVALID_SECURITY_DESCR.into());
    }
    let mut descriptor = pointer.read(memory)?;
    descriptor.parts[part] = Word(value.address());
    descriptor.header.control = descriptor.header.control & !mask | bits;
    pointer.write(memory, descriptor)?;
    Ok(Success)
}

fn initialize(thread: &mut Thread, descriptor: Ptr<Descriptor>, revision: u32) -> Result<Success> {
    if revision != u32::from(REVISION) {
        return Err(UNKNOWN_REVISION.into());
    }
    let header = Header { revision: REVISION, ..Header::default() };
    descriptor.write(thread.memory(), Descriptor { header, ..Descriptor::default() })?;
    Ok(Success)
}

fn is_valid(thread: &mut Thread, descriptor: Ptr<Descriptor>) -> Result<bool> {
    Ok(read(thread.memory(), descriptor).is_ok())
}

fn get_control(
    thread: &mut Thread,
    descriptor: Ptr<Descriptor>,
    control: Ptr<u16>,
    revision: Ptr<u32>,
) -> Result<Success> {
    control.write(thread.memory(), read(thread.memory(), descriptor)?.0)?;
    revision.write(thread.memory(), REVISION.into())?;
    Ok(Success)
}

/// Control bit 0 says that the owner is a default, and bit 1 that the group is.
fn set_sid<const PART: usize>(
    thread: &mut Thread,
    descriptor: Ptr<Descriptor>,
    sid: Ptr,
    defaulted: bool,
) -> Result<Success> {
    set_part(thread.memory(), descriptor, PART, sid, 1 << PART, u16::from(defaulted) << PART)
}

fn get_sid<const PART: usize>(
    thread: &mut Thread,
    descriptor: Ptr<Descriptor>,
    sid: Ptr<Word>,
    defaulted: Ptr<u32>,
) -> Result<Success> {
    let (control, parts) = read(thread.memory(), descriptor)?;
    sid.write(thread.memory(), Word(parts[PART]))?;
    defaulted.write_optional(thread.memory(), (control >> PART & 1).into())?;
    Ok(Success)
}

fn set_access_list(
    thread: &mut Thread,
    descriptor: Ptr<Descriptor>,
    present: bool,
    list: Ptr,
    defaulted: bool,
) -> Result<Success> {
    use control::{ACCESS_LIST_DEFAULTED as DEFAULTED, ACCESS_LIST_PRESENT as PRESENT};
    let bits = if present { PRESENT | if defaulted { DEFAULTED } else { 0 } } else { 0 };
    set_part(thread.memory(), descriptor, ACCESS_LIST, list, PRESENT | DEFAULTED, bits)
}

fn get_access_list(
    thread: &mut Thread,
    descriptor: Ptr<Descriptor>,
    present: Ptr<u32>,
    list: Ptr<Word>,
    defaulted: Ptr<u32>,
) -> Result<Success> {
    let (control, parts) = read(thread.memory(), descriptor)?;
    present.write(thread.memory(), (control & control::ACCESS_LIST_PRESENT != 0).into())?;
    if control & control::ACCESS_LIST_PRESENT != 0 {
        list.write(thread.memory(), Word(parts[ACCESS_LIST]))?;
        defaulted.write_optional(thread.memory(), (control & control::ACCESS_LIST_DEFAULTED != 0).into())?;
    }
    Ok(Success)
}

/// The descriptor in one block.
fn packed(memory: &Memory, descriptor: Ptr<Descriptor>) -> Result<Vec<u8>> {
    let (control, addresses) = read(memory, descriptor)?;
    let mut parts: [Vec<u8>; 4] = Default::default();
    for (index, address) in addresses.into_iter().enumerate().filter(|&(_, address)| address != 0) {
        parts[index] = match index {
            OWNER | GROUP => Sid::read(memory, Ptr::new(address))?.to_bytes(),
            _ => lists::bytes(memory, Ptr::new(address))?,
        };
    }
    Ok(self_relative(control, &parts))
}

fn length(thread: &mut Thread, descriptor: Ptr<Descriptor>) -> Result<u32> {
    Ok(packed(thread.memory(), descriptor)?.len() as u32)
}

fn pack(thread: &mut Thread, descriptor: Ptr<Descriptor>, buffer: Ptr, size: Ptr<u32>) -> Result<Success> {
    write_or_size(thread.memory(), &packed(thread.memory(), descriptor)?, buffer, size.read(thread.memory())?, size)
}

fn set_control(thread: &mut Thread, descriptor: Ptr<Header>, mask: u16, bits: u16) -> Result<Success> {
    const INHERITANCE: u16 = 0x3f00;
    if (mask | bits) & !INHERITANCE != 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let header = descriptor.read(thread.memory())?;
    descriptor.write(thread.memory(), Header { control: header.control & !mask | bits & mask, ..header })?;
    Ok(Success)
}

fn map_generic(thread: &mut Thread, rights: Ptr<u32>, meanings: Ptr<[u32; 4]>) -> Result<()> {
    let memory = thread.memory();
    Ok(rights.write(memory, access::specific(rights.read(memory)?, meanings.read(memory)?))?)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn check_access(
    thread: &mut Thread,
    descriptor: Ptr<Descriptor>,
    _token: Handle,
    wanted: u32,
    meanings: Ptr<[u32; 4]>,
    privileges_used: Ptr<u32>,
    _privileges_size: Ptr<u32>,
    granted: Ptr<u32>,
    is_allowed: Ptr<u32>,
) -> Result<Success> {
    let (memory, meanings @ [.., everything]) = (thread.memory(), meanings.read(thread.memory())?);
    let held = match read(memory, descriptor)?.1[ACCESS_LIST] {
        0 => everything | wanted & !access::MAXIMUM_ALLOWED,
        list => lists::rights_of_user(memory, Ptr::new(list), meanings)?,
    };
    let wanted = if wanted & access::MAXIMUM_ALLOWED != 0 { wanted & !access::MAXIMUM_ALLOWED | held } else { wanted };
    let allowed = wanted != 0 && wanted & !held == 0;
    privileges_used.write_optional(memory, 0)?;
    granted.write(memory, if allowed { wanted } else { 0 })?;
    is_allowed.write(memory, allowed.into())?;
    if !allowed {
        thread.set_last_error(Error::ACCESS_DENIED)?;
    }
    Ok(Success)
}

fn describe_object(
    thread: &mut Thread,
    handle: Handle,
    wanted: u32,
    buffer: Ptr,
    size: u32,
    needed: Ptr<u32>,
) -> Result<Success> {
    thread.any_object(handle)?;
    write_or_size(thread.memory(), &common_descriptor(wanted), buffer, size, needed)
}

fn protect_object(thread: &mut Thread, handle: Handle, _parts: u32, _descriptor: Ptr) -> Result<Success> {
    thread.any_object(handle).map(|_| Success)
}

fn protect_file<C: Char>(thread: &mut Thread, name: Str<C>, _parts: u32, _descriptor: Ptr) -> Result<Success> {
    io::metadata(&thread.process, &io::read_name(thread, name)?).map(|_| Success)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn protect_name<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    _: u32,
    parts: u32,
    _: Ptr,
    _: Ptr,
    _: Ptr,
    _: Ptr,
) -> Result<Error> {
    protect_file(thread, name, parts, Ptr::NULL).map(|_| Error::SUCCESS)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn protect_handle(
    thread: &mut Thread,
    handle: Handle,
    _: u32,
    _: u32,
    _: Ptr,
    _: Ptr,
    _: Ptr,
    _: Ptr,
) -> Result<Error> {
    thread.any_object(handle).map(|_| Error::SUCCESS)
}

/// What every object is said to have. Bits 0 to 2 of `wanted` ask for the owner, the group and the access list.
fn common_descriptor(wanted: u32) -> Vec<u8> {
    let part = |bit: u32, bytes: Vec<u8>| if wanted & 1 << bit != 0 { bytes } else { Vec::new() };
    let access = part(2, list(&[entry(ALLOW, 0, FILE_ALL_ACCESS, &Sid::known("WD"))]).unwrap_or_default());
    let control = if access.is_empty() { 0 } else { control::ACCESS_LIST_PRESENT };
    let (owner, group) = (part(0, Sid::known(USER).to_bytes()), part(1, Sid::known(PRIMARY_GROUP).to_bytes()));
    self_relative(control, &[owner, group, Vec::new(), access])
}

/// `results` are in the order of the parts.
fn describe(thread: &Thread, wanted: u32, results: [Ptr<Word>; 4], whole: Ptr<Ptr<Descriptor>>) -> Result<Error> {
    let descriptor = allocate(thread, &common_descriptor(wanted))?;
    for (result, part) in results.into_iter().zip(read(thread.memory(), descriptor)?.1) {
        result.write_optional(thread.memory(), Word(part))?;
    }
    whole.write_optional(thread.memory(), descriptor)?;
    Ok(Error::SUCCESS)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn describe_handle(
    thread: &mut Thread,
    handle: Handle,
    _object_type: u32,
    wanted: u32,
    owner: Ptr<Word>,
    group: Ptr<Word>,
    access: Ptr<Word>,
    audit: Ptr<Word>,
    whole: Ptr<Ptr<Descriptor>>,
) -> Result<Error> {
    thread.any_object(handle)?;
    describe(thread, wanted, [owner, group, audit, access], whole)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn describe_name<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    _object_type: u32,
    wanted: u32,
    owner: Ptr<Word>,
    group: Ptr<Word>,
    access: Ptr<Word>,
    audit: Ptr<Word>,
    whole: Ptr<Ptr<Descriptor>>,
) -> Result<Error> {
    io::metadata(&thread.process, &io::read_name(thread, name)?)?;
    describe(thread, wanted, [owner, group, audit, access], whole)
}

fn describe_file<C: Char>(
    thread: &mut Thread,
    name: Str<C>,
    wanted: u32,
    buffer: Ptr,
    size: u32,
    needed: Ptr<u32>,
) -> Result<Success> {
    io::metadata(&thread.process, &io::read_name(thread, name)?)?;
    write_or_size(thread.memory(), &common_descriptor(wanted), buffer, size, needed)
}
