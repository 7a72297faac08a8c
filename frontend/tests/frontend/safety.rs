//! Safe kernels that try to get past their bounds checks.

use tegula::frontend::prelude::*;
use tegula::frontend::{Assumption, Launch, Overflow};
use tegula::runtime::{DType, Device};

use crate::{assert_error, each_device, output};

fn text(launch: Launch) -> String {
    launch.trace().unwrap().module.to_string()
}

#[test]
fn a_parameter_s_assumption_cannot_be_reworded() {
    #[kernel]
    fn lying(n: Scalar<i32>) {
        printf("%d", n.with(Attr::Assumption(Assumption::Bounded { lower: Some(0), upper: Some(0) })));
    }
    assert_error(lying(16).trace(), "does not take", "n.with");
}

#[test]
fn only_an_unchecked_kernel_promises_not_to_overflow() {
    #[kernel]
    fn checked(n: Scalar<i32>) {
        printf("%d", (n + 1).with(Overflow::NoSignedWrap));
    }
    #[kernel(unchecked_accesses)]
    unsafe fn unchecked(n: Scalar<i32>) {
        printf("%d", (n + 1).with(Overflow::NoSignedWrap));
    }
    assert!(
        !text(checked(1)).contains("no_signed_wrap")
            && text(unsafe { unchecked(1) }).contains("no_signed_wrap")
    );
}

#[test]
fn a_divisor_that_may_be_zero_proves_nothing() {
    #[kernel]
    fn divided(x: &Tensor<f32, 1, S1<8>>, n: Scalar<i32>, least: i32) {
        printf("%f", x.get([Scalar::<i32>::new(7) / ((n & 3) + least)]));
        printf("%f", x.get([Scalar::<i32>::new(7) % ((n & 3) + least)]));
    }
    let x = Device::cpu().zeros(DType::F32, &[8]).unwrap();
    assert_eq!([0, 1].map(|least| text(divided(&x, 1, least)).matches("assert ").count()), [2, 0]);
}

#[test]
fn a_huge_step_does_not_wrap_the_counter_back_into_the_loop() {
    #[kernel]
    fn stride(out: &mut Out<i32, S1<1>>, step: Scalar<i32>) {
        let mut rounds = Scalar::<i32>::new(0);
        for _ in range(1, 4).step_by(step) {
            rounds += 1;
        }
        out.store(Tile::full(S1, rounds));
    }
    assert_eq!(output(&[1], 0, |out| stride(partition(out, S1), i32::MAX)), [1]);
}

#[test]
fn gathered_slices_outside_the_tensor_are_padding() {
    #[kernel]
    fn rows(out: &mut Out<i32, S2<4, 2>>, x: &Tensor<i32, 2>) {
        let positions = Tile::<i32, _>::from_slice(S1::<4>, &[1, -1, 2, i32::MIN]);
        out.store(x.tiles(S2::<4, 2>).gather(0, positions, [0, 0]));
    }
    each_device(|device, jit| {
        let (x, mut out) =
            (device.tensor(&[2, 2], &[1, 2, 3, 4]).unwrap(), device.full(DType::I32, &[4, 2], 9).unwrap());
        rows(partition(&mut out, S2), &x).launch(jit).unwrap();
        assert_eq!(out.to_vec::<i32>().unwrap(), [3, 4, 0, 0, 0, 0, 0, 0]);
    });
}
