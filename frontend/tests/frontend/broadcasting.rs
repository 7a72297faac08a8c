//! NumPy's broadcasting in operators, and what else the macros let one write.

use tegula::frontend::prelude::*;

use crate::{assert_error, output};

#[test]
fn constant_shapes_broadcast_on_either_side_and_on_both() {
    #[kernel]
    fn table<const M: usize, const N: usize>(out: &mut Out<i32, S2<M, N>>) {
        let (row, column) = (Tile::<i32, _>::iota(S1::<N>), Tile::<i32, _>::iota(S2::<M, 1>));
        let mut sums = column * 10 + row;
        sums += row * 100;
        sums = sums.maximum::<1>() - sums;
        out.store((row <= column).select(sums, -1));
    }
    assert_eq!(
        output(&[2, 4], 0, |out| table::<2, 4>(partition(out, S2))),
        [303, -1, -1, -1, 303, 202, -1, -1]
    );
    assert_eq!(output(&[2, 1], 0, |out| table::<2, 1>(partition(out, S2))), [0, 0]);

    #[kernel]
    fn cube(out: &mut Out<i32, S4<1, 2, 2, 2>>) {
        out.store(Tile::<i32, _>::iota(S4::<1, 2, 1, 2>) | (Tile::<i32, _>::iota(S2::<2, 1>) << 4));
    }
    assert_eq!(output(&[1, 2, 2, 2], 0, |out| cube(partition(out, S4))), [0, 1, 16, 17, 2, 3, 18, 19]);
}

#[test]
fn shapes_that_are_values_or_generic_broadcast_too() {
    #[device]
    fn centred<S: tegula::frontend::Axis<1>>(x: Tile<i32, S>) -> Tile<i32, S> {
        x - x.minimum::<1>()
    }
    #[kernel]
    fn table(out: &mut Out<i32, Dyn<2>>, columns: usize) {
        let mut sums = Tile::<i32, _>::iota(Dyn([2, 1])) * 10 + Tile::iota(Dyn([1, columns]));
        sums *= Tile::<i32, _>::iota(Dyn([2, 1])) + 1;
        out.store(centred(sums) + Tile::<i32, _>::iota(S1::<2>) * Tile::<i32, _>::full(S2::<2, 2>, 100));
    }
    assert_eq!(output(&[2, 2], 0, |out| table(partition(out, Dyn([2, 2])), 2)), [0, 101, 0, 102]);
    let mut out = tegula::runtime::Device::cpu().tensor(&[2, 2], &[0; 4]).unwrap();
    assert_error(table(partition(&mut out, Dyn([2, 2])), 4).trace(), "broadcast", "centred(sums)");
}

#[test]
fn operators_that_need_no_broadcast_infer_and_coerce_as_in_rust() {
    #[kernel]
    fn inferring(out: &mut Out<i32, S2<1, 2>>, step: usize) {
        let (start, name) = (String::from("a"), String::from("bc"));
        let suffix = &name;
        let (two, three) = (2, 3);
        let mut lengths = [(start + suffix).len(), two * three + step];
        lengths[step] += lengths[0];
        let rest = Tile::<i32, _>::iota(S1::<2>);
        let halves: Tile<i32, S2<1, 2>> = out.load() + rest.reshape(S2) + Tile::full(S2, lengths[1]);
        out.store(halves + halves.cast::<f32>().cast());
    }
    assert_eq!(output(&[1, 2], 0, |out| inferring(partition(out, S2), 1)), [20, 22]);
}

#[test]
fn an_index_may_mix_scalars_and_host_numbers() {
    #[kernel]
    fn pick<const N: usize>(out: &mut Out<i32, S2<1, 1>>, x: &mut TensorMut<i32, 2>) {
        let [i, _] = out.index();
        let corner = Tile::<i32, _>::iota(S2::<2, 2>).extract(S2::<1, 1>, [i, 1]);
        out.store(x.tiles(S2::<1, 1>).load([i, 0]) * 100 + x.get([N, i]) * 10 + corner);
    }
    crate::each_device(|device, jit| {
        let [mut x, mut out] = [(&[2, 2], &[1, 2, 3, 4][..]), (&[2, 1], &[0, 0])]
            .map(|(shape, values)| device.tensor(shape, values).unwrap());
        pick::<1>(partition(&mut out, S2), &mut x).launch(jit).unwrap();
        assert_eq!(out.to_vec::<i32>().unwrap(), [131, 343]);
        let outside = device.capture_output(|| pick::<2>(partition(&mut out, S2), &mut x).launch(jit)).0;
        assert_error(outside, "out of bounds", "x.get");
    });
}

#[test]
fn a_range_of_host_numbers_counts_in_i32_unless_its_use_says_otherwise() {
    #[device]
    fn count_to<I: Integer>(end: Scalar<I>) -> Scalar<I> {
        let mut total = Scalar::<I>::new(0);
        for _ in range(0, end) {
            total += 1;
        }
        total
    }
    #[kernel]
    fn counting<const N: usize>(out: &mut Out<i64, S1<1>>) {
        let mut total = count_to(Scalar::<i64>::new(3));
        for _ in range(0, 4) {
            total += 10;
        }
        for _ in range(0, N).step_by(2) {
            total += 100;
        }
        for i in range(0, 3) {
            total += i;
        }
        out.store(Tile::full(S1, total));
    }
    assert_eq!(output(&[1], 0i64, |out| counting::<4>(partition(out, S1))), [246]);
}

#[test]
fn an_argument_may_branch_on_the_receiver() {
    #[kernel]
    fn accumulate(out: &mut Out<i32, S1<1>>, on_host: bool, on_device: Scalar<i32>) {
        let (y, mut branches) = (Tile::full(S1, 1), Scalar::<i32>::new(0));
        out.store(if on_host { y + out.load() } else { y });
        out.store(if on_device > 0 {
            branches += 1;
            y * 10 + out.load()
        } else {
            out.load()
        });
        let mut list = vec![y];
        list.push(if on_device > 0 { list.last().copied().unwrap_or(y) * 100 } else { y });
        out.store(out.load() + list[1] + branches * 1000);
    }
    assert_eq!(output(&[1], 5, |out| accumulate(partition(out, S1), true, 1)), [1116]);
    assert_eq!(output(&[1], 5, |out| accumulate(partition(out, S1), false, 0)), [2]);
}
