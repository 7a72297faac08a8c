//! A generated program gives the same results on the interpreter and, after the passes, on the emulator.
#![no_main]

use tegula::differential::{Reference, run};
use tegula::passes::Pipeline;
use tegula::runtime::{Arch, Device, Options};
use tegula::smith::Program;

const PASSES: &str = "canonicalize,licm,split-loops,unroll,ranges,simplify-tokens,cse,dce";

libfuzzer_sys::fuzz_target!(|program: Program| {
    let arch = [Arch::Sm80, Arch::Sm90][program.recipe().len() % 2];
    let module = Pipeline::parse(PASSES).unwrap().run(program.module.clone().into_inner()).unwrap();
    let reference = Reference::of(&program).unwrap();
    for level in [0, 3] {
        let options = Options::new(arch).with_opt_level(level);
        assert_eq!(
            reference.difference(&run(&program, &module, &Device::emu(arch), &options).unwrap()),
            None
        );
    }
});
