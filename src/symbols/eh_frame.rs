//! Unwinding with DWARF call-frame information, which ELF files and 32-bit MinGW images have.

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext, UnwindSection};
use object::{Object, ObjectSection};

use super::code::Peek;
use crate::cpu::reg::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
use crate::image::Image;
use crate::image::unwind_x64::Registers;
use crate::machine::Module;

/// The general registers in the order of their DWARF numbers. The return address has the next number.
const REGISTERS_32: &[usize] = &[RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI];
const REGISTERS_64: &[usize] = &[RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15];
/// Enough for the expressions that realigned stacks, linkage tables and signal frames need.
const MAX_EXPRESSION_STEPS: u32 = 100;

type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;

/// The registers of the caller of the function that is stopped at `pc`. Their `rip` is zero if there is none.
pub(super) fn unwind(peek: Peek, module: &Module, pc: u64, registers: &Registers) -> Option<Registers> {
    let width = module.image.width();
    let (address, data) = locate(module)?;
    let mut section = EhFrame::new(data, LittleEndian);
    section.set_address_size(width.bytes() as u8);
    let (bases, pc) = (BaseAddresses::default().set_eh_frame(address), pc.wrapping_sub(module.delta()));
    let entry = section.fde_for_address(&bases, pc, EhFrame::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, pc).ok()?;

    let numbered = width.pick(REGISTERS_32, REGISTERS_64);
    let value = |register: gimli::Register| match numbered.get(usize::from(register.0)) {
        Some(&index) => Some(registers.gpr[index]),
        None => (usize::from(register.0) == numbered.len()).then_some(registers.rip),
    };
    let compute = |expression: gimli::UnwindExpression<usize>| {
        evaluate(expression.get(&section).ok()?.evaluation(entry.cie().encoding()), peek, value)
    };
    let frame = width.truncate(match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => value(register)?.wrapping_add_signed(offset),
        CfaRule::Expression(expression) => compute(expression)?,
    });
    let restore = |number: usize| match row.register(gimli::Register(number as u16))? {
        RegisterRule::Undefined => Some(0),
        RegisterRule::Offset(offset) => peek.word(frame.wrapping_add_signed(offset)),
        RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(offset)),
        RegisterRule::Register(other) => value(other),
        RegisterRule::Expression(expression) => peek.word(compute(expression)?),
        _ => None,
    };
    let mut caller = Registers { rip: restore(numbered.len()).unwrap_or(0), ..registers.clone() };
    caller.gpr[RSP] = frame;
    for (number, &index) in numbered.iter().enumerate() {
        caller.gpr[index] = restore(number).unwrap_or(caller.gpr[index]);
    }
    Some(caller)
}

/// The address that the file gives `.eh_frame`, and its bytes.
fn locate(module: &Module) -> Option<(u64, &[u8])> {
    match &module.image {
        Image::Pe(pe) => {
            // Stripping cuts long section names to eight characters.
            let section = pe.sections.iter().find(|section| section.name.starts_with(".eh_fram"))?;
            Some((pe.preferred_base.wrapping_add(section.rva), pe.bytes_at(section.rva)))
        }
        Image::Elf(elf) => {
            let bytes_at = |address| elf.data().get(elf.file_offset(address)? as usize..);
            let by_section = || Some(object::File::parse(elf.data()).ok()?.section_by_name(".eh_frame")?.address());
            let by_segment = || {
                let header = elf.segment(object::elf::PT_GNU_EH_FRAME)?.address;
                let bases = BaseAddresses::default().set_eh_frame_hdr(header);
                let parsed = EhFrameHdr::new(bytes_at(header)?, LittleEndian).parse(&bases, elf.width.bytes() as u8);
                parsed.ok()?.eh_frame_ptr().direct().ok()
            };
            let address = by_segment().or_else(by_section)?;
            Some((address, bytes_at(address)?))
        }
    }
}

fn evaluate(
    mut evaluation: gimli::Evaluation<Slice>,
    peek: Peek,
    value: impl Fn(gimli::Register) -> Option<u64>,
) -> Option<u64> {
    use gimli::EvaluationResult::{Complete, RequiresMemory, RequiresRegister};
    use gimli::Value::Generic;
    evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            Complete => break,
            RequiresRegister { register, .. } => evaluation.resume_with_register(Generic(value(register)?)),
            RequiresMemory { address, size, .. } => {
                evaluation.resume_with_memory(Generic(peek.number(address, size.into())?))
            }
            _ => return None,
        };
    }
    evaluation.value_result()?.to_u64(u64::MAX).ok()
}
