//! Ops and types that no recorded case has, with answers worked out from the specification.

use tegula::ir::ScalarType::{F4E2M1FN, F8E4M3FN, F8E8M0FNU, F16, F32, I1, I32};
use tegula::ir::{
    Builder, Dense, Diagnostic, Element, PointerKind, PointerType, Reduction, Rounding, ScalarType,
    Signedness, Value,
};
use tegula::runtime::{Arch, Array, DType, Device, Options, args};

use crate::support::host_devices;

/// Runs `body` with a pointer to `before`, and gives what is there afterwards.
fn run(
    device: &Device,
    pointer: Element,
    before: &Array,
    body: fn(&mut Builder, Value) -> Result<Value, Diagnostic>,
) -> Array {
    let mut b = Builder::new();
    b.kernel("k", [pointer], |b, [data]| body(b, data).map(drop)).unwrap();
    let kernel =
        device.load(&b.finish().unwrap(), &Options::new(device.arch())).unwrap().only_kernel().unwrap();
    let tensor = device.upload(before).unwrap();
    unsafe { kernel.launch([1, 1, 1], &args![&tensor]) }.unwrap();
    tensor.download().unwrap()
}

fn numbers(
    b: &mut Builder,
    shape: &[usize],
    ty: ScalarType,
    values: impl IntoIterator<Item = f64>,
) -> Result<Value, Diagnostic> {
    b.constant(shape, Dense::new(ty, values.into_iter().map(|value| ty.float().unwrap().from_f64(value))))
}

/// Stores a tile, flattened, to the first `count` elements at `data`.
fn store(b: &mut Builder, tile: Value, data: Value, count: i64) -> Result<Value, Diagnostic> {
    let shape = [b.module().element_count(tile)];
    let (tensor, flat, zero) =
        (b.make_tensor_view(data, [count], [1])?, b.reshape(tile, &shape)?, b.scalar(0)?);
    let view = b.make_partition_view(tensor, &shape)?;
    b.store_view(flat, view, &[zero])
}

fn narrow_floats(device: &Device) {
    let bytes = Array::from_slice(&[4], &[0xaau8; 4]).unwrap();
    let packed = run(device, Element::pointer(F4E2M1FN), &bytes, |b, data| {
        let wide = numbers(b, &[8], F32, [0.5, 1.5, -100.0, 2.5, 0.25, 5.1, 1.0, 1.0])?;
        b.ftof(wide, F4E2M1FN).and_then(|narrow| store(b, narrow, data, 6))
    });
    assert_eq!(packed.bytes(), [0x31, 0x4f, 0x70, 0xaa], "on {device}");

    let scales = run(device, Element::pointer(F8E8M0FNU), &bytes, |b, data| {
        let wide = numbers(b, &[4], F32, [1.0, 1.1, 0.3, f64::NAN])?;
        b.with(Rounding::PositiveInf).ftof(wide, F8E8M0FNU).and_then(|narrow| store(b, narrow, data, 4))
    });
    assert_eq!(scales.bytes(), [127, 128, 126, 255], "on {device}");

    let product =
        run(device, Element::pointer(F32), &Array::from_fn(DType::F32, &[4], |_| 0.0).unwrap(), |b, data| {
            let (lhs, rhs) = (numbers(b, &[2, 64], F8E4M3FN, [1.0])?, numbers(b, &[64, 2], F8E4M3FN, [3.0])?);
            let scales = [
                numbers(b, &[2, 2], F8E8M0FNU, [1.0, 2.0, 4.0, 0.5])?,
                numbers(b, &[2, 2], F8E8M0FNU, [1.0, 8.0, 2.0, 1.0])?,
            ];
            let acc = b.splat(&[2, 2], 1f32)?;
            b.mmaf_scaled(lhs, rhs, acc, scales).and_then(|product| store(b, product, data, 4))
        });
    assert_eq!(product.to_f64(), [5.0, 10.0, 5.0, 32.5].map(|scale| 96.0 * scale + 1.0), "on {device}");
}

fn floats_to_booleans(device: &Device) {
    let flags =
        run(device, Element::pointer(I1), &Array::from_slice(&[8], &[false; 8]).unwrap(), |b, data| {
            let floats = numbers(b, &[8], F16, [0.0, -0.0, 0.25, -0.25, 2.0, -7.0, f64::NAN, 1e-7])?;
            b.ftoi(floats, I1, Signedness::Unsigned).and_then(|flags| store(b, flags, data, 8))
        });
    assert_eq!(flags.bytes(), [0, 0, 1, 1, 1, 1, 1, 1], "on {device}");
}

/// The specification leaves most of these undefined, and cuTile Python's `astype(bool)` relies on them.
#[test]
fn a_float_becomes_true_unless_it_is_zero() {
    [Device::cpu_checked(), Device::emu(Arch::Sm90)].iter().for_each(floats_to_booleans);
}

#[test]
fn narrow_floats_round_pack_and_scale() {
    host_devices().iter().for_each(narrow_floats);
}

#[test]
#[ignore = "needs a GPU"]
fn narrow_floats_do_the_same_on_the_gpu() {
    let device = Device::cuda(0).unwrap();
    narrow_floats(&device);
    floats_to_booleans(&device);
}

#[test]
fn multimem_ops_act_on_the_interpreters_one_copy() {
    let pointer = Element::Pointer(PointerType::new(I32, Some(PointerKind::Multicast)));
    let after =
        run(&Device::cpu_checked(), pointer, &Array::from_slice(&[4], &[5, -7, 0, 0]).unwrap(), |b, data| {
            let (tensor, zero, one) = (b.make_tensor_view(data, [4], [1])?, b.scalar(0)?, b.scalar(1)?);
            let view = b.make_partition_view(tensor, &[2])?;
            let first = b.multimem_load_reduce_view(view, &[zero], Reduction::Add)?;
            b.multimem_store_view(first, view, &[one])?;
            let twos = b.splat(&[2], 2)?;
            b.multimem_reduce_view(view, &[one], Reduction::Max, twos)
        });
    assert_eq!(after.to_vec::<i32>().unwrap(), [5, -7, 5, 2]);
}
