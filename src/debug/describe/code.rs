//! Instructions, source lines and frames.

use std::path::Path;

use iced_x86::{Formatter, Instruction, IntelFormatter};

use super::Lines;
use crate::debug::{Console, Error};
use crate::symbols::{Frame, SourceLine, backtrace, code};

/// A source file larger than this is not one.
const MAX_SOURCE_BYTES: u64 = 16 << 20;
/// How far back to look for an instruction boundary.
const LOOK_BEHIND: u64 = 4096;

/// One line of a listing.
pub struct Line {
    pub is_current: bool,
    /// Its address or its line number.
    pub place: u64,
    pub text: String,
}

fn format_instruction(instruction: &Instruction) -> String {
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    formatter.format(instruction, &mut text);
    text
}

impl Console {
    pub fn frames(&self) -> Result<Vec<Frame>, Error> {
        Ok(backtrace(&self.debugger.symbols, &self.view().memory, &self.view().modules, self.cpu()?))
    }

    pub(in crate::debug) fn describe_frames(&self) -> Lines {
        Ok(self.frames()?.iter().enumerate().map(|(number, frame)| format!("#{number:<2} {frame}")).collect())
    }

    pub(in crate::debug) fn line_at(&self, address: u64) -> Option<SourceLine> {
        self.debugger.symbols.line_at(self.view().modules.iter().find(|module| module.contains(address))?, address)
    }

    /// With the name of what it calls, jumps to or reads.
    fn instruction_line(&self, instruction: &Instruction) -> Line {
        let (memory, place) = (&*self.view().memory, instruction.ip());
        let in_built_in = || self.locate(place).module.is_some_and(|module| module.built_in);
        let text = if instruction.mnemonic() == iced_x86::Mnemonic::Ud1 && in_built_in() {
            "(premain does the work of this function)".into()
        } else {
            let target =
                code::fixed_target(memory, instruction).map(|target| code::behind_import_thunk(memory, target));
            let label = target.or_else(|| code::fixed_address(instruction)).map(|address| self.label(address));
            format_instruction(instruction) + &label.unwrap_or_default()
        };
        Line { is_current: self.cpu().is_ok_and(|cpu| cpu.rip == place), place, text }
    }

    pub(in crate::debug) fn listing(&self, start: u64) -> impl Iterator<Item = Line> {
        code::instructions(&self.view().memory, start).map(|instruction| self.instruction_line(&instruction))
    }

    /// The address of the instruction up to `count` before this one, as decoding from its function's start finds.
    pub(in crate::debug) fn instruction_before(&self, address: u64, count: usize) -> u64 {
        let start = self.locate(address).symbol.map(|symbol| symbol.address);
        let Some(start) = start.filter(|&start| address.wrapping_sub(start) < LOOK_BEHIND) else { return address };
        let starts = code::instructions(&self.view().memory, start).map(|instruction| instruction.ip());
        let starts: Vec<_> = starts.take_while(|&start| start <= address).collect();
        if starts.last() == Some(&address) { starts[starts.len().saturating_sub(count + 1)] } else { address }
    }

    pub(in crate::debug) fn describe_instruction(&self, line: &Line) -> String {
        let marker = if line.is_current { "=>" } else { "  " };
        format!("{marker} {:#x}{}:  {}", line.place, self.label(line.place), line.text)
    }
}

impl SourceLine {
    /// Up to `count` lines around this one, if the file is where the program was built or in the current folder.
    pub(in crate::debug) fn context(&self, count: usize) -> Option<Vec<Line>> {
        let is_source = |path: &&Path| path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SOURCE_BYTES);
        let name = self.file.rsplit(['/', '\\']).next()?;
        let bytes = std::fs::read([Path::new(&self.file), Path::new(name)].into_iter().find(is_source)?).ok()?;
        let first = (self.line as usize).saturating_sub(1 + count / 2);
        let line = |(place, text): (u64, &str)| Line {
            is_current: place == u64::from(self.line),
            place,
            text: crate::symbols::printable(&text.replace('\t', "    ")),
        };
        Some((1..).zip(String::from_utf8_lossy(&bytes).lines()).skip(first).take(count).map(line).collect())
    }
}
