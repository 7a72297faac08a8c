//! Other ways to write the same module.

use tegula::ir::Version;

use crate::{fixture, verified};

fn printed(text: impl AsRef<[u8]>) -> String {
    verified(text).unwrap().display().locations(true).to_string()
}

#[test]
fn encodings_and_line_ends_do_not_matter() {
    let clean = String::from_utf8(fixture(Version::V13_1, "mlir")).unwrap();
    let windows = format!("\u{feff}// Größe 大きさ\r\n{}", clean.replace('\n', "\r\n").replace("  ", "\t"));
    let wide = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let old_mac = clean.replace('\n', "\r");
    for variant in [windows.clone().into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes), old_mac.into()] {
        assert_eq!(printed(variant), printed(&clean));
    }
}

#[test]
fn malformed_bytes_are_an_error_with_a_place() {
    let message = |bytes: &[u8]| verified(bytes).unwrap_err().to_string();
    assert_eq!(
        message(b"entry @k() {}\r// Gr\xf6\xdfe"),
        "test.mlir:2:6: this is neither Tile IR bytecode nor UTF-8 text"
    );
    assert!(
        message(b"\xff\xfee\0\x00\xd8").ends_with("1:2: this is neither Tile IR bytecode nor UTF-16LE text")
    );
    assert!(message(b"e\0n\0t\0r\0y\0").contains("the text has NULs, as UTF-16 does"));
}

#[test]
fn every_line_end_counts_once_in_places_and_excerpts() {
    for end in ["\n", "\r\n", "\r"] {
        let text = ["entry @k() {", "", "  nop", "}"].join(end);
        let shown = tegula::ir::parse(&text).unwrap_err().render(Some(&text));
        assert_eq!(shown, "3:3: error: there is no op `nop`\n 3 |   nop\n   |   ^\n", "{end:?}");
    }
}

#[test]
fn an_attribute_dictionary_may_follow_an_entry() {
    assert_eq!(
        printed("entry @k() { return } {cuda_tile.loop_split = 0} entry @l() {}"),
        printed("entry @k() {} entry @l() {}")
    );
    assert_eq!(verified("entry @k() {} {split}").unwrap_err().message(), "an entry has no attribute `split`");
}

#[test]
fn a_parameter_keeps_its_divisor_and_a_subprogram_its_flag() {
    let text = r#"entry @k(%n: tile<i32>, %p: tile<ptr<f32>> {cuda_tile.div_by = #cuda_tile.div_by<16>}) {} loc(#entry)
        #file = #cuda_tile.di_file<"k.rs" in "src">
        #scope = #cuda_tile.di_subprogram<file = #file, line = 1, name = "k", linkageName = "k", scopeLine = 1,
            compileUnit = #cuda_tile.di_compile_unit<file = #file>, flags = declaration>
        #entry = #cuda_tile.di_loc<loc("k.rs":1:1) in #scope>"#;
    let bytes = tegula::bytecode::write(&verified(text).unwrap()).unwrap();
    let again = printed(&bytes);
    assert!(again.contains("%arg1: tile<ptr<f32>> {cuda_tile.div_by = #cuda_tile.div_by<16>})"), "{again}");
    assert!(again.contains("scopeLine = 1, flags = declaration>"), "{again}");
    assert_eq!(printed(&again), printed(text));
    for (dropped, kept) in
        [(", flags = declaration", "cuda_tile.div_by"), ("cuda_tile.div_by = ", "only declared")]
    {
        let other = if dropped.starts_with(',') { "" } else { "other.note = " };
        let module = verified(text.replace(dropped, other)).unwrap();
        let error = tegula::bytecode::write_as(&module, Version::V13_4).unwrap_err();
        assert!(error.message().contains(kept) && error.message().contains("needs version 13.5"), "{error}");
    }
    let generic = r#""cuda_tile.entry"() <{sym_name = "k", function_type = (tile<i32>) -> (),
        arg_attrs = [{cuda_tile.div_by = #cuda_tile.div_by<4>}]}> ({ ^bb0(%n: tile<i32>): return }) : () -> ()"#;
    assert_eq!(printed(generic), printed("entry @k(%n: tile<i32> {cuda_tile.div_by = div_by<4>}) {}"));
}

#[test]
fn modules_are_equal_whatever_their_names_locations_and_history() {
    let text = "entry @k(%a: tile<f32>, %b: tile<f32>, %c: tile<i1>) {
        %x = subf %a, %b : tile<f32>
        if %c { %y = negf %x : tile<f32> }
    }";
    let module = verified(text).unwrap();
    let mut edited = verified(text.replace("%x =", "%unused = iota : tile<4xi8> %x =")).unwrap().into_inner();
    let unused = edited.walk_all().next().unwrap();
    edited.erase(unused);
    let bytecode = verified(tegula::bytecode::write(&module).unwrap()).unwrap();
    for same in [&edited, &*bytecode, &*verified(text.replace("f32> }", "f32> loc(\"a.py\":1:2) }")).unwrap()]
    {
        assert!(*same == *module && same.fingerprint() == module.fingerprint());
    }
    let changes = [
        ("%a, %b :", "%b, %a :"),
        ("%b : ", "%b rounding<zero> : "),
        ("f32", "f16"),
        ("negf", "absf"),
        ("@k", "@l"),
        ("if %c { ", "if %c {} else { "),
        ("if %c { %y = negf %x : tile<f32> }", "if %c {} %y = negf %x : tile<f32>"),
        ("tile<i1>)", "tile<i1>) optimization_hints=<sm_90 = {occupancy = 2}>"),
    ];
    for (old, new) in changes {
        let other = verified(text.replace(old, new)).unwrap();
        assert!(other != module && other.fingerprint() != module.fingerprint(), "{new}");
    }
}

#[test]
fn the_generic_form_is_the_custom_one() {
    let custom = r#"
    cuda_tile.module @m attributes {producer = "p"} {
      global private @g alignment = 8 <i32: [1, 2]> : tile<2xi32>
      entry @k(%p: tile<ptr<f32>>, %c: tile<i1>) optimization_hints=<sm_90 = {occupancy = 2}> {
        %zero = constant <f32: 0.0> : tile<f32>
        %x, %t = load_ptr_tko acquire device %p, %c, %zero : tile<ptr<f32>>, tile<i1>, tile<f32> -> tile<f32>, token
        if %c {
          %y = fpowf %x, %x : tile<f32> loc("a.py":1:2)
          %z = addf %y, %y rounding<zero> flush_to_zero : tile<f32>
        }
      }
    }"#;
    let generic = r#"
    !f = !cuda_tile.tile<f32>
    "builtin.module"() ({ "cuda_tile.module"() <{sym_name = "m", producer = "p"}> ({
      "cuda_tile.global"() <{sym_name = "g", alignment = 8 : i64, value = dense<[1, 2]> : tensor<2xi32>,
                             symbol_visibility = #cuda_tile.symbol_visibility<private>}> : () -> ()
      "cuda_tile.entry"() <{sym_name = "k", function_type = (!cuda_tile.tile<ptr<f32>>, !cuda_tile.tile<i1>) -> (),
                            optimization_hints = #cuda_tile.optimization_hints<sm_90 = {occupancy = 2 : i32}>}> ({
      ^bb0(%p: !cuda_tile.tile<!cuda_tile.ptr<f32>>, %c: !cuda_tile.tile<i1>):
        %0 = "cuda_tile.constant"() <{value = dense<0.0> : !f}> : () -> !f
        %1:2 = "cuda_tile.load_ptr_tko"(%p, %c, %0) <{memory_ordering_semantics = 2 : i32, memory_scope = 1 : i32,
            operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (tile<ptr<f32>>, tile<i1>, !f) -> (!f, !cuda_tile.token)
        "cuda_tile.if"(%c) ({
          %2 = cuda_tile.pow %1#0, %1#0 : !f loc(fused[unknown, "name"(#here)])
          %3 = "cuda_tile.addf"(%2, %2) {flush_to_zero, rounding_mode = #cuda_tile.rounding<zero>, other.note = 1} : (!f, !f) -> !f
          "cuda_tile.yield"() : () -> ()
        }, {}) : (tile<i1>) -> ()
        "cuda_tile.return"() : () -> ()
      }) : () -> ()
    }) : () -> () }) : () -> ()
    #here = loc("a.py":1:2 to 3:4)"#;
    assert_eq!(printed(generic), printed(custom));
}

#[test]
fn a_padding_without_a_mask_is_not_read_as_a_mask() {
    for (ty, operand) in [("i8", "%fill"), ("i1", "padding = %fill")] {
        let module = verified(format!(
            "entry @k(%p: tile<ptr<{ty}>>, %fill: tile<{ty}>) {{
               %x, %t = load_ptr_tko weak %p, {operand} : tile<ptr<{ty}>>, tile<{ty}> -> tile<{ty}>, token }}"
        ));
        let module = module.unwrap();
        assert_eq!(module.mask(module.walk_all().next().unwrap()), None);
        crate::properties::assert_round_trips(&module);
    }
}

#[test]
fn an_f16_identity_serves_a_bf16_reduction() {
    let text = "testing$func @f(%x: tile<8xbf16>) {
        %r = reduce %x dim=0 identities=[IDENTITY] : _ -> tile<bf16> (%a: tile<bf16>, %b: tile<bf16>) { yield %a : _ } }";
    assert_eq!(
        printed(text.replace("IDENTITY", "0xFC00 : f16")),
        printed(text.replace("IDENTITY", "0xFF80 : bf16"))
    );
}

#[test]
fn no_attribute_of_a_module_global_or_entry_is_passed_over() {
    let global = |attribute| {
        verified(format!(
            r#""cuda_tile.global"() <{{sym_name = "g", value = dense<1> : tensor<2xi32>, {attribute}}}> : () -> ()"#
        ))
    };
    let constant = ["constant", "constant = true", "constant = false"]
        .map(|text| global(text).unwrap().globals()[0].constant);
    assert_eq!(constant, [true, true, false]);
    let entry = r#""cuda_tile.entry"() <{sym_name = "k", function_type = () -> (), hints = 1}> ({ return }) : () -> ()"#;
    for (result, message) in [
        (global("aligment = 64"), "a global has no attribute `aligment`"),
        (verified(entry), "an entry has no attribute `hints`"),
        (verified("module @m attributes {prodcer = \"p\"} {}"), "a module has no attribute `prodcer`"),
    ] {
        assert_eq!(result.unwrap_err().message(), message);
    }
}
