//! A stand-in for `libcuda`, which the tests build with `rustc` alone. It runs no PTX, but it knows what CUDA orders.
//!
//! Each stream has a vector clock. Two uses of an allocation that conflict and are not ordered abort the process, as do
//! a use after a free and a call that would break a capture. A copy to the host lands only once the host has waited
//! for it. Every kernel does `out[i] += x[i]` on the floats behind its first two pointers.
//!
//! `MOCK_CUDA_INIT` is the code that `cuInit` gives, `MOCK_CUDA_FAULT` that of a wait after a launch, and
//! `MOCK_CUDA_NO_POOLS` takes away stream-ordered allocation. `MOCK_CUDA_LOG` names a file that gets a line for each
//! wait, launch and free.

#![allow(non_snake_case)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

const CONTEXT: usize = 0xc0;
const PER_THREAD: usize = 2;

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
    Kernel(u64, u64),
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
    captures: BTreeMap<usize, Vec<Operation>>,
    graphs: BTreeMap<usize, Vec<Operation>>,
    /// Of each module, which parameters of its kernel are pointers.
    modules: BTreeMap<usize, Vec<usize>>,
    has_launched: bool,
}

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);

fn setting(name: &str) -> u32 {
    std::env::var(name).map_or(0, |code| code.parse().unwrap())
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
        if let Some(captured) = self.captures.get_mut(&stream) {
            return captured.push(operation);
        }
        let clock = self.tick(stream);
        match operation {
            Operation::Fill(address, bytes) => self.access(&clock, address, true)[..bytes.len()].copy_from_slice(&bytes),
            Operation::Copy(to, from, size) => {
                let bytes = self.access(&clock, from, false)[..size].to_vec();
                self.access(&clock, to, true)[..size].copy_from_slice(&bytes);
            }
            Operation::Kernel(out, x) => {
                let (x, float) = (self.access(&clock, x, false).to_vec(), |b: &[u8]| f32::from_le_bytes(b.try_into().unwrap()));
                for (out, x) in self.access(&clock, out, true).chunks_exact_mut(4).zip(x.chunks_exact(4)) {
                    out.copy_from_slice(&(float(out) + float(x)).to_le_bytes());
                }
                self.has_launched = true;
            }
        }
    }

    unsafe fn launch(&mut self, function: usize, stream: usize, parameters: *const *const u64) {
        let [out, x] = [0, 1].map(|pointer| unsafe { **parameters.add(self.modules[&function][pointer]) });
        self.run(stream, Operation::Kernel(out, x))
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
    cuDriverGetVersion(version: *mut i32) { *version = 13_000 }
    cuDeviceGetCount(count: *mut i32) { *count = 1 }
    cuDeviceGet(device: *mut i32) { *device = 0 }
    cuDeviceGetName(name: *mut u8) { name.copy_from(c"a mock".as_ptr().cast(), 7) }
    cuDeviceTotalMem_v2(bytes: *mut usize) { *bytes = 1 << 32 }
    cuDeviceGetAttribute(value: *mut u32, attribute: u32) {
        *value = match attribute { 75 => 9, 115 => 1 - setting("MOCK_CUDA_NO_POOLS"), _ => 0 }
    }
    cuDevicePrimaryCtxRetain(context: *mut usize) { *context = CONTEXT }
    cuDevicePrimaryCtxRelease_v2() {}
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
    cuMemAlloc_v2(address: *mut u64, size: usize) { *address = d.allocate(size, Clock::default()) }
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
        let ptx = CStr::from_ptr(image).to_string_lossy();
        let parameters = ptx.split_once(".entry").unwrap().1.split_once(')').unwrap().0.split(',');
        *module = d.handle();
        d.modules.insert(*module, parameters.enumerate().filter(|pair| pair.1.contains("64 ")).map(|pair| pair.0).collect());
    }
    cuModuleUnload(module: usize) { d.modules.remove(&module); }
    cuModuleGetFunction(function: *mut usize, module: usize) { *function = module }
    cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, tx: u32, ty: u32, tz: u32, shared: u32, stream: usize, parameters: *const *const u64
    ) {
        log("launch");
        d.launch(function, stream, parameters)
    }
    cuLaunchKernelEx(config: *const [usize; 7], function: usize, parameters: *const *const u64) {
        let [.., stream, attributes, count] = *config;
        assert_eq!((count as u32, *(attributes as *const u32), *(attributes as *const u32).add(2)), (1, 6, 1));
        log("dependent launch");
        d.launch(function, stream, parameters)
    }

    cuStreamBeginCapture_v2(stream: usize) {
        assert!(stream != 0, "the default stream cannot be captured");
        d.captures.insert(stream, vec![]);
    }
    cuStreamIsCapturing(stream: usize, status: *mut u32) { *status = d.captures.contains_key(&stream).into() }
    cuThreadExchangeStreamCaptureMode() {}
    cuStreamEndCapture(stream: usize, graph: *mut usize) { *graph = d.handle(); d.graphs.insert(*graph, d.captures.remove(&stream).unwrap()); }
    cuGraphInstantiateWithFlags(executable: *mut usize, graph: usize) { *executable = graph }
    cuGraphDestroy() {}
    cuGraphExecDestroy(graph: usize) { d.graphs.remove(&graph); }
    cuGraphLaunch(graph: usize, stream: usize) {
        log("replay");
        d.graphs[&graph].clone().into_iter().for_each(|operation| d.run(stream, operation))
    }
}
