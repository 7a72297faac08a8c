//! A convolution as a product, whose left operand is gathered from a window that slides over an image.

use tegula_ir::OpKind::{AddF, AddI, DivI, MulI, RemI, SubI};
use tegula_ir::ScalarType::{F16, F32, I64};
use tegula_ir::Signedness::{Signed, Unsigned};
use tegula_ir::{Assumption, Comparison, Number, Value};

use crate::content::Content;
use crate::smith::{Made, Smith};

pub(crate) fn kernel(smith: &mut Smith) -> Made<()> {
    let [m, n, k] = smith.dice.pick(&[[64, 32, 64], [128, 16, 32], [128, 32, 64], [64, 16, 16]]);
    let (side, groups) = (smith.dice.pick(&[3, 2, 3, 1]), smith.dice.pick(&[2, 1, 2, 0]));
    let extents = [
        smith.dice.pick(&[2, 1, 5]),
        smith.dice.pick(&[7, 1, 8]),
        smith.dice.pick(&[6, 9, 4]),
        k * groups.max(1),
    ];
    let strides = [1, 2, 3, 4].map(|inner| extents[inner..].iter().product::<usize>());
    let image = smith.buffer(F16, extents[0] * strides[0], Content::Small(3), true)?;
    let filters = smith.input(F16, [side * side * extents[3], n], [k, n], 3)?;
    let out = smith.output(F32, [m, n], [m, n])?;
    let mut sizes = Vec::new();
    for (extent, stride) in extents.into_iter().zip(strides) {
        let stride = if stride == 1 { smith.index(1)? } else { promised(smith, stride)? };
        let extent = promised(smith, extent)?;
        let wide = [extent, stride]
            .map(|size| smith.b.exti(size, I64, Signed).and_then(|size| smith.b.broadcast_to(size, &[m, k])));
        let [extent, stride] = wide;
        sizes.push([extent?, stride?]);
    }

    // From the last, the indices wrap around.
    let (start, padding) = (smith.dice.pick(&[0, 0, -1, 0, 2, i32::MAX - 1]), smith.dice.below(3));
    let (pixels, start) = (smith.coordinates(&[m, k], 0)?, smith.maybe_known(start as usize)?);
    let lines = smith.by(DivI, pixels, extents[2])?;
    let (images, rows) = (smith.by(DivI, lines, extents[1])?, smith.by(RemI, lines, extents[1])?);
    let (rows, columns) = (smith.shifted(rows, start, 1)?, smith.by(RemI, pixels, extents[2])?);
    let (taps, count, zero) = (smith.index(side * side)?, smith.maybe_known(groups)?, smith.index(0)?);
    let first = smith.b.splat(&[m, n], 0f32)?;
    let sum = smith.repeat(taps, &[first], |smith, tap, carried| {
        let mut slid = |indices: Value, kind| {
            let step = smith.by(kind, tap, side)?;
            smith.shifted(indices, step, 1).and_then(|ahead| smith.by(SubI, ahead, padding))
        };
        let (rows, columns) = (slid(rows, DivI)?, slid(columns, RemI)?);
        smith.repeat(count, carried, |smith, group, carried| {
            let channels = smith.coordinates(&[m, k], 1).and_then(|own| smith.shifted(own, group, k))?;
            let (mut offsets, mut mask) = (smith.b.splat(&[m, k], 0i64)?, smith.b.splat(&[m, k], true)?);
            for (indices, &[extent, stride]) in [images, rows, columns, channels].into_iter().zip(&sizes) {
                let indices = smith.b.exti(indices, I64, Signed)?;
                let is_inside = smith.b.cmpi(Comparison::LessThan, indices, extent, Unsigned)?;
                let distance = smith.b.muli(indices, stride)?;
                (offsets, mask) = (smith.b.addi(offsets, distance)?, smith.b.andi(mask, is_inside)?);
            }
            let (pointers, zeros) =
                (smith.pointers(image, offsets)?, smith.b.splat(&[m, k], Number::from_f64(F16, 0.0))?);
            let patch = smith.b.masked(mask).padded(zeros).load_ptr(pointers)?;
            let step = smith.by(MulI, tap, groups).and_then(|first| smith.op(AddI, &[first, group], &[]))?;
            let filter = smith.read(&filters, [step, zero])?;
            Ok(vec![smith.product(patch, filter, carried[0])?])
        })
    })?;
    // Adding zero settles the sign of a zero.
    let sum = smith.by(AddF, sum[0], 0)?;
    smith.write(&out, [zero, zero], sum, None).map(drop)
}

/// A size that the compiler may only know to be a non-negative multiple of something.
fn promised(smith: &mut Smith, size: usize) -> Made {
    let value = smith.maybe_known(size)?;
    let value = smith.b.assume(value, Assumption::div_by(1 << size.trailing_zeros().min(4)))?;
    smith.b.assume(value, Assumption::Bounded { lower: Some(0), upper: None })
}
