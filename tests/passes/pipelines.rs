//! The text of pipelines, and users' own passes.

use tegula::ir::{Module, OpKind};
use tegula::passes::Pipeline;
use tegula::passes::pipeline::Registry;

const KERNEL: &str =
    "entry @k(%x: tile<i32>) { %y = negi %x : tile<i32> %t = print_tko \"%d\", %y : tile<i32> -> token }";

#[test]
fn a_misspelling_lists_what_is_valid() {
    for (text, message) in [
        ("cse,canonicalise", "no pass `canonicalise`; the passes are infer-types, canonicalize, cse"),
        ("unroll{mx=3}", "its options are max, max-ops"),
        ("unroll{max}", "NAME=VALUE"),
        ("unroll{max=many}", "option `max` of `unroll`: `many`"),
        ("cse{max=1}", "takes no options"),
        ("unroll{max=1", "no closing brace"),
        ("unroll{max=1}cse", "expected a comma"),
        ("cse,,dce", "no pass ``"),
    ] {
        let error = Pipeline::parse(text).err().expect(text);
        assert!(error.message().contains(message), "{error}");
    }
}

#[test]
fn own_passes_run_among_ours() {
    let mut registry = Registry::standard();
    registry.add("rename", "renames the module", &[("to", "renamed")], |options| {
        let name: String = options.get("to")?;
        Ok(move |module: &mut Module| {
            module.name = name.as_str().into();
            Ok(())
        })
    });
    let mut seen = Vec::new();
    let mut pipeline = registry.parse(" rename , unroll{max=2, max-ops=9},rename{to=other}").unwrap();
    pipeline
        .run_with(tegula::ir::parse(KERNEL).unwrap(), |step| {
            seen.push(format!("{} {}", step.pass, step.module.name))
        })
        .unwrap();
    assert_eq!(seen, ["rename renamed", "unroll renamed", "rename other"]);
}

#[test]
fn a_broken_module_is_put_down_to_its_pass() {
    let erase_negation = |module: &mut Module| {
        let negation = module.walk_all().find(|&op| module.kind(op) == OpKind::NegI).unwrap();
        module.erase(negation);
        Ok(())
    };
    let mut pipeline = Pipeline::parse("cse").unwrap().then("careless", erase_negation);
    let error = pipeline.run(tegula::ir::parse(KERNEL).unwrap()).unwrap_err().to_string();
    assert!(error.contains("not defined before") && error.contains("the pass `careless`"), "{error}");
}
