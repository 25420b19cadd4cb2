//! Batch files: their arguments, labels, subroutines and local scopes.

use std::rc::Rc;

use super::syntax::{self, is_delimiter, words};
use super::{Jump, SUCCESS, Scope, Shell};
use crate::windows::api::Result;
use crate::windows::io;

/// Windows' own limit on `setlocal` within one call.
const MAX_SCOPES: usize = 32;
/// Lines that one parenthesis may span.
const MAX_BLOCK_LINES: usize = 4096;

/// One call of a batch file, or of a label in it.
pub struct Script {
    pub path: String,
    lines: Rc<[String]>,
    next: usize,
    arguments: Vec<String>,
    /// `%*`.
    pub tail: String,
    /// Each with the folder that was current.
    saved: Vec<(Scope, String)>,
}

impl Script {
    fn new(path: String, lines: Rc<[String]>, next: usize, call: &str) -> Self {
        let arguments: Vec<String> = words(call, is_delimiter).into_iter().map(String::from).collect();
        let tail = arguments.first().and_then(|name| call.split_once(name)).map_or("", |(_, tail)| tail.trim()).into();
        Self { path, lines, next, arguments, tail, saved: Vec::new() }
    }

    pub fn argument(&self, digit: char) -> Option<String> {
        Some(self.arguments.get(digit.to_digit(10)? as usize).cloned().unwrap_or_default())
    }

    /// The line after a label. The search starts at the current line, and wraps around.
    fn find(&self, label: &str) -> Option<usize> {
        let name = |text: &str| text.split(is_delimiter).next().map(str::to_lowercase);
        let is_it = |&index: &usize| self.lines[index].trim_start().strip_prefix(':').and_then(name) == name(label);
        (self.next..self.lines.len()).chain(0..self.next).find(is_it).map(|index| index + 1)
    }
}

impl Shell<'_> {
    pub(super) fn run_script(&mut self, path: String, call: &str) -> Result<i32> {
        let lines = self.open(&path).and_then(|file| self.read_lines(&file))?;
        self.enter(Script::new(path, lines.into(), 0, call))
    }

    fn enter(&mut self, script: Script) -> Result<i32> {
        self.scripts.push(script);
        let outer_variables = std::mem::take(&mut self.loop_variables);
        let result = self.run_lines();
        self.loop_variables = outer_variables;
        self.jump = self.jump.filter(|&jump| jump == Jump::Exit);
        if let Some(saved) = self.scripts.pop().and_then(|script| script.saved.into_iter().next()) {
            self.restore(saved)?;
        }
        result.map(|()| self.error_level)
    }

    fn next_line(&mut self) -> Option<String> {
        let script = self.scripts.last_mut()?;
        let line = script.lines.get(script.next)?.clone();
        script.next += 1;
        Some(self.expand_line(&line))
    }

    fn run_lines(&mut self) -> Result<()> {
        while self.jump.take_if(|jump| *jump == Jump::Goto).is_some() || self.jump.is_none() {
            let Some(line) = self.next_line() else { break };
            if !line.trim_start().starts_with(['@', ':']) && !line.trim().is_empty() {
                self.prompt(&format!("{}\r\n", line.trim_start()))?;
            }
            let mut allowance = 0..MAX_BLOCK_LINES;
            match syntax::parse(&line, &mut || allowance.next().and_then(|_| self.next_line())) {
                Some(command) => self.execute(&command)?,
                None => return self.syntax_error().map(drop),
            };
        }
        Ok(())
    }

    fn missing_label(&mut self, label: &str) -> Result<i32> {
        self.complain(&format!("There is no label {label}."))
    }

    pub(super) fn go_to(&mut self, label: &str) -> Result<i32> {
        let (Some(script), label) = (self.scripts.last_mut(), label.trim()) else { return Ok(SUCCESS) };
        self.jump = Some(Jump::Return);
        match script.find(label.trim_start_matches(':')) {
            _ if label.eq_ignore_ascii_case(":eof") => {}
            Some(line) => (script.next, self.jump) = (line, Some(Jump::Goto)),
            None => return self.missing_label(label),
        }
        Ok(SUCCESS)
    }

    /// Its arguments are expanded a second time.
    pub(super) fn call(&mut self, text: &str) -> Result<i32> {
        let text = self.expand_line(text.trim_start());
        let Some(label) = text.strip_prefix(':') else { return self.nested(|shell| shell.run_simple(&text, true)) };
        let called = |it: &Script| Some(Script::new(it.path.clone(), it.lines.clone(), it.find(label)?, &text));
        match self.scripts.last().and_then(called) {
            Some(script) => self.enter(script),
            None => self.missing_label(label),
        }
    }

    pub(super) fn shift(&mut self, switch: &str) -> Result<i32> {
        let first = switch.trim().strip_prefix('/').and_then(|number| number.parse().ok()).unwrap_or(0);
        if let Some(script) = self.scripts.last_mut().filter(|script| first < script.arguments.len()) {
            script.arguments.remove(first);
        }
        Ok(SUCCESS)
    }

    pub(super) fn begin_scope(&mut self, options: &str) -> Result<i32> {
        let saved = (self.scope.clone(), self.folder());
        match self.scripts.last_mut() {
            None => return Ok(SUCCESS),
            Some(script) if script.saved.len() == MAX_SCOPES => return self.complain("There are too many scopes."),
            Some(script) => script.saved.push(saved),
        }
        let has = |option| options.to_ascii_lowercase().contains(option);
        self.scope.delayed_expansion = has("enabledelayed") || self.scope.delayed_expansion && !has("disabledelayed");
        Ok(SUCCESS)
    }

    pub(super) fn end_scope(&mut self, _: &str) -> Result<i32> {
        let saved = self.scripts.last_mut().and_then(|script| script.saved.pop());
        saved.map_or(Ok(()), |saved| self.restore(saved)).map(|()| SUCCESS)
    }

    fn restore(&mut self, (scope, folder): (Scope, String)) -> Result<()> {
        self.scope = scope;
        io::set_current_directory(self.thread, &folder)
    }
}
