//! crypt32's conversions between bytes and Base64 or hexadecimal text.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{CRYPT32, answer, read_bytes};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::{read_counted, wide, write_sized};

pub const ENCODINGS: Family = exports! { stdcall in CRYPT32:
    CryptBinaryToStringA / CryptBinaryToStringW = encode, partial("Base64 and raw hexadecimal only");
    CryptStringToBinaryA / CryptStringToBinaryW = decode, partial("Base64 and plain hexadecimal only");
};

const BASE64_WITH_HEADER: u32 = 0;
const BASE64: u32 = 1;
const HEX: u32 = 4;
const ANY_BASE64: u32 = 6;
const RAW_HEX: u32 = 0xc;
const NO_LINE_BREAKS: u32 = 0x4000_0000;
const NO_RETURNS: u32 = 0x8000_0000;
const LINE_LENGTH: usize = 64;

fn encode<C: Char>(
    thread: &mut Thread,
    bytes: Ptr,
    count: u32,
    flags: u32,
    out: Ptr<C>,
    size: Ptr<u32>,
) -> Result<Success> {
    let bytes = read_bytes(thread, bytes, count)?;
    let base64 = || {
        let text = BASE64_STANDARD.encode(&bytes);
        text.as_bytes().chunks(LINE_LENGTH).map(|line| String::from_utf8_lossy(line).into_owned()).collect::<Vec<_>>()
    };
    let lines = match flags & !(NO_LINE_BREAKS | NO_RETURNS) {
        BASE64 => base64(),
        BASE64_WITH_HEADER => {
            let boundary = |word| vec![format!("-----{word} CERTIFICATE-----")];
            [boundary("BEGIN"), base64(), boundary("END")].concat()
        }
        RAW_HEX => vec![bytes.iter().map(|byte| format!("{byte:02x}")).collect()],
        _ => return Err(Error::INVALID_PARAMETER.into()),
    };
    let ending = match (flags & NO_LINE_BREAKS, flags & NO_RETURNS) {
        (0, 0) => "\r\n",
        (0, _) => "\n",
        _ => "",
    };
    let text = wide(&(lines.join(ending) + ending));
    if out.is_null() {
        size.write(thread.memory(), text.len() as u32 + 1)?;
        return Ok(Success);
    }
    write_sized(thread, out, size, &text, Error::MORE_DATA).map(|()| Success)
}

/// The bytes, how much text came before the header, and the format that it turned out to have.
fn parse(text: &str, format: u32) -> Option<(Vec<u8>, usize, u32)> {
    let digits = |text: &str| text.split_ascii_whitespace().collect::<String>();
    match (format, text.find("-----BEGIN")) {
        (BASE64_WITH_HEADER | ANY_BASE64, Some(start)) => {
            let body = text[start..].split("-----").nth(2)?;
            Some((BASE64_STANDARD.decode(digits(body)).ok()?, start, BASE64_WITH_HEADER))
        }
        (BASE64 | ANY_BASE64, _) => Some((BASE64_STANDARD.decode(digits(text)).ok()?, 0, BASE64)),
        (HEX | RAW_HEX, _) => {
            let digits = digits(text);
            let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
            Some(((0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?, 0, format))
        }
        _ => None,
    }
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn decode<C: Char>(
    thread: &mut Thread,
    text: Ptr<C>,
    length: i32,
    format: u32,
    buffer: Ptr,
    size: Ptr<u32>,
    skipped: Ptr<u32>,
    found_format: Ptr<u32>,
) -> Result<Success> {
    let memory = thread.memory();
    let units: Vec<u16> =
        read_counted(memory, text, if length == 0 { -1 } else { length })?.into_iter().map(C::into).collect();
    let text = String::from_utf16_lossy(&units);
    let (bytes, start, format) = parse(text.trim_end_matches('\0'), format).ok_or(Error::INVALID_DATA)?;
    skipped.write_optional(memory, start as u32)?;
    found_format.write_optional(memory, format)?;
    Ok(answer(thread, &bytes, buffer, size.read(memory)?, size)?.then_some(Success).ok_or(Error::MORE_DATA)?)
}
