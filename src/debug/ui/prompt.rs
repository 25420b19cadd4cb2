//! The command line: editing and history.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Default)]
pub struct Prompt {
    letters: Vec<char>,
    cursor: usize,
    history: Vec<String>,
    /// How many commands back the line was taken from; zero for a new one.
    recalled: usize,
}

impl Prompt {
    pub fn text(&self) -> String {
        self.letters.iter().collect()
    }

    pub fn cursor(&self) -> usize {
        self.cursor
    }

    pub fn remember(&mut self, command: &str) {
        if self.history.last().is_none_or(|last| last != command) {
            self.history.push(command.into());
        }
    }

    /// Empties the line and returns its command. An empty line means the last command again.
    pub fn take(&mut self) -> Option<String> {
        let text = self.text();
        self.recall(0);
        Some(text.trim().to_owned()).filter(|text| !text.is_empty()).or_else(|| self.history.last().cloned())
    }

    fn recall(&mut self, back: usize) {
        self.recalled = back.min(self.history.len());
        let command = self.history.get(self.history.len() - self.recalled);
        self.letters = command.map(|command| command.chars().collect()).unwrap_or_default();
        self.cursor = self.letters.len();
    }

    pub fn edit(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Up, _) => self.recall(self.recalled + 1),
            (KeyCode::Down, _) => self.recall(self.recalled.saturating_sub(1)),
            (KeyCode::Esc, _) | (KeyCode::Char('u' | 'c'), true) => self.recall(0),
            (KeyCode::Left, _) => self.cursor = self.cursor.saturating_sub(1),
            (KeyCode::Right, _) => self.cursor = self.letters.len().min(self.cursor + 1),
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => self.cursor = 0,
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.cursor = self.letters.len(),
            (KeyCode::Delete, _) if self.cursor < self.letters.len() => _ = self.letters.remove(self.cursor),
            (KeyCode::Backspace, _) if self.cursor > 0 => {
                self.cursor -= 1;
                self.letters.remove(self.cursor);
            }
            (KeyCode::Char(letter), false) => {
                self.letters.insert(self.cursor, letter);
                self.cursor += 1;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn press(prompt: &mut Prompt, keys: &[KeyCode]) {
        keys.iter().for_each(|&key| prompt.edit(key.into()));
    }

    #[test]
    fn an_earlier_command_can_be_recalled_and_edited() {
        let mut prompt = Prompt::default();
        ["stepi 12", "bt"].into_iter().for_each(|command| prompt.remember(command));
        press(
            &mut prompt,
            &[KeyCode::Up, KeyCode::Up, KeyCode::Up, KeyCode::Left, KeyCode::Backspace, KeyCode::Char('3')],
        );
        assert_eq!(prompt.take().as_deref(), Some("stepi 32"));
        assert_eq!(prompt.take().as_deref(), Some("bt"));
    }
}
