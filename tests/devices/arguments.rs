//! What a launch refuses before anything runs.

use tegula::runtime::{Arg, Array, DType, Device, ErrorKind, args};

use crate::support::{INCREMENT, assert_says, kernel};

#[test]
fn wrong_arguments_say_which_parameter_wanted_what() {
    let device = Device::cpu();
    let increment = kernel(&device, INCREMENT);
    let (x, ints) = (device.zeros(DType::F32, &[64]).unwrap(), device.zeros(DType::I32, &[64]).unwrap());
    let foreign = Device::cpu().zeros(DType::F32, &[64]).unwrap();
    let cases: [(&[Arg<'_>], &[&str]); 11] = [
        (&args![&x], &["takes 2 arguments (ptr<f32>, i32), and got 1"]),
        (&args![3, 4], &["parameter 0 (ptr<f32>) wants a tensor of f32, and got the integer 3"]),
        (&args![&ints, 4], &["wants a tensor of f32, and got a tensor of i32"]),
        (&args![&foreign, 4], &["made on this device"]),
        (&args![Arg::offset(&x, 4), 4], &["an address that is a multiple of 16", "note: test.mlir:3:"]),
        (&args![Arg::offset(&x, 512), 4], &["within the tensor's 256 bytes"]),
        (&args![&x, 2.0], &["parameter 1 (i32) wants an integer"]),
        (&args![&x, 1i64 << 32], &["an integer that fits i32"]),
        (&args![&x, 3], &["a multiple of 2", "note: test.mlir:4:"]),
        (&args![&x, -2], &["at least 0"]),
        (&args![&x, 5000], &["at most 4096"]),
    ];
    for (arguments, parts) in cases {
        let error = increment.launch_checked([1, 1, 1], arguments).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Argument);
        assert_says(&error, &["kernel `increment`"]);
        assert_says(error, parts);
    }
    assert_says(increment.launch_checked([1, 70_000, 1], &args![&x, 4]).unwrap_err(), &["grid"]);
    increment.launch_checked([0, 1, 1], &args![&x, 4]).unwrap();
    assert_eq!(x.to_vec::<f32>().unwrap(), [0.0; 64]);
}

#[test]
fn an_assumption_after_an_early_return_does_not_bind_the_caller() {
    let text = "entry @k(%skip: tile<i1>, %n: tile<i32>) {
      if %skip { return }
      %even = assume div_by<2>, %n : tile<i32>
      return
    }";
    let kernel = kernel(&Device::cpu_checked(), text);
    kernel.launch_checked([1, 1, 1], &args![true, 3]).unwrap();
    assert_eq!(kernel.launch_checked([1, 1, 1], &args![false, 3]).unwrap_err().kind(), ErrorKind::Fault);
}

#[test]
fn a_tensor_that_memory_cannot_hold_is_an_error() {
    assert_says(Device::cpu().zeros(DType::F64, &[1 << 50]).unwrap_err(), &["no host memory"]);
    assert_says(Device::cpu().zeros(DType::F64, &[usize::MAX, 2]).unwrap_err(), &["too large"]);
    assert_says(Array::from_fn(DType::F64, &[1 << 59], |_| 0.0).unwrap_err(), &["no host memory"]);
}
