//! The byte images of the floating-point and vector state: FSTENV, FSAVE, FXSAVE and XSAVE.
//!
//! The instructions, signal frames and thread contexts all use these. The address and opcode of the last x87
//! instruction are not modelled: they are stored as zero and ignored when loaded.

use std::ops::Range;

use super::float::{Class, Format};
use super::{Cpu, Fault, X87};

/// The size of the 32-bit protected-mode environment, which also starts the FSAVE image.
pub const ENVIRONMENT_SIZE: usize = 28;
pub const FSAVE_SIZE: usize = 108;
pub const FXSAVE_SIZE: usize = 512;
/// The size of a standard-format XSAVE image with every component.
pub const XSAVE_SIZE: usize = 832;

/// The bits of MXCSR that may be set.
pub const MXCSR_MASK: u32 = 0xffff;

/// State components, as bits of XCR0 and of the XSAVE header.
pub mod component {
    pub const X87: u64 = 1;
    pub const SSE: u64 = 2;
    pub const AVX: u64 = 4;
    pub const ALL: u64 = X87 | SSE | AVX;
}

/// Where things are in an XSAVE image, of which the FXSAVE image is the start.
pub mod layout {
    use std::ops::Range;

    pub const X87_ENVIRONMENT: Range<usize> = 0..24;
    pub const MXCSR: Range<usize> = 24..28;
    pub const MXCSR_MASK: Range<usize> = 28..32;
    pub const X87_REGISTERS: Range<usize> = 32..160;
    pub const XMM: Range<usize> = 160..416;
    /// The components that the image holds; the others are in their initial state.
    pub const PRESENT: Range<usize> = 512..520;
    /// The part of the header that XRSTOR requires to be zero.
    pub const HEADER_RESERVED: Range<usize> = 520..536;
    pub const YMM_HIGH: Range<usize> = 576..832;
}

const X87_REGISTER_SIZE: usize = 10;
const SLOT_SIZE: usize = 16;
const ABRIDGED_TAGS: usize = 4;

/// The two bits that the full tag word holds for each register.
mod tag {
    pub const VALID: u16 = 0;
    pub const ZERO: u16 = 1;
    pub const SPECIAL: u16 = 2;
    pub const EMPTY: u16 = 3;
}

/// The tag word as FSTENV stores it, which classifies each register's contents.
pub fn full_tags(x87: &X87) -> u16 {
    let classify = |physical: usize| match Format::EXTENDED.decode(x87.registers[physical]).class {
        _ if x87.tags >> physical & 1 == 0 => tag::EMPTY,
        Class::Normal => tag::VALID,
        Class::Zero => tag::ZERO,
        _ => tag::SPECIAL,
    };
    (0..8).fold(0, |tags, physical| tags | classify(physical) << (2 * physical))
}

/// The value of [`X87::tags`] for a full tag word.
pub fn abridged_tags(full: u16) -> u8 {
    (0..8).fold(0, |tags, physical| tags | u8::from(full >> (2 * physical) & 3 != tag::EMPTY) << physical)
}

/// The FSAVE image. Its first [`ENVIRONMENT_SIZE`] bytes are the FSTENV image.
pub fn fsave(x87: &X87) -> [u8; FSAVE_SIZE] {
    // The processor fills the unused half of a field with ones.
    const UNUSED: u32 = 0xffff_0000;
    let [control, status, tags] = [x87.control, x87.status, full_tags(x87)].map(|word| UNUSED | u32::from(word));
    let mut image = [0; FSAVE_SIZE];
    for (slot, field) in image.chunks_exact_mut(4).zip([control, status, tags, 0, 0, 0, UNUSED]) {
        slot.copy_from_slice(&field.to_le_bytes());
    }
    store_stack(x87, &mut image[ENVIRONMENT_SIZE..], X87_REGISTER_SIZE);
    image
}

/// Loads the control, status and tag words from an FSAVE image, and leaves the registers alone.
pub fn fldenv(x87: &mut X87, image: &[u8; FSAVE_SIZE]) {
    x87.status = number(&image[4..6]) as u16;
    x87.set_control(number(&image[0..2]) as u16);
    x87.tags = abridged_tags(number(&image[8..10]) as u16);
}

pub fn frstor(x87: &mut X87, image: &[u8; FSAVE_SIZE]) {
    fldenv(x87, image);
    load_stack(x87, &image[ENVIRONMENT_SIZE..], X87_REGISTER_SIZE);
}

/// The FXSAVE image, with zeros where the processor writes nothing.
pub fn fxsave(cpu: &Cpu) -> [u8; FXSAVE_SIZE] {
    let mut image = [0; FXSAVE_SIZE];
    store_legacy(&cpu.x87, cpu.mxcsr, &mut image);
    image[layout::MXCSR_MASK].copy_from_slice(&MXCSR_MASK.to_le_bytes());
    store_vectors(cpu, LOW_HALF, &mut image[layout::XMM]);
    image
}

/// Fails, changing nothing, if the image sets a reserved bit of MXCSR.
pub fn fxrstor(cpu: &mut Cpu, image: &[u8; FXSAVE_SIZE]) -> Result<(), Fault> {
    cpu.mxcsr = checked_mxcsr(number(&image[layout::MXCSR]) as u32)?;
    cpu.x87 = legacy_x87(image);
    load_vectors(cpu, LOW_HALF, &image[layout::XMM]);
    Ok(())
}

/// The standard-format XSAVE image, with every component marked present.
pub fn xsave(cpu: &Cpu) -> [u8; XSAVE_SIZE] {
    let mut image = [0; XSAVE_SIZE];
    image[..FXSAVE_SIZE].copy_from_slice(&fxsave(cpu));
    image[layout::PRESENT].copy_from_slice(&component::ALL.to_le_bytes());
    store_vectors(cpu, HIGH_HALF, &mut image[layout::YMM_HIGH]);
    image
}

/// Loads the `requested` components, or resets those that the image does not mark present.
///
/// Fails, changing nothing, if the header or MXCSR sets a reserved bit.
pub fn xrstor(cpu: &mut Cpu, image: &[u8; XSAVE_SIZE], requested: u64) -> Result<(), Fault> {
    let present = number(&image[layout::PRESENT]) as u64;
    if present & !component::ALL != 0 || number(&image[layout::HEADER_RESERVED]) != 0 {
        return Err(Fault::Protection);
    }
    if requested & (component::SSE | component::AVX) != 0 {
        cpu.mxcsr = checked_mxcsr(number(&image[layout::MXCSR]) as u32)?;
    }
    if requested & component::X87 != 0 {
        cpu.x87 = if present & component::X87 != 0 { legacy_x87(image) } else { X87::default() };
    }
    for (part, half, range) in [(component::SSE, LOW_HALF, layout::XMM), (component::AVX, HIGH_HALF, layout::YMM_HIGH)]
    {
        if requested & part != 0 {
            load_vectors(cpu, half, if present & part != 0 { &image[range] } else { &[0; 16 * SLOT_SIZE] });
        }
    }
    Ok(())
}

/// Passes a value that MXCSR can hold.
pub fn checked_mxcsr(value: u32) -> Result<u32, Fault> {
    if value & !MXCSR_MASK == 0 { Ok(value) } else { Err(Fault::Protection) }
}

/// How many vector registers this mode can name. The images leave out the rest.
pub fn vector_count(cpu: &Cpu) -> usize {
    cpu.width.pick(8, 16)
}

const LOW_HALF: Range<usize> = 0..16;
const HIGH_HALF: Range<usize> = 16..32;

fn store_vectors(cpu: &Cpu, half: Range<usize>, slots: &mut [u8]) {
    for (slot, vector) in slots.chunks_exact_mut(SLOT_SIZE).zip(&cpu.vectors[..vector_count(cpu)]) {
        slot.copy_from_slice(&vector[half.clone()]);
    }
}

fn load_vectors(cpu: &mut Cpu, half: Range<usize>, slots: &[u8]) {
    let count = vector_count(cpu);
    for (slot, vector) in slots.chunks_exact(SLOT_SIZE).zip(&mut cpu.vectors[..count]) {
        vector[half.clone()].copy_from_slice(slot);
    }
}

/// Writes what an FXSAVE image holds apart from the vector registers.
#[inline]
pub fn store_legacy(x87: &X87, mxcsr: u32, image: &mut [u8; FXSAVE_SIZE]) {
    image[0..2].copy_from_slice(&x87.control.to_le_bytes());
    image[2..4].copy_from_slice(&x87.status.to_le_bytes());
    image[ABRIDGED_TAGS] = x87.tags;
    image[layout::MXCSR].copy_from_slice(&mxcsr.to_le_bytes());
    store_stack(x87, &mut image[layout::X87_REGISTERS], SLOT_SIZE);
}

/// The x87 state in an FXSAVE or XSAVE image.
#[inline]
pub fn legacy_x87(image: &[u8]) -> X87 {
    let mut x87 = X87 { status: number(&image[2..4]) as u16, tags: image[ABRIDGED_TAGS], ..X87::default() };
    x87.set_control(number(&image[0..2]) as u16);
    load_stack(&mut x87, &image[layout::X87_REGISTERS], SLOT_SIZE);
    x87
}

/// Images hold the registers in stack order, although their tags are in physical order.
#[inline]
fn store_stack(x87: &X87, slots: &mut [u8], stride: usize) {
    for (depth, slot) in slots.chunks_exact_mut(stride).enumerate() {
        let bytes = x87.registers[x87.physical(depth)].to_le_bytes();
        slot[..X87_REGISTER_SIZE].copy_from_slice(&bytes[..X87_REGISTER_SIZE]);
    }
}

#[inline]
fn load_stack(x87: &mut X87, slots: &[u8], stride: usize) {
    for (depth, slot) in slots.chunks_exact(stride).enumerate() {
        x87.registers[x87.physical(depth)] = number(&slot[..X87_REGISTER_SIZE]);
    }
}

/// A little-endian number of up to 16 bytes.
#[inline]
fn number(bytes: &[u8]) -> u128 {
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(padded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Width;

    fn busy(width: Width) -> Cpu {
        let mut cpu = Cpu::new(width);
        for (index, byte) in cpu.vectors.as_flattened_mut().iter_mut().enumerate() {
            *byte = (index % 251) as u8;
        }
        for value in [1.0, 0.0, f64::INFINITY] {
            cpu.x87.push_f64(value);
        }
        cpu.mxcsr = 0x7fa1;
        cpu
    }

    #[test]
    fn fsave_classifies_registers_and_stores_them_in_stack_order() {
        let x87 = busy(Width::Bits32).x87;
        let image = fsave(&x87);
        assert_eq!(image[..12], [0x7f, 3, 0xff, 0xff, 0, 0x28, 0xff, 0xff, 0xff, 0b0001_1011, 0xff, 0xff]);
        assert_eq!(image[48..58], [0, 0, 0, 0, 0, 0, 0, 0x80, 0xff, 0x3f]);
        let mut restored = X87::default();
        frstor(&mut restored, &image);
        assert_eq!(restored, x87);
    }

    #[test]
    fn xrstor_undoes_xsave() {
        let (cpu, mut restored) = (busy(Width::Bits64), Cpu::new(Width::Bits64));
        xrstor(&mut restored, &xsave(&cpu), component::ALL).unwrap();
        assert_eq!(restored, cpu);
    }

    #[test]
    fn xrstor_resets_absent_components_that_the_mode_can_name() {
        let mut cpu = busy(Width::Bits32);
        let (before, mut image) = (cpu.clone(), xsave(&cpu));
        image[layout::PRESENT.start] = component::SSE as u8;
        xrstor(&mut cpu, &image, component::SSE | component::AVX).unwrap();
        assert_eq!(cpu.vectors[7][HIGH_HALF], [0; 16]);
        assert_eq!(cpu.vectors[7][LOW_HALF], before.vectors[7][LOW_HALF]);
        assert_eq!((cpu.vectors[8], cpu.x87), (before.vectors[8], before.x87));
    }

    #[test]
    fn reserved_bits_fault_and_change_nothing() {
        for offset in [layout::MXCSR.end - 1, layout::PRESENT.end - 1, layout::HEADER_RESERVED.start] {
            let (mut image, mut cpu) = (xsave(&busy(Width::Bits64)), Cpu::new(Width::Bits64));
            image[offset] = 1;
            assert_eq!(xrstor(&mut cpu, &image, component::ALL), Err(Fault::Protection));
            assert_eq!(cpu, Cpu::new(Width::Bits64));
        }
    }
}
