//! Times each pass and the back end on a kernel whose body is repeated more and more, and counts the memory they take.
//!
//! `cargo run --release --example scaling [FILE]`

#![allow(unsafe_code, reason = "an allocator that counts")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::error::Error;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use tegula::ir::{Module, ValueMap, Verified};
use tegula::passes::Pipeline;
use tegula::ptx::{Arch, Options, compile};

const COPIES: [usize; 3] = [3, 30, 300];
const PASSES: &str =
    "infer-types canonicalize cse dce licm ranges simplify-tokens unroll split-loops fuse-fma";

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn repeated(mut module: Module, copies: usize) -> Result<Verified> {
    let body = module.entries().first().ok_or("the module has no kernel")?.body;
    let end = module.terminator(body);
    let ops: Vec<_> = module.ops(body).filter(|&op| op != end).collect();
    for _ in 1..copies {
        let mut map = ValueMap::default();
        for &op in &ops {
            let copy = module.clone_op(op, &mut map);
            module.insert_before(end, copy);
        }
    }
    Ok(module.verify()?)
}

/// A row of the table: the least time of three runs, and the most memory beyond the input's.
fn measure(name: &str, modules: &[Verified], work: impl Fn(&Verified) -> Result) -> Result {
    print!("| {name} |");
    for module in modules {
        let (before, mut least) = (HELD.load(Relaxed), f64::INFINITY);
        PEAK.store(before, Relaxed);
        for _ in 0..3 {
            let start = Instant::now();
            work(module)?;
            least = least.min(start.elapsed().as_secs_f64());
        }
        print!(" {:.1} ms, {:.1} MB |", least * 1e3, (PEAK.load(Relaxed) - before) as f64 / 1e6);
    }
    println!();
    Ok(())
}

fn main() -> Result {
    let path = std::env::args().nth(1).unwrap_or("tests/cases/models_attention_causal/kernel.tilebc".into());
    let kernel = tegula::load(&path, &std::fs::read(&path)?)?;
    let modules =
        COPIES.iter().map(|&copies| repeated(kernel.clone(), copies)).collect::<Result<Vec<_>>>()?;
    let sizes: String =
        modules.iter().map(|module| format!(" {} ops |", module.walk_all().count())).collect();
    println!("| |{sizes}\n|---|{}", "--:|".repeat(modules.len()));
    for pass in PASSES.split(' ') {
        measure(pass, &modules, |module| Ok(Pipeline::parse(pass)?.run(Module::clone(module)).map(drop)?))?;
    }
    for arch in [Arch::Sm80, Arch::Sm90] {
        let to_ptx =
            |module: &Verified| Ok(compile(module, &Options::new(arch)).map(|program| drop(program.ptx()))?);
        measure(&format!("to PTX for {arch}"), &modules, to_ptx)?;
    }
    Ok(())
}
