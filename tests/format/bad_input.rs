//! Damaged, deep and outsized input gives an error, never a panic, a hang or a huge allocation.

use tegula::bytecode;
use tegula::ir::{Builder, Hints, Origin, Version, limits};
use tegula::passes::Pipeline;

use crate::properties::{assert_handled, assert_round_trips};
use crate::{fixture, verified};

#[test]
fn every_truncation_of_bytecode_is_an_error_with_an_offset() {
    for bytes in Version::ALL.iter().map(|&version| fixture(version, "tilebc")) {
        for len in 0..bytes.len() {
            let error = bytecode::read(&bytes[..len]).unwrap_err();
            assert!(
                matches!(error.place().origin, Origin::Byte(offset) if offset as usize <= len),
                "{error}"
            );
        }
    }
}

#[test]
fn every_changed_byte_of_bytecode_is_handled() {
    for bytes in Version::ALL.iter().map(|&version| fixture(version, "tilebc")) {
        for (offset, &byte) in bytes.iter().enumerate() {
            for changed in [0, 0xff, byte ^ 1, byte ^ 0x80, byte.wrapping_add(3)]
                .into_iter()
                .filter(|&changed| changed != byte)
            {
                assert_handled(&[&bytes[..offset], &[changed], &bytes[offset + 1..]].concat());
            }
        }
    }
}

#[test]
fn cut_and_changed_text_is_handled() {
    let replacements = b"\"%#!-0x<>({[,:\\\n\xff_9";
    for text in Version::ALL.iter().map(|&version| fixture(version, "mlir")) {
        for offset in 0..text.len() {
            assert_handled(&text[..offset]);
            assert_handled(
                &[&text[..offset], &[replacements[offset % replacements.len()]], &text[offset + 1..]]
                    .concat(),
            );
        }
    }
}

fn nested(depth: usize) -> String {
    format!(
        "entry @k(%c: tile<i1>) {{ {} print \"\" {} }}",
        "if %c { ".repeat(depth - 1),
        "}".repeat(depth - 1)
    )
}

/// A chain of call sites, as deep as this, whose aliases stand after or before their uses.
fn call_chain(depth: usize, is_forward: bool) -> String {
    let mut aliases: Vec<_> =
        (1..=depth).map(|n| format!("#l{n} = loc(callsite(#l0 at #l{}))\n", n - 1)).collect();
    if is_forward {
        aliases.reverse();
    }
    format!("entry @k() {{ return loc(#l{depth}) }}\n#l0 = loc(\"f\":1:1)\n{}", aliases.concat())
}

#[test]
fn the_deepest_allowed_input_goes_through_everything() {
    let mut passes =
        Pipeline::parse("infer-types,canonicalize,licm,unroll,split-loops,ranges,simplify-tokens,cse,dce")
            .unwrap();
    for text in [nested(limits::MAX_NESTING), call_chain(limits::MAX_DEBUG_DEPTH, false)] {
        let module = verified(text).unwrap();
        assert_round_trips(&module);
        passes.run(module.into_inner()).unwrap();
    }
}

#[test]
fn past_a_limit_is_a_refusal_that_says_so() {
    let in_kernel = |op: String| format!("entry @k() {{ %x = {op} }}");
    let doubling: String = (1..200).map(|n| format!("#a{n} = [#a{0}, #a{0}]\n", n - 1)).collect();
    let repeated = "print #long\n".repeat(limits::MAX_EXPANDED_BYTES / (1 << 20) + 1);
    verified(format!("#a0 = 1\n{doubling}entry @k() {{}}")).unwrap();
    for text in [
        nested(limits::MAX_NESTING + 1),
        nested(100_000),
        call_chain(limits::MAX_DEBUG_DEPTH + 1, false),
        call_chain(100_000, true),
        "#a = #b\n#b = #a".into(),
        "!a = !cuda_tile.tile<4x!a>".into(),
        format!("#a = {}", "[".repeat(100_000)),
        format!("#a = loc({})", "callsite(".repeat(100_000)),
        in_kernel(format!("constant <i8: {}", "[".repeat(100_000))),
        in_kernel(format!("iota : tile<{}", "ptr<".repeat(100_000))),
        in_kernel(format!("iota : {}", "partition_view<tile=(1), ".repeat(100_000))),
        in_kernel(format!("iota : tile<{}i8>", "1x".repeat(limits::MAX_RANK + 1))),
        (0..3)
            .map(|n| format!("global @g{n} <i64: 1> : tile<{}xi64>\n", limits::MAX_TILE_ELEMENTS))
            .collect(),
        format!("#long = \"{}\"\nentry @k() {{ {repeated} }}", "x".repeat(1 << 20)),
    ] {
        let error = verified(&text).expect_err(&text[..text.len().min(80)]);
        assert!(error.message().contains("limit"), "{error}");
    }
}

#[test]
fn a_length_in_bytecode_cannot_outgrow_the_file() {
    let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    for section in 1..=6 {
        let header = b"\x7fTileIR\0\x0d\x01\0\0";
        let error = bytecode::read(&[header, &[section, 8][..], &huge, &[0]].concat()).unwrap_err();
        assert!(error.message().contains("cannot fit"), "{error}");
        assert!(
            bytecode::read(&[header, &[section][..], &huge].concat())
                .unwrap_err()
                .message()
                .contains("more bytes")
        );
    }
}

#[test]
fn the_writer_refuses_what_the_reader_would() {
    let written = |hints: usize, messages: usize| {
        let (mut b, long) = (Builder::new(), "x".repeat(1 << 20));
        b.kernel("k", [], |b, []| {
            b.set_kernel_hints(
                (0..hints).fold(Hints::default(), |all, n| all.with("sm_90", &format!("h{n}"), 1)),
            )?;
            (0..messages).try_for_each(|_| b.print(&long, &[]).map(drop))
        })?;
        bytecode::write(&b.finish()?)
    };
    let messages = limits::MAX_EXPANDED_BYTES >> 20;
    assert_eq!(
        bytecode::read(&written(limits::MAX_HINTS, messages - 1).unwrap()).unwrap().op_count(),
        messages
    );
    for (refused, what) in [(written(limits::MAX_HINTS + 1, 0), "hints"), (written(0, messages), "in use")] {
        let error = refused.unwrap_err();
        assert!(error.message().contains("limit") && error.message().ends_with(what), "{error}");
    }
}
