//! A back end of your own: a few integer ops, compiled to C, and tested against the interpreter on generated programs.
//!
//! `cargo run --example back_end` needs a C compiler, as `cc`.

use std::error::Error;
use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use tegula::differential::{Argument, Case, Outputs, judge};
use tegula::ir::OpKind::*;
use tegula::ir::{Diagnostic, Module, Op, Role, ScalarType, Value};
use tegula::reduce::Reducer;
use tegula::runtime::{self, Array, Device};
use tegula::smith::Config;

/// The C for element `i` of the result of `op`. Every element, be it an integer or a pointer, is a `uint64_t`.
fn element(m: &Module, op: Op) -> Result<String, Diagnostic> {
    let at =
        |value: Value| format!("v{}[{}]", value.index(), if m.element_count(value) == 1 { "0" } else { "i" });
    let operand = |position: usize| at(m.operands(op)[position]);
    let binary = |operator| format!("(uint32_t)({} {operator} {})", operand(0), operand(1));
    Ok(match m.kind(op) {
        Constant if let Some(elements) = m.dense(op) => {
            let list: Vec<_> = elements.stored().map(|bits| bits.to_string()).collect();
            format!("(const uint64_t[]){{{}}}[i % {}]", list.join(", "), list.len())
        }
        Iota => "i".into(),
        Reshape | Broadcast | Assume => operand(0),
        AddI => binary('+'),
        SubI => binary('-'),
        MulI => binary('*'),
        AndI => binary('&'),
        XorI => binary('^'),
        Offset => format!("{} + 4 * (int64_t)(int32_t){}", operand(0), operand(1)),
        LoadPtr if m.optional(op, Role::Mask).is_none() => format!("*(uint32_t *){}", operand(0)),
        StorePtr if m.optional(op, Role::Mask).is_none() => {
            format!("*(uint32_t *){} = {}", operand(0), operand(1))
        }
        // An error at an op names the place in the user's source.
        _ => return Err(m.error(op, "this back end does not have it")),
    })
}

/// A C program that reads the tensors, runs the kernel as one block, and writes them.
fn program(case: &Case) -> Result<String, Box<dyn Error>> {
    let (m, launch) = (&case.module, case.launch.as_ref().ok_or("there is no launch")?);
    let body = m.entry(&launch.entry).ok_or("there is no such kernel")?.body;
    let mut c = String::from("#include <stdint.h>\n#include <stdio.h>\nint main(void) {\n");
    for (name, tensor) in &launch.tensors {
        writeln!(c, "  static _Alignas(16) char {name}[{}];", tensor.bytes().len())?;
        writeln!(c, "  fread({name}, 1, sizeof {name}, stdin);")?;
    }
    for (parameter, argument) in m.args(body).iter().zip(&launch.arguments) {
        let value = match argument {
            Argument::Tensor { name, offset } => format!("(uint64_t)({name} + {offset})"),
            Argument::Number(number) => number.bits.to_string(),
        };
        writeln!(c, "  uint64_t v{}[] = {{{value}}};", parameter.index())?;
    }
    // Ops in the order written satisfy every token, so tokens need no code.
    for op in m.ops(body).filter(|&op| m.kind(op) != Return) {
        let tile = if m.kind(op) == StorePtr { m.operands(op)[0] } else { m.result(op) };
        let (name, count, element) = (m.result(op).index(), m.element_count(tile), element(m, op)?);
        writeln!(
            c,
            "  uint64_t v{name}[{count}]; for (int i = 0; i < {count}; i++) v{name}[i] = {element};"
        )?;
    }
    launch.tensors.keys().try_for_each(|name| writeln!(c, "  fwrite({name}, 1, sizeof {name}, stdout);"))?;
    Ok(c + "}\n")
}

fn pipe(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().ok_or("no pipe")?.write_all(input)?;
    let output = child.wait_with_output()?;
    if output.status.success() { Ok(output.stdout) } else { Err(output.status.to_string().into()) }
}

fn compile_and_run(case: &Case) -> Result<Outputs, Box<dyn Error>> {
    let (scratch, mut tensors) =
        (tempfile::tempdir()?, case.launch.clone().ok_or("there is no launch")?.tensors);
    let executable = scratch.path().join("kernel");
    pipe(Command::new("cc").args(["-w", "-x", "c", "-", "-o"]).arg(&executable), program(case)?.as_bytes())?;
    let input: Vec<u8> = tensors.values().flat_map(Array::bytes).copied().collect();
    let mut output = pipe(&mut Command::new(&executable), &input)?.into_iter();
    for tensor in tensors.values_mut() {
        *tensor = Array::from_bytes(
            tensor.dtype(),
            tensor.shape(),
            output.by_ref().take(tensor.bytes().len()).collect(),
        )?;
    }
    Ok(Outputs { tensors, printed: None })
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut config = Config::default();
    config.ops =
        [Iota, Reshape, Broadcast, Assume, AddI, SubI, MulI, AndI, XorI, Offset, LoadPtr, StorePtr].into();
    (config.types, config.max_rank, config.max_elements) = ([ScalarType::I32].into(), 1, 256);

    let run =
        |case: &Case| compile_and_run(case).map_err(|error| runtime::Error::from(Diagnostic::new(error)));
    let failure = |case: &Case| judge(case, &Device::cpu_checked(), run).ok().flatten();
    for seed in 0..20 {
        let case = Case::from(&config.program(seed));
        if let Some(first) = judge(&case, &Device::cpu_checked(), run)? {
            let small = Reducer::new()
                .reduce(case, |case| failure(case).is_some_and(|other| other.kind() == first.kind()));
            return Err(format!("seed {seed}: {first}\n{}", small.module).into());
        }
    }
    println!("20 generated programs agree with the interpreter");
    Ok(())
}
