//! Threads, unwinding and child processes, as a program and as a test crate.

use std::process::Command;
use std::sync::mpsc;
use std::thread;

fn sum_of_squares() -> u64 {
    let (sender, receiver) = mpsc::channel();
    for n in 1..=8 {
        let sender = sender.clone();
        thread::spawn(move || sender.send(n * n));
    }
    drop(sender);
    receiver.iter().sum()
}

fn main() {
    std::panic::set_hook(Box::new(|_| println!("unwinding")));
    println!("{} {}", sum_of_squares(), thread::spawn(|| panic!()).join().is_err());
    println!("{:?}", Command::new("echo").arg("child").output());
    println!("{:?}", Command::new("no-such-program").spawn().map(drop));
}

#[test]
fn threads_add_up() {
    assert_eq!(sum_of_squares(), 204);
}

#[test]
#[should_panic = "on purpose"]
fn a_panic_unwinds() {
    panic!("on purpose");
}
