//! The floating-point control and status words, in the runtime's own encoding, which hides x87 and SSE.

use crate::cpu::{Cpu, DEFAULT_MXCSR};
use crate::memory::{Ptr, Width};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, exports};
use crate::windows::crt::errors::{Code, DONE, require};
use crate::windows::crt::{CRT, UCRT};

pub const FAMILIES: [Family; 2] = [
    exports! { cdecl in CRT:
        _control87 = change_control;
        _controlfp | _set_controlfp = change_portable_control;
        _controlfp_s = change_control_checked;
        __control87_2 = change_both_controls, only(Width::Bits32);
        _statusfp = status;
        _clearfp = clear_status;
        _fpreset = reset;
        _set_SSE2_enable = decline_variant, only(Width::Bits32);
    },
    exports! { cdecl in UCRT:
        _set_FMA3_enable = decline_variant, only(Width::Bits64);
        _get_FMA3_enable = decline_variant, only(Width::Bits64);
        _statusfp2 = both_statuses, only(Width::Bits32);
        _except1 = report_exception, partial("an unmasked exception is not raised");
        fegetround = rounding;
        fesetround = set_rounding;
        __fpe_flt_rounds = rounding_as_flt_rounds;
        fegetenv = save;
        fesetenv = restore;
        feholdexcept = hold;
        feclearexcept = clear_flags;
        fetestexcept = test_flags;
        fegetexceptflag = save_flags;
        fesetexceptflag = restore_flags;
    },
];

const DENORMAL: u32 = 0x8_0000;
/// The runtime's bit for each exception, in the hardware's order.
const EXCEPTIONS: [u32; 6] = [0x10, DENORMAL, 8, 4, 2, 1];
const STANDARD_EXCEPTIONS: u32 = 0x1f;
const ROUNDING: u32 = 0x300;
/// The runtime's value for each value of the x87's precision field.
const PRECISIONS: [u32; 4] = [0x2_0000, 0x3_0000, 0x1_0000, 0];
const PRECISION: u32 = 0x3_0000;
const AFFINE_INFINITY: u32 = 0x4_0000;
/// The runtime's value for each combination of MXCSR's flush-to-zero (high) and denormals-are-zero (low).
const DENORMAL_MODES: [u32; 4] = [0, 0x200_0000, 0x300_0000, 0x100_0000];
const DENORMAL_MODE: u32 = 0x300_0000;
const HARDWARE_FLAGS: u32 = 0x3f;
const DEFAULT_X87_CONTROL: u16 = 0x27f;

fn from_hardware(bits: u32) -> u32 {
    (0..).zip(EXCEPTIONS).filter(|(index, _)| bits >> index & 1 != 0).map(|(_, bit)| bit).sum()
}

fn to_hardware(bits: u32) -> u32 {
    (0..).zip(EXCEPTIONS).filter(|(_, bit)| bits & bit != 0).map(|(index, _)| 1 << index).sum()
}

fn index_of(values: [u32; 4], value: u32) -> u32 {
    values.iter().position(|&other| other == value).unwrap_or(0) as u32
}

/// A 64-bit program has no use for the x87, so there the runtime ignores it.
fn control(cpu: &Cpu) -> u32 {
    let (sse, x87) = (cpu.mxcsr, u32::from(cpu.x87.control));
    let denormals = DENORMAL_MODES[(sse >> 14 & 2 | sse >> 6 & 1) as usize];
    let x87_only = PRECISIONS[(x87 >> 8 & 3) as usize] | ((x87 >> 12 & 1) * AFFINE_INFINITY);
    from_hardware(sse >> 7) | sse >> 5 & ROUNDING | denormals | if cpu.width.is_64() { 0 } else { x87_only }
}

fn set_control(cpu: &mut Cpu, control: u32) {
    let (masks, rounding) = (to_hardware(control), (control & ROUNDING) >> 8);
    let denormals = index_of(DENORMAL_MODES, control & DENORMAL_MODE);
    cpu.mxcsr = cpu.mxcsr & HARDWARE_FLAGS | masks << 7 | rounding << 13 | (denormals & 1) << 6 | (denormals & 2) << 14;
    if !cpu.width.is_64() {
        let (precision, affine) =
            (index_of(PRECISIONS, control & PRECISION), u32::from(control & AFFINE_INFINITY != 0));
        cpu.x87.control = (masks | 0x40 | precision << 8 | rounding << 10 | affine << 12) as u16;
    }
}

fn flags(cpu: &Cpu) -> u32 {
    from_hardware(cpu.mxcsr | if cpu.width.is_64() { 0 } else { cpu.x87.status.into() })
}

/// Keeps them all in MXCSR, where a set flag never traps.
fn set_flags(cpu: &mut Cpu, flags: u32) {
    const X87_EXCEPTION_BITS: u16 = 0x80ff;
    cpu.mxcsr = cpu.mxcsr & !HARDWARE_FLAGS | to_hardware(flags);
    cpu.x87.status &= !X87_EXCEPTION_BITS;
}

fn rounding_index(cpu: &Cpu) -> usize {
    (cpu.mxcsr >> 13 & 3) as usize
}

pub fn round_in_current_mode(cpu: &Cpu, x: f64) -> f64 {
    [f64::round_ties_even, f64::floor, f64::ceil, f64::trunc][rounding_index(cpu)](x)
}

fn change_control(thread: &mut Thread, value: u32, mask: u32) -> Result<u32> {
    let cpu = &mut thread.cpu;
    if mask != 0 {
        set_control(cpu, control(cpu) & !mask | value & mask);
    }
    Ok(control(cpu))
}

fn change_portable_control(thread: &mut Thread, value: u32, mask: u32) -> Result<u32> {
    change_control(thread, value, mask & !DENORMAL)
}

fn change_control_checked(thread: &mut Thread, out: Ptr<u32>, value: u32, mask: u32) -> Result<Code> {
    const KNOWN: u32 = STANDARD_EXCEPTIONS | DENORMAL | ROUNDING | PRECISION | AFFINE_INFINITY | DENORMAL_MODE;
    require(thread, value & mask & !KNOWN == 0)?;
    let control = change_portable_control(thread, value, mask)?;
    out.write_optional(thread.memory(), control)?;
    DONE
}

/// Changes only the units whose result is asked for.
fn change_both_controls(thread: &mut Thread, value: u32, mask: u32, x87: Ptr<u32>, sse: Ptr<u32>) -> Result<bool> {
    let before = (thread.cpu.x87.control, thread.cpu.mxcsr);
    let control = change_control(thread, value, mask)?;
    match x87.non_null() {
        Some(out) => out.write(thread.memory(), control & !DENORMAL_MODE)?,
        None => thread.cpu.x87.control = before.0,
    }
    match sse.non_null() {
        Some(out) => out.write(thread.memory(), control & !(PRECISION | AFFINE_INFINITY))?,
        None => thread.cpu.mxcsr = before.1,
    }
    Ok(true)
}

fn both_statuses(thread: &mut Thread, x87: Ptr<u32>, sse: Ptr<u32>) -> Result<()> {
    x87.write_optional(thread.memory(), from_hardware(thread.cpu.x87.status.into()))?;
    Ok(sse.write_optional(thread.memory(), from_hardware(thread.cpu.mxcsr))?)
}

/// What the compiler's conversions to integers call when a value is out of range.
fn report_exception(thread: &mut Thread, raised: u32, _operation: u32, _operand: f64, result: f64) -> Result<f64> {
    /// The caller's bits for overflow, underflow, division by zero, invalid and inexact, as the runtime's.
    const FLAGS: [u32; 5] = [4, 2, 8, 0x10, 1];
    let raised: u32 = (0..).zip(FLAGS).filter(|(index, _)| raised >> index & 1 != 0).map(|(_, flag)| flag).sum();
    thread.cpu.mxcsr |= to_hardware(raised);
    Ok(result)
}

fn status(thread: &mut Thread) -> Result<u32> {
    Ok(flags(&thread.cpu))
}

fn clear_status(thread: &mut Thread) -> Result<u32> {
    let before = flags(&thread.cpu);
    set_flags(&mut thread.cpu, 0);
    Ok(before)
}

fn reset(thread: &mut Thread) -> Result<()> {
    let cpu = &mut thread.cpu;
    cpu.mxcsr = DEFAULT_MXCSR;
    if !cpu.width.is_64() {
        (cpu.x87.control, cpu.x87.status, cpu.x87.tags) = (DEFAULT_X87_CONTROL, 0, 0);
    }
    Ok(())
}

/// Whether the mathematical functions now use their versions for a newer processor. They have only one version.
fn decline_variant(_: &mut Thread) -> Result<bool> {
    Ok(false)
}

fn rounding(thread: &mut Thread) -> Result<u32> {
    Ok(control(&thread.cpu) & ROUNDING)
}

fn set_rounding(thread: &mut Thread, mode: u32) -> Result<i32> {
    if mode & !ROUNDING == 0 { change_control(thread, mode, ROUNDING).map(|_| 0) } else { Ok(1) }
}

fn rounding_as_flt_rounds(thread: &mut Thread) -> Result<i32> {
    Ok([1, 3, 2, 0][rounding_index(&thread.cpu)])
}

/// `fenv_t`: the control word, then the status.
type Environment = Ptr<[u32; 2]>;

fn save(thread: &mut Thread, environment: Environment) -> Result<i32> {
    environment.write(thread.memory(), [control(&thread.cpu), flags(&thread.cpu)])?;
    Ok(0)
}

fn restore(thread: &mut Thread, environment: Environment) -> Result<i32> {
    let [control, flags] = environment.read(thread.memory())?;
    change_control(thread, control, STANDARD_EXCEPTIONS | ROUNDING | DENORMAL_MODE)?;
    set_flags(&mut thread.cpu, flags);
    Ok(0)
}

fn hold(thread: &mut Thread, environment: Environment) -> Result<i32> {
    save(thread, environment)?;
    change_control(thread, STANDARD_EXCEPTIONS, STANDARD_EXCEPTIONS)?;
    clear_flags(thread, STANDARD_EXCEPTIONS)
}

fn clear_flags(thread: &mut Thread, which: u32) -> Result<i32> {
    let kept = flags(&thread.cpu) & !which;
    set_flags(&mut thread.cpu, kept);
    Ok(0)
}

fn test_flags(thread: &mut Thread, which: u32) -> Result<u32> {
    Ok(flags(&thread.cpu) & which & STANDARD_EXCEPTIONS)
}

fn save_flags(thread: &mut Thread, saved: Ptr<u32>, which: u32) -> Result<i32> {
    saved.write(thread.memory(), flags(&thread.cpu) & which)?;
    Ok(0)
}

fn restore_flags(thread: &mut Thread, saved: Ptr<u32>, which: u32) -> Result<i32> {
    let merged = flags(&thread.cpu) & !which | saved.read(thread.memory())? & which;
    set_flags(&mut thread.cpu, merged);
    Ok(0)
}
