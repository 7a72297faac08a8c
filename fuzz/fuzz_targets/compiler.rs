//! Whatever verifies goes through every pass, and then gives PTX or an error.
#![no_main]

use tegula::passes::Pipeline;
use tegula::runtime::{Arch, Compiled, Options};

const PASSES: &str =
    "infer-types,canonicalize,licm,split-loops,unroll,ranges,simplify-tokens,fuse-fma,cse,dce";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(module) = tegula::load("input", input).ok().and_then(|module| module.verify().ok()) else {
        return;
    };
    Pipeline::parse(PASSES).unwrap().run(module.clone().into_inner()).unwrap();
    let mut options = Options::new([Arch::Sm80, Arch::Sm90][input.len() % 2]);
    options.opt_level = [0, 3][input.len() / 2 % 2];
    if let Err(error) = Compiled::new(&module, &options) {
        assert!(!error.to_string().is_empty());
    }
});
