//! Standard handles, and the console's modes, code pages and input.

use std::sync::Arc;

use rustix::termios::{QueueSelector, tcflush};
use zerocopy::IntoBytes;

use super::keys::InputRecord;
use super::{Console, ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT, Side};
use crate::memory::Ptr;
use crate::windows::api::{Char, Family, KERNEL32, Or, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::context::shared;
use crate::windows::io::file::Device;
use crate::windows::io::{disk, file, set_standard_handle, standard_handle};
use crate::windows::object::Handle;
use crate::windows::text::CodePage;
use crate::windows::{Thread, text};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetStdHandle = get_std_handle;
    SetStdHandle = set_std_handle;
    GetConsoleMode = get_console_mode;
    SetConsoleMode = set_console_mode;
    GetConsoleCP = get_code_page<INPUT>;
    GetConsoleOutputCP = get_code_page<OUTPUT>;
    SetConsoleCP = set_code_page<INPUT>;
    SetConsoleOutputCP = set_code_page<OUTPUT>;
    WriteConsoleA / WriteConsoleW = write_console;
    ReadConsoleA / ReadConsoleW = read_console;
    ReadConsoleInputA / ReadConsoleInputW = read_input<true>, partial("only key events");
    PeekConsoleInputA / PeekConsoleInputW = read_input<false>, partial("only key events");
    WriteConsoleInputA / WriteConsoleInputW = write_input;
    GetNumberOfConsoleInputEvents = count_input;
    FlushConsoleInputBuffer = flush_input;
    GetConsoleWindow = get_console_window;
    GetConsoleProcessList = get_process_list, partial("lists only the caller and the shell");
    AllocConsole = allocate_console, partial("a process always has the one console already");
    AttachConsole = attach_console, partial("a process always has the one console already");
    FreeConsole = free_console, partial("the process keeps its console");
};

const INPUT: usize = Side::Input as usize;
const OUTPUT: usize = Side::Output as usize;
/// Bounds what a program can make the emulator hold.
const MOST_EVENTS: usize = 1 << 20;

/// 0 to 2 for `STD_INPUT_HANDLE`, `STD_OUTPUT_HANDLE` and `STD_ERROR_HANDLE`.
pub fn standard_index(number: u32) -> Option<usize> {
    const STD_INPUT_HANDLE: u32 = -10i32 as u32;
    Some(STD_INPUT_HANDLE.wrapping_sub(number) as usize).filter(|&index| index < 3)
}

fn get_std_handle(thread: &mut Thread, number: u32) -> Result<Or<Handle, -1>> {
    standard_handle(&thread.process, standard_index(number).ok_or(Error::INVALID_HANDLE)?).map(Or)
}

fn set_std_handle(thread: &mut Thread, number: u32, handle: Handle) -> Result<Success> {
    set_standard_handle(&thread.process, standard_index(number).ok_or(Error::INVALID_HANDLE)?, handle).map(|()| Success)
}

fn either_side(thread: &Thread, handle: Handle) -> Result<(Arc<Console>, Side)> {
    match &file(&thread.process, handle)?.device {
        Device::Console(console, side) => Ok((console.clone(), *side)),
        _ => Err(Error::INVALID_HANDLE.into()),
    }
}

pub(super) fn console(thread: &Thread, handle: Handle, wanted: Side) -> Result<Arc<Console>> {
    let (console, side) = either_side(thread, handle)?;
    if side == wanted { Ok(console) } else { Err(Error::INVALID_HANDLE.into()) }
}

fn get_console_mode(thread: &mut Thread, handle: Handle, mode: Ptr<u32>) -> Result<Success> {
    let (console, side) = either_side(thread, handle)?;
    mode.write(thread.memory(), console.state.lock().modes[side as usize])?;
    Ok(Success)
}

fn set_console_mode(thread: &mut Thread, handle: Handle, mode: u32) -> Result<Success> {
    const KNOWN_MODES: [u32; 2] = [0x3ff, 0x1f];
    let (console, side) = either_side(thread, handle)?;
    let echo_without_lines = side == Side::Input && mode & (ENABLE_ECHO_INPUT | ENABLE_LINE_INPUT) == ENABLE_ECHO_INPUT;
    if echo_without_lines || mode & !KNOWN_MODES[side as usize] != 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let mut state = console.state.lock();
    state.modes[side as usize] = mode;
    if side == Side::Input {
        console.configure(&mut state, mode);
    }
    Ok(Success)
}

fn get_code_page<const SIDE: usize>(thread: &mut Thread) -> Result<u32> {
    Ok(shared(&thread.process).console.state.lock().code_pages[SIDE].number())
}

fn set_code_page<const SIDE: usize>(thread: &mut Thread, number: u32) -> Result<Success> {
    shared(&thread.process).console.state.lock().code_pages[SIDE] =
        CodePage::from_number(number).ok_or(Error::INVALID_PARAMETER)?;
    Ok(Success)
}

fn write_console<C: Char>(
    thread: &mut Thread,
    handle: Handle,
    text: Ptr<C>,
    count: u32,
    written: Ptr<u32>,
    _reserved: Ptr,
) -> Result<Success> {
    written.write_optional(thread.memory(), 0)?;
    let (console, address) = (console(thread, handle, Side::Output)?, text.address());
    if C::WIDE {
        console.write_text(thread, &thread.memory().read_vec(address, count.into())?)?;
    } else {
        console.write_bytes(thread, &thread.memory().read_vec(address, count.into())?)?;
    }
    written.write_optional(thread.memory(), count)?;
    Ok(Success)
}

/// At the end of the terminal's input, the wide form returns the Ctrl+Z that a Windows user would have typed.
fn read_console<C: Char>(
    thread: &mut Thread,
    handle: Handle,
    buffer: Ptr<C>,
    capacity: u32,
    count: Ptr<u32>,
    _control: Ptr,
) -> Result<Success> {
    let (console, capacity) = (console(thread, handle, Side::Input)?, MOST_EVENTS.min(capacity as usize));
    let bytes = if C::WIDE {
        let mut units = console.read_text(thread, capacity)?;
        if units.is_empty() {
            units.extend(text::wide("\x1a\r\n").into_iter().take(capacity));
        }
        units.as_bytes().to_vec()
    } else {
        let mut bytes = vec![0; capacity];
        let count = console.read_bytes(thread, &mut bytes)?;
        bytes[..count].to_vec()
    };
    thread.memory().write_bytes(buffer.address(), &bytes)?;
    count.write(thread.memory(), (bytes.len() / size_of::<C>()) as u32)?;
    Ok(Success)
}

fn read_input<C: Char, const REMOVE: bool>(
    thread: &mut Thread,
    handle: Handle,
    records: Ptr<InputRecord>,
    capacity: u32,
    count: Ptr<u32>,
) -> Result<Success> {
    let console = console(thread, handle, Side::Input)?;
    if !console.receive(thread, true, REMOVE && capacity > 0)? {
        return Err(Error::BROKEN_PIPE.into());
    }
    let mut state = console.state.lock();
    let taken = state.events.len().min(capacity as usize);
    for (index, mut event) in state.events.iter().take(taken).cloned().enumerate() {
        if !C::WIDE && event.is_key() {
            event.unit = state.code_pages[INPUT].encode(&[event.unit]).first().copied().unwrap_or_default().into();
        }
        records.at(index as u64, thread.width()).write(thread.memory(), event)?;
    }
    state.events.drain(..if REMOVE { taken } else { 0 });
    count.write(thread.memory(), taken as u32)?;
    Ok(Success)
}

fn write_input<C: Char>(
    thread: &mut Thread,
    handle: Handle,
    records: Ptr<InputRecord>,
    count: u32,
    written: Ptr<u32>,
) -> Result<Success> {
    let console = console(thread, handle, Side::Input)?;
    let mut state = console.state.lock();
    let count = MOST_EVENTS.saturating_sub(state.events.len()).min(count as usize);
    for index in 0..count {
        let mut event = records.at(index as u64, thread.width()).read(thread.memory())?;
        if !C::WIDE && event.is_key() {
            event.unit = state.code_pages[INPUT].decode(&[event.unit as u8]).first().copied().unwrap_or_default();
        }
        state.events.push_back(event);
    }
    written.write(thread.memory(), count as u32)?;
    Ok(Success)
}

/// Drops the events before the next key press, and returns that.
fn next_press(thread: &mut Thread, wait: bool) -> Result<Option<InputRecord>> {
    let console = shared(&thread.process).console.clone();
    while console.receive(thread, true, wait)? {
        let mut state = console.state.lock();
        while state.events.pop_front_if(|event| !event.is_press()).is_some() {}
        let press = if wait { state.events.pop_front() } else { state.events.front().cloned() };
        if press.is_some() || !wait {
            return Ok(press);
        }
    }
    Err(Error::BROKEN_PIPE.into())
}

/// Waits for a key, without echo. Returns its character, which is 0 for the likes of an arrow, and its scan code.
pub fn read_key(thread: &mut Thread) -> Result<(u16, u16)> {
    Ok(next_press(thread, true)?.map_or((0, 0), |press| (press.unit, press.scan_code)))
}

pub fn key_waiting(thread: &mut Thread) -> Result<bool> {
    Ok(next_press(thread, false)?.is_some())
}

fn count_input(thread: &mut Thread, handle: Handle, count: Ptr<u32>) -> Result<Success> {
    let console = console(thread, handle, Side::Input)?;
    console.receive(thread, true, false)?;
    count.write(thread.memory(), console.state.lock().events.len() as u32)?;
    Ok(Success)
}

fn flush_input(thread: &mut Thread, handle: Handle) -> Result<Success> {
    let console = console(thread, handle, Side::Input)?;
    tcflush(&console.stream(Side::Input)?.fd, QueueSelector::IFlush).map_err(disk::status)?;
    console.state.lock().events.clear();
    Ok(Success)
}

/// A terminal is not a window.
fn get_console_window(_: &mut Thread) -> Result<Ptr> {
    Ok(Ptr::NULL)
}

/// The shell that the terminal belongs to counts too, which tells a program that its output will stay visible.
fn get_process_list(thread: &mut Thread, ids: Ptr<[u32; 2]>, capacity: u32) -> Result<u32> {
    const SHELL_ID: u32 = 8;
    if capacity == 0 {
        return Err(Error::INVALID_PARAMETER.into());
    }
    if capacity >= 2 {
        ids.write(thread.memory(), [thread.process.id, SHELL_ID])?;
    }
    Ok(2)
}

fn allocate_console(_: &mut Thread) -> Result<Success> {
    Err(Error::ACCESS_DENIED.into())
}

fn attach_console(thread: &mut Thread, _process_id: u32) -> Result<Success> {
    allocate_console(thread)
}

fn free_console(_: &mut Thread) -> Result<Success> {
    Ok(Success)
}
