//! The terminal UI, drawn into a buffer. `INSTA_UPDATE=always` records the screens anew.

use premain::debug::ui::Ui;
use premain::process::Program;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;

use crate::fixture;

fn start(guest: &str) -> Ui {
    Ui::start(&Program::new(fixture(guest)), |_| {}).unwrap()
}

fn press(ui: &mut Ui, keys: impl IntoIterator<Item = KeyCode>) {
    for key in keys {
        ui.press(key.into()).inspect(|command| ui.execute(command));
    }
}

fn enter(ui: &mut Ui, command: &str) {
    press(ui, command.chars().map(KeyCode::Char).chain([KeyCode::Enter]));
}

fn screen(ui: &mut Ui, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| ui.draw(frame)).unwrap();
    let rows = terminal.backend().buffer().content.chunks(width.into());
    let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
    rows.map(|row| format!("{}\n", row.trim_end())).collect()
}

#[test]
fn the_first_screen() {
    insta::assert_snapshot!(screen(&mut start("common/msvc32/hello.exe"), 80, 24));
}

#[test]
fn the_map_grows_with_the_loader_s_steps() {
    let ui = &mut start("common/msvc32/hello.exe");
    press(ui, [KeyCode::Tab]);
    enter(ui, "break load hello");
    press(ui, [KeyCode::F(5)]);
    insta::assert_snapshot!(screen(ui, 80, 24));
}

#[test]
fn help_takes_the_whole_screen() {
    let ui = &mut start("common/msvc32/hello.exe");
    press(ui, [KeyCode::F(1)]);
    insta::assert_snapshot!(screen(ui, 80, 24));
}

/// The addresses of the stack and the built-in DLLs are not the UI's business, so this checks parts of the screen.
#[test]
fn code_registers_and_output_follow_the_program() {
    let ui = &mut start("common/msvc64/lifecycle.exe");
    enter(ui, "break leaf");
    press(ui, [KeyCode::F(5), KeyCode::F(7), KeyCode::F(7), KeyCode::F(9)]);
    let parts = ["[main]", "lifecycle.exe!leaf+", "\n>14000", "rip*", "> reverse-stepi", "in the past"];
    let text = screen(ui, 80, 24);
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    press(ui, [KeyCode::F(5), KeyCode::Esc, KeyCode::BackTab]);
    let text = screen(ui, 150, 40);
    assert!(["[Output]", "main 18", " Map ", "exited with code 42"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn every_tab_fits_any_size() {
    let ui = &mut start("common/musl64/lifecycle");
    enter(ui, "until main");
    for _ in 0..6 {
        press(ui, [KeyCode::Tab, KeyCode::PageUp]);
        for (width, height) in [(1, 1), (7, 3), (30, 10), (80, 24), (250, 70)] {
            assert_eq!(screen(ui, width, height).lines().count(), usize::from(height));
        }
    }
}
