//! Round trips of generated programs and recorded kernels, and stored files that must keep opening.

use std::collections::BTreeSet;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tegula::bytecode;
use tegula::ir::{Builder, Dense, OpKind, ScalarType, Version};
use tegula::smith::Program;

use crate::properties::assert_round_trips;
use crate::{fixture, in_project, verified};

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Default::default() })]

    #[test]
    fn generated_programs(recipe in prop::collection::vec(any::<u8>(), 0..2000)) {
        assert_round_trips(&Program::from_recipe(&recipe).module);
    }

    #[test]
    fn constants_keep_every_bit(bits in prop::collection::vec(any::<u64>(), 128), count in prop::sample::select(vec![2, 8, 64, 128])) {
        let mut b = Builder::new();
        b.kernel("constants", [], |b, []| {
            ScalarType::ALL.iter().filter(|&&ty| ty != ScalarType::I4).try_for_each(|&ty| {
                b.constant(&[2, count / 2], Dense::new(ty, bits[..count].iter().copied())).map(drop)
            })
        })?;
        let module = b.finish()?;
        assert_round_trips(&module);
        let read = bytecode::read(&bytecode::write(&module)?)?;
        prop_assert!(read.walk_all().zip(module.walk_all()).all(|(new, old)| read.dense(new) == module.dense(old)));
    }

    #[test]
    fn any_string_stays_one_string(text in any::<Vec<char>>()) {
        let text: String = ['k'].into_iter().chain(text).collect();
        let mut b = Builder::new();
        b.kernel(&text, [ScalarType::I1.into()], |b, [flag]| b.assert(flag, &text))?;
        let module = b.finish()?;
        prop_assert_eq!(module.to_string().lines().count(), 6);
        assert_round_trips(&module);
    }
}

#[test]
fn recorded_kernels_and_fixtures_cover_every_op() {
    let cases = std::fs::read_dir(in_project("tests/cases")).unwrap();
    let cases = cases.filter_map(|case| std::fs::read(case.unwrap().path().join("kernel.tilebc")).ok());
    let mut missing: BTreeSet<_> = OpKind::ALL.iter().collect();
    for input in cases.chain(Version::ALL.iter().map(|&version| fixture(version, "mlir"))) {
        let module = verified(input).unwrap();
        assert_round_trips(&module);
        for op in module.walk_all() {
            missing.remove(&module.kind(op));
        }
    }
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn stored_files_keep_opening() {
    for &version in Version::ALL {
        let (bytes, source) = (fixture(version, "tilebc"), verified(fixture(version, "mlir")).unwrap());
        assert_eq!((bytecode::version_of(&bytes), bytecode::lowest_version(&source)), (Ok(version), version));
        let text = verified(&bytes).unwrap().display().locations(true).to_string();
        assert_eq!(text, source.display().locations(true).to_string());
        insta::assert_snapshot!(format!("fixture_{version}"), text);
    }
}

/// Lines without value names and white space.
fn skeleton(text: &str) -> Vec<String> {
    let unnamed = |word: &str| match word.split_once('%').filter(|_| !word.contains('"')) {
        Some((before, name)) => {
            let rest = name
                .split('%')
                .map(|part| part.trim_start_matches(|c: char| c.is_alphanumeric() || "_-".contains(c)));
            format!("{before}%{}", rest.collect::<Vec<_>>().join("%"))
        }
        None => word.into(),
    };
    text.lines()
        .map(|line| line.split_whitespace().map(unnamed).collect())
        .filter(|line: &String| !line.is_empty() && !line.starts_with("//"))
        .collect()
}

#[test]
fn nvidia_reads_the_fixtures_as_intended() {
    for &version in Version::ALL {
        let module = verified(fixture(version, "mlir")).unwrap();
        for &target in Version::ALL.iter().filter(|&&target| target >= version) {
            let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixture.tilebc");
            std::fs::write(&path, bytecode::write_as(&module, target).unwrap()).unwrap();
            let Ok(output) = Command::new("tileirdisasm").arg(&path).output() else {
                assert!(std::env::var_os("CI").is_none(), "tileirdisasm is not on PATH");
                return eprintln!("skipped: tileirdisasm is not on PATH");
            };
            assert!(
                output.status.success(),
                "{version} as {target}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            assert_eq!(verified(&output.stdout).unwrap().to_string(), module.to_string());
            let ours = skeleton(&module.to_string());
            assert_eq!(
                skeleton(&String::from_utf8_lossy(&output.stdout)),
                ours[1..ours.len() - 1],
                "{version} as {target}"
            );
        }
    }
}
