//! A pass of your own in a pipeline with the standard ones: it turns a division by a constant power of two into a
//! product, which is exact and much faster.
//!
//! `cargo run --release --example custom_pass`

use tegula::ir::{Diagnostic, Module, Number, Op, OpKind, Role, Verified};
use tegula::passes::pipeline::Registry;
use tegula::runtime::{Device, Options, args};

const KERNEL: &str = "
!tiles = !cuda_tile.partition_view<tile=(256), tensor_view<256xf32, strides=[1]>>
entry @scale(%data: tile<ptr<f32>>) {
  %tensor = make_tensor_view %data, shape = [256], strides = [1] : tensor_view<256xf32, strides=[1]>
  %view = make_partition_view %tensor : !tiles
  %zero = constant <i32: 0> : tile<i32>
  %x, %read = load_view_tko weak %view[%zero] : !tiles, tile<i32> -> tile<256xf32>, token
  %three = constant <f32: 3.0> : tile<256xf32>
  %five = constant <f32: 5.0> : tile<256xf32>
  %eight = addf %three, %five : tile<256xf32>
  %eighth = divf %x, %eight : tile<256xf32>
  %result = divf %eighth, %three : tile<256xf32>
  %done = store_view_tko weak %result, %view[%zero] token = %read : tile<256xf32>, !tiles, tile<i32> -> token
}";

/// The reciprocal of what `op` divides by, if that is a power of two up to `2^max_exponent`.
fn exact_reciprocal(m: &Module, op: Op, max_exponent: i32) -> Option<Number> {
    if m.kind(op) != OpKind::DivF || !m.attrs(op).is_empty() {
        return None;
    }
    let divisor = m.constant_splat(m.operand(op, Role::Rhs))?;
    let value = divisor.as_f64()?;
    (0..=max_exponent)
        .any(|exponent| value.abs() == 2f64.powi(exponent))
        .then(|| Number::from_f64(divisor.ty, 1.0 / value))
}

fn multiply_by_reciprocals(m: &mut Module, max_exponent: i32) -> Result<(), Diagnostic> {
    let matches: Vec<_> =
        m.walk_all().filter_map(|op| Some((op, exact_reciprocal(m, op, max_exponent)?))).collect();
    for (division, reciprocal) in matches {
        let dividend = m.operand(division, Role::Lhs);
        let shape = m.shape(dividend).to_vec();
        // The new ops are checked, and take the location of the division.
        let product = m.build_before(division, |b| {
            b.splat(&shape, reciprocal).and_then(|factor| b.mulf(dividend, factor))
        })?;
        m.replace(division, &[product]);
    }
    Ok(())
}

fn run(device: &Device, module: &Verified) -> Result<Vec<f32>, tegula::runtime::Error> {
    let data = device.tensor(&[256], &(0..256).map(|i| i as f32 * 1.37 - 100.0).collect::<Vec<_>>())?;
    let kernel = device.load(module, &Options::new(device.arch()))?.only_kernel()?;
    // SAFETY: the kernel accesses 256 elements, and `data` has that many.
    #[allow(unsafe_code)]
    unsafe { kernel.launch([1, 1, 1], &args![&data]) }?;
    data.to_vec()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut registry = Registry::standard();
    registry.add(
        "reciprocals",
        "multiply instead of dividing by a power of two",
        &[("max-exponent", "14")],
        |options| {
            let max_exponent = options.get("max-exponent")?;
            Ok(move |module: &mut Module| multiply_by_reciprocals(module, max_exponent))
        },
    );

    let original = tegula::ir::parse(KERNEL)?.verify()?;
    let mut pipeline = registry.parse("canonicalize,reciprocals{max-exponent=10},dce")?;
    let rewritten = pipeline.run_with(original.clone().into_inner(), |step| {
        println!("// {} took {:.1?} and left {} ops", step.pass, step.time, step.module.walk_all().count());
    })?;
    print!("{rewritten}");

    let count = |kind| rewritten.walk_all().filter(|&op| rewritten.kind(op) == kind).count();
    assert_eq!((count(OpKind::MulF), count(OpKind::DivF)), (1, 1));
    let device = Device::auto();
    assert_eq!(run(&device, &rewritten)?, run(&Device::cpu(), &original)?);
    println!("ran on {device}: the results are the interpreter's for the original, bit for bit");
    Ok(())
}
