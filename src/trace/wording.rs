//! Each record in words. The terminal, the page and the debugger all show these.

use std::fmt;

use super::record::{Binding, Call, Record, Routine};
use crate::symbols::printable;

impl Record {
    /// What the record is about, in a word or two.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Trace { .. } => "trace",
            Self::Phase { name, .. } => name.name(),
            Self::AddressSpace { .. } => "address space",
            Self::Headers { .. } => "headers",
            Self::LibrarySearched { api_set_host: Some(_), .. } => "API set",
            Self::LibrarySearched { .. } => "search",
            Self::ModuleMapped { .. } => "map",
            Self::SectionMapped { .. } => "section",
            Self::Relocated { .. } => "rebase",
            Self::Relocation { .. } => "relocation",
            Self::ImportBound(Binding { lazy: true, .. }) => "lazy binding",
            Self::ImportBound(_) => "import",
            Self::ImportsDeferred { .. } => "lazy imports",
            Self::LoadFailed { .. } => "load failed",
            Self::ModuleUnmapped { .. } => "unmap",
            Self::LoadConfig { .. } => "load config",
            Self::TlsRegistered { .. } => "TLS",
            Self::TlsCopied { .. } => "TLS copy",
            Self::ProcessEnvironment { .. } => "PEB",
            Self::ThreadEnvironment { .. } => "thread",
            Self::Stack { .. } => "stack",
            Self::Heap { .. } => "heap",
            Self::Arguments { .. } => "initial stack",
            Self::Interpreter { .. } => "interpreter",
            Self::Initializer(routine) | Self::Finalizer(routine) => routine.kind,
            Self::Stage { .. } => "stage",
            Self::Runtime { .. } => "runtime",
            Self::MainCalled { .. } | Self::Call(_) => "call",
            Self::LanguageMain { .. } => "Rust main",
            Self::NotIdentified { what, .. } => what,
            Self::Spawn(_) => "spawn",
            Self::PageFault { .. } => "page fault",
            Self::Exit { .. } => "end",
        }
    }

    /// The sentence that follows the label. It holds no control characters.
    pub fn text(&self) -> String {
        printable(&match self {
            Self::Trace { program, .. } => program.clone(),
            Self::Phase { name, address, location: Some(place), .. } => {
                format!("{}: {place} at {address}", name.meaning())
            }
            Self::Phase { name, .. } => name.meaning().into(),
            Self::AddressSpace { bits, user_start, user_end } => {
                let span = size(user_end.0 - user_start.0);
                format!("{bits}-bit: {user_start} to {user_end} ({span}) is the program's, all above is the system's")
            }
            Self::Headers { module, format, facts, .. } => format!("{module}: {format}, {}", facts.join(", ")),
            Self::LibrarySearched { name, api_set_host: Some(host), .. } => format!("{name} is provided by {host}"),
            Self::LibrarySearched { name, importer, .. } => format!("{name}{}", optional(", needed by ", importer)),
            Self::ModuleMapped { module, base, preferred_base, size: bytes, built_in, reason, .. } => {
                let why = match reason {
                    _ if *built_in => ", built in".into(),
                    Some(reason) if preferred_base.0 == 0 => format!(": {reason}"),
                    Some(reason) => format!(", not at {preferred_base}: {reason}"),
                    None => ", its preferred base".into(),
                };
                format!("{module} ({}) at {base}{why}", size(*bytes))
            }
            Self::SectionMapped { name, address, size: bytes, file_offset, file_size, protection, .. } => {
                let source = match bytes.saturating_sub(*file_size) {
                    _ if *file_size == 0 => "zeros".into(),
                    0 => format!("from file offset {file_offset}"),
                    _ => format!("{} from file offset {file_offset}, then zeros", size(*file_size)),
                };
                format!("{name:<9} {protection} {address} {:>9}  {source}", size(*bytes))
            }
            Self::Relocated { module, count, delta } => {
                let (sign, distance) = (if (delta.0 as i64) < 0 { "-" } else { "+" }, (delta.0 as i64).unsigned_abs());
                format!("{module}: {} moved by {sign}{distance:#x}", counted(*count, "pointer"))
            }
            Self::Relocation { module, kind, address, old, new } => {
                format!("{module} [{address}] {old} -> {new} ({kind})")
            }
            Self::ImportBound(Binding { module, symbol, provider, slot, old, address, via, .. }) => {
                let via = optional(" via ", &(!via.is_empty()).then(|| via.join(", ")));
                format!("{module} [{slot}] {old} -> {address} {provider}!{symbol}{via}")
            }
            Self::ImportsDeferred { module, count } => {
                format!("{module}: {} to be bound on first call", counted(*count, "function"))
            }
            Self::LoadFailed { error } => error.lines().next().unwrap_or_default().into(),
            Self::ModuleUnmapped { module, base } => format!("{module} from {base}"),
            Self::LoadConfig { module, what, address } => format!("{module}: the loader sets {what} at {address}"),
            Self::TlsRegistered { module, index, template, size: bytes, .. } => {
                format!(
                    "{module}: {} a thread, from the template at {template}{}",
                    size(*bytes),
                    optional(", index ", index)
                )
            }
            Self::TlsCopied { thread, module, address } => {
                format!("{module}'s variables for thread {thread} at {address}")
            }
            Self::ProcessEnvironment { peb, loader_data, parameters } => {
                format!("at {peb}, with the module lists at {loader_data} and the parameters at {parameters}")
            }
            Self::ThreadEnvironment { thread, teb } => format!("{thread}, with its TEB at {teb}"),
            Self::Stack { address, size: bytes } => {
                format!("{}, growing down from {:#x}", size(*bytes), address.0.wrapping_add(*bytes))
            }
            Self::Heap { address } => format!("at {address}"),
            Self::Arguments { stack_pointer, arguments, variables, auxiliary } => {
                let (arguments, variables) =
                    (counted(*arguments as u64, "argument"), counted(*variables as u64, "variable"));
                format!("at {stack_pointer}: {arguments}, {variables} and {} auxiliary values", auxiliary.len())
            }
            Self::Interpreter { module, address } => format!("{module} starts at {address}, to load the libraries"),
            Self::Initializer(routine) | Self::Finalizer(routine) => routine.text(),
            Self::Stage { name, evidence } => format!("{name} ({evidence})"),
            Self::Runtime { name, entry } => {
                format!("{}{}", name.as_deref().unwrap_or("not identified"), optional(", entered at ", entry))
            }
            Self::MainCalled { function, arguments, .. } => format!("{function}({})", arguments.join(", ")),
            Self::LanguageMain { symbol, address } => format!("{symbol} at {address}"),
            Self::NotIdentified { reason, .. } => format!("not identified: {reason}"),
            Self::Spawn(call) => format!("{}{}", call.text(), optional(": ", &remark_on(call.name))),
            Self::Call(call) => format!("[{}] {}", call.thread, call.text()),
            Self::PageFault { address, access, region, file, file_offset } => {
                let source = file.as_ref().zip(*file_offset).map(|(file, offset)| format!("{file} at offset {offset}"));
                format!("{access} at {address} in {region}{}", optional(", from ", &source))
            }
            Self::Exit { reason: Some(reason), phase, .. } => {
                format!("during {phase}: {}", reason.lines().next().unwrap_or_default())
            }
            Self::Exit { code: code @ 0..=0xffff, .. } => format!("exit code {code}"),
            Self::Exit { code, .. } => format!("exit code {code:#x}"),
        })
    }

    /// Further lines.
    pub fn details(&self) -> Vec<String> {
        match self {
            Self::LibrarySearched { attempts, api_set_host: None, .. } => {
                attempts.iter().map(|it| printable(it)).collect()
            }
            Self::LoadFailed { error } => error.lines().skip(1).map(printable).collect(),
            Self::Arguments { auxiliary, .. } => {
                auxiliary.iter().map(|(name, value)| format!("{name} = {value}")).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.label(), self.text())
    }
}

impl Routine {
    fn text(&self) -> String {
        let reason = self.reason.as_ref().map(|reason| match reason.starts_with("thread") {
            true => format!("{reason} of thread {}", self.thread),
            false => reason.clone(),
        });
        format!("{}{} at {}{}", self.module, optional("!", &self.symbol), self.address, optional(", for ", &reason))
    }
}

impl Call {
    fn text(&self) -> String {
        format!("{}({}){}", self.name, self.arguments, optional(" = ", &self.result))
    }
}

fn remark_on(function: &str) -> Option<&'static str> {
    match function {
        "_beginthread" | "_beginthreadex" => Some("the C runtime wraps the thread, and frees its data when it ends"),
        "CreateThread" => Some("straight from the system; a C runtime makes its per-thread data on first use"),
        _ => None,
    }
}

fn optional(prefix: &str, value: &Option<impl fmt::Display>) -> String {
    value.as_ref().map_or_else(String::new, |value| format!("{prefix}{value}"))
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// To about three digits.
pub(super) fn size(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    let amount = bytes as f64 / 1024f64.powi(power as i32);
    let digits = format!("{amount:.*}", usize::from(amount < 100.0));
    format!("{} {}", digits.trim_end_matches(".0"), UNITS[power as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_use_the_largest_unit() {
        let expected = ["0 B", "1000 B", "1.5 KiB", "2 MiB", "16 EiB"];
        assert_eq!([0, 1000, 1536, 2 << 20, u64::MAX].map(size), expected);
    }

    #[test]
    fn guest_text_cannot_drive_the_terminal() {
        let record = Record::ImportsDeferred { module: "a\x1b[2J\n".into(), count: 1 };
        assert!(!record.to_string().contains(char::is_control));
    }
}
