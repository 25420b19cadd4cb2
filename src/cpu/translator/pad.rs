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
use super::assembler::{Address, Assembler, GUEST_STACK, OPERAND_SIZE_PREFIX, Operand, RCX, RSP, Reg, SCRATCH, frame};
use super::cache::UNEXPECTED_RETURN;
use super::frame::{RETURNS, slot};

/// `loop` falls through on a match, where `jrcxz` has to jump. Only AMD's processors run it quickly.
static LOOP_IS_FAST: LazyLock<bool> = LazyLock::new(|| std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth");

const MOV_RCX_IMM64: [u8; 2] = [0x48, 0xb9];
/// The sizes of the two ways to compute the difference, and of what follows up to the miss's displacement.
const NEAR_DIFFERENCE: u32 = 7;
const FAR_DIFFERENCE: u32 = 14;
const TEST: u32 = 6;

const ENTRY_SIZE: u8 = size_of::<usize>() as u8;

/// The address of the first table in entries. Its low 16 bits are zero.
pub fn table_base(arena: &Arena) -> u64 {
    arena.table_address(Table::Jumps) as u64 / u64::from(ENTRY_SIZE)
}

/// With [`table_base`] in RCX and the target in the scratch register: the operand that holds the first pad's address.
pub fn select(assembler: &mut Assembler, arena: &Arena, table: Table) -> Operand {
    assembler.raw(&[OPERAND_SIZE_PREFIX]);
    assembler.load(false, RCX, Operand::Reg(SCRATCH));
    let displacement = (arena.table_address(table) - arena.table_address(Table::Jumps)) as i32;
    Operand::Host(Address { base: None, index: Some((RCX, ENTRY_SIZE)), displacement })
}

/// The entry in the table of returns for the guest's stack pointer plus `offset`, with the help of `spare`.
pub fn return_entry(assembler: &mut Assembler, spare: Reg, offset: i32) -> Operand {
    const MOVZX_WORD: [u8; 2] = [0x0f, 0xb7];
    if offset != 0 {
        assembler.lea(false, spare, Address::at(GUEST_STACK, offset));
    }
    assembler.op(false, &MOVZX_WORD, spare, Operand::Reg(if offset != 0 { spare } else { GUEST_STACK }));
    Operand::Host(Address { base: Some(RSP), index: Some((spare, ENTRY_SIZE)), displacement: RETURNS })
}

/// Pops the host's return address into the table of returns.
pub fn record_return(assembler: &mut Assembler, spare: Reg) {
    let entry = return_entry(assembler, spare, 0);
    assembler.op(false, &[0x8f], 0, entry);
}

/// The landing pad for a guest address. It misses as a return's does, until it is put in a bucket.
pub fn emit(assembler: &mut Assembler, guest: u64, table: Table) {
    let offset = u64::from(*LOOP_IS_FAST).wrapping_sub(guest);
    match i32::try_from(offset as i64) {
        Ok(near @ ..-128) => assembler.lea(true, RCX, Address::at(SCRATCH, near)),
        _ => {
            assembler.raw(&MOV_RCX_IMM64);
            assembler.raw(&offset.to_le_bytes());
            assembler.lea(true, RCX, Address::sum(RCX, SCRATCH));
        }
    }
    if *LOOP_IS_FAST {
        // `loop` reaches only 127 bytes, so it jumps into the operand of a long no-op, which reads as a `jmp`.
        assembler.raw(&[0xe2, 3, 0x0f, 0x1f, 0x84]);
    } else {
        assembler.raw(&[0xe3, 8, 0x0f, 0x1f, 0x00]);
    }
    assembler.fixed_jump(UNEXPECTED_RETURN);
    assembler.load(true, RCX, frame(slot!(saved) + pushed(table)));
}

/// How far the host's stack pointer is below the frame on arrival through this table.
pub fn pushed(table: Table) -> i32 {
    if table == Table::Calls { size_of::<usize>() as i32 } else { 0 }
}

/// Where the displacement of the pad's jump on a mismatch is.
pub fn miss_site(arena: &Arena, pad: u32) -> u32 {
    let far = arena.read_word(pad).to_le_bytes().starts_with(&MOV_RCX_IMM64);
    pad + TEST + if far { FAR_DIFFERENCE } else { NEAR_DIFFERENCE }
}

/// Where the pad goes on a mismatch.
pub fn next(arena: &Arena, pad: u32) -> u32 {
    let site = miss_site(arena, pad);
    (site + 4).wrapping_add(arena.read_word(site))
}
