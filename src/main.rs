//! The `premain` command.

fn main() -> std::process::ExitCode {
    premain::cli::main()
}
