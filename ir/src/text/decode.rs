//! From the bytes of a file to text.

use std::borrow::Cow;

use super::lines;
use crate::{Diagnostic, Origin};

/// The text in a file: UTF-8, or what its byte-order mark says. Malformed bytes are an error.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text);
    }
    let fault = lines(&text).zip(1..).find_map(|(characters, line)| {
        let before = characters.chars().position(|character| character == char::REPLACEMENT_CHARACTER)?;
        Some(Origin::Text { line, column: before as u32 + 1 })
    });
    let message = format_args!("this is neither Tile IR bytecode nor {} text", encoding.name());
    Err(Diagnostic::new(message).at(fault.unwrap_or_default()))
}
