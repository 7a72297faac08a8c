//! The JIT, saved kernels and the autotuner.

use std::time::Duration;

use tegula::runtime::cudarc::driver::{CudaContext, DevicePtrMut, sys};
use tegula::runtime::{Arch, Arg, Autotuner, Compiled, DType, Device, ErrorKind, Jit, Options, args};

use crate::support::{Folder, INCREMENT, assert_says, host_devices, increments, jit_in, module};

fn many_threads_share_one_compile(device: &Device) {
    let jit = Jit::new(device).with_disk_cache(None);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| increments(&jit.load(&module(INCREMENT)).unwrap().kernel("increment").unwrap()));
        }
    });
    assert_eq!((jit.stats().compiles, jit.stats().memory_hits), (1, 7));
}

#[test]
fn threads_share_a_jit() {
    host_devices().iter().for_each(many_threads_share_one_compile);
}

#[test]
#[ignore = "needs a GPU"]
fn threads_share_a_jit_on_the_gpu() {
    many_threads_share_one_compile(&Device::cuda(0).unwrap());
}

#[test]
fn globals_last_from_one_launch_to_the_next() {
    let counter = "global @count <i32: 40> : tile<1xi32>
    entry @next(%out: tile<ptr<i32>>) {
      %count = get_global @count : tile<ptr<i32>>
      %one = constant <i32: 1> : tile<i32>
      %old, %t = atomic_rmw_tko relaxed device %count, add, %one : tile<ptr<i32>>, tile<i32> -> tile<i32>, token
      %done = store_ptr_tko weak %out, %old : tile<ptr<i32>>, tile<i32> -> token
      return
    }";
    for device in host_devices() {
        let (kernel, out) =
            (crate::support::kernel(&device, counter), device.zeros(DType::I32, &[]).unwrap());
        (0..3).for_each(|_| unsafe { kernel.launch([1, 1, 1], &args![&out]) }.unwrap());
        assert_eq!(out.to_vec::<i32>().unwrap(), [42]);
    }
}

#[test]
fn a_saved_kernel_loads_on_any_device_and_damage_is_refused() {
    let saved = Compiled::new(&module(INCREMENT), &Options::new(Arch::Sm80)).unwrap().to_bytes().unwrap();
    let compiled = unsafe { Compiled::from_bytes(&saved) }.unwrap();
    assert_eq!((compiled.arch(), compiled.kernels()[0].parameters[0].divisor()), (Arch::Sm80, 16));
    for device in host_devices() {
        increments(&device.load_compiled(&compiled).unwrap().only_kernel().unwrap());
    }
    for at in (0..saved.len()).step_by(7) {
        let mut changed = saved.clone();
        changed[at] ^= 0x10;
        for damaged in [&changed, &saved[..at]] {
            assert_eq!(unsafe { Compiled::from_bytes(damaged) }.unwrap_err().kind(), ErrorKind::File);
        }
    }
}

#[test]
fn each_kernel_of_a_module_keeps_its_own_parameters() {
    let text = "entry @z(%n: tile<i32>) { return } entry @a(%x: tile<f32>, %y: tile<f32>) { return }";
    let compiled = Compiled::new(&module(text), &Options::new(Arch::Sm80)).unwrap();
    for compiled in [unsafe { Compiled::from_bytes(&compiled.to_bytes().unwrap()) }.unwrap(), compiled] {
        let found: Vec<_> = compiled.kernels().iter().map(|k| (&*k.name, k.parameters.len())).collect();
        assert_eq!(found, [("z", 1), ("a", 2)]);
    }
}

#[test]
fn a_kernel_saved_in_format_1_still_opens() {
    let compiled = unsafe { Compiled::from_bytes(include_bytes!("increment-v1.tegula")) }.unwrap();
    assert_says(compiled.ptx_by_kernel()["increment"], &[".entry increment"]);
    increments(&Device::auto().load_compiled(&compiled).unwrap().only_kernel().unwrap());
}

#[test]
#[ignore = "needs a GPU"]
fn the_gpu_gives_its_compilers_log_with_an_error() {
    let gpu = tegula_cuda::Gpu::open(0).unwrap();
    let error = gpu
        .load_ptx(".version 7.0\n.target sm_75\n.address_size 64\n.entry k() { frobnicate; }")
        .unwrap_err();
    assert!(!error.context_lost());
    assert_says(error, &["frobnicate"]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_gpu_takes_the_callers_stream_and_buffer_inside_graph_capture() {
    // A context of its own keeps other tests' waits from breaking the capture.
    let stream = CudaContext::new_non_primary(0, 0).unwrap().new_stream().unwrap();
    let mut slice = stream.alloc_zeros::<f32>(128).unwrap();
    let address = slice.device_ptr_mut(&stream).0;
    let device = Device::from_stream(stream.clone()).unwrap();
    let kernel =
        Jit::new(&device).with_disk_cache(None).load(&module(INCREMENT)).unwrap().only_kernel().unwrap();
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    unsafe { kernel.launch([2, 1, 1], &args![Arg::address(address), 128]) }.unwrap();
    let graph = stream
        .end_capture(sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
        .unwrap()
        .unwrap();
    (0..3).for_each(|_| graph.launch().unwrap());
    assert_eq!(stream.clone_dtoh(&slice).unwrap(), [3.0; 128]);
}

#[test]
fn the_autotuner_survives_refusals_and_remembers_the_winner() {
    let (folder, device) = (Folder::new("tune"), Device::cpu());
    let x = device.zeros(DType::F32, &[4096]).unwrap();
    // A candidate is an amount to add, and how often to launch; 0 launches stands for a grid that is refused.
    let search = |problem: &str, candidates: &[(&str, u32)], seen: &mut Vec<String>| {
        let jit = jit_in(&folder, &device);
        let tuner = Autotuner::new(&jit).with_budget(Duration::from_millis(1));
        tuner.on_progress(|trial| seen.push(trial.to_string())).tune(
            problem,
            candidates,
            |(amount, _)| {
                let text = crate::support::module_text(&INCREMENT.replace("1.0", amount));
                tegula::load("k", text.as_bytes()).map_err(Into::into).and_then(|module| module.verify())
            },
            |&(_, launches), kernel| match launches {
                0 => unsafe { kernel.launch([u32::MAX; 3], &args![&x, 64]) },
                _ => (0..launches).try_for_each(|_| unsafe { kernel.launch([1, 1, 1], &args![&x, 64]) }),
            },
        )
    };
    let (candidates, mut seen) = ([("1.0", 300), ("nonsense", 1), ("2.0", 1), ("3.0", 0)], Vec::new());
    let tuned = search("add", &candidates, &mut seen).unwrap();
    assert_eq!((tuned.index, seen.len()), (2, 4));
    assert_says(&seen[1], &["[2/4]", "refused"]);
    let again = search("add", &candidates, &mut seen).unwrap();
    assert_eq!((again.index, again.trials.len()), (2, 0));
    assert_eq!(search("another size", &candidates, &mut seen).unwrap().trials.len(), 4);
    assert_says(search("add", &[("nonsense", 1)], &mut seen).unwrap_err(), &["no candidate", "refused"]);
}
