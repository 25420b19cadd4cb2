//! Segment registers and far transfers.
//!
//! Every segment spans the whole address space and only FS and GS have a base. A guest has one code segment: a far
//! transfer to any other, such as the one of the other width, is a protection fault.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::branch::checked_target;
use super::{Any, Context, Fault, Handler, Op, Size, Source, Target};
use crate::cpu::interpreter::is_canonical;
use crate::cpu::reg::RSP;
use crate::cpu::segment::{CS, DS, ES, FS, GS, SS};
use crate::cpu::{Cpu, flag};
use crate::memory::Width;

const PRIVILEGE_LEVEL: u16 = 3;
const LOCAL_TABLE: u16 = 4;

pub fn select(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    let is_segment = |operand| instruction.op_register(operand).is_segment_register();
    Some(match instruction.mnemonic() {
        Mov if is_segment(0) => |cx, op| Any::read(cx, op, 1).and_then(|value| load(cx, op.register(0), value)),
        Mov if is_segment(1) => |cx, op| Any::write(cx, op, 0, cx.cpu.selectors[op.register(1)].into()),
        Push if is_segment(0) => |cx, op| cx.push(op.stack_slot, &[cx.cpu.selectors[op.register(0)].into()]),
        Pop if is_segment(0) => pop,
        Lds => |cx, op| load_pointer(cx, op, DS),
        Les => |cx, op| load_pointer(cx, op, ES),
        Lfs => |cx, op| load_pointer(cx, op, FS),
        Lgs => |cx, op| load_pointer(cx, op, GS),
        Lss => |cx, op| load_pointer(cx, op, SS),
        Jmp if instruction.is_jmp_far() || instruction.is_jmp_far_indirect() => jump,
        Call if instruction.is_call_far() || instruction.is_call_far_indirect() => call,
        Retf => return_far,
        Iret | Iretd | Iretq => return_from_interrupt,
        Rdfsbase => |cx, op| Any::write(cx, op, 0, cx.cpu.fs_base),
        Rdgsbase => |cx, op| Any::write(cx, op, 0, cx.cpu.gs_base),
        Wrfsbase => |cx, op| new_base(cx, op).map(|base| cx.cpu.fs_base = base),
        Wrgsbase => |cx, op| new_base(cx, op).map(|base| cx.cpu.gs_base = base),
        Lar => |cx, op| describe(cx, op, access_rights),
        Lsl => |cx, op| describe(cx, op, |_| u32::MAX.into()),
        Verr => |cx, op| verify(cx, op, |_| true),
        Verw => |cx, op| verify(cx, op, |selector| code_width(selector).is_none()),
        Arpl => adjust_privilege,
        _ => return None,
    })
}

/// The base of the segment, if there is one with this selector.
fn base(cpu: &Cpu, selector: u16) -> Option<u32> {
    *cpu.descriptors.get(usize::from(selector >> 3)).filter(|_| selector & LOCAL_TABLE == 0)?
}

/// The kind of code that the segment holds, unless it holds data.
fn code_width(selector: u16) -> Option<Width> {
    [Width::Bits32, Width::Bits64]
        .into_iter()
        .find(|&width| Cpu::new(width).selectors[CS] == selector | PRIVILEGE_LEVEL)
}

fn load(cx: &mut Context, segment: usize, selector: u64) -> Result<(), Fault> {
    let selector = selector as u16;
    if segment == SS && (selector & PRIVILEGE_LEVEL != PRIVILEGE_LEVEL || code_width(selector).is_some()) {
        return Err(Fault::Protection);
    }
    let is_null = selector <= PRIVILEGE_LEVEL && segment != SS;
    let base = if is_null { 0 } else { base(cx.cpu, selector).ok_or(Fault::Protection)? };
    match segment {
        FS => cx.cpu.fs_base = base.into(),
        GS => cx.cpu.gs_base = base.into(),
        _ => {}
    }
    cx.cpu.selectors[segment] = selector;
    Ok(())
}

fn pop(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let selector = cx.peek(op.stack_slot, 0)?;
    load(cx, op.register(0), selector)?;
    cx.release_stack(op.stack_slot.bytes());
    Ok(())
}

/// The selector and offset in the instruction, or in its memory operand.
fn far_pointer(cx: &mut Context, op: &Op) -> Result<(u64, u64), Fault> {
    let instruction = &op.instruction;
    match instruction.op0_kind() {
        OpKind::FarBranch16 => Ok((instruction.far_branch_selector().into(), instruction.far_branch16().into())),
        OpKind::FarBranch32 => Ok((instruction.far_branch_selector().into(), instruction.far_branch32().into())),
        _ => {
            let (address, size) = (cx.address(op), Size::of_bytes(instruction.memory_size().size() - 2));
            let offset = cx.load_integer(address, size)?;
            Ok((cx.load_integer(address.wrapping_add(size.bytes()), Size::Word)?, offset))
        }
    }
}

fn load_pointer(cx: &mut Context, op: &Op, segment: usize) -> Result<(), Fault> {
    let (selector, offset) = far_pointer(cx, op)?;
    load(cx, segment, selector)?;
    Any::write(cx, op, 0, offset)
}

fn far_target(cx: &Context, (selector, offset): (u64, u64)) -> Result<u64, Fault> {
    if selector as u16 | PRIVILEGE_LEVEL == cx.cpu.selectors[CS] {
        checked_target(offset)
    } else {
        Err(Fault::Protection)
    }
}

fn jump(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let pointer = far_pointer(cx, op)?;
    cx.cpu.rip = far_target(cx, pointer)?;
    Ok(())
}

fn call(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let pointer = far_pointer(cx, op)?;
    let target = far_target(cx, pointer)?;
    cx.push(op.stack_slot, &[cx.cpu.selectors[CS].into(), cx.cpu.rip])?;
    cx.cpu.rip = target;
    Ok(())
}

/// The target of the far pointer on top of the stack. A return cannot gain privilege.
fn return_target(cx: &mut Context, size: Size) -> Result<u64, Fault> {
    let (offset, selector) = (cx.peek(size, 0)?, cx.peek(size, 1)?);
    if selector as u16 == cx.cpu.selectors[CS] { checked_target(offset) } else { Err(Fault::Protection) }
}

fn return_far(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    cx.cpu.rip = return_target(cx, op.stack_slot)?;
    cx.release_stack(2 * op.stack_slot.bytes() + op.immediate);
    Ok(())
}

fn return_from_interrupt(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let size = op.stack_slot;
    if cx.cpu.rflags & flag::NESTED_TASK != 0 {
        return Err(Fault::Protection);
    }
    let (flags, target) = (cx.peek(size, 2)?, return_target(cx, size)?);
    if cx.cpu.width.is_64() {
        let (top, selector) = (cx.peek(size, 3)?, cx.peek(size, 4)?);
        load(cx, SS, selector)?;
        cx.cpu.gpr[RSP] = top;
    } else {
        cx.release_stack(3 * size.bytes());
    }
    cx.restore_flags(size, flags);
    cx.cpu.rip = target;
    Ok(())
}

fn new_base(cx: &mut Context, op: &Op) -> Result<u64, Fault> {
    Some(Any::read(cx, op, 0)?).filter(|&base| is_canonical(base)).ok_or(Fault::Protection)
}

/// The upper word of the descriptor without its base: present, for user code, accessed and 4 GB long.
fn access_rights(selector: u16) -> u64 {
    const DATA: u64 = 0x00cf_f300;
    const CODE_32: u64 = 0x00cf_fb00;
    const CODE_64: u64 = 0x00af_fb00;
    code_width(selector).map_or(DATA, |width| width.pick(CODE_32, CODE_64))
}

fn describe(cx: &mut Context, op: &Op, field: fn(u16) -> u64) -> Result<(), Fault> {
    let selector = Any::read(cx, op, 1)? as u16;
    cx.flags.zero = base(cx.cpu, selector).is_some();
    if cx.flags.zero { Any::write(cx, op, 0, field(selector)) } else { Ok(()) }
}

fn verify(cx: &mut Context, op: &Op, allows: fn(u16) -> bool) -> Result<(), Fault> {
    let selector = Any::read(cx, op, 0)? as u16;
    cx.flags.zero = base(cx.cpu, selector).is_some() && allows(selector);
    Ok(())
}

fn adjust_privilege(cx: &mut Context, op: &Op) -> Result<(), Fault> {
    let level = u64::from(PRIVILEGE_LEVEL);
    let (selector, least) = (Any::read(cx, op, 0)?, Any::read(cx, op, 1)? & level);
    let raised = selector & level < least;
    if raised {
        Any::write(cx, op, 0, selector & !level | least)?;
    }
    cx.flags.zero = raised;
    Ok(())
}
