//! The host's half of the native launch convention: on the mock driver, which refuses what a real one would, and on a GPU.

use tegula::runtime::cudarc::driver::{CudaContext, sys};
use tegula::runtime::{
    Arch, Arg, Array, Compiled, Convention, DType, Device, ErrorKind, Graph, Jit, Kernel, Options, Tensor,
    args,
};

use crate::matrices::{clustered_matmul, matmul_text, matrix};
use crate::mock::{calls, details, on_mock, on_mock_with};
use crate::support::{
    Folder, INCREMENT, assert_exits, assert_says, is_child, jit_in, kernel, module, module_text,
    this_test_again,
};

const SIZE: usize = 256;

/// A product with its three matrices, whose sums are exact.
struct Product([Tensor; 3]);

impl Product {
    fn new(device: &Device) -> Product {
        let filled = |period| Array::from_fn(DType::F16, &[SIZE, SIZE], |at| (at % period % 5) as f64 - 2.0);
        let [a, b] = [101, 67].map(|period| device.upload(&filled(period).unwrap()).unwrap());
        Product([a, b, device.zeros(DType::F32, &[SIZE, SIZE]).unwrap()])
    }

    fn launch(&self, kernel: &Kernel, stream: &Device, grid: [u32; 3], size: usize) {
        let [a, b, c] = &self.0;
        unsafe { kernel.launch_on(stream, grid, &args![a, b, c, size]) }.unwrap();
    }

    fn run(&self, kernel: &Kernel, stream: &Device) {
        self.launch(kernel, stream, [2, 2, 1], SIZE);
    }

    /// Of a fill and three runs.
    fn graph(&self, kernel: &Kernel) -> Graph {
        let device = kernel.device();
        let work = || device.fill(&self.0[2], 0).map(|()| (0..3).for_each(|_| self.run(kernel, device)));
        device.capture(work).unwrap()
    }

    fn result(&self) -> Vec<f32> {
        self.0[2].to_vec().unwrap()
    }
}

fn native(arch: Arch) -> Options {
    Options::new(arch).with_convention(Convention::Native)
}

/// A product whose A is sliced by the tile block, so that its tensor map is built on the device, in a workspace.
fn sliced_matmul() -> String {
    // The trip count must not follow from the slice, or the blocks would not be resident.
    let [a, b] = [[128, 64], [64, 128]].map(|tile| matrix("", "f16", tile).1);
    let even = matmul_text(128, 128, 64).replace(
        &format!("%rows, %steps = get_index_space_shape %a : {a}"),
        &format!("%steps, %columns = get_index_space_shape %b : {b}"),
    );
    let text = even.replace(
        "%a_base = assume div_by<16>, %a_data",
        "%x, %y, %batch = get_tile_block_id : tile<i32>
         %rows_before = muli %batch, %n : tile<i32>
         %skipped = assume bounded<0, 1000000>, %rows_before : tile<i32>
         %slice = offset %a_data, %skipped : tile<ptr<f16>>, tile<i32> -> tile<ptr<f16>>
         %a_base = assume div_by<16>, %slice",
    );
    let compiled = Compiled::new(&module(&text), &native(Arch::Sm90)).unwrap();
    assert!(compiled.kernels()[0].launch.workspace_bytes([1; 3]) > 0);
    text
}

#[test]
fn the_jit_loads_ptx_without_the_drivers_linker_or_the_contexts_lock() {
    on_mock(|| {
        let jit = Jit::new(&Device::cuda(0).unwrap());
        assert_eq!(calls(|| drop(jit.load(&module(INCREMENT)).unwrap())), [""; 0]);
        assert!(calls(|| drop(jit.compile(&module(INCREMENT)).unwrap())).contains(&"link".to_owned()));
    });
}

#[test]
fn hopper_gets_all_of_its_paths_from_cuda_12_0() {
    on_mock_with(&[&[("MOCK_CUDA_VERSION", "12000")], &[("MOCK_CUDA_VERSION", "13000")]], || {
        let (device, mut loaded) = (Device::cuda(0).unwrap(), Vec::new());
        let load = || {
            for text in [matmul_text(128, 128, 64), clustered_matmul()] {
                loaded.push(Jit::new(&device).load(&module(&text)).unwrap().only_kernel().unwrap());
            }
        };
        let named = details("load", load);
        assert_eq!(named[0], "wgmma.mma_async cp.async.bulk.tensor");
        assert_eq!(named[1], "wgmma.mma_async cp.async.bulk.tensor reqnctapercluster");

        let product = Product::new(&device);
        let launches = details("launch", || {
            loaded.iter().for_each(|kernel| product.launch(kernel, &device, [32, 32, 1], SIZE))
        });
        // Graphs hold an early start only from CUDA 12.3.
        let start = if std::env::var("MOCK_CUDA_VERSION").unwrap() == "12000" { "in turn" } else { "early" };
        assert_says(&launches[0], &[start, "grid [10, 1, 1], block 384, shared 2"]);
        // Of the five clusters that the multiprocessors would make, the mock has room for four.
        assert_says(&launches[1], &[start, "grid [8, 1, 1]"]);
    });
}

#[test]
fn tensor_maps_are_made_once_for_each_tensor_and_shape() {
    on_mock(|| {
        let device = Device::cuda(0).unwrap();
        let (kernel, products) =
            (kernel(&device, &matmul_text(128, 128, 64)), [(); 2].map(|()| Product::new(&device)));
        let maps = |which: usize, size| {
            details("tensor map", || products[which].launch(&kernel, &device, [2, 2, 1], size))
        };
        let first = maps(0, SIZE);
        assert_says(&first[0], &["extents [256, 256], strides [512]"]);
        assert_eq!([maps(1, SIZE).len(), maps(0, SIZE).len(), maps(1, SIZE).len()], [first.len(), 0, 0]);
        assert_says(&maps(0, 64)[0], &["extents [64, 64], strides [128]"]);
        assert_says(&maps(0, 0)[0], &["extents [1, 1]"]);
    });
}

#[test]
fn code_for_a_card_with_more_shared_memory_still_runs() {
    on_mock_with(&[&[("MOCK_CUDA_CAPABILITY", "86"), ("MOCK_CUDA_VERSION", "12040")]], || {
        let (device, matmul) = (Device::cuda(0).unwrap(), module(&matmul_text(128, 256, 64)));
        let dynamic_bytes = |arch| {
            let kernel = device.load(&matmul, &Options::new(arch)).unwrap().only_kernel().unwrap();
            let launch = details("launch", || Product::new(&device).run(&kernel, &device)).remove(0);
            launch.rsplit(' ').next().unwrap().parse::<u32>().unwrap()
        };
        assert!((49 << 10..=99 << 10).contains(&dynamic_bytes(Arch::Sm86)));
        assert_eq!(dynamic_bytes(Arch::Sm80), 0);
        let insisting = native(Arch::Sm80).with_overrides("stages=3".parse().unwrap());
        assert_says(device.load(&matmul, &insisting).unwrap_err(), &["this card gives a block 101376"]);
    });
}

/// Launches that may run at once, on streams of their own: directly, and in graphs of ours and of the caller's.
fn no_two_launches_share_a_workspace(device: &Device, check: impl Fn(Vec<f32>) + Sync) {
    let kernel = kernel(device, &sliced_matmul());
    let streams = [(); 3].map(|()| device.new_stream().unwrap());
    let products = || streams.each_ref().map(Product::new);
    std::thread::scope(|scope| {
        for (product, stream) in products().into_iter().zip(&streams) {
            let (kernel, check) = (&kernel, &check);
            scope.spawn(move || {
                (0..20).for_each(|_| product.run(kernel, stream));
                check(product.result());
            });
        }
    });

    let (ours, theirs) = (products(), products());
    let our_graphs = ours.each_ref().map(|product| product.graph(&kernel));
    let their_graphs = theirs.each_ref().map(|product| {
        let stream = CudaContext::new(0).unwrap().new_stream().unwrap();
        let captured = Device::from_stream(stream.clone()).unwrap();
        product.result();
        let [a, b, c] = product.0.each_ref().map(|tensor| Arg::address(tensor.address()));
        stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        unsafe { kernel.launch_on(&captured, [2, 2, 1], &[a, b, c, SIZE.into()]) }.unwrap();
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        (stream.end_capture(flags).unwrap().unwrap(), captured)
    });
    for _ in 0..20 {
        our_graphs.iter().zip(&streams).for_each(|(graph, stream)| graph.launch_on(stream).unwrap());
        their_graphs.iter().for_each(|(graph, _)| graph.launch().unwrap());
    }
    their_graphs.iter().for_each(|(_, stream)| stream.synchronize().unwrap());
    ours.iter().chain(&theirs).for_each(|product| check(product.result()));
}

#[test]
fn the_mock_finds_no_race_on_a_workspace() {
    let workspace = ("MOCK_CUDA_WORKSPACE", "1");
    on_mock_with(&[&[workspace], &[workspace, ("MOCK_CUDA_NO_POOLS", "1")]], || {
        no_two_launches_share_a_workspace(&Device::cuda(0).unwrap(), drop)
    });
}

#[test]
#[ignore = "needs a GPU"]
fn launches_with_a_workspace_are_right_on_the_gpu() {
    // Other tests' calls would end its captures.
    if !is_child() {
        return assert_exits(&this_test_again("").output().unwrap(), 0, &[]);
    }
    let (cpu, gpu) = (Device::cpu(), Device::cuda(0).unwrap());
    let reference = Product::new(&cpu);
    reference.run(&kernel(&cpu, &sliced_matmul()), &cpu);
    no_two_launches_share_a_workspace(&gpu, |result| assert!(result == reference.result()));
}

#[test]
fn a_graph_has_one_workspace_which_a_later_graph_inherits() {
    on_mock_with(&[&[("MOCK_CUDA_WORKSPACE", "1")]], || {
        let device = Device::cuda(0).unwrap();
        let (kernel, product) = (kernel(&device, &sliced_matmul()), Product::new(&device));
        let mut graphs = Vec::new();
        let mut allocations = |kept: usize| {
            graphs.truncate(kept);
            calls(|| graphs.push(product.graph(&kernel))).iter().filter(|call| *call == "allocation").count()
        };
        assert_eq!([allocations(0), allocations(1), allocations(1)], [1, 1, 0]);
        assert_eq!(calls(|| product.run(&kernel, &device)), ["launch", "free"]);
    });
}

/// Launches by the tile convention, as a caller with a launcher of their own would.
fn launch_by_hand(kernel: &Kernel, [x, y]: [u32; 2], arguments: &[u64]) {
    let mut pointers: Vec<_> =
        arguments.iter().map(|bits| std::ptr::from_ref(bits).cast_mut().cast()).collect();
    let (function, null) = (kernel.cu_function().unwrap().cast(), std::ptr::null_mut());
    let status = unsafe {
        sys::cuLaunchKernel(function, x, y, 1, 1, 1, 1, 0, null, pointers.as_mut_ptr(), null.cast())
    };
    assert_eq!(status.result(), Ok(()));
}

const COUNTERS: &str = "global private @hidden <i32: 40> : tile<1xi32>
    global @shown <i32: 400> : tile<1xi32>
    global private @unused <i32: 4> : tile<1xi32>
    entry @next(%out: tile<ptr<i32>>) {
      %one = constant <i32: 1> : tile<i32>
      %hidden = get_global @hidden : tile<ptr<i32>>
      %shown = get_global @shown : tile<ptr<i32>>
      %x, %t = atomic_rmw_tko relaxed device %hidden, add, %one : tile<ptr<i32>>, tile<i32> -> tile<i32>, token
      %y, %u = atomic_rmw_tko relaxed device %shown, add, %one : tile<ptr<i32>>, tile<i32> -> tile<i32>, token
      %sum = addi %x, %y : tile<i32>
      %done = store_ptr_tko weak %out, %sum : tile<ptr<i32>>, tile<i32> -> token
      return
    }";

#[test]
fn cu_function_is_compiled_once_for_the_tile_convention() {
    on_mock(|| {
        let device = Device::cuda(0).unwrap();
        let (matmul, product) = (kernel(&device, &matmul_text(128, 128, 64)), Product::new(&device));
        let [a, b, c] = product.0.each_ref().map(Tensor::address);
        let loads = || details("load", || launch_by_hand(&matmul, [2, 2], &[a, b, c, SIZE as u64])).len();
        assert_eq!([loads(), loads()], [1, 0]);

        let counter = kernel(&device, COUNTERS);
        assert_eq!(details("global", || assert!(counter.cu_function().is_some())), ["$global0", "shown"]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn cu_function_takes_a_tile_launch_and_shares_the_globals_on_the_gpu() {
    let device = Device::cuda(0).unwrap();
    let load = |text: &str| {
        Jit::new(&device).with_disk_cache(None).load(&module(text)).unwrap().only_kernel().unwrap()
    };
    let (matmul, [ours, theirs]) =
        (load(&matmul_text(128, 128, 64)), [(); 2].map(|()| Product::new(&device)));
    let [a, b, c] = theirs.0.each_ref().map(Tensor::address);
    ours.run(&matmul, &device);
    launch_by_hand(&matmul, [2, 2], &[a, b, c, SIZE as u64]);
    assert!(ours.result() == theirs.result() && ours.result().iter().any(|&sum| sum != 0.0));

    let (counter, out) = (load(COUNTERS), device.zeros(DType::I32, &[]).unwrap());
    for _ in 0..2 {
        launch_by_hand(&counter, [1, 1], &[out.address()]);
        unsafe { counter.launch([1, 1, 1], &args![&out]) }.unwrap();
    }
    assert_eq!(out.to_vec::<i32>().unwrap(), [446]);
}

#[test]
fn the_disk_cache_keeps_what_is_loaded_apart_from_what_is_handed_out() {
    on_mock(|| {
        let (folder, device) = (Folder::new("conventions"), Device::cuda(0).unwrap());
        let (matmul, product) = (module(&matmul_text(128, 128, 64)), Product::new(&device));
        for expected in [(2, 0), (0, 2)] {
            let jit = jit_in(&folder, &device);
            let kernel = jit.load(&matmul).unwrap().only_kernel().unwrap();
            assert_says(&details("launch", || product.run(&kernel, &device))[0], &["early", "block 384"]);
            assert_eq!(jit.compile(&matmul).unwrap().convention(), Convention::Tile);
            assert_eq!((jit.stats().compiles, jit.stats().disk_hits), expected);
        }
    });
}

#[test]
fn a_saved_kernel_carries_its_launch_and_only_a_native_one_needs_version_2() {
    let matmul = module(&sliced_matmul());
    for (options, version) in [(Options::new(Arch::Sm90), 1), (native(Arch::Sm90), 2)] {
        let compiled = Compiled::new(&matmul, &options).unwrap();
        let mut saved = compiled.to_bytes().unwrap();
        let opened = unsafe { Compiled::from_bytes(&saved) }.unwrap();
        assert_eq!((saved[8], &opened.kernels()[0].launch), (version, &compiled.kernels()[0].launch));

        let results = [Device::cpu(), Device::emu(Arch::Sm90)].map(|device| {
            let product = Product::new(&device);
            product.launch(
                &device.load_compiled(&opened).unwrap().only_kernel().unwrap(),
                &device,
                [1, 2, 1],
                SIZE,
            );
            product.result()
        });
        assert!(results[0] == results[1]);

        saved[8] = 3 - version;
        assert_eq!(unsafe { Compiled::from_bytes(&saved) }.unwrap_err().kind(), ErrorKind::File);
    }
}

#[test]
fn the_first_release_s_saved_kernel_loads_and_is_saved_as_it_was() {
    on_mock(|| {
        let saved = include_bytes!("increment-v1.tegula");
        let compiled = unsafe { Compiled::from_bytes(saved) }.unwrap();
        assert_eq!(compiled.convention(), Convention::Tile);
        let kernel = Device::cuda(0).unwrap().load_compiled(&compiled).unwrap().only_kernel().unwrap();
        assert_eq!(details("load", || assert!(kernel.cu_function().is_some())), [""; 0]);
        // After the magic string, the version and the checksum come the header and the PTX.
        let (again, end) = (compiled.to_bytes().unwrap(), 44 + compiled.ptx().len());
        assert_eq!((&again[..12], &again[44..end]), (&saved[..12], &saved[44..end]));
    });
}

#[test]
fn compile_writes_the_launch_as_json() {
    let folder = Folder::new("launch-spec");
    folder.write("k.mlir", module_text(&format!("{INCREMENT}\n{}", matmul_text(128, 128, 64))));
    let launches = |flags: &str| {
        assert_exits(
            &folder.tegula(&format!("compile k.mlir --arch sm_90 -o k.ptx --launch-spec k.json{flags}")),
            0,
            &[],
        );
        serde_json::from_slice::<serde_json::Value>(&folder.read("k.json")).unwrap()
    };
    let (tile, native) = (launches(""), launches(" --convention native"));
    assert_eq!((&tile[0]["name"], &tile[1]["launch"]["convention"]), (&"increment".into(), &"tile".into()));
    assert_eq!(tile[1]["launch"]["parameters"].as_array().unwrap().len(), 4);
    let launch = &native[1]["launch"];
    let declared = String::from_utf8(folder.read("k.ptx")).unwrap().matches("\n\t.param ").count();
    assert_eq!(declared, 2 + launch["parameters"].as_array().unwrap().len());
    assert!(launch["dynamic_shared_bytes"].as_u64().unwrap() > 48 << 10);
    assert_exits(&folder.tegula("compile k.mlir --arch sm_90 --launch-spec -"), 1, &["different files"]);
}
