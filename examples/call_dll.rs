//! Loads a Windows DLL, calls one of its exports with integer arguments, and prints the result.
//!
//! ```sh
//! cargo run --example call_dll -- fixtures/windows/loader/msvc64/ping.dll ping 3
//! ```

use premain::{Hooks, Process, Program};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [dll, export, numbers @ ..] = &arguments[..] else {
        return Err("usage: call_dll DLL EXPORT [NUMBER…]".into());
    };
    let numbers = numbers.iter().map(|number| number.parse()).collect::<Result<Vec<u64>, _>>()?;

    let mut process = Process::load_library(&Program::new(dll), Hooks::new())?;
    let function = process.symbol(export).ok_or("no such export")?;
    println!("{export} returned {}", process.call(function, &numbers)? as i32);
    process.finish()?;
    Ok(())
}
