//! The terminal UI: keys and commands here, and the picture in `screen`.

mod prompt;
mod screen;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};

use super::{Console, Debugger};
use crate::cpu::Cpu;
use crate::machine::Stop;
use crate::process::Program;
use crate::symbols::printable;
use prompt::Prompt;

/// The commands that have a function key, with a word for each.
const KEYS: [(u8, &str, &str); 6] = [
    (1, "help", "help"),
    (5, "continue", "continue"),
    (6, "next-step", "next-step"),
    (7, "stepi", "stepi"),
    (8, "nexti", "nexti"),
    (9, "reverse-stepi", "back"),
];
const WELCOME: &str = "Nothing is loaded yet. F6 takes the loader's next step, and `until main` runs to main.";
const MAX_TRANSCRIPT_LINES: usize = 100_000;
/// How much of the end of the guest's output is shown.
const OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tab {
    Steps,
    Map,
    Imports,
    Calls,
    Stack,
    Output,
}

const TABS: [(Tab, &str); 6] = [
    (Tab::Steps, "Steps"),
    (Tab::Map, "Map"),
    (Tab::Imports, "Imports"),
    (Tab::Calls, "Calls"),
    (Tab::Stack, "Stack"),
    (Tab::Output, "Output"),
];

/// What was there before the last move, so that changes stand out.
#[derive(Default)]
struct Before {
    cpu: Option<Cpu>,
    lines: Vec<String>,
}

pub struct Ui {
    console: Console,
    prompt: Prompt,
    /// The commands so far and their answers.
    transcript: Vec<String>,
    /// How many of its last lines are the answer to the last command, if that only looked.
    answer_lines: usize,
    /// How far the user has scrolled up, in a long answer or else in the tab.
    scroll: isize,
    tab: usize,
    before: Before,
    guest_output: File,
    running: bool,
}

impl Ui {
    /// The terminal is the UI's, so the guest writes to a pane and has no input.
    pub fn start(program: &Program, confine: fn(&crate::machine::World)) -> Result<Self, Stop> {
        let streams = || {
            let output = tempfile::tempfile()?;
            let shared = Arc::new(OwnedFd::from(output.try_clone()?));
            io::Result::Ok(([Arc::new(File::open("/dev/null")?.into()), shared.clone(), shared].map(Some), output))
        };
        let (stdio, output) =
            streams().map_err(|error| Stop::Host(format!("cannot keep the program's output: {error}")))?;
        Ok(Self {
            console: Console::new(Debugger::start(&Program { stdio, ..program.clone() }, confine)?),
            prompt: Prompt::default(),
            transcript: vec![WELCOME.into()],
            answer_lines: 0,
            scroll: 0,
            tab: 0,
            before: Before::default(),
            guest_output: output,
            running: false,
        })
    }

    /// Takes over the terminal until the user quits. It is restored on every way out, a panic included.
    pub fn run(mut self, commands: &[String]) -> io::Result<Option<Stop>> {
        let result = ratatui::try_init().and_then(|mut terminal| self.converse(&mut terminal, commands));
        ratatui::restore();
        result.map(|()| self.console.debugger.outcome())
    }

    fn converse(&mut self, terminal: &mut DefaultTerminal, commands: &[String]) -> io::Result<()> {
        let (mut commands, (sender, typed_ahead)) = (commands.iter().cloned(), channel());
        self.console.debugger.wants_to_stop = Box::new(move || break_key_was_pressed(&sender));
        while !self.console.has_quit {
            terminal.draw(|frame| self.draw(frame))?;
            let command = match commands.next() {
                None if let Event::Key(key) = typed_ahead.try_recv().or_else(|_| next_event(terminal))? => {
                    self.press(key)
                }
                command => command,
            };
            if let Some(command) = command {
                self.running = true;
                terminal.draw(|frame| self.draw(frame))?;
                self.running = false;
                self.execute(&command);
            }
        }
        Ok(())
    }

    /// Returns the command that the key stands for or completes.
    pub fn press(&mut self, key: KeyEvent) -> Option<String> {
        const SCROLL_LINES: isize = 4;
        match key.code {
            KeyCode::Enter => return self.prompt.take(),
            KeyCode::F(number) => return KEYS.iter().find(|key| key.0 == number).map(|key| key.1.into()),
            KeyCode::Char('d') if key.modifiers.contains(KeyModifiers::CONTROL) => return Some("quit".into()),
            KeyCode::Tab => self.show_tab(self.tab + 1),
            KeyCode::BackTab => self.show_tab(self.tab + TABS.len() - 1),
            KeyCode::PageUp => self.scroll += SCROLL_LINES,
            KeyCode::PageDown => self.scroll -= SCROLL_LINES,
            KeyCode::Esc if self.answer_lines > 0 => self.show_tab(self.tab),
            _ => self.prompt.edit(key),
        }
        None
    }

    fn show_tab(&mut self, tab: usize) {
        (self.tab, self.scroll, self.answer_lines) = (tab % TABS.len(), 0, 0);
    }

    pub fn execute(&mut self, command: &str) {
        let time = self.console.view().time;
        let lines = [self.console.describe_mappings(), self.console.describe_imports()].concat();
        let before = Before { cpu: self.console.cpu().ok().cloned(), lines };
        let answer = self.console.execute(command).unwrap_or_else(|error| vec![format!("Error: {error}.")]);
        let moved = self.console.view().time != time;
        if moved {
            self.before = before;
        }
        (self.answer_lines, self.scroll) =
            (if moved && self.console.view().end().is_none() { 0 } else { answer.len() + 1 }, 0);
        self.prompt.remember(command);
        self.transcript.extend(std::iter::once(format!("> {command}")).chain(answer));
        self.transcript.drain(..self.transcript.len().saturating_sub(MAX_TRANSCRIPT_LINES));
    }

    fn guest_output(&self) -> Vec<String> {
        let len = self.guest_output.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; len.min(OUTPUT_BYTES) as usize];
        let read = self.guest_output.read_at(&mut bytes, len.saturating_sub(OUTPUT_BYTES)).unwrap_or(0);
        String::from_utf8_lossy(&bytes[..read]).lines().map(|line| printable(&line.replace('\t', "    "))).collect()
    }
}

/// Watches the size itself, because the guest's system takes over the host's signals, SIGWINCH among them.
fn next_event(terminal: &mut DefaultTerminal) -> io::Result<Event> {
    const RESIZE_INTERVAL: Duration = Duration::from_millis(100);
    let drawn = terminal.get_frame().area().as_size();
    while !event::poll(RESIZE_INTERVAL)? {
        let size = terminal.size()?;
        if size != drawn {
            return Ok(Event::Resize(size.width, size.height));
        }
    }
    event::read()
}

/// Keeps the other events for when the move is over.
fn break_key_was_pressed(typed_ahead: &Sender<Event>) -> bool {
    let is_break = |key: KeyEvent| {
        key.code == KeyCode::Esc || (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL)
    };
    while event::poll(Duration::ZERO).unwrap_or(false) {
        match event::read() {
            Ok(Event::Key(key)) if is_break(key) => return true,
            Ok(event) => _ = typed_ahead.send(event),
            Err(_) => return true,
        }
    }
    false
}
