//! The layout of a US keyboard, by which terminal libraries interpret key events.

use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Success, exports};
use crate::windows::services::USER32;

pub const KEYBOARD: Family = exports! { stdcall in USER32:
    GetKeyboardLayout = layout;
    MapVirtualKeyA | MapVirtualKeyW = map_key, partial("the keys that type a character only");
    GetKeyboardState = no_keys_down;
    ToUnicode = character_of;
    ToUnicodeEx = character_in_layout;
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

type KeyStates = [u8; 256];

fn no_keys_down(thread: &mut Thread, states: Ptr<KeyStates>) -> Result<Success> {
    states.write(thread.memory(), [0; _])?;
    Ok(Success)
}

/// Returns how many characters the key types.
fn character_of(
    thread: &mut Thread,
    code: u32,
    _scan_code: u32,
    states: Ptr<KeyStates>,
    out: Ptr<u16>,
    size: i32,
    _: u32,
) -> Result<i32> {
    const SHIFT: usize = 0x10;
    const CONTROL: usize = 0x11;
    const CAPS_LOCK: usize = 0x14;
    const CONTROL_CHARACTER: u8 = 0x1f;
    let states = states.read(thread.memory())?;
    let Some(key) = keys().find(|key| key.code == code && size > 0) else { return Ok(0) };
    let (is_down, is_letter) = (|key: usize| (states[key] as i8) < 0, key.plain.is_ascii_alphabetic());
    let character = match is_down(SHIFT) != (is_letter && states[CAPS_LOCK] & 1 != 0) {
        _ if is_down(CONTROL) && is_letter => key.plain & CONTROL_CHARACTER,
        true => key.shifted,
        false => key.plain,
    };
    out.write(thread.memory(), character.into())?;
    Ok(1)
}

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn character_in_layout(
    thread: &mut Thread,
    code: u32,
    scan_code: u32,
    states: Ptr<KeyStates>,
    out: Ptr<u16>,
    size: i32,
    flags: u32,
    _: Word,
) -> Result<i32> {
    character_of(thread, code, scan_code, states, out, size, flags)
}

fn key_for<C: Char>(_: &mut Thread, character: C) -> Result<i16> {
    const SHIFT: u32 = 0x100;
    let key = keys().find(|key| [key.plain, key.shifted].map(C::from).contains(&character));
    Ok(key.map_or(-1, |key| (key.code | if C::from(key.plain) == character { 0 } else { SHIFT }) as i16))
}
