//! The layout of a US keyboard, by which terminal libraries interpret key events.

use crate::memory::Word;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, exports};
use crate::windows::services::USER32;

pub const KEYBOARD: Family = exports! { stdcall in USER32:
    GetKeyboardLayout = layout;
    MapVirtualKeyA | MapVirtualKeyW = map_key, partial("the keys that type a character only");
    VkKeyScanA / VkKeyScanW = key_for;
};

const US_ENGLISH: Word = Word(0x0409_0409);

/// Runs of keys: the first one's scan code, and what each types without and with Shift.
const ROWS: [(u32, &[u8], &[u8]); 4] = [
    (0x01, b"\x1b1234567890-=\x08\tqwertyuiop[]\r", b"\x1b!@#$%^&*()_+\x08\tQWERTYUIOP{}\r"),
    (0x1e, b"asdfghjkl;'`", b"ASDFGHJKL:\"~"),
    (0x2b, b"\\zxcvbnm,./", b"|ZXCVBNM<>?"),
    (0x39, b" ", b" "),
];

/// Runs of `VK_OEM_*` codes. Every other key's code is its upper-case character.
const PUNCTUATION: [(u32, &[u8]); 2] = [(0xba, b";=,-./`"), (0xdb, b"[\\]'")];

struct Key {
    scan_code: u32,
    code: u32,
    plain: u8,
    shifted: u8,
}

fn keys() -> impl Iterator<Item = Key> {
    let key = |(scan_code, (&plain, &shifted)): (u32, (&u8, &u8))| {
        let named =
            PUNCTUATION.iter().find_map(|(first, run)| Some(first + run.iter().position(|&it| it == plain)? as u32));
        Key { scan_code, code: named.unwrap_or(plain.to_ascii_uppercase().into()), plain, shifted }
    };
    ROWS.into_iter().flat_map(|(first, plain, shifted)| (first..).zip(plain.iter().zip(shifted))).map(key)
}

fn layout(_: &mut Thread, _thread: u32) -> Result<Word> {
    Ok(US_ENGLISH)
}

fn map_key(_: &mut Thread, value: u32, direction: u32) -> Result<u32> {
    const TO_SCAN_CODE: u32 = 0;
    const TO_CHARACTER: u32 = 2;
    const TO_EXTENDED_SCAN_CODE: u32 = 4;
    let mapped = keys().find_map(|key| match direction {
        TO_SCAN_CODE | TO_EXTENDED_SCAN_CODE => (key.code == value).then_some(key.scan_code),
        TO_CHARACTER => (key.code == value).then_some(key.plain.to_ascii_uppercase().into()),
        _ => (key.scan_code == value).then_some(key.code),
    });
    Ok(mapped.unwrap_or(0))
}

fn key_for<C: Char>(_: &mut Thread, character: C) -> Result<i16> {
    const SHIFT: u32 = 0x100;
    let key = keys().find(|key| [key.plain, key.shifted].map(C::from).contains(&character));
    Ok(key.map_or(-1, |key| (key.code | if C::from(key.plain) == character { 0 } else { SHIFT }) as i16))
}
