//! A stand-in for `libcuda`, which the tests build with `rustc` alone. It runs no PTX, but it knows what CUDA orders.
//!
//! Each stream has a vector clock. Two uses of an allocation that conflict and are not ordered abort the process, as do
//! a use after a free and a call that would break a capture. A copy to the host lands only once the host has waited
//! for it. Every kernel does `out[i] += x[i]` on the floats behind its first two pointers.
//!
//! It refuses the PTX, launches and tensor maps that a driver of its release would. The card has 10 multiprocessors.
//!
//! | `MOCK_CUDA_` | Means |
//! |---|---|
//! | `INIT`, `FAULT` | the code that `cuInit` gives, and that of a wait after a launch |
//! | `VERSION`, `CAPABILITY` | as in 12040 and 86; by default 13000 and 90 |
//! | `EXCLUSIVE` | a file whose lock a process must hold to have a context |
//! | `NO_POOLS` | there is no stream-ordered allocation |
//! | `WORKSPACE` | a kernel also writes what its last pointer points at |
//! | `LOG` | a file that gets a line for each wait, launch, free, load, link and tensor map, with any details after a colon |

#![allow(non_snake_case)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

const CONTEXT: usize = 0xc0;
const PER_THREAD: usize = 2;
const MULTIPROCESSORS: u32 = 10;
const INVALID_VALUE: u32 = 1;
const DEVICE_UNAVAILABLE: u32 = 46;
const INVALID_PTX: u32 = 218;

/// For each stream, how many of its operations are known to come before.
#[derive(Clone, Default)]
struct Clock(BTreeMap<usize, u64>);

impl Clock {
    fn join(&mut self, other: &Clock) {
        for (&stream, &time) in &other.0 {
            let own = self.0.entry(stream).or_default();
            *own = time.max(*own);
        }
    }

    fn is_after(&self, other: &Clock) -> bool {
        other.0.iter().all(|(stream, time)| self.0.get(stream).is_some_and(|own| own >= time))
    }
}

#[derive(Default)]
struct Allocation {
    bytes: Vec<u8>,
    writes: Clock,
    uses: Clock,
}

#[derive(Clone)]
enum Operation {
    Fill(u64, Vec<u8>),
    Copy(u64, u64, usize),
    /// With its workspace, if it has one.
    Kernel(u64, u64, Option<u64>),
}

/// A module's first kernel.
struct Function {
    /// Which of its parameters are pointers.
    pointers: Vec<usize>,
    threads: u32,
    cluster: u32,
    /// The most dynamic shared memory that a launch may ask for.
    shared_limit: u32,
}

/// A `CUlaunchConfig`.
#[repr(C)]
pub struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    stream: usize,
    attributes: *const [u32; 3],
    attribute_count: u32,
}

#[derive(Clone, Default)]
struct Graph {
    operations: Vec<Operation>,
    user_objects: Vec<usize>,
}

/// A copy that involves the host's memory, until the host has waited for it.
struct Transfer {
    clock: Clock,
    host: usize,
    bytes: Vec<u8>,
    is_download: bool,
}

#[derive(Default)]
struct Driver {
    handles: usize,
    host: Clock,
    streams: BTreeMap<usize, Clock>,
    events: BTreeMap<usize, Clock>,
    memory: BTreeMap<u64, Allocation>,
    transfers: Vec<Transfer>,
    /// The graph of each stream that is being captured.
    captures: BTreeMap<usize, usize>,
    graphs: BTreeMap<usize, Graph>,
    /// The data and the destructor of each.
    user_objects: BTreeMap<usize, (usize, unsafe extern "C" fn(usize))>,
    modules: BTreeMap<usize, Function>,
    has_launched: bool,
    exclusive: Option<std::fs::File>,
}

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);

fn setting(name: &str) -> u32 {
    std::env::var(name).map_or(0, |code| code.parse().unwrap())
}

fn version() -> u32 {
    Some(setting("MOCK_CUDA_VERSION")).filter(|&given| given != 0).unwrap_or(13_000)
}

fn capability() -> u32 {
    Some(setting("MOCK_CUDA_CAPABILITY")).filter(|&given| given != 0).unwrap_or(90)
}

/// Of a multiprocessor. Each block takes 1 KiB more than it asks for.
fn shared_bytes() -> u32 {
    1024 * match capability() { 80 => 164, 90 | 100 => 228, _ => 100 }
}

/// The number after `directive`, without its point.
fn number_after(ptx: &str, directive: &str) -> Option<u32> {
    let digits = ptx.split_once(directive)?.1.chars().take_while(|&c| c.is_ascii_digit() || c == '.');
    digits.filter(|&c| c != '.').collect::<String>().parse().ok()
}

fn takes(ptx: &str) -> bool {
    let newest = if version() < 13_000 { 80 + (version() % 1000 / 10).min(5) } else { 90 };
    let most_static = if version() >= 13_000 && ptx.contains("a\n.address_size") { shared_bytes() } else { 48 << 10 };
    number_after(ptx, ".version ").unwrap() <= newest
        && number_after(ptx, ".target sm_").unwrap() <= capability()
        && number_after(ptx, "$shared[").unwrap_or(0) <= most_static
}

fn log(line: &str) {
    if let Some(path) = std::env::var_os("MOCK_CUDA_LOG") {
        writeln!(std::fs::File::options().append(true).create(true).open(path).unwrap(), "{line}").unwrap();
    }
}

fn resolve(stream: usize) -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(1 << 30);
    thread_local!(static OWN: usize = THREADS.fetch_add(1, Ordering::Relaxed));
    if stream == PER_THREAD { OWN.with(|own| *own) } else { stream }
}

impl Driver {
    unsafe fn load(&mut self, module: *mut usize, image: *const c_char) -> u32 {
        let ptx = unsafe { CStr::from_ptr(image) }.to_string_lossy();
        if !takes(&ptx) {
            return INVALID_PTX;
        }
        let named = ["wgmma.mma_async", "cp.async.bulk.tensor", "reqnctapercluster"].map(|word| ptx.contains(word).then_some(word));
        log(&format!("load: {}", named.into_iter().flatten().collect::<Vec<_>>().join(" ")));
        let parameters: Vec<_> = ptx.split_once(".entry").unwrap().1.split_once(')').unwrap().0.split(',').collect();
        let handle = self.handle();
        self.modules.insert(handle, Function {
            pointers: (0..parameters.len()).filter(|&index| parameters[index].contains(".u64 ")).collect(),
            threads: number_after(&ptx, ".reqntid ").unwrap(),
            cluster: number_after(&ptx, ".reqnctapercluster ").unwrap_or(1),
            shared_limit: 48 << 10,
        });
        unsafe { *module = handle };
        0
    }

    fn handle(&mut self) -> usize {
        self.handles += 1;
        0x1000 + self.handles
    }

    /// The clock of a new operation on `stream`.
    fn tick(&mut self, stream: usize) -> Clock {
        let stream = resolve(stream);
        assert!(!self.captures.contains_key(&stream), "this call cannot be captured");
        let clock = self.streams.entry(stream).or_default();
        clock.join(&self.host);
        *clock.0.entry(stream).or_default() += 1;
        clock.clone()
    }

    /// The bytes from `address` to the end of its allocation.
    fn access(&mut self, clock: &Clock, address: u64, writes: bool) -> &mut [u8] {
        let allocation = self.memory.get_mut(&(address >> 32 << 32)).expect("a use of memory that was freed");
        assert!(clock.is_after(if writes { &allocation.uses } else { &allocation.writes }), "a race at {address:#x}");
        allocation.uses.join(clock);
        if writes {
            allocation.writes.join(clock);
        }
        &mut allocation.bytes[address as u32 as usize..]
    }

    fn run(&mut self, stream: usize, operation: Operation) {
        if let Some(graph) = self.captures.get(&stream) {
            return self.graphs.get_mut(graph).unwrap().operations.push(operation);
        }
        let clock = self.tick(stream);
        match operation {
            Operation::Fill(address, bytes) => self.access(&clock, address, true)[..bytes.len()].copy_from_slice(&bytes),
            Operation::Copy(to, from, size) => {
                let bytes = self.access(&clock, from, false)[..size].to_vec();
                self.access(&clock, to, true)[..size].copy_from_slice(&bytes);
            }
            Operation::Kernel(out, x, workspace) => {
                workspace.into_iter().for_each(|workspace| self.access(&clock, workspace, true).fill(0));
                let (x, float) = (self.access(&clock, x, false).to_vec(), |b: &[u8]| f32::from_le_bytes(b.try_into().unwrap()));
                for (out, x) in self.access(&clock, out, true).chunks_exact_mut(4).zip(x.chunks_exact(4)) {
                    out.copy_from_slice(&(float(out) + float(x)).to_le_bytes());
                }
                self.has_launched = true;
            }
        }
    }

    unsafe fn launch(&mut self, config: &Config, function: usize, parameters: *const *const u64) -> u32 {
        let (&Config { grid, block, shared, .. }, kernel) = (config, &self.modules[&function]);
        let is_implied = version() >= 13_000 && block == [1; 3];
        let fills_clusters = block == [kernel.threads, 1, 1] && grid[0].is_multiple_of(kernel.cluster);
        if !(is_implied || fills_clusters) || shared > kernel.shared_limit {
            return INVALID_VALUE;
        }
        let start = if config.attribute_count > 0 { "early" } else { "in turn" };
        assert!(config.attribute_count == 0 || unsafe { [(*config.attributes)[0], (*config.attributes)[2]] } == [6, 1]);
        log(&format!("launch: {start}, grid {grid:?}, block {}, shared {shared}", block[0]));
        let parameter = |index: usize| unsafe { **parameters.add(index) };
        let workspace = (setting("MOCK_CUDA_WORKSPACE") != 0).then(|| parameter(*kernel.pointers.last().unwrap()));
        let [out, x] = [0, 1].map(|pointer| parameter(kernel.pointers[pointer]));
        self.run(config.stream, Operation::Kernel(out, x, workspace));
        0
    }

    fn destroy_graph(&mut self, graph: usize) {
        for object in self.graphs.remove(&graph).unwrap().user_objects {
            if self.graphs.values().all(|other| !other.user_objects.contains(&object)) {
                let (data, destroy) = self.user_objects.remove(&object).unwrap();
                unsafe { destroy(data) }
            }
        }
    }

    fn allocate(&mut self, size: usize, clock: Clock) -> u64 {
        let address = (self.handle() as u64) << 32;
        self.memory.insert(address, Allocation { bytes: vec![0xee; size], writes: clock.clone(), uses: clock });
        address
    }

    fn free(&mut self, address: u64, clock: &Clock) {
        log("free");
        self.access(clock, address, true);
        self.memory.remove(&address);
    }

    fn wait_on_host(&mut self, clock: &Clock) -> u32 {
        log("host waits");
        self.host.join(clock);
        for done in self.transfers.extract_if(.., |transfer| self.host.is_after(&transfer.clock)) {
            let host = unsafe { std::slice::from_raw_parts_mut(done.host as *mut u8, done.bytes.len()) };
            match done.is_download {
                true => host.copy_from_slice(&done.bytes),
                false => assert!(*host == done.bytes, "the host changed what was being uploaded"),
            }
        }
        if self.has_launched { setting("MOCK_CUDA_FAULT") } else { 0 }
    }

    fn fill(&mut self, address: u64, element: &[u8], count: usize, stream: usize) {
        assert!(address.is_multiple_of(element.len() as u64), "a misaligned fill");
        self.run(stream, Operation::Fill(address, element.repeat(count)));
    }
}

/// A function's body gives its status, or nothing for success.
trait Outcome {
    fn status(self) -> u32;
}

impl Outcome for () {
    fn status(self) -> u32 {
        0
    }
}

impl Outcome for u32 {
    fn status(self) -> u32 {
        self
    }
}

macro_rules! functions {
    ($driver:ident; $($name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused)]
        pub unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            let $driver = &mut *DRIVER.lock().unwrap();
            Outcome::status(unsafe { $body })
        }
    )*};
}

functions! { d;
    cuInit() { setting("MOCK_CUDA_INIT") }
    cuDriverGetVersion(version: *mut i32) { *version = crate::version() as i32 }
    cuDeviceGetCount(count: *mut i32) { *count = 1 }
    cuDeviceGet(device: *mut i32) { *device = 0 }
    cuDeviceGetName(name: *mut u8) { name.copy_from(c"a mock".as_ptr().cast(), 7) }
    cuDeviceTotalMem_v2(bytes: *mut usize) { *bytes = 1 << 32 }
    cuDeviceGetAttribute(value: *mut u32, attribute: u32) {
        *value = match attribute {
            16 => MULTIPROCESSORS,
            75 => capability() / 10,
            76 => capability() % 10,
            97 => shared_bytes() - 1024,
            115 => 1 - setting("MOCK_CUDA_NO_POOLS"),
            _ => 0,
        }
    }
    cuDevicePrimaryCtxRetain(context: *mut usize) {
        d.exclusive = std::env::var_os("MOCK_CUDA_EXCLUSIVE").map(|path| std::fs::File::create(path).unwrap());
        *context = CONTEXT;
        if d.exclusive.iter().all(|file| file.try_lock().is_ok()) { 0 } else { DEVICE_UNAVAILABLE }
    }
    cuDevicePrimaryCtxRelease_v2() { d.exclusive = None }
    cuCtxGetCurrent(context: *mut usize) { *context = CONTEXT }
    cuCtxSetCurrent() {}
    cuCtxGetDevice(device: *mut i32) { *device = 0 }
    cuCtxSynchronize() {
        let mut all = Clock::default();
        d.streams.values().for_each(|clock| all.join(clock));
        d.wait_on_host(&all)
    }

    cuStreamCreate(stream: *mut usize) { *stream = d.handle() }
    cuStreamDestroy_v2() {}
    cuStreamGetCtx(stream: usize, context: *mut usize) { *context = CONTEXT }
    cuStreamSynchronize(stream: usize) { let clock = d.tick(stream); d.wait_on_host(&clock) }
    cuStreamWaitEvent(stream: usize, event: usize) {
        log("stream waits");
        d.tick(stream);
        d.streams.get_mut(&resolve(stream)).unwrap().join(&d.events[&event])
    }
    cuEventCreate(event: *mut usize) { *event = d.handle(); d.events.insert(*event, Clock::default()); }
    cuEventDestroy_v2(event: usize) { d.events.remove(&event); }
    cuEventRecord(event: usize, stream: usize) { let clock = d.tick(stream); d.events.insert(event, clock); }
    cuEventQuery(event: usize) { if d.host.is_after(&d.events[&event]) { 0 } else { 600u32 } }
    cuEventSynchronize(event: usize) { d.wait_on_host(&d.events[&event].clone()) }
    cuEventElapsedTime(milliseconds: *mut f32) { *milliseconds = 1.0 }

    cuMemPoolCreate(pool: *mut usize) { *pool = d.handle() }
    cuMemPoolDestroy() {}
    cuMemPoolSetAttribute() {}
    cuMemAllocFromPoolAsync(address: *mut u64, size: usize, pool: usize, stream: usize) {
        let clock = d.tick(stream);
        *address = d.allocate(size, clock)
    }
    cuMemAllocAsync(address: *mut u64, size: usize, stream: usize) { let clock = d.tick(stream); *address = d.allocate(size, clock) }
    cuMemFreeAsync(address: u64, stream: usize) { let clock = d.tick(stream); d.free(address, &clock) }
    cuMemAlloc_v2(address: *mut u64, size: usize) { log("allocation"); *address = d.allocate(size, Clock::default()) }
    cuMemFree_v2(address: u64) { d.free(address, &d.host.clone()) }
    cuMemHostAlloc(memory: *mut *mut u64, size: usize) { *memory = vec![u64::MAX; size.div_ceil(8)].leak().as_mut_ptr() }
    cuMemFreeHost(memory: usize) { assert!(d.transfers.iter().all(|copy| copy.host != memory), "a copy is under way") }
    cuMemsetD8Async(address: u64, value: u8, count: usize, stream: usize) { d.fill(address, &[value], count, stream) }
    cuMemsetD16Async(address: u64, value: u16, count: usize, stream: usize) { d.fill(address, &value.to_le_bytes(), count, stream) }
    cuMemsetD32Async(address: u64, value: u32, count: usize, stream: usize) { d.fill(address, &value.to_le_bytes(), count, stream) }
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: usize, stream: usize) { d.run(stream, Operation::Copy(to, from, size)) }
    cuMemcpyHtoDAsync_v2(to: u64, host: usize, size: usize, stream: usize) {
        let (clock, bytes) = (d.tick(stream), std::slice::from_raw_parts(host as *const u8, size).to_vec());
        d.access(&clock, to, true)[..size].copy_from_slice(&bytes);
        d.transfers.push(Transfer { clock, host, bytes, is_download: false })
    }
    cuMemcpyDtoHAsync_v2(host: usize, from: u64, size: usize, stream: usize) {
        let clock = d.tick(stream);
        let bytes = d.access(&clock, from, false)[..size].to_vec();
        d.transfers.push(Transfer { clock, host, bytes, is_download: true })
    }

    cuModuleLoadDataEx(module: *mut usize, image: *const c_char) {
        log("locking load");
        d.load(module, image)
    }
    cuLibraryLoadData(library: *mut usize, image: *const c_char) { d.load(library, image) }
    cuLibraryGetModule(module: *mut usize, library: usize) { *module = library }
    cuLibraryUnload(library: usize) { d.modules.remove(&library); }
    cuLinkCreate_v2() { log("link"); INVALID_VALUE }
    cuModuleUnload(module: usize) { d.modules.remove(&module); }
    cuModuleGetFunction(function: *mut usize, module: usize) { *function = module }
    cuModuleGetGlobal_v2(address: *mut u64, size: usize, module: usize, name: *const c_char) {
        log(&format!("global: {}", CStr::from_ptr(name).to_string_lossy()));
        *address = module as u64
    }
    cuFuncSetAttribute(function: usize, attribute: u32, value: u32) {
        if attribute != 8 || value > shared_bytes() - 1024 {
            return INVALID_VALUE;
        }
        d.modules.get_mut(&function).unwrap().shared_limit = value
    }
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut u32, function: usize, threads: u32, shared: usize) {
        *blocks = (shared_bytes() / (shared as u32 + 1024)).min(2048 / threads)
    }
    // One cluster's multiprocessors are not neighbours.
    cuOccupancyMaxActiveClusters(clusters: *mut u32, function: usize) { *clusters = MULTIPROCESSORS / d.modules[&function].cluster - 1 }
    cuTensorMapEncodeTiled(map: *mut [u64; 16], data_type: u32, rank: u32, address: u64, extents: *const u64, strides: *const u64) {
        let [extents, strides] = [(extents, rank), (strides, rank - 1)].map(|(first, count)| std::slice::from_raw_parts(first, count as usize));
        let is_aligned = map.addr().is_multiple_of(64) && strides.iter().chain([&address]).all(|bytes| bytes.is_multiple_of(16));
        if !is_aligned || address == 0 || extents.contains(&0) || strides.iter().any(|&stride| stride >= 1 << 40) {
            return INVALID_VALUE;
        }
        log(&format!("tensor map: extents {extents:?}, strides {strides:?}"));
        *map = [address; 16]
    }
    cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32, shared: u32, stream: usize, parameters: *const *const u64
    ) {
        let config = Config { grid: [x, y, z], block: [tx, ty, tz], shared, stream, attributes: std::ptr::null(), attribute_count: 0 };
        d.launch(&config, function, parameters)
    }
    cuLaunchKernelEx(config: &Config, function: usize, parameters: *const *const u64) { d.launch(config, function, parameters) }

    cuStreamBeginCapture_v2(stream: usize) {
        assert!(stream != 0, "the default stream cannot be captured");
        let graph = d.handle();
        d.graphs.insert(graph, Graph::default());
        d.captures.insert(stream, graph);
    }
    cuStreamIsCapturing(stream: usize, status: *mut u32) { *status = d.captures.contains_key(&stream).into() }
    cuStreamGetCaptureInfo_v2(stream: usize, status: *mut u32, capture: *mut usize, graph: *mut usize) {
        (*status, *capture, *graph) = d.captures.get(&stream).map_or((0, 0, 0), |&graph| (1, graph, graph))
    }
    cuThreadExchangeStreamCaptureMode() {}
    cuStreamEndCapture(stream: usize, graph: *mut usize) { *graph = d.captures.remove(&stream).unwrap() }
    cuUserObjectCreate(object: *mut usize, data: usize, destroy: unsafe extern "C" fn(usize)) {
        *object = d.handle();
        d.user_objects.insert(*object, (data, destroy));
    }
    cuGraphRetainUserObject(graph: usize, object: usize) { d.graphs.get_mut(&graph).unwrap().user_objects.push(object) }
    cuGraphInstantiateWithFlags(executable: *mut usize, graph: usize) {
        *executable = d.handle();
        d.graphs.insert(*executable, d.graphs[&graph].clone());
    }
    cuGraphDestroy(graph: usize) { d.destroy_graph(graph) }
    cuGraphExecDestroy(graph: usize) { d.destroy_graph(graph) }
    cuGraphLaunch(graph: usize, stream: usize) {
        log("replay");
        d.graphs[&graph].operations.clone().into_iter().for_each(|operation| d.run(stream, operation))
    }
}
