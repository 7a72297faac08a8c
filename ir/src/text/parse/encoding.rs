//! From the bytes of a file to text.

use std::borrow::Cow;

use super::scanner::Scanner;
use crate::{Diagnostic, Origin};

/// The text in a file: UTF-8 or UTF-16, with or without a byte-order mark.
///
/// Bytes that are not valid in the encoding are an error, but in comments.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    let wide = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, odd) = units.as_chunks();
        let text = char::decode_utf16(units.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok()
            .filter(|_| odd.is_empty())
            .map(Cow::Owned)
            .ok_or_else(|| Diagnostic::new("the text is not valid UTF-16"))
    };
    let bytes = match bytes {
        [0xff, 0xfe, units @ ..] | units @ [1..=0x7f, 0, 1..=0x7f, 0, ..] => {
            return wide(units, u16::from_le_bytes);
        }
        [0xfe, 0xff, units @ ..] | units @ [0, 1..=0x7f, 0, 1..=0x7f, ..] => {
            return wide(units, u16::from_be_bytes);
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => rest,
    };
    if let Ok(text) = str::from_utf8(bytes) {
        return Ok(Cow::Borrowed(text));
    }
    for (line, number) in bytes.split(|&byte| byte == b'\n').zip(1..) {
        let Some(valid) =
            line.utf8_chunks().next().filter(|chunk| !chunk.invalid().is_empty()).map(|chunk| chunk.valid())
        else {
            continue;
        };
        let (mut scanner, mut end) = (Scanner::new(valid), 0);
        while !scanner.rest().is_empty() {
            scanner.skip_token();
            end = scanner.offset;
        }
        if !valid[end..].contains("//") {
            let origin = Origin::Text { line: number, column: valid.chars().count() as u32 + 1 };
            return Err(Diagnostic::new("this is neither Tile IR bytecode nor UTF-8 text").at(origin));
        }
    }
    Ok(String::from_utf8_lossy(bytes))
}
