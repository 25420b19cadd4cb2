//! GUIDs: making them, and their text form.

use std::fmt;

use super::hresult::Hresult;
use super::{allocate_text, com, free};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::text::{Buffer, wide};

pub const COM: Family = exports! { stdcall in com::DLLS:
    CoCreateGuid = create_guid;
    StringFromGUID2 = write_braced;
    StringFromCLSID = allocate_braced;
    StringFromIID = allocate_braced;
    CLSIDFromString = parse_braced<true>;
    IIDFromString = parse_braced<false>;
};

const RPCRT4: &[&str] = &["rpcrt4"];

pub const RPC: Family = exports! { stdcall in RPCRT4:
    UuidCreate = create_uuid;
    UuidCreateSequential = create_sequential;
    UuidToStringA / UuidToStringW = allocate_plain;
    UuidFromStringA / UuidFromStringW = parse_plain;
    RpcStringFreeA / RpcStringFreeW = free_string;
};

const INVALID_STRING_UUID: Error = Error(1705);
/// A warning: the UUID holds no network address, since there is none.
const UUID_LOCAL_ONLY: Error = Error(1824);
/// 100-nanosecond ticks from the start of the Gregorian calendar to 1970.
const GREGORIAN_TO_UNIX: u128 = 122_192_928_000_000_000;

/// The digits of the text form, as one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guid(pub u128);

/// In memory the first three fields are little-endian.
pub type GuidBytes = [u8; 16];

fn swap_fields(mut bytes: GuidBytes) -> GuidBytes {
    [0..4, 4..6, 6..8].into_iter().for_each(|field| bytes[field].reverse());
    bytes
}

impl Guid {
    pub fn from_bytes(bytes: GuidBytes) -> Self {
        Self(u128::from_be_bytes(swap_fields(bytes)))
    }

    pub fn to_bytes(self) -> GuidBytes {
        swap_fields(self.0.to_be_bytes())
    }

    fn parse(text: &str) -> Option<Self> {
        let well_formed = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && !text.contains('+');
        u128::from_str_radix(&text.replace('-', ""), 16).ok().filter(|_| well_formed).map(Self)
    }

    /// Sets the version and variant fields of RFC 4122.
    fn with_version(bits: u128, version: u128) -> Self {
        Self(bits & !(0xf << 76 | 3 << 62) | version << 76 | 2 << 62)
    }

    fn random(thread: &Thread) -> Self {
        let mut bytes = [0; 16];
        thread.machine.world.fill_random(&mut bytes);
        Self::with_version(u128::from_le_bytes(bytes), 4)
    }

    fn braced(self) -> String {
        format!("{{{self}}}").to_uppercase()
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = format!("{:032x}", self.0);
        write!(f, "{}-{}-{}-{}-{}", &digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..])
    }
}

fn read(thread: &Thread, guid: Ptr<GuidBytes>) -> Result<Guid> {
    Ok(Guid::from_bytes(guid.read(thread.memory())?))
}

fn create_uuid(thread: &mut Thread, result: Ptr<GuidBytes>) -> Result<Error> {
    result.write(thread.memory(), Guid::random(thread).to_bytes())?;
    Ok(Error::SUCCESS)
}

fn create_guid(thread: &mut Thread, result: Ptr<GuidBytes>) -> Result<Hresult> {
    create_uuid(thread, result).map(|_| Hresult::OK)
}

/// The time, then a random node with the multicast bit, which no network card has.
fn create_sequential(thread: &mut Thread, result: Ptr<GuidBytes>) -> Result<Error> {
    let ticks = thread.machine.world.clock.real().as_nanos() / 100 + GREGORIAN_TO_UNIX;
    let time = (ticks & 0xffff_ffff) << 32 | (ticks >> 32 & 0xffff) << 16 | ticks >> 48;
    let node = Guid::random(thread).0 & u128::from(u64::MAX) | 1 << 40;
    result.write(thread.memory(), Guid::with_version(time << 64 | node, 1).to_bytes())?;
    Ok(UUID_LOCAL_ONLY)
}

fn write_braced(thread: &mut Thread, guid: Ptr<GuidBytes>, buffer: Ptr<u16>, capacity: i32) -> Result<u32> {
    let (length, fits) =
        Buffer(buffer, capacity.max(0) as u32).try_write(thread, &wide(&read(thread, guid)?.braced()))?;
    Ok(if fits { length + 1 } else { 0 })
}

fn allocate_braced(thread: &mut Thread, guid: Ptr<GuidBytes>, result: Ptr<Ptr<u16>>) -> Result<Hresult> {
    result.write(thread.memory(), allocate_text(thread, &read(thread, guid)?.braced())?)?;
    Ok(Hresult::OK)
}

fn allocate_plain<C: Char>(thread: &mut Thread, guid: Ptr<GuidBytes>, result: Ptr<Ptr<C>>) -> Result<Error> {
    result.write(thread.memory(), allocate_text(thread, &read(thread, guid)?.to_string())?)?;
    Ok(Error::SUCCESS)
}

fn free_string<C: Char>(thread: &mut Thread, text: Ptr<Ptr<C>>) -> Result<Error> {
    free(thread, text.read(thread.memory())?.cast())?;
    text.write(thread.memory(), Ptr::NULL)?;
    Ok(Error::SUCCESS)
}

/// Stores the GUID that `parse` finds in `text`, and returns whether it found one. Null stands for zeros.
fn store<C: Char>(
    thread: &Thread,
    text: Str<C>,
    result: Ptr<GuidBytes>,
    parse: fn(&str) -> Option<Guid>,
) -> Result<bool> {
    let guid = if text.is_null() { Some(Guid(0)) } else { parse(&text.string(thread)?) };
    Ok(guid.map(|guid| result.write(thread.memory(), guid.to_bytes())).transpose()?.is_some())
}

fn parse_braced<const CLASS: bool>(thread: &mut Thread, text: Str<u16>, result: Ptr<GuidBytes>) -> Result<Hresult> {
    Ok(match store(thread, text, result, |text| Guid::parse(text.strip_prefix('{')?.strip_suffix('}')?))? {
        true => Hresult::OK,
        false if CLASS => Hresult::BAD_CLASS_STRING,
        false => Hresult::INVALID_ARGUMENT,
    })
}

fn parse_plain<C: Char>(thread: &mut Thread, text: Str<C>, result: Ptr<GuidBytes>) -> Result<Error> {
    Ok(if store(thread, text, result, Guid::parse)? { Error::SUCCESS } else { INVALID_STRING_UUID })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Guid;

    proptest! {
        #[test]
        fn text_and_bytes_round_trip(bits: u128) {
            prop_assert_eq!(Guid::parse(&Guid(bits).to_string()), Some(Guid(bits)));
            prop_assert_eq!(Guid::from_bytes(Guid(bits).to_bytes()), Guid(bits));
        }
    }
}
