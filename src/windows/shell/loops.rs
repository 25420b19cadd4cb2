//! `for`: over words and files, folders (`/d`), a tree (`/r`), numbers (`/l`) or lines of text (`/f`).

use super::arithmetic::parse_number;
use super::syntax::{Command, Loop, is_delimiter, unquote, words};
use super::{SUCCESS, Shell};
use crate::windows::api::Result;
use crate::windows::child;
use crate::windows::io::{self, Search, path};

/// Windows' own limit.
const MAX_TOKENS: usize = 31;

/// The options of `for /f`.
struct Parsing {
    comment: Option<char>,
    skipped: usize,
    delimiters: String,
    /// Counted from 1, in order.
    tokens: Vec<usize>,
    /// One more variable takes the rest of the line.
    rest: bool,
    backquotes: bool,
}

impl Parsing {
    fn new(mut options: &str) -> Option<Self> {
        let mut parsing = Self {
            comment: Some(';'),
            skipped: 0,
            delimiters: " \t".into(),
            tokens: vec![1],
            rest: false,
            backquotes: false,
        };
        while !options.trim().is_empty() {
            // A space at the very end belongs to the last value, as in `delims=, `.
            let trimmed = options.trim_start();
            let option;
            (option, options) = trimmed.split_at(trimmed.trim_end().find(' ').unwrap_or(trimmed.len()));
            let (name, value) = option.split_once('=').unwrap_or((option.trim(), ""));
            match name.to_ascii_lowercase().as_str() {
                "eol" => parsing.comment = value.chars().next(),
                "skip" => parsing.skipped = value.trim().parse().ok()?,
                "delims" => parsing.delimiters = value.into(),
                "usebackq" => parsing.backquotes = true,
                "tokens" => parsing.choose_tokens(value.trim())?,
                _ => return None,
            }
        }
        Some(parsing)
    }

    /// As in `1,3-5*`.
    fn choose_tokens(&mut self, list: &str) -> Option<()> {
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
        };
        let ranges: Vec<_> = list.split([',', '*']).filter(|it| !it.is_empty()).map(range).collect::<Option<_>>()?;
        self.tokens = (1..=MAX_TOKENS).filter(|number| ranges.iter().any(|range| range.contains(number))).collect();
        self.rest = list.ends_with('*');
        Some(())
    }

    /// `None` for a line that has nothing for the variables.
    fn values(&self, line: &str) -> Option<Vec<String>> {
        let delimits = |character| self.delimiters.contains(character);
        let (mut rest, mut values) = (line.trim_start_matches(delimits), Vec::new());
        rest.chars().next().filter(|&first| Some(first) != self.comment)?;
        for number in 1..=self.tokens.last().copied().unwrap_or(0) {
            let (token, after) = rest.split_once(delimits).unwrap_or((rest, ""));
            values.extend(self.tokens.contains(&number).then(|| token.to_owned()));
            rest = after.trim_start_matches(delimits);
        }
        values.extend(self.rest.then(|| rest.to_owned()));
        values.iter().any(|value| !value.is_empty()).then_some(values)
    }
}

impl Shell<'_> {
    pub(super) fn run_loop(&mut self, header: &Loop, body: &Command) -> Result<i32> {
        let set = self.expand_late(&header.set);
        let singly = |values: Vec<String>| values.into_iter().map(|value| vec![value]);
        match header.kind {
            Some('l') => {
                let mut numbers = words(&set, is_delimiter).into_iter().map(|it| parse_number(it).unwrap_or(0));
                let [first, step, last] = [(); 3].map(|()| numbers.next().unwrap_or(0));
                let all = std::iter::successors(Some(first), |number| number.checked_add(step));
                let within = all.take_while(|&number| if step < 0 { number >= last } else { number <= last });
                self.repeat(header, body, within.map(|number| vec![number.to_string()]))
            }
            Some('f') => {
                let Some(parsing) = Parsing::new(&header.options) else { return self.syntax_error() };
                let lines = self.lines_of(set.trim(), parsing.backquotes)?;
                self.repeat(header, body, lines.iter().skip(parsing.skipped).filter_map(|line| parsing.values(line)))
            }
            Some('r') => {
                let folders =
                    self.tree(&path::absolute(&path::join(&self.folder(), &header.options), &self.folder()))?;
                let names = folders.iter().flat_map(|folder| self.members(&set, folder, false)).collect();
                self.repeat(header, body, singly(names))
            }
            kind => self.repeat(header, body, singly(self.members(&set, "", kind.is_some()))),
        }
    }

    /// The words of a set, with the files or folders that match in the place of each that has wildcards.
    fn members(&self, set: &str, folder: &str, of_folders: bool) -> Vec<String> {
        let expand = |word: &str| {
            let word = if folder.is_empty() { word.into() } else { path::join(folder, &unquote(word)) };
            if !Search::has_wildcards(&word.replace(['"', '<', '>'], "")) {
                return vec![word];
            }
            let found = self.matches(&unquote(&word)).into_iter();
            found.filter(|(_, metadata)| metadata.is_directory() == of_folders).map(|(name, _)| name).collect()
        };
        words(set, is_delimiter).into_iter().flat_map(expand).collect()
    }

    /// By its quotes, the set is a string, a command or the names of files.
    fn lines_of(&mut self, set: &str, backquotes: bool) -> Result<Vec<String>> {
        let between = |quote: char| set.strip_prefix(quote)?.strip_suffix(quote);
        if let Some(text) = between(if backquotes { '\'' } else { '"' }) {
            return Ok(vec![text.into()]);
        } else if let Some(command) = between(if backquotes { '`' } else { '\'' }) {
            let (process, reader) = self.start_piped(command)?;
            let lines = io::file(&self.thread.process, reader).and_then(|pipe| self.read_lines(&pipe));
            self.thread.process.handles().close(reader)?;
            return child::reap(self.thread, process).and(lines);
        }
        let mut lines = Vec::new();
        for name in words(set, is_delimiter) {
            lines.extend(self.open(&unquote(name)).and_then(|file| self.read_lines(&file))?);
        }
        Ok(lines)
    }

    /// Further values of a round go to the letters after the loop's own.
    fn repeat(&mut self, header: &Loop, body: &Command, rounds: impl Iterator<Item = Vec<String>>) -> Result<i32> {
        let (outer, mut status) = (self.loop_variables.len(), SUCCESS);
        for values in rounds {
            self.loop_variables.extend((header.variable..=char::MAX).zip(values));
            status = self.execute(body)?;
            self.loop_variables.truncate(outer);
            if self.jump.is_some() {
                break;
            }
        }
        Ok(status)
    }
}
