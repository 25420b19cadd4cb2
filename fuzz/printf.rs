//! No format string makes the C runtime's printf write past its buffer. It may end the guest, as on Windows.
//!
//! The first byte chooses the runtime and its options, the next eight are an argument, and the rest is the format.
#![no_main]

use std::cell::RefCell;

use premain::{Hooks, Phase, Process, Stop};

const GUESTS: [&str; 4] = ["mingw32", "mingw64", "msvc32", "msvc64"];
const CAPACITY: u64 = 200;
const FENCE: [u8; 16] = [0xa5; 16];
const LONGEST_FORMAT: usize = 0x1000;

struct Runtime {
    process: Process,
    buffer: u64,
    format: u64,
    arguments: u64,
    text: u64,
}

thread_local!(static RUNTIMES: RefCell<[Option<Runtime>; 4]> = RefCell::default());

impl Runtime {
    fn start(guest: &str) -> Self {
        let mut process =
            Process::start(&premain_fuzz::fixture(&format!("common/{guest}/hello.exe")), Hooks::new()).unwrap();
        process.run_to_phase(Phase::Main).unwrap();
        let [buffer, format, arguments, text] = [(); 4].map(|()| process.allocate(&[0; 4 * LONGEST_FORMAT]).unwrap());
        process.write(text, b"t\0e\0x\0t\0").unwrap();
        Self { process, buffer, format, arguments, text }
    }

    fn print(&mut self, choices: u8, argument: u64, format: &[u8]) -> Result<(), Stop> {
        let (is_wide, options) = (choices & 4 != 0, u64::from(choices >> 3));
        let unit = 1 + usize::from(is_wide);
        let format: Vec<_> = format.iter().chain(&[0]).flat_map(|&byte| [byte, 0].into_iter().take(unit)).collect();
        let fence = self.buffer + CAPACITY * unit as u64;
        let arguments = [argument, self.text, 7].map(u64::to_le_bytes).as_flattened().repeat(100);
        for (address, bytes) in [(self.format, &format[..]), (self.arguments, &arguments), (fence, &FENCE)] {
            self.process.write(address, bytes).unwrap();
        }
        let names = [["__stdio_common_vsprintf", "_vsnprintf"], ["__stdio_common_vswprintf", "_vsnwprintf"]];
        let [universal, old] = names[usize::from(is_wide)].map(|name| self.process.symbol(name));
        let (function, arguments) = match universal {
            // The options take eight bytes in both widths.
            Some(function) => {
                let options = self.process.width().pick(vec![options, 0], vec![options]);
                (function, [&options[..], &[self.buffer, CAPACITY, self.format, 0, self.arguments]].concat())
            }
            None => (old.unwrap(), vec![self.buffer, CAPACITY, self.format, self.arguments]),
        };
        self.process.call(function, &arguments)?;
        assert_eq!(self.process.read(fence, FENCE.len() as u64).unwrap(), FENCE);
        Ok(())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(([choices, argument @ ..], format)) = bytes.split_first_chunk::<9>() else { return };
    let (index, format) = (usize::from(choices % 4), &format[..format.len().min(LONGEST_FORMAT)]);
    let mut runtime =
        RUNTIMES.with_borrow_mut(|all| all[index].take()).unwrap_or_else(|| Runtime::start(GUESTS[index]));
    match runtime.print(*choices, u64::from_le_bytes(*argument), format) {
        Ok(()) => RUNTIMES.with_borrow_mut(|all| all[index] = Some(runtime)),
        Err(stop) => assert!(matches!(stop, Stop::Crashed(_) | Stop::Exited(_)), "{stop}"),
    }
});
