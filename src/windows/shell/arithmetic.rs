//! The expressions of `set /a`: C's operators on 32-bit integers, with variables.

const MAX_NESTING: usize = 64;
/// From the loosest to the tightest.
const LEVELS: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];

pub trait Variables {
    fn number(&self, name: &str) -> i32;
    fn assign(&mut self, name: &str, value: i32) -> Option<()>;
}

/// Decimal, or octal or hexadecimal as in C.
pub fn parse_number(text: &str) -> Option<i32> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).to_ascii_lowercase();
    let radix = if digits.starts_with("0x") {
        16
    } else if digits.starts_with('0') {
        8
    } else {
        10
    };
    let magnitude = u32::from_str_radix(digits.trim_start_matches("0x"), radix).ok()? as i32;
    Some(if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude })
}

/// `None` if it is malformed or divides by zero.
pub fn evaluate(expression: &str, variables: &mut impl Variables) -> Option<i32> {
    let text = expression.replace([' ', '\t', '"'], "");
    let mut evaluator = Evaluator { rest: &text, variables, nesting: 0 };
    evaluator.sequence().filter(|_| evaluator.rest.is_empty())
}

fn apply(operator: &str, left: i32, right: i32) -> Option<i32> {
    Some(match operator {
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "<<" => left.checked_shl(right as u32).unwrap_or(0),
        ">>" => left >> (right as u32).min(31),
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        "%" => left.checked_rem(right)?,
        _ => right,
    })
}

struct Evaluator<'a, V> {
    rest: &'a str,
    variables: &'a mut V,
    nesting: usize,
}

impl<'a, V: Variables> Evaluator<'a, V> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn name(&mut self) -> &'a str {
        let name;
        (name, self.rest) =
            self.rest.split_at(self.rest.find(|it| "()!~-*/%+<>&^|=,".contains(it)).unwrap_or(self.rest.len()));
        name
    }

    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Option<i32>) -> Option<i32> {
        self.nesting = Some(self.nesting + 1).filter(|&nesting| nesting <= MAX_NESTING)?;
        inner(self).inspect(|_| self.nesting -= 1)
    }

    fn sequence(&mut self) -> Option<i32> {
        loop {
            let value = self.nested(Self::assignment)?;
            if !self.eat(",") {
                return Some(value);
            }
        }
    }

    fn assignment(&mut self) -> Option<i32> {
        let (start, name) = (self.rest, self.name());
        let mut operators = LEVELS.into_iter().flatten().chain([&""]);
        let Some(operator) = operators.find(|operator| !name.is_empty() && self.eat(&format!("{operator}="))) else {
            self.rest = start;
            return self.binary(0);
        };
        let right = self.nested(Self::assignment)?;
        let value = apply(operator, self.variables.number(name), right)?;
        self.variables.assign(name, value).map(|()| value)
    }

    fn binary(&mut self, level: usize) -> Option<i32> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        let mut value = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            value = apply(operator, value, self.binary(level + 1)?)?;
        }
        Some(value)
    }

    fn operand(&mut self) -> Option<i32> {
        match ["(", "-", "+", "~", "!"].into_iter().find(|prefix| self.eat(prefix)) {
            Some("(") => self.sequence().filter(|_| self.eat(")")),
            Some("~") => self.nested(Self::operand).map(|value| !value),
            Some("!") => self.nested(Self::operand).map(|value| (value == 0).into()),
            Some(sign) => apply(sign, 0, self.nested(Self::operand)?),
            None => match self.name() {
                name if name.starts_with(|it: char| !it.is_ascii_digit()) => Some(self.variables.number(name)),
                digits => parse_number(digits),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    impl Variables for HashMap<String, i32> {
        fn number(&self, name: &str) -> i32 {
            self.get(name).copied().unwrap_or(0)
        }

        fn assign(&mut self, name: &str, value: i32) -> Option<()> {
            self.insert(name.into(), value);
            Some(())
        }
    }

    #[test]
    fn operators_bind_as_in_c() {
        let value = |text| evaluate(text, &mut HashMap::new());
        assert_eq!(value("1 + 2 * 3 << 1 | 1"), Some(15));
        assert_eq!(value("a = b = 0x10, a -= 010, -(a + b) % 7"), Some(-3));
        assert_eq!(["1/0", "1+", "(1", "09"].map(value), [None; 4]);
    }

    proptest::proptest! {
        #[test]
        fn any_expression_ends(text in "[-+*/%()!~<>=,a019é]{0,200}") {
            let _ = evaluate(&text, &mut HashMap::new());
        }
    }
}
