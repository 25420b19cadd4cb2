//! Expressions, in a small part of gdb's syntax: numbers, `$registers`, names, `+`, `-`, `*`, `&` and casts.

use super::registers::{self, Register};
use super::{Console, Error, Trigger, refuse};
use crate::memory::Protection;
use crate::trace::Record;

const IMPORT_PREFIX: &str = "__imp_";
const MAX_DEPTH: usize = 32;

pub enum Value {
    Number(u64),
    /// A number that has been cast to point to this many bytes.
    Pointer(u64, usize),
    Register(Register),
    Memory {
        address: u64,
        size: usize,
    },
    /// Memory that a symbol names.
    Variable {
        address: u64,
        size: usize,
    },
}

struct Parser<'a> {
    console: &'a Console,
    rest: &'a str,
    depth: usize,
}

impl Console {
    pub(super) fn evaluate(&self, text: &str) -> Result<Value, Error> {
        let mut parser = Parser { console: self, rest: text, depth: 0 };
        let value = parser.sum()?;
        if parser.rest.trim().is_empty() {
            Ok(value)
        } else {
            refuse(format!("cannot understand {:?}", parser.rest.trim()))
        }
    }

    pub(super) fn number(&self, value: &Value) -> Result<u64, Error> {
        match *value {
            Value::Number(number) | Value::Pointer(number, _) => Ok(number),
            Value::Register(ref register) => Ok(register.get(self.cpu()?) as u64),
            Value::Memory { address, size } | Value::Variable { address, size } => self.view().number(address, size),
        }
    }

    /// Where an expression points. A variable stands for its own address.
    pub(super) fn address(&self, text: &str) -> Result<u64, Error> {
        match self.evaluate(text)? {
            Value::Variable { address, .. } => Ok(address),
            value => self.number(&value),
        }
    }

    /// A function's address or a variable. Symbols have no types, so a variable is a word if there is room for one
    /// before the next symbol, and otherwise four bytes.
    fn symbol(&self, name: &str) -> Result<Value, Error> {
        let (view, symbols) = (self.view(), &self.debugger.symbols);
        let word = view.word_size();
        if let Some(import) = name.strip_prefix(IMPORT_PREFIX)
            && let Some(address) = self.debugger.story().iter().find_map(|record| slot_of(record, import))
        {
            return Ok(Value::Variable { address, size: word });
        }
        let Some(&address) = Trigger::symbol(name).addresses(symbols, &view.modules).first() else {
            return refuse(format!("no module that is loaded has a symbol {name:?}"));
        };
        if view.memory.region_at(address).is_none_or(|region| region.protection.contains(Protection::EXECUTE)) {
            return Ok(Value::Number(address));
        }
        let last_byte = symbols.locate(&view.modules, address.wrapping_add(word as u64 - 1)).symbol;
        let has_room = address.is_multiple_of(word as u64) && last_byte.is_some_and(|symbol| symbol.address == address);
        Ok(Value::Variable { address, size: if has_room { word } else { 4 } })
    }
}

fn slot_of(record: &Record, import: &str) -> Option<u64> {
    if let Record::ImportBound(binding) = record { (binding.symbol == import).then_some(binding.slot.0) } else { None }
}

pub fn parse_number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: char) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn operand(&mut self) -> Result<u64, Error> {
        self.unary().and_then(|value| self.console.number(&value))
    }

    fn sum(&mut self) -> Result<Value, Error> {
        let mut value = self.product()?;
        while let Some(sign) = [('+', 1), ('-', u64::MAX)].into_iter().find(|&(token, _)| self.eat(token)) {
            let term = self.product().and_then(|term| self.console.number(&term))?.wrapping_mul(sign.1);
            value = Value::Number(self.console.number(&value)?.wrapping_add(term));
        }
        Ok(value)
    }

    fn product(&mut self) -> Result<Value, Error> {
        let mut value = self.unary()?;
        while self.eat('*') {
            value = Value::Number(self.console.number(&value)?.wrapping_mul(self.operand()?));
        }
        Ok(value)
    }

    fn unary(&mut self) -> Result<Value, Error> {
        if self.depth == MAX_DEPTH {
            return refuse("the expression is nested too deeply");
        }
        self.depth += 1;
        let value = self.prefixed();
        self.depth -= 1;
        value
    }

    fn prefixed(&mut self) -> Result<Value, Error> {
        if self.eat('*') {
            let pointer = self.unary()?;
            let size = if let Value::Pointer(_, size) = pointer { size } else { self.console.view().word_size() };
            Ok(Value::Memory { address: self.console.number(&pointer)?, size })
        } else if self.eat('&') {
            match self.unary()? {
                Value::Memory { address, size } | Value::Variable { address, size } => {
                    Ok(Value::Pointer(address, size))
                }
                Value::Register(_) => refuse("a register has no address"),
                function => Ok(function),
            }
        } else if self.eat('-') {
            Ok(Value::Number(self.operand()?.wrapping_neg()))
        } else if let Some(size) = self.cast() {
            Ok(Value::Pointer(self.operand()?, size))
        } else if self.eat('(') {
            let value = self.sum()?;
            if self.eat(')') { Ok(value) } else { refuse("a closing parenthesis is missing") }
        } else {
            self.atom()
        }
    }

    /// Takes a cast to a pointer type, and returns the size of what it points to.
    fn cast(&mut self) -> Option<usize> {
        let (name, rest) = self.rest.trim_start().strip_prefix('(')?.split_once(')')?;
        let word = self.console.view().word_size();
        let size = match name.trim().strip_suffix('*')?.trim().trim_start_matches("unsigned ") {
            "char" => 1,
            "short" => 2,
            "int" | "unsigned" => 4,
            "long long" => 8,
            "long" if self.console.debugger.is_windows => 4,
            _ => word,
        };
        self.rest = rest;
        Some(size)
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|letter: char| !letter.is_alphanumeric() && !"_$.!:@?".contains(letter));
        let word;
        (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        word
    }

    fn atom(&mut self) -> Result<Value, Error> {
        let word = self.word();
        if let Some(name) = word.strip_prefix('$') {
            let earlier =
                name.parse::<usize>().ok().and_then(|number| self.console.printed.get(number.checked_sub(1)?));
            let register = || registers::named(self.console.view().memory.width(), name).map(Value::Register);
            let value = earlier.map(|&number| Value::Number(number)).or_else(register);
            return value.map_or_else(|| refuse(format!("there is no register {word}")), Ok);
        }
        match parse_number(word) {
            Some(number) => Ok(Value::Number(number)),
            None if word.is_empty() => refuse("an expression is missing"),
            None => self.console.symbol(word),
        }
    }
}
