//! `MultiByteToWideChar`, its inverse, and the questions that programs ask about code pages.

use zerocopy::IntoBytes;

use super::{Buffer, CodePage, ansi_code_page, code_page, oem_code_page, read_counted, wide};
use crate::guest_struct;
use crate::memory::{Memory, Ptr};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::Error;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetACP = get_acp;
    GetOEMCP = get_oem_cp;
    GetCPInfo = get_cp_info;
    GetCPInfoExA / GetCPInfoExW = get_cp_info_ex;
    IsValidCodePage = is_valid_code_page;
    IsDBCSLeadByte = is_lead_byte;
    IsDBCSLeadByteEx = is_lead_byte_ex;
    MultiByteToWideChar = multi_byte_to_wide_char, partial("no UTF-7, ISO 2022 or EBCDIC; MB_COMPOSITE is ignored");
    WideCharToMultiByte = wide_char_to_multi_byte, partial("best fit covers Latin letters and punctuation only");
};

const MB_ERR_INVALID_CHARS: u32 = 8;
const MB_KNOWN_FLAGS: u32 = 0xf;
const WC_ERR_INVALID_CHARS: u32 = 0x80;
const WC_NO_BEST_FIT_CHARS: u32 = 0x400;
const WC_KNOWN_FLAGS: u32 = 0x6f0;

guest_struct! {
    struct CodePageInfo { max_char_size: u32, default_char: [u8; 2], lead_bytes: [[u8; 2]; 6] }
}

fn known(thread: &Thread, number: u32) -> Result<CodePage> {
    Ok(code_page(&thread.process, number).ok_or(Error::INVALID_PARAMETER)?)
}

fn get_acp(thread: &mut Thread) -> Result<u32> {
    Ok(ansi_code_page(&thread.process).number())
}

fn get_oem_cp(thread: &mut Thread) -> Result<u32> {
    Ok(oem_code_page(&thread.process).number())
}

fn is_valid_code_page(_: &mut Thread, number: u32) -> Result<bool> {
    Ok(CodePage::from_number(number).is_some())
}

fn is_lead_byte(thread: &mut Thread, byte: u8) -> Result<bool> {
    Ok(ansi_code_page(&thread.process).is_lead_byte(byte))
}

fn is_lead_byte_ex(thread: &mut Thread, number: u32, byte: u8) -> Result<bool> {
    Ok(known(thread, number)?.is_lead_byte(byte))
}

fn get_cp_info(thread: &mut Thread, number: u32, info: Ptr<CodePageInfo>) -> Result<Success> {
    let page = known(thread, number)?;
    let lead_bytes = std::array::from_fn(|index| page.lead_byte_ranges().get(index).copied().unwrap_or_default());
    let value = CodePageInfo { max_char_size: page.max_char_size(), default_char: [b'?', 0], lead_bytes };
    info.non_null().ok_or(Error::INVALID_PARAMETER)?.write(thread.memory(), value)?;
    Ok(Success)
}

fn get_cp_info_ex<C: Char>(thread: &mut Thread, number: u32, _flags: u32, info: Ptr) -> Result<Success> {
    // The extra fields start inside the padding of `CodePageInfo`.
    const UNICODE_DEFAULT_CHAR: u64 = 18;
    const NUMBER: u64 = 20;
    const NAME: u64 = 24;
    const NAME_CAPACITY: u32 = 260;
    get_cp_info(thread, number, info.cast())?;
    let page = known(thread, number)?;
    let default = if page == CodePage::UTF8 { char::REPLACEMENT_CHARACTER } else { '?' };
    info.byte_add(UNICODE_DEFAULT_CHAR).cast().write(thread.memory(), default as u16)?;
    info.byte_add(NUMBER).cast().write(thread.memory(), page.number())?;
    Buffer(info.byte_add(NAME).cast::<C>(), NAME_CAPACITY).try_write(thread, &wide(&page.number().to_string()))?;
    Ok(Success)
}

/// A negative count takes the zero as well.
fn read_source<C: Char>(memory: &Memory, (text, count): (Ptr<C>, i32), (to, capacity): (u64, i32)) -> Result<Vec<C>> {
    if text.is_null() || count == 0 || capacity < 0 || capacity > 0 && to == 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let mut units = read_counted(memory, text, count)?;
    units.extend((count < 0).then_some(C::from(0)));
    Ok(units)
}

/// A capacity of 0 asks for the length. Too small a buffer is filled before the function fails.
fn write_target<C: Char>(memory: &Memory, buffer: Ptr<C>, capacity: i32, units: &[C]) -> Result<u32> {
    let fitting = &units[..units.len().min(capacity as usize)];
    memory.write_bytes(buffer.address(), fitting.as_bytes())?;
    if capacity != 0 && fitting.len() < units.len() {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    Ok(units.len() as u32)
}

fn multi_byte_to_wide_char(
    thread: &mut Thread,
    number: u32,
    flags: u32,
    source: Ptr<u8>,
    count: i32,
    target: Ptr<u16>,
    capacity: i32,
) -> Result<u32> {
    let bytes = read_source(thread.memory(), (source, count), (target.address(), capacity))?;
    let (text, valid) = known(thread, number)?.decode_checked(&bytes);
    if flags & !MB_KNOWN_FLAGS != 0 {
        return Err(Error::INVALID_FLAGS.into());
    }
    if !valid && flags & MB_ERR_INVALID_CHARS != 0 {
        return Err(Error::NO_UNICODE_TRANSLATION.into());
    }
    write_target(thread.memory(), target, capacity, &text)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn wide_char_to_multi_byte(
    thread: &mut Thread,
    number: u32,
    flags: u32,
    source: Ptr<u16>,
    count: i32,
    target: Ptr<u8>,
    capacity: i32,
    default: Ptr<u8>,
    used_default: Ptr<u32>,
) -> Result<u32> {
    let memory = thread.memory();
    let text = read_source(memory, (source, count), (target.address(), capacity))?;
    let page = known(thread, number)?;
    if flags & !WC_KNOWN_FLAGS != 0 || flags & WC_ERR_INVALID_CHARS != 0 && page.max_char_size() < 4 {
        return Err(Error::INVALID_FLAGS.into());
    }
    let default = default.read_optional(memory)?.unwrap_or(b'?');
    let (bytes, defaulted) = page.encode_checked(&text, flags & WC_NO_BEST_FIT_CHARS == 0, default);
    if defaulted && flags & WC_ERR_INVALID_CHARS != 0 {
        return Err(Error::NO_UNICODE_TRANSLATION.into());
    }
    used_default.write_optional(memory, defaulted.into())?;
    write_target(memory, target, capacity, &bytes)
}
