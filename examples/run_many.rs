//! Runs several programs at once in this process, each with a time limit, and prints what each wrote.
//!
//! ```sh
//! cargo run --example run_many -- fixtures/common/mingw32/hello.exe fixtures/common/musl64/hello
//! ```

use std::time::Duration;

use premain::Program;

fn main() -> std::io::Result<()> {
    let start = |path: String| {
        let mut program = Program::new(&path);
        program.settings.timeout = Some(Duration::from_secs(10));
        (path, std::thread::spawn(move || program.output()))
    };
    for (path, run) in std::env::args().skip(1).map(start).collect::<Vec<_>>() {
        let output = run.join().expect("running a guest does not panic")?;
        println!("{path}: {}", output.stop);
        String::from_utf8_lossy(&output.stdout).lines().for_each(|line| println!("  {line}"));
    }
    Ok(())
}
