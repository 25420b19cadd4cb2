//! `<conio.h>`: the console itself, whatever the standard streams have been redirected to.

use super::errors::{Posix, require};
use super::pure::unit::Unit;
use super::runtime::Crt;
use super::{CRT, UCRT};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::io::flags::{GENERIC_WRITE, OPEN_EXISTING, SHARE_ALL};
use crate::windows::io::{self, key_waiting, read_key};
use crate::windows::text::{from_wide, to_wide};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        _getch / _getwch = get<false>;
        _getche / _getwche = get<true>;
        _ungetch / _ungetwch = unget;
        _kbhit = is_key_waiting;
        _putch / _putwch = put;
        _cputs / _cputws = put_string;
    },
    exports! { cdecl in UCRT:
        _getch_nolock / _getwch_nolock = get<false>;
        _getche_nolock / _getwche_nolock = get<true>;
        _ungetch_nolock / _ungetwch_nolock = unget;
        _putch_nolock / _putwch_nolock = put;
    },
];

/// Marks the setting `pending_key` as holding one, since a key may be zero.
const PENDING: u64 = 1 << 32;

pub fn write<U: Unit>(thread: &mut Thread, text: &[U]) -> Result<()> {
    let handle = io::create_file(thread, "CONOUT$", GENERIC_WRITE, SHARE_ALL, OPEN_EXISTING, 0, false)?;
    let (console, text) = (io::file(&thread.process, handle)?, to_wide(&thread.process, text));
    thread.process.handles().close(handle)?;
    console.write_console(thread, &text)
}

/// A key without a character comes as two: a prefix, then its scan code.
fn get<U: Unit, const ECHO: bool>(thread: &mut Thread) -> Result<Posix<u32>> {
    const FUNCTION_KEYS: std::ops::RangeInclusive<u16> = 0x3b..=0x44;
    const EXTENDED: u32 = 0xe0;
    let pending = &Crt::of(thread)?.settings.pending_key;
    if let key @ 1.. = pending.replace(0) {
        return Ok(Posix(key as u32));
    }
    let (character, scan_code) = read_key(thread)?;
    if character == 0 {
        pending.replace(PENDING | u64::from(scan_code));
        return Ok(Posix(if FUNCTION_KEYS.contains(&scan_code) { 0 } else { EXTENDED }));
    } else if ECHO {
        write(thread, &[character])?;
    }
    Ok(Posix(from_wide::<U>(&thread.process, &[character]).first().map_or(0, |unit| unit.code())))
}

fn unget<U: Unit>(thread: &mut Thread, key: U) -> Result<i32> {
    let pending = &Crt::of(thread)?.settings.pending_key;
    if pending.get() != 0 {
        return Ok(-1);
    }
    pending.replace(PENDING | u64::from(key.code()));
    Ok(key.code() as i32)
}

fn is_key_waiting(thread: &mut Thread) -> Result<bool> {
    Ok(Crt::of(thread)?.settings.pending_key.get() != 0 || key_waiting(thread)?)
}

fn put<U: Unit>(thread: &mut Thread, unit: U) -> Result<Posix<u32>> {
    write(thread, &[unit]).map(|()| Posix(unit.code()))
}

fn put_string<U: Unit>(thread: &mut Thread, text: Str<U>) -> Result<Posix> {
    require(thread, !text.is_null())?;
    write(thread, &text.units(thread.memory())?).map(|()| Posix(0))
}
