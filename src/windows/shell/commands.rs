//! The built-in commands, apart from those about [files](super::files) and [scripts](super::script).

use super::arithmetic::{self, parse_number};
use super::syntax::{is_delimiter, unquote, words};
use super::{FAILURE, INPUT, Jump, OUTPUT, SUCCESS, Shell};
use crate::loader::pe::layout::WINDOWS_VERSION;
use crate::windows::api::{Failure, Result};
use crate::windows::child;
use crate::windows::io::{self, path};
use crate::windows::text::CodePage;

impl arithmetic::Variables for Shell<'_> {
    fn number(&self, name: &str) -> i32 {
        self.variable(name).and_then(|value| parse_number(value.trim())).unwrap_or(0)
    }

    fn assign(&mut self, name: &str, value: i32) -> Option<()> {
        self.set_variable(name, &value.to_string()).ok()
    }
}

/// What follows a switch such as `/a`, if the text starts with it.
fn after_switch<'a>(text: &'a str, switch: &str) -> Option<&'a str> {
    let (start, rest) = text.trim_start().split_at_checked(switch.len())?;
    start.eq_ignore_ascii_case(switch).then_some(rest)
}

impl Shell<'_> {
    /// `None` if the text does not start with the name of one. No space need follow it, as in `echo.` and `cd..`.
    pub(super) fn run_built_in(&mut self, text: &str) -> Result<Option<i32>> {
        let (name, rest) = text.split_at(text.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(text.len()));
        if rest.starts_with(|it| !" \t,;=/\\.:([+".contains(it)) {
            return Ok(None);
        }
        // The second of each pair is whether success clears the error level.
        let (command, clears): (fn(&mut Self, &str) -> Result<i32>, _) = match name.to_ascii_lowercase().as_str() {
            drive if drive.len() == 1 && rest.trim() == ":" => return self.change_folder(text).map(Some),
            "call" => (Self::call, false),
            "cd" | "chdir" => (Self::change_folder, true),
            "chcp" => (Self::choose_code_page, true),
            "cls" => (Self::clear_screen, false),
            "copy" => (Self::copy, true),
            "del" | "erase" => (Self::delete, true),
            "dir" => (Self::list, true),
            "echo" => (Self::echo, false),
            "endlocal" => (Self::end_scope, false),
            "exit" => (Self::exit, false),
            "goto" => (Self::go_to, false),
            "md" | "mkdir" => (Self::make_folders, true),
            "move" => (Self::move_files, true),
            "path" => (Self::path, false),
            "pause" => (Self::pause, false),
            "popd" => (Self::pop_folder, false),
            "pushd" => (Self::push_folder, true),
            "rd" | "rmdir" => (Self::remove_folders, false),
            // There is no window to name or colour, and the prompt is fixed.
            "rem" | "title" | "color" | "prompt" | "verify" | "break" => (|_, _| Ok(SUCCESS), false),
            "ren" | "rename" => (Self::rename, true),
            "set" => (Self::set, false),
            "setlocal" => (Self::begin_scope, true),
            "shift" => (Self::shift, false),
            "start" => (Self::launch, false),
            "type" => (Self::show, true),
            "ver" => (Self::version, true),
            "date" | "time" if rest.trim().eq_ignore_ascii_case("/t") => {
                return self.print(&self.value(name).unwrap_or_default()).map(Some);
            }
            "assoc" | "date" | "ftype" | "mklink" | "time" | "vol" if !rest.starts_with('.') => {
                return Err(Failure::unsupported(format!("cmd.exe's {name} command")));
            }
            _ => return Ok(None),
        };
        let word = text.split(is_delimiter).next().unwrap_or_default();
        if word != name && self.find_program(word).is_some() {
            return Ok(None);
        }
        let status = command(self, rest)?;
        if clears && status == SUCCESS {
            self.error_level = SUCCESS;
        }
        Ok(Some(status))
    }

    fn echo(&mut self, text: &str) -> Result<i32> {
        match text.to_ascii_lowercase().trim() {
            "" => self.print(if self.echo { "ECHO is on." } else { "ECHO is off." }),
            setting @ ("on" | "off") => {
                self.echo = setting == "on";
                Ok(SUCCESS)
            }
            _ => self.print(&text[1..]),
        }
    }

    fn exit(&mut self, text: &str) -> Result<i32> {
        let returning = after_switch(text, "/b");
        self.jump = Some(if returning.is_some() && !self.scripts.is_empty() { Jump::Return } else { Jump::Exit });
        let code = returning.unwrap_or(text).trim().parse::<i64>();
        self.error_level = code.map_or(self.error_level, |code| code as i32);
        Ok(self.error_level)
    }

    /// `start`. There are no windows, so a title, and switches other than `/wait`, make no difference.
    fn launch(&mut self, text: &str) -> Result<i32> {
        let (mut rest, mut titled, mut waits) = (text.trim_start(), false, false);
        while let Some(&word) = words(rest, char::is_whitespace).first()
            && (word.starts_with('/') || word.starts_with('"') && !std::mem::replace(&mut titled, true))
        {
            if after_switch(word, "/d").is_some() {
                return Err(Failure::unsupported("cmd.exe's start /d"));
            }
            waits |= after_switch(word, "/w").is_some();
            rest = rest[word.len()..].trim_start();
        }
        let process = self.start_shell(rest)?;
        if !waits {
            return self.thread.process.handles().close(process).map(|_| SUCCESS);
        }
        self.error_level = child::reap(self.thread, process)? as i32;
        Ok(self.error_level)
    }

    fn set(&mut self, text: &str) -> Result<i32> {
        if let Some(expression) = after_switch(text, "/a") {
            return match arithmetic::evaluate(expression, self) {
                Some(value) if self.scripts.is_empty() => self.write(OUTPUT, &value.to_string()).map(|()| SUCCESS),
                Some(_) => Ok(SUCCESS),
                None => self.complain("The expression is malformed, or divides by zero."),
            };
        }
        let asks = after_switch(text, "/p");
        let text = asks.unwrap_or(text).trim_start();
        let text = text.strip_prefix('"').map_or(text, |it| it.rsplit_once('"').map_or(it, |(inside, _)| inside));
        match text.split_once('=') {
            Some((name, prompt)) if asks.is_some() => self.ask(name, unquote(prompt).trim_start()),
            Some(("", _)) => self.syntax_error(),
            Some((name, value)) => self.set_variable(name, value).map(|()| SUCCESS),
            None => self.show_variables(text.trim()),
        }
    }

    fn ask(&mut self, name: &str, prompt: &str) -> Result<i32> {
        self.write(OUTPUT, prompt)?;
        let Some(answer) = self.read_line()?.filter(|answer| !answer.is_empty() && !name.is_empty()) else {
            self.error_level = FAILURE;
            return Ok(FAILURE);
        };
        self.set_variable(name, &answer).map(|()| SUCCESS)
    }

    fn show_variables(&mut self, prefix: &str) -> Result<i32> {
        let entries = self.scope.variables.iter().map(|(name, value)| [name, value].map(path::from_units).join("="));
        let is_wanted = |entry: &String| !entry.starts_with('=') && after_switch(entry, prefix).is_some();
        match entries.filter(is_wanted).collect::<Vec<_>>() {
            found if found.is_empty() => self.complain(&format!("No variable starts with {prefix}.")),
            found => self.print(&found.join("\r\n")),
        }
    }

    fn path(&mut self, text: &str) -> Result<i32> {
        match text.trim().trim_start_matches('=') {
            "" => self.print(&format!("PATH={}", self.variable("PATH").unwrap_or_default())),
            folders => self.set(&format!("PATH={folders}")),
        }
    }

    fn change_folder(&mut self, text: &str) -> Result<i32> {
        match unquote(after_switch(text, "/d").unwrap_or(text).trim()).as_str() {
            "" => self.print(&self.folder()),
            folder => io::set_current_directory(self.thread, folder).map(|()| SUCCESS),
        }
    }

    fn push_folder(&mut self, text: &str) -> Result<i32> {
        const MAX_PUSHED: usize = 4096;
        let before = self.folder();
        self.change_folder(if text.trim().is_empty() { "." } else { text })?;
        self.pushed_folders.truncate(MAX_PUSHED);
        self.pushed_folders.push(before);
        Ok(SUCCESS)
    }

    fn pop_folder(&mut self, _: &str) -> Result<i32> {
        self.pushed_folders.pop().map_or(Ok(FAILURE), |folder| self.change_folder(&folder))
    }

    /// On Windows this is a program of its own, and changes the console's code page too.
    fn choose_code_page(&mut self, number: &str) -> Result<i32> {
        match number.trim().parse().ok().and_then(CodePage::from_number) {
            Some(page) => self.code_page = page,
            None if number.trim().is_empty() => {}
            None => return self.complain("There is no such code page."),
        }
        self.print(&format!("Active code page: {}", self.code_page.number()))
    }

    fn clear_screen(&mut self, _: &str) -> Result<i32> {
        self.write(OUTPUT, if self.stream(OUTPUT)?.is_console() { "\x1b[H\x1b[2J" } else { "\x0c" }).map(|()| SUCCESS)
    }

    fn pause(&mut self, _: &str) -> Result<i32> {
        self.write(OUTPUT, "Press any key to continue . . . ")?;
        match self.stream(INPUT)? {
            input if input.is_console() => io::read_key(self.thread).map(drop)?,
            input => input.read(self.thread, &mut [0]).map(drop)?,
        }
        self.print("")
    }

    /// Programs parse this line.
    fn version(&mut self, _: &str) -> Result<i32> {
        let (major, minor, build) = WINDOWS_VERSION;
        self.print(&format!("\r\nMicrosoft Windows [Version {major}.{minor}.{build}]"))
    }
}
