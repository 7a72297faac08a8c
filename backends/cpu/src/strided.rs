//! Copies between strided arrays, which is all that moving elements comes to.

use smallvec::SmallVec;

/// One dimension of a copy. Its steps count elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dim {
    pub extent: usize,
    pub target_step: usize,
    pub source_step: usize,
}

pub(crate) type Dims = SmallVec<[Dim; 4]>;

pub(crate) fn dims(
    shape: &[usize],
    target_steps: impl IntoIterator<Item = usize>,
    source_steps: impl IntoIterator<Item = usize>,
) -> Dims {
    let dims = shape.iter().zip(target_steps).zip(source_steps);
    dims.map(|((&extent, target_step), source_step)| Dim { extent, target_step, source_step }).collect()
}

/// Copies elements of `width` bytes. `dims` go from the outermost to the innermost.
pub(crate) fn copy(width: usize, target: &mut [u8], source: &[u8], dims: &[Dim]) {
    let mut merged = Dims::new();
    for &dim in dims.iter().filter(|dim| dim.extent != 1) {
        let span = (dim.extent * dim.target_step, dim.extent * dim.source_step);
        match merged.last_mut() {
            Some(outer) if (outer.target_step, outer.source_step) == span => {
                *outer = Dim { extent: outer.extent * dim.extent, ..dim };
            }
            _ => merged.push(dim),
        }
    }
    // A short contiguous row moves as one wider element.
    let mut width = width;
    if let [outer @ .., Dim { extent, target_step: 1, source_step: 1 }] = &mut merged[..]
        && matches!(width * *extent, 2 | 4 | 8 | 16)
        && outer.iter().all(|dim| dim.target_step % *extent == 0 && dim.source_step % *extent == 0)
    {
        for dim in outer {
            (dim.target_step, dim.source_step) = (dim.target_step / *extent, dim.source_step / *extent);
        }
        width *= *extent;
        merged.pop();
    }
    match width {
        1 => copy_as::<1>(target.as_chunks_mut().0, source.as_chunks().0, &merged),
        2 => copy_as::<2>(target.as_chunks_mut().0, source.as_chunks().0, &merged),
        4 => copy_as::<4>(target.as_chunks_mut().0, source.as_chunks().0, &merged),
        8 => copy_as::<8>(target.as_chunks_mut().0, source.as_chunks().0, &merged),
        _ => copy_as::<16>(target.as_chunks_mut().0, source.as_chunks().0, &merged),
    }
}

fn copy_as<const WIDTH: usize>(target: &mut [[u8; WIDTH]], source: &[[u8; WIDTH]], dims: &[Dim]) {
    match *dims {
        [] => target[0] = source[0],
        [row] => copy_row(target, source, row),
        [outer, ref inner @ ..] => {
            for i in 0..outer.extent {
                copy_as(&mut target[i * outer.target_step..], &source[i * outer.source_step..], inner);
            }
        }
    }
}

/// The side of the squares that [`transpose`] moves.
pub(crate) const BLOCK: usize = 16;

/// Makes the rows that start at `from` into the columns of those that start at `to`.
#[inline(always)]
pub(crate) fn transpose<T: Copy>(target: &mut [T], to: [usize; BLOCK], source: &[T], from: [usize; BLOCK]) {
    let mut square = [[source[0]; BLOCK]; BLOCK];
    for (row, start) in square.iter_mut().zip(from) {
        row.copy_from_slice(&source[start..][..BLOCK]);
    }
    for (column, start) in to.into_iter().enumerate() {
        target[start..][..BLOCK].iter_mut().zip(&square).for_each(|(element, row)| *element = row[column]);
    }
}

#[inline(always)]
pub(crate) fn copy_row<T: Copy>(target: &mut [T], source: &[T], row: Dim) {
    match row {
        Dim { extent: 1, .. } => target[0] = source[0],
        Dim { extent, target_step: 1, source_step: 1 } => target[..extent].copy_from_slice(&source[..extent]),
        Dim { extent, target_step: 1, source_step: 0 } => target[..extent].fill(source[0]),
        // Each round of a reduction does this, and it vectorises only with the step spelt out.
        Dim { extent, target_step: 1, source_step: 2 } => {
            for (element, [first, _]) in target[..extent - 1].iter_mut().zip(source.as_chunks().0) {
                *element = *first;
            }
            target[extent - 1] = source[2 * extent - 2];
        }
        Dim { extent, target_step, source_step } => {
            (0..extent).for_each(|i| target[i * target_step] = source[i * source_step]);
        }
    }
}
