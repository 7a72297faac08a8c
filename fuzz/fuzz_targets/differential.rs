//! A generated program gives the same results on the interpreter and, after the passes, on the emulator.
#![no_main]

use tegula::differential::{Reference, run};
use tegula::passes::Pipeline;
use tegula::runtime::{Arch, Device, Options};
use tegula::smith::Program;

const PASSES: &str = "canonicalize,licm,split-loops,unroll,ranges,simplify-tokens,cse,dce";

libfuzzer_sys::fuzz_target!(|recipe: &[u8]| {
    let (program, arch) = (Program::from_recipe(recipe), [Arch::Sm80, Arch::Sm90][recipe.len() % 2]);
    let module = Pipeline::parse(PASSES).unwrap().run(program.module.clone().into_inner()).unwrap();
    let result = run(&program, &module, &Device::emu(arch), &Options::new(arch)).unwrap();
    assert_eq!(Reference::of(&program).unwrap().difference(&result), None);
});
