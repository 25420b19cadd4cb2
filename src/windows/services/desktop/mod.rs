//! user32 in a session without a display. There is no input, and a message box goes to stderr. Windows that are never
//! shown do work, with their messages and timers, because console programs build event loops on them.

mod clipboard;
mod keyboard;
mod messages;
mod queue;
mod windows;

pub use clipboard::CLIPBOARD;
pub use keyboard::KEYBOARD;
pub use messages::MESSAGES;
pub use windows::WINDOWS;

use super::{USER32, declined};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::{from_wide, wide};
use crate::windows::{Thread, io};

const COMCTL32: &[&str] = &["comctl32"];

pub const CONTROLS: Family = exports! { stdcall in COMCTL32:
    InitCommonControls = prepare_controls, partial("registers no classes");
    InitCommonControlsEx = prepare_some_controls, partial("registers no classes");
};

pub const FAMILY: Family = exports! { stdcall in USER32:
    MessageBoxA / MessageBoxW = message_box, partial("prints to stderr, and answers with the default button");
    MessageBoxExA / MessageBoxExW = message_box_in_language, partial("as MessageBox");
    MessageBeep = beep, partial("makes no sound");
    LoadCursorA | LoadCursorW | LoadIconA | LoadIconW = stock_picture, partial("the system's own only, as handles with no picture");
    SetProcessDPIAware = prepare_scaling;
    EnumWindows = enumerate_windows, partial("lists none");
    GetActiveWindow = no_window;
    GetCapture = no_window;
    GetClipboardOwner = no_window;
    GetClipboardViewer = no_window;
    GetDesktopWindow = no_window, partial("there is none");
    GetFocus = no_window;
    GetForegroundWindow = no_window;
    GetOpenClipboardWindow = no_window;
    GetCaretPos = origin;
    GetCursorPos = origin;
    GetInputState = no_input;
    GetMessagePos = no_input;
    GetMessageTime = no_input;
    GetAsyncKeyState = key_state;
    GetKeyState = key_state;
    GetDC = device_context, partial("there is none");
    GetWindowRect | GetClientRect = extent, partial("every window is empty");
    SystemParametersInfoA | SystemParametersInfoW = desktop_setting, partial("always fails");
    GetShellWindow = no_window;
    GetSystemMetrics = system_metric, partial("all are 0, as with no display");
    GetProcessWindowStation = window_station;
    GetUserObjectInformationA / GetUserObjectInformationW = object_information, partial("the name and flags only");
    AllowSetForegroundWindow = allow_foreground;
    WaitForInputIdle = wait_for_input_idle;
};

const STANDARD_ERROR: usize = 2;
const NO_INTERACTIVE_STATION: Error = Error(1459);
const WINDOW_STATION: Word = Word(0x57a0);
const WINDOW_STATION_NAME: &str = "WinSta0";

/// The answers that each `MB_*` set of buttons offers: `IDOK` is 1, `IDCANCEL` 2, and so on.
const BUTTONS: [&[u32]; 7] = [&[1], &[1, 2], &[3, 4, 5], &[6, 7, 2], &[6, 7], &[4, 2], &[2, 10, 11]];

fn message_box<C: Char>(thread: &mut Thread, _owner: Word, text: Str<C>, caption: Str<C>, style: u32) -> Result<u32> {
    let buttons = BUTTONS.get(style as usize & 0xf).ok_or(Error::INVALID_PARAMETER)?;
    let string = |text: Str<C>, default: &str| if text.is_null() { Ok(default.into()) } else { text.string(thread) };
    let line = format!("[{}] {}\n", string(caption, "Error")?, string(text, "")?);
    // A program without a standard error still gets its answer.
    if let Ok(file) = io::file(&thread.process, io::standard_handle(&thread.process, STANDARD_ERROR)?) {
        if file.is_console() {
            file.write_console(thread, &wide(&line))
        } else {
            file.write(thread, line.as_bytes()).map(drop)
        }?;
    }
    Ok(*buttons.get(style as usize >> 8 & 3).unwrap_or(&buttons[0]))
}

fn message_box_in_language<C: Char>(
    thread: &mut Thread,
    owner: Word,
    text: Str<C>,
    caption: Str<C>,
    style: u32,
    _: u16,
) -> Result<u32> {
    message_box(thread, owner, text, caption, style)
}

fn beep(_: &mut Thread, _sound: u32) -> Result<Success> {
    Ok(Success)
}

declined! {
    device_context(Word) -> Word = Error::INVALID_WINDOW_HANDLE;
    desktop_setting(u32, u32, Ptr, u32) -> Success = NO_INTERACTIVE_STATION;
}

fn extent(thread: &mut Thread, window: Word, rectangle: Ptr<[i32; 4]>) -> Result<Success> {
    windows::window(thread, window)?;
    rectangle.write(thread.memory(), [0; 4])?;
    Ok(Success)
}

fn prepare_controls(_: &mut Thread) -> Result<()> {
    Ok(())
}

fn prepare_some_controls(_: &mut Thread, which: Ptr) -> Result<bool> {
    Ok(!which.is_null())
}

/// There is nothing to scale.
fn prepare_scaling(_: &mut Thread) -> Result<Success> {
    Ok(Success)
}

fn stock_picture(_: &mut Thread, module: Word, id: Word) -> Result<Word> {
    const STOCK_IDS: std::ops::Range<u64> = 32512..32673;
    Ok((module.0 == 0 && STOCK_IDS.contains(&id.0)).then_some(id).ok_or(Error::RESOURCE_NAME_NOT_FOUND)?)
}

fn enumerate_windows(_: &mut Thread, _callback: Ptr, _argument: Word) -> Result<Success> {
    Ok(Success)
}

fn no_window(_: &mut Thread) -> Result<Word> {
    Ok(Word(0))
}

fn origin(thread: &mut Thread, point: Ptr<[i32; 2]>) -> Result<Success> {
    point.write(thread.memory(), [0, 0])?;
    Ok(Success)
}

fn no_input(_: &mut Thread) -> Result<u32> {
    Ok(0)
}

fn key_state(_: &mut Thread, _key: i32) -> Result<i16> {
    Ok(0)
}

fn system_metric(_: &mut Thread, _index: i32) -> Result<i32> {
    Ok(0)
}

fn window_station(_: &mut Thread) -> Result<Word> {
    Ok(WINDOW_STATION)
}

/// Libraries ask this to learn whether they may show a message box.
fn object_information<C: Char>(
    thread: &mut Thread,
    object: Word,
    index: u32,
    buffer: Ptr,
    size: u32,
    needed: Ptr<u32>,
) -> Result<Success> {
    use zerocopy::IntoBytes;
    const FLAGS: u32 = 1;
    const NAME: u32 = 2;
    const IS_VISIBLE: u32 = 1;
    let bytes = match index {
        _ if object != WINDOW_STATION => return Err(Error::INVALID_HANDLE.into()),
        FLAGS => [0, 0, IS_VISIBLE].as_bytes().to_vec(),
        NAME => from_wide::<C>(&thread.process, &wide(&format!("{WINDOW_STATION_NAME}\0"))).as_bytes().to_vec(),
        _ => return Err(Error::INVALID_PARAMETER.into()),
    };
    needed.write_optional(thread.memory(), bytes.len() as u32)?;
    if bytes.len() > size as usize {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    thread.memory().write_bytes(buffer.address(), &bytes)?;
    Ok(Success)
}

/// Only the foreground process may pass the right on.
fn allow_foreground(_: &mut Thread, _process: u32) -> Result<Success> {
    Err(Error::ACCESS_DENIED.into())
}

/// Returns at once, as it does for any process without a message loop.
fn wait_for_input_idle(_: &mut Thread, _process: Word, _milliseconds: u32) -> Result<u32> {
    Ok(0)
}
