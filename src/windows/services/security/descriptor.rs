//! Security descriptors and access control lists.

use zerocopy::IntoBytes;

use super::sid::{PRIMARY_GROUP, Sid, USER};
use super::write_or_size;
use crate::guest_struct;
use crate::memory::{Memory, Ptr, Value, Width, Word};
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::Handle;
use crate::windows::services::{ADVAPI32, allocate};
use crate::windows::{Thread, io};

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
    InitializeAcl = initialize_list;
    AddAccessAllowedAce = add_entry<ALLOW>;
    AddAccessDeniedAce = add_entry<DENY>;
    GetAce = get_entry;
    GetSecurityInfo = describe_handle, partial("the user owns everything, and everyone has full access");
    GetNamedSecurityInfoA / GetNamedSecurityInfoW = describe_name, partial("files only, and as GetSecurityInfo");
    GetFileSecurityA / GetFileSecurityW = describe_file, partial("as GetSecurityInfo");
};

/// The parts of a descriptor, in the order of their fields.
pub const OWNER: usize = 0;
pub const GROUP: usize = 1;
pub const AUDIT_LIST: usize = 2;
pub const ACCESS_LIST: usize = 3;

pub const ALLOW: u8 = 0;
pub const DENY: u8 = 1;
pub const FILE_ALL_ACCESS: u32 = 0x1f_01ff;

const REVISION: u8 = 1;
const LIST_REVISION: u8 = 2;
const UNKNOWN_REVISION: Error = Error(1305);
const ALLOTTED_SPACE_EXCEEDED: Error = Error(1344);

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

    /// `ACL`, which its entries follow.
    struct List {
        revision: u8,
        size: u16,
        count: u16,
        padding: u16,
    }
}

/// An `ACE` of one of the simple kinds.
pub fn entry(kind: u8, flags: u8, mask: u32, sid: &Sid) -> Vec<u8> {
    let sid = sid.to_bytes();
    [&[kind, flags], (8 + sid.len() as u16).as_bytes(), mask.as_bytes(), &sid].concat()
}

/// `None` if the entries are too large for one list.
pub fn list(entries: &[Vec<u8>]) -> Option<Vec<u8>> {
    let body = entries.concat();
    let header = [LIST_REVISION.into(), u16::try_from(8 + body.len()).ok()?, entries.len() as u16, 0];
    Some([header.as_bytes(), &body].concat())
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

fn initialize_list(thread: &mut Thread, list: Ptr<List>, size: u32, revision: u8) -> Result<Success> {
    if u64::from(size) < <List as Value>::size(thread.width()) {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    let size = u16::try_from(size).map_err(|_| Error::INVALID_PARAMETER)?;
    list.write(thread.memory(), List { revision, size, ..List::default() })?;
    Ok(Success)
}

fn entry_address(memory: &Memory, list: Ptr<List>, index: u16) -> Result<u64> {
    let first = list.at(1, memory.width()).address();
    (0..index).try_fold(first, |entry, _| Ok(entry + u64::from(memory.read::<u16>(entry + 2)?)))
}

fn add_entry<const KIND: u8>(
    thread: &mut Thread,
    list: Ptr<List>,
    _revision: u32,
    mask: u32,
    sid: Ptr<Sid>,
) -> Result<Success> {
    let memory = thread.memory();
    let (header, entry) = (list.read(memory)?, entry(KIND, 0, mask, &Sid::read(memory, sid)?));
    let end = entry_address(memory, list, header.count)?;
    if end + entry.len() as u64 > list.address() + u64::from(header.size) {
        return Err(ALLOTTED_SPACE_EXCEEDED.into());
    }
    memory.write_bytes(end, &entry)?;
    list.write(memory, List { count: header.count.wrapping_add(1), ..header })?;
    Ok(Success)
}

fn get_entry(thread: &mut Thread, list: Ptr<List>, index: u32, result: Ptr<Word>) -> Result<Success> {
    if index >= u32::from(list.read(thread.memory())?.count) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    result.write(thread.memory(), Word(entry_address(thread.memory(), list, index as u16)?))?;
    Ok(Success)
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
