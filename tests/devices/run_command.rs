//! `tegula run` and `tegula compile`.

use std::process::Stdio;

use tegula::runtime::{Compiled, TensorFile, read_npy, read_safetensors};

use crate::files::{npy, safetensors};
use crate::support::{Folder, INCREMENT, assert_exits, assert_says, module_text};

fn prepared(test: &str) -> Folder {
    let folder = Folder::new(test);
    folder.write("k.mlir", module_text(INCREMENT));
    folder.write("x.npy", npy("'<f4'", "False", "(2, 4)", &[0; 32]));
    folder
}

#[test]
fn an_output_s_contents_are_what_its_name_says() {
    let folder = prepared("npy-out");
    let run = |words| folder.tegula(&format!("run k.mlir --device cpu --tensors x=x.npy --args=x,2 {words}"));
    assert_exits(&run("-o only.npy"), 0, &[]);
    assert_exits(&run("--tensors y=x.npy -o x=named.npy"), 0, &[]);
    for name in ["only.npy", "named.npy"] {
        let array = read_npy(&folder.read(name)).unwrap();
        assert_eq!((array.shape(), &array.to_f64()[..3]), (&[2, 4][..], &[1.0, 1.0, 0.0][..]));
    }
    assert_exits(&run("--tensors y=x.npy -o out.npy"), 1, &["holds one tensor", "NAME=FILE.npy"]);
    assert_exits(&run("-o z=out.npy"), 1, &["a NAME of [\"x\"]"]);
    assert_exits(&run("-o out.npz"), 1, &["cannot write out.npz"]);
    assert_exits(&run("-o out.pt"), 1, &["cannot write out.pt"]);
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 4);
}

#[test]
fn metadata_and_tensors_of_other_types_survive_a_run() {
    let folder = prepared("foreign");
    let header =
        r#"{"__metadata__":{"format":"pt"},"c":{"dtype":"C64","shape":[1,2],"data_offsets":[0,16]}}"#;
    folder.write("in", safetensors(header, &[5; 16]));
    let run = |words| {
        folder.tegula(&format!("run k.mlir --device cpu --tensors in --tensors x=x.npy -o o {words}"))
    };
    assert_exits(&run("--args=x,2"), 0, &[]);
    let mut written = TensorFile::read(&folder.read("o")).unwrap();
    assert_eq!(written.tensors.remove("x").unwrap().to_f64()[1], 1.0);
    assert_eq!(
        (&*written.metadata["format"], &written),
        ("pt", &TensorFile::read(&folder.read("in")).unwrap())
    );
    assert_exits(&run("--args=c+0,2"), 1, &["\"c\" has the element type C64"]);
}

#[test]
fn run_writes_every_tensor_back() {
    let folder = prepared("run");
    for device in ["auto", "cpu", "emu"] {
        let command = format!(
            "run k.mlir --device {device} --check --tensors x=x.npy --tensors y=x.npy --args=x+16,2 --out o"
        );
        assert_exits(&folder.tegula(&command), 0, &[]);
        let tensors = read_safetensors(&folder.read("o")).unwrap();
        assert_eq!(tensors["x"].to_f64(), [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
        assert_eq!((tensors["y"].shape(), tensors["y"].to_f64()), (&[2, 4][..], vec![0.0; 8]));
    }
}

#[test]
fn a_failed_run_says_why_and_leaves_the_output_alone() {
    let folder = prepared("failed-run");
    folder.write("o", "before");
    let cases: [(&str, i32, &[&str]); 9] = [
        ("--args=x", 1, &["takes 2 arguments (ptr<f32>, i32), and got 1"]),
        ("--args=z,2", 1, &["parameter 0 (ptr<f32>)", "--tensors (x)", "\"z\""]),
        ("--args=x,2.5", 1, &["parameter 1 (i32) wants an integer"]),
        ("--args=x,64", 1, &["k.mlir:9:", "out of bounds"]),
        ("--args=x,2 --entry other", 1, &["no kernel is named \"other\"", "\"increment\""]),
        ("--args=x,2 --tensors x=x.npy", 1, &["given twice"]),
        ("--args=x,2 --tensors x.npy", 1, &["needs a name"]),
        ("--args=x,2 --tensors k.mlir", 1, &["k.mlir: not .safetensors"]),
        ("--args=x,2 --grid 1,1,1,1", 2, &["at most three"]),
    ];
    for (words, status, parts) in cases {
        assert_exits(
            &folder.tegula(&format!("run k.mlir --device cpu --tensors x=x.npy --out o {words}")),
            status,
            parts,
        );
        assert_eq!(folder.read("o"), b"before");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let folder = Folder::new("pipe");
    let chatty = r#"entry @k() {
      %lanes = iota : tile<4096xi32>
      %t = print_tko "%d\n", %lanes : tile<4096xi32> -> token
      return
    }"#;
    folder.write("k.mlir", module_text(chatty));
    folder.write("quiet.mlir", "entry @k() {}");
    for words in [
        "run k.mlir --device cpu --grid 16",
        "run k.mlir --device emu",
        "run quiet.mlir --device cpu --out -",
        "compile k.mlir --arch sm_90",
        "explain k.mlir --arch sm_90",
    ] {
        let mut command = folder.command(env!("CARGO_BIN_EXE_tegula"), words);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let done = child.wait_with_output().unwrap();
        assert_eq!((done.status.code(), &done.stderr[..]), (Some(0), &b""[..]), "{words}");
    }
}

#[test]
fn prints_do_not_get_into_the_tensors() {
    let folder = Folder::new("mixed-output");
    folder.write("k.mlir", "entry @k() { print \"hello\" }");
    let done = folder.tegula("run k.mlir --device cpu --out -");
    assert_exits(&done, 1, &["k.mlir:1:14", "--out must name a file"]);
    assert_eq!(done.stdout, b"");
}

#[test]
fn a_float_argument_must_be_in_range() {
    let folder = Folder::new("float-range");
    folder.write("k.mlir", "entry @k(%x: tile<f16>) { print \"%g\", %x : tile<f16> }");
    let run = |word| folder.tegula(&format!("run k.mlir --device cpu --args={word}"));
    for (word, printed) in [("65504", "65504"), ("-inf", "-inf"), ("nan", "nan"), ("1e-30", "0")] {
        assert_eq!(run(word).stdout, printed.as_bytes());
    }
    for word in ["65520", "-1e9", "1e999"] {
        assert_exits(&run(word), 1, &["parameter 0 (f16) wants a number within the range of f16"]);
    }
}

#[test]
fn names_and_messages_cannot_steer_a_terminal() {
    let folder = Folder::new("controls");
    let text = r#"entry @"k\1B"(%c: tile<i1>) { assert %c, "why\1B[2J" : tile<i1> loc("a\0A\1B.py":3:4) }"#;
    folder.write("k.mlir", text);
    for device in ["cpu", "emu"] {
        let done = folder.tegula(&format!("run k.mlir --device {device} --args=0"));
        assert_exits(&done, 1, &[r"why\u{1b}[2J"]);
        assert!(!done.stderr.contains(&0x1b));
    }
    assert_exits(&folder.tegula("run k.mlir --device cpu --args=0"), 1, &[r"(from a\n\u{1b}.py:3:4)"]);
}

#[test]
fn compile_writes_ptx_or_a_saved_kernel() {
    let folder = prepared("compile");
    let ptx =
        String::from_utf8(folder.tegula("compile k.mlir --arch sm_80 -O0 --lineinfo -o -").stdout).unwrap();
    assert_says(ptx, &[".target sm_80", ".entry increment", ".reqntid", "k.mlir"]);
    assert_exits(&folder.tegula("compile k.mlir --arch sm_90 --emit kernel -o saved"), 0, &[]);
    assert_eq!(
        unsafe { Compiled::from_bytes(&folder.read("saved")) }.unwrap().kernels()[0].name,
        "increment"
    );
    assert_exits(&folder.tegula("compile k.mlir --arch sm_52"), 2, &["sm_75"]);
}
