//! Reports each `malloc` that a Windows or Linux program makes once it has reached `main`, and refuses large ones.
//!
//! ```sh
//! cargo run --example watch_allocations -- fixtures/common/mingw64/heap.exe
//! ```

use premain::{Action, Hooks, Phase, Process, Program};

const LARGEST: u64 = 1 << 30;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let program = Program::new(arguments.next().ok_or("usage: watch_allocations PROGRAM [ARGS…]")?).args(arguments);

    let mut process = Process::start(&program, Hooks::new())?;
    process.run_to_phase(Phase::Main)?;
    println!("main is at {:#x}", process.cpu.rip);
    let malloc = process.symbol("malloc").ok_or("the program has no malloc that can be found by name")?;
    process.hook_address(malloc, |guest| {
        let size = guest.argument(0).unwrap_or(0);
        println!("thread {} asks for {size} bytes", guest.thread_id());
        if size > LARGEST { Action::Return(0) } else { Action::Continue }
    });
    println!("{}", process.finish()?.stop);
    Ok(())
}
