//! Rewrites the products that have no lowering of their own in terms of those that do.

use tegula_ir::ScalarType::{BF16, F8E8M0FNU, F32, F64};
use tegula_ir::{Builder, Comparison, Diagnostic, Module, Op, OpKind, Role, Value};

use tegula_passes::analysis::flow::{is_mma, nested};

use crate::target::{BUFFER_ALIGNMENT, MMA_DEPTH_BYTES, Target};

type Result<T = Value> = std::result::Result<T, Diagnostic>;

pub(super) fn expand_scaled(m: &mut Module) -> Result<()> {
    let scaled: Vec<Op> = m.walk_all().filter(|&op| m.kind(op) == OpKind::MmaFScaled).collect();
    for op in scaled {
        let [lhs, rhs, acc, lhs_scales, rhs_scales] =
            [Role::Lhs, Role::Rhs, Role::Acc, Role::LhsScale, Role::RhsScale].map(|role| m.operand(op, role));
        replace(m, op, |b| scaled_product(b, [lhs, rhs], [lhs_scales, rhs_scales], acc))?;
    }
    Ok(())
}

pub(super) fn halve_outsized(m: &mut Module, target: &Target) -> Result<()> {
    loop {
        let large: Vec<(Op, usize)> =
            m.walk_all().filter_map(|op| Some((op, dim_to_split(m, op, target)?))).collect();
        if large.is_empty() {
            return Ok(());
        }
        large.into_iter().try_for_each(|(op, dim)| replace(m, op, |b| halved_product(b, op, dim)))?;
    }
}

/// What replaces an op takes its place in messages too.
fn replace(m: &mut Module, op: Op, build: impl FnOnce(&mut Builder) -> Result) -> Result<()> {
    let before = m.previous_op(op);
    let value = m.build_before(op, build)?;
    let added = std::iter::successors(m.previous_op(op), |&op| m.previous_op(op))
        .take_while(|&op| Some(op) != before);
    let added: Vec<Op> = added.flat_map(|op| std::iter::once(op).chain(nested(m, op))).collect();
    added.into_iter().for_each(|new| m.set_origin(new, m.origin(op)));
    m.replace_all_uses(m.result(op), value);
    m.erase(op);
    Ok(())
}

/// The batch, M or N dimension along which to halve a product, if not even a slice of K fits shared memory.
fn dim_to_split(m: &Module, op: Op, target: &Target) -> Option<usize> {
    let [lhs, _, acc] = is_mma(m, op).then(|| m.operands(op).first_chunk().copied())??;
    let (shape, rank) = (m.shape(acc), m.shape(acc).len());
    let (batch, rows, columns) =
        (shape[..rank - 2].iter().product::<usize>(), shape[rank - 2], shape[rank - 1]);
    let element = m.scalar_type(lhs).bytes();
    let slice = match m.scalar_type(lhs) {
        F32 => element,
        F64 => 2 * MMA_DEPTH_BYTES as usize,
        _ => MMA_DEPTH_BYTES as usize,
    };
    let bytes = batch * (rows + columns) * slice.min(m.shape(lhs)[rank - 1] * element);
    // Both buffers are padded, and `alloca` takes a word before them.
    let room = target.shared_bytes - 3 * BUFFER_ALIGNMENT;
    (bytes > room as usize).then_some(if batch > 1 { 0 } else { rank - 1 - usize::from(rows > columns) })
}

fn halved_product(b: &mut Builder, op: Op, dim: usize) -> Result {
    let (kind, attrs) = (b.module().kind(op), b.module().attrs(op).to_vec());
    let operands = b.module().operands(op).to_vec();
    let rank = b.module().shape(operands[0]).len();
    let [first, second] = [0, 1].map(|half| -> Result {
        // In each of the first two operands, this dimension is K.
        let depths = [Some(rank - 1), Some(rank - 2), None];
        let mut parts = Vec::new();
        for (&operand, depth) in operands.iter().zip(depths) {
            let (half, length) = (b.scalar(half)?, b.module().shape(operand)[dim] / 2);
            parts.push(if depth == Some(dim) { operand } else { slice(b, operand, dim, half, length)? });
        }
        let groups: Vec<&[Value]> = parts.chunks(1).collect();
        let product = b.infer(kind, &groups, &attrs)?;
        Ok(b.module().result(product))
    });
    b.cat(first?, second?, dim)
}

/// Slice number `index` of those that are `length` long in `dim`.
fn slice(b: &mut Builder, tile: Value, dim: usize, index: Value, length: usize) -> Result {
    let mut shape = b.module().shape(tile).to_vec();
    let mut indices = vec![b.scalar(0)?; shape.len()];
    (shape[dim], indices[dim]) = (length, index);
    b.extract(tile, &indices, &shape)
}

/// An operand and its scale have at most six significant bits between them, so bf16 holds their product, unless a
/// scale near the end of its range takes that out of bf16's. The other operand's scale may bring it back.
fn scaled_product(b: &mut Builder, operands: [Value; 2], scales: [Value; 2], acc: Value) -> Result {
    let rank = b.module().shape(acc).len();
    let has_wide_scales = b.module().scalar_type(scales[0]) == F8E8M0FNU;
    let (mut scaled, mut is_out_of_range) = (Vec::new(), b.scalar(false)?);
    for (which, depth) in [(0, rank - 1), (1, rank - 2)] {
        let operand = b.ftof(operands[which], F32)?;
        let scales = scale_of_each_element(b, operand, scales[which], depth)?;
        let product = b.mulf(operand, scales)?;
        if has_wide_scales {
            let has_left = has_left_range(b, operand, product)?;
            is_out_of_range = b.ori(is_out_of_range, has_left)?;
        }
        scaled.push(b.ftof(product, BF16)?);
    }
    if !has_wide_scales {
        return b.mmaf(scaled[0], scaled[1], acc);
    }
    let [sum] = b.if_else(
        is_out_of_range,
        |b| Ok([outer_products(b, operands, scales, acc)?]),
        |b| Ok([b.mmaf(scaled[0], scaled[1], acc)?]),
    )?;
    Ok(sum)
}

fn scale_of_each_element(b: &mut Builder, operand: Value, scales: Value, depth: usize) -> Result {
    let (shape, blocks) = (b.module().shape(operand).to_vec(), b.module().shape(scales).to_vec());
    let in_runs = |run: usize| [&blocks[..=depth], &[run], &blocks[depth + 1..]].concat();
    let scales = b.ftof(scales, F32)?;
    let scales = b.reshape(scales, &in_runs(1))?;
    let scales = b.broadcast(scales, &in_runs(shape[depth] / blocks[depth]))?;
    b.reshape(scales, &shape)
}

/// Whether any element of `product` is infinite, or is below the normal range though that of `operand` is not zero.
fn has_left_range(b: &mut Builder, operand: Value, product: Value) -> Result {
    let shape = b.module().shape(operand).to_vec();
    let [zero, least, greatest] = [0.0, f32::MIN_POSITIVE, f32::MAX].map(|number| b.splat(&shape, number));
    let magnitude = b.absf(product)?;
    let is_nonzero = b.cmpf(Comparison::NotEqual, operand, zero?)?;
    let is_tiny = b.cmpf(Comparison::LessThan, magnitude, least?)?;
    let has_underflowed = b.andi(is_nonzero, is_tiny)?;
    let has_overflowed = b.cmpf(Comparison::GreaterThan, magnitude, greatest?)?;
    let has_left = b.ori(has_underflowed, has_overflowed)?;
    let flat = b.reshape(has_left, &[shape.iter().product()])?;
    b.reduce(flat, 0, false, |b, x, y| b.ori(x, y))
}

/// The scaled product, one step of K at a time, with each term formed in f64.
fn outer_products(b: &mut Builder, operands: [Value; 2], scales: [Value; 2], acc: Value) -> Result {
    let shape = b.module().shape(acc).to_vec();
    let depths = [shape.len() - 1, shape.len() - 2];
    let [steps, blocks] = [operands[0], scales[0]].map(|tile| b.module().shape(tile)[depths[0]] as i32);
    let [zero, one, end, run] = [0, 1, steps, steps / blocks].map(|number| b.scalar(number));
    // A slice of 4-bit elements may not be a single one, and bf16 holds them all.
    let operands = [b.ftof(operands[0], BF16)?, b.ftof(operands[1], BF16)?];
    let [sum] = b.for_loop(zero?, end?, one?, [acc], |b, k, [sum]| {
        let block = b.divi(k, run?, tegula_ir::Signedness::Unsigned)?;
        let [column, row] = [0, 1].map(|which| {
            let [operand, scale] = [(operands[which], k), (scales[which], block)].map(|(tile, index)| {
                let line = slice(b, tile, depths[which], index, 1)?;
                let single = b.ftof(line, F32)?;
                b.ftof(single, F64)
            });
            let scaled = b.mulf(operand?, scale?)?;
            b.broadcast(scaled, &shape)
        });
        let sum = b.ftof(sum, F64)?;
        let sum = b.fma(column?, row?, sum)?;
        Ok([b.ftof(sum, F32)?])
    })?;
    Ok(sum)
}
