//! Small functions and their tables, laid out by hand.

use proptest::prelude::*;

use super::*;

const ENTRY: u64 = 0x100;
const INFO: usize = 0x120;
const CODE: usize = 0x200;
const STACK: u64 = 0x400;

struct Flat(Vec<u8>);

impl Reader for Flat {
    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.0.get(usize::try_from(address).ok()?..)?.first_chunk().copied()
    }
}

/// One function, and a stack in which each slot holds its own address plus one.
fn image(info: &[u8], code: &[u8]) -> (Flat, Function) {
    let mut bytes: Vec<u8> = (0..0x100).flat_map(|slot: u64| (slot * 8 + 1).to_le_bytes()).collect();
    let entry = [CODE, CODE + 0x40, INFO].map(|field| (field as u32).to_le_bytes());
    for (at, part) in [(ENTRY as usize, entry.as_flattened()), (INFO, info), (CODE, code)] {
        bytes[at..][..part.len()].copy_from_slice(part);
    }
    let memory = Flat(bytes);
    let function = FunctionTable { base: 0, entries: ENTRY, count: 1 }.find(&memory, CODE as u64).unwrap();
    (memory, function)
}

fn unwind_at(info: &[u8], code: &[u8], offset: u64, rsp: u64) -> (Registers, Frame) {
    let (memory, function) = image(info, code);
    let mut registers = Registers::default();
    registers.gpr[reg::RSP] = rsp;
    registers.gpr[reg::RBP] = STACK + 0x10;
    let frame = function.unwind(&memory, CODE as u64 + offset, &mut registers).unwrap();
    (registers, frame)
}

/// `push rbx; sub rsp, 0x20; nop; add rsp, 0x20; pop rbx; ret`, with an exception handler at 0x77.
const PLAIN_CODE: &[u8] = &[0x53, 0x48, 0x83, 0xec, 0x20, 0x90, 0x48, 0x83, 0xc4, 0x20, 0x5b, 0xc3];
const PLAIN_INFO: &[u8] = &[0x09, 5, 2, 0, 5, 0x32, 1, 0x30, 0x77, 0, 0, 0];

#[test]
fn every_instruction_of_a_function_unwinds_to_the_same_caller() {
    for (offset, depth) in [(0, 0), (1, 8), (5, 0x28), (6, 0x28), (10, 8), (11, 0)] {
        let (registers, frame) = unwind_at(PLAIN_INFO, PLAIN_CODE, offset, STACK - depth);
        assert_eq!((registers.rip, registers.stack_pointer()), (STACK + 1, STACK + 8), "at {offset}");
        assert_eq!(registers.gpr[reg::RBX], if depth == 0 { 0 } else { STACK - 8 + 1 }, "at {offset}");
        assert_eq!(frame.handler.map(|handler| handler.address), (offset == 5).then_some(0x77));
    }
}

#[test]
fn a_frame_pointer_finds_the_frame_below_an_alloca() {
    // `push rbp; sub rsp, 0x20; lea rbp, [rsp + 0x10]; mov [rsp + 8], rsi`
    let info = [1, 15, 5, 0x15, 15, 0x64, 1, 0, 10, 0x03, 5, 0x32, 1, 0x50];
    let (registers, frame) = unwind_at(&info, &[0x90; 32], 20, STACK - 0x80);
    assert_eq!(frame.establisher, STACK);
    assert_eq!(registers.gpr[reg::RSI], STACK + 8 + 1);
    assert_eq!((registers.gpr[reg::RBP], registers.rip), (STACK + 0x20 + 1, STACK + 0x28 + 1));
}

#[test]
fn only_a_jump_out_of_the_function_ends_an_epilogue() {
    let caller = |distance| {
        let code = [&PLAIN_CODE[..5], &[0xeb, distance]].concat();
        unwind_at(PLAIN_INFO, &code, 5, STACK).0.rip
    };
    assert_eq!(caller(0x10), STACK + 0x28 + 1);
    assert_eq!(caller(0x70), STACK + 1);
}

proptest! {
    #[test]
    fn arbitrary_tables_neither_panic_nor_hang(info: [u8; 32], code: [u8; 16], gpr: [u64; 16], offset in 0..16u64) {
        let (memory, function) = image(&[&[info[0] & 0x38 | 1], &info[1..]].concat(), &code);
        function.unwind(&memory, CODE as u64 + offset, &mut Registers { gpr, ..Registers::default() });
    }
}
