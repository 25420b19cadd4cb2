//! Flags, interrupts, hints, and questions about the processor.

use std::sync::atomic::{Ordering, fence};

use iced_x86::{CodeSize, Instruction, Mnemonic, Register};

use super::{Any, Context, Fault, Flags, Handler, Op, Size, Source, Target};
use crate::cpu::reg::{R11, RAX, RBX, RCX, RDX};
use crate::cpu::{Exit, HOST_CALL_LENGTH, flag, model};
use crate::memory::Access;

/// What Linux answers when user code asks for the registers that only the kernel has a use for.
const GLOBAL_TABLE: u64 = 0xffff_ffff_fffe_0000;
const INTERRUPT_TABLE: u64 = 0xffff_ffff_ffff_0000;
const MACHINE_STATUS: u64 = 0x8005_0033;
const TASK_SELECTOR: u64 = 0x40;

pub fn select(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    Some(match instruction.mnemonic() {
        Clc => |cx, _| set_carry(cx, false),
        Stc => |cx, _| set_carry(cx, true),
        Cmc => |cx, _| set_carry(cx, !cx.flags.carry),
        Cld => |cx, _| set_direction(cx, 0),
        Std => |cx, _| set_direction(cx, flag::DIRECTION),
        Lahf => copy_flags_to_accumulator,
        Sahf => copy_accumulator_to_flags,
        Salc => spread_carry,
        Int3 => |cx, _| leave(cx, Exit::Fault(Fault::Breakpoint)),
        Int if instruction.immediate8() == 3 => |cx, _| leave(cx, Exit::Fault(Fault::Breakpoint)),
        Int => |cx, op| leave(cx, Exit::SoftwareInterrupt(op.immediate as u8)),
        Int1 => |cx, _| leave(cx, Exit::Fault(Fault::SingleStep)),
        Into => |cx, _| if cx.flags.overflow { leave(cx, Exit::Fault(Fault::Overflow)) } else { Ok(()) },
        Bound => check_bounds,
        Syscall if instruction.code_size() == CodeSize::Code64 => system_call,
        Ud1 if is_host_call(instruction) => |cx, op| leave(cx, Exit::HostCall(op.address.displacement as u32)),
        Cpuid => identify,
        Xgetbv => read_control_register,
        Rdtsc => |cx, _| read_time_stamp(cx),
        Rdtscp => |cx, _| read_time_stamp(cx).map(|()| cx.cpu.gpr[RCX] = 0),
        Rdrand => read_random,
        Lfence | Sfence | Mfence => order_memory,
        Clflush => |cx, op| Ok(cx.memory().check(cx.address(op), 1, Access::Read)?),
        Sgdt => |cx, op| store_table_register(cx, op, GLOBAL_TABLE),
        Sidt => |cx, op| store_table_register(cx, op, INTERRUPT_TABLE),
        Smsw => |cx, op| Any::write(cx, op, 0, MACHINE_STATUS),
        Sldt => |cx, op| Any::write(cx, op, 0, 0),
        Str => |cx, op| Any::write(cx, op, 0, TASK_SELECTOR),
        _ => return None,
    })
}

/// Instructions that do nothing, whether or not the model has their feature: they are encoded as reserved no-ops.
pub fn is_hint(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Nop | Reservednop | Pause | Endbr32 | Endbr64 | Rdsspd | Rdsspq | Cldemote)
        || matches!(instruction.mnemonic(), Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2)
        || matches!(instruction.mnemonic(), Prefetch | Prefetchw | Prefetchwt1 | Prefetchit0 | Prefetchit1)
}

fn is_host_call(instruction: &Instruction) -> bool {
    instruction.len() as u64 == HOST_CALL_LENGTH
        && instruction.op0_register() == Register::EDI
        && instruction.memory_base().full_register() == Register::RDI
        && instruction.memory_displ_size() >= 4
}

fn leave(cx: &mut Context, exit: Exit) -> Result<(), Fault> {
    cx.exit = Some(exit);
    Ok(())
}

fn set_carry(cx: &mut Context, carry: bool) -> Result<(), Fault> {
    cx.flags.carry = carry;
    Ok(())
}

fn set_direction(cx: &mut Context, direction: u64) -> Result<(), Fault> {
    cx.cpu.rflags = cx.cpu.rflags & !flag::DIRECTION | direction;
    Ok(())
}

fn copy_flags_to_accumulator(cx: &mut Context, _: &Op) -> Result<(), Fault> {
    cx.set_high_byte(RAX, cx.rflags());
    Ok(())
}

fn copy_accumulator_to_flags(cx: &mut Context, _: &Op) -> Result<(), Fault> {
    cx.flags = Flags { overflow: cx.flags.overflow, ..Flags::from_bits(cx.high_byte(RAX)) };
    Ok(())
}

fn spread_carry(cx: &mut Context, _: &Op) -> Result<(), Fault> {
    cx.set_gpr(RAX, Size::Byte, u64::from(cx.flags.carry).wrapping_neg());
    Ok(())
}

fn check_bounds(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let (size, address) = (op.sizes[0], cx.address(op));
    let (low, high) = (cx.load_integer(address, size)?, cx.load_integer(address + size.bytes(), size)?);
    let index = size.signed(Any::read(cx, op, 0)?);
    if (size.signed(low)..=size.signed(high)).contains(&index) { Ok(()) } else { Err(Fault::BoundRange) }
}

fn system_call(cx: &mut Context, _: &Op) -> Result<(), Fault> {
    (cx.cpu.gpr[RCX], cx.cpu.gpr[R11]) = (cx.cpu.rip, cx.rflags());
    leave(cx, Exit::SystemCall)
}

fn identify(cx: &mut Context, _: &Op) -> Result<(), Fault> {
    let answer = model::cpuid(cx.cpu.gpr[RAX] as u32, cx.cpu.gpr[RCX] as u32);
    for (register, value) in [RAX, RBX, RCX, RDX].into_iter().zip(answer) {
        cx.cpu.gpr[register] = value.into();
    }
    Ok(())
}

fn answer_in_edx_eax(cx: &mut Context, value: u64) -> Result<(), Fault> {
    cx.set_gpr(RAX, Size::Dword, value);
    cx.set_gpr(RDX, Size::Dword, value >> 32);
    Ok(())
}

fn read_control_register(cx: &mut Context, _: &Op) -> Result<(), Fault> {
    if cx.gpr(RCX, Size::Dword) == 0 { answer_in_edx_eax(cx, model::XCR0) } else { Err(Fault::Protection) }
}

/// The counter runs at 1 GHz, or at one tick an instruction in deterministic mode.
fn read_time_stamp(cx: &mut Context) -> Result<(), Fault> {
    let now = || {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    answer_in_edx_eax(cx, if cx.deterministic { cx.cpu.instructions } else { now() })
}

/// If the host has no random bytes to give, the carry flag says so, as it does when the hardware runs dry.
fn read_random(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let value = if cx.deterministic { Some(fastrand::Rng::with_seed(cx.cpu.instructions).u64(..)) } else { random() };
    cx.flags = Flags { carry: value.is_some(), ..Flags::from_bits(0) };
    Any::write(cx, op, 0, value.unwrap_or(0))
}

fn random() -> Option<u64> {
    let mut bytes = [0; 8];
    let filled = rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty());
    (filled == Ok(bytes.len())).then_some(u64::from_le_bytes(bytes))
}

fn order_memory(_: &mut Context, _: &Op) -> Result<(), Fault> {
    fence(Ordering::SeqCst);
    Ok(())
}

/// Stores a limit of zero and a pointer-sized base.
fn store_table_register(cx: &mut Context, op: &Op, base: u64) -> Result<(), Fault> {
    let (image, address) = ((u128::from(base) << 16).to_le_bytes(), cx.address(op));
    let len = 2 + cx.cpu.width.bytes();
    cx.memory().check(address, len, Access::Write)?;
    Ok(cx.memory().write_bytes(address, &image[..len as usize])?)
}
