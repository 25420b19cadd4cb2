//! The page that says how far each system call is supported, made from the tables themselves.

use std::collections::BTreeSet;

use super::FAMILIES;
use super::table::{Call, NUMBERS, Support, find, name_of};
use crate::memory::Width;

const ABIS: [Width; 2] = [Width::Bits64, Width::Bits32];

const INTRODUCTION: &str = "# Linux system calls

This page is generated from the tables in `src/linux/calls/`. To refresh it, run
`UPDATE_DOCS=1 cargo test --lib linux::calls::coverage`.

*Partial* calls fall short of Linux as noted. *Refused* calls always fail, because they would reach past the
[sandbox](sandbox.md). `guest-tests/suites/linux_coverage.py` checks that some test makes every call in the tables.
";

fn names(abi: Width) -> impl Iterator<Item = &'static str> {
    (0..NUMBERS).filter_map(move |number| name_of(abi, number))
}

fn number_of(call: &Call, abi: Width) -> Option<usize> {
    (0..NUMBERS).find(|&number| call.serves(abi) && name_of(abi, number) == Some(call.name))
}

/// The text of `docs/coverage-linux.md`.
pub fn page() -> String {
    let mut page =
        format!("{INTRODUCTION}\n| ABI | Full | Partial | Refused | Not implemented |\n|---|---|---|---|---|\n");
    for abi in ABIS {
        let count = |level| names(abi).filter(|name| find(abi, name).map(|call| call.support) == level).count();
        let [full, partial, refused, missing] =
            [Some(Support::Full), Some(Support::Partial), Some(Support::Refused), None].map(count);
        page += &format!("| {} | {full} | {partial} | {refused} | {missing} |\n", abi.pick("i386", "x86-64"));
    }
    for (family, calls) in FAMILIES {
        page += &format!("\n## {family}\n\n| Call | x86-64 | i386 | Support | Note |\n|---|---|---|---|---|\n");
        for call in calls {
            let [wide, narrow] =
                ABIS.map(|abi| number_of(call, abi).map(|number| number.to_string()).unwrap_or_default());
            let support = match call.support {
                Support::Full => "full",
                Support::Partial => "partial",
                Support::Refused => "refused",
            };
            page += &format!("| `{}` | {wide} | {narrow} | {support} | {} |\n", call.name, call.note);
        }
    }
    page += "\n## Not implemented\n\nThese fail with `ENOSYS`, and `premain trace --calls` shows them.\n";
    let missing = |abi| names(abi).filter(move |name| find(abi, name).is_none()).collect::<BTreeSet<_>>();
    let [wide, narrow] = ABIS.map(missing);
    for (heading, names) in [("Both ABIs", &wide & &narrow), ("x86-64", &wide - &narrow), ("i386", &narrow - &wide)] {
        let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
        let lines: Vec<_> = names.chunks(6).map(|line| line.join(", ")).collect();
        page += &format!("\n**{heading}:**\n{}.\n", lines.join(",\n"));
    }
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_the_one_handler_of_a_real_call() {
        for call in FAMILIES.iter().flat_map(|(_, calls)| *calls) {
            let abis: Vec<_> = ABIS.into_iter().filter(|&abi| number_of(call, abi).is_some()).collect();
            assert!(!abis.is_empty(), "{} is in neither ABI", call.name);
            for abi in abis {
                let rivals = FAMILIES.iter().flat_map(|(_, calls)| *calls).filter(|other| other.serves(abi));
                assert_eq!(rivals.filter(|other| other.name == call.name).count(), 1, "{}", call.name);
            }
        }
    }

    #[test]
    fn the_page_is_up_to_date() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/coverage-linux.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, page()).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == page(), "run this test with UPDATE_DOCS=1");
    }
}
