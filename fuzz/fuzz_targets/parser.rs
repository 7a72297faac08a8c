//! Any text gives an error, or a module that makes its round trips.
#![no_main]

#[path = "../../tests/format/properties.rs"]
mod properties;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if !tegula::bytecode::is_bytecode(input) {
        properties::assert_handled(input);
    }
});
