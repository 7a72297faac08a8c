//! What no recorded case shows: printing, a failing assert, a fault, and an array past 4 GiB.

use tegula::ir::ScalarType::{F16, F32, I32};
use tegula::ir::{Assumption, Builder, Comparison, Diagnostic, Element, Signedness, Verified};
use tegula::runtime::{Arch, DType, Device, Error, ErrorKind, Options, args};

use crate::support::{assert_says, host_devices, is_child, kernel, this_test_again};

const PRINT: &str = r#"
entry @show(%n: tile<i32>, %x: tile<f32>) {
  %lanes = iota : tile<4xi32>
  %square = reshape %lanes : tile<4xi32> -> tile<2x2xi32>
  %halves = constant <f16: [0.5, -1.25]> : tile<2xf16>
  %wide = constant <i64: -5000000000> : tile<i64>
  %first = print_tko "n=%03d x=%.2f %lld 100%%\n", %n, %x, %wide : tile<i32>, tile<f32>, tile<i64> -> token
  %second = print_tko "%d %5.2f\n", %square, %halves token=%first : tile<2x2xi32>, tile<2xf16> -> token
  return
}"#;
const PRINTED: &str = "n=007 x=2.50 -5000000000 100%\n[[0, 1], [2, 3]] [ 0.50, -1.25]\n";

const ASSERT: &str = r#"
entry @guarded(%limit: tile<i32>) {
  %lanes = iota : tile<8xi32>
  %one = reshape %limit : tile<i32> -> tile<1xi32>
  %limits = broadcast %one : tile<1xi32> -> tile<8xi32>
  %below = cmpi less_than %lanes, %limits, signed : tile<8xi32> -> tile<8xi1>
  assert %below, "a lane is past the limit" : tile<8xi1>
  return
}"#;

/// Copies row 5 of a matrix whose rows are 2^30 bytes apart to row 4, through a view and then through pointers.
const FAR_ROWS: &str = "
entry @far(%p: tile<ptr<i8>>, %stride: tile<i32>) {
  %base = assume div_by<16>, %p : tile<ptr<i8>>
  %step = assume div_by<16>, %stride : tile<i32>
  %zero = constant <i32: 0> : tile<i32>
  %five = constant <i32: 5> : tile<i32>
  %tensor = make_tensor_view %base, shape = [6, 64], strides = [%step, 1] : tile<i32> -> tensor_view<6x64xi8, strides=[?,1]>
  %view = make_partition_view %tensor : partition_view<tile=(1x64), tensor_view<6x64xi8, strides=[?,1]>>
  %row, %read = load_view_tko weak %view[%five, %zero] : partition_view<tile=(1x64), tensor_view<6x64xi8, strides=[?,1]>>, tile<i32> -> tile<1x64xi8>, token
  %flat = reshape %row : tile<1x64xi8> -> tile<64xi8>
  %lanes = iota : tile<64xi64>
  %start = constant <i64: 4294967296> : tile<64xi64>
  %offsets = addi %start, %lanes : tile<64xi64>
  %one = reshape %base : tile<ptr<i8>> -> tile<1xptr<i8>>
  %bases = broadcast %one : tile<1xptr<i8>> -> tile<64xptr<i8>>
  %targets = offset %bases, %offsets : tile<64xptr<i8>>, tile<64xi64> -> tile<64xptr<i8>>
  %done = store_ptr_tko weak %targets, %flat : tile<64xptr<i8>>, tile<64xi8> -> token
  return
}";

/// Multiplies by the page of a matrix that each of `pages` names, having asserted on `lanes` copies that it is below 2.
/// The view claims far more pages than there are.
fn paged_product(lanes: &[usize]) -> Result<Verified, Diagnostic> {
    let mut b = Builder::new();
    b.thread_tokens(false).kernel(
        "paged",
        [I32, F16, F32].map(Element::pointer),
        |b, [pages, data, out]| {
            let mut view = |data, rows: i64| {
                let data = b.assume(data, Assumption::div_by(16))?;
                let tensor = b.make_tensor_view(data, [rows, 64], [64, 1])?;
                b.make_partition_view(tensor, &[64, 64])
            };
            let (data, out) = (view(data, 1 << 30)?, view(out, 64)?);
            let (zero, one, two, acc) = (b.scalar(0)?, b.scalar(1)?, b.scalar(2)?, b.splat(&[64, 64], 0f32)?);
            let [acc] = b.for_loop(zero, two, one, [acc], |b, k, [acc]| {
                let entry = b.offset(pages, k)?;
                let (page, entries, limit) =
                    (b.load_ptr(entry)?, b.broadcast_to(entry, lanes)?, b.splat(lanes, 2)?);
                let copies = b.load_ptr(entries)?;
                let is_valid = b.cmpi(Comparison::LessThan, copies, limit, Signedness::Signed)?;
                b.assert(is_valid, "no such page")?;
                let tile = b.load_view(data, &[page, zero])?;
                Ok([b.mmaf(tile, tile, acc)?])
            })?;
            b.store_view(acc, out, &[zero, zero]).map(drop)
        },
    )?;
    b.finish()
}

fn fail_guarding_assert(device: &Device, lanes: &[usize]) -> Error {
    let (module, options) = (paged_product(lanes).unwrap(), Options::new(device.arch()));
    assert_says(tegula::ptx::compile(&module, &options).unwrap().ptx(), &["mbarrier"]);
    let kernel = device.load(&module, &options).unwrap().only_kernel().unwrap();
    let (data, out) =
        (device.zeros(DType::F16, &[128, 64]).unwrap(), device.zeros(DType::F32, &[64, 64]).unwrap());
    let launch = |last: i32| {
        let pages = device.tensor(&[2], &[0, last])?;
        unsafe { kernel.launch([1, 1, 1], &args![&pages, &data, &out]) }.and_then(|()| device.synchronize())
    };
    launch(1).unwrap();
    launch(10_000_000).unwrap_err()
}

fn print(device: &Device) -> Result<(), Error> {
    unsafe { kernel(device, PRINT).launch([1, 1, 1], &args![7, 2.5]) }?;
    device.synchronize()
}

fn fail_assert(device: &Device) -> Error {
    let kernel = kernel(device, ASSERT);
    unsafe { kernel.launch([1, 1, 1], &args![8]) }.and_then(|()| device.synchronize()).unwrap();
    unsafe { kernel.launch([1, 1, 1], &args![7]) }.and_then(|()| device.synchronize()).unwrap_err()
}

fn copy_far_row(device: &Device) {
    const ROW: usize = 1 << 30;
    let tensor = device.zeros(DType::I8, &[5 * ROW + 64]).unwrap();
    let row: Vec<u8> = (1..=64).collect();
    tensor.write_bytes(5 * ROW, &row).unwrap();
    unsafe { kernel(device, FAR_ROWS).launch([1, 1, 1], &args![&tensor, ROW]) }.unwrap();
    let (mut far, mut near) = ([0; 64], [9; 64]);
    tensor.read_bytes(4 * ROW, &mut far).and_then(|()| tensor.read_bytes(0, &mut near)).unwrap();
    assert_eq!((&far[..], near), (&row[..], [0; 64]));
}

/// Runs the calling test again in a process of its own, where `body` is called; gives that process's output.
fn in_own_process(body: impl FnOnce(&Device)) -> Option<String> {
    let device = Device::cuda(0).unwrap();
    if is_child() {
        body(&device);
        return None;
    }
    let done = this_test_again("").output().unwrap();
    let text = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
    assert!(done.status.success(), "{text}");
    Some(text)
}

#[test]
fn print_writes_tiles_as_nested_lists() {
    for device in host_devices() {
        let (result, text) = device.capture_output(|| print(&device));
        assert_eq!((result, &*text), (Ok(()), PRINTED), "on {device}");
    }
}

#[test]
fn a_capture_inside_another_takes_only_its_own_text() {
    let device = Device::cpu();
    let (inner, outer) = device.capture_output(|| {
        print(&device).unwrap();
        let inner = device.capture_output(|| print(&device).unwrap()).1;
        print(&device).map(|()| inner).unwrap()
    });
    assert_eq!((&*inner, outer), (PRINTED, PRINTED.repeat(2)));
}

#[test]
#[ignore = "needs a GPU"]
fn print_writes_the_same_on_the_gpu() {
    let output = in_own_process(|device| print(device).unwrap());
    output.inspect(|output| assert_says(output, &[PRINTED]));
}

#[test]
fn a_failed_assert_gives_its_message_and_line() {
    for device in host_devices() {
        let (error, printed) = device.capture_output(|| fail_assert(&device));
        assert_eq!(error.kind(), ErrorKind::Fault);
        assert_says(format!("{printed}{error}"), &["a lane is past the limit", "test.mlir:7", "guarded"]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_failed_assert_on_the_gpu_says_that_the_context_is_lost() {
    let output = in_own_process(|device| {
        let error = fail_assert(device);
        assert_eq!(error.kind(), ErrorKind::ContextLost, "{error}");
        assert_says(error, &["kernel `guarded`", "can no longer be used"]);
    });
    output.inspect(|output| assert_says(output, &["a lane is past the limit", "test.mlir:7"]));
}

#[test]
fn no_load_runs_ahead_of_a_failed_assert() {
    for (device, lanes) in [Arch::Sm90, Arch::Sm80]
        .into_iter()
        .flat_map(|arch| [&[][..], &[256]].map(|lanes| (Device::emu(arch), lanes)))
    {
        assert_says(device.capture_output(|| fail_guarding_assert(&device, lanes)).0, &["no such page"]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn no_load_runs_ahead_of_a_failed_assert_on_the_gpu() {
    let output = in_own_process(|device| drop(fail_guarding_assert(device, &[256])));
    output.inspect(|output| assert_says(output, &["no such page"]));
}

#[test]
fn arrays_past_4_gib_are_reached() {
    host_devices().iter().for_each(copy_far_row);
}

#[test]
#[ignore = "needs a GPU"]
fn arrays_past_4_gib_are_reached_on_the_gpu() {
    copy_far_row(&Device::cuda(0).unwrap());
}
