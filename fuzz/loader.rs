//! Any file gets a verdict, and a refusal says why.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut program = premain_fuzz::sample(bytes);
    program.settings.force_rebase = bytes.len().is_multiple_of(2);
    let report = premain::inspect::inspect(&program).unwrap();
    assert_eq!(report.verdict.status == 126, report.verdict.error.is_some());
    assert!(report.to_string().contains("Verdict: "));
    serde_json::to_vec(&report).unwrap();
});
