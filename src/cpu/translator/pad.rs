//! Indirect branches and returns.
//!
//! The branch saves RCX, leaves its guest target in the scratch register, and jumps through a table indexed by the
//! target's low 16 bits. It arrives at a *landing pad*, which compares the target with its own guest address, and on
//! a mismatch goes on to the next pad of that bucket, or at last to the dispatcher. No step changes the flags.
//!
//! A guest call is a host `call`, followed by a pad. The callee moves the host's return address into the thread's
//! table of returns, indexed by the low 16 bits of the guest's stack pointer, and a return is a `ret` to what it finds
//! there. So the processor predicts it, and the guest's stack holds only guest addresses. If the guest returns
//! somewhere else, that pad goes on to the table of jumps. An entry that is still zero faults, and `recover` fills it.

use std::sync::LazyLock;

use super::arena::{Arena, Table};
use super::assembler::{Address, Assembler, GUEST_STACK, NO_REGISTER, Operand, RCX, RSP, Reg, SCRATCH, frame, prefix};
use super::cache::UNEXPECTED_RETURN;
use super::frame::{RETURNS, RETURNS_SLACK, slot};
use crate::memory::Width;

/// `loop` falls through on a match, where `jrcxz` has to jump. Only AMD's processors run it quickly.
static LOOP_IS_FAST: LazyLock<bool> = LazyLock::new(|| std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth");

pub const JUMP_SIZE: u32 = 5;
const ENTRY_SIZE: u8 = size_of::<usize>() as u8;

/// The address of the first table in entries. Its low 16 bits are zero.
pub fn table_base(arena: &Arena) -> u64 {
    arena.table_address(Table::Jumps) as u64 / u64::from(ENTRY_SIZE)
}

/// With the target in the scratch register and RCX saved: the operand that holds the first pad's address.
pub fn select(assembler: &mut Assembler, arena: &Arena, table: Table) -> Operand {
    assembler.load(true, RCX, frame(slot!(probe)));
    assembler.raw(&[prefix::OPERAND_SIZE]);
    assembler.load(false, RCX, Operand::Reg(SCRATCH));
    let displacement = (arena.table_address(table) - arena.table_address(Table::Jumps)) as i32;
    Operand::Memory(Address::word(NO_REGISTER, RCX, displacement))
}

/// The entry in the table of returns for the stack slot `popped` bytes below the guest's stack pointer, with the help
/// of `spare`. If the low 16 bits wrap in between, a return may find another than its call did, and is merely unexpected.
pub fn return_entry(assembler: &mut Assembler, spare: Reg, popped: i32) -> Operand {
    let (stack, back) = if popped <= RETURNS_SLACK as i32 { (GUEST_STACK, popped) } else { (spare, 0) };
    if stack == spare {
        assembler.lea(false, spare, Address::at(GUEST_STACK, -popped));
    }
    assembler.load_unsigned(2, spare, Operand::Reg(stack));
    Operand::Memory(Address::word(RSP, spare, RETURNS - back * i32::from(ENTRY_SIZE)))
}

/// Pops the host's return address into the table of returns, before the guest's stack pointer has moved.
pub fn record_return(assembler: &mut Assembler, spare: Reg, width: Width) {
    let entry = return_entry(assembler, spare, width.bytes() as i32);
    assembler.op(false, 0x8f, 0, entry);
}

/// Emits a jump to where unexpected returns go, and returns its offset. A pad in a bucket has its own just before it,
/// which is pointed at the next pad.
pub fn unexpected_return(assembler: &mut Assembler) -> u32 {
    assembler.fixed_jump(UNEXPECTED_RETURN);
    assembler.here() - JUMP_SIZE
}

/// The landing pad for a guest address. A mismatch goes to the jump at `miss` if that is within a short branch's
/// reach, or else to a new one. Returns the one that it goes to.
pub fn emit(assembler: &mut Assembler, width: Width, guest: u64, table: Table, miss: Option<u32>) -> u32 {
    const LOOP: u8 = 0xe2;
    const JRCXZ: u8 = 0xe3;
    const JMP_SHORT: u8 = 0xeb;
    let offset = u64::from(*LOOP_IS_FAST).wrapping_sub(guest);
    if let Ok(near) = i32::try_from(width.sign_extend(offset)) {
        assembler.lea(width.is_64(), RCX, Address::at(SCRATCH, near));
    } else {
        assembler.load_constant(RCX, offset);
        assembler.lea(true, RCX, Address::sum(RCX, SCRATCH));
    }
    let (test, test_size) = if *LOOP_IS_FAST { ([LOOP, 0, 0], 1) } else { ([JRCXZ, 2, JMP_SHORT], 3) };
    let end = assembler.here() + u32::from(test_size) + 1;
    let miss = match miss.and_then(|miss| Some((miss, i8::try_from(miss.wrapping_sub(end) as i32).ok()?))) {
        Some((miss, distance)) => {
            assembler.first_of(&test, test_size);
            assembler.raw(&[distance as u8]);
            miss
        }
        None => {
            if *LOOP_IS_FAST {
                // It jumps into the operand of a long no-op, which reads as the `jmp`.
                assembler.raw(&[LOOP, 3, 0x0f, 0x1f, 0x84]);
            } else {
                assembler.raw(&[JRCXZ, JUMP_SIZE as u8]);
            }
            unexpected_return(assembler)
        }
    };
    assembler.load(true, RCX, frame(slot!(saved) + pushed(table)));
    miss
}

/// How far the host's stack pointer is below the frame on arrival through this table.
pub fn pushed(table: Table) -> i32 {
    if table == Table::Calls { size_of::<usize>() as i32 } else { 0 }
}

/// For a pad in a bucket, where the displacement of its jump on a mismatch is.
pub fn miss_site(pad: u32) -> u32 {
    pad - 4
}

/// Where the pad goes on a mismatch.
pub fn next(arena: &Arena, pad: u32) -> u32 {
    pad.wrapping_add(arena.read_word(miss_site(pad)))
}
