//! The console, which is the host's terminal if any standard stream is one.
//!
//! Text reaches the terminal as UTF-8 whatever the code page. The terminal does the line editing and echoing, and
//! interprets escape sequences; the functions that move the cursor or set colours send it such sequences.

pub(super) mod functions;
mod keys;
pub(super) mod screen;

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::PollFlags;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

use super::stream::Stream;
use crate::windows::Thread;
use crate::windows::api::{Failure, Result};
use crate::windows::codes::Status;
use crate::windows::text::{self, CodePage};
use keys::InputRecord;
use screen::Screen;

const ENABLE_PROCESSED_INPUT: u32 = 0x1;
const ENABLE_LINE_INPUT: u32 = 0x2;
const ENABLE_ECHO_INPUT: u32 = 0x4;
const ENABLE_VIRTUAL_TERMINAL_INPUT: u32 = 0x200;
/// Those of a new console window.
const DEFAULT_MODES: [u32; 2] = [0x1f7, 0x3];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Input,
    Output,
}

pub struct Console {
    /// By [`Side`], as are the modes and code pages.
    terminal: [Option<Stream>; 2],
    state: Mutex<State>,
}

struct State {
    modes: [u32; 2],
    code_pages: [CodePage; 2],
    /// The start of a character whose end has not been written yet.
    unfinished_bytes: Vec<u8>,
    unfinished_unit: Option<u16>,
    /// Typed, and not read yet.
    events: VecDeque<InputRecord>,
    /// The rest of a character that did not fit into a caller's buffer.
    encoded: VecDeque<u8>,
    /// The terminal's settings before they were first changed.
    original: Option<Termios>,
    screen: Screen,
}

impl Console {
    pub fn new([input, output, error]: &[Option<Arc<OwnedFd>>; 3]) -> Self {
        let terminal = |fd: &Option<Arc<OwnedFd>>| fd.clone().filter(|fd| termios::isatty(fd)).map(Stream::device);
        let state = State {
            modes: DEFAULT_MODES,
            code_pages: [CodePage::OEM_US; 2],
            unfinished_bytes: Vec::new(),
            unfinished_unit: None,
            events: VecDeque::new(),
            encoded: VecDeque::new(),
            original: None,
            screen: Screen::default(),
        };
        Self { terminal: [terminal(input), terminal(output).or_else(|| terminal(error))], state: Mutex::new(state) }
    }

    pub fn has_side(&self, side: Side) -> bool {
        self.terminal[side as usize].is_some()
    }

    pub fn has_terminal(&self) -> bool {
        self.has_side(Side::Input) || self.has_side(Side::Output)
    }

    fn stream(&self, side: Side) -> Result<&Stream, Status> {
        self.terminal[side as usize].as_ref().ok_or(Status::INVALID_HANDLE)
    }

    /// Bytes that are valid UTF-8 are taken as that under any code page. Ported programs write it without saying so,
    /// and other text is hardly ever valid by chance.
    pub fn write_bytes(&self, thread: &mut Thread, bytes: &[u8]) -> Result<()> {
        let text = {
            let mut state = self.state.lock();
            let (mut bytes, page) =
                ([&state.unfinished_bytes, bytes].concat(), state.code_pages[Side::Output as usize]);
            let (page, whole) = match str::from_utf8(&bytes) {
                Ok(_) => (CodePage::UTF8, bytes.len()),
                Err(error) if error.error_len().is_none() => (CodePage::UTF8, error.valid_up_to()),
                Err(_) => (page, bytes.len() - bytes.iter().rev().take_while(|&&it| page.is_lead_byte(it)).count() % 2),
            };
            state.unfinished_bytes = bytes.split_off(whole);
            page.decode(&bytes)
        };
        self.write_text(thread, &text)
    }

    pub fn write_text(&self, thread: &mut Thread, units: &[u16]) -> Result<()> {
        const HIGH_SURROGATES: std::ops::Range<u16> = 0xd800..0xdc00;
        let size = self.size();
        let text = {
            let mut state = self.state.lock();
            let mut units: Vec<u16> = state.unfinished_unit.into_iter().chain(units.iter().copied()).collect();
            state.unfinished_unit = units.pop_if(|unit| HIGH_SURROGATES.contains(unit));
            let text = String::from_utf16_lossy(&units);
            state.screen.follow(&text, size);
            text
        };
        self.send(thread, &text)
    }

    fn send(&self, thread: &mut Thread, text: &str) -> Result<()> {
        self.stream(Side::Output)?.write_all(thread, text.as_bytes())
    }

    /// Makes the terminal treat typing as the input mode says.
    fn configure(&self, state: &mut State, mode: u32) {
        let Ok(Stream { fd, .. }) = self.stream(Side::Input) else { return };
        if state.original.is_none() && mode != DEFAULT_MODES[Side::Input as usize] {
            state.original = termios::tcgetattr(fd).ok();
        }
        let Some(mut settings) = state.original.clone() else { return };
        settings.local_modes.set(LocalModes::ISIG, mode & ENABLE_PROCESSED_INPUT != 0);
        settings.local_modes.set(LocalModes::ECHO, mode & ENABLE_ECHO_INPUT != 0 && mode & ENABLE_LINE_INPUT != 0);
        if mode & ENABLE_LINE_INPUT == 0 {
            settings.local_modes.remove(LocalModes::ICANON | LocalModes::IEXTEN);
            settings.input_modes.remove(InputModes::ICRNL | InputModes::IXON);
            (settings.special_codes[SpecialCodeIndex::VMIN], settings.special_codes[SpecialCodeIndex::VTIME]) = (1, 0);
        }
        if let Err(error) = termios::tcsetattr(fd, OptionalActions::Now, &settings) {
            log::debug!("the terminal refused its settings: {error}");
        }
    }

    /// Puts the terminal back as it was found.
    pub fn restore(&self) {
        if let (Some(original), Ok(stream)) = (self.state.lock().original.take(), self.stream(Side::Input)) {
            // The terminal may be gone.
            let _ = termios::tcsetattr(&stream.fd, OptionalActions::Now, &original);
        }
    }

    /// Takes what has been typed, in the input mode or else key by key. Returns false at the end of the input.
    fn receive(&self, thread: &mut Thread, by_key: bool, wait: bool) -> Result<bool> {
        let (stream, mut state) = (self.stream(Side::Input)?, self.state.lock());
        let mode = state.modes[Side::Input as usize] & !if by_key { ENABLE_LINE_INPUT } else { 0 };
        self.configure(&mut state, mode);
        let has_events = !state.events.is_empty();
        drop(state);
        if wait && !has_events {
            stream.wait(thread, PollFlags::IN)?;
        }
        if !stream.is_ready() {
            return Ok(true);
        }
        let mut bytes = [0; 4096];
        let count = match stream.read(thread, &mut bytes) {
            Err(Failure::Status(_)) => 0,
            count => count?,
        };
        let typed = String::from_utf8_lossy(&bytes[..count]);
        let events = match mode {
            _ if mode & ENABLE_LINE_INPUT != 0 => keys::characters(&text::wide(&typed.replace('\n', "\r\n"))),
            _ if mode & ENABLE_VIRTUAL_TERMINAL_INPUT != 0 => keys::characters(&text::wide(&typed)),
            _ => keys::parse(&typed),
        };
        self.state.lock().events.extend(events);
        Ok(count > 0 || has_events)
    }

    /// Waits for at least one character; in line mode, for a line. Returns nothing at the end of the input.
    pub fn read_text(&self, thread: &mut Thread, most: usize) -> Result<Vec<u16>> {
        let mut units = Vec::new();
        while units.is_empty() && most > 0 && self.receive(thread, false, true)? {
            let mut state = self.state.lock();
            while units.len() < most
                && units.last() != Some(&b'\n'.into())
                && let Some(event) = state.events.pop_front()
            {
                units.extend(event.character());
            }
        }
        Ok(units)
    }

    pub fn read_bytes(&self, thread: &mut Thread, bytes: &mut [u8]) -> Result<usize> {
        if self.state.lock().encoded.is_empty() {
            // One more, so that a read of one byte does not split a surrogate pair.
            let text = self.read_text(thread, bytes.len() + usize::from(!bytes.is_empty()))?;
            let mut state = self.state.lock();
            state.encoded = state.code_pages[Side::Input as usize].encode(&text).into();
        }
        Ok(std::io::Read::read(&mut self.state.lock().encoded, bytes).unwrap_or_default())
    }

    pub fn has_input(&self) -> bool {
        !self.state.lock().events.is_empty() || self.stream(Side::Input).is_ok_and(Stream::is_ready)
    }
}
