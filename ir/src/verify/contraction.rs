//! Typing rules of matrix products, reductions and scans.

use super::rules::{Checked, Rules, one_of};
use crate::ScalarType::{self, *};
use crate::{Effects, OpKind, Role, Shape};

/// `batch` followed by two extents.
fn matrices(batch: &[usize], rows: usize, columns: usize) -> Shape {
    batch.iter().copied().chain([rows, columns]).collect()
}

impl<'m> Rules<'m> {
    /// Checks `lhs @ rhs + acc` but for the accumulator's element type. Gives the operands' element type,
    /// the batch extent if any, and M, N and K.
    fn product(self, allowed: &[ScalarType]) -> Checked<(ScalarType, &'m [usize], [usize; 3])> {
        let (lhs, rhs, acc) = (self.get(Role::Lhs), self.get(Role::Rhs), self.get(Role::Acc));
        let element = self.tile_of(lhs, allowed)?;
        self.same_element(rhs, lhs)?;
        self.same_rank(rhs, lhs)?;
        self.same_rank(acc, lhs)?;
        let (batch @ ([] | [_]), &[m, k]) = lhs.ty.shape().split_at(lhs.ty.shape().len().saturating_sub(2))
        else {
            return lhs.expected("of rank 2 or 3");
        };
        let n = rhs.ty.shape()[batch.len() + 1];
        if *rhs.ty.shape() != *matrices(batch, k, n) {
            return rhs.expected(format_args!(
                "of shape {:?} to follow lhs, {}",
                matrices(batch, k, n),
                lhs.ty
            ));
        }
        if *acc.ty.shape() != *matrices(batch, m, n) {
            return acc.expected(format_args!(
                "of shape {:?} for {} times {}",
                matrices(batch, m, n),
                lhs.ty,
                rhs.ty
            ));
        }
        self.same_type(self.result(), acc)?;
        Ok((element, batch, [m, n, k]))
    }

    pub(super) fn float_product(self) -> Checked {
        let (element, ..) = self.product(&[F16, BF16, F32, TF32, F64, F8E4M3FN, F8E5M2])?;
        let sums: &[_] = match element {
            F16 | F8E4M3FN | F8E5M2 => &[F16, F32],
            F64 => &[F64],
            _ => &[F32],
        };
        self.tile_of(self.get(Role::Acc), sums)
            .map(drop)
            .map_err(|problem| format!("with {element} operands, {problem}"))
    }

    pub(super) fn integer_product(self) -> Checked {
        self.product(&[I8])?;
        self.tile_of(self.get(Role::Acc), &[I32]).map(drop)
    }

    pub(super) fn scaled_product(self) -> Checked {
        let (element, batch, [m, n, k]) = self.product(&[F8E4M3FN, F8E5M2, F4E2M1FN])?;
        self.tile_of(self.get(Role::Acc), &[F32])?;
        let (lhs_scale, rhs_scale) = (self.get(Role::LhsScale), self.get(Role::RhsScale));
        let scales: &[_] = if element == F4E2M1FN { &[F8E8M0FNU, F8E4M3FN, F8E5M3FNU] } else { &[F8E8M0FNU] };
        let scale = self
            .tile_of(lhs_scale, scales)
            .map_err(|problem| format!("with {element} operands, {problem}"))?;
        self.same_rank(lhs_scale, self.get(Role::Lhs))?;
        let blocks = lhs_scale.ty.shape()[batch.len() + 1];
        self.is_tile(lhs_scale, &matrices(batch, m, blocks), scale)?;
        self.is_tile(rhs_scale, &matrices(batch, blocks, n), scale)?;
        let sizes: &[_] = match (element, scale) {
            (F4E2M1FN, F8E4M3FN) => &[16],
            (F4E2M1FN, _) => &[16, 32],
            _ => &[32],
        };
        ensure!(
            sizes.contains(&(k / blocks)),
            "expected one {scale} scale for every {} {element} elements, found {blocks} for {k}",
            one_of(sizes)
        );
        Ok(())
    }

    /// `reduce` and `scan`.
    pub(super) fn combination(self) -> Checked {
        let (m, op) = (self.m, self.op);
        let (body, identities) = (m.regions(op)[0], m.identities(op));
        let first = self.group(Role::Values).next().expect("the operands have been counted");
        let yielded = m.operands(m.terminator(body));

        let mut shape = self.tile(first)?.shape.clone();
        let dim = self.dim_of(self.tile(first)?)?;
        if self.kind() == OpKind::Reduce {
            shape.remove(dim);
        }
        let mut args = self.list("body argument", m.args(body));
        for ((operand, result), identity) in self.group(Role::Values).zip(self.results()).zip(identities) {
            self.same_shape(operand, first)?;
            let element = self.tile(operand)?.element;
            ensure!(
                element == identity.ty.into(),
                "expected an identity of type {element} for {operand}, found {}",
                identity.ty
            );
            self.is_tile(result, &shape, element)?;
            args.by_ref().take(2).try_for_each(|arg| self.is_tile(arg, &[], element))?;
        }
        self.yield_counts()?;
        let mut yielded = self.list("yielded value", yielded).zip(identities);
        yielded.try_for_each(|(value, identity)| self.is_tile(value, &[], identity.ty))
    }
}

/// Checks that `kind` may stand in the body of `reduce` or `scan`, which runs in any order, any number of times.
pub(crate) fn check_combining(kind: OpKind) -> Checked {
    ensure!(
        !matches!(kind, OpKind::Assume | OpKind::For | OpKind::Loop),
        "it cannot stand in the body of `reduce` or `scan`"
    );
    let is_pure = kind.effects().is_none() || matches!(kind.effects(), Effects::Nested | Effects::Terminator);
    ensure!(is_pure, "only pure ops may stand in the body of `reduce` or `scan`");
    Ok(())
}
