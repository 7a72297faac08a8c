//! Typing rules of the ops that make tiles, move elements or state facts.

use super::rules::{Checked, INTEGERS, NUMBERS, Named, Rules};
use crate::ScalarType::{self, *};
use crate::scalar::printf::placeholder_counts;
use crate::types::is_permutation;
use crate::{Assumption, Dense, Role, Shape, TileType, TypeData};

const MAX_DIVISOR: u64 = 1 << 62;

pub(super) fn check_dense(dense: &Dense, tile: &TileType) -> Checked {
    ensure!(
        tile.element == dense.element().into(),
        "expected elements for {tile}, found {}",
        dense.element()
    );
    let (count, found) = (tile.element_count(), dense.stored_count());
    ensure!(dense.is_splat() || found == count, "expected {count} elements for {tile}, found {found}");
    Ok(())
}

/// Checks that a value of type `ty` can be promised to be a multiple of `divisor`.
pub(super) fn check_divisor(ty: &TypeData, divisor: u64) -> Checked {
    ensure!(divisor.is_power_of_two(), "the divisor must be a power of two, found {divisor}");
    ensure!(divisor <= MAX_DIVISOR, "the divisor must be at most 2^62, found {divisor}");
    let is_integral = ty.as_tile().is_some_and(|tile| tile.element.storage().is_integer());
    ensure!(
        is_integral || ty.is_open() || matches!(ty, TypeData::TensorView(_)),
        "expected a tile of integers or pointers, or a tensor view, for div_by, found {ty}"
    );
    Ok(())
}

impl<'m> Rules<'m> {
    pub(super) fn constant(self) -> Checked {
        self.tile_of(self.result(), NUMBERS)?;
        let tile = self.tile(self.result())?;
        self.m.dense(self.op).map_or(Ok(()), |dense| check_dense(dense, tile))
    }

    pub(super) fn iota(self) -> Checked {
        let element = self.tile_of(self.result(), INTEGERS)?;
        let &[count] = self.result().ty.shape() else { return self.result().expected("of rank 1") };
        ensure!(count as u64 - 1 <= element.mask(), "{element} cannot count {count} elements");
        Ok(())
    }

    pub(super) fn broadcast(self) -> Checked {
        let (source, result) = (self.get(Role::Source), self.result());
        self.same_element(result, source)?;
        self.same_rank(result, source)?;
        let fits = source.ty.shape().iter().zip(result.ty.shape()).all(|(from, to)| from == to || *from == 1);
        ensure!(fits, "only extents of 1 can grow, and {} does not become {}", source.ty, result.ty);
        Ok(())
    }

    pub(super) fn reshape(self) -> Checked {
        let (source, result) = (self.get(Role::Source), self.result());
        self.same_element(result, source)?;
        let (count, found) = (self.tile(source)?.element_count(), self.tile(result)?.element_count());
        ensure!(
            count == found,
            "expected a result of {count} elements like {}, found {}",
            source.ty,
            result.ty
        );
        Ok(())
    }

    /// The attribute `dim`, which must be a dimension of `tile`.
    pub(super) fn dim_of(self, tile: &TileType) -> Checked<usize> {
        let (dim, rank) = (self.m.dim(self.op), tile.shape.len());
        ensure!(dim < rank, "expected a dim below the rank {rank} of {tile}, found {dim}");
        Ok(dim)
    }

    pub(super) fn cat(self) -> Checked {
        let (lhs, rhs) = (self.get(Role::Lhs), self.get(Role::Rhs));
        let (tile, dim) = (self.tile(lhs)?, self.dim_of(self.tile(lhs)?)?);
        self.same_rank(rhs, lhs)?;
        let mut shape = tile.shape.clone();
        shape[dim] = rhs.ty.shape()[dim];
        self.is_tile(rhs, &shape, tile.element)?;
        shape[dim] += tile.shape[dim];
        self.is_tile(self.result(), &shape, tile.element)
    }

    pub(super) fn permute(self) -> Checked {
        let (source, order) = (self.tile(self.get(Role::Source))?, self.m.permutation(self.op));
        let rank = source.shape.len();
        ensure!(rank >= 2, "expected a source of rank 2 or more, found {source}");
        ensure!(
            is_permutation(order, rank),
            "the permutation must name each of the {rank} dimensions once, found {order:?}"
        );
        self.is_tile(
            self.result(),
            &order.iter().map(|&dim| source.shape[dim]).collect::<Shape>(),
            source.element,
        )
    }

    /// `part` is one slice of `whole`, chosen by the indices.
    pub(super) fn slice(self, whole: Named<'m>, part: Named<'m>) -> Checked {
        self.same_element(part, whole)?;
        self.same_rank(part, whole)?;
        let fits = whole.ty.shape().iter().zip(part.ty.shape()).all(|(whole, part)| part <= whole);
        ensure!(fits, "the extents of {part}, {}, must divide those of {whole}, {}", part.ty, whole.ty);
        let (rank, found) = (whole.ty.shape().len(), self.m.indices(self.op).len());
        self.group(Role::Indices).try_for_each(|index| self.scalar_of(index, &[I32]))?;
        ensure!(found == rank, "expected {rank} indices, found {found}");
        Ok(())
    }

    pub(super) fn insert(self) -> Checked {
        self.slice(self.get(Role::Destination), self.get(Role::Source))?;
        self.same_type(self.result(), self.get(Role::Destination))
    }

    pub(super) fn packing(self, unpacked: Named<'m>, packed: Named<'m>) -> Checked {
        let element = self.tile_of(unpacked, ScalarType::ALL)?;
        self.tile_of(packed, &[I8])?;
        let (&[count], &[bytes]) = (unpacked.ty.shape(), packed.ty.shape()) else {
            return Err(format!("expected tiles of rank 1, found {} and {}", unpacked.ty, packed.ty));
        };
        ensure!(
            element.bits() != 8,
            "expected element types of different widths; `bitcast` converts {element}"
        );
        let bits = count * element.bits() as usize;
        ensure!(
            bits == 8 * bytes,
            "expected one size, found {bits} bits in {} and {} in {}",
            unpacked.ty,
            8 * bytes,
            packed.ty
        );
        Ok(())
    }

    pub(super) fn assume(self) -> Checked {
        let source = self.get(Role::Source);
        self.same_type(self.result(), source)?;
        let shape = source.ty.shape();
        let is_integral = source.ty.as_tile().is_some_and(|tile| tile.element.storage().is_integer());
        let check_run = |dim: usize, run: i64| -> Checked {
            ensure!(
                (0..=shape[dim] as i64).contains(&run),
                "expected a run of 0 to {} along dimension {dim}, found {run}",
                shape[dim]
            );
            Ok(())
        };
        match self.m.assumption(self.op) {
            Some(&Assumption::DivBy { divisor, every, along }) => {
                check_divisor(source.ty, divisor)?;
                match (every, along) {
                    (None, None) => Ok(()),
                    (Some(_), Some(_)) if shape.is_empty() => {
                        source.expected("a tile of rank 1 or more for `every`")
                    }
                    (Some(run), Some(dim)) if (0..shape.len() as i64).contains(&dim) => {
                        check_run(dim as usize, run)
                    }
                    (Some(_), Some(dim)) => {
                        Err(format!("expected `along` from 0 to {}, found {dim}", shape.len() - 1))
                    }
                    _ => Err("`every` and `along` come together".into()),
                }
            }
            Some(Assumption::SameElements(_)) if !is_integral => {
                source.expected("a tile of integers or pointers for same_elements")
            }
            Some(Assumption::SameElements(runs)) => {
                ensure!(
                    runs.len() == shape.len(),
                    "expected {} runs, one for each dimension, found {}",
                    shape.len(),
                    runs.len()
                );
                runs.iter().enumerate().try_for_each(|(dim, &run)| check_run(dim, run))
            }
            Some(&Assumption::Bounded { lower, upper }) => {
                let element = self.tile_of(source, &[I1, I4, I8, I16, I32, I64])?;
                for bound in [lower, upper].into_iter().flatten() {
                    ensure!(
                        element.sign_extend(bound as u64) == bound,
                        "the bound {bound} is outside the signed range of {element}"
                    );
                }
                match lower.zip(upper) {
                    Some((lower, upper)) if lower > upper => {
                        Err(format!("the lower bound {lower} is above the upper bound {upper}"))
                    }
                    _ => Ok(()),
                }
            }
            None => Ok(()),
        }
    }

    pub(super) fn print(self) -> Checked {
        self.tokens()?;
        self.group(Role::Values).try_for_each(|value| self.tile(value).map(drop))?;
        let (format, found) = (self.m.text(self.op), self.m.group(self.op, Role::Values).len());
        let counts = placeholder_counts(format).ok_or("a `%` in the format has no conversion letter")?;
        ensure!(counts.contains(&found), "the format takes {} values, found {found}", counts.end());
        Ok(())
    }
}
