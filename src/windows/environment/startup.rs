//! The command line and `STARTUPINFO`.

use std::sync::OnceLock;

use super::parameters;
use crate::guest_struct;
use crate::loader::pe::layout::ProcessParameters;
use crate::memory::{Ptr, Value};
use crate::windows::api::{Char, Family, KERNEL32, Result, exports};
use crate::windows::object::Handle;
use crate::windows::text::from_wide;
use crate::windows::{Process, Thread, heap};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetCommandLineA / GetCommandLineW = get_command_line;
    GetStartupInfoA = get_startup_info, partial("the desktop and title are null");
    GetStartupInfoW = get_startup_info, partial("the desktop and title are null");
};

guest_struct! {
    /// The A and W forms differ only in what the strings hold.
    pub struct StartupInfo {
        pub length: u32,
        pub reserved: Ptr,
        pub desktop: Ptr,
        pub title: Ptr,
        /// Position, size, console size and colour.
        pub window: [u32; 7],
        pub flags: u32,
        pub show_window: u16,
        /// The C runtime passes its open files here.
        pub runtime_data_size: u16,
        pub runtime_data: Ptr,
        pub standard_handles: [Handle; 3],
    }
}

#[derive(Default)]
struct Startup {
    narrow_command_line: OnceLock<u64>,
    from_parent: OnceLock<StartupInfo>,
}

/// Keeps the window fields, flags and handles that a parent passed.
pub fn set_startup_info(process: &Process, info: StartupInfo) {
    let _ = process.state::<Startup>().from_parent.set(info);
}

pub fn command_line(process: &Process) -> Result<Vec<u16>> {
    let memory = &process.machine.memory;
    Ok(ProcessParameters::command_line(parameters(process)?, memory.width()).read(memory)?.text(memory)?)
}

/// The address of the command line in the ANSI code page.
pub fn narrow_command_line(process: &Process) -> Result<u64> {
    let slot = &process.state::<Startup>().narrow_command_line;
    if let Some(&address) = slot.get() {
        return Ok(address);
    }
    let address = heap::allocate_bytes(process, &[from_wide(process, &command_line(process)?), vec![0]].concat())?;
    Ok(*slot.get_or_init(|| address))
}

fn get_command_line<C: Char>(thread: &mut Thread) -> Result<Ptr<C>> {
    if !C::WIDE {
        return narrow_command_line(&thread.process).map(Ptr::new);
    }
    Ok(ProcessParameters::command_line(parameters(&thread.process)?, thread.width())
        .read(thread.memory())?
        .buffer
        .cast())
}

fn get_startup_info(thread: &mut Thread, info: Ptr<StartupInfo>) -> Result<()> {
    let (memory, width) = (thread.memory(), thread.width());
    let runtime_data = ProcessParameters::runtime_data(parameters(&thread.process)?, width).read(memory)?;
    let alone = || StartupInfo { standard_handles: [Handle::INVALID; 3], ..Default::default() };
    let value = StartupInfo {
        length: StartupInfo::size(width) as u32,
        reserved: Ptr::NULL,
        desktop: Ptr::NULL,
        title: Ptr::NULL,
        runtime_data_size: runtime_data.length,
        runtime_data: runtime_data.buffer.cast(),
        ..thread.process.state::<Startup>().from_parent.get().cloned().unwrap_or_else(alone)
    };
    Ok(info.write(memory, value)?)
}

/// The command line that the C runtime splits into these arguments.
pub fn join_arguments(arguments: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    arguments.into_iter().map(|argument| quote(argument.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Backslashes are literal, except that those before a quote are doubled.
fn quote(argument: &str) -> String {
    let enclosed = argument.is_empty() || argument.contains([' ', '\t', '\n']);
    let double_trailing_backslashes = |text: &mut String| {
        let count = text.len() - text.trim_end_matches('\\').len();
        text.extend(std::iter::repeat_n('\\', count));
    };
    let mut text = String::new();
    for character in argument.chars() {
        if character == '"' {
            double_trailing_backslashes(&mut text);
            text.push('\\');
        }
        text.push(character);
    }
    if !enclosed {
        return text;
    }
    double_trailing_backslashes(&mut text);
    format!("\"{text}\"")
}

#[cfg(test)]
mod tests {
    #[test]
    fn arguments_are_quoted_only_where_they_must_be() {
        let line = super::join_arguments([r"a\b", "", r"c d\", r#"e\"f"#]);
        assert_eq!(line, r#"a\b "" "c d\\" e\\\"f"#);
    }
}
