//! `tegula verify`, `dis`, `as` and `opt`, as a shell uses them.
#![cfg(feature = "cli")]

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use tegula::ir::Version;

use crate::fixture;

fn tegula(args: &[&str], input: &[u8], reads_output: bool) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tegula"));
    let mut child = command
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    if !reads_output {
        child.stdout = None;
    }
    // A wrong call exits without reading.
    let _ = child.stdin.take().unwrap().write_all(input);
    child.wait_with_output().unwrap()
}

fn status_and_errors(args: &[&str], input: &str) -> (Option<i32>, String) {
    let output = tegula(args, input.as_bytes(), true);
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn text_and_bytecode_go_through_pipes() {
    let text = fixture(Version::V13_1, "mlir");
    let bytes = tegula(&["as", "-", "--bytecode-version", "13.4", "-o", "-"], &text, true).stdout;
    assert_eq!(tegula::bytecode::version_of(&bytes), Ok(Version::V13_4));
    let printed = tegula(&["dis", "-", "-g"], &bytes, true).stdout;
    assert_eq!(tegula(&["as", "-", "-o", "-"], &printed, true).stdout, fixture(Version::V13_1, "tilebc"));
}

#[test]
fn exit_status_tells_bad_input_from_a_wrong_call() {
    assert_eq!(status_and_errors(&["verify", "-"], "entry @k() {}"), (Some(0), String::new()));
    let excerpt = "<stdin>:2:3: error: there is no op `nop`\n 2 |   nop\n   |   ^\n";
    assert_eq!(status_and_errors(&["verify", "-"], "entry @k() {\n  nop\n}"), (Some(1), excerpt.into()));
    assert_eq!(status_and_errors(&["verify", "-"], "").0, Some(1));
    assert_eq!(status_and_errors(&["verify", "no such file"], "").0, Some(1));
    assert_eq!(status_and_errors(&["as", "-", "--bytecode-version", "13.6", "-o", "-"], "").0, Some(2));
    let (status, errors) = status_and_errors(&["opt", "-", "--passes", "cs"], "");
    assert!(status == Some(2) && errors.contains("the passes are"), "{errors}");
}

#[test]
fn opt_dumps_and_times_each_pass() {
    let args = ["opt", "-", "--passes", "infer-types,dce", "--print-after-all", "--timings"];
    let (status, log) = status_and_errors(&args, "entry @k() { %x = constant <f64: 1.0> : _ }");
    assert!(
        status == Some(0)
            && log.contains("// after dce")
            && log.contains("tile<f32>")
            && log.contains(" 1 ops"),
        "{log}"
    );
}

#[test]
fn a_closed_pipe_is_quiet() {
    let output = tegula(&["dis", "-"], &fixture(Version::V13_1, "mlir"), false);
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_failure_leaves_the_output_file_as_it_was() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kept.tilebc");
    std::fs::write(&path, "before").unwrap();
    let args = ["as", "-", "--bytecode-version", "13.1", "-o", path.to_str().unwrap()];
    assert_eq!(tegula(&args, &fixture(Version::V13_2, "mlir"), true).status.code(), Some(1));
    assert_eq!(std::fs::read(&path).unwrap(), b"before");
    assert!(tegula(&args, &fixture(Version::V13_1, "mlir"), true).status.success());
    assert_eq!(std::fs::read(&path).unwrap(), fixture(Version::V13_1, "tilebc"));
}

#[test]
#[cfg(unix)]
fn output_goes_through_links() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("links");
    let (link, target, text) = (folder.join("link"), folder.join("target"), "entry @k() {}");
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink("target", &link).unwrap();
    // The first time there is no target yet.
    for command in ["as", "dis"] {
        assert_eq!(status_and_errors(&[command, "-", "-o", link.to_str().unwrap()], text).0, Some(0));
        assert!(link.is_symlink());
        assert_eq!(
            std::fs::read(&target).unwrap(),
            tegula(&[command, "-", "-o", "-"], text.as_bytes(), true).stdout
        );
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
}
