//! The version of Windows. Every program is told the truth, whatever its manifest says it supports.

use std::cmp::Ordering;

use crate::guest_struct;
use crate::loader::pe::layout::WINDOWS_VERSION;
use crate::memory::{Ptr, Value};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::{Error, Status};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetProductInfo = get_product_info;
    GetVersion = get_version;
    GetVersionExA / GetVersionExW = get_version_ex;
    VerSetConditionMask = set_condition_mask;
    VerifyVersionInfoA / VerifyVersionInfoW = verify;
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    RtlGetNtVersionNumbers = get_numbers;
    RtlGetVersion = rtl_get_version;
    RtlVerifyVersionInfo = rtl_verify;
    VerSetConditionMask = set_condition_mask;
};

const MAJOR: u32 = WINDOWS_VERSION.0;
const MINOR: u32 = WINDOWS_VERSION.1;
const BUILD: u32 = WINDOWS_VERSION.2;
const PLATFORM_NT: u32 = 2;
const SUITE_SINGLE_USER: u16 = 0x100;
const PRODUCT_WORKSTATION: u8 = 1;
const CONDITION_BITS: u32 = 3;

guest_struct! {
    /// `OSVERSIONINFOEX` is this, the name of the service pack, and an `Extension`.
    struct Version { length: u32, major: u32, minor: u32, build: u32, platform: u32 }
    struct Extension { service_pack: [u16; 2], suite: u16, product: u8, reserved: u8 }
}

fn extension_of<C: Char>(thread: &Thread, version: Ptr<Version>) -> Ptr<Extension> {
    const NAME_UNITS: u64 = 128;
    version.at(1, thread.width()).cast::<C>().at(NAME_UNITS, thread.width()).cast()
}

fn get_version(_: &mut Thread) -> Result<u32> {
    Ok(BUILD << 16 | MINOR << 8 | MAJOR)
}

fn get_version_ex<C: Char>(thread: &mut Thread, version: Ptr<Version>) -> Result<Success> {
    let (memory, extension) = (thread.memory(), extension_of::<C>(thread, version));
    let length = version.read(memory)?.length;
    let extra = u64::from(length).wrapping_sub(extension.address().wrapping_sub(version.address()));
    if extra != 0 && extra != Extension::size(thread.width()) {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    memory.fill(version.address(), 0, length.into())?;
    version.write(memory, Version { length, major: MAJOR, minor: MINOR, build: BUILD, platform: PLATFORM_NT })?;
    if extra != 0 {
        extension.write(
            memory,
            Extension { suite: SUITE_SINGLE_USER, product: PRODUCT_WORKSTATION, ..Default::default() },
        )?;
    }
    Ok(Success)
}

/// Unlike `GetVersionEx`, it takes any length as that of the short structure.
fn rtl_get_version(thread: &mut Thread, version: Ptr<Version>) -> Result<Status> {
    if get_version_ex::<u16>(thread, version).is_err() {
        let length = version.read(thread.memory())?.length;
        version.write(
            thread.memory(),
            Version { length, major: MAJOR, minor: MINOR, build: BUILD, platform: PLATFORM_NT },
        )?;
        version.at(1, thread.width()).cast().write(thread.memory(), 0u16)?;
    }
    Ok(Status::SUCCESS)
}

fn get_numbers(thread: &mut Thread, major: Ptr<u32>, minor: Ptr<u32>, build: Ptr<u32>) -> Result<()> {
    const RETAIL_BUILD: u32 = 0xf000_0000;
    let numbers = [(major, MAJOR), (minor, MINOR), (build, RETAIL_BUILD | BUILD)];
    Ok(numbers.into_iter().try_for_each(|(place, number)| place.write_optional(thread.memory(), number))?)
}

fn get_product_info(thread: &mut Thread, _: u32, _: u32, _: u32, _: u32, product: Ptr<u32>) -> Result<Success> {
    const PRODUCT_PROFESSIONAL: u32 = 0x30;
    product.write(thread.memory(), PRODUCT_PROFESSIONAL)?;
    Ok(Success)
}

fn set_condition_mask(_: &mut Thread, mask: u64, fields: u32, condition: u8) -> Result<u64> {
    let field = (fields as u8).checked_ilog2();
    Ok(mask | field.map_or(0, |field| u64::from(condition & 7) << (field * CONDITION_BITS)))
}

/// Whether a `VER_EQUAL` to `VER_LESS_EQUAL` holds.
fn holds(condition: u64, ordering: Ordering) -> bool {
    let tests = [ordering.is_eq(), ordering.is_gt(), ordering.is_ge(), ordering.is_lt(), ordering.is_le()];
    tests.get((condition as usize).wrapping_sub(1)).is_some_and(|&holds| holds)
}

fn matches<C: Char>(thread: &Thread, version: Ptr<Version>, fields: u32, mask: u64) -> Result<bool> {
    const SUITE: u32 = 6;
    const ALL_OF: u64 = 6;
    if fields == 0 || mask == 0 {
        return Err(Error::BAD_ARGUMENTS.into());
    }
    let (wanted, more) = (version.read(thread.memory())?, extension_of::<C>(thread, version).read(thread.memory())?);
    let asked = |field: u32| fields >> field & 1 != 0;
    let condition = |field: u32| mask >> (field * CONDITION_BITS) & 7;
    let separate = [
        (2, BUILD.cmp(&wanted.build)),
        (3, PLATFORM_NT.cmp(&wanted.platform)),
        (7, PRODUCT_WORKSTATION.cmp(&more.product)),
    ];
    // These are the digits of one number: the first that differs decides.
    let digits = [
        (1, MAJOR.cmp(&wanted.major)),
        (0, MINOR.cmp(&wanted.minor)),
        (5, 0.cmp(&more.service_pack[0])),
        (4, 0.cmp(&more.service_pack[1])),
    ];
    let digits: Vec<_> = digits.into_iter().filter(|digit| asked(digit.0)).collect();
    let deciding = digits.iter().find(|digit| digit.1.is_ne()).or(digits.last());
    let rule_for = |field| Some(condition(field)).filter(|&own| own != 0).unwrap_or_else(|| condition(digits[0].0));
    let suite = more.suite & SUITE_SINGLE_USER;
    Ok(separate.into_iter().all(|(field, ordering)| !asked(field) || holds(condition(field), ordering))
        && deciding.is_none_or(|&(field, ordering)| holds(rule_for(field), ordering))
        && (!asked(SUITE) || suite == more.suite || condition(SUITE) != ALL_OF && suite != 0))
}

fn verify<C: Char>(thread: &mut Thread, version: Ptr<Version>, fields: u32, mask: u64) -> Result<Success> {
    Ok(matches::<C>(thread, version, fields, mask)?.then_some(Success).ok_or(Error::OLD_WIN_VERSION)?)
}

fn rtl_verify(thread: &mut Thread, version: Ptr<Version>, fields: u32, mask: u64) -> Result<Status> {
    const REVISION_MISMATCH: Status = Status(0xc000_0059);
    Ok(if matches::<u16>(thread, version, fields, mask)? { Status::SUCCESS } else { REVISION_MISMATCH })
}
