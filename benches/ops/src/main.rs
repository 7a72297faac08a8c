//! Builds, writes and reads a chain of `addf` ops, with tegula and with `cutile-ir`. Linux only.
//!
//! `cargo run --release --manifest-path benches/ops/Cargo.toml [-- chain.tilebc]` prints the table, and saves the
//! longest chain if given a path. Each row is a process of its own, so that its memory is its own.

use std::hint::black_box;
use std::process::Command;

use tegula_ir::{Builder, Module, ScalarType};

const SIZES: [usize; 2] = [100_000, 1_000_000];
/// The time of its writer grows with the square of the ops.
const CUTILE_WRITE_LIMIT: usize = 100_000;

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    1024 * line.trim().trim_end_matches(" kB").parse::<usize>().unwrap()
}

/// The processor time of this thread, in the kernel too. Unlike the clock, it leaves out other processes.
fn cpu_seconds() -> f64 {
    // The scheduler brings the figure up to date when it runs.
    std::thread::yield_now();
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    figures.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
}

/// The bytes that the result of `build` holds, for each op.
fn with_size<T>(ops: usize, build: impl Fn() -> T) -> (T, usize) {
    let before = resident_bytes();
    (build(), (resident_bytes() - before) / ops)
}

/// Millions of ops a second, at the best of `runs`. Freeing the result is not timed.
fn rate<T>(ops: usize, runs: usize, work: impl Fn() -> T) -> String {
    let seconds = (0..runs).map(|_| {
        let (start, _result) = (cpu_seconds(), black_box(work()));
        cpu_seconds() - start
    });
    format!("{:.3}", ops as f64 / seconds.fold(f64::MAX, f64::min) / 1e6)
}

fn tegula_chain(ops: usize) -> Module {
    let mut b = Builder::new();
    let chain = |b: &mut Builder, [x]: [_; 1]| (0..ops).try_fold(x, |sum, _| b.addf(sum, x)).map(drop);
    b.kernel("chain", [ScalarType::F32.into()], chain).unwrap();
    b.into_module()
}

fn cutile_chain(ops: usize) -> cutile_ir::Module {
    use cutile_ir::builder::{OpBuilder, append_op, build_single_block_region};
    use cutile_ir::bytecode::Opcode;
    use cutile_ir::ir::{Attribute, FuncType, Location, ScalarType, TileElementType, TileType, Type};

    let mut module = cutile_ir::Module::new("kernels");
    let scalar =
        Type::Tile(TileType { shape: Vec::new(), element_type: TileElementType::Scalar(ScalarType::F32) });
    let (body, block, parameters) = build_single_block_region(&mut module, std::slice::from_ref(&scalar));
    let start = |opcode| OpBuilder::new(opcode, Location::Unknown);
    (0..ops).fold(parameters[0], |sum, _| {
        let add =
            start(Opcode::AddF).operand(sum).operand(parameters[0]).attr("rounding_mode", Attribute::i32(0));
        let (op, results) = add.result(scalar.clone()).build(&mut module);
        append_op(&mut module, block, op);
        results[0]
    });
    let end = start(Opcode::Return).build(&mut module).0;
    append_op(&mut module, block, end);
    let signature = Attribute::Type(Type::Func(FuncType { inputs: vec![scalar], results: Vec::new() }));
    let entry = start(Opcode::Entry)
        .attr("sym_name", Attribute::String("chain".into()))
        .attr("function_type", signature);
    let entry = entry.region(body).build(&mut module).0;
    module.functions.push(entry);
    module
}

fn measure_tegula(ops: usize) -> ([String; 5], usize) {
    let (module, size) = with_size(ops, || tegula_chain(ops));
    let module = module.verify().unwrap();
    let bytes = tegula_bytecode::write(&module).unwrap();
    assert_eq!(tegula_bytecode::read(&bytes).unwrap().op_count(), ops + 1);
    let rates = [
        rate(ops, 7, || tegula_chain(ops)),
        rate(ops, 7, || module.check()),
        rate(ops, 7, || tegula_bytecode::write(&module)),
        rate(ops, 7, || tegula_bytecode::read(&bytes)),
        rate(ops, 7, || module.to_string()),
    ];
    (rates, size)
}

fn measure_cutile(ops: usize) -> ([String; 5], usize) {
    let (module, size) = with_size(ops, || cutile_chain(ops));
    let write = || {
        let bytes = cutile_ir::write_bytecode(&module).unwrap();
        assert_eq!(tegula_bytecode::read(&bytes).unwrap().verify().unwrap().op_count(), ops + 1);
    };
    let written = if ops <= CUTILE_WRITE_LIMIT { rate(ops, 1, write) } else { "not run".into() };
    drop(module);
    ([rate(ops, 3, || cutile_chain(ops)), "-".into(), written, "-".into(), "-".into()], size)
}

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [library, ops] = &args[..] {
        let (rates, size) =
            if library == "tegula" { measure_tegula } else { measure_cutile }(ops.parse().unwrap());
        return println!("| {library} | {ops} | {} | {size} |", rates.join(" | "));
    }
    println!(
        "Millions of ops a second:\n\n| Library | Ops | Build | Verify | Write | Read | Print | Bytes an op |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (library, ops) in
        ["tegula", "cutile-ir"].into_iter().flat_map(|library| SIZES.map(|ops| (library, ops)))
    {
        let row = Command::new(std::env::current_exe().unwrap()).args([library, &ops.to_string()]).status();
        assert!(row.unwrap().success());
    }
    if let [path] = &args[..] {
        std::fs::write(path, tegula_bytecode::write(&tegula_chain(SIZES[1]).verify().unwrap()).unwrap())
            .unwrap();
    }
}
