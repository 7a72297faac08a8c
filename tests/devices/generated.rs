//! Generated programs: the emulator against the interpreter, and the interpreter against the analyses.

use std::collections::HashSet;
use std::sync::Arc;

use tegula::differential::Reference;
use tegula::ir::{AttrKey, Module, OpKind, ScalarType, Value};
use tegula::passes::facts::{Contiguity, Runs};
use tegula::ptx::Overrides;
use tegula::runtime::{Arch, Device, DeviceKind, Options, read_safetensors};
use tegula::smith::{Argument, Config, Family, Program};
use tegula_cpu::{Buffer, Interpreter, Launch};
use tegula_passes::analysis::axis::{Axes, Axis};
use tegula_ptx::Convention::{Native, Tile};

use crate::support::{Folder, assert_exits, assert_says};

/// Each seed runs on sm_90 under both conventions. It also runs on one other architecture at `-O3` and on one at
/// `-O0`, under each convention in turn.
fn agree(device: &Device, family: Family, seeds: u64, archs: &[Arch]) {
    let mut config = Config::default();
    (config.family, config.failing_asserts) = (Some(family), device.kind() == DeviceKind::Emu);
    for seed in 0..seeds {
        let program = config.program(seed);
        let reference = Reference::of(&program).unwrap_or_else(|error| panic!("{family:?} {seed}: {error}"));
        let other = |offset: u64| archs[(seed + offset) as usize % archs.len()];
        let [one, another] = if (seed + seed / archs.len() as u64).is_multiple_of(2) {
            [Tile, Native]
        } else {
            [Native, Tile]
        };
        let own = device.arch();
        for (arch, level, convention) in
            [(own, 3, Tile), (own, 3, Native), (other(0), 3, one), (other(1), 0, another)]
        {
            let options = Options::new(arch).with_opt_level(level).with_convention(convention);
            let outcome = reference.compare(device, &options);
            assert_eq!(outcome, Ok(None), "{family:?} seed {seed} on {arch} at -O{level}, {convention}");
        }
    }
}

#[test]
fn general_programs_agree_on_the_emulator() {
    agree(&Device::emu(Arch::Sm90), Family::General, 80, Arch::ALL);
}

#[test]
fn matmuls_agree_on_the_emulator() {
    agree(&Device::emu(Arch::Sm90), Family::Matmul, 36, Arch::ALL);
}

#[test]
fn matmuls_agree_where_their_few_trips_go_round_the_stages() {
    let (mut config, device) = (Config::default(), Device::emu(Arch::Sm90));
    config.family = Some(Family::Matmul);
    for (seed, convention) in (100..140).zip([Tile, Native].into_iter().cycle()) {
        let options = Options::new(Arch::Sm90).with_overrides(Overrides::default().with_stages(2));
        let outcome = Reference::of(&config.program(seed))
            .unwrap()
            .compare(&device, &options.with_convention(convention));
        assert_eq!(outcome, Ok(None), "seed {seed}, {convention}");
    }
}

#[test]
fn attention_agrees_on_the_emulator() {
    agree(&Device::emu(Arch::Sm90), Family::Attention, 8, Arch::ALL);
}

#[test]
fn row_kernels_agree_on_the_emulator() {
    agree(&Device::emu(Arch::Sm90), Family::Rows, 8, Arch::ALL);
}

#[test]
fn blocks_that_take_turns_agree_on_the_emulator() {
    agree(&Device::emu(Arch::Sm90), Family::Turns, 6, Arch::ALL);
}

#[test]
fn programs_agree_when_their_tiles_are_cut_into_pieces() {
    let cuts = [
        (Family::General, 30, "piece=16"),
        (Family::Matmul, 8, "piece=1024"),
        (Family::Attention, 2, "piece=2048"),
        (Family::Rows, 6, "piece=512"),
        (Family::Rows, 8, "cluster=4"),
    ];
    for (family, seeds, overrides) in cuts {
        let (mut config, mut options) = (Config::default(), Options::new(Arch::Sm90));
        (config.family, config.failing_asserts, options.overrides) =
            (Some(family), true, overrides.parse().unwrap());
        for seed in 0..seeds {
            let outcome =
                Reference::of(&config.program(seed)).unwrap().compare(&Device::emu(Arch::Sm90), &options);
            assert_eq!(outcome, Ok(None), "{family:?} seed {seed} with {overrides}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn programs_agree_on_the_gpu() {
    let device = Device::cuda(0).unwrap();
    Family::ALL.iter().for_each(|&family| agree(&device, family, 4, &[Arch::Sm75]));
}

#[test]
fn a_wrong_kernel_is_noticed_shrunk_and_replayed() {
    // The "back end" under test turns each `mmaf` into its accumulator.
    let is_miscompiled = |program: &Program| {
        let mut module = program.module.clone().into_inner();
        for op in module.walk_all().filter(|&op| module.kind(op) == OpKind::MmaF).collect::<Vec<_>>() {
            module.replace_all_uses(module.result(op), module.operands(op)[2]);
        }
        let result = tegula::differential::run(
            program,
            &module.verify().unwrap(),
            &Device::cpu(),
            &Options::new(Arch::Sm90),
        );
        Reference::of(program).unwrap().difference(&result.unwrap()).is_some()
    };
    let program = (0..).map(|seed| Program::of_family(Family::Matmul, seed)).find(is_miscompiled).unwrap();
    let shrunk = program.clone().shrink(30, is_miscompiled);
    assert!(is_miscompiled(&shrunk) && shrunk.module.walk_all().count() < program.module.walk_all().count());

    let folder = Folder::new("replay");
    let words = Reference::of(&shrunk).unwrap().save(&folder.0).unwrap();
    assert_exits(&folder.tegula(&format!("run {words} --device cpu --out got")), 0, &[]);
    assert_eq!(read_safetensors(&folder.read("got")), read_safetensors(&folder.read("expected.safetensors")));
}

#[test]
fn a_result_that_lacks_buffers_or_bytes_differs() {
    let program = Program::from_seed(1);
    let reference = Reference::of(&program).unwrap();
    let (all, bytes) = (reference.expected(), reference.expected()[0].bytes());
    assert_eq!(reference.difference(all), None);
    assert_says(reference.difference(&all[..all.len() - 1]).unwrap(), &["buffers, not"]);
    assert_says(program.difference(0, &[], bytes).unwrap(), &["has 0 bytes"]);
}

#[test]
fn programs_use_every_op_that_needs_one_device() {
    use OpKind::*;
    let kinds =
        |program: Program| program.module.walk_all().map(|op| program.module.kind(op)).collect::<Vec<_>>();
    let used: HashSet<_> = (0..400).flat_map(|seed| kinds(Program::from_seed(seed))).collect();
    let multimem = [MultimemLoadReduceView, MultimemReduceView, MultimemStoreView];
    let missing: Vec<_> =
        OpKind::ALL.iter().filter(|kind| !used.contains(kind) && !multimem.contains(kind)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn programs_keep_to_the_limits_of_a_small_back_end_and_still_compute() {
    use OpKind::*;
    let mut config = Config::default();
    config.ops = [
        GetTileBlockId,
        Iota,
        Reshape,
        Broadcast,
        Offset,
        LoadPtr,
        StorePtr,
        AddI,
        SubI,
        MulI,
        AndI,
        AddF,
        MulF,
        IToF,
        For,
        Continue,
        DivI,
    ]
    .into();
    (config.types, config.max_rank, config.max_elements) = ([ScalarType::F32].into(), 2, 256);
    config.filter = |module, op| module.attr(op, AttrKey::FlushToZero).is_none();
    let mut used = HashSet::new();
    for seed in 0..100 {
        let program = config.program(seed);
        let module = &program.module;
        assert!(module.walk_all().all(|op| config.allows(module, op)), "seed {seed}");
        let (reference, mut before) = (Reference::of(&program).unwrap(), program.buffers.iter());
        let changes = reference.expected().iter().any(|after| after.bytes() != before.next().unwrap().bytes);
        assert!(changes, "seed {seed} stores nothing:\n{module}");
        used.extend(module.walk_all().map(|op| module.kind(op)));
    }
    assert!(config.ops.iter().all(|kind| used.contains(kind)), "{used:?}");
}

/// What `axis` claims that is false of these elements.
fn false_claim(module: &Module, value: Value, axis: &Axis, elements: &[u64]) -> Option<String> {
    let ty = module.element(value).storage();
    let bits = (0..elements.len().ilog2()).map(|bit| 1u32 << bit);
    for (index, &element) in elements.iter().enumerate() {
        if ty.is_integer() && axis.constant().is_some_and(|constant| constant != ty.sign_extend(element)) {
            return Some(format!("element {index} is not the constant"));
        }
        let clear = !(index as u32) & axis.known();
        if element != 0 && element.trailing_zeros() < axis.zeros_without(clear) {
            return Some(format!("element {index} is {element:#x}, with too few trailing zeros"));
        }
        for bit in bits.clone().filter(|bit| bit & clear != 0) {
            let step = axis.step(bit)? as u64;
            if ty.int().add(element, step) != elements[index | bit as usize] {
                return Some(format!("the step of bit {bit} is wrong at element {index}"));
            }
        }
    }
    None
}

fn runs_hold(module: &Module, tile: Value, dim: usize, runs: Runs, elements: &[u64]) -> bool {
    let (shape, element) = (module.shape(tile), module.element(tile));
    let (inner, unit) =
        (shape[dim + 1..].iter().product::<usize>(), element.pointee().map_or(1, |ty| ty.bytes()));
    elements.iter().enumerate().all(|(index, &own)| {
        let position = index / inner % shape[dim];
        let first = |run: usize| elements[index - position % run * inner];
        let distance = (position % runs.contiguous * unit) as u64;
        own == element.storage().int().add(first(runs.contiguous), distance)
            && own == first(runs.constant)
            && first(runs.contiguous).is_multiple_of(runs.divisor)
    })
}

#[test]
fn what_the_axis_analysis_claims_is_true() {
    let mut claims = 0;
    for seed in 0..200 {
        let mut program =
            Program::of_family(if seed % 10 == 0 { Family::Matmul } else { Family::General }, seed);
        let module = Arc::new(program.module);
        let axes = Axes::of(&module, module.entries()[0].body);
        let contiguity = Contiguity::of(&module);
        // Addresses are multiples of 16 and of nothing larger, which is all that a program may assume.
        let address = |buffer: usize| ((buffer as u64 + 1) << 32) + 16;
        let bits = |argument: &Argument| match *argument {
            Argument::Pointer { buffer, offset } => address(buffer) + offset as u64,
            Argument::Integer(value) => value as u64,
            other => panic!("{other:?}"),
        };
        let arguments: Vec<_> = program.arguments.iter().map(bits).collect();
        let mut observer = |value: Value, elements: &[u64]| {
            claims += axes[value].known().count_ones();
            for dim in 0..module.shape(value).len() {
                let runs = contiguity.along(value, dim);
                assert!(
                    runs.is_none_or(|runs| runs_hold(&module, value, dim, runs, elements)),
                    "seed {seed}: {runs:?}"
                );
            }
            if let Some(claim) = false_claim(&module, value, &axes[value], elements) {
                let kind = module.def_op(value).map(|op| module.kind(op));
                panic!("seed {seed}, {value:?} from {kind:?}: {claim}: {:?}", axes[value]);
            }
        };
        let mut launch = Launch::new(program.grid, &arguments);
        launch.observer = Some(&mut observer);
        let buffers = program
            .buffers
            .iter_mut()
            .enumerate()
            .map(|(i, buffer)| Buffer { address: address(i), bytes: &mut buffer.bytes });
        Interpreter::new(module.clone()).launch(Program::ENTRY, launch, buffers.collect()).unwrap();
    }
    assert!(claims > 100_000);
}
