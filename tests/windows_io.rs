//! What a Windows guest's console functions do to the host's terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, OptionalActions, Winsize};

const TARGETS: [&str; 2] = ["mingw32", "mingw64"];

fn premain(target: &str, guest: &str) -> Command {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/windows/io").join(target).join(guest);
    let mut command = Command::new(env!("CARGO_BIN_EXE_premain"));
    command.args(["run", "--timeout", "60"]).arg(program);
    command
}

#[test]
fn a_terminal_is_a_console_and_is_left_as_it_was() {
    for target in TARGETS {
        let mut master =
            File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        pty::unlockpt(&master).unwrap();
        let terminal =
            pty::ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        termios::tcsetwinsize(&master, Winsize { ws_row: 30, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let mut settings = termios::tcgetattr(&terminal).unwrap();
        settings.local_modes.remove(LocalModes::ECHO);
        termios::tcsetattr(&terminal, OptionalActions::Now, &settings).unwrap();
        master.write_all("été\né\n".as_bytes()).unwrap();

        let stream = || terminal.try_clone().unwrap();
        assert!(premain(target, "console.exe").stdin(stream()).stdout(stream()).status().unwrap().success());
        assert_eq!(termios::tcgetattr(&terminal).unwrap().local_modes, settings.local_modes);

        drop(terminal);
        let mut shown = Vec::new();
        master.read_to_end(&mut shown).expect_err("a terminal that no one holds reads as an error");
        let shown = String::from_utf8(shown).unwrap();
        let succeeded = "succeeded: mode wide oem split info largest colour cursor fill place cells size clear move \
                         line bytes raw inject count peek read device processes\r";
        for expected in ["中😀café 文\r", "\x1b[0;31m\x1b[0m", "\x1b[1A\x1b[3G==", "\x1b[0mo\x1b[0;32mk", succeeded]
        {
            assert!(shown.contains(expected), "{expected:?} is not in {shown:?}");
        }
    }
}
