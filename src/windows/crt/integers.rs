//! Integer arithmetic and random numbers from `<stdlib.h>`.

use super::errors::{Code, DONE, require};
use super::exposed::PerThread;
use super::runtime::Crt;
use super::{CRT, UCRT};
use crate::machine::{Crash, Stop};
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        abs = absolute;
        labs = absolute;
        _abs64 = absolute_64;
        div = divide;
        ldiv = divide;
        _rotl = rotate_left;
        _lrotl = rotate_left;
        _rotr = rotate_right;
        _lrotr = rotate_right;
        _rotl64 = rotate_left_64;
        _rotr64 = rotate_right_64;
        srand = seed;
        rand = random;
        rand_s = secure_random;
    },
    exports! { cdecl in UCRT:
        llabs = absolute_64;
        imaxabs = absolute_64;
        lldiv = divide_64;
        imaxdiv = divide_64;
        _byteswap_ushort = swap_16;
        _byteswap_ulong = swap_32;
        _byteswap_uint64 = swap_64;
    },
];

macro_rules! methods {
    ($($name:ident($type:ident $(, $count:ident)?) = $method:ident;)*) => {$(
        fn $name(_: &mut Thread, value: $type $(, $count: u32)?) -> Result<$type> {
            Ok(value.$method($($count)?))
        }
    )*};
}
methods! {
    absolute(i32) = wrapping_abs;
    absolute_64(i64) = wrapping_abs;
    rotate_left(u32, count) = rotate_left;
    rotate_right(u32, count) = rotate_right;
    rotate_left_64(u64, count) = rotate_left;
    rotate_right_64(u64, count) = rotate_right;
    swap_16(u16) = swap_bytes;
    swap_32(u32) = swap_bytes;
    swap_64(u64) = swap_bytes;
}

fn quotient_and_remainder(thread: &Thread, dividend: i64, divisor: i64) -> Result<[i64; 2]> {
    const SIGFPE: u8 = 8;
    match dividend.checked_div(divisor) {
        Some(quotient) => Ok([quotient, dividend % divisor]),
        None => Err(Stop::from(Crash::new(thread, "integer division by zero, or overflow", None, SIGFPE)).into()),
    }
}

/// A structure of eight bytes is returned as an integer.
fn divide(thread: &mut Thread, dividend: i32, divisor: i32) -> Result<u64> {
    let [quotient, remainder] = quotient_and_remainder(thread, dividend.into(), divisor.into())?;
    Ok(u64::from(quotient as u32) | (remainder as u64) << 32)
}

/// A larger one is returned through a hidden first argument.
fn divide_64(thread: &mut Thread, result: Ptr<[i64; 2]>, dividend: i64, divisor: i64) -> Result<Ptr<[i64; 2]>> {
    result.write(thread.memory(), quotient_and_remainder(thread, dividend, divisor)?)?;
    Ok(result)
}

fn seed_field(thread: &mut Thread) -> Result<Ptr<u32>> {
    Ok(PerThread::seed(Crt::of(thread)?.per_thread(thread), thread.width()))
}

fn seed(thread: &mut Thread, seed: u32) -> Result<()> {
    Ok(seed_field(thread)?.write(thread.memory(), seed.wrapping_sub(1))?)
}

/// Programs depend on this very sequence.
fn random(thread: &mut Thread) -> Result<u32> {
    let state =
        seed_field(thread)?.read(thread.memory())?.wrapping_add(1).wrapping_mul(214_013).wrapping_add(2_531_011);
    seed(thread, state).map(|()| state >> 16 & 0x7fff)
}

fn secure_random(thread: &mut Thread, out: Ptr<[u8; 4]>) -> Result<Code> {
    require(thread, !out.is_null())?;
    let mut bytes = [0; 4];
    thread.machine.world.fill_random(&mut bytes);
    out.write(thread.memory(), bytes)?;
    DONE
}
