//! Checks that need no x86 host: against Rust's own arithmetic, `rustc_apfloat` and `libm`.

use std::cmp::Ordering;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float as _, Round, Status};

use super::*;
use crate::cpu::{DEFAULT_MXCSR, X87};

const OPERATIONS: [Operation; 4] = [Operation::Add, Operation::Subtract, Operation::Multiply, Operation::Divide];
const ONE: u128 = 0x3fff_8000_0000_0000_0000;

/// Fractions with long runs of zeros or ones, which make ties and carries likely.
fn fraction() -> impl Strategy<Value = u64> {
    prop_oneof![any::<u64>(), Just(0), (0..64u32).prop_map(|n| u64::MAX << n), (0..64u32).prop_map(|n| 1 << n)]
}

/// Biased exponents around both ends and the middle of the range.
fn exponent(top: u64) -> impl Strategy<Value = u64> {
    prop_oneof![0..3u64, top - 2..=top, top / 2 - 2..top / 2 + 2, top / 2 - 70..top / 2 + 70, 0..=top]
}

fn double() -> impl Strategy<Value = f64> {
    (any::<bool>(), exponent(0x7ff), fraction())
        .prop_map(|(sign, exponent, fraction)| f64::from_bits(u64::from(sign) << 63 | exponent << 52 | fraction >> 12))
}

fn finite_extended() -> impl Strategy<Value = u128> {
    (any::<bool>(), exponent(0x7ffe), fraction()).prop_map(|(sign, exponent, fraction)| {
        u128::from(sign) << 79
            | u128::from(exponent) << 64
            | u128::from(exponent != 0) << 63
            | u128::from(fraction >> 1)
    })
}

/// Computes on doubles in software, rounding to nearest.
fn soft<const N: usize>(operands: [f64; N], compute: impl Fn(&mut Environment, [Float; N]) -> Float) -> f64 {
    let mut environment = Environment::default();
    let value = compute(&mut environment, operands.map(|operand| Format::DOUBLE.decode(operand.bits())));
    f64::with_bits(environment.result(Format::DOUBLE, value))
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

fn close(a: f64, b: f64) -> bool {
    a.to_bits().abs_diff(b.to_bits()) <= 2
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn software_matches_native_doubles(a in double(), b in double(), c in double()) {
        for (operation, native) in OPERATIONS.into_iter().zip([a + b, a - b, a * b, a / b]) {
            prop_assert!(same(soft([a, b], |e, [a, b]| e.apply(operation, a, b)), native), "{operation:?}");
        }
        prop_assert!(same(soft([a], |e, [a]| e.square_root(a)), a.sqrt()));
        prop_assert!(same(soft([a], |e, [a]| e.round_to_integral(a)), a.round_ties_even()));
        prop_assert!(same(soft([a, b, c], |e, [a, b, c]| e.multiply_add(a, b, c)), a.mul_add(b, c)));
        prop_assert!(same(extended_to_f64(f64_to_extended(a)), a));
    }

    #[test]
    fn repeated_partial_remainders_match_libm(a in double(), b in double()) {
        for (nearest, expected) in [(false, libm::fmod(a, b)), (true, libm::remainder(a, b))] {
            let actual = soft([a, b], |environment, [mut a, b]| loop {
                let step = environment.remainder(a, b, nearest);
                a = step.value;
                if step.quotient.is_some() {
                    break a;
                }
            });
            prop_assert!(same(actual, expected), "{actual:e} is not {expected:e}");
        }
    }

    #[test]
    fn extended_arithmetic_matches_apfloat(a in finite_extended(), b in finite_extended(), direction in 0..4u16) {
        let round = [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero];
        let (x, y, round) = (X87DoubleExtended::from_bits(a), X87DoubleExtended::from_bits(b), round[usize::from(direction)]);
        let references = [x.add_r(y, round), x.sub_r(y, round), x.mul_r(y, round), x.div_r(y, round)];
        for (operation, expected) in OPERATIONS.into_iter().zip(references).filter(|(_, result)| !result.value.is_nan()) {
            let mut environment = Environment::x87(X87::default().control | direction << 10);
            let value = environment.apply(operation, Format::EXTENDED.decode(a), Format::EXTENDED.decode(b));
            prop_assert_eq!(environment.result(Format::EXTENDED, value), expected.value.to_bits());
            prop_assert_eq!(environment.raised.contains(Exceptions::INEXACT), expected.status.contains(Status::INEXACT));
        }
    }

    /// The shortcuts are open only when the inexact flag is set, so clearing it gives the software's answer.
    #[test]
    fn native_shortcuts_change_nothing(a in double(), b in double(), c in double(), n: i64, modes in 0..1u32 << 16) {
        const INEXACT: u32 = Exceptions::INEXACT.bits() as u32;
        let (x, y) = (a as f32, b as f32);
        let operations: [&dyn Fn(&mut Sse) -> u128; 12] = [
            &|sse| sse.apply(Operation::Add, a, b).bits(),
            &|sse| sse.apply(Operation::Subtract, x, y).bits(),
            &|sse| sse.apply(Operation::Multiply, a, b).bits(),
            &|sse| sse.apply(Operation::Multiply, x, y).bits(),
            &|sse| sse.apply(Operation::Divide, a, b).bits(),
            &|sse| sse.square_root(a).bits(),
            &|sse| sse.multiply_add([a, b, c], n & 1 != 0, n & 2 != 0).bits(),
            &|sse| sse.extreme(Ordering::Less, a, b).bits(),
            &|sse| sse.convert::<f64, f32>(a).bits(),
            &|sse| sse.real_from_integer::<f32>(n >> (n & 63)).bits(),
            &|sse| sse.integer_from_real(a, 4, true) as u128,
            &|sse| sse.integer_from_real(x, 8, true) as u128,
        ];
        for operation in operations {
            let outcome = |mut mxcsr: u32| {
                let mut sse = Sse::new(mxcsr);
                (operation(&mut sse), sse.report(&mut mxcsr), mxcsr | INEXACT)
            };
            for mxcsr in [DEFAULT_MXCSR, DEFAULT_MXCSR | modes & 0x8040, modes] {
                prop_assert_eq!(outcome(mxcsr | INEXACT), outcome(mxcsr & !INEXACT));
            }
        }
    }

    #[test]
    fn transcendentals_match_libm(x in -30.0..30.0f64, y in -1.0..1.0f64) {
        use std::f64::consts::{LN_2, LOG2_E};
        prop_assert!(close(soft([x], |e, [x]| e.sine(x)), libm::sin(x)));
        prop_assert!(close(soft([x], |e, [x]| e.cosine(x)), libm::cos(x)));
        prop_assert!(close(soft([x], |e, [x]| e.tangent(x)), libm::tan(x)));
        prop_assert!(close(soft([y, x], |e, [y, x]| e.arctangent(y, x)), libm::atan2(y, x)));
        prop_assert!(close(soft([y], |e, [y]| e.exp2_minus_one(y)), libm::expm1(y * LN_2)));
        prop_assert!(close(soft([x.abs()], |e, [x]| e.scaled_log2(Float::ONE, x)), libm::log2(x.abs())));
        prop_assert!(close(soft([y], |e, [y]| e.scaled_log2_of_one_plus(Float::ONE, y)), libm::log1p(y) * LOG2_E));
    }
}

#[test]
fn precision_control_decides_whether_the_last_bit_survives() {
    for (control, expected) in [(0x37f, ONE + 1), (0x27f, ONE), (0xa7f, ONE + (1 << 11)), (0x87f, ONE + (1 << 40))] {
        let (x87, mut environment) = (X87 { control, ..X87::default() }, Environment::x87(control));
        let sum = environment.add(Float::ONE, Float::ONE.scaled(-63));
        assert_eq!(environment.result(x87.arithmetic_format(), sum), expected);
    }
}

#[test]
fn sse_keeps_the_first_nan_and_x87_the_larger() {
    let (small, large) = (0x7ff8_0000_0000_0001, 0x7ff8_0000_0000_0002);
    for (mut environment, expected) in [(Environment::default(), small), (Environment::x87(0x37f), large)] {
        let sum = environment.add(Format::DOUBLE.decode(small), Format::DOUBLE.decode(large));
        assert_eq!((Format::DOUBLE.encode(sum), environment.raised), (expected, Exceptions::empty()));
    }
}

#[test]
fn the_stack_returns_doubles_in_reverse_and_then_the_indefinite() {
    let mut x87 = X87::default();
    x87.push_f64(1.0);
    x87.push_f64(-5e-324);
    assert_eq!((x87.get(1), x87.tags), (Some(ONE), 0xc0));
    assert_eq!([x87.pop_f64(), x87.pop_f64()], [-5e-324, 1.0]);
    assert_eq!(x87.pop_f64().to_bits(), 0xfff8 << 48);
}
