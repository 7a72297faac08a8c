//! Tokens. Every method skips white space and comments first.

use std::fmt::Display;

use crate::{Diagnostic, Origin};

pub(super) type Result<T> = std::result::Result<T, Diagnostic>;

/// A number as written, before it has a type.
#[derive(Clone, Copy, Debug)]
pub(super) enum Literal {
    Bool(bool),
    Integer {
        negative: bool,
        magnitude: u64,
    },
    /// An integer, or the bits of a float.
    Hex(u64),
    Float(f64),
}

pub(super) struct Scanner<'t> {
    text: &'t str,
    pub(super) offset: usize,
    /// An offset whose line and column are known, so that ops need not be located from the start.
    known: (usize, u32, u32),
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

impl<'t> Scanner<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        Self { text, offset: 0, known: (0, 1, 1) }
    }

    /// The text from the next token on.
    pub(super) fn rest(&mut self) -> &'t str {
        loop {
            match self.text.as_bytes()[self.offset..] {
                [b' ' | b'\t' | b'\n' | b'\r', ..] => self.offset += 1,
                [b'/', b'/', ..] => drop(self.take_while(|byte| byte != b'\n' && byte != b'\r')),
                _ => return &self.text[self.offset..],
            }
        }
    }

    /// The offset of the next token.
    pub(super) fn mark(&mut self) -> usize {
        self.rest();
        self.offset
    }

    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'t str {
        let rest = &self.text[self.offset..];
        let len = rest.bytes().position(|byte| !keep(byte)).unwrap_or(rest.len());
        self.offset += len;
        &rest[..len]
    }

    pub(super) fn origin(&mut self, offset: usize) -> Origin {
        let (from, mut line, mut column) = if offset < self.known.0 { (0, 1, 1) } else { self.known };
        let bytes = self.text.as_bytes();
        for at in from..offset {
            match bytes[at] {
                b'\r' if bytes.get(at + 1) == Some(&b'\n') => {}
                b'\n' | b'\r' => (line, column) = (line + 1, 1),
                // The later bytes of a character.
                0x80..0xc0 => {}
                _ => column += 1,
            }
        }
        self.known = (offset, line, column);
        Origin::Text { line, column }
    }

    #[cold]
    pub(super) fn error_at<T>(&mut self, offset: usize, message: impl Display) -> Result<T> {
        Err(Diagnostic::new(message).at(self.origin(offset)))
    }

    #[cold]
    pub(super) fn expected<T>(&mut self, what: impl Display) -> Result<T> {
        let rest = self.rest();
        let word = rest.bytes().skip(1).take(40).take_while(|&byte| is_name_byte(byte)).count();
        let found = match rest.chars().next() {
            None => "the end of the text".into(),
            Some(first) if first.is_ascii_alphanumeric() || "%@#!^".contains(first) => {
                format!("`{}`", &rest[..=word])
            }
            Some(first) => format!("`{}`", first.escape_debug()),
        };
        self.error_at(self.offset, format_args!("expected {what}, found {found}"))
    }

    /// Whether `token` is next. A keyword does not match the start of a longer one.
    pub(super) fn peek(&mut self, token: &str) -> bool {
        let is_keyword = token.ends_with(|last: char| last.is_ascii_alphanumeric() || last == '_');
        self.rest()
            .strip_prefix(token)
            .is_some_and(|after| !is_keyword || !after.bytes().next().is_some_and(is_name_byte))
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let is_next = self.peek(token);
        self.offset += if is_next { token.len() } else { 0 };
        is_next
    }

    /// Takes `prefix` even if it is the start of a longer word.
    pub(super) fn eat_prefix(&mut self, prefix: &str) -> bool {
        let is_next = self.rest().starts_with(prefix);
        self.offset += if is_next { prefix.len() } else { 0 };
        is_next
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.expected(format_args!("`{token}`")) }
    }

    /// Expects each token of `tokens`, which spaces may separate.
    pub(super) fn expect_all(&mut self, tokens: &str) -> Result<()> {
        split_tokens(tokens).try_for_each(|token| self.expect(token))
    }

    pub(super) fn word(&mut self) -> Option<&'t str> {
        self.rest()
            .starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            .then(|| self.take_while(is_name_byte))
    }

    /// The position of the next word among `keywords`, if it is one.
    pub(super) fn eat_one_of(&mut self, keywords: &[&str]) -> Option<usize> {
        keywords.iter().position(|keyword| self.eat(keyword))
    }

    pub(super) fn one_of(&mut self, keywords: &[&str]) -> Result<usize> {
        self.eat_one_of(keywords)
            .map_or_else(|| self.expected(format_args!("one of {}", keywords.join(", "))), Ok)
    }

    /// The name after a `%`, `#`, `!` or `^`.
    pub(super) fn sigil_name(&mut self, sigil: &str, what: &str) -> Result<&'t str> {
        let start = self.mark();
        let name =
            if self.eat(sigil) { self.take_while(|byte| is_name_byte(byte) || byte == b'-') } else { "" };
        if name.is_empty() {
            self.offset = start;
            return self.expected(what);
        }
        Ok(name)
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let start = self.mark();
        if !self.eat("\"") {
            return self.expected("a string");
        }
        let mut bytes = Vec::new();
        loop {
            bytes.extend_from_slice(self.take_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n')).as_bytes());
            let digit = |byte: u8| char::from(byte).to_digit(16);
            let (byte, len) = match self.text.as_bytes()[self.offset..] {
                [b'"', ..] => break,
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', escaped @ (b'"' | b'\\'), ..] => (escaped, 2),
                [b'\\', high, low, ..] if let Some((high, low)) = digit(high).zip(digit(low)) => {
                    ((high * 16 + low) as u8, 3)
                }
                [b'\\', ..] => return self.error_at(self.offset, "unknown escape in a string"),
                _ => return self.error_at(start, "the string does not end on its line"),
            };
            bytes.push(byte);
            self.offset += len;
        }
        self.offset += 1;
        String::from_utf8(bytes).or_else(|_| self.error_at(start, "the escapes in this string are not UTF-8"))
    }

    /// A bare word or a string.
    pub(super) fn name(&mut self, what: &str) -> Result<String> {
        match self.word() {
            Some(word) => Ok(word.into()),
            None if self.peek("\"") => self.string(),
            None => self.expected(what),
        }
    }

    pub(super) fn symbol(&mut self) -> Result<String> {
        if self.eat("@") {
            self.name("a name after `@`")
        } else {
            self.expected("a name that starts with `@`")
        }
    }

    pub(super) fn peek_digit(&mut self) -> bool {
        self.rest().starts_with(|first: char| first.is_ascii_digit())
    }

    /// Decimal digits only, since `x` follows them in a shape.
    pub(super) fn digits<T: std::str::FromStr>(&mut self, what: &str) -> Result<T> {
        let start = self.mark();
        match self.take_while(|byte| byte.is_ascii_digit()) {
            "" => self.expected(what),
            digits => {
                digits.parse().or_else(|_| self.error_at(start, format_args!("this is too large for {what}")))
            }
        }
    }

    pub(super) fn literal(&mut self) -> Result<Literal> {
        let start = self.mark();
        if let Some(truth) = self.eat_one_of(&["false", "true"]) {
            return Ok(Literal::Bool(truth == 1));
        }
        let negative = self.eat("-");
        let digits_start = self.mark();
        let radix = if self.eat_prefix("0x") { 16 } else { 10 };
        let digits = self.take_while(|byte| char::from(byte).is_digit(radix));
        if digits.is_empty() {
            return self.expected("a number");
        }
        if radix == 10 && self.text[self.offset..].starts_with('.') {
            self.offset += 1;
            self.take_while(|byte| byte.is_ascii_digit());
            if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
                self.text.as_bytes()[self.offset..]
            {
                self.offset += 2;
                self.take_while(|byte| byte.is_ascii_digit());
            }
            let magnitude: f64 =
                self.text[digits_start..self.offset].parse().expect("this is the syntax of a float");
            return Ok(Literal::Float(if negative { -magnitude } else { magnitude }));
        }
        match u64::from_str_radix(digits, radix) {
            Ok(bits) if radix == 16 && !negative => Ok(Literal::Hex(bits)),
            Ok(magnitude) => Ok(Literal::Integer { negative, magnitude }),
            Err(_) => self.error_at(start, "this integer has more than 64 bits"),
        }
    }

    /// An integer that fits in `T`.
    pub(super) fn integer<T: TryFrom<i128>>(&mut self, what: &str) -> Result<T> {
        let start = self.mark();
        if !self.peek_digit() && !self.peek("-") {
            return self.expected(what);
        }
        let literal = self.literal()?;
        literal.integer(what).or_else(|problem| self.error_at(start, problem))
    }

    /// Moves past the next string, name or character, whatever it is.
    pub(super) fn skip_token(&mut self) {
        if self.eat("\"") {
            while !self.take_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n')).is_empty()
                || self.text[self.offset..].starts_with('\\')
            {
                let escape = self.text[self.offset..].strip_prefix('\\');
                self.offset += escape.map_or(0, |escaped| 1 + usize::from(escaped.starts_with(['"', '\\'])));
            }
        } else if !self.take_while(is_name_byte).is_empty() {
            return;
        }
        self.offset += self.text[self.offset..].chars().next().map_or(0, char::len_utf8);
    }
}

impl Literal {
    pub(super) fn integer<T: TryFrom<i128>>(self, what: &str) -> std::result::Result<T, String> {
        let value = match self {
            Self::Integer { negative: true, magnitude } => -i128::from(magnitude),
            Self::Integer { magnitude, .. } | Self::Hex(magnitude) => i128::from(magnitude),
            Self::Bool(_) | Self::Float(_) => return Err(format!("expected an integer for {what}")),
        };
        T::try_from(value).map_err(|_| format!("{value} is out of range for {what}"))
    }
}

/// The keywords and punctuation of a piece of syntax.
pub(super) fn split_tokens(mut tokens: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        tokens = tokens.trim_ascii_start();
        let word = tokens.bytes().take_while(|&byte| is_name_byte(byte)).count();
        let token;
        (token, tokens) = tokens.split_at_checked(if tokens.starts_with("->") { 2 } else { word.max(1) })?;
        Some(token)
    })
}
