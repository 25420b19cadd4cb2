//! The parser and its table, against iced-x86's decoder on arbitrary bytes.

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess, OpKind, Register};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::super::assembler::{NO_REGISTER, RSP};
use super::super::form::{Access, Class, need};
use super::{Instruction, LOOKAHEAD, Memory};
use crate::memory::Width;

const IP: u64 = 0x40_1000;

/// Random bytes alone would seldom get past an escape.
fn encodings() -> impl Strategy<Value = [u8; LOOKAHEAD]> {
    let prefixes =
        prop::sample::select(&[0x26, 0x3e, 0x64, 0x65, 0x66, 0x66, 0x67, 0xf0, 0xf2, 0xf3, 0x41, 0x48, 0x4f][..]);
    let escapes: &[&[u8]] =
        &[&[], &[], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a], &[0xc5], &[0xc4, 0xe2], &[0xc4, 0xe3], &[0xc4]];
    (prop::collection::vec(prefixes, 0..3), prop::sample::select(escapes), any::<[u8; 15]>()).prop_map(
        |(prefixes, escape, rest)| {
            let mut bytes = [&prefixes, escape, &rest].concat();
            bytes.resize(LOOKAHEAD, 0);
            bytes.try_into().unwrap()
        },
    )
}

fn number(register: Register) -> u8 {
    if register.is_gpr() { register.full_register().number() as u8 } else { NO_REGISTER }
}

fn check(bytes: &[u8; LOOKAHEAD], width: Width) {
    let ours = *Instruction::parse(&mut Vec::new(), bytes, IP, width, width.pick(need::LONG_MODE, 0));
    let theirs = Decoder::with_ip(width.bits(), bytes, IP, DecoderOptions::NONE).decode();
    let copied = matches!(ours.class, Class::Integer | Class::Arithmetic | Class::X87);
    // The host refuses a copy of an invalid instruction by itself.
    if matches!(ours.class, Class::Interpret | Class::HostCall) || theirs.is_invalid() && copied {
        return;
    }
    assert_eq!(usize::from(ours.len), theirs.len());
    if theirs.near_branch_target() != 0 {
        assert_eq!(ours.target(), theirs.near_branch_target());
    }
    if ours.class == Class::Nop {
        return;
    }
    assert_eq!(ours.memory() != Memory::None, theirs.op_kinds().any(|kind| kind == OpKind::Memory));
    let segment =
        matches!(theirs.segment_prefix(), Register::FS | Register::GS) && ours.form.access != Access::Computed;
    match ours.memory() {
        Memory::None => {}
        Memory::Constant(address) => assert_eq!((address, false), (theirs.memory_displacement64(), segment)),
        Memory::Relative(address) | Memory::Segment(_, address) => {
            assert_eq!(matches!(ours.memory(), Memory::Segment(..)), segment);
            assert_eq!((address.base, address.index), (number(theirs.memory_base()), number(theirs.memory_index())));
            assert_eq!(address.displacement, theirs.memory_displacement32() as i32);
            assert!(address.index == NO_REGISTER || 1 << address.shift == theirs.memory_index_scale());
        }
    }
    if copied {
        let uses = ours.uses(ours.memory());
        for used in InstructionInfoFactory::new().info(&theirs).used_registers() {
            let register = number(used.register());
            let bit = (1u32 << register) as u16;
            let writes = !matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
            assert!(!writes || uses.written & bit == bit, "{used:?} is written");
            // Only the registers that are not in their own place have to be known when they are read.
            assert!(!matches!(register, RSP | 8..) || (uses.read | uses.written) & bit == bit, "{used:?} is used");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_translated_is_parsed_as_the_decoder_does(bytes in encodings()) {
        check(&bytes, Width::Bits32);
        check(&bytes, Width::Bits64);
    }
}
