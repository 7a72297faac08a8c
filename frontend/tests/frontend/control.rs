//! Control flow. Most kernels here are written once and also run as plain Rust, which gives the expected values.

use tegula::frontend::prelude::*;
use tegula::frontend::{Carry, Visitor};
use tegula::runtime::{DType, Device};

use crate::{assert_error, output};

/// A test that the body computes the same from each `n` below 24 as a kernel and on the host. `int` makes a variable.
macro_rules! like_rust {
    ($($name:ident |$n:ident, $int:ident| $body:block)*) => {$(
        #[test]
        fn $name() {
            #[device]
            fn traced($n: Scalar<i32>, $int: fn(i32) -> Scalar<i32>) -> Scalar<i32> $body
            fn plain($n: i32, $int: fn(i32) -> i32) -> i32 $body
            #[kernel]
            fn each(out: &mut Out<i32, S1<1>>) {
                out.store(traced(out.index()[0], |value| Scalar::new(value)).reshape(S1));
            }
            let expected: Vec<_> = (0..24).map(|n| plain(n, |value| value)).collect();
            assert_eq!(output(&[24], 0, |out| each(partition(out, S1))), expected);
        }
    )*};
}

like_rust! {
    branches_give_values_and_change_variables |n, int| {
        let (mut low, mut high) = (int(1), int(2));
        let class = if n < 5 {
            low += n;
            int(0)
        } else if n % 2 == 0 && !(n == 10 || 20 <= n) {
            (low, high) = (high, low);
            n * 2
        } else {
            high *= 3;
            -n
        };
        class * 1000 + low * 10 + high
    }

    short_circuits_guard_their_right_side |n, int| {
        if n != 0 && 100 / n > 9 { int(1) } else { int(0) }
    }

    counted_loops_nest_and_carry_arrays |n, int| {
        let mut pair = [int(0), int(1)];
        for i in 0..n {
            for j in (i..=n).step_by(3) {
                pair = [pair[1], (pair[0] + pair[1] + j) % 1009];
            }
        }
        pair[0]
    }

    for_can_break_and_continue |n, int| {
        let mut sum = int(0);
        for i in (1..n).step_by(2) {
            sum += 1;
            let sum_before = sum;
            if i % 3 == 0 {
                continue;
            }
            sum += i;
            let sum = sum_before;
            if sum > 40 {
                break;
            }
        }
        sum
    }

    while_runs_until_its_condition_fails |n, int| {
        let (mut value, mut steps) = (n + 1, int(0));
        while value != 1 {
            value = if value % 2 == 0 { value / 2 } else { 3 * value + 1 };
            steps += 1;
        }
        steps
    }

    loop_breaks_with_a_value |n, int| {
        let mut root = int(0);
        let (found, excess) = loop {
            let next = if root * root < n { root + 1 } else { break (root, root * root - n) };
            if next > 3 {
                break (int(-1), next);
            }
            root = next;
        };
        found * 100 + excess + root
    }

    labels_reach_outer_loops |n, int| {
        let mut count = int(0);
        'rows: for i in 0..n {
            for j in 0..n {
                let mut k = int(0);
                while k < j {
                    k += 1;
                    count += 1;
                    if k > i {
                        continue 'rows;
                    }
                    if count > 60 {
                        break 'rows;
                    }
                }
            }
            count += 7;
        }
        count
    }

    arms_that_all_jump_leave_no_gap |n, int| {
        let mut total = int(0);
        for i in 0..n {
            if i > 2 {
                total += 5;
                if i < 9 { continue } else { break }
            } else {
                total += i;
            }
            total *= 2;
        }
        total
    }

    host_control_flow_mixes_in |n, int| {
        let (mut sum, mut rounds, mut weights) = (int(0), 0, vec![3, 5]);
        'outer: for k in 0..10 {
            for skipped in [1, 4] {
                if k == skipped {
                    continue 'outer;
                }
            }
            if k == 6 {
                break;
            }
            if n > k {
                sum += k;
            }
        }
        while rounds < 2 {
            rounds += 1;
        }
        while let Some(weight) = weights.pop() {
            sum = sum * weight + rounds;
        }
        sum
    }

    references_and_closures_are_carried_through |n, int| {
        let mut parts = (int(1), vec![int(2), int(3)]);
        let clamp = |value| if n > 12 { int(12) } else { value };
        let second = &mut parts.1;
        for i in 0..n {
            second[1] += clamp(i);
        }
        parts.0 + parts.1[0] * parts.1[1]
    }
}

#[test]
fn return_leaves_loops_and_earlier_stores_stay() {
    #[kernel]
    fn countdown(out: &mut Out<i32, S1<1>>) {
        let [n] = out.index();
        if n == 0 {
            return;
        }
        for i in 0..n {
            for unrolled in 0..2 {
                out.store(out.load() + 1);
                if i * 2 + unrolled == 4 {
                    return;
                }
            }
        }
        out.store(-out.load());
    }
    assert_eq!(output(&[5], 10, |out| countdown(partition(out, S1))), [10, -12, -14, 15, 15]);
}

#[test]
fn structs_carry_their_fields() {
    struct Sum(Scalar<i32>);
    impl Carry for Sum {
        fn visit(&mut self, visitor: &mut Visitor) {
            self.0.visit(visitor);
        }
    }
    impl Sum {
        #[device]
        fn add_if_odd(&mut self, value: Scalar<i32>) {
            if value & 1 == 1 {
                self.0 += value;
            }
        }
    }
    #[kernel]
    fn odd_sums(out: &mut Out<i32, S1<1>>) {
        let mut sum = Sum(Scalar::new(0));
        for i in range(0, 6) {
            sum.add_if_odd(i + out.index()[0]);
        }
        out.store(sum.0.reshape(S1));
    }
    assert_eq!(output(&[3], 0, |out| odd_sums(partition(out, S1))), [9, 9, 15]);
}

#[test]
fn the_stage_follows_the_types_and_only_what_changes_is_carried() {
    #[kernel]
    fn staged(out: &mut Out<f32, S1<4>>, n: Scalar<i32>, twice: bool) {
        let (mut x, mut same) = (out.load(), out.load());
        for _ in 0..3 {
            x = x.sin();
        }
        for _ in 0..n {
            x *= same.cos();
            if twice {
                same = x;
            }
        }
        out.store(x);
    }
    let mut out = Device::cpu().zeros(DType::F32, &[4]).unwrap();
    let text = staged(partition(&mut out, S1), 1, false).trace().unwrap().module.to_string();
    let count = |word: &str| text.matches(word).count();
    assert_eq!([count(" sin "), count(" for "), count(" if ")], [3, 1, 0], "{text}");
    assert_eq!(count("-> (tile<4xf32>)"), 1, "{text}");
}

#[test]
fn an_inclusive_range_whose_end_would_wrap_is_an_error() {
    #[kernel]
    fn count(out: &mut Out<i32, S1<1>>, last: Scalar<u8>) {
        let mut trips = Tile::zeros();
        for _ in 0..=last {
            trips += 1;
        }
        out.store(trips);
    }
    assert_eq!(output(&[1], 0, |out| count(partition(out, S1), 254)), [255]);
    crate::each_device(|device, jit| {
        let mut out = device.zeros(DType::I32, &[1]).unwrap();
        let result = device.capture_output(|| count(partition(&mut out, S1), 255).launch(jit)).0;
        assert_error(result, "must end below the greatest value", "0..=last");
    });
}

#[test]
fn what_cannot_be_staged_is_an_error_at_its_line() {
    #[device]
    fn early(n: Scalar<i32>) -> Scalar<i32> {
        if n > 0 {
            return n;
        }
        -n
    }
    #[kernel]
    fn wrong(n: Scalar<i32>, which: u32) {
        let (mut host, mut text, escaped) = (0, String::new(), std::cell::Cell::new(n));
        match which {
            0 => {
                for _ in 0..n {
                    host += 1
                }
            }
            1 => {
                if n > 1 {
                    text.push('x')
                }
            }
            2 => for _ in 0.. {},
            3 => {
                for k in 0..4 {
                    if n > k {
                        break;
                    }
                }
            }
            4 => printf("%d", early(n)),
            5 => {
                if n > 2 {
                    escaped.set(n + 1);
                }
                printf("%d", escaped.get() * 2);
            }
            6 => printf("%d", n + u32::MAX),
            7 => printf("%d", n < u32::MAX),
            8 => for _ in n..u32::MAX {},
            _ => printf("%d", n > 0 && escaped.get() + u32::MAX > 0),
        }
        let _ = (host, text);
    }
    for (which, cause, code) in [
        (0, "a host value depends on run-time control flow", "for _ in 0..n"),
        (1, "must implement `Carry`", "if n > 1"),
        (2, "iterations: a loop over host values is unrolled", "for _ in 0.. {"),
        (3, "cannot end an iteration of an unrolled loop", "break"),
        (4, "only a kernel can `return`", "return n"),
        (5, "outside the region that defines it", "escaped.get() * 2"),
        (6, "does not fit `i32`", "n + u32::MAX"),
        (7, "does not fit `i32`", "n < u32::MAX"),
        (8, "does not fit `i32`", "n..u32::MAX"),
        (9, "does not fit `i32`", "n > 0 &&"),
    ] {
        assert_error(wrong(1, which).trace(), cause, code);
    }
}
