//! `CONTEXT`: a thread's registers as Windows stores them in guest memory.

use crate::cpu::{Cpu, fpu_image, reg, segment};
use crate::image::unwind_x64::Registers;
use crate::memory::{Memory, PageFault, Ptr, Width, Word};

bitflags::bitflags! {
    /// The groups of registers that a `CONTEXT` holds: `ContextFlags` without its architecture bit.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Parts: u32 {
        const CONTROL = 1;
        const INTEGER = 2;
        const SEGMENTS = 4;
        const FLOATING_POINT = 8;
        const DEBUG_REGISTERS = 0x10;
        /// The FXSAVE image of a 32-bit context. A 64-bit one has it under `FLOATING_POINT`.
        const EXTENDED_REGISTERS = 0x20;
    }
}

/// Where the fields are in the structure for one width.
struct Layout {
    size: usize,
    architecture: u32,
    flags: usize,
    /// In encoding order.
    gpr: &'static [usize],
    rip: usize,
    eflags: usize,
    /// In encoding order.
    selectors: [usize; 6],
    selector_size: usize,
    debug_registers: usize,
    fxsave: usize,
    fxsave_part: Parts,
}

const LAYOUT_32: Layout = Layout {
    size: 0x2cc,
    architecture: 0x1_0000,
    flags: 0,
    gpr: &[0xb0, 0xac, 0xa8, 0xa4, 0xc4, 0xb4, 0xa0, 0x9c],
    rip: 0xb8,
    eflags: 0xc0,
    selectors: [0x94, 0xbc, 0xc8, 0x98, 0x90, 0x8c],
    selector_size: 4,
    debug_registers: 4,
    fxsave: 0xcc,
    fxsave_part: Parts::EXTENDED_REGISTERS,
};
const FSAVE_32: usize = 0x1c;

const LAYOUT_64: Layout = Layout {
    size: 0x4d0,
    architecture: 0x10_0000,
    flags: 0x30,
    gpr: &[0x78, 0x80, 0x88, 0x90, 0x98, 0xa0, 0xa8, 0xb0, 0xb8, 0xc0, 0xc8, 0xd0, 0xd8, 0xe0, 0xe8, 0xf0],
    rip: 0xf8,
    eflags: 0x44,
    selectors: [0x3c, 0x38, 0x42, 0x3a, 0x3e, 0x40],
    selector_size: 2,
    debug_registers: 0x48,
    fxsave: 0x100,
    fxsave_part: Parts::FLOATING_POINT,
};
const MXCSR_64: usize = 0x34;
const XMM_64: usize = LAYOUT_64.fxsave + fpu_image::layout::XMM.start;

const DEBUG_REGISTERS: usize = 6;

fn layout(width: Width) -> &'static Layout {
    width.pick(&LAYOUT_32, &LAYOUT_64)
}

/// The group that a general register belongs to.
fn part_of(register: usize, width: Width) -> Parts {
    let control = register == reg::RSP || (register == reg::RBP && !width.is_64());
    if control { Parts::CONTROL } else { Parts::INTEGER }
}

/// The `CONTEXT` structure, which is only ever reached through a pointer.
pub enum Context {}

impl Context {
    pub fn size(width: Width) -> u64 {
        layout(width).size as u64
    }

    /// The field for a general register.
    pub fn register(this: Ptr<Self>, register: usize, width: Width) -> Ptr<Word> {
        this.byte_add(layout(width).gpr[register] as u64).cast()
    }

    pub fn instruction_pointer(this: Ptr<Self>, width: Width) -> Ptr<Word> {
        this.byte_add(layout(width).rip as u64).cast()
    }

    /// Writes a whole structure, as an exception does.
    pub fn capture(this: Ptr<Self>, memory: &Memory, cpu: &Cpu) -> Result<(), PageFault> {
        let mut image = Image::zeroed(cpu.width);
        let parts = cpu.width.pick(Parts::all(), Parts::all() - Parts::EXTENDED_REGISTERS);
        image.set(image.layout.flags, 4, (image.layout.architecture | parts.bits()).into());
        image.fill(cpu);
        image.write(this, memory)
    }

    /// Writes the groups that the structure's `ContextFlags` ask for, as `GetThreadContext` does.
    pub fn store(this: Ptr<Self>, memory: &Memory, cpu: &Cpu) -> Result<(), PageFault> {
        let mut image = Image::read(this, memory)?;
        image.fill(cpu);
        image.write(this, memory)
    }

    /// Sets the registers that the structure's `ContextFlags` name, as `SetThreadContext` does. Selectors and debug
    /// registers stay as they are.
    pub fn load(this: Ptr<Self>, memory: &Memory, cpu: &mut Cpu) -> Result<(), PageFault> {
        Image::read(this, memory)?.apply(cpu);
        Ok(())
    }

    /// The registers of a 64-bit structure that unwinding works on.
    pub(super) fn registers(this: Ptr<Self>, memory: &Memory) -> Result<Registers, PageFault> {
        let at = |offset: usize| this.byte_add(offset as u64).address();
        Ok(Registers {
            gpr: memory.read(at(LAYOUT_64.gpr[0]))?,
            rip: memory.read(at(LAYOUT_64.rip))?,
            xmm: memory.read(at(XMM_64))?,
        })
    }

    pub(super) fn set_registers(this: Ptr<Self>, memory: &Memory, registers: &Registers) -> Result<(), PageFault> {
        let at = |offset: usize| this.byte_add(offset as u64).address();
        memory.write(at(LAYOUT_64.gpr[0]), registers.gpr)?;
        memory.write(at(LAYOUT_64.rip), registers.rip)?;
        memory.write(at(XMM_64), registers.xmm)
    }
}

/// A copy of the structure.
struct Image {
    bytes: [u8; LAYOUT_64.size],
    width: Width,
    layout: &'static Layout,
}

impl Image {
    fn zeroed(width: Width) -> Self {
        Self { bytes: [0; LAYOUT_64.size], width, layout: layout(width) }
    }

    fn read(from: Ptr<Context>, memory: &Memory) -> Result<Self, PageFault> {
        let mut image = Self::zeroed(memory.width());
        memory.read_bytes(from.address(), &mut image.bytes[..image.layout.size])?;
        Ok(image)
    }

    fn write(&self, to: Ptr<Context>, memory: &Memory) -> Result<(), PageFault> {
        memory.write_bytes(to.address(), &self.bytes[..self.layout.size])
    }

    fn array<const N: usize>(&self, offset: usize) -> [u8; N] {
        *self.bytes[offset..].first_chunk().expect("the field is in the structure")
    }

    fn word(&self, offset: usize) -> u64 {
        self.width.truncate(u64::from_le_bytes(self.array(offset)))
    }

    #[inline]
    fn put(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    #[inline]
    fn set(&mut self, offset: usize, size: usize, value: u64) {
        let bytes = value.to_le_bytes();
        // A constant size spares the registers a call of `memcpy` each.
        if size == bytes.len() { self.put(offset, &bytes) } else { self.put(offset, &bytes[..size]) }
    }

    fn parts(&self) -> Parts {
        Parts::from_bits_truncate(u32::from_le_bytes(self.array(self.layout.flags)))
    }

    fn fill(&mut self, cpu: &Cpu) {
        let (layout, parts, word) = (self.layout, self.parts(), self.width.bytes() as usize);
        for (register, &offset) in layout.gpr.iter().enumerate() {
            if parts.contains(part_of(register, self.width)) {
                self.set(offset, word, cpu.gpr[register]);
            }
        }
        for (index, offset) in layout.selectors.into_iter().enumerate() {
            if parts.contains(if matches!(index, segment::CS | segment::SS) { Parts::CONTROL } else { Parts::SEGMENTS })
            {
                self.set(offset, layout.selector_size, cpu.selectors[index].into());
            }
        }
        if parts.contains(Parts::CONTROL) {
            self.set(layout.rip, word, cpu.rip);
            self.set(layout.eflags, 4, cpu.rflags);
        }
        if parts.contains(Parts::DEBUG_REGISTERS) {
            self.bytes[layout.debug_registers..][..DEBUG_REGISTERS * word].fill(0);
        }
        if parts.contains(layout.fxsave_part) {
            self.put(layout.fxsave, &fpu_image::fxsave(cpu));
        }
        if parts.contains(Parts::FLOATING_POINT) {
            match self.width {
                Width::Bits32 => self.put(FSAVE_32, &fpu_image::fsave(&cpu.x87)),
                Width::Bits64 => self.set(MXCSR_64, 4, cpu.mxcsr.into()),
            }
        }
    }

    fn apply(mut self, cpu: &mut Cpu) {
        let (layout, parts) = (self.layout, self.parts());
        for (register, &offset) in layout.gpr.iter().enumerate() {
            if parts.contains(part_of(register, self.width)) {
                cpu.gpr[register] = self.word(offset);
            }
        }
        if parts.contains(Parts::CONTROL) {
            cpu.rip = self.word(layout.rip);
            cpu.set_user_flags(self.word(layout.eflags));
        }
        if parts.contains(layout.fxsave_part) {
            // The kernel clears reserved bits, and on x64 prefers the copy outside the FXSAVE image.
            let inner = layout.fxsave + fpu_image::layout::MXCSR.start;
            let mxcsr = self.word(self.width.pick(inner, MXCSR_64)) & u64::from(fpu_image::MXCSR_MASK);
            self.set(inner, 4, mxcsr);
            fpu_image::fxrstor(cpu, &self.array(layout.fxsave)).expect("MXCSR has no reserved bit set");
        }
        if parts.contains(Parts::FLOATING_POINT) && !self.width.is_64() {
            fpu_image::frstor(&mut cpu.x87, &self.array(FSAVE_32));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn round_trip(cpu: &Cpu, parts: Parts) -> Cpu {
        let mut image = Image::zeroed(cpu.width);
        image.set(image.layout.flags, 4, parts.bits().into());
        image.fill(cpu);
        let mut restored = Cpu::new(cpu.width);
        image.apply(&mut restored);
        restored
    }

    proptest! {
        #[test]
        fn registers_survive_a_round_trip_by_group(wide: bool, gpr: [u64; 16], rip: u32, xmm: [u8; 16]) {
            let width = if wide { Width::Bits64 } else { Width::Bits32 };
            let mut cpu = Cpu::new(width);
            (0..layout(width).gpr.len()).for_each(|register| cpu.set_gpr(register, gpr[register]));
            cpu.rip = rip.into();
            cpu.vectors[7][..16].copy_from_slice(&xmm);
            cpu.mxcsr = 0x7f80;
            prop_assert_eq!(&round_trip(&cpu, Parts::all()), &cpu);

            let control = round_trip(&cpu, Parts::CONTROL);
            prop_assert_eq!((control.rip, control.stack_pointer()), (cpu.rip, cpu.stack_pointer()));
            prop_assert_eq!((control.gpr[reg::RBX], control.vectors[7]), (0, [0; 32]));
        }
    }
}
