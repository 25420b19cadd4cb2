//! `<uchar.h>`, whose multibyte text is UTF-8 in every locale.

use crate::memory::{Ptr, SignedWord, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::UCRT;
use crate::windows::crt::errors::{EILSEQ, Posix, errno};
use crate::windows::crt::runtime::{Buffer, Crt};

pub const FAMILY: Family = exports! { cdecl in UCRT:
    mbrtoc16 = decode_16;
    mbrtoc32 = decode_32;
    c16rtomb = encode_16;
    c32rtomb = encode_32;
};

const INCOMPLETE: i64 = -2;
/// No input was used: the unit is the second half of the character before.
const CONTINUED: i64 = -3;

crate::guest_struct! {
    /// `mbstate_t`: the start of a character padded with zeros, or one half of a surrogate pair.
    struct State { bytes: [u8; 4], surrogate: u16 }
}

type Length = Posix<SignedWord>;

fn with_state(
    thread: &mut Thread,
    place: Ptr<State>,
    step: impl FnOnce(&Thread, &mut State) -> Result<i64>,
) -> Result<Length> {
    let place = if place.is_null() { Crt::of(thread)?.buffer(Buffer::ShiftState, 8)? } else { place };
    let mut state = place.read(thread.memory())?;
    let length = step(thread, &mut state);
    place.write(thread.memory(), state)?;
    Ok(Posix(SignedWord(length?)))
}

/// Passes the next character to `deliver` once it is whole.
fn decode(
    thread: &Thread,
    from: Ptr,
    size: Word,
    state: &mut State,
    deliver: impl FnOnce(char, &mut State) -> Result<()>,
) -> Result<i64> {
    if from.is_null() {
        *state = State::default();
        return Ok(0);
    }
    let held = state.bytes.iter().take(3).take_while(|&&byte| byte != 0).count();
    for (used, index) in (0..size.0).zip(held..state.bytes.len()) {
        state.bytes[index] = from.byte_add(used).read(thread.memory())?;
        match str::from_utf8(&state.bytes[..=index]).map(|text| text.chars().next().unwrap_or_default()) {
            Err(error) if error.error_len().is_none() => {}
            decoded => {
                state.bytes = [0; 4];
                let character = decoded.or_else(|_| errno(EILSEQ))?;
                return deliver(character, state).map(|()| if character == '\0' { 0 } else { used as i64 + 1 });
            }
        }
    }
    Ok(INCOMPLETE)
}

fn decode_32(thread: &mut Thread, out: Ptr<u32>, from: Ptr, size: Word, state: Ptr<State>) -> Result<Length> {
    with_state(thread, state, |thread, state| {
        decode(thread, from, size, state, |character, _| Ok(out.write_optional(thread.memory(), character.into())?))
    })
}

fn decode_16(thread: &mut Thread, out: Ptr<u16>, from: Ptr, size: Word, state: Ptr<State>) -> Result<Length> {
    with_state(thread, state, |thread, state| match std::mem::take(&mut state.surrogate) {
        0 => decode(thread, from, size, state, |character, state| {
            let mut units = [0; 2];
            character.encode_utf16(&mut units);
            state.surrogate = units[1];
            Ok(out.write_optional(thread.memory(), units[0])?)
        }),
        low => Ok(out.write_optional(thread.memory(), low).map(|()| CONTINUED)?),
    })
}

/// With no destination, the character is taken to be NUL.
fn encode(thread: &Thread, to: Ptr, character: Option<char>) -> Result<i64> {
    if to.is_null() {
        return Ok(1);
    }
    let text = character.map_or_else(|| errno(EILSEQ), |character| Ok(character.to_string()))?;
    thread.memory().write_bytes(to.address(), text.as_bytes())?;
    Ok(text.len() as i64)
}

fn encode_32(thread: &mut Thread, to: Ptr, code: u32) -> Result<Length> {
    encode(thread, to, char::from_u32(code)).map(|length| Posix(SignedWord(length)))
}

fn encode_16(thread: &mut Thread, to: Ptr, unit: u16, state: Ptr<State>) -> Result<Length> {
    with_state(thread, state, |thread, state| match (std::mem::take(&mut state.surrogate), unit) {
        (0, 0xd800..0xdc00) if !to.is_null() => {
            state.surrogate = unit;
            Ok(0)
        }
        (0, _) => encode(thread, to, char::from_u32(unit.into())),
        (high, _) => encode(thread, to, char::decode_utf16([high, unit]).next().and_then(|it| it.ok())),
    })
}
