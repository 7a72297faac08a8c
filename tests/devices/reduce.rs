//! `tegula reduce` and `tegula differential`, and the judge behind them.

use tegula::differential::{Argument, Case, Launch, judge};
use tegula::ir::OpKind;
use tegula::reduce::Reducer;
use tegula::runtime::{Arch, Array, DType, Device, Options, read_safetensors, write_safetensors};
use tegula::smith::{Family, Program};

use crate::support::{Folder, INCREMENT, assert_exits, assert_says, module};

fn kinds(folder: &Folder, file: &str) -> Vec<&'static str> {
    let module = tegula::load(file, &folder.read(file)).unwrap().verify().unwrap();
    module.walk_all().map(|op| module.kind(op).mnemonic()).collect()
}

#[test]
#[cfg(unix)]
fn a_script_that_crashes_and_hangs_still_guides_a_reduction() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new("reduce-script");
    let program = Program::of_family(Family::Attention, 1);
    folder.write("big.tilebc", tegula::bytecode::write(&program.module).unwrap());
    let script = format!(
        "#!/bin/sh\n{} dis \"$1\" | grep -q mmaf && exit 0\n[ -e hung ] && kill -SEGV $$\ntouch hung; sleep 100\n",
        env!("CARGO_BIN_EXE_tegula")
    );
    folder.write("test.sh", script);
    std::fs::set_permissions(folder.0.join("test.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_exits(
        &folder.tegula("reduce big.tilebc --test test.sh -o small.mlir --timeout 3"),
        0,
        &["ops became"],
    );
    assert!(folder.0.join("hung").exists());
    let left = kinds(&folder, "small.mlir");
    assert!(left.contains(&"mmaf") && left.len() <= 8, "{left:?}");
    assert_exits(
        &folder.tegula("reduce small.mlir --test false -o none.mlir"),
        1,
        &["does not show the fault"],
    );
    assert_exits(&folder.tegula("reduce small.mlir -o none.mlir"), 2, &["--test"]);
    assert!(!folder.0.join("none.mlir").exists());
}

#[test]
fn a_script_gets_the_launch_and_the_output_replays_it() {
    let folder = Folder::new("reduce-launch");
    let failing = INCREMENT.replace(
        "  return",
        "%small = cmpf less_than ordered %new, %limit : tile<64xf32> -> tile<64xi1>\n\
         assert %small, \"too large\" : tile<64xi1>",
    );
    folder
        .write("k.mlir", failing.replace("%one =", "%limit = constant <f32: 200.0> : tile<64xf32>\n%one ="));
    let x = Array::from_fn(DType::F32, &[256], |index| index as f64).unwrap();
    folder.write("in.safetensors", write_safetensors(&[("x".into(), x)].into()).unwrap());
    folder.write(
        "test.sh",
        format!(
            "{} run --device cpu \"$@\" 2>&1 | grep -q 'failed: too large'",
            env!("CARGO_BIN_EXE_tegula")
        ),
    );
    let mut command = folder.command(
        env!("CARGO_BIN_EXE_tegula"),
        "reduce k.mlir -o out.mlir --grid 4 --tensors in.safetensors --args=x,256",
    );
    assert_exits(&command.args(["--test", "sh test.sh"]).output().unwrap(), 0, &[]);
    assert!(kinds(&folder, "out.mlir").len() <= 3, "{:?}", kinds(&folder, "out.mlir"));
    assert_says(
        String::from_utf8(folder.read("out.mlir")).unwrap(),
        &["// RUN: tegula run %s", "--grid=1,1,1"],
    );
    assert_says(
        String::from_utf8(folder.tegula("test out.mlir").stdout).unwrap(),
        &["too large", "0 passed, 1 failed"],
    );
    assert_eq!(read_safetensors(&folder.read("in.safetensors")).unwrap()["x"].shape(), [256]);
}

#[test]
fn a_refusal_is_reduced_to_its_cause() {
    let folder = Folder::new("reduce-compile");
    let refused =
        INCREMENT.replace("f32", "f8E4M3FN").replace("tile=(64),", "tile=(64), padding_value = pos_inf,");
    folder.write(
        "k.mlir",
        refused.replace("addf %old, %one", "bitcast %old : _ -> tile<64xf8E4M3FN> //")
            + "\nentry @other() {}",
    );
    assert_exits(&folder.tegula("reduce k.mlir --fails-to-compile --arch sm_100 -o out.mlir"), 0, &[]);
    assert_eq!(kinds(&folder, "out.mlir"), ["constant", "make_tensor_view", "make_partition_view", "return"]);
    assert_says(
        String::from_utf8(folder.read("out.mlir")).unwrap(),
        &["has no infinity", "RUN: tegula compile %s --arch=sm_100"],
    );
}

#[test]
#[cfg(unix)]
fn differential_reduces_what_it_finds_to_a_file_test() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new("differential");
    assert_says(
        String::from_utf8(folder.tegula("differential --seeds 0..3 --device cpu").stdout).unwrap(),
        &["3 programs agree"],
    );
    assert!(!folder.0.join("failures").exists());

    // The fault is in an assembler that has no tensor cores.
    folder.write(
        "ptxas",
        "#!/bin/sh\nif grep -q mma.sync \"$3\"; then echo no mma >&2; exit 1; fi; touch \"$5\"\n",
    );
    std::fs::set_permissions(folder.0.join("ptxas"), PermissionsExt::from_mode(0o755)).unwrap();
    let with_ptxas = |words| {
        folder
            .command(env!("CARGO_BIN_EXE_tegula"), words)
            .env("TEGULA_PTXAS", folder.0.join("ptxas"))
            .output()
            .unwrap()
    };
    let found = with_ptxas("differential --seeds 0..2 --family turns --arch sm_80 -O1 --assemble");
    assert_exits(&found, 1, &["do not agree"]);
    assert_says(
        String::from_utf8(found.stdout).unwrap(),
        &["2 like seed 0", "no mma", "failures/seed-0.mlir", "ops became"],
    );
    let left = kinds(&folder, "failures/seed-0.mlir");
    assert!(left.contains(&"mmaf") && left.len() <= 12, "{left:?}");
    assert_exits(&with_ptxas("test failures"), 1, &[]);
    folder.write("ptxas", "#!/bin/sh\n[ -z \"$5\" ] || touch \"$5\"\n");
    assert_exits(&with_ptxas("test failures"), 0, &[]);
}

#[test]
fn differential_fails_without_the_gpu_that_it_was_asked_for() {
    let folder = Folder::new("no-gpu");
    let mut command = folder.command(env!("CARGO_BIN_EXE_tegula"), "differential --device cuda");
    assert_exits(&command.env("CUDA_VISIBLE_DEVICES", "").output().unwrap(), 1, &["error"]);
}

/// A kernel that stores `op` of each element of its tensor, which holds thirds.
fn elementwise(op: &str) -> Case {
    let text = INCREMENT.replace("addf %old, %one", op);
    let x = Array::from_fn(DType::F32, &[64], |index| index as f64 / 30.0).unwrap();
    let arguments = vec![Argument::Tensor { name: "x".into(), offset: 0 }, Argument::Number(64.into())];
    let launch =
        Launch { entry: "increment".into(), grid: [1; 3], arguments, tensors: [("x".into(), x)].into() };
    Case { module: module(&text), launch: Some(launch) }
}

#[test]
fn the_judge_allows_an_error_only_where_the_format_does() {
    let verdict = |case: &Case, factor: f64| {
        let run = |case: &Case| {
            let mut outputs = case.run(&Device::cpu(), &Options::new(Arch::Sm90))?;
            let x = outputs.tensors["x"].to_f64();
            outputs.tensors.insert("x".into(), Array::from_fn(DType::F32, &[64], |i| x[i] * factor)?);
            Ok(outputs)
        };
        judge(case, &Device::cpu_checked(), run).map(|failure| failure.map(|failure| failure.kind()))
    };
    let (exact, inexact, wrong) =
        (elementwise("addf %old, %one"), elementwise("exp %old"), Ok(Some("a wrong result".into())));
    assert_eq!([verdict(&exact, 1.0), verdict(&inexact, 1.000001)], [Ok(None), Ok(None)]);
    assert_eq!([verdict(&exact, 1.000001), verdict(&inexact, 1.1)], [wrong.clone(), wrong]);

    let mut undefined = exact;
    undefined.launch.as_mut().unwrap().arguments[0] = Argument::Tensor { name: "x".into(), offset: 16 };
    assert_says(verdict(&undefined, 2.0).unwrap_err(), &["out of bounds"]);
}

#[test]
fn loops_branches_and_tiles_shrink_with_no_launch_and_a_test_that_panics() {
    let module = module(
        "testing$func @f(%x: tile<64x32xf32>, %n: tile<i32>, %c: tile<i1>) -> tile<64x32xf32> {
           %y, %count = for %i in (%n to %n, step %n) : tile<i32> iter_values(%a = %x, %b = %n) -> (tile<64x32xf32>, tile<i32>) {
             %next = if %c -> (tile<64x32xf32>) { %s = sqrt %a rounding<zero> : tile<64x32xf32> yield %s : _ } else { yield %a : _ }
             %sum = addi %b, %i : tile<i32>
             continue %next, %sum : _, _
           }
           return %y : _
         }",
    );
    let small = Reducer::new().reduce(Case { module, launch: None }, |Case { module: m, .. }| {
        let root = m.walk_all().find(|&op| m.kind(op) == OpKind::Sqrt).expect("it is still there");
        m.is_used(m.result(root))
    });
    let wanted = "testing$func @f(%x: tile<f32>) -> tile<f32> { %s = sqrt %x : tile<f32> return %s : _ }";
    assert_eq!(small.module.to_string(), crate::support::module(wanted).to_string());
}
