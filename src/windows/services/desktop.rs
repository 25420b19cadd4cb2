//! user32 in a session without a desktop: there are no windows and no input, and a message box goes to stderr.

use super::USER32;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Failure, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::{from_wide, wide};
use crate::windows::{Thread, io};

pub const FAMILY: Family = exports! { stdcall in USER32:
    MessageBoxA / MessageBoxW = message_box, partial("prints to stderr, and answers with the default button");
    MessageBoxExA / MessageBoxExW = message_box_in_language, partial("as MessageBox");
    MessageBeep = beep, partial("makes no sound");
    CreateWindowExA / CreateWindowExW = create_window, partial("a visible window is unsupported, and any other fails");
    RegisterClassA / RegisterClassW = register_class, partial("always fails");
    RegisterClassExA / RegisterClassExW = register_class, partial("always fails");
    DestroyWindow = destroy_window;
    IsWindow = is_window;
    FindWindowA / FindWindowW = find_window;
    EnumWindows = enumerate_windows;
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
    GetSystemMetrics = system_metric, partial("all are 0, as with no display");
    GetProcessWindowStation = window_station;
    GetUserObjectInformationA / GetUserObjectInformationW = object_information, partial("the name and flags only");
    AllowSetForegroundWindow = allow_foreground;
    WaitForInputIdle = wait_for_input_idle;
    PostMessageA / PostMessageW = post_message, partial("only to the calling thread");
    PeekMessageA / PeekMessageW = peek_message, partial("does not filter");
    GetMessageA / GetMessageW = get_message, partial("does not filter, and cannot wait");
    PostQuitMessage = post_quit;
};

const STANDARD_ERROR: usize = 2;
const WS_VISIBLE: u32 = 0x1000_0000;
const WM_QUIT: u32 = 0x12;
const PM_REMOVE: u32 = 1;
/// As on Windows.
const MAX_POSTED: usize = 10_000;
const WINDOW_STATION: Word = Word(0x57a0);
const WINDOW_STATION_NAME: &str = "WinSta0";
const REQUIRES_INTERACTIVE_WINDOW_STATION: Error = Error(1459);

/// The answers that each `MB_*` set of buttons offers: `IDOK` is 1, `IDCANCEL` 2, and so on.
const BUTTONS: [&[u32]; 7] = [&[1], &[1, 2], &[3, 4, 5], &[6, 7, 2], &[6, 7], &[4, 2], &[2, 10, 11]];

crate::guest_struct! {
    struct Message {
        window: Word,
        number: u32,
        parameters: [Word; 2],
        time: u32,
        point: [i32; 2],
    }
}

#[derive(Default)]
struct Queue(std::collections::VecDeque<Message>);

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

#[expect(clippy::too_many_arguments, reason = "Windows defines the signature")]
fn create_window<C: Char>(
    _: &mut Thread,
    _extended_style: u32,
    _class: Ptr,
    _title: Str<C>,
    style: u32,
    _x: i32,
    _y: i32,
    _width: i32,
    _height: i32,
    _parent: Word,
    _menu: Word,
    _instance: Word,
    _argument: Word,
) -> Result<Word> {
    if style & WS_VISIBLE != 0 {
        return Err(Failure::unsupported("the program creates a window, and premain draws none"));
    }
    Err(REQUIRES_INTERACTIVE_WINDOW_STATION.into())
}

fn register_class<C: Char>(_: &mut Thread, _class: Ptr<C>) -> Result<u16> {
    Err(REQUIRES_INTERACTIVE_WINDOW_STATION.into())
}

fn destroy_window(_: &mut Thread, _window: Word) -> Result<Success> {
    Err(Error::INVALID_WINDOW_HANDLE.into())
}

fn is_window(_: &mut Thread, _window: Word) -> Result<bool> {
    Ok(false)
}

fn find_window<C: Char>(thread: &mut Thread, _class: Ptr, _title: Str<C>) -> Result<Word> {
    no_window(thread)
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

fn post_message<C: Char>(
    thread: &mut Thread,
    window: Ptr<C>,
    number: u32,
    first: Word,
    second: Word,
) -> Result<Success> {
    let queue = &mut thread.state::<Queue>().0;
    if !window.is_null() {
        return Err(Error::INVALID_WINDOW_HANDLE.into());
    }
    if queue.len() >= MAX_POSTED {
        return Err(Error::NOT_ENOUGH_QUOTA.into());
    }
    queue.push_back(Message { number, parameters: [first, second], ..Message::default() });
    Ok(Success)
}

fn post_quit(thread: &mut Thread, code: u32) -> Result<()> {
    post_message::<u16>(thread, Ptr::NULL, WM_QUIT, Word(code.into()), Word(0)).map(drop)
}

fn peek_message<C: Char>(
    thread: &mut Thread,
    result: Ptr<Message>,
    _window: Ptr<C>,
    _first: u32,
    _last: u32,
    flags: u32,
) -> Result<bool> {
    let queue = &mut thread.state::<Queue>().0;
    let message = if flags & PM_REMOVE != 0 { queue.pop_front() } else { queue.front().cloned() };
    Ok(message.map(|message| result.write(thread.memory(), message)).transpose()?.is_some())
}

fn get_message<C: Char>(
    thread: &mut Thread,
    result: Ptr<Message>,
    window: Ptr<C>,
    first: u32,
    last: u32,
) -> Result<bool> {
    if !peek_message(thread, result, window, first, last, PM_REMOVE)? {
        return Err(Failure::unsupported("the program waits for window messages, and premain has no windows"));
    }
    Ok(result.read(thread.memory())?.number != WM_QUIT)
}
