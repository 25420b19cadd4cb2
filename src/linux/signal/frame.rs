//! The frame that the kernel builds on the guest's stack for a handler, and that `sigreturn` takes down.
//!
//! From the top: the floating-point state, then one of three layouts. Unwinders, coroutine libraries and runtimes read
//! and edit these, so every offset is Linux's.

use super::delivery::Exception;
use super::{Action, AlternateStack, INFO_SIZE, Info, Signal, SignalSet};
use crate::cpu::fpu_image::{self, FSAVE_SIZE, FXSAVE_SIZE, XSAVE_SIZE};
use crate::cpu::{Cpu, DEFAULT_MXCSR, X87, flag, model, reg, segment};
use crate::guest_struct;
use crate::linux::abi::{Outcome, Ptr, Value, Word, c};
use crate::linux::task::Task;
use crate::memory::{Access, FaultCause, PageFault};

guest_struct! {
    /// `stack_t`.
    pub struct StackDescription { pub base: Word, pub flags: u32, pub size: Word }

    struct Context64 {
        registers: [u64; 16], rip: u64, flags: u64, cs: u16, gs: u16, fs: u16, ss: u16,
        error_code: u64, vector: u64, old_mask: u64, fault_address: u64, float_state: u64, reserved: [u64; 8],
    }
    struct Context32 {
        gs: u32, fs: u32, es: u32, ds: u32, registers: [u32; 8], vector: u32, error_code: u32, rip: u32, cs: u32,
        flags: u32, stack_pointer: u32, ss: u32, float_state: u32, old_mask: u32, fault_address: u32,
    }
    /// What comes before the registers in a `ucontext_t`. The mask comes after them.
    struct UserHeader { flags: Word, link: Word, stack: StackDescription }

    struct Frame64 { restorer: u64, header: UserHeader, context: Context64, mask: u64, info: [u8; INFO_SIZE] }
    struct InfoFrame32 {
        restorer: u32, signal: u32, info_address: u32, header_address: u32, info: [u8; INFO_SIZE],
        header: UserHeader, context: Context32, mask: [u32; 2], return_code: [u8; 8],
    }
    /// For i386 handlers without `SA_SIGINFO`.
    struct PlainFrame32 {
        restorer: u32, signal: u32, context: Context32, unused: [u32; 156], upper_mask: u32, return_code: [u8; 8],
    }
    /// In the bytes that FXSAVE leaves to software: says that an XSAVE image follows.
    struct Extension { magic: u32, total_size: u32, components: u64, image_size: u32 }
}

const REGISTER_ORDER_64: [usize; 16] = {
    use reg::*;
    [R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP]
};
const RED_ZONE: u64 = 128;
const EXTENSION_OFFSET: u64 = 464;
const EXTENSION_MAGIC: u32 = 0x4650_5853;
const END_MAGIC: u32 = 0x4650_5845;
/// On i386 an FSAVE image, a status word and a magic word precede the XSAVE image.
const LEGACY_SIZE: u64 = FSAVE_SIZE as u64 + 4;
/// `UC_FP_XSTATE`, and on x86-64 also `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`.
const CONTEXT_FLAGS: [u64; 2] = [1, 7];
/// `pop %eax; mov $119, %eax; int $0x80` and `mov $173, %eax; int $0x80`, by which debuggers recognise the frames.
const PLAIN_RETURN: [u8; 8] = [0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80];
const INFO_RETURN: [u8; 8] = [0xb8, 173, 0, 0, 0, 0xcd, 0x80, 0];

impl AlternateStack {
    pub fn describe(&self, stack_pointer: u64) -> StackDescription {
        StackDescription { base: Word(self.base), flags: self.flags(stack_pointer), size: Word(self.size) }
    }
}

impl Context64 {
    fn save(cpu: &Cpu, exception: Exception, mask: SignalSet, float_state: u64) -> Self {
        let [_, cs, ss, _, fs, gs] = cpu.selectors;
        let Exception { vector, error_code, address: fault_address } = exception;
        let (registers, rip, flags) = (REGISTER_ORDER_64.map(|register| cpu.gpr[register]), cpu.rip, cpu.rflags);
        let (old_mask, reserved) = (mask.0, [0; 8]);
        Self {
            registers,
            rip,
            flags,
            cs,
            gs,
            fs,
            ss,
            error_code,
            vector,
            old_mask,
            fault_address,
            float_state,
            reserved,
        }
    }

    fn restore(&self, cpu: &mut Cpu) -> u64 {
        REGISTER_ORDER_64.into_iter().zip(self.registers).for_each(|(register, value)| cpu.gpr[register] = value);
        cpu.rip = self.rip;
        cpu.set_user_flags(self.flags);
        self.float_state
    }
}

impl Context32 {
    fn save(cpu: &Cpu, exception: Exception, mask: SignalSet, float_state: u64) -> Self {
        let [es, cs, ss, ds, fs, gs] = cpu.selectors.map(u32::from);
        Self {
            gs,
            fs,
            es,
            ds,
            cs,
            ss,
            // The order in which `pusha` leaves them.
            registers: std::array::from_fn(|index| cpu.gpr[7 - index] as u32),
            vector: exception.vector as u32,
            error_code: exception.error_code as u32,
            rip: cpu.rip as u32,
            flags: cpu.rflags as u32,
            stack_pointer: cpu.stack_pointer() as u32,
            float_state: float_state as u32,
            old_mask: mask.0 as u32,
            fault_address: exception.address as u32,
        }
    }

    fn restore(&self, cpu: &mut Cpu) -> u64 {
        self.registers.iter().rev().zip(&mut cpu.gpr).for_each(|(&value, register)| *register = value.into());
        cpu.rip = self.rip.into();
        cpu.set_user_flags(self.flags.into());
        (cpu.selectors[segment::FS], cpu.selectors[segment::GS]) = (self.fs as u16, self.gs as u16);
        crate::linux::calls::reload_segments(cpu);
        self.float_state.into()
    }
}

impl Task {
    /// Saves the thread's state on its stack and points it at the handler. A fault changes no register.
    pub(super) fn push_frame(
        &mut self,
        info: &Info,
        action: &Action,
        exception: Exception,
        mask: SignalSet,
    ) -> Result<(), PageFault> {
        let (cpu, memory, width) = (&self.thread.cpu, self.thread.memory(), self.width());
        let (alternate, interrupted_at) = (self.signals.alternate_stack, cpu.stack_pointer());
        let switches = action.flags & c::SA_ONSTACK != 0 && alternate.size != 0 && !alternate.holds(interrupted_at);
        let top = match switches {
            true => alternate.base.wrapping_add(alternate.size),
            false => interrupted_at.wrapping_sub(width.pick(0, RED_ZONE)),
        };
        let float_state = (top.wrapping_sub(XSAVE_SIZE as u64 + 4) & !63).wrapping_sub(width.pick(LEGACY_SIZE, 0));
        // A handler is entered as if by a call from an aligned stack.
        let place = |size: u64| {
            let address = (float_state.wrapping_sub(size) & !15).wrapping_sub(width.bytes());
            let overflows = (switches || alternate.holds(interrupted_at)) && !alternate.holds(address);
            if overflows {
                Err(PageFault { address, access: Access::Write, cause: FaultCause::Guard })
            } else {
                Ok(address)
            }
        };
        let flags = Word(CONTEXT_FLAGS[usize::from(width.is_64())]);
        let header = UserHeader { flags, link: Word(0), stack: alternate.describe(interrupted_at) };
        let (signal, info) = (info.signal.number(), info.encode(width));
        let restorer =
            |own_code: u64| if action.flags & c::SA_RESTORER != 0 { action.restorer } else { own_code } as u32;

        let (frame, info_address, header_address) = if width.is_64() {
            let frame = Ptr::new(place(Frame64::size(width))?);
            let context = Context64::save(cpu, exception, mask, float_state);
            frame.write(memory, Frame64 { restorer: action.restorer, header, context, mask: mask.0, info })?;
            (frame.address(), Frame64::info(frame, width).address(), Frame64::header(frame, width).address())
        } else if action.flags & c::SA_SIGINFO != 0 {
            let frame = Ptr::new(place(InfoFrame32::size(width))?);
            let addresses = (InfoFrame32::info(frame, width).address(), InfoFrame32::header(frame, width).address());
            let contents = InfoFrame32 {
                restorer: restorer(InfoFrame32::return_code(frame, width).address()),
                signal,
                info,
                header,
                info_address: addresses.0 as u32,
                header_address: addresses.1 as u32,
                context: Context32::save(cpu, exception, mask, float_state),
                mask: [mask.0 as u32, (mask.0 >> 32) as u32],
                return_code: INFO_RETURN,
            };
            frame.write(memory, contents)?;
            (frame.address(), addresses.0, addresses.1)
        } else {
            let frame = Ptr::new(place(PlainFrame32::size(width))?);
            let contents = PlainFrame32 {
                restorer: restorer(PlainFrame32::return_code(frame, width).address()),
                signal,
                context: Context32::save(cpu, exception, mask, float_state),
                unused: [0; _],
                upper_mask: (mask.0 >> 32) as u32,
                return_code: PLAIN_RETURN,
            };
            frame.write(memory, contents)?;
            (frame.address(), 0, 0)
        };
        self.save_float_state(float_state)?;

        if alternate.disarms {
            self.signals.alternate_stack = AlternateStack::default();
        }
        let cpu = &mut self.thread.cpu;
        cpu.gpr[reg::RAX] = 0;
        let registers = width.pick([reg::RAX, reg::RDX, reg::RCX], [reg::RDI, reg::RSI, reg::RDX]);
        for (register, value) in registers.into_iter().zip([signal.into(), info_address, header_address]) {
            cpu.gpr[register] = value;
        }
        (cpu.gpr[reg::RSP], cpu.rip) = (frame, action.handler);
        cpu.rflags &= !(flag::DIRECTION | flag::TRAP);
        reset_float_state(cpu);
        Ok(())
    }

    fn save_float_state(&self, address: u64) -> Result<(), PageFault> {
        let (cpu, memory, legacy) = (&self.thread.cpu, self.memory(), self.width().pick(LEGACY_SIZE, 0));
        if legacy != 0 {
            memory.write(address, fpu_image::fsave(&cpu.x87))?;
            memory.write(address + FSAVE_SIZE as u64, u32::from(cpu.x87.status))?;
        }
        let (image, image_size) = (address.wrapping_add(legacy), XSAVE_SIZE as u32);
        memory.write_bytes(image, &fpu_image::xsave(cpu))?;
        let total_size = legacy as u32 + image_size + 4;
        let extension = Extension { magic: EXTENSION_MAGIC, total_size, components: model::XCR0, image_size };
        extension.write(memory, image + EXTENSION_OFFSET)?;
        memory.write(image + XSAVE_SIZE as u64, END_MAGIC)
    }

    fn restore_float_state(&mut self, address: u64) -> Option<()> {
        let (cpu, memory) = (&mut self.thread.cpu, &self.thread.machine.memory);
        reset_float_state(cpu);
        if address == 0 {
            return Some(());
        }
        let image = address.wrapping_add(cpu.width.pick(LEGACY_SIZE, 0));
        if Extension::read(memory, image.wrapping_add(EXTENSION_OFFSET)).ok()?.magic == EXTENSION_MAGIC {
            fpu_image::xrstor(cpu, &memory.read(image).ok()?, model::XCR0).ok()?;
        } else {
            fpu_image::fxrstor(cpu, &memory.read::<[u8; FXSAVE_SIZE]>(image).ok()?).ok()?;
        }
        if !cpu.width.is_64() {
            fpu_image::frstor(&mut cpu.x87, &memory.read(address).ok()?);
        }
        Some(())
    }

    /// Resumes what a handler interrupted, and returns the value for RAX. A damaged frame ends the process.
    pub fn pop_frame(&mut self, has_info: bool) -> Outcome {
        match self.restore_frame(has_info) {
            Some(()) => Ok(self.thread.cpu.gpr[reg::RAX]),
            None => Err(self.crash(Signal::known(c::SIGSEGV), None)),
        }
    }

    fn restore_frame(&mut self, has_info: bool) -> Option<()> {
        let (cpu, memory) = (&mut self.thread.cpu, &self.thread.machine.memory);
        // The handler's `ret` has popped the restorer's address, and the plain restorer the signal number too.
        let address = cpu.stack_pointer().wrapping_sub(if has_info { cpu.width.bytes() } else { 8 });
        let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let (float_state, mask, header) = if cpu.width.is_64() {
            let frame = Frame64::read(memory, address).ok()?;
            (frame.context.restore(cpu), frame.mask, Some(frame.header))
        } else if has_info {
            let frame = InfoFrame32::read(memory, address).ok()?;
            (frame.context.restore(cpu), join(frame.mask[0], frame.mask[1]), Some(frame.header))
        } else {
            let frame = PlainFrame32::read(memory, address).ok()?;
            (frame.context.restore(cpu), join(frame.context.old_mask, frame.upper_mask), None)
        };
        if let Some(UserHeader { stack, .. }) = header {
            // Linux too ignores a stack that it cannot accept here.
            let _ = self.signals.alternate_stack.change(stack.base.0, stack.flags, stack.size.0, cpu.stack_pointer());
        }
        self.set_blocked(SignalSet(mask));
        self.restore_float_state(float_state)
    }
}

fn reset_float_state(cpu: &mut Cpu) {
    (cpu.x87, cpu.mxcsr, cpu.vectors) = (X87::default(), DEFAULT_MXCSR, Default::default());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Width;

    /// The sizes of `struct sigcontext` and of the frames in Linux's x86 headers.
    #[test]
    fn frames_have_the_kernels_sizes() {
        assert_eq!([Context64::size(Width::Bits64), Frame64::size(Width::Bits64)], [256, 440]);
        let sizes = [Context32::size, InfoFrame32::size, PlainFrame32::size].map(|size| size(Width::Bits32));
        assert_eq!(sizes, [88, 268, 732]);
    }
}
