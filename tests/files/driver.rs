//! A file test must fail, at the right line, whenever what it says is false.

use tegula::ir::{Diagnostic, Module, OpKind, Origin};
use tegula::passes::pipeline::Registry;

use crate::driver;

const KERNEL: &str = "entry @k$1(%a: tile<f32>) {\n %x = negf %a : tile<f32>\n %y = absf %x : tile<f32>\n}";

/// The line and message of the one failure of `text`, or `None` if it passes.
fn failure(text: &str) -> Option<(u32, String)> {
    let report = driver().run_text("test.mlir".as_ref(), text);
    assert!(report.failures.len() <= 1 && report.passed + report.failures.len() > 0, "{report}");
    let failure = report.failures.first()?;
    let Origin::Text { line, .. } = failure.place().origin else { panic!("{report}") };
    Some((line, failure.message().into()))
}

#[track_caller]
fn assert_fails(text: &str, line: u32, message: &str) {
    let found = failure(text);
    assert!(found.as_ref().is_some_and(|found| found.0 == line && found.1.contains(message)), "{found:?}");
}

#[test]
fn checks_match_as_in_filecheck() {
    let checked =
        |checks: &str| format!("// RUN: tegula dis %s\n// {}\n{KERNEL}", checks.replace('\n', "\n// "));
    for holding in [
        "CHECK-LABEL: entry @k$1(\nCHECK-NEXT:   [[X:%[0-9]]]  = negf\nCHECK-SAME: {{tile<f[0-9]{2}}}>\nCHECK: absf [[X]] :",
        "CHECK-DAG: absf\nCHECK-DAG: negf\nCHECK: return",
        "CHECK-NOT: absf\nCHECK: negf\nCHECK-NOT: negf",
    ] {
        assert_eq!(failure(&checked(holding)), None);
    }
    assert_fails(&checked("CHECK: absf\nCHECK: negf"), 3, "`negf` is not in the output after");
    assert_fails(&checked("CHECK: entry\nCHECK-NEXT: absf"), 3, "not on the line after");
    assert_fails(&checked("CHECK: negf\nCHECK-SAME: absf"), 3, "not on the line of");
    assert_fails(&checked("CHECK-NOT: return\nCHECK: entry\nCHECK-NOT: negf\nCHECK: absf"), 4, "must not be");
    assert_fails(&checked("CHECK: [[X:%.]] = absf\nCHECK: return [[X]]"), 3, "not in the output");
    assert_fails(&checked("CHECK: [[UNSET]]"), 2, "UNSET");
    assert_fails(&checked("CHECK-NXT: negf"), 2, "must end in -NEXT");
}

#[test]
fn a_command_must_exit_as_its_line_says() {
    assert_fails(KERNEL, 1, "no `// RUN:` line");
    assert_fails("// RUN: rm %s", 1, "expected `tegula`");
    assert_fails(
        "// RUN: tegula verify %s\nentry @k() { nop }",
        1,
        "exited with 1, not 0\ntest.mlir:2:14: error",
    );
    assert_fails(&format!("// RUN: not tegula verify %s\n{KERNEL}"), 1, "exited with 0, not 1");
    assert_fails("// RUN: not tegula verify %s --nonsense", 1, "exited with 2, not 1");
    assert_eq!(
        failure("// RUN: not tegula verify %s\n// CHECK: error: there is no op\nentry @k() { nop }"),
        None
    );
    assert_eq!(driver().run(["no-such-folder", "docs"]).failures.len(), 2);
}

#[test]
fn parts_and_prefixes_are_tested_apart() {
    let text = format!(
        "// RUN(OLD): tegula dis %s\r// RUN(NEW): tegula opt %s --passes dce\r// -----\r\
         // CHECK: entry\r// OLD: negf\r// NEW-NOT: negf\r{KERNEL}\r// -----\r// CHECK-NOT: negf\rentry @other() {{}}"
    );
    let report = driver().run_text("test.mlir".as_ref(), &text);
    assert_eq!((report.passed, report.failures.len()), (4, 0), "{report}");
    assert_fails(&text.replace("NEW-NOT", "NEW"), 6, "`negf` is not in the output");
}

#[test]
fn expected_diagnostics_must_be_the_ones_given() {
    let text = "// RUN: tegula verify %s\nentry @fine() {}\n// -----\nentry @k(%i: tile<i32>) {
        // expected-error @+1 {{expected lhs to be a tile of f16}}
        %x = addf %i, %i : tile<i32>
        %y = negf %i : tile<i32> // expected-error {{`negf`}}
    }";
    assert_eq!(failure(text), None);
    assert_fails(&text.replace("@+1", "@-1"), 4, "this line has no error with");
    assert_fails(&text.replace("of f16", "of i4"), 6, "this line has no error with");
    assert_fails(&text.replace("// expected-error {{`negf`}}", ""), 7, "an error was not expected");
    assert_fails(&text.replace("expected-error @", "expected-eror @"), 5, "expected `expected-error`");
}

#[test]
fn a_callers_own_passes_run_with_no_program() {
    let mut registry = Registry::standard();
    registry.add("no-absf", "refuses `absf`", &[], |_| {
        Ok(|m: &mut Module| -> Result<(), Diagnostic> {
            m.walk_all()
                .find(|&op| m.kind(op) == OpKind::AbsF)
                .map_or(Ok(()), |op| Err(m.error(op, "not here")))
        })
    });
    let text = format!(
        "// RUN: tegula opt %s --passes dce,no-absf\n// CHECK: entry\n// CHECK-NEXT: return\n{KERNEL}\n// -----\n\
         // RUN: tegula opt %s --passes no-absf\n// expected-error @+3 {{{{not here}}}}\n{KERNEL}"
    );
    let report =
        driver().program(["no-such-program"]).registry(registry).run_text("test.mlir".as_ref(), &text);
    assert_eq!((report.passed, report.failures.len()), (2, 0), "{report}");
}
