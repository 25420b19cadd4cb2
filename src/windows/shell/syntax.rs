//! From text, in which `%` has already been expanded, to a tree of commands.

/// Of parentheses, `if` and `for`.
const MAX_NESTING: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Command {
    /// A name and its arguments as they were written, less carets and redirections.
    Simple(String),
    List(Joint, Vec<Command>),
    /// The source of each stage, since another process runs it.
    Pipeline(Vec<String>),
    Redirected(Box<Command>, Vec<Redirection>),
    If {
        negated: bool,
        condition: Condition,
        then: Box<Command>,
        otherwise: Option<Box<Command>>,
    },
    For(Loop, Box<Command>),
}

/// `&`, `||` and `&&`, from the loosest to the tightest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Joint {
    Always,
    OnFailure,
    OnSuccess,
}

#[derive(Debug, PartialEq)]
pub struct Redirection {
    pub stream: usize,
    pub target: Target,
}

#[derive(Debug, PartialEq)]
pub enum Target {
    Read(String),
    Write(String),
    Append(String),
    Stream(usize),
}

#[derive(Debug, PartialEq)]
pub enum Condition {
    ErrorLevel(String),
    Exists(String),
    Defined(String),
    /// The operator is `==`, or one of `equ` to `geq` in lower case.
    Compare {
        left: String,
        operator: String,
        right: String,
        ignore_case: bool,
    },
}

#[derive(Debug, PartialEq)]
pub struct Loop {
    /// The letter of the switch, in lower case.
    pub kind: Option<char>,
    /// What follows `/f` or `/r`.
    pub options: String,
    pub variable: char,
    pub set: String,
}

pub fn is_delimiter(character: char) -> bool {
    matches!(character, ' ' | '\t' | ',' | ';' | '=')
}

/// Splits at `delimits`, except between quotes, which are kept.
pub fn words(text: &str, delimits: impl Fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let ends = |character| {
        quoted ^= character == '"';
        !quoted && delimits(character)
    };
    text.split(ends).filter(|word| !word.is_empty()).collect()
}

pub fn unquote(text: &str) -> String {
    text.replace('"', "")
}

/// `None` if the syntax is wrong. `more` gives the next line, for an open parenthesis or a final caret.
pub fn parse(line: &str, more: &mut dyn FnMut() -> Option<String>) -> Option<Command> {
    Parser { text: line.chars().collect(), at: 0, more, blocks: 0, nesting: 0 }.lines(None)
}

struct Parser<'a> {
    text: Vec<char>,
    at: usize,
    more: &'a mut dyn FnMut() -> Option<String>,
    /// Open parentheses. Outside them, a closing one is ordinary text.
    blocks: usize,
    nesting: usize,
}

impl Parser<'_> {
    fn peek(&self) -> Option<char> {
        self.text.get(self.at).copied()
    }

    fn looks_at(&self, text: &str) -> bool {
        (self.at..).zip(text.chars()).all(|(at, it)| self.text.get(at).is_some_and(|own| own.eq_ignore_ascii_case(&it)))
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.looks_at(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    fn skip(&mut self, skipped: impl Fn(char) -> bool) {
        while self.peek().is_some_and(&skipped) {
            self.at += 1;
        }
    }

    /// Takes a word that stands by itself.
    fn keyword(&mut self, word: &str) -> bool {
        self.skip(|it| matches!(it, ' ' | '\t'));
        let after = self.text.get(self.at + word.len());
        after.is_none_or(|&it| is_delimiter(it) || matches!(it, '(' | '\n')) && self.eat(word)
    }

    fn read_line(&mut self) -> Option<()> {
        let line = (self.more)()?;
        self.text.extend(['\n'].into_iter().chain(line.chars()));
        Some(())
    }

    /// Commands on any number of lines, up to `end`.
    fn lines(&mut self, end: Option<char>) -> Option<Command> {
        let mut commands = Vec::new();
        loop {
            self.skip(|it| is_delimiter(it) || it == '\n');
            match self.peek() {
                next if next == end => return Some(Command::List(Joint::Always, commands)),
                None => self.read_line()?,
                Some(')') => self.skip(|it| it != '\n'),
                Some(_) => commands.push(self.list(Joint::Always)?),
            }
        }
    }

    fn list(&mut self, joint: Joint) -> Option<Command> {
        let mut commands = Vec::new();
        loop {
            let (command, operator) = match joint {
                Joint::Always => (self.list(Joint::OnFailure)?, "&"),
                Joint::OnFailure => (self.list(Joint::OnSuccess)?, "||"),
                Joint::OnSuccess => (self.pipeline()?, "&&"),
            };
            commands.push(command);
            self.skip(is_delimiter);
            if !self.eat(operator) {
                return if commands.len() == 1 { commands.pop() } else { Some(Command::List(joint, commands)) };
            }
        }
    }

    fn pipeline(&mut self) -> Option<Command> {
        let mut stages = Vec::new();
        loop {
            let (start, command) = (self.at, self.command()?);
            let (end, piped) = (self.at, !self.looks_at("||") && self.eat("|"));
            if !piped && stages.is_empty() {
                return Some(command);
            }
            stages.push(Some(self.text[start..end].iter().collect()).filter(|it: &String| !it.trim().is_empty())?);
            if !piped {
                return Some(Command::Pipeline(stages));
            }
        }
    }

    fn command(&mut self) -> Option<Command> {
        self.nesting = Some(self.nesting + 1).filter(|&nesting| nesting <= MAX_NESTING)?;
        let mut redirections = Vec::new();
        self.redirections(&mut redirections)?;
        let command = if self.peek() == Some(':') || self.keyword("rem") {
            self.skip(|it| it != '\n');
            Command::Simple(String::new())
        } else if self.keyword("if") {
            self.conditional()?
        } else if self.keyword("for") {
            self.repetition()?
        } else if self.eat("(") {
            self.blocks += 1;
            let block = self.lines(Some(')'))?;
            (self.blocks, self.at) = (self.blocks - 1, self.at + 1);
            self.redirections(&mut redirections).map(|()| block)?
        } else {
            self.simple(&mut redirections)?
        };
        self.nesting -= 1;
        Some(if redirections.is_empty() { command } else { Command::Redirected(command.into(), redirections) })
    }

    /// Text up to an operator, or a character outside quotes that `ends` it.
    fn text(&mut self, ends: impl Fn(char) -> bool) -> String {
        let (mut text, mut quoted) = (String::new(), false);
        while let Some(character) = self.peek().filter(|&it| it != '\n') {
            let is_operator = matches!(character, '&' | '|' | '<' | '>') || character == ')' && self.blocks > 0;
            if !quoted && (is_operator || ends(character) || self.at_numbered_redirection()) {
                break;
            }
            self.at += 1;
            if character == '^' && !quoted {
                if self.peek().is_none() && self.read_line().is_some() {
                    self.at += 1;
                }
                text.extend(self.peek());
                self.at = self.text.len().min(self.at + 1);
            } else {
                quoted ^= character == '"';
                text.push(character);
            }
        }
        text
    }

    fn word(&mut self) -> Option<String> {
        self.skip(is_delimiter);
        Some(self.text(is_delimiter)).filter(|word| !word.is_empty())
    }

    fn at_numbered_redirection(&self) -> bool {
        let stands_alone =
            self.at == 0 || matches!(self.text[self.at - 1], ' ' | '\t' | '(' | ')' | '&' | '|' | '"' | '\n');
        stands_alone && matches!(self.text[self.at..], ['0'..='2', '<' | '>', ..])
    }

    fn at_redirection(&self) -> bool {
        matches!(self.peek(), Some('<' | '>')) || self.at_numbered_redirection()
    }

    fn stream_number(&mut self) -> Option<usize> {
        (0..3).find(|number| self.eat(&number.to_string()))
    }

    fn redirection(&mut self) -> Option<Redirection> {
        let (number, reads) = (self.stream_number(), self.looks_at("<"));
        let target = match () {
            () if self.eat(">&") || self.eat("<&") => Target::Stream(self.stream_number()?),
            () if self.eat(">>") => Target::Append(self.word()?),
            () if self.eat(">") => Target::Write(self.word()?),
            () => self.eat("<").then(|| self.word()).flatten().map(Target::Read)?,
        };
        Some(Redirection { stream: number.unwrap_or((!reads).into()), target })
    }

    fn redirections(&mut self, found: &mut Vec<Redirection>) -> Option<()> {
        loop {
            self.skip(|it| is_delimiter(it) || it == '@');
            if !self.at_redirection() {
                return Some(());
            }
            found.push(self.redirection()?);
        }
    }

    fn simple(&mut self, redirections: &mut Vec<Redirection>) -> Option<Command> {
        let mut text = self.text(|_| false);
        while self.at_redirection() {
            redirections.push(self.redirection()?);
            text += &self.text(|_| false);
        }
        Some(Command::Simple(text))
    }

    fn conditional(&mut self) -> Option<Command> {
        let (ignore_case, negated) = (self.keyword("/i"), self.keyword("not"));
        let condition = if self.keyword("errorlevel") {
            Condition::ErrorLevel(self.word()?)
        } else if self.keyword("exist") {
            Condition::Exists(self.word()?)
        } else if self.keyword("defined") {
            Condition::Defined(self.word()?)
        } else {
            let left = self.word()?;
            self.skip(|it| matches!(it, ' ' | '\t'));
            let operator = match self.eat("==") {
                true => "==",
                false => ["equ", "neq", "lss", "leq", "gtr", "geq"].into_iter().find(|it| self.keyword(it))?,
            };
            Condition::Compare { left, operator: operator.into(), right: self.word()?, ignore_case }
        };
        let then = self.list(Joint::Always)?.into();
        let otherwise = if self.keyword("else") { Some(self.list(Joint::Always)?.into()) } else { None };
        Some(Command::If { negated, condition, then, otherwise })
    }

    fn repetition(&mut self) -> Option<Command> {
        let kind = ['d', 'f', 'l', 'r'].into_iter().find(|letter| self.keyword(&format!("/{letter}")));
        self.skip(is_delimiter);
        let options = if self.looks_at("%") { String::new() } else { unquote(&self.word()?) };
        let variable = self.word()?.strip_prefix('%')?.parse().ok()?;
        self.keyword("in").then(|| self.skip(is_delimiter))?;
        self.eat("(").then(|| self.blocks += 1)?;
        let mut set = self.text(|_| false);
        while !self.eat(")") {
            if !self.eat("\n") {
                self.peek().is_none().then(|| self.read_line())??;
            }
            set = set + " " + &self.text(|_| false);
        }
        self.blocks -= 1;
        self.keyword("do").then_some(())?;
        Some(Command::For(Loop { kind, options, variable, set }, self.list(Joint::Always)?.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(line: &str) -> Option<Command> {
        let Command::List(_, mut commands) = parse(line, &mut || None)? else { return None };
        commands.pop()
    }

    fn simple(text: &str) -> Command {
        Command::Simple(text.into())
    }

    #[test]
    fn success_binds_tighter_than_failure() {
        let inner = Command::List(Joint::OnSuccess, vec![simple("b"), simple("c")]);
        assert_eq!(only("a||b&&c"), Some(Command::List(Joint::OnFailure, vec![simple("a"), inner])));
    }

    #[test]
    fn quotes_and_carets_hide_operators() {
        assert_eq!(only(r#"echo "a&^" ^& (b)"#), Some(simple(r#"echo "a&^" & (b)"#)));
    }

    #[test]
    fn a_digit_names_a_stream_only_by_itself() {
        let redirections = vec![
            Redirection { stream: 1, target: Target::Write("f".into()) },
            Redirection { stream: 2, target: Target::Stream(1) },
        ];
        assert_eq!(only("echo a2>f 2>&1"), Some(Command::Redirected(simple("echo a2 ").into(), redirections)));
    }

    #[test]
    fn malformed_lines_are_refused() {
        for line in ["(a", "a >", "a | ", "if a b", "for %x in (a|b) do c", &"(".repeat(10_000)] {
            assert_eq!(only(line), None, "{line}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_line_ends(line in r#"(if |for |in |do |else |==|%x|[a2é ^"()&|<>\n:@])*"#) {
            let _ = parse(&line, &mut || None);
        }
    }
}
