//! Valid kernels at the ends of what tensors, tiles and types allow. The interpreter has the right answer.

use tegula::ir::ScalarType::*;
use tegula::ir::{
    Assumption, Builder, Dense, Diagnostic, Element, MemoryOrder, MemoryScope, Padding, ScalarType, Size,
    Tiling, Value, Verified,
};
use tegula::ptx::{CudaVersion, compile};
use tegula::runtime::{Arch, Arg, Array, DType, Device, Options};

use crate::matrices::{matmul_of, matmul_text};
use crate::support::{assert_says, module};

type Result<T = Value> = std::result::Result<T, Diagnostic>;

/// The tensors after a launch with them and then `numbers`.
fn run(
    device: &Device,
    options: &Options,
    module: &Verified,
    tensors: &[Array],
    numbers: &[i64],
) -> Vec<Array> {
    let kernel = device.load(module, options).unwrap().only_kernel().unwrap();
    let tensors: Vec<_> = tensors.iter().map(|array| device.upload(array).unwrap()).collect();
    let args: Vec<Arg> =
        tensors.iter().map(Arg::from).chain(numbers.iter().map(|&number| number.into())).collect();
    unsafe { kernel.launch([1, 1, 1], &args) }.unwrap();
    tensors.iter().map(|tensor| tensor.download().unwrap()).collect()
}

#[track_caller]
fn assert_agrees(device: &Device, options: &Options, module: &Verified, tensors: &[Array], numbers: &[i64]) {
    let [want, got] = [&Device::cpu(), device].map(|device| run(device, options, module, tensors, numbers));
    assert!(got == want, "{} on {device} differs with {numbers:?}", options.arch);
}

/// Small whole numbers, so that any order of summing gives one result.
fn whole(dtype: DType, count: usize) -> Array {
    Array::from_fn(dtype, &[count], |at| ((at * at + at / 7) % 5) as f64 - 2.0).unwrap()
}

fn built<const N: usize>(
    parameters: [Element; N],
    body: impl FnOnce(&mut Builder, [Value; N]) -> Result,
) -> Verified {
    let mut b = Builder::new();
    b.thread_tokens(false).kernel("k", parameters, |b, parameters| body(b, parameters).map(drop)).unwrap();
    b.finish().unwrap()
}

fn aligned(b: &mut Builder, value: Value) -> Result {
    b.assume(value, Assumption::div_by(16))
}

/// `out[out_tile] = a[tile] @ b`, where the rows of `a` and `out` are as many as given, and those of `a` are `stride` apart.
fn product_of_rows(element: ScalarType, [rows, columns]: [usize; 2], is_bounded: bool) -> Verified {
    let [data, floats, int] = [Element::pointer(element), Element::pointer(F32), I32.into()];
    built(
        [data, data, floats, int, int, int, int, int],
        |b, [lhs, rhs, out, height, stride, tile, out_height, out_tile]| {
            let (stride, depth, width) = (aligned(b, stride)?, b.scalar(64)?, b.scalar(columns as i32)?);
            let mut view = |data, [height, width, stride]: [Value; 3], tile: [usize; 2]| {
                let bounded = Assumption::Bounded { lower: Some(0), upper: None };
                let is_long = stride != width;
                let height = if is_bounded && !is_long { b.assume(height, bounded)? } else { height };
                let (data, width) = (aligned(b, data)?, if is_long { Size::from(56) } else { width.into() });
                let tensor =
                    b.make_tensor_view(data, [height.into(), width], [Size::from(stride), 1.into()])?;
                b.make_tiled_view(tensor, &tile, Tiling::Partition, Some(Padding::Zero), None)
            };
            let lhs = view(lhs, [height, width, stride], [rows, 32])?;
            let rhs = view(rhs, [depth, width, width], [32, columns])?;
            let out = view(out, [out_height, width, width], [rows, columns])?;
            let (zero, one, two, acc) =
                (b.scalar(0)?, b.scalar(1)?, b.scalar(2)?, b.splat(&[rows, columns], 1f32)?);
            let [acc] = b.for_loop(zero, two, one, [acc], |b, k, [acc]| {
                let (mut lhs, mut rhs) = (b.load_view(lhs, &[tile, k])?, b.load_view(rhs, &[k, zero])?);
                if element == F32 {
                    (lhs, rhs) = (b.ftof(lhs, TF32)?, b.ftof(rhs, TF32)?);
                }
                Ok([b.mmaf(lhs, rhs, acc)?])
            })?;
            b.store_view(acc, out, &[out_tile, zero])
        },
    )
}

fn empty_and_long_tensors(device: &Device, options: &Options) {
    for (element, dtype, [rows, columns]) in
        [(F16, DType::F16, [64, 64]), (F32, DType::F32, [64, 64]), (F16, DType::F16, [256, 256])]
    {
        let tensors =
            [whole(dtype, rows * 64), whole(dtype, 64 * columns), whole(DType::F32, rows * columns)];
        let (rows, long) = (rows as i64, (1 << 31) + 1000);
        for is_bounded in [true, false] {
            let module = product_of_rows(element, [rows as usize, columns], is_bounded);
            let launches = [
                [0, 64, 0, rows, 0],
                [rows, 64, 0, 0, 0],
                [rows, 64, 1 << 30, rows, 0],
                [rows, 64, 0, rows, 1 << 30],
                [rows, 64, -1, rows, -1],
                [long, 64, 0, rows, 0],
                // With a stride of zero a long tensor needs no memory: before 2^31, after it, at its end and past that.
                [long, 0, (1 << 31) / rows - 1, rows, 0],
                [long, 0, (1 << 31) / rows, rows, 0],
                [long, 0, long / rows, rows, 0],
                [u32::MAX.into(), 0, (1 << 32) / rows, rows, 0],
            ];
            launches.iter().for_each(|numbers| assert_agrees(device, options, &module, &tensors, numbers));
        }
    }
}

fn single_nibbles(device: &Device, options: &Options) {
    let bytes = |seed: usize| Array::from_fn(DType::U8, &[99], |at| ((at * 37 + seed) % 256) as f64).unwrap();
    for (tile, order) in
        [([8, 8], MemoryOrder::Weak), ([8, 1], MemoryOrder::Weak), ([2, 4], MemoryOrder::Relaxed)]
    {
        let [nibbles, int] = [Element::pointer(F4E2M1FN), I32.into()];
        let module = built([nibbles, nibbles, int, int, int], |b, [from, to, rows, columns, stride]| {
            let [from, to] = [from, to].map(|data| {
                let tensor = b.make_tensor_view(data, [rows, columns], [Size::from(stride), 1.into()])?;
                b.make_tiled_view(tensor, &tile, Tiling::Partition, Some(Padding::Zero), None)
            });
            let zero = b.scalar(0)?;
            let loaded = b.load_view(from?, &[zero, zero])?;
            if order != MemoryOrder::Weak {
                b.with(order).with(MemoryScope::Device);
            }
            b.store_view(loaded, to?, &[zero, zero])
        });
        // The last reaches the buffer's last byte, in a word that the buffer does not fill.
        for numbers in [[8, 8, 8], [5, 3, 8], [7, 7, 7], [3, 1, 1], [2, 5, 193]] {
            assert_agrees(device, options, &module, &[bytes(1), bytes(200)], &numbers);
        }
    }
}

fn whole_view(b: &mut Builder, data: Value, shape: &[usize]) -> Result<(Value, Vec<Value>)> {
    let strides = (0..shape.len()).map(|dim| shape[dim + 1..].iter().product::<usize>() as i64);
    let tensor = b.make_tensor_view(data, shape.iter().map(|&extent| extent as i64), strides)?;
    Ok((b.make_partition_view(tensor, shape)?, vec![b.scalar(0)?; shape.len()]))
}

fn load_whole(b: &mut Builder, data: Value, shape: &[usize]) -> Result {
    whole_view(b, data, shape).and_then(|(view, origin)| b.load_view(view, &origin))
}

fn store_whole(b: &mut Builder, tile: Value, data: Value) -> Result {
    let shape = b.module().shape(tile).to_vec();
    whole_view(b, data, &shape).and_then(|(view, origin)| b.store_view(tile, view, &origin))
}

fn products_wider_than_shared_memory(device: &Device, options: &Options) {
    for (element, dtype, [batch, m, n, k]) in [
        (F16, DType::F16, [64, 16, 16, 16]),
        (F16, DType::F16, [1, 8, 2048, 16]),
        (F32, DType::F32, [1, 16384, 1, 2]),
    ] {
        let module = built([element, element, F32].map(Element::pointer), |b, [lhs, rhs, out]| {
            let (lhs, rhs) = (load_whole(b, lhs, &[batch, m, k])?, load_whole(b, rhs, &[batch, k, n])?);
            let acc = load_whole(b, out, &[batch, m, n])?;
            let (product, token) = (b.mmaf(lhs, rhs, acc)?, b.token_of(acc)?);
            let (view, origin) = whole_view(b, out, &[batch, m, n])?;
            b.after(token).store_view(product, view, &origin)
        });
        let tensors =
            [whole(dtype, batch * m * k), whole(dtype, batch * k * n), whole(DType::F32, batch * m * n)];
        assert_agrees(device, options, &module, &tensors, &[]);
    }
}

fn scales_that_cancel(device: &Device, options: &Options) {
    // The exponents of the two blocks along K, on each side.
    for exponents in
        [[[120, -120], [-120, 120]], [[127, 3], [-127, -3]], [[-127, 0], [127, 0]], [[1, 2], [3, 4]]]
    {
        let module = built([Element::pointer(F32)], |b, [out]| {
            let numbers = |count: usize| (0..count).map(|at| [0.0, 256.0, -0.015625, 1.5][at % 7 % 4]);
            let mut constant = |shape: &[usize], ty: ScalarType, numbers: &mut dyn Iterator<Item = f64>| {
                b.constant(shape, Dense::new(ty, numbers.map(|number| ty.float().unwrap().from_f64(number))))
            };
            let lhs = constant(&[16, 64], F8E4M3FN, &mut numbers(1024))?;
            let rhs = constant(&[64, 8], F8E4M3FN, &mut std::iter::once(1.0))?;
            let scales = [
                constant(&[16, 2], F8E8M0FNU, &mut (0..32).map(|at| 2f64.powi(exponents[0][at % 2])))?,
                constant(&[2, 8], F8E8M0FNU, &mut (0..16).map(|at| 2f64.powi(exponents[1][at / 8])))?,
            ];
            let acc = b.splat(&[16, 8], 1f32)?;
            let product = b.mmaf_scaled(lhs, rhs, acc, scales)?;
            store_whole(b, product, out)
        });
        assert_agrees(device, options, &module, &[whole(DType::F32, 128)], &[]);
    }
}

fn all(device: &Device, arch: Arch) {
    for check in
        [empty_and_long_tensors, single_nibbles, products_wider_than_shared_memory, scales_that_cancel]
    {
        check(device, &Options::new(arch));
    }
}

#[test]
fn extremes_agree_on_the_emulator() {
    all(&Device::emu(Arch::Sm90), Arch::Sm90);
}

#[test]
fn extremes_agree_on_the_emulator_before_hopper() {
    all(&Device::emu(Arch::Sm80), Arch::Sm80);
}

#[test]
#[ignore = "needs a GPU"]
fn extremes_agree_on_the_gpu() {
    let device = Device::cuda(0).unwrap();
    [device.arch(), Arch::Sm80].into_iter().for_each(|arch| all(&device, arch));
}

#[test]
fn long_tensors_keep_their_tma_loads() {
    for (is_bounded, has_tma_store) in [(true, true), (false, false)] {
        let ptx =
            compile(&product_of_rows(F16, [64, 64], is_bounded), &Options::new(Arch::Sm90)).unwrap().ptx();
        assert_says(&ptx, &["cp.async.bulk.tensor.2d.shared"]);
        assert_eq!(ptx.contains("cp.async.bulk.tensor.2d.global"), has_tma_store);
    }
}

#[test]
fn integers_saturate_to_narrow_floats() {
    let module = built([I32, F8E4M3FN, F8E5M2].map(Element::pointer), |b, [integers, e4m3, e5m2]| {
        let integers = load_whole(b, integers, &[4])?;
        for (ty, out) in [(F8E4M3FN, e4m3), (F8E5M2, e5m2)] {
            let narrow = b.itof(integers, ty, tegula::ir::Signedness::Signed)?;
            store_whole(b, narrow, out)?;
        }
        Ok(integers)
    });
    let zeros = |dtype| Array::from_fn(dtype, &[4], |_| 0.0).unwrap();
    let tensors = [
        Array::from_slice(&[4], &[-3, 1000, i32::MAX, i32::MIN]).unwrap(),
        zeros(DType::F8E4M3),
        zeros(DType::F8E5M2),
    ];
    for device in [Device::cpu(), Device::emu(Arch::Sm75), Device::emu(Arch::Sm90)] {
        let after = run(&device, &Options::new(device.arch()), &module, &tensors, &[]);
        assert_eq!(after[1].to_f64(), [-3.0, 448.0, 448.0, -448.0]);
        assert_eq!(after[2].to_f64(), [-3.0, 1024.0, 57344.0, -57344.0]);
    }
}

#[test]
fn tiles_larger_than_shared_memory_print_whole() {
    let module = built([Element::pointer(F32)], |b, [data]| {
        let (large, small) = (load_whole(b, data, &[2, 64, 128])?, b.iota(4, I32)?);
        b.print("%g and %d and %g\n", &[large, small, large])
    });
    let [want, got] = [Device::cpu(), Device::emu(Arch::Sm80)].map(|device| {
        device
            .capture_output(|| {
                run(&device, &Options::new(Arch::Sm80), &module, &[whole(DType::F32, 16384)], &[])
            })
            .1
    });
    assert!(want.len() > 32768 && got == want);
}

#[test]
fn older_cuda_releases_get_code_that_they_load() {
    let tensors = [whole(DType::F16, 65536), whole(DType::F16, 65536), whole(DType::F32, 65536)];
    for (minor, newest) in [(0, (8, 0)), (8, (8, 7))] {
        let options = Options::new(Arch::Sm90).with_cuda_version(CudaVersion::new(12, minor));
        for text in
            [matmul_text(128, 128, 64), matmul_text(256, 256, 64), matmul_of("f16", "f8E4M3FN", [64, 64, 64])]
        {
            let program = compile(&module(&text), &options).unwrap();
            assert!(program.ptx_version() <= newest && program.kernels[0].launch.shared_bytes <= 48 << 10);
            assert_says(program.ptx(), &["wgmma"]);
            assert_agrees(&Device::emu(Arch::Sm90), &options, &module(&text), &tensors, &[256]);
        }
    }
    let too_old = Options::new(Arch::Sm120).with_cuda_version(CudaVersion::new(12, 4));
    let error = compile(&module(&matmul_text(64, 64, 64)), &too_old).unwrap_err();
    assert_says(error, &["sm_120 needs PTX 8.7, and CUDA 12.4 has 8.4"]);
}

#[test]
fn every_card_from_hopper_waits_for_its_prerequisites() {
    let module = built([], |b, []| b.gdc_wait());
    for arch in Arch::ALL.iter().copied().chain(Arch::for_capability(14, 0)) {
        let ptx = compile(&module, &Options::new(arch)).unwrap().ptx();
        assert_eq!(ptx.contains("griddepcontrol.wait"), arch.number() >= 90, "{arch}");
    }
}
