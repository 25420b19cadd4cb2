//! The trace for a terminal. Unless it is verbose, it condenses what repeats.

use std::io::Write;

use super::record::{Binding, Record, Routine};
use super::wording::counted;
use crate::symbols::printable;

const LABEL_WIDTH: usize = 14;
/// How many of a library's constructors in a row are listed.
const LISTED_PER_LIBRARY: u64 = 3;

/// The parameters of the terminal's SGR sequence.
mod style {
    pub const PHASE: &str = "1;36";
    pub const CODE: &str = "32";
    pub const LIBRARY: &str = "34";
    pub const TROUBLE: &str = "1;31";
    pub const PLAIN: &str = "33";
    pub const DIM: &str = "2";
}

#[derive(Default)]
pub(super) struct Text {
    verbose: bool,
    colour: bool,
    /// Marks the lines of a child process.
    prefix: String,
    program: String,
    /// Every ELF library is relocated, so that is no news.
    is_elf: bool,
    /// What has been counted and not yet written.
    imports: Vec<Imports>,
    api_sets: Vec<(String, Vec<String>)>,
    run: Option<Run>,
}

struct Imports {
    module: String,
    by_provider: Vec<(String, u64)>,
    redirected: u64,
    example: Option<String>,
}

/// Consecutive routines of one kind in one library.
struct Run {
    kind: &'static str,
    module: String,
    length: u64,
}

impl Text {
    pub fn new(verbose: bool, colour: bool) -> Self {
        Self { verbose, colour, ..Self::default() }
    }

    pub fn write(&mut self, record: &Record, process: Option<u32>, out: &mut Vec<u8>) {
        let prefix = process.map_or_else(String::new, |process| format!("[{process}] "));
        if prefix != self.prefix {
            self.flush(out);
            self.prefix = prefix;
        }
        if !self.verbose && self.condense(record, out) {
            return;
        }
        match record {
            Record::Trace { .. } => {}
            Record::Phase { name, instructions, .. } => {
                let count = (*instructions > 0).then(|| format!("  (after {})", counted(*instructions, "instruction")));
                let (name, count) = (format!("{name:<0$}", LABEL_WIDTH + 2), count.unwrap_or_default());
                let (name, count) = (self.paint(style::PHASE, &name), self.paint(style::DIM, &count));
                let _ = writeln!(out, "{}{name} {}{count}", self.prefix, record.text());
            }
            _ => self.line(style_of(record), record.label(), &record.text(), out),
        }
        if self.verbose || !matches!(record, Record::Arguments { .. }) {
            record.details().iter().for_each(|detail| self.line(style::DIM, "", &self.paint(style::DIM, detail), out));
        }
    }

    /// Says whether the record is left out, or only counted.
    fn condense(&mut self, record: &Record, out: &mut Vec<u8>) -> bool {
        match record {
            Record::Headers { module, format, is_program: true, .. } => {
                (self.program, self.is_elf) = (module.clone(), format.starts_with("ELF"))
            }
            Record::Headers { .. } => return true,
            Record::SectionMapped { module, .. } => return *module != self.program,
            Record::LibrarySearched { name, api_set_host: Some(host), .. } => {
                entry(&mut self.api_sets, host).push(name.clone());
                return true;
            }
            Record::LibrarySearched { built_in, attempts, .. } => return *built_in && attempts.len() == 1,
            Record::ImportBound(binding) => {
                self.count_import(binding);
                return true;
            }
            Record::Relocated { module, .. } if self.is_elf => return *module != self.program,
            Record::LoadConfig { module, .. } | Record::ImportsDeferred { module, .. } => {
                return *module != self.program;
            }
            Record::ModuleMapped { .. }
            | Record::Relocated { .. }
            | Record::TlsRegistered { .. }
            | Record::PageFault { .. } => {}
            Record::Initializer(routine) | Record::Finalizer(routine) => return self.count_routine(routine, out),
            _ => self.flush(out),
        }
        false
    }

    fn count_import(&mut self, Binding { module, provider, symbol, via, .. }: &Binding) {
        let index = self.imports.iter().rposition(|imports| imports.module == *module).unwrap_or_else(|| {
            self.imports.push(Imports {
                module: module.clone(),
                by_provider: Vec::new(),
                redirected: 0,
                example: None,
            });
            self.imports.len() - 1
        });
        let imports = &mut self.imports[index];
        *entry(&mut imports.by_provider, provider) += 1;
        if !via.is_empty() {
            imports.redirected += 1;
            imports.example.get_or_insert_with(|| format!("{symbol}: {} -> {provider}", via.join(" -> ")));
        }
    }

    fn count_routine(&mut self, routine: &Routine, out: &mut Vec<u8>) -> bool {
        if let Some(run) = self.run.as_mut().filter(|run| run.kind == routine.kind && run.module == routine.module) {
            run.length += 1;
            return run.length > LISTED_PER_LIBRARY;
        }
        self.flush(out);
        let of_library = routine.module != self.program && routine.reason.is_none();
        self.run = of_library.then(|| Run { kind: routine.kind, module: routine.module.clone(), length: 1 });
        false
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        if let Some(Run { kind, module, length }) = self.run.take()
            && length > LISTED_PER_LIBRARY
        {
            self.line(style::CODE, kind, &printable(&format!("{module}: {} more", length - LISTED_PER_LIBRARY)), out);
        }
        for (host, names) in std::mem::take(&mut self.api_sets) {
            let others = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
            self.line(style::LIBRARY, "API set", &printable(&format!("{host} provides {}{others}", names[0])), out);
        }
        for Imports { module, by_provider, redirected, example } in std::mem::take(&mut self.imports) {
            let sources: Vec<_> =
                by_provider.iter().map(|(provider, count)| format!("{count} from {provider}")).collect();
            self.line(style::LIBRARY, "imports", &printable(&format!("{module}: {}", sources.join(", "))), out);
            if let Some(example) = example.filter(|_| module == self.program) {
                let text = printable(&format!("{redirected} redirected, such as {example}"));
                self.line(style::DIM, "", &self.paint(style::DIM, &text), out);
            }
        }
    }

    fn line(&self, style: &str, label: &str, text: &str, out: &mut Vec<u8>) {
        let _ = writeln!(out, "{}  {} {text}", self.prefix, self.paint(style, &format!("{label:<LABEL_WIDTH$}")));
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour && !text.is_empty() { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
}

fn entry<'a, T: Default>(list: &'a mut Vec<(String, T)>, key: &str) -> &'a mut T {
    let index = list.iter().position(|(other, _)| other == key).unwrap_or_else(|| {
        list.push((key.into(), T::default()));
        list.len() - 1
    });
    &mut list[index].1
}

fn style_of(record: &Record) -> &'static str {
    match record {
        Record::Initializer(_) | Record::Finalizer(_) | Record::MainCalled { .. } | Record::LanguageMain { .. } => {
            style::CODE
        }
        Record::ModuleMapped { .. } | Record::LibrarySearched { .. } | Record::ImportBound(_) => style::LIBRARY,
        Record::LoadFailed { .. } | Record::NotIdentified { .. } | Record::Exit { reason: Some(_), .. } => {
            style::TROUBLE
        }
        Record::SectionMapped { .. } | Record::Relocation { .. } | Record::PageFault { .. } | Record::Call(_) => {
            style::DIM
        }
        _ => style::PLAIN,
    }
}
