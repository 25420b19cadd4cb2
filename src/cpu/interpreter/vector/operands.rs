//! Reading and writing the operands that a [`Form`] describes.

use super::Form;
use super::form::{Place, Upper};
use super::lanes::{BLOCK, Lane, Vector};
use crate::cpu::Fault;
use crate::cpu::float::stack::status;
use crate::cpu::interpreter::{Context, Op};

/// Writing an MMX register sets the sign and exponent of the x87 register that holds it.
const MMX_EXPONENT: u128 = 0xffff << 64;

impl Op {
    /// `width` bits of the immediate, from bit `start`.
    #[inline(always)]
    pub(super) fn field(&self, start: usize, width: usize) -> usize {
        usize::from(self.immediate as u8) >> start & ((1 << width) - 1)
    }

    #[inline(always)]
    pub(super) fn bit(&self, index: usize) -> bool {
        self.field(index, 1) != 0
    }
}

impl Context<'_> {
    #[inline(always)]
    pub(super) fn compute(&mut self, op: &Op, kernel: impl FnOnce(Vector, Vector, &Op) -> Vector) -> Result<(), Fault> {
        let (first, second) = self.sources(op)?;
        self.write_result(op, kernel(first, second, op))
    }

    #[inline(always)]
    pub(super) fn sources(&mut self, op: &Op) -> Result<(Vector, Vector), Fault> {
        Ok((self.read_place(op, op.form.first)?, self.read_place(op, op.form.second)?))
    }

    #[inline(always)]
    pub(super) fn vector(&self, number: usize) -> Vector {
        Vector(self.cpu.vectors[number % 16])
    }

    /// An XMM register comes with the rest of its YMM register; anything else is extended with zeros.
    #[inline(always)]
    pub(super) fn read_place(&mut self, op: &Op, place: Place) -> Result<Vector, Fault> {
        match place {
            Place::Vector(number) => Ok(self.vector(number.into())),
            _ => self.read_other(op, place),
        }
    }

    /// The lowest lane of `second`, which is that lane alone if it is in memory.
    #[inline(always)]
    pub(super) fn read_scalar<T: Lane + zerocopy::FromBytes + zerocopy::IntoBytes>(
        &mut self,
        op: &Op,
    ) -> Result<T, Fault> {
        match op.form.second {
            Place::Vector(number) => Ok(T::read(&self.cpu.vectors[usize::from(number % 16)], 0)),
            _ => self.load(self.address(op)),
        }
    }

    /// The lowest lane of `first`, which is a vector register.
    #[inline(always)]
    pub(super) fn first_scalar<T: Lane>(&self, op: &Op) -> T {
        T::read(&self.cpu.vectors[first_register(op)], 0)
    }

    /// Writes `first`, with its lowest lane replaced, to the destination register.
    #[inline(always)]
    pub(super) fn write_scalar<T: Lane>(&mut self, op: &Op, value: T) {
        if op.form.upper != Upper::Kept {
            self.set_vector(op.register(0), Upper::Zeroed, self.vector(first_register(op)));
        }
        value.write(&mut self.cpu.vectors[op.register(0)], 0);
    }

    #[inline(always)]
    pub(super) fn write_result(&mut self, op: &Op, value: Vector) -> Result<(), Fault> {
        match op.form.destination {
            Place::Vector(number) if !op.form.uses_mmx => self.set_vector(number.into(), op.form.upper, value),
            _ => return self.write_other(op, &value),
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn set_vector(&mut self, number: usize, upper: Upper, value: Vector) {
        let (low, high) = self.cpu.vectors[number % 16].split_at_mut(BLOCK);
        low.copy_from_slice(&value.0[..BLOCK]);
        match upper {
            Upper::Kept => {}
            Upper::Zeroed => high.fill(0),
            Upper::Written => high.copy_from_slice(&value.0[BLOCK..]),
        }
    }

    #[inline(always)]
    pub(super) fn vector_address(&self, op: &Op) -> Result<u64, Fault> {
        let address = self.address(op);
        if address & u64::from(op.form.alignment_mask) == 0 { Ok(address) } else { Err(Fault::Protection) }
    }

    #[inline(never)]
    fn read_other(&mut self, op: &Op, place: Place) -> Result<Vector, Fault> {
        self.check_mmx(&op.form)?;
        Ok(match place {
            Place::Vector(number) => self.vector(number.into()),
            Place::Mmx(number) => Vector::scalar(self.cpu.x87.registers[usize::from(number)] as u64),
            Place::General32(number) => Vector::scalar(self.cpu.gpr[usize::from(number)] as u32),
            Place::General64(number) => Vector::scalar(self.cpu.gpr[usize::from(number)]),
            Place::Memory => {
                let address = self.vector_address(op)?;
                match op.form.memory_size {
                    1 => Vector::scalar(self.load::<u8>(address)?),
                    2 => Vector::scalar(self.load::<u16>(address)?),
                    4 => Vector::scalar(self.load::<u32>(address)?),
                    8 => Vector::scalar(self.load::<u64>(address)?),
                    16 => Vector::scalar(self.load::<u128>(address)?),
                    _ => Vector(self.load(address)?),
                }
            }
        })
    }

    #[inline(never)]
    fn write_other(&mut self, op: &Op, value: &Vector) -> Result<(), Fault> {
        self.check_mmx(&op.form)?;
        match op.form.destination {
            Place::Vector(number) => self.set_vector(number.into(), op.form.upper, *value),
            Place::Mmx(number) => {
                self.cpu.x87.registers[usize::from(number)] = MMX_EXPONENT | u128::from(value.get::<u64>(0));
            }
            Place::General32(number) => self.cpu.gpr[usize::from(number)] = value.get::<u32>(0).into(),
            Place::General64(number) => self.cpu.gpr[usize::from(number)] = value.get(0),
            Place::Memory => {
                let address = self.vector_address(op)?;
                match op.form.memory_size {
                    1 => self.store(address, value.get::<u8>(0)),
                    2 => self.store(address, value.get::<u16>(0)),
                    4 => self.store(address, value.get::<u32>(0)),
                    8 => self.store(address, value.get::<u64>(0)),
                    16 => self.store(address, value.get::<u128>(0)),
                    _ => self.store(address, value.0),
                }?;
            }
        }
        self.claim_mmx(&op.form);
        Ok(())
    }

    /// An MMX instruction reports a pending x87 exception before it does anything.
    pub(super) fn check_mmx(&self, form: &Form) -> Result<(), Fault> {
        if form.uses_mmx { self.wait_for_x87() } else { Ok(()) }
    }

    /// An MMX instruction leaves the x87 stack full, with its top at the first register.
    pub(super) fn claim_mmx(&mut self, form: &Form) {
        if form.uses_mmx {
            self.cpu.x87.status &= !status::TOP;
            self.cpu.x87.tags = u8::MAX;
        }
    }
}

#[inline(always)]
fn first_register(op: &Op) -> usize {
    match op.form.first {
        Place::Vector(number) => usize::from(number % 16),
        _ => op.register(0),
    }
}
