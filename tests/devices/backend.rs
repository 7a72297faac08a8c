//! What the PTX back end decides and emits, and that its other choices are right too.

use std::time::{Duration, Instant};

use tegula::differential::Reference;
use tegula::ir::{OpKind, Verified};
use tegula::passes::layout::Layout;
use tegula::ptx::{Arch, Options, compile, explain};
use tegula::runtime::Device;
use tegula::smith::{Family, Program};

use crate::support::{Folder, INCREMENT, assert_exits, assert_says, gpu, module, module_text};

/// The declarations of a view `%NAME` of the aligned `%n` x `%n` matrix at `%NAME_data`, and its type.
fn matrix(name: &str, element: &str, [rows, columns]: [usize; 2]) -> (String, String) {
    let tensor = format!("tensor_view<?x?x{element}, strides=[?,1]>");
    let view = format!("partition_view<tile=({rows}x{columns}), {tensor}>");
    let declarations = format!(
        "%{name}_base = assume div_by<16>, %{name}_data : tile<ptr<{element}>>
         %{name}_tensor = make_tensor_view %{name}_base, shape = [%n, %n], strides = [%n, 1] : tile<i32> -> {tensor}
         %{name} = make_partition_view %{name}_tensor : {view}"
    );
    (declarations, view)
}

fn matmul_text(m: usize, n: usize, k: usize) -> String {
    let [(a, a_view), (b, b_view), (c, c_view)] =
        [matrix("a", "f16", [m, k]), matrix("b", "f16", [k, n]), matrix("c", "f32", [m, n])];
    let (left, right, sum) =
        (format!("tile<{m}x{k}xf16>"), format!("tile<{k}x{n}xf16>"), format!("tile<{m}x{n}xf32>"));
    format!(
        "entry @matmul(%a_data: tile<ptr<f16>>, %b_data: tile<ptr<f16>>, %c_data: tile<ptr<f32>>, %size: tile<i32>) {{
           %n = assume div_by<16>, %size : tile<i32>
           {a}\n{b}\n{c}
           %i, %j, %unused = get_tile_block_id : tile<i32>
           %rows, %steps = get_index_space_shape %a : {a_view} -> tile<i32>
           %zero = constant <i32: 0> : tile<i32>
           %one = constant <i32: 1> : tile<i32>
           %start = constant <f32: 0.0> : {sum}
           %total = for %k in (%zero to %steps, step %one) : tile<i32> iter_values(%sum = %start) -> ({sum}) {{
             %left, %t1 = load_view_tko weak %a[%i, %k] : {a_view}, tile<i32> -> {left}, token
             %right, %t2 = load_view_tko weak %b[%k, %j] : {b_view}, tile<i32> -> {right}, token
             %next = mmaf %left, %right, %sum : {left}, {right}, {sum}
             continue %next : {sum}
           }}
           %done = store_view_tko weak %total, %c[%i, %j] : {sum}, {c_view}, tile<i32> -> token
           return
         }}"
    )
}

fn case(name: &str) -> Verified {
    tegula::load(name, &std::fs::read(format!("tests/cases/{name}/kernel.tilebc")).unwrap())
        .unwrap()
        .verify()
        .unwrap()
}

fn ptx(module: &Verified, arch: Arch) -> String {
    compile(module, &Options::new(arch)).unwrap().ptx()
}

fn explained(module: &Verified, options: &Options) -> String {
    explain(module, options).unwrap()[0].to_string()
}

#[test]
fn ptx_snapshots() {
    insta::assert_snapshot!("increment_sm_75", ptx(&module(INCREMENT), Arch::Sm75));
    let matmul = module(&matmul_text(64, 16, 16));
    insta::assert_snapshot!("matmul_sm_80", ptx(&matmul, Arch::Sm80));
    insta::assert_snapshot!("matmul_sm_90", ptx(&matmul, Arch::Sm90));
}

#[test]
fn plan_snapshots() {
    let hopper = Options::new(Arch::Sm90);
    insta::assert_snapshot!(
        "plan_of_cluster_matmul",
        explained(&module(&matmul_text(256, 256, 64)), &hopper)
    );
    insta::assert_snapshot!("plan_of_attention", explained(&case("models_attention_causal"), &hopper));
    insta::assert_snapshot!(
        "plan_of_unaligned_matmul",
        explained(&case("models_matmul_f16_nn_unaligned"), &hopper)
    );
}

#[test]
fn each_target_multiplies_its_own_way() {
    let matmul = module(&matmul_text(128, 128, 32));
    assert_says(ptx(&matmul, Arch::Sm75), &["ldmatrix", "mma.sync.aligned.m16n8k8"]);
    assert_says(ptx(&matmul, Arch::Sm80), &["cp.async.cg", "ldmatrix", "mma.sync.aligned.m16n8k16"]);
    assert_says(
        ptx(&matmul, Arch::Sm90),
        &["cp.async.bulk.tensor", "wgmma.mma_async", "setmaxnreg", "%nsmid"],
    );
    let plain = compile(&matmul, &Options::new(Arch::Sm90).with_opt_level(0)).unwrap().ptx();
    assert!(!plain.contains("mbarrier") && !plain.contains("wgmma"));
}

#[test]
fn shared_memory_stays_within_every_budget() {
    for tile in [[128, 256, 128], [256, 256, 64], [16, 16, 2048]] {
        let matmul = module(&matmul_text(tile[0], tile[1], tile[2]));
        for &arch in Arch::ALL {
            let program = compile(&matmul, &Options::new(arch)).unwrap();
            assert!(program.kernels[0].shared_bytes <= arch.shared_budget(), "{tile:?} on {arch}");
        }
    }
}

#[test]
fn a_huge_tile_is_refused_at_once_with_its_line() {
    let started = Instant::now();
    let error = compile(&module(&matmul_text(4096, 4096, 64)), &Options::new(Arch::Sm90)).unwrap_err();
    assert_says(error, &["test.mlir:", "is too large", "use smaller tiles"]);
    assert!(started.elapsed() < Duration::from_secs(2));
}

#[test]
fn a_pinned_layout_is_followed_or_refused() {
    let increment = module(INCREMENT);
    let sum = increment.result(increment.walk_all().find(|&op| increment.kind(op) == OpKind::AddF).unwrap());
    let pinned = |layout| Options::new(Arch::Sm90).with_pin(sum, layout);
    let options = pinned(Layout::new(64, &[32, 16, 8, 4, 2, 1]).unwrap());
    assert_eq!(compile(&increment, &options).unwrap().kernels[0].threads, 64);
    assert_says(explained(&increment, &options), &["pinned; layout ((2,2,2,2,2,2),1):((32,16,8,4,2,1),0)"]);
    let error = compile(&increment, &pinned(Layout::new(32, &[1, 2, 4, 8, 16]).unwrap())).unwrap_err();
    assert_says(error, &["has 32 elements, and the tile 64"]);
}

/// The cost model must be free to choose otherwise.
fn other_choices_agree(device: &Device, seeds: u64) {
    let choices = [
        "warps=8",
        "warps=16",
        "warps=1,pipeline=1",
        "cluster=2",
        "persistent=0,overlap=2",
        "store_buffers=0,resident=2",
        "streamed_bytes=1",
    ];
    // In the last, both blocks of a cluster hold the whole of a left factor that passes through scratch.
    for seed in (0..seeds).chain([584]) {
        let family = [Family::Matmul, Family::Attention, Family::Matmul, Family::General][seed as usize % 4];
        let program = Program::of_family(family, 1000 + seed);
        let mut options = Options::new(device.arch());
        options.tuning = choices[seed as usize % choices.len()].parse().unwrap();
        let outcome = Reference::of(&program).unwrap().compare(device, &options);
        assert_eq!(outcome, Ok(None), "{family:?} seed {} with {:?}", 1000 + seed, options.tuning);
    }
}

#[test]
fn other_choices_agree_on_the_emulator() {
    other_choices_agree(
        &Device::emu(Arch::Sm90),
        std::env::var("TEGULA_TEST_SEEDS").map_or(56, |seeds| seeds.parse().unwrap()),
    );
}

#[test]
fn other_choices_agree_on_the_gpu() {
    if let Some(device) = gpu() {
        other_choices_agree(&device, 56);
    }
}

#[test]
fn explain_draws_each_tile_and_keeps_names_as_text() {
    let folder = Folder::new("explain");
    folder.write("a<b>.mlir", module_text(&matmul_text(64, 16, 16)));
    let output = folder.tegula("explain a<b>.mlir --arch sm_90 --svg pictures");
    assert_exits(&output, 0, &[]);
    assert_says(
        String::from_utf8(output.stdout).unwrap(),
        &["a<b>.mlir:20:", "wgmma m64n16", "by TMA into ring 0"],
    );
    let picture = String::from_utf8(folder.read("pictures/000-mmaf.svg")).unwrap();
    assert_says(&picture, &["a&#60;b&#62;.mlir", ">127:7</text>"]);
    assert_eq!(picture.matches("<rect x=").count(), 64 * 16);
}
