//! Access control lists.

use zerocopy::IntoBytes;

use super::sid::Sid;
use super::token::has_sid;
use crate::guest_struct;
use crate::memory::{Memory, Ptr};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::object::access;
use crate::windows::services::{ADVAPI32, allocate};

pub const LISTS: Family = exports! { stdcall in ADVAPI32:
    InitializeAcl = initialize;
    IsValidAcl = is_valid;
    GetAclInformation = information;
    AddAccessAllowedAce = add_entry<ALLOW>;
    AddAccessAllowedAceEx = add_entry_with_flags<ALLOW>;
    AddAccessDeniedAce = add_entry<DENY>;
    AddAccessDeniedAceEx = add_entry_with_flags<DENY>;
    AddAce = insert_entries;
    DeleteAce = delete_entry;
    GetAce = get_entry;
    SetEntriesInAclA / SetEntriesInAclW = merge, partial("no audit entries, and a grant is not joined with an earlier one");
};

pub const ALLOW: u8 = 0;
pub const DENY: u8 = 1;

const REVISION: u8 = 2;
const HEADER_SIZE: usize = 8;
/// An entry's kind, flags, size and rights, which its SID follows.
const ENTRY_HEADER_SIZE: usize = 8;
const ALLOTTED_SPACE_EXCEEDED: Error = Error(1344);

guest_struct! {
    /// `ACL`, which its entries follow.
    pub struct List { revision: u8, size: u16, count: u16, padding: u16 }

    /// `EXPLICIT_ACCESS`.
    struct Change { rights: u32, mode: u32, inheritance: u32, unused: Ptr, unused_too: u32, form: u32, kind: u32, who: Ptr }
}

/// An `ACE` of one of the simple kinds.
pub fn entry(kind: u8, flags: u8, mask: u32, sid: &Sid) -> Vec<u8> {
    let sid = sid.to_bytes();
    [&[kind, flags], ((ENTRY_HEADER_SIZE + sid.len()) as u16).as_bytes(), mask.as_bytes(), &sid].concat()
}

/// `None` if the entries are too large for one list.
pub fn list(entries: &[Vec<u8>]) -> Option<Vec<u8>> {
    let body = entries.concat();
    let header = [REVISION.into(), u16::try_from(HEADER_SIZE + body.len()).ok()?, entries.len() as u16, 0];
    Some([header.as_bytes(), &body].concat())
}

pub fn bytes(memory: &Memory, list: Ptr<List>) -> Result<Vec<u8>> {
    Ok(memory.read_vec(list.address(), list.read(memory)?.size.into())?)
}

/// Takes one entry off the front.
fn split_entry(bytes: &mut &[u8]) -> Result<Vec<u8>, Error> {
    let size = bytes.first_chunk().map(|&[_, _, low, high]| usize::from(u16::from_le_bytes([low, high])));
    let entry = size.filter(|&size| size >= ENTRY_HEADER_SIZE).and_then(|size| bytes.split_off(..size));
    entry.map(Vec::from).ok_or(Error::INVALID_ACL)
}

fn entries(memory: &Memory, list: Ptr<List>) -> Result<Vec<Vec<u8>>> {
    let bytes = bytes(memory, list)?;
    let mut rest = bytes.get(HEADER_SIZE..).ok_or(Error::INVALID_ACL)?;
    Ok((0..list.read(memory)?.count).map(|_| split_entry(&mut rest)).collect::<Result<_, _>>()?)
}

fn edit(memory: &Memory, list: Ptr<List>, change: impl FnOnce(&mut Vec<Vec<u8>>) -> Result<()>) -> Result<Success> {
    let (header, mut entries) = (list.read(memory)?, entries(memory, list)?);
    change(&mut entries)?;
    let body = Some(entries.concat()).filter(|body| HEADER_SIZE + body.len() <= header.size.into());
    memory.write_bytes(list.at(1, memory.width()).address(), &body.ok_or(ALLOTTED_SPACE_EXCEEDED)?)?;
    list.write(memory, List { count: entries.len() as u16, ..header })?;
    Ok(Success)
}

/// The first entry that mentions a right decides it.
pub fn rights_of_user(memory: &Memory, list: Ptr<List>, meanings: [u32; 4]) -> Result<u32> {
    const INHERIT_ONLY: u8 = 8;
    let (mut allowed, mut denied) = (0, 0);
    for entry in entries(memory, list)? {
        let Some((&[kind, flags, _, _, mask @ ..], sid)) = entry.split_first_chunk::<ENTRY_HEADER_SIZE>() else {
            continue;
        };
        let rights = access::specific(u32::from_le_bytes(mask), meanings);
        match kind {
            _ if flags & INHERIT_ONLY != 0 || !has_sid(sid) => {}
            ALLOW => allowed |= rights & !denied,
            DENY => denied |= rights,
            _ => {}
        }
    }
    Ok(allowed)
}

fn initialize(thread: &mut Thread, list: Ptr<List>, size: u32, revision: u8) -> Result<Success> {
    if (size as usize) < HEADER_SIZE {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    let size = u16::try_from(size).map_err(|_| Error::INVALID_PARAMETER)?;
    list.write(thread.memory(), List { revision, size, ..List::default() })?;
    Ok(Success)
}

fn is_valid(thread: &mut Thread, list: Ptr<List>) -> Result<bool> {
    Ok(entries(thread.memory(), list).is_ok())
}

fn information(thread: &mut Thread, list: Ptr<List>, result: Ptr, capacity: u32, class: u32) -> Result<Success> {
    const OF_REVISION: u32 = 1;
    let (memory, header) = (thread.memory(), list.read(thread.memory())?);
    let used = (HEADER_SIZE + entries(memory, list)?.concat().len()) as u32;
    let numbers: &[u32] = match class {
        OF_REVISION => &[header.revision.into()],
        _ => &[header.count.into(), used, u32::from(header.size).saturating_sub(used)],
    };
    super::write_or_size(memory, numbers.as_bytes(), result, capacity, Ptr::NULL)
}

fn add_entry<const KIND: u8>(
    thread: &mut Thread,
    list: Ptr<List>,
    revision: u32,
    mask: u32,
    sid: Ptr<Sid>,
) -> Result<Success> {
    add_entry_with_flags::<KIND>(thread, list, revision, 0, mask, sid)
}

fn add_entry_with_flags<const KIND: u8>(
    thread: &mut Thread,
    list: Ptr<List>,
    _revision: u32,
    flags: u8,
    mask: u32,
    sid: Ptr<Sid>,
) -> Result<Success> {
    edit(thread.memory(), list, |entries| {
        Sid::read(thread.memory(), sid).map(|sid| entries.push(entry(KIND, flags, mask, &sid)))
    })
}

fn insert_entries(
    thread: &mut Thread,
    list: Ptr<List>,
    _revision: u32,
    index: u32,
    new: Ptr,
    size: u16,
) -> Result<Success> {
    let bytes = thread.memory().read_vec(new.address(), size.into())?;
    edit(thread.memory(), list, |entries| {
        let (mut rest, later) = (&bytes[..], entries.split_off(entries.len().min(index as usize)));
        while !rest.is_empty() {
            entries.push(split_entry(&mut rest)?);
        }
        entries.extend(later);
        Ok(())
    })
}

fn delete_entry(thread: &mut Thread, list: Ptr<List>, index: u32) -> Result<Success> {
    edit(thread.memory(), list, |entries| {
        Ok(((index as usize) < entries.len())
            .then(|| drop(entries.remove(index as usize)))
            .ok_or(Error::INVALID_PARAMETER)?)
    })
}

fn get_entry(thread: &mut Thread, list: Ptr<List>, index: u32, result: Ptr<Ptr<List>>) -> Result<Success> {
    let entries = entries(thread.memory(), list)?;
    let (before, _) =
        entries.split_at_checked(index as usize).filter(|it| !it.1.is_empty()).ok_or(Error::INVALID_PARAMETER)?;
    result.write(thread.memory(), list.byte_add((HEADER_SIZE + before.concat().len()) as u64))?;
    Ok(Success)
}

/// New denials go first, and new grants before the old ones.
fn merge<C: Char>(
    thread: &mut Thread,
    count: u16,
    changes: Ptr<Change>,
    old: Ptr<List>,
    result: Ptr<Ptr>,
) -> Result<Error> {
    const GRANT: u32 = 1;
    const SET: u32 = 2;
    const REFUSE: u32 = 3;
    const REVOKE: u32 = 4;
    const BY_SID: u32 = 0;
    let memory = thread.memory();
    let (mut kept, mut added) = (old.non_null().map_or(Ok(Vec::new()), |old| entries(memory, old))?, Vec::new());
    for index in 0..count.into() {
        let Change { rights, mode, inheritance, form, who, .. } = changes.at(index, memory.width()).read(memory)?;
        let sid = if form == BY_SID {
            Sid::read(memory, who.cast())
        } else {
            Sid::named(&Str::<C>(who.cast()).string(thread)?)
        }?;
        if matches!(mode, SET | REVOKE) {
            kept.retain(|entry| entry[ENTRY_HEADER_SIZE..] != sid.to_bytes());
        }
        if matches!(mode, GRANT | SET | REFUSE) {
            added.push(entry(if mode == REFUSE { DENY } else { ALLOW }, inheritance as u8, rights, &sid));
        }
    }
    added.extend(kept);
    added.sort_by_key(|entry| entry[0] != DENY);
    result.write(memory, allocate(thread, &list(&added).ok_or(ALLOTTED_SPACE_EXCEEDED)?)?)?;
    Ok(Error::SUCCESS)
}
