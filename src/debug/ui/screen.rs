//! Drawing the terminal UI. It needs 80 by 24, and puts any more room to use.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};

use super::{KEYS, TABS, Tab, Ui};
use crate::debug::describe::Line as Listed;
use crate::debug::registers::{self, Slot};
use crate::symbols::printable;
use crate::trace::Phase;

const CHANGED: Style = Style::new().yellow().bold();
const CURRENT: Style = Style::new().reversed();
const QUIET: Style = Style::new().dim();
const PROMPT: &str = "(premain) ";
/// From this width on, the memory map has a place of its own.
const WIDE: u16 = 140;
const STACK_WORDS: u64 = 64;

/// Draws a titled pane, and returns the room inside it.
fn pane<'a>(frame: &mut Frame, area: Rect, title: impl Into<Line<'a>>) -> Rect {
    let block = Block::new().borders(Borders::TOP).border_style(QUIET).title(title.into());
    frame.render_widget(&block, area);
    block.inner(area)
}

fn title(text: &str) -> Span<'static> {
    format!(" {} ", printable(text)).bold().not_dim()
}

/// Breaks a line at spaces where it can, and indents what follows.
fn wrap(text: &str, width: u16) -> Vec<String> {
    const INDENT: &str = "    ";
    let (mut rows, mut rest, width) = (Vec::new(), text.to_owned(), usize::from(width).max(2 * INDENT.len()));
    while let Some((limit, _)) = rest.char_indices().nth(width) {
        let cut = rest[..limit].rfind(' ').filter(|&space| space > limit / 2).unwrap_or(limit);
        rows.push(rest[..cut].to_owned());
        rest = format!("{INDENT}{}", rest[cut..].trim_start());
    }
    rows.push(rest);
    rows
}

/// Shows the rows from `top`, moved up by `scroll`, which is cut to what is possible.
fn show(frame: &mut Frame, area: Rect, rows: Vec<Line>, top: usize, scroll: &mut isize) {
    let last_top = rows.len().saturating_sub(area.height.into());
    let first = top.min(last_top).saturating_add_signed(-*scroll).min(last_top);
    *scroll = top.min(last_top) as isize - first as isize;
    frame
        .render_widget(Paragraph::new(rows.into_iter().skip(first).take(area.height.into()).collect::<Vec<_>>()), area);
}

fn listing(frame: &mut Frame, area: Rect, lines: impl IntoIterator<Item = Listed>, place: fn(u64) -> String) {
    let row = |line: Listed| {
        let (marker, style) = if line.is_current { ('>', CURRENT) } else { (' ', Style::new()) };
        Line::styled(format!("{marker}{}  {}", place(line.place), printable(&line.text)), style)
    };
    frame.render_widget(Paragraph::new(lines.into_iter().take(area.height.into()).map(row).collect::<Vec<_>>()), area);
}

impl Ui {
    pub fn draw(&mut self, frame: &mut Frame) {
        use Constraint::{Fill, Length};
        let [timeline, body, prompt, keys] =
            Layout::vertical([Length(1), Fill(1), Length(1), Length(1)]).areas(frame.area());
        self.draw_timeline(frame, timeline);
        self.draw_prompt(frame, prompt);
        self.draw_keys(frame, keys);
        // An answer that is too long for the usual place gets the whole screen, until the next move or Esc.
        let usual_height = (body.height / 4).max(5);
        let register_width = self.console.view().memory.width().pick(14, 21);
        if self.answer(body.width.saturating_sub(register_width + 1)).len() >= usual_height.into() {
            let area = pane(frame, body, title("Esc goes back; PgUp and PgDn scroll"));
            return show(frame, area, self.answer(area.width), 0, &mut self.scroll);
        }
        let [left, registers] = Layout::horizontal([Fill(1), Length(register_width)]).spacing(1).areas(body);
        let [code, tabs, transcript] = Layout::vertical([Fill(1), Fill(1), Length(usual_height)]).areas(left);
        self.draw_registers(frame, registers);
        self.draw_code(frame, code);
        self.draw_tabs(frame, tabs);
        let area = pane(frame, transcript, title("Commands"));
        show(frame, area, self.transcript_tail(area.height.into(), area.width), usize::MAX, &mut 0);
    }

    fn transcript_tail(&self, count: usize, width: u16) -> Vec<Line<'static>> {
        let tail = &self.transcript[self.transcript.len().saturating_sub(count)..];
        let style = |line: &str| if line.starts_with("> ") { Style::new().cyan() } else { Style::new() };
        tail.iter().flat_map(|line| wrap(line, width).into_iter().map(|row| Line::styled(row, style(line)))).collect()
    }

    fn answer(&self, width: u16) -> Vec<Line<'static>> {
        self.transcript_tail(self.answer_lines, width)
    }

    fn draw_timeline(&self, frame: &mut Frame, area: Rect) {
        let now = self.console.view().phase;
        let phase = |phase: Phase| match phase.cmp(&now) {
            std::cmp::Ordering::Less => Span::raw(format!(" {phase} ")).green(),
            std::cmp::Ordering::Equal => Span::styled(format!("[{phase}]"), CURRENT),
            std::cmp::Ordering::Greater => Span::styled(format!(" {phase} "), QUIET),
        };
        let meaning = Span::styled(format!("  {}", now.meaning()), QUIET);
        let meaning = (area.width >= WIDE).then_some(meaning);
        frame.render_widget(Phase::ALL.map(phase).into_iter().chain(meaning).collect::<Line>(), area);
    }

    fn draw_prompt(&self, frame: &mut Frame, area: Rect) {
        if self.running {
            return frame.render_widget(Line::styled("Running. Ctrl-C stops.", CHANGED), area);
        }
        let view = self.console.view();
        let time = format!("{}{} instructions", if view.is_past { "in the past: " } else { "" }, view.time.steps);
        frame.render_widget(Line::styled(time, if view.is_past { CHANGED } else { QUIET }).right_aligned(), area);
        let cursor = (PROMPT.len() + self.prompt.cursor()).min(u16::MAX.into()) as u16;
        let hidden = cursor.saturating_sub(area.width.saturating_sub(1));
        let text = Line::from(vec![PROMPT.cyan(), Span::styled(self.prompt.text() + " ", Style::reset())]);
        frame.render_widget(Paragraph::new(text).scroll((0, hidden)), area);
        frame.set_cursor_position((area.x + cursor - hidden, area.y));
    }

    fn draw_keys(&self, frame: &mut Frame, area: Rect) {
        let function_keys = KEYS.iter().map(|&(number, _, word)| (format!("F{number}"), word));
        let keys = function_keys.chain([("Tab".into(), "pane"), ("^D".into(), "quit")]);
        let spans = keys.flat_map(|(key, word)| [key.bold(), Span::styled(format!(" {word} "), QUIET)]);
        frame.render_widget(spans.collect::<Line>(), area);
    }

    fn draw_registers(&self, frame: &mut Frame, area: Rect) {
        let name = self.console.thread().map_or("Registers".into(), |thread| format!("Thread {thread}"));
        let area = pane(frame, area, title(&name));
        let Ok(cpu) = self.console.cpu() else {
            return frame.render_widget(Line::styled("no thread yet", QUIET), area);
        };
        let row = |register: &registers::Register| {
            let value = register.get(cpu);
            let changed = self.before.cpu.as_ref().is_some_and(|before| register.get(before) != value);
            let marker = if changed { '*' } else { ' ' };
            let text = match register.slot {
                Slot::Flags => format!("fl {marker}{}", registers::flag_names(cpu.rflags)),
                _ => format!("{:<3}{marker}{value:0digits$x}", register.name, digits = 2 * register.bytes),
            };
            Line::styled(text, if changed { CHANGED } else { Style::new() })
        };
        frame.render_widget(Paragraph::new(registers::general(cpu.width).iter().map(row).collect::<Vec<_>>()), area);
    }

    fn draw_code(&self, frame: &mut Frame, mut area: Rect) {
        let console = &self.console;
        let Ok(cpu) = console.cpu() else {
            let area = pane(frame, area, title("The loader is at work; no instruction has run"));
            let rows = console
                .describe_place()
                .iter()
                .flat_map(|line| wrap(&printable(line), area.width))
                .map(Line::from)
                .collect();
            return show(frame, area, rows, 0, &mut 0);
        };
        let [upper, lower] = Layout::vertical([Constraint::Fill(1); 2]).areas(area);
        if let Some(line) = console.line_at(cpu.rip)
            && let Some(source) = line.context(upper.height.saturating_sub(1).into())
        {
            let inside = pane(frame, upper, title(line.file.rsplit(['/', '\\']).next().unwrap_or_default()));
            listing(frame, inside, source, |number| format!("{number:>4}"));
            area = lower;
        }
        let area = pane(frame, area, title(&console.locate(cpu.rip).to_string()));
        let start = console.instruction_before(cpu.rip, usize::from(area.height / 3));
        listing(frame, area, console.listing(start), |address| format!("{address:x}"));
    }

    fn draw_tabs(&mut self, frame: &mut Frame, mut area: Rect) {
        let chosen = TABS[self.tab].0;
        if frame.area().width >= WIDE && chosen != Tab::Map {
            let map;
            [area, map] = Layout::horizontal([Constraint::Fill(1); 2]).spacing(1).areas(area);
            let map = pane(frame, map, title("Map"));
            let (rows, top) = self.tab_rows(Tab::Map, map);
            show(frame, map, rows, top, &mut 0);
        }
        let name = |(tab, name): (Tab, &str)| match tab == chosen {
            true => format!("[{name}]").bold().not_dim(),
            false => Span::styled(format!(" {name} "), QUIET),
        };
        let area = pane(frame, area, TABS.map(name).into_iter().collect::<Line>());
        let (rows, top) = self.tab_rows(chosen, area);
        show(frame, area, rows, top, &mut self.scroll);
    }

    /// The rows of a tab, and the one to show first: the newest, or what the last move changed.
    fn tab_rows(&self, tab: Tab, area: Rect) -> (Vec<Line<'static>>, usize) {
        let console = &self.console;
        let lines = match tab {
            Tab::Steps => Ok(console.describe_story()),
            Tab::Map => Ok(console.describe_mappings()),
            Tab::Imports => Ok(console.describe_imports()),
            Tab::Calls => console.describe_frames(),
            Tab::Stack => console.describe_stack(STACK_WORDS),
            Tab::Output => Ok(self.guest_output()),
        };
        let lines = lines.unwrap_or_else(|error| vec![error.to_string()]);
        if matches!(tab, Tab::Map | Tab::Imports) {
            let before: std::collections::HashSet<_> = self.before.lines.iter().collect();
            let last_change = lines.iter().rposition(|line| !before.contains(line));
            let row = |line: &String| match before.contains(line) {
                true => Line::from(format!(" {}", printable(line))),
                false => Line::styled(format!("*{}", printable(line)), CHANGED),
            };
            let top = last_change.map_or(0, |last| (last + 1).saturating_sub(area.height.into()));
            return (lines.iter().map(row).collect(), top);
        }
        let rows = lines.iter().flat_map(|line| wrap(&printable(line), area.width)).map(Line::from).collect();
        (rows, if matches!(tab, Tab::Steps | Tab::Output) { usize::MAX } else { 0 })
    }
}
