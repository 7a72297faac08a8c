//! The PTX identifiers of a module's entries and globals.

use rustc_hash::{FxHashMap, FxHashSet};

/// Names that the assembler or the driver gives a meaning.
const RESERVED: [&str; 9] =
    ["", "_", "$", "WARP_SZ", "vprintf", "__assertfail", "function_name", "inlined_at", "A7"];

/// Whether the printer may give this name to something of its own: an arena, a label, a parameter or a subroutine.
fn is_ours(name: &str) -> bool {
    let Some(word) = name.strip_prefix('$') else { return false };
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    ["shared", "local", "status", "global", "param", "L", "a"].contains(&stem) || stem.ends_with("_f")
}

/// `name` if it is an identifier. Otherwise each byte that cannot stand becomes `$` and two hexadecimal digits.
fn identifier(name: &str) -> String {
    let is_reserved = RESERVED.contains(&name) || name.starts_with("__cuda") || is_ours(name);
    let mut symbol = String::from(if is_reserved { "$_" } else { "" });
    for (index, byte) in name.bytes().enumerate() {
        if byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$') || (index > 0 && byte.is_ascii_digit()) {
            symbol.push(byte.into());
        } else {
            symbol += &format!("${byte:02X}");
        }
    }
    symbol
}

/// An identifier for each of `names`. Those that are identifiers already are kept, and the others give way to them.
pub fn symbols<'a>(names: impl Iterator<Item = &'a str> + Clone) -> FxHashMap<&'a str, String> {
    let mut taken: FxHashSet<String> = names.clone().map(str::to_owned).collect();
    let symbol = |name: &'a str| {
        let mut symbol = identifier(name);
        while symbol != name && !taken.insert(symbol.clone()) {
            symbol.push('$');
        }
        (name, symbol)
    };
    names.map(symbol).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn identifiers_are_kept_and_the_rest_stay_distinct() {
        let names = ["a$b", "$mine", "a.b", "a$2Eb", "7up", "$shared", "$param0", "$pow_f32", "vprintf", "é"];
        let symbols = super::symbols(names.into_iter());
        assert_eq!(
            names.map(|name| symbols[name].as_str()),
            [
                "a$b",
                "$mine",
                "a$2Eb$",
                "a$2Eb",
                "$37up",
                "$_$shared",
                "$_$param0",
                "$_$pow_f32",
                "$_vprintf",
                "$C3$A9"
            ]
        );
    }
}
