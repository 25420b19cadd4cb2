//! Commands that show or change the guest without moving.

use super::{Console, Error, Lines, refuse};
use crate::debug::expression::Value;
use crate::debug::registers;

const TOPICS: &str = "registers, all-registers, modules, mappings, imports, threads, stack, tls, teb, peb, auxv, \
                      steps, breakpoints, time";
/// The most values or instructions that one command shows.
const MAX_ITEMS: usize = 1 << 16;
const MAX_STRING: usize = 1024;
const LISTING_LINES: usize = 12;

/// What follows the slash in `x/8xw`.
struct Format {
    count: usize,
    letter: char,
    size: Option<usize>,
}

/// Takes a format off the front of a command's arguments.
fn split_format(arguments: &str) -> Result<(Format, &str), Error> {
    let mut format = Format { count: 1, letter: 'x', size: None };
    let Some(text) = arguments.strip_prefix('/') else { return Ok((format, arguments)) };
    let (text, rest) = text.split_once(' ').unwrap_or((text, ""));
    let letters = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
    format.count = text[..text.len() - letters.len()].parse().unwrap_or(1).min(MAX_ITEMS);
    for letter in letters.chars() {
        match "bhwg".find(letter) {
            Some(power) => format.size = Some(1 << power),
            None if "xducsai".contains(letter) => format.letter = letter,
            None => return refuse(format!("{letter:?} is not a format or a size")),
        }
    }
    Ok((format, rest))
}

fn or_none(lines: Vec<String>) -> Lines {
    Ok(if lines.is_empty() { vec!["None.".into()] } else { lines })
}

impl Console {
    fn format_number(&self, value: u64, size: usize, letter: char) -> String {
        let unused = 64 - 8 * size as u32;
        match letter {
            'd' => ((value << unused) as i64 >> unused).to_string(),
            'u' => value.to_string(),
            'c' => format!("'{}'", (value as u8).escape_ascii()),
            'a' => format!("{value:#x}{}", self.label(value)),
            _ => format!("{value:#x}"),
        }
    }

    pub(super) fn print(&mut self, arguments: &str) -> Lines {
        let (format, expression) = split_format(arguments)?;
        let value = self.evaluate(expression)?;
        let number = self.number(&value)?;
        let text = match &value {
            Value::Register(register) if register.bytes > 8 => format!("{:#x}", register.get(self.cpu()?)),
            Value::Register(register) => self.format_number(number, register.bytes, format.letter),
            &Value::Memory { size, .. } | &Value::Variable { size, .. } => {
                self.format_number(number, size, format.letter)
            }
            Value::Number(_) | Value::Pointer(..) => self.format_number(number, 8, format.letter),
        };
        self.printed.push(number);
        Ok(vec![format!("${} = {text}", self.printed.len())])
    }

    pub(super) fn examine(&mut self, arguments: &str) -> Lines {
        let (Format { count, letter, size }, expression) = split_format(arguments)?;
        let start = self.address(expression)?;
        self.view().number(start, 1)?;
        let size = match letter {
            'i' => return Ok(self.listing(start).take(count).map(|line| self.describe_instruction(&line)).collect()),
            's' => return Ok(self.strings(start, size.unwrap_or(1)).take(count).collect()),
            'a' => self.view().word_size(),
            'c' => 1,
            _ => size.unwrap_or(4),
        };
        let cell = |address| {
            let value = self.view().number(address, size)?;
            let digits = 2 + 2 * size;
            Ok(if letter == 'x' { format!("{value:#0digits$x}") } else { self.format_number(value, size, letter) })
        };
        let row = |addresses: &[u64]| {
            let cells: Result<Vec<_>, Error> = addresses.iter().map(|&address| cell(address)).collect();
            Ok(format!("{:#x}{}:  {}", addresses[0], self.label(addresses[0]), cells?.join("  ")))
        };
        let addresses: Vec<_> = (0..count).map(|index| start.wrapping_add((index * size) as u64)).collect();
        addresses.chunks(if letter == 'a' { 1 } else { (16 / size).min(8) }).map(row).collect()
    }

    /// One zero-terminated string after another, of bytes or of UTF-16 units.
    fn strings(&self, mut start: u64, unit: usize) -> impl Iterator<Item = String> {
        std::iter::from_fn(move || {
            let read = |index: usize| self.view().number(start.wrapping_add((index * unit) as u64), unit).ok();
            read(0)?;
            let units: Vec<_> = (0..MAX_STRING).map_while(read).take_while(|&unit| unit != 0).collect();
            let text = match unit {
                1 => String::from_utf8_lossy(&units.iter().map(|&unit| unit as u8).collect::<Vec<_>>()).into_owned(),
                _ => String::from_utf16_lossy(&units.iter().map(|&unit| unit as u16).collect::<Vec<_>>()),
            };
            let line = format!("{start:#x}{}:  {text:?}", self.label(start));
            start = start.wrapping_add(((units.len() + 1) * unit) as u64);
            Some(line)
        })
    }

    /// Without an end, the function around the address, or a few instructions if no symbol says where that is.
    pub(super) fn disassemble(&mut self, arguments: &str) -> Lines {
        const LONGEST_FUNCTION: usize = 500;
        let (start, end) =
            arguments.split_once(',').map_or((arguments, None), |(start, end)| (start, Some(end.trim())));
        let start = if start.is_empty() { self.cpu()?.rip } else { self.address(start)? };
        self.view().number(start, 1)?;
        let function = self.locate(start).symbol;
        let lines: Vec<_> = if let Some(end) = end {
            let (origin, distance) = end.strip_prefix('+').map_or((0, end), |length| (start, length));
            let end = self.address(distance)?.wrapping_add(origin);
            self.listing(start).take_while(|line| line.place < end).take(MAX_ITEMS).collect()
        } else if function.is_some() {
            let from_its_start = self.listing(self.instruction_before(start, LONGEST_FUNCTION / 2));
            from_its_start
                .take_while(|line| self.locate(line.place).symbol == function)
                .take(LONGEST_FUNCTION)
                .collect()
        } else {
            self.listing(start).take(LISTING_LINES).collect()
        };
        Ok(lines.iter().map(|line| self.describe_instruction(line)).collect())
    }

    pub(super) fn list(&mut self, _: &str) -> Lines {
        let Some(line) = self.line_at(self.cpu()?.rip) else { return refuse("there is no source line here") };
        let Some(lines) = line.context(LISTING_LINES) else { return refuse(format!("cannot read {line}")) };
        let marker = |is_current| if is_current { "=>" } else { "  " };
        Ok(lines.iter().map(|line| format!("{} {:<5} {}", marker(line.is_current), line.place, line.text)).collect())
    }

    pub(super) fn show_backtrace(&mut self, _: &str) -> Lines {
        self.describe_frames()
    }

    pub(super) fn translate(&mut self, address: &str) -> Lines {
        Ok(self.describe_translation(self.address(address)?))
    }

    pub(super) fn info(&mut self, arguments: &str) -> Lines {
        let (view, words) = (self.view(), arguments.split_whitespace().collect::<Vec<_>>());
        let width = view.memory.width();
        match words[..] {
            ["registers" | "r" | "reg"] => self.describe_registers(
                &[registers::general(width), registers::selectors(), registers::bases(width)].concat(),
            ),
            ["registers" | "r" | "reg", ref names @ ..] => {
                let named: Option<Vec<_>> =
                    names.iter().map(|name| registers::named(width, name.trim_matches('$'))).collect();
                named.map_or_else(|| refuse("there is no such register"), |named| self.describe_registers(&named))
            }
            ["all-registers"] => self.describe_registers(&registers::all(width)),
            ["modules" | "sharedlibrary"] => or_none(self.describe_modules()),
            ["mappings"] | ["proc", "mappings"] => or_none(self.describe_mappings()),
            ["imports"] => or_none(self.describe_imports()),
            ["threads"] => or_none(self.describe_threads()),
            ["stack"] => self.describe_stack(LISTING_LINES as u64),
            ["tls"] => self.describe_tls(),
            ["teb"] => self.describe_teb(),
            ["peb"] => self.describe_peb(),
            ["auxv"] => self.describe_auxiliary_vector(),
            ["steps"] => or_none(self.describe_story()),
            ["breakpoints" | "break" | "b" | "watchpoints"] => or_none(
                self.debugger.breakpoints().iter().map(|breakpoint| self.describe_breakpoint(breakpoint)).collect(),
            ),
            ["time"] => {
                let tense = if view.is_past { ", in the past" } else { "" };
                Ok(vec![format!("phase {}, after {} instructions{tense}", view.phase, view.time.steps)])
            }
            _ => refuse(format!("the topics are {TOPICS}")),
        }
    }

    pub(super) fn select_thread(&mut self, id: &str) -> Lines {
        let Some(id) = id.parse().ok().filter(|id| self.view().threads.contains_key(id)) else {
            return refuse("there is no such thread; `info threads` lists them");
        };
        self.chosen = Some((id, self.view().time.tick));
        Ok(self.describe_threads())
    }

    pub(super) fn assign(&mut self, arguments: &str) -> Lines {
        let Some((place, value)) = arguments.trim_start_matches("var ").split_once('=') else {
            return refuse("expected PLACE = VALUE");
        };
        let value = self.number(&self.evaluate(value)?)?;
        match self.evaluate(place)? {
            Value::Register(register) if self.thread() == self.view().thread => {
                let mut cpu = self.cpu()?.clone();
                register.set(&mut cpu, value.into());
                self.debugger.change(Some(&cpu), None)?;
            }
            Value::Register(_) => return refuse("only the registers of the thread that runs next can be changed"),
            Value::Memory { address, size } | Value::Variable { address, size } => {
                self.debugger.change(None, Some((address, &value.to_le_bytes()[..size])))?;
            }
            Value::Number(_) | Value::Pointer(..) => return refuse("that is not a register or memory"),
        }
        Ok(Vec::new())
    }
}
