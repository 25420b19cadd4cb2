//! Each limit stops a runaway guest, or the runaway descendant of a guest that only waits.

use crate::Sandbox;

/// Standard error stays open in every descendant, so its end shows that none is left.
fn assert_stopped(option: &str, value: &str, manners: &[&str], limit: &str) {
    for manner in manners.iter().flat_map(|&manner| [vec![manner], vec!["children", "2", manner]]) {
        for sandbox in Sandbox::each() {
            let mut child = sandbox.runaway(&[option, value], &manner).spawn().unwrap();
            let _input = child.stdin.take();
            let output = child.wait_with_output().unwrap();
            let context = format!("{:?} {manner:?}: {output:?}", sandbox.variant);
            assert_eq!(output.status.code(), Some(124), "{context}");
            assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("the {limit} limit")), "{context}");
            // On a busy machine the time may be up before the guest has begun.
            if limit != "time" || !output.stdout.is_empty() {
                assert!(output.stdout.starts_with(b"ready"), "{context}");
                sandbox.assert_nothing_lost_or_left();
            }
        }
    }
}

#[test]
fn time_stops_a_guest_that_computes() {
    assert_stopped("--timeout", "0.3", &["spin"], "time");
}

#[test]
fn time_stops_a_guest_that_sleeps() {
    assert_stopped("--timeout", "0.3", &["sleep"], "time");
}

#[test]
fn time_stops_a_guest_that_waits_for_input() {
    assert_stopped("--timeout", "0.3", &["read"], "time");
}

#[test]
fn instructions() {
    assert_stopped("--max-instructions", "300000", &["spin"], "instruction");
}

#[test]
fn memory() {
    assert_stopped("--max-memory", "64M", &["memory"], "memory");
}

#[test]
fn threads() {
    assert_stopped("--max-threads", "8", &["threads"], "thread");
}

#[test]
fn processes() {
    assert_stopped("--max-processes", "5", &["processes"], "process");
}

#[test]
fn a_guest_may_use_all_that_the_limits_allow() {
    for sandbox in Sandbox::each() {
        let status = |processes| {
            let options = ["--max-threads", "3", "--max-processes", processes];
            sandbox.runaway(&options, &["children", "2", "end"]).output().unwrap().status.code()
        };
        assert_eq!([status("3"), status("2")], [Some(0), Some(124)], "{:?}", sandbox.variant);
    }
}
