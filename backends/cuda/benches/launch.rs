//! What the runtime adds to a launch, and what the disk cache saves on a load. Needs a GPU.
//!
//! `cargo bench -p tegula-cuda`

#![allow(unsafe_code)]

#[allow(dead_code, reason = "that example's `main`")]
#[path = "../../../examples/matmul.rs"]
mod matmul;

use std::ffi::c_void;
use std::time::{Duration, Instant};

use tegula::ir::ScalarType::{F32, I32};
use tegula::ir::{Assumption, Builder, Element, Hints};
use tegula::runtime::cudarc::driver::sys;
use tegula::runtime::{Compiled, DType, Device, DiskCache, Error, Jit, args};

/// Few enough launches that the driver's queue never fills, so that only the host's work is timed.
const LAUNCHES: u32 = 500;
const ROUNDS: usize = 41;
const LOADS: usize = 7;

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn launches(device: &Device) -> Result<(), Error> {
    let (mut b, floats) = (Builder::new(), Element::pointer(F32));
    b.kernel("add", [floats, floats, floats, I32.into()], |b, [x, y, z, n]| {
        let [block, ..] = b.get_tile_block_id()?;
        let mut view = |data| {
            let data = b.assume(data, Assumption::div_by(16))?;
            b.make_tensor_view(data, [n], [1]).and_then(|tensor| b.make_partition_view(tensor, &[256]))
        };
        let (x, y, z) = (view(x)?, view(y)?, view(z)?);
        let (x, y) = (b.load_view(x, &[block])?, b.load_view(y, &[block])?);
        b.addf(x, y).and_then(|sum| b.store_view(sum, z, &[block])).map(drop)
    })?;
    let compiled = Compiled::new(&b.finish()?, Jit::new(device).options())?;
    let (kernel, threads) = (device.load_compiled(&compiled)?.only_kernel()?, compiled.kernels()[0].threads);
    let tensor = || device.zeros(DType::F32, &[256]);
    let (x, y, z) = (tensor()?, tensor()?, tensor()?);

    let (function, stream) = kernel.cu_function().zip(device.stream()).expect("the device is a GPU");
    let mut values = [x.address(), y.address(), z.address(), 256];
    let mut pointers = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
    let mut bare = || {
        let (stream, extra) = (stream.cu_stream(), std::ptr::null_mut());
        // SAFETY: there is a pointer to a live value for each of the kernel's four parameters.
        let status = unsafe {
            sys::cuLaunchKernel(
                function.cast(),
                1,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                pointers.as_mut_ptr(),
                extra,
            )
        };
        status.result().expect("the launch is valid");
    };
    let mut validated =
        || unsafe { kernel.launch([1, 1, 1], &args![&x, &y, &z, 256]) }.expect("the launch is valid");
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (launch, times) in [&mut bare as &mut dyn FnMut(), &mut validated].into_iter().zip(&mut times) {
            let start = Instant::now();
            (0..LAUNCHES).for_each(|_| launch());
            times.push(start.elapsed() / LAUNCHES);
            device.synchronize()?;
        }
    }
    let [bare, validated] = times.map(median);
    println!(
        "launch: bare cuLaunchKernel {bare:.2?}, Kernel::launch {validated:.2?}, {:.2}x",
        validated.div_duration_f64(bare)
    );
    Ok(())
}

fn scratch() -> std::path::PathBuf {
    std::env::temp_dir().join(format!("tegula-bench-{}", std::process::id()))
}

fn loads(device: &Device) -> Result<(), Error> {
    const TILE: [usize; 3] = [128, 128, 64];
    let (module, problem) = (matmul::matmul(TILE, Hints::default())?, matmul::Problem::new(device, 512)?);
    let folder = scratch().join("tegula");
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..LOADS {
        // A new name, so that the driver has not seen the code before either.
        let mut renamed = module.clone().into_inner();
        renamed.entries_mut()[0].name = format!("matmul_{round}").into();
        let module = renamed.verify()?;
        for (warm, times) in times.iter_mut().enumerate() {
            let jit = Jit::new(device).with_disk_cache(Some(DiskCache::new(&folder)));
            let start = Instant::now();
            let kernel = jit.load(&module)?.only_kernel()?;
            times.push(start.elapsed());
            assert_eq!(jit.stats().disk_hits, warm as u64);
            problem.launch(&kernel, TILE).and_then(|()| problem.check())?;
        }
    }
    std::fs::remove_dir_all(scratch()).expect("the cache was written");
    let [cold, warm] = times.map(median);
    println!(
        "matmul: cold compile {cold:.2?}, warm disk cache {warm:.2?}, {:.1}x as fast",
        cold.div_duration_f64(warm)
    );
    Ok(())
}

fn main() -> Result<(), Error> {
    // The driver's own cache starts empty too.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("CUDA_CACHE_PATH", scratch().join("driver")) };
    match Device::cuda(0) {
        Ok(device) => launches(&device).and_then(|()| loads(&device)).map(|()| println!("on {device}")),
        Err(why) => Ok(()).inspect(|()| println!("skipped: {why}")),
    }
}
