//! Access tokens. They all describe the same user.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::sid::{PRIMARY_GROUP, Sid, USER};
use super::{lists, write_or_size};
use crate::memory::{Ptr, Width};
use crate::windows::Thread;
use crate::windows::api::{Char, Failure, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::flags::GENERIC_ALL;
use crate::windows::object::{Handle, Object};
use crate::windows::services::ADVAPI32;
use crate::windows::system::encode;
use crate::windows::text::{wide, write_sized};

pub const TOKENS: Family = exports! { stdcall in ADVAPI32:
    OpenProcessToken = open_process_token;
    OpenThreadToken = open_thread_token;
    DuplicateToken = duplicate;
    DuplicateTokenEx = duplicate_as;
    ImpersonateLoggedOnUser = impersonate;
    SetThreadToken = set_thread_token, partial("for the calling thread only");
    LookupPrivilegeNameA / LookupPrivilegeNameW = name_of_privilege;
    ImpersonateAnonymousToken = impersonate_nobody, partial("the thread keeps its rights");
    CreateRestrictedToken = restrict, partial("the new token has the same groups and privileges");
    SetTokenInformation = set_information, partial("the setting has no effect");
    ImpersonateSelf = impersonate_self;
    RevertToSelf = revert_to_self;
    GetTokenInformation = information, partial("the common classes");
    CheckTokenMembership = is_member;
    LookupPrivilegeValueA / LookupPrivilegeValueW = privilege_of;
    AdjustTokenPrivileges = adjust_privileges, partial("the one privilege that is held stays enabled");
};

/// `GetCurrentProcessToken()`, `GetCurrentThreadToken()` and `GetCurrentThreadEffectiveToken()`.
const PSEUDO_HANDLES: std::ops::RangeInclusive<i64> = -6..=-4;

/// Everyone, users, interactive, authenticated users and local.
const GROUPS: [&str; 6] = [PRIMARY_GROUP, "WD", "BU", "IU", "AU", "S-1-2-0"];
const LOGON_ID: u32 = 0x1000;
const GROUP_IS_ENABLED: u32 = 7;
const GROUP_IS_INTEGRITY_LEVEL: u32 = 0x60;

/// In the order of their numbers, from 2, without `Se` and `Privilege`.
#[rustfmt::skip]
const PRIVILEGES: [&str; 34] = [
    "CreateToken", "AssignPrimaryToken", "LockMemory", "IncreaseQuota", "MachineAccount", "Tcb", "Security",
    "TakeOwnership", "LoadDriver", "SystemProfile", "Systemtime", "ProfileSingleProcess", "IncreaseBasePriority",
    "CreatePagefile", "CreatePermanent", "Backup", "Restore", "Shutdown", "Debug", "Audit", "SystemEnvironment",
    "ChangeNotify", "RemoteShutdown", "Undock", "SyncAgent", "EnableDelegation", "ManageVolume", "Impersonate",
    "CreateGlobal", "TrustedCredManAccess", "Relabel", "IncreaseWorkingSet", "TimeZone", "CreateSymbolicLink",
];
const FIRST_PRIVILEGE: u64 = 2;
/// The one that every user has: `SeChangeNotifyPrivilege`.
const HELD_PRIVILEGE: u32 = 23;
const PRIVILEGE_IS_ENABLED: u32 = 3;

mod class {
    pub const USER: u32 = 1;
    pub const GROUPS: u32 = 2;
    pub const PRIVILEGES: u32 = 3;
    pub const OWNER: u32 = 4;
    pub const PRIMARY_GROUP: u32 = 5;
    pub const DEFAULT_ACCESS: u32 = 6;
    pub const TYPE: u32 = 8;
    pub const STATISTICS: u32 = 10;
    pub const SESSION_ID: u32 = 12;
    pub const ELEVATION_TYPE: u32 = 18;
    pub const ELEVATION: u32 = 20;
    pub const VIRTUALIZATION_ENABLED: u32 = 24;
    pub const INTEGRITY_LEVEL: u32 = 25;
    pub const IS_APP_CONTAINER: u32 = 29;
}

#[derive(Clone, Copy)]
enum Token {
    Primary = 1,
    Impersonation,
}

impl Object for Token {
    fn type_name(&self) -> &'static str {
        "Token"
    }
}

#[derive(Default)]
struct Impersonating(bool);

fn token(thread: &Thread, handle: Handle) -> Result<Token> {
    if PSEUDO_HANDLES.contains(&thread.width().sign_extend(handle.0)) {
        return Ok(Token::Primary);
    }
    thread.object::<Token>(handle).map(|token| *token)
}

fn open(thread: &Thread, token: Token, result: Ptr<Handle>) -> Result<Success> {
    result.write(thread.memory(), thread.process.handles().insert(Arc::new(token), false)?)?;
    Ok(Success)
}

fn open_process_token(thread: &mut Thread, process: Handle, _access: u32, result: Ptr<Handle>) -> Result<Success> {
    thread.any_object(process)?;
    open(thread, Token::Primary, result)
}

fn open_thread_token(
    thread: &mut Thread,
    handle: Handle,
    _access: u32,
    _as_self: bool,
    result: Ptr<Handle>,
) -> Result<Success> {
    thread.any_object(handle)?;
    if !thread.state::<Impersonating>().0 {
        return Err(Error::NO_TOKEN.into());
    }
    open(thread, Token::Impersonation, result)
}

fn duplicate(thread: &mut Thread, handle: Handle, _level: u32, result: Ptr<Handle>) -> Result<Success> {
    token(thread, handle)?;
    open(thread, Token::Impersonation, result)
}

fn duplicate_as(
    thread: &mut Thread,
    handle: Handle,
    _: u32,
    _: Ptr,
    _: u32,
    kind: u32,
    result: Ptr<Handle>,
) -> Result<Success> {
    token(thread, handle)?;
    open(thread, if kind == Token::Primary as u32 { Token::Primary } else { Token::Impersonation }, result)
}

fn impersonate(thread: &mut Thread, handle: Handle) -> Result<Success> {
    token(thread, handle)?;
    impersonate_self(thread, 0)
}

fn impersonate_nobody(thread: &mut Thread, target: Handle) -> Result<Success> {
    thread.any_object(target)?;
    impersonate_self(thread, 0)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn restrict(
    thread: &mut Thread,
    handle: Handle,
    _flags: u32,
    _group_count: u32,
    _groups: Ptr,
    _privilege_count: u32,
    _privileges: Ptr,
    _restriction_count: u32,
    _restrictions: Ptr,
    result: Ptr<Handle>,
) -> Result<Success> {
    open(thread, token(thread, handle)?, result)
}

fn set_information(thread: &mut Thread, handle: Handle, _class: u32, _value: Ptr, _size: u32) -> Result<Success> {
    token(thread, handle).map(|_| Success)
}

fn set_thread_token(thread: &mut Thread, _target: Ptr<Handle>, handle: Handle) -> Result<Success> {
    if handle.is_null() { revert_to_self(thread) } else { impersonate(thread, handle) }
}

fn impersonate_self(thread: &mut Thread, _level: u32) -> Result<Success> {
    thread.state::<Impersonating>().0 = true;
    Ok(Success)
}

fn revert_to_self(thread: &mut Thread) -> Result<Success> {
    thread.state::<Impersonating>().0 = false;
    Ok(Success)
}

/// Lays out, for a buffer at `address`: the count if it is `counted`, a pointer to each SID followed by the
/// `attributes` if there are any, and the SIDs.
fn sid_list(width: Width, address: u64, sids: &[&str], counted: bool, attributes: Option<u32>) -> Vec<u8> {
    let mut words = Vec::from_iter(counted.then_some(sids.len() as u64));
    let header_words = words.len() + sids.len() * (1 + usize::from(attributes.is_some()));
    let mut contents = Vec::new();
    for sid in sids {
        words.push(address.wrapping_add(header_words as u64 * width.bytes() + contents.len() as u64));
        words.extend(attributes.map(u64::from));
        contents.extend(Sid::known(sid).to_bytes());
    }
    words
        .into_iter()
        .flat_map(|word| word.to_le_bytes().into_iter().take(width.bytes() as usize))
        .chain(contents)
        .collect()
}

fn information(
    thread: &mut Thread,
    handle: Handle,
    class: u32,
    buffer: Ptr,
    size: u32,
    needed: Ptr<u32>,
) -> Result<Success> {
    let token = token(thread, handle)?;
    let sids = |sids, counted, attributes| sid_list(thread.width(), buffer.address(), sids, counted, attributes);
    let numbers = |numbers: &[u32]| numbers.as_bytes().to_vec();
    let bytes = match class {
        class::USER => sids(&[USER], false, Some(0)),
        class::GROUPS => sids(&GROUPS, true, Some(GROUP_IS_ENABLED)),
        class::OWNER => sids(&[USER], false, None),
        class::PRIMARY_GROUP => sids(&[PRIMARY_GROUP], false, None),
        class::INTEGRITY_LEVEL => sids(&["ME"], false, Some(GROUP_IS_INTEGRITY_LEVEL)),
        class::PRIVILEGES => numbers(&[1, HELD_PRIVILEGE, 0, PRIVILEGE_IS_ENABLED]),
        class::DEFAULT_ACCESS => {
            let list =
                lists::list(&[lists::entry(lists::ALLOW, 0, GENERIC_ALL, &Sid::known(USER))]).unwrap_or_default();
            [encode(&buffer.byte_add(thread.width().bytes()), thread.width()), list].concat()
        }
        class::STATISTICS => {
            let (never, groups) = (i32::MAX as u32, GROUPS.len() as u32);
            numbers(&[LOGON_ID, 0, LOGON_ID, 0, u32::MAX, never, token as u32, 0, 0, 0, groups, 1, LOGON_ID, 0])
        }
        class::TYPE => numbers(&[token as u32]),
        class::SESSION_ID | class::ELEVATION_TYPE => numbers(&[1]),
        class::ELEVATION | class::VIRTUALIZATION_ENABLED | class::IS_APP_CONTAINER => numbers(&[0]),
        _ => return Err(Failure::unsupported(format!("token information class {class}"))),
    };
    write_or_size(thread.memory(), &bytes, buffer, size, needed)
}

/// Whether a SID, as bytes, is the user or one of their groups.
pub fn has_sid(sid: &[u8]) -> bool {
    GROUPS.iter().chain([&USER]).any(|own| sid.starts_with(&Sid::known(own).to_bytes()))
}

fn is_member(thread: &mut Thread, handle: Handle, sid: Ptr<Sid>, result: Ptr<u32>) -> Result<Success> {
    if !handle.is_null() {
        token(thread, handle)?;
    }
    let sid = Sid::read(thread.memory(), sid)?;
    result.write(thread.memory(), has_sid(&sid.to_bytes()).into())?;
    Ok(Success)
}

fn privilege_of<C: Char>(thread: &mut Thread, _machine: Str<C>, name: Str<C>, result: Ptr<u64>) -> Result<Success> {
    let name = name.string(thread)?;
    let index = PRIVILEGES.iter().position(|stem| name.eq_ignore_ascii_case(&format!("Se{stem}Privilege")));
    result.write(thread.memory(), FIRST_PRIVILEGE + index.ok_or(Error::NO_SUCH_PRIVILEGE)? as u64)?;
    Ok(Success)
}

fn name_of_privilege<C: Char>(
    thread: &mut Thread,
    _: Str<C>,
    number: Ptr<u64>,
    out: Ptr<C>,
    size: Ptr<u32>,
) -> Result<Success> {
    let stem = PRIVILEGES.get(number.read(thread.memory())?.wrapping_sub(FIRST_PRIVILEGE) as usize);
    let name = wide(&format!("Se{}Privilege", stem.ok_or(Error::NO_SUCH_PRIVILEGE)?));
    write_sized(thread, out, size, &name, Error::INSUFFICIENT_BUFFER).map(|()| Success)
}

/// Succeeds even when a privilege is not held; only the last error says so.
fn adjust_privileges(
    thread: &mut Thread,
    handle: Handle,
    disable_all: bool,
    wanted: Ptr<u32>,
    capacity: u32,
    previous: Ptr,
    previous_size: Ptr<u32>,
) -> Result<Success> {
    token(thread, handle)?;
    let memory = thread.memory();
    let count = if disable_all { 0 } else { wanted.read(memory)? };
    let privileges: Vec<[u32; 3]> = memory.read_vec(wanted.byte_add(4).address(), count.into())?;
    if !previous.is_null() {
        write_or_size(memory, 0u32.as_bytes(), previous, capacity, previous_size)?;
    }
    let all_held = privileges.iter().all(|&[number, ..]| number == HELD_PRIVILEGE);
    thread.set_last_error(if all_held { Error::SUCCESS } else { Error::NOT_ALL_ASSIGNED })?;
    Ok(Success)
}
