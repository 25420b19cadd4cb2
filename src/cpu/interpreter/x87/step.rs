//! What the computing instructions share: reading the stack, stack faults, and reporting exceptions.

use iced_x86::MemorySize;

use crate::cpu::float::stack::status;
use crate::cpu::float::{Class, Environment, Exceptions, Float, Format};
use crate::cpu::interpreter::{Context, Op};
use crate::cpu::{Fault, X87};

impl Context<'_> {
    /// Faults if an unmasked x87 exception is pending.
    #[inline(always)]
    pub fn wait_for_x87(&self) -> Result<(), Fault> {
        if self.cpu.x87.pending().is_empty() { Ok(()) } else { Err(Fault::X87) }
    }

    /// Starts an instruction that waits.
    #[inline(always)]
    pub(super) fn begin_x87(&self) -> Result<Step, Fault> {
        self.wait_for_x87()?;
        Ok(Step { environment: Environment::x87(self.cpu.x87.control), stack_fault: None })
    }

    /// The exact value of a memory operand of up to 64 bits.
    #[inline]
    pub(super) fn load_x87_number(&mut self, op: &Op) -> Result<Float, Fault> {
        let address = self.address(op);
        Ok(match op.instruction.memory_size() {
            MemorySize::Float32 => Format::SINGLE.decode(self.load::<u32>(address)?.into()),
            MemorySize::Float64 => Format::DOUBLE.decode(self.load::<u64>(address)?.into()),
            MemorySize::Int16 => Float::from_integer(self.load::<i16>(address)?.into()),
            MemorySize::Int32 => Float::from_integer(self.load::<i32>(address)?.into()),
            _ => Float::from_integer(self.load(address)?),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StackFault {
    Underflow,
    Overflow,
}

/// One instruction in progress. Nothing changes until [`Step::finish`].
pub struct Step {
    pub environment: Environment,
    stack_fault: Option<StackFault>,
}

pub fn indefinite() -> u128 {
    Format::EXTENDED.encode(Float::INDEFINITE)
}

impl Step {
    /// The bits of ST(`depth`). An empty register underflows the stack and gives the indefinite NaN.
    #[inline(always)]
    pub fn bits(&mut self, x87: &X87, depth: usize) -> u128 {
        x87.get(depth).unwrap_or_else(|| self.fault(StackFault::Underflow))
    }

    /// The value of ST(`depth`). An empty register acts like an unsupported encoding, which overrides any NaN.
    #[inline(always)]
    pub fn value(&mut self, x87: &X87, depth: usize) -> Float {
        let value = Format::EXTENDED.decode(self.bits(x87, depth));
        if self.has_stack_fault() { Float { class: Class::Unsupported, ..value } } else { value }
    }

    /// Overflows the stack if there is no room for a push.
    #[inline(always)]
    pub fn reserve(&mut self, x87: &X87) {
        if x87.get(7).is_some() {
            self.fault(StackFault::Overflow);
        }
    }

    #[inline(always)]
    pub fn has_stack_fault(&self) -> bool {
        self.stack_fault.is_some()
    }

    #[cold]
    fn fault(&mut self, fault: StackFault) -> u128 {
        self.stack_fault.get_or_insert(fault);
        self.environment.invalid();
        indefinite()
    }

    /// Rounds to a register's full precision.
    pub fn extended(&mut self, value: Float) -> u128 {
        self.environment.result(Format::EXTENDED, value)
    }

    /// Updates the status word. Returns whether the instruction goes on to deliver its result and to pop.
    #[inline(always)]
    pub fn finish(&self, x87: &mut X87) -> bool {
        let Environment { raised, rounded_up, .. } = self.environment;
        let stopped = self.environment.unmasked().intersects(Exceptions::OF_OPERANDS);
        x87.status &= !status::C1;
        x87.status |= match self.stack_fault {
            Some(StackFault::Overflow) => status::STACK_FAULT | status::C1,
            Some(StackFault::Underflow) => status::STACK_FAULT,
            None if rounded_up && !stopped => status::C1,
            None => 0,
        };
        x87.raise(if stopped { raised & Exceptions::OF_OPERANDS } else { raised });
        !stopped
    }

    /// Finishes by writing ST(`depth`), and then popping if asked to.
    #[inline(always)]
    pub fn deliver(&self, x87: &mut X87, depth: usize, bits: u128, pop: bool) -> Result<(), Fault> {
        if self.finish(x87) {
            x87.set(depth, bits);
            if pop {
                x87.pop();
            }
        }
        Ok(())
    }
}

/// The depth of the stack register that the last operand names.
#[inline(always)]
pub fn named_register(op: &Op) -> usize {
    op.register(usize::from(op.instruction.op_count() > 1))
}

pub const POP: bool = true;
pub const KEEP: bool = false;
