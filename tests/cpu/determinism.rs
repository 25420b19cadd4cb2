//! In deterministic mode the engines agree to the bit on the instructions whose result is up to the processor.

use fastrand::Rng;
use iced_x86::{Code, Mnemonic};
use premain::memory::Width;

use crate::compare::differences;
use crate::coverage::advertised;
use crate::encode::Encoded;
use crate::guest::Guest;
use crate::operands::{aim, random_state};
use crate::state::{CODE, code_page};
use crate::values::Pools;

const CASES_PER_ENCODING: usize = 50;

fn varies_between_processors(code: &Code) -> bool {
    use Mnemonic::*;
    let mnemonic = code.mnemonic();
    matches!(mnemonic, Rcpps | Rcpss | Rsqrtps | Rsqrtss | Vrcpps | Vrcpss | Vrsqrtps | Vrsqrtss)
        || matches!(mnemonic, Fsin | Fcos | Fsincos | Fptan | Fpatan | F2xm1 | Fyl2x | Fyl2xp1)
        || matches!(mnemonic, Fnstenv | Fnsave | Fxsave | Fxsave64 | Xsave | Xsave64)
        || matches!(mnemonic, Cpuid | Xgetbv | Rdtsc | Rdtscp | Rdrand | Sgdt | Sidt | Sldt | Str | Smsw)
}

#[test]
fn the_engines_agree_to_the_bit() {
    let rng = &mut Rng::with_seed(0);
    let pools = Pools::new(rng);
    for width in [Width::Bits32, Width::Bits64] {
        let [_, mut translator, mut interpreter] = Guest::in_mode(width, true);
        for code in advertised(width).filter(varies_between_processors).flat_map(|code| [code; CASES_PER_ENCODING]) {
            let encoded = Encoded::random(rng, code, width, CODE);
            let Encoded { bytes, instruction, .. } = aim(rng, width, encoded);
            let mut start = random_state(rng, &pools, width, &instruction);
            start.cpu.instructions = rng.u64(..1 << 40);
            let [expected, actual] = [&mut interpreter, &mut translator].map(|guest| {
                guest.load(&code_page(0, &bytes));
                guest.run(&start)
            });
            let report = differences(&start, &expected, &actual);
            assert!(report.is_empty(), "{instruction} {bytes:02x?}\n{report}");
        }
    }
}
