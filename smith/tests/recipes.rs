//! Any bytes and any limits must give a program.

use arbitrary::{Arbitrary, Unstructured};
use tegula_ir::{OpKind, ScalarType};
use tegula_smith::{Config, Program};

#[test]
fn a_fuzzers_bytes_give_the_program_of_that_recipe() {
    let recipe = Program::from_seed(5).recipe().to_vec();
    let program = Program::arbitrary_take_rest(Unstructured::new(&recipe)).unwrap();
    assert_eq!(program.module, Program::from_seed(5).module);
    // As one field of several, it leaves bytes for the others.
    let (_, rest) = <(Program, Vec<u8>)>::arbitrary_take_rest(Unstructured::new(&[3; 99])).unwrap();
    assert!(!rest.is_empty());
}

#[test]
fn monotonous_and_short_recipes_give_programs_that_can_be_made_again() {
    for byte in (0..=255).step_by(3) {
        for length in [1, 40, 2000] {
            let program = Program::from_recipe(&vec![byte; length]);
            assert_eq!(Program::from_recipe(program.recipe()).module, program.module, "{length} of {byte}");
        }
    }
}

#[test]
fn programs_keep_to_any_limits() {
    for seed in 0..200usize {
        let is_kept = |position: usize| !(position * 7 + seed).is_multiple_of(2 + seed % 9);
        let mut config = Config::default();
        config.ops = OpKind::ALL.iter().enumerate().filter(|op| is_kept(op.0)).map(|op| *op.1).collect();
        config.types =
            ScalarType::ALL.iter().enumerate().filter(|ty| is_kept(ty.0)).map(|ty| *ty.1).collect();
        (config.max_rank, config.max_elements, config.max_statements) =
            (seed % 5, seed * seed % 3000, seed % 40);
        let module = config.program(seed as u64).module;
        assert!(module.walk_all().all(|op| config.allows(&module, op)), "seed {seed}");
    }
}

#[test]
fn token_threading_adds_no_op_that_is_ruled_out() {
    let mut config = Config::default();
    config.ops.retain(|kind| ![OpKind::MakeToken, OpKind::JoinTokens].contains(kind));
    for seed in 0..60 {
        let module = config.program(seed).module;
        assert!(module.walk_all().all(|op| config.allows(&module, op)), "seed {seed}");
    }
}
