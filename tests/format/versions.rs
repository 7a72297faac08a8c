//! What each version can hold.

use tegula::bytecode;
use tegula::ir::{Origin, Version};

use crate::{fixture, verified};

#[test]
fn a_missing_feature_is_named_with_its_first_version() {
    for (line, message) in [
        ("%r = atan2 %x, %x : tile<f32>", "`atan2`: the op needs version 13.2"),
        (
            "%r = tanh %x rounding<approx> : tile<f32>",
            "`tanh`: the attribute `rounding_mode` needs version 13.2",
        ),
        (
            "%r = constant <f8E8M0FNU: 1.0> : tile<f8E8M0FNU>",
            "`constant`: the type f8E8M0FNU needs version 13.2",
        ),
        (
            "%t = print_tko \"\" -> token %u = join_tokens %t, %t : token",
            "`print_tko`: ordering by a token needs version 13.2",
        ),
        ("%r = exp %x rounding<approx> : tile<f32>", "needs version 13.3"),
        (
            "%r = ftoi %x signed saturating : tile<f32> -> tile<i8>",
            "the attribute `saturating` needs version 13.4",
        ),
        ("%r = ftof %x rounding<zero> : tile<f32> -> tile<f16>", "the rounding mode zero needs version 13.4"),
        (
            "%r, %t = load_ptr_tko weak %p optimization_hints = <default = {latency = 1}> : _ -> tile<i8>, token",
            "a hint for `default` needs version 13.3",
        ),
        ("loop { return }", "`return`: returning from a `loop` needs version 13.4"),
        (
            "%r = ptr_to_ptr %p : tile<ptr<i8>> -> tile<ptr<i8, <unicast>>>",
            "the pointer kind unicast needs version 13.5",
        ),
    ] {
        let module = verified(format!("entry @k(%x: tile<f32>, %p: tile<ptr<i8>>) {{\n{line}\n}}")).unwrap();
        let error = bytecode::write_as(&module, Version::V13_1).unwrap_err();
        assert!(
            error.message().contains(message) && matches!(error.place().origin, Origin::Text { line: 2, .. }),
            "{error}"
        );
        assert!(
            message.ends_with(&bytecode::version_of(&bytecode::write(&module).unwrap()).unwrap().to_string())
        );
    }
}

#[test]
fn later_versions_and_previews_are_refused_by_name() {
    for (header, message) in [
        ([13, 6, 0, 0], "version 13.6 is not supported"),
        ([14, 0, 0, 0], "14.0"),
        ([13, 5, 1, 0], "preview"),
    ] {
        let mut bytes = fixture(Version::V13_5, "tilebc");
        bytes[8..12].copy_from_slice(&header);
        let error = bytecode::read(&bytes).unwrap_err();
        assert!(error.message().contains(message) && error.place().origin == Origin::Byte(8), "{error}");
    }
    let mut bytes = fixture(Version::V13_2, "tilebc");
    bytes[9] = 1;
    assert!(bytecode::read(&bytes).unwrap_err().message().contains("`atan2` needs version 13.2"));
}

#[test]
fn a_false_flag_is_written_as_false() {
    let text = "entry @k(%x: tile<f32>) { %r = \"cuda_tile.addf\"(%x, %x) {flush_to_zero = FLAG} : (tile<f32>, tile<f32>) -> tile<f32> }";
    for flag in [false, true] {
        let module = verified(text.replace("FLAG", &flag.to_string())).unwrap();
        let read = bytecode::read(&bytecode::write(&module).unwrap()).unwrap();
        assert_eq!(read.flush_to_zero(read.walk_all().next().unwrap()), flag);
    }
}

#[test]
fn bytecode_refuses_what_only_text_has() {
    for (text, message) in
        [("testing$func @f(%x: tile<4xf32>) {}", "testing$func"), ("entry @k(%t: token) {}", "parameter 0")]
    {
        assert!(bytecode::write(&verified(text).unwrap()).unwrap_err().message().contains(message));
    }
}

/// `cutile-ir` writes them so.
#[test]
fn a_function_section_may_end_in_padding() {
    let module = verified("entry @k() {}").unwrap();
    let bytes = bytecode::write(&module).unwrap();
    // The section's length is at 13, and its contents at 16.
    let end = 16 + usize::from(bytes[13]);
    for (filler, is_accepted) in [(0xcb, true), (0, false)] {
        let mut padded = [&bytes[..end], &[filler; 8], &bytes[end..]].concat();
        padded[13] += 8;
        assert_eq!(
            bytecode::read(&padded).is_ok_and(|read| read.to_string() == module.to_string()),
            is_accepted
        );
    }
}
