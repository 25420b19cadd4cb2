//! The console's cursor, colours and title, as escape sequences.
//!
//! The screen's contents are not kept, and the cursor's row at the start is unknown. So the cursor is followed through
//! what is written, starting from the top, and is only ever moved relative to where it is.

use super::functions::console;
use super::{Console, Side};
use crate::guest_struct;
use crate::memory::{Ptr, Value};
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::context::shared;
use crate::windows::object::Handle;
use crate::windows::text::Buffer;
use crate::windows::{Thread, text};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetConsoleScreenBufferInfo = get_buffer_info;
    GetConsoleScreenBufferInfoEx = get_buffer_info_ex;
    GetLargestConsoleWindowSize = get_largest_size;
    SetConsoleTextAttribute = set_text_attribute;
    SetConsoleCursorPosition = set_cursor_position;
    GetConsoleCursorInfo = get_cursor_info;
    SetConsoleCursorInfo = set_cursor_info;
    FillConsoleOutputCharacterA / FillConsoleOutputCharacterW = fill_characters;
    FillConsoleOutputAttribute = fill_attribute, partial("does not recolour what is on the screen");
    WriteConsoleOutputCharacterA / WriteConsoleOutputCharacterW = write_characters;
    WriteConsoleOutputA / WriteConsoleOutputW = write_cells;
    ScrollConsoleScreenBufferA = scroll, partial("only scrolls the whole screen away, as clearing it does");
    ScrollConsoleScreenBufferW = scroll, partial("only scrolls the whole screen away, as clearing it does");
    SetConsoleScreenBufferSize = set_buffer_size, partial("fails for any size but the terminal's");
    SetConsoleWindowInfo = set_window, partial("fails for any part but the whole terminal");
    GetCurrentConsoleFont | GetCurrentConsoleFontEx | SetCurrentConsoleFontEx = font, partial("fails: the font is the terminal's");
    GetConsoleTitleA / GetConsoleTitleW = get_title;
    SetConsoleTitleA / SetConsoleTitleW = set_title;
};

/// Grey on black, which stands for the terminal's own colours.
const DEFAULT_ATTRIBUTE: u16 = 0x07;
const DEFAULT_SIZE: Point = [80, 25];
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";

/// A column and a row.
type Point = [i16; 2];

/// A `COORD` as an argument.
fn point(packed: u32) -> Point {
    [packed as i16, (packed >> 16) as i16]
}

pub(super) struct Screen {
    cursor: Point,
    attribute: u16,
    cursor_info: CursorInfo,
    title: Vec<u16>,
}

impl Default for Screen {
    fn default() -> Self {
        Self {
            cursor: [0, 0],
            attribute: DEFAULT_ATTRIBUTE,
            cursor_info: CursorInfo { size: 25, visible: 1 },
            title: Vec::new(),
        }
    }
}

impl Screen {
    /// Moves the cursor as writing `text` does. Escape sequences take no room.
    pub fn follow(&mut self, text: &str, [width, height]: Point) {
        const TAB: i16 = 8;
        let ([column, row], mut characters) = (&mut self.cursor, text.chars());
        while let Some(character) = characters.next() {
            match character {
                '\x1b' if characters.next() == Some('[') => drop(characters.find(|it| ('@'..='~').contains(it))),
                '\r' => *column = 0,
                '\n' => *column = width,
                '\x08' => *column = (*column - 1).max(0),
                '\t' => *column = (*column / TAB * TAB).saturating_add(TAB),
                _ => *column = column.saturating_add((!character.is_control()).into()),
            }
            if *column >= width {
                (*column, *row) = (0, row.saturating_add(1).min(height - 1));
            }
        }
    }

    fn movement(&self, [column, row]: Point) -> String {
        match i32::from(row) - i32::from(self.cursor[1]) {
            0 => format!("\x1b[{}G", column + 1),
            up @ ..0 => format!("\x1b[{}A\x1b[{}G", -up, column + 1),
            down => format!("\x1b[{down}B\x1b[{}G", column + 1),
        }
    }
}

/// Windows has blue in the lowest bit, and terminals red.
fn colours(attribute: u16) -> String {
    const BRIGHT: u16 = 0x8;
    const REVERSE: u16 = 0x4000;
    const UNDERSCORE: u16 = 0x8000;
    let mut sequence = String::from("\x1b[0");
    for (colour, default, base) in [(attribute & 0xf, DEFAULT_ATTRIBUTE, 30), (attribute >> 4 & 0xf, 0, 40)] {
        let number =
            base + (colour & 1) * 4 + (colour & 2) + (colour >> 2 & 1) + if colour & BRIGHT != 0 { 60 } else { 0 };
        if colour != default {
            sequence += &format!(";{number}");
        }
    }
    sequence
        .extend([(REVERSE, ";7"), (UNDERSCORE, ";4")].into_iter().filter(|it| attribute & it.0 != 0).map(|it| it.1));
    sequence + "m"
}

fn printable(units: &[u16]) -> String {
    String::from_utf16_lossy(units).replace(char::is_control, " ")
}

impl Console {
    pub(super) fn size(&self) -> Point {
        let size = self.stream(Side::Output).ok().and_then(|stream| rustix::termios::tcgetwinsize(&stream.fd).ok());
        size.map(|size| [size.ws_col as i16, size.ws_row as i16])
            .filter(|size| size[0] > 0 && size[1] > 0)
            .unwrap_or(DEFAULT_SIZE)
    }

    fn check(&self, point: Point) -> Result<Point> {
        let inside = point.into_iter().zip(self.size()).all(|(at, size)| (0..size).contains(&at));
        if inside { Ok(point) } else { Err(Error::INVALID_PARAMETER.into()) }
    }

    /// Writes somewhere without moving the cursor.
    fn draw(&self, thread: &mut Thread, at: Point, text: &str) -> Result<()> {
        let movement = self.state.lock().screen.movement(self.check(at)?);
        self.send(thread, &[SAVE_CURSOR, &movement, text, RESTORE_CURSOR].concat())
    }

    /// How many of `count` cells from `at` are on the screen.
    fn cells(&self, at: Point, count: u32) -> Result<u32> {
        let ([column, row], [width, height]) = (self.check(at)?.map(|it| it as u32), self.size().map(|it| it as u32));
        Ok(count.min((height.saturating_sub(row) * width).saturating_sub(column)))
    }

    fn buffer_info(&self) -> BufferInfo {
        let (size, screen) = (self.size(), &self.state.lock().screen);
        BufferInfo {
            size,
            cursor: screen.cursor,
            attribute: screen.attribute,
            window: [[0, 0], size.map(|it| it - 1)],
            largest: size,
        }
    }
}

guest_struct! {
    struct BufferInfo {
        size: Point,
        cursor: Point,
        attribute: u16,
        window: [Point; 2],
        largest: Point,
    }

    struct BufferInfoEx {
        length: u32,
        info: BufferInfo,
        popup_attribute: u16,
        full_screen: u32,
        palette: [u32; 16],
    }

    struct CursorInfo {
        size: u32,
        visible: u32,
    }

    /// `CHAR_INFO`.
    struct Cell {
        unit: u16,
        attribute: u16,
    }
}

fn get_buffer_info(thread: &mut Thread, handle: Handle, out: Ptr<BufferInfo>) -> Result<Success> {
    out.write(thread.memory(), console(thread, handle, Side::Output)?.buffer_info())?;
    Ok(Success)
}

fn get_buffer_info_ex(thread: &mut Thread, handle: Handle, out: Ptr<BufferInfoEx>) -> Result<Success> {
    let info = console(thread, handle, Side::Output)?.buffer_info();
    let palette = std::array::from_fn(|index| {
        let (level, bit) = (if index >= 8 { 0xff } else { 0x80 }, |bit: usize| (index >> bit & 1) as u32);
        level * (bit(2) | bit(1) << 8 | bit(0) << 16)
    });
    let length = BufferInfoEx::size(thread.width()) as u32;
    out.write(
        thread.memory(),
        BufferInfoEx { length, info, popup_attribute: DEFAULT_ATTRIBUTE, full_screen: 0, palette },
    )?;
    Ok(Success)
}

fn get_largest_size(thread: &mut Thread, handle: Handle) -> Result<u32> {
    let [width, height] = console(thread, handle, Side::Output)?.size();
    Ok((height as u32) << 16 | width as u32)
}

fn set_text_attribute(thread: &mut Thread, handle: Handle, attribute: u16) -> Result<Success> {
    let console = console(thread, handle, Side::Output)?;
    console.state.lock().screen.attribute = attribute;
    console.send(thread, &colours(attribute)).map(|()| Success)
}

fn set_cursor_position(thread: &mut Thread, handle: Handle, to: u32) -> Result<Success> {
    let console = console(thread, handle, Side::Output)?;
    let (to, mut state) = (console.check(point(to))?, console.state.lock());
    let movement = state.screen.movement(to);
    state.screen.cursor = to;
    drop(state);
    console.send(thread, &movement).map(|()| Success)
}

fn get_cursor_info(thread: &mut Thread, handle: Handle, out: Ptr<CursorInfo>) -> Result<Success> {
    out.write(thread.memory(), console(thread, handle, Side::Output)?.state.lock().screen.cursor_info.clone())?;
    Ok(Success)
}

fn set_cursor_info(thread: &mut Thread, handle: Handle, info: Ptr<CursorInfo>) -> Result<Success> {
    let (console, info) = (console(thread, handle, Side::Output)?, info.read(thread.memory())?);
    console.send(thread, if info.visible != 0 { "\x1b[?25h" } else { "\x1b[?25l" })?;
    console.state.lock().screen.cursor_info = info;
    Ok(Success)
}

fn fill_characters<C: Char>(
    thread: &mut Thread,
    handle: Handle,
    character: C,
    count: u32,
    at: u32,
    written: Ptr<u32>,
) -> Result<Success> {
    let console = console(thread, handle, Side::Output)?;
    let count = console.cells(point(at), count)?;
    console.draw(
        thread,
        point(at),
        &printable(&text::to_wide(&thread.process, &[character])).repeat(count as usize),
    )?;
    written.write_optional(thread.memory(), count)?;
    Ok(Success)
}

fn fill_attribute(
    thread: &mut Thread,
    handle: Handle,
    _attribute: u16,
    count: u32,
    at: u32,
    written: Ptr<u32>,
) -> Result<Success> {
    written.write_optional(thread.memory(), console(thread, handle, Side::Output)?.cells(point(at), count)?)?;
    Ok(Success)
}

fn write_characters<C: Char>(
    thread: &mut Thread,
    handle: Handle,
    text: Ptr<C>,
    count: u32,
    at: u32,
    written: Ptr<u32>,
) -> Result<Success> {
    let console = console(thread, handle, Side::Output)?;
    let count = console.cells(point(at), count)?;
    let units = text::to_wide(&thread.process, &thread.memory().read_vec::<C>(text.address(), count.into())?);
    console.draw(thread, point(at), &printable(&units))?;
    written.write_optional(thread.memory(), count)?;
    Ok(Success)
}

fn write_cells<C: Char>(
    thread: &mut Thread,
    handle: Handle,
    cells: Ptr<Cell>,
    size: u32,
    from: u32,
    region: Ptr<[Point; 2]>,
) -> Result<Success> {
    let console = console(thread, handle, Side::Output)?;
    let ([start, end], size, from) = (region.read(thread.memory())?, point(size), point(from));
    let extent = |axis: usize| {
        let on_screen = i32::from(end[axis].min(console.size()[axis] - 1)) + 1 - i32::from(start[axis]);
        on_screen.min(i32::from(size[axis]) - i32::from(from[axis])).clamp(0, i16::MAX.into()) as i16
    };
    let (start, [columns, rows]) = (console.check(start)?, [0, 1].map(extent));
    for row in 0..rows {
        let (mut line, mut attribute) = (String::new(), None);
        for column in 0..columns {
            let index =
                (i64::from(from[1]) + i64::from(row)) * i64::from(size[0]) + i64::from(from[0]) + i64::from(column);
            let cell = cells.at(index as u64, thread.width()).read(thread.memory())?;
            if attribute.replace(cell.attribute) != Some(cell.attribute) {
                line += &colours(cell.attribute);
            }
            line += &printable(&text::to_wide(&thread.process, &[C::from_unit(cell.unit)]));
        }
        console.draw(thread, [start[0], start[1] + row], &line)?;
    }
    region.write(thread.memory(), [start, [start[0] + columns - 1, start[1] + rows - 1]])?;
    Ok(Success)
}

fn scroll(
    thread: &mut Thread,
    handle: Handle,
    region: Ptr<[Point; 2]>,
    _clip: Ptr,
    to: u32,
    _fill: Ptr,
) -> Result<Success> {
    const ERASE_SCREEN: &str = "\x1b[2J\x1b[H";
    let (console, [start, end]) = (console(thread, handle, Side::Output)?, region.read(thread.memory())?);
    let last_row = console.size()[1] - 1;
    if start != [0, 0] || end[1] < last_row || point(to)[1] >= -last_row {
        return Err(Error::CALL_NOT_IMPLEMENTED.into());
    }
    console.state.lock().screen.cursor = [0, 0];
    console.send(thread, ERASE_SCREEN).map(|()| Success)
}

fn set_buffer_size(thread: &mut Thread, handle: Handle, size: u32) -> Result<Success> {
    Ok((console(thread, handle, Side::Output)?.size() == point(size))
        .then_some(Success)
        .ok_or(Error::INVALID_PARAMETER)?)
}

fn set_window(thread: &mut Thread, handle: Handle, _absolute: bool, corners: Ptr<[Point; 2]>) -> Result<Success> {
    let whole = [[0, 0], console(thread, handle, Side::Output)?.size().map(|length| length - 1)];
    Ok((corners.read(thread.memory())? == whole).then_some(Success).ok_or(Error::INVALID_PARAMETER)?)
}

fn font(thread: &mut Thread, handle: Handle, _when_maximized: bool, _font: Ptr) -> Result<Success> {
    console(thread, handle, Side::Output).and(Err(Error::NOT_SUPPORTED.into()))
}

fn get_title<C: Char>(thread: &mut Thread, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let title = shared(&thread.process).console.state.lock().screen.title.clone();
    Buffer(buffer, capacity).write_truncated(thread, &title)?;
    Ok(title.len() as u32)
}

fn set_title<C: Char>(thread: &mut Thread, title: Str<C>) -> Result<Success> {
    let (console, title) = (shared(&thread.process).console.clone(), title.wide(thread)?);
    if console.has_side(Side::Output) {
        console.send(thread, &format!("\x1b]0;{}\x07", printable(&title)))?;
    }
    console.state.lock().screen.title = title;
    Ok(Success)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cursor_follows_text_but_not_escape_sequences() {
        let mut screen = Screen::default();
        screen.follow("one\r\n\x1b[1;31mtwo\x1b[0m\tx", [10, 3]);
        assert_eq!(screen.cursor, [9, 1]);
        screen.follow("yz\n\n", [10, 3]);
        assert_eq!(screen.cursor, [0, 2]);
    }

    #[test]
    fn red_and_blue_change_places() {
        assert_eq!([0x07, 0x0c, 0x17].map(colours), ["\x1b[0m", "\x1b[0;91m", "\x1b[0;44m"]);
    }
}
