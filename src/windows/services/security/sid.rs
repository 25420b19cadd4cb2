//! Security identifiers, and the accounts that they stand for.

use std::fmt;

use zerocopy::IntoBytes;

use super::write_or_size;
use crate::memory::{Memory, Ptr};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::services::{ADVAPI32, USER_NAME, allocate, allocate_text, free, write_counting_zero};
use crate::windows::system::COMPUTER_NAME;
use crate::windows::text::{wide, write_sized};

pub const SIDS: Family = exports! { stdcall in ADVAPI32:
    AllocateAndInitializeSid = allocate_sid;
    FreeSid = free_sid;
    CopySid = copy;
    EqualSid = equal;
    IsValidSid = is_valid;
    GetLengthSid = length;
    GetSidLengthRequired = length_for;
    GetSidIdentifierAuthority = authority;
    GetSidSubAuthorityCount = part_count;
    GetSidSubAuthority = part;
    ConvertSidToStringSidA / ConvertSidToStringSidW = to_text;
    ConvertStringSidToSidA / ConvertStringSidToSidW = from_text;
    CreateWellKnownSid = create_well_known, partial("knows the common accounts");
    IsWellKnownSid = is_well_known, partial("knows the common accounts");
    LookupAccountSidA / LookupAccountSidW = account_of;
    LookupAccountNameA / LookupAccountNameW = account_named;
    InitializeSid = initialize;
    GetUserNameA / GetUserNameW = user_name;
};

const REVISION: u8 = 1;
const HEADER_SIZE: u32 = 8;
const MAX_PARTS: usize = 15;

pub const USER: &str = "S-1-5-21-1-2-3-1001";
pub const PRIMARY_GROUP: &str = "S-1-5-21-1-2-3-513";

mod usage {
    pub const USER: u32 = 1;
    pub const GROUP: u32 = 2;
    pub const ALIAS: u32 = 4;
    pub const WELL_KNOWN_GROUP: u32 = 5;
    pub const LABEL: u32 = 10;
}

/// The SID, its SDDL abbreviation, its `WELL_KNOWN_SID_TYPE`, and the account's domain, name and `SID_NAME_USE`.
type Account = (&'static str, &'static str, Option<u32>, &'static str, &'static str, u32);

const ACCOUNTS: &[Account] = &[
    (USER, "", None, COMPUTER_NAME, USER_NAME, usage::USER),
    (PRIMARY_GROUP, "", None, COMPUTER_NAME, "None", usage::GROUP),
    ("S-1-0-0", "", Some(0), "", "NULL SID", usage::WELL_KNOWN_GROUP),
    ("S-1-1-0", "WD", Some(1), "", "Everyone", usage::WELL_KNOWN_GROUP),
    ("S-1-2-0", "", Some(2), "", "LOCAL", usage::WELL_KNOWN_GROUP),
    ("S-1-3-0", "CO", Some(3), "", "CREATOR OWNER", usage::WELL_KNOWN_GROUP),
    ("S-1-3-1", "CG", Some(4), "", "CREATOR GROUP", usage::WELL_KNOWN_GROUP),
    ("S-1-3-4", "OW", Some(71), "", "OWNER RIGHTS", usage::WELL_KNOWN_GROUP),
    ("S-1-5-2", "NU", Some(9), "NT AUTHORITY", "NETWORK", usage::WELL_KNOWN_GROUP),
    ("S-1-5-4", "IU", Some(11), "NT AUTHORITY", "INTERACTIVE", usage::WELL_KNOWN_GROUP),
    ("S-1-5-6", "SU", Some(12), "NT AUTHORITY", "SERVICE", usage::WELL_KNOWN_GROUP),
    ("S-1-5-7", "AN", Some(13), "NT AUTHORITY", "ANONYMOUS LOGON", usage::WELL_KNOWN_GROUP),
    ("S-1-5-11", "AU", Some(17), "NT AUTHORITY", "Authenticated Users", usage::WELL_KNOWN_GROUP),
    ("S-1-5-18", "SY", Some(22), "NT AUTHORITY", "SYSTEM", usage::WELL_KNOWN_GROUP),
    ("S-1-5-19", "LS", Some(23), "NT AUTHORITY", "LOCAL SERVICE", usage::WELL_KNOWN_GROUP),
    ("S-1-5-20", "NS", Some(24), "NT AUTHORITY", "NETWORK SERVICE", usage::WELL_KNOWN_GROUP),
    ("S-1-5-32-544", "BA", Some(26), "BUILTIN", "Administrators", usage::ALIAS),
    ("S-1-5-32-545", "BU", Some(27), "BUILTIN", "Users", usage::ALIAS),
    ("S-1-5-32-546", "BG", Some(28), "BUILTIN", "Guests", usage::ALIAS),
    (
        "S-1-15-2-1",
        "AC",
        Some(84),
        "APPLICATION PACKAGE AUTHORITY",
        "ALL APPLICATION PACKAGES",
        usage::WELL_KNOWN_GROUP,
    ),
    ("S-1-16-4096", "LW", Some(66), "Mandatory Label", "Low Mandatory Level", usage::LABEL),
    ("S-1-16-8192", "ME", Some(67), "Mandatory Label", "Medium Mandatory Level", usage::LABEL),
    ("S-1-16-12288", "HI", Some(68), "Mandatory Label", "High Mandatory Level", usage::LABEL),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sid {
    /// 48 bits.
    authority: u64,
    parts: Vec<u32>,
}

impl Sid {
    /// Takes `S-1-…` and the abbreviations.
    pub fn parse(text: &str) -> Option<Self> {
        let abbreviated = ACCOUNTS.iter().find(|account| !text.is_empty() && account.1 == text);
        let mut numbers = abbreviated.map_or(text, |account| account.0).strip_prefix("S-1-")?.split('-');
        let authority = numbers.next()?.parse().ok().filter(|&authority: &u64| authority >> 48 == 0)?;
        let parts: Vec<u32> = numbers.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        (parts.len() <= MAX_PARTS).then_some(Self { authority, parts })
    }

    pub fn named(name: &str) -> Result<Self> {
        Ok(Self::known(if name == "CURRENT_USER" { USER } else { find_account(name)?.0 }))
    }

    /// For the constants of this module.
    pub fn known(text: &str) -> Self {
        Self::parse(text).expect("a built-in SID is well formed")
    }

    pub fn read(memory: &Memory, at: Ptr<Self>) -> Result<Self> {
        let mut header: [u8; HEADER_SIZE as usize] = at.cast().read_optional(memory)?.ok_or(Error::INVALID_SID)?;
        let count = header[1];
        if header[0] != REVISION || usize::from(count) > MAX_PARTS {
            return Err(Error::INVALID_SID.into());
        }
        header[..2].fill(0);
        let parts = memory.read_vec(at.byte_add(HEADER_SIZE.into()).address(), count.into())?;
        Ok(Self { authority: u64::from_be_bytes(header), parts })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&[REVISION, self.parts.len() as u8], &self.authority.to_be_bytes()[2..], self.parts.as_bytes()].concat()
    }

    fn account(&self) -> Option<&'static Account> {
        let text = self.to_string();
        ACCOUNTS.iter().find(|account| account.0 == text)
    }
}

impl fmt::Display for Sid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "S-1-{}", self.authority)?;
        self.parts.iter().try_for_each(|part| write!(f, "-{part}"))
    }
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn allocate_sid(
    thread: &mut Thread,
    authority: Ptr<[u8; 6]>,
    count: u8,
    part_0: u32,
    part_1: u32,
    part_2: u32,
    part_3: u32,
    part_4: u32,
    part_5: u32,
    part_6: u32,
    part_7: u32,
    result: Ptr<Ptr<Sid>>,
) -> Result<Success> {
    let parts = [part_0, part_1, part_2, part_3, part_4, part_5, part_6, part_7];
    let parts = parts.get(..count.into()).ok_or(Error::INVALID_SID)?;
    let bytes = [&[REVISION, count][..], &authority.read(thread.memory())?, parts.as_bytes()].concat();
    result.write(thread.memory(), allocate(thread, &bytes)?)?;
    Ok(Success)
}

fn initialize(thread: &mut Thread, sid: Ptr, authority: Ptr<[u8; 6]>, count: u8) -> Result<Success> {
    let header = [&[REVISION, count][..], &authority.read(thread.memory())?].concat();
    thread.memory().write_bytes(sid.address(), &header)?;
    Ok(Success)
}

fn free_sid(thread: &mut Thread, sid: Ptr) -> Result<Ptr> {
    free(thread, sid).map(|()| Ptr::NULL)
}

fn copy(thread: &mut Thread, capacity: u32, to: Ptr, from: Ptr<Sid>) -> Result<Success> {
    write_or_size(thread.memory(), &Sid::read(thread.memory(), from)?.to_bytes(), to, capacity, Ptr::NULL)
}

fn equal(thread: &mut Thread, one: Ptr<Sid>, other: Ptr<Sid>) -> Result<bool> {
    thread.set_last_error(Error::SUCCESS)?;
    Ok(Sid::read(thread.memory(), one)? == Sid::read(thread.memory(), other)?)
}

fn is_valid(thread: &mut Thread, sid: Ptr<Sid>) -> Result<bool> {
    Ok(Sid::read(thread.memory(), sid).is_ok())
}

fn length(thread: &mut Thread, sid: Ptr<Sid>) -> Result<u32> {
    Ok(Sid::read(thread.memory(), sid)?.to_bytes().len() as u32)
}

fn length_for(_: &mut Thread, count: u8) -> Result<u32> {
    Ok(HEADER_SIZE + 4 * u32::from(count))
}

/// The functions that point into a SID clear the last error, since their result cannot tell of one.
fn field(thread: &Thread, sid: Ptr, offset: u64) -> Result<Ptr> {
    thread.set_last_error(Error::SUCCESS)?;
    Ok(sid.byte_add(offset))
}

fn part_count(thread: &mut Thread, sid: Ptr) -> Result<Ptr> {
    field(thread, sid, 1)
}

fn authority(thread: &mut Thread, sid: Ptr) -> Result<Ptr> {
    field(thread, sid, 2)
}

fn part(thread: &mut Thread, sid: Ptr, index: u32) -> Result<Ptr> {
    field(thread, sid, u64::from(HEADER_SIZE) + 4 * u64::from(index))
}

fn to_text<C: Char>(thread: &mut Thread, sid: Ptr<Sid>, result: Ptr<Ptr<C>>) -> Result<Success> {
    result.write(thread.memory(), allocate_text(thread, &Sid::read(thread.memory(), sid)?.to_string())?)?;
    Ok(Success)
}

fn from_text<C: Char>(thread: &mut Thread, text: Str<C>, result: Ptr<Ptr<Sid>>) -> Result<Success> {
    let sid = Sid::parse(&text.string(thread)?).ok_or(Error::INVALID_SID)?;
    result.write(thread.memory(), allocate(thread, &sid.to_bytes())?)?;
    Ok(Success)
}

fn create_well_known(
    thread: &mut Thread,
    kind: u32,
    _domain: Ptr<Sid>,
    buffer: Ptr,
    size: Ptr<u32>,
) -> Result<Success> {
    let account = ACCOUNTS.iter().find(|account| account.2 == Some(kind)).ok_or(Error::INVALID_PARAMETER)?;
    write_or_size(thread.memory(), &Sid::known(account.0).to_bytes(), buffer, size.read(thread.memory())?, size)
}

fn is_well_known(thread: &mut Thread, sid: Ptr<Sid>, kind: u32) -> Result<bool> {
    Ok(Sid::read(thread.memory(), sid)?.account().is_some_and(|account| account.2 == Some(kind)))
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn account_of<C: Char>(
    thread: &mut Thread,
    _machine: Str<C>,
    sid: Ptr<Sid>,
    name: Ptr<C>,
    name_size: Ptr<u32>,
    domain: Ptr<C>,
    domain_size: Ptr<u32>,
    usage: Ptr<u32>,
) -> Result<Success> {
    let account = Sid::read(thread.memory(), sid)?.account().ok_or(Error::NONE_MAPPED)?;
    // Both sizes are reported, whichever buffer is too small.
    let wrote_domain = write_sized(thread, domain, domain_size, &wide(account.3), Error::INSUFFICIENT_BUFFER);
    write_sized(thread, name, name_size, &wide(account.4), Error::INSUFFICIENT_BUFFER).and(wrote_domain)?;
    usage.write_optional(thread.memory(), account.5)?;
    Ok(Success)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn account_named<C: Char>(
    thread: &mut Thread,
    _machine: Str<C>,
    name: Str<C>,
    sid: Ptr,
    sid_size: Ptr<u32>,
    domain: Ptr<C>,
    domain_size: Ptr<u32>,
    usage: Ptr<u32>,
) -> Result<Success> {
    let (memory, account) = (thread.memory(), find_account(&name.string(thread)?)?);
    let wrote_domain = write_sized(thread, domain, domain_size, &wide(account.3), Error::INSUFFICIENT_BUFFER);
    write_or_size(memory, &Sid::known(account.0).to_bytes(), sid, sid_size.read(memory)?, sid_size)
        .and(wrote_domain)?;
    usage.write_optional(memory, account.5)?;
    Ok(Success)
}

/// The name may follow its domain.
fn find_account(name: &str) -> Result<&'static Account, Error> {
    let (domain, name) = name.split_once('\\').map_or((None, name), |(domain, name)| (Some(domain), name));
    let is_it = |account: &&Account| {
        account.4.eq_ignore_ascii_case(name) && domain.is_none_or(|domain| account.3.eq_ignore_ascii_case(domain))
    };
    ACCOUNTS.iter().find(is_it).ok_or(Error::NONE_MAPPED)
}

fn user_name<C: Char>(thread: &mut Thread, buffer: Ptr<C>, size: Ptr<u32>) -> Result<Success> {
    write_counting_zero(thread, buffer, size, USER_NAME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_sid_reads_back_as_written() {
        for account in ACCOUNTS {
            assert_eq!(Sid::known(account.0).to_string(), account.0);
        }
    }
}
