//! A report for people. The verdict comes last, where it stays on the screen.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Formatter, Write};

use super::{Export, Import, ModuleEntry, Report, Verdict};

const LINE_WIDTH: usize = 116;
/// A column is not padded for a cell longer than this.
const MAX_COLUMN: usize = 48;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let identity: Vec<_> = self.format.into_iter().chain(self.kind).collect();
        let identity = if identity.is_empty() { "not loaded".into() } else { identity.join(" ") };
        writeln!(f, "{}: {identity}", printable(&self.file))?;
        table(f, self.headers.iter().map(|(name, value)| [name.replace('_', " "), value.clone()]))?;
        self.write_dependencies(f)?;
        self.write_layout(f)?;
        self.write_symbols(f)?;
        self.write_relocations(f)?;
        if let Some(tls) = &self.tls {
            writeln!(f, "\nThread-local storage")?;
            writeln!(f, "  {} bytes for each thread, {} of them from {}", tls.size, tls.template_size, tls.template)?;
            tls.callbacks.iter().try_for_each(|callback| writeln!(f, "  callback at {callback}"))?;
        }
        self.verdict.write(f)
    }
}

impl Report {
    fn write_dependencies(&self, f: &mut Formatter) -> fmt::Result {
        let Some(root) = self.modules.first() else { return Ok(()) };
        writeln!(f, "\nDependencies")?;
        let modules: HashMap<_, _> = self.modules.iter().map(|module| (&module.name, module)).collect();
        let (mut rows, mut shown, mut pending) = (Vec::new(), HashSet::new(), vec![(0, &root.name)]);
        while let Some((depth, name)) = pending.pop() {
            let (module, is_new) = (modules.get(name), shown.insert(name));
            let (base, place) = match module {
                None => (None, "NOT FOUND".into()),
                Some(module) if is_new || module.built_in => (module.base, whereabouts(module)),
                Some(_) => (None, "see above".into()),
            };
            rows.push([format!("{}{name}", "  ".repeat(depth)), optional(&base), place]);
            let dependencies =
                module.filter(|_| is_new).into_iter().flat_map(|module| module.dependencies.iter().rev());
            pending.extend(dependencies.map(|name| (depth + 1, name)));
        }
        table(f, rows)
    }

    fn write_layout(&self, f: &mut Formatter) -> fmt::Result {
        let rows = self
            .memory_map
            .iter()
            .map(|it| [format!("{}-{}", it.start, it.end), it.protection.clone(), it.name.clone()]);
        titled_table(f, "Memory map", ["addresses", "access", "holds"], rows)?;
        let rows = self.segments.iter().map(|it| {
            let (place, sizes) =
                ([it.address, it.file_offset].map(|it| it.to_string()), format!("{}/{}", it.size, it.file_size));
            let [address, offset] = place;
            [it.kind.clone(), address, sizes, offset, it.protection.clone(), it.sections.join(" ")]
        });
        titled_table(f, "Segments", ["type", "address", "size/in file", "offset", "access", "sections"], rows)?;
        let rows = self.sections.iter().map(|it| {
            [
                it.name.clone(),
                optional(&it.address),
                it.size.to_string(),
                optional(&it.file_offset),
                optional(&it.protection),
            ]
        });
        titled_table(f, "Sections", ["name", "address", "size", "offset", "access"], rows)
    }

    fn write_symbols(&self, f: &mut Formatter) -> fmt::Result {
        let is_linked = !self.modules.is_empty();
        if !self.imports.is_empty() {
            writeln!(f, "\n{} ({})", if is_linked { "Imports" } else { "Undefined symbols" }, self.imports.len())?;
        }
        let mut imports: Vec<_> = self.imports.iter().map(|import| (source(import, is_linked), import)).collect();
        imports.sort_by(|one, other| one.0.cmp(&other.0));
        for group in imports.chunk_by(|one, other| one.0 == other.0) {
            if is_linked {
                writeln!(f, "  {}", printable(&group[0].0))?;
            }
            wrapped(f, group.iter().map(|(_, import)| with_strength(&import.symbol, import.weak)))?;
        }
        if !self.exports.is_empty() {
            writeln!(f, "\n{} ({})", if is_linked { "Exports" } else { "Defined symbols" }, self.exports.len())?;
        }
        wrapped(f, self.exports.iter().map(export_name))
    }

    fn write_relocations(&self, f: &mut Formatter) -> fmt::Result {
        let relocations = &self.relocations;
        if relocations.count == 0 {
            return Ok(());
        }
        writeln!(f, "\nRelocations ({})", relocations.count)?;
        if relocations.entries.is_empty() {
            return table(f, relocations.by_kind.iter().map(|(kind, count)| [kind.clone(), count.to_string()]));
        }
        let rows = relocations.entries.iter().map(|it| {
            let addend = if it.addend == 0 { String::new() } else { format!("{:+}", it.addend) };
            [format!("{}+{}", it.section, it.offset), it.kind.clone(), format!("{}{addend}", it.symbol)]
        });
        table(f, rows)
    }
}

impl Verdict {
    fn write(&self, f: &mut Formatter) -> fmt::Result {
        if !self.unsupported.is_empty() {
            writeln!(f, "\nUnsupported functions ({})", self.unsupported.len())?;
            let rows = self.unsupported.iter();
            table(
                f,
                rows.map(|it| {
                    [format!("{}!{}", it.library, it.symbol), format!("imported by {}", it.importers.join(", "))]
                }),
            )?;
        }
        if !self.missing.is_empty() {
            writeln!(f, "\nNot found ({})", self.missing.len())?;
            self.missing.iter().try_for_each(|item| writeln!(f, "  {}", item.to_string().replace('\n', "\n  ")))?;
        }
        let sentence = match &self.error {
            Some(error) => format!("it will not run: {}", printable(error)),
            None if !self.missing.is_empty() => "it will not run until what is not found is supplied".into(),
            None if !self.unsupported.is_empty() => {
                "it loads, and stops only if it calls an unsupported function".into()
            }
            None => "it loads, and has everything that it imports".into(),
        };
        writeln!(f, "\nVerdict: {sentence}.")
    }
}

fn whereabouts(module: &ModuleEntry) -> String {
    let place = if module.built_in { "built in" } else { &module.path };
    module.reason.as_ref().map_or_else(|| place.into(), |reason| format!("{place} (rebased: {reason})"))
}

/// The heading under which an import is listed.
fn source(import: &Import, is_linked: bool) -> String {
    match (&import.library, &import.provider) {
        _ if !is_linked => String::new(),
        (Some(library), _) if import.delayed => format!("{library}, on first use"),
        (Some(library), Some(provider)) if !library.eq_ignore_ascii_case(provider) => {
            format!("{library} -> {provider}")
        }
        (_, Some(provider)) => provider.clone(),
        (Some(library), None) => format!("{library}, not found"),
        (None, None) => "not defined anywhere".into(),
    }
}

fn export_name(export: &Export) -> String {
    let name = export.name.clone().unwrap_or_else(|| format!("#{}", optional(&export.ordinal)));
    export.forwarder.as_ref().map_or_else(|| with_strength(&name, export.weak), |target| format!("{name}->{target}"))
}

fn with_strength(name: &str, weak: bool) -> String {
    if weak { format!("{name}(weak)") } else { name.into() }
}

fn optional(value: &Option<impl ToString>) -> String {
    value.as_ref().map_or_else(|| "-".into(), ToString::to_string)
}

/// Names come from the file, and must not be able to drive the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

fn titled_table<const N: usize>(
    f: &mut Formatter,
    title: &str,
    columns: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> fmt::Result {
    if rows.len() == 0 {
        return Ok(());
    }
    writeln!(f, "\n{title}")?;
    table(f, [columns.map(String::from)].into_iter().chain(rows))
}

fn table<const N: usize>(f: &mut Formatter, rows: impl IntoIterator<Item = [String; N]>) -> fmt::Result {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).filter(|&it| it <= MAX_COLUMN).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let mut line = String::new();
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(line, "  {:width$}", printable(cell)))?;
        writeln!(f, "{}", line.trim_end())
    })
}

fn wrapped(f: &mut Formatter, words: impl Iterator<Item = String>) -> fmt::Result {
    let mut line = String::new();
    for word in words {
        if !line.is_empty() && line.len() + word.len() >= LINE_WIDTH {
            writeln!(f, "   {}", std::mem::take(&mut line))?;
        }
        write!(line, " {}", printable(&word))?;
    }
    if line.is_empty() { Ok(()) } else { writeln!(f, "   {line}") }
}
