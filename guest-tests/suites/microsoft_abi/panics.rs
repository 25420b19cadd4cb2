//! Rust's panics, which on Windows are C++ exceptions: caught, in a thread, resumed, and last one that aborts.

use std::panic::{self, catch_unwind, resume_unwind};

struct Loud(&'static str);

impl Drop for Loud {
    fn drop(&mut self) {
        println!("dropped {}, panicking {}", self.0, std::thread::panicking());
    }
}

fn fail(name: &'static str) {
    let _loud = Loud(name);
    panic::panic_any(name);
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let outcomes = [
        catch_unwind(|| fail("here")),
        std::thread::spawn(|| fail("thread")).join(),
        catch_unwind(|| resume_unwind(catch_unwind(|| fail("twice")).unwrap_err())),
    ];
    for outcome in outcomes {
        println!("caught {:?}", outcome.unwrap_err().downcast_ref::<&str>());
    }
    // A panic may not leave an `extern "C"` function.
    panic!("the end");
}
