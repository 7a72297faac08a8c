//! Loads, stores and atomics of general programs.
//!
//! Three kinds of memory keep them free of races. Each load of new data has a buffer that nothing writes. Each store of
//! a result has a buffer with room for every visit. And each block has scratch memory, whose accesses tokens order.

use tegula_ir::MemoryOrder::{AcqRel, Acquire, Relaxed, Release};
use tegula_ir::OpKind::{AddI, AndI, JoinTokens, LoadPtr, LoadView, MakeToken, MulI, StoreView, XorI};
use tegula_ir::ScalarType::{self, *};
use tegula_ir::{Assumption, AtomicMode, Attr, Builder, Dense, Element, Number, Padding, Tiling, Value};

use crate::content::Content;
use crate::narrow::NARROW_FLOATS;
use crate::smith::{Made, Smith};
use crate::tensor::Oddity;

const SCRATCH_ELEMENTS: usize = 1 << 10;

/// Only part of a tile is stored where the whole would take a larger buffer.
const MAX_OUTPUT_ELEMENTS: usize = 1 << 15;

pub(crate) const INTEGER_ATOMICS: [AtomicMode; 8] = {
    use AtomicMode::*;
    [Add, Max, Min, UMax, UMin, And, Or, Xor]
};

/// Memory that only one block uses.
#[derive(Clone, Copy)]
pub(crate) struct Scratch {
    base: Value,
    ty: ScalarType,
}

/// Puts `values[dim]` at `order[dim]`.
fn scattered(values: &[usize], order: &[usize]) -> Vec<usize> {
    let mut result = values.to_vec();
    order.iter().zip(values).for_each(|(&at, &value)| result[at] = value);
    result
}

impl Smith<'_> {
    /// A tile of new data.
    pub(crate) fn load(&mut self, shape: &[usize], ty: ScalarType) -> Made {
        let mut stored =
            if ty.is_float() && self.dice.one_in(6) { self.dice.pick(&NARROW_FLOATS) } else { ty };
        if stored == F4E2M1FN && shape.iter().product::<usize>() == 1 {
            stored = ty;
        }
        let has = |kind| self.config.ops.contains(&kind);
        let tile = match self.dice.below(5) {
            // No pointer can name the upper half of a byte.
            _ if stored == F4E2M1FN => self.load_from_view(shape, stored)?,
            0..=2 if !shape.is_empty() && has(LoadView) => self.load_from_view(shape, stored)?,
            _ if !shape.is_empty() && !has(LoadPtr) => self.load_from_view(shape, stored)?,
            _ => self.load_from_pointers(shape, stored)?,
        };
        self.convert(tile, ty)
    }

    fn content(&mut self) -> Content {
        if self.dice.one_in(6) { Content::Edges } else { Content::Any }
    }

    fn dim_map(&mut self, rank: usize) -> Vec<usize> {
        if self.dice.one_in(3) { self.dice.order(rank) } else { (0..rank).collect() }
    }

    fn load_from_view(&mut self, shape: &[usize], ty: ScalarType) -> Made {
        let rank = shape.len();
        let (tiling, dim_map) = match self.dice.below(6) {
            4 => {
                let steps = shape.iter().map(|extent| 1 + self.dice.below(extent + 1)).collect();
                (Tiling::Strided { traversal_strides: steps }, self.dim_map(rank))
            }
            5 => (Tiling::GatherScatter { sparse_dim: self.dice.below(rank) }, (0..rank).collect()),
            _ => (Tiling::Partition, self.dim_map(rank)),
        };
        let (mut extents, mut indices) = (Vec::new(), Vec::new());
        for (dim, &tile) in shape.iter().enumerate() {
            let tiles = 1 + self.dice.below(if rank > 2 { 2 } else { 3 });
            let extent = self.extent(tile, tiles);
            extents.push(extent);
            indices.push(match &tiling {
                Tiling::Partition => self.index_below(tiles)?,
                Tiling::Strided { traversal_strides } => {
                    self.index_below(extent.div_ceil(traversal_strides[dim]))?
                }
                Tiling::GatherScatter { sparse_dim } if *sparse_dim == dim => {
                    let rows = self.buffer(I32, tile, Content::Below(extent + 1), true)?;
                    let lanes = self.b.iota(tile, I32)?;
                    let pointers = self.pointers(rows, lanes)?;
                    self.b.load_ptr(pointers)?
                }
                Tiling::GatherScatter { .. } => self.index_below(extent)?,
                _ => tegula_ir::no_other_variant(),
            });
        }
        let (oddity, dim) = (Oddity::pick(&mut self.dice), self.dice.below(rank));
        let oddity = oddity.filter(|_| tiling == Tiling::Partition);
        if oddity == Some(Oddity::Huge) {
            extents[dim] = extents[dim].next_multiple_of(shape[dim]);
        }
        let inside = tiling == Tiling::Partition
            && oddity.is_none_or(|oddity| oddity == Oddity::Huge)
            && extents.iter().zip(shape).all(|(extent, tile)| extent % tile == 0);
        let padding = match ty {
            _ if inside && self.dice.one_in(2) => None,
            F16 | BF16 | F32 | F64 | F8E5M2 | TF32 => Some(self.dice.pick(Padding::ALL)),
            F8E4M3FN => Some(self.dice.pick(&[Padding::Zero, Padding::NegZero, Padding::Nan])),
            F4E2M1FN => Some(self.dice.pick(&[Padding::Zero, Padding::NegZero])),
            _ => Some(Padding::Zero),
        };
        let (aligned, content) = (!self.dice.one_in(3), self.content());
        let mut tensor = self.tensor(ty, &scattered(&extents, &dim_map), content, aligned)?;
        if let Some(far) = self.make_odd(oddity, &mut tensor, dim_map[dim], shape[dim])? {
            indices[dim] = self.b.addi(indices[dim], far)?;
        }
        let tensor = self.tensor_view(&tensor)?;
        let view = self.b.make_tiled_view(tensor, shape, tiling, padding, Some(&dim_map))?;
        match self.dice.below(16) {
            14 => self.pool.extend(self.b.get_tensor_shape(tensor, I32)?),
            15 if self.b.module().tiled_view(view).is_some_and(|view| view.sparse_dim().is_none()) => {
                self.pool.extend(self.b.get_index_space_shape(view, I32)?)
            }
            _ => {}
        }
        if inside && self.dice.one_in(4) {
            self.b.with(Attr::InBounds(vec![true; rank]));
        }
        self.access_hints();
        self.b.load_view(view, &indices)
    }

    fn load_from_pointers(&mut self, shape: &[usize], ty: ScalarType) -> Made {
        let count: usize = shape.iter().product();
        let mut offsets =
            if self.dice.one_in(4) { self.tile(shape, I32)? } else { self.index_pattern(shape)? };
        let (masked, size) = (self.dice.one_in(2) && self.config.has_type(I1), (2 * count).max(16));
        let size = if masked { self.extent(size, 1) } else { size };
        let base = if self.dice.one_in(8) {
            let (name, stored) =
                (format!("table{}", self.b.module().globals().len()), size.next_power_of_two());
            let elements: Vec<_> = (0..stored).map(|_| Content::Any.element(ty, &mut self.noise)).collect();
            self.b.global(&name, stored, Dense::new(ty, elements))?.constant = self.dice.one_in(2);
            self.b.get_global(&name)?
        } else {
            let (aligned, content) = (!self.dice.one_in(4), self.content());
            self.buffer(ty, size, content, aligned)?
        };
        let mask = if masked { Some(self.is_below(offsets, size)?) } else { None };
        offsets = if masked { offsets } else { self.by(AndI, offsets, size - 1)? };
        offsets = if self.dice.one_in(4) { self.convert(offsets, I64)? } else { offsets };
        let pointers = self.pointers(base, offsets)?;
        let pointers = self.disguise(pointers, ty)?;
        if let Some(mask) = mask {
            let padding = self.b.splat(shape, Number::from_f64(ty, self.dice.below(3) as f64))?;
            self.b.masked(mask).padded(padding);
        }
        self.b.load_ptr(pointers)
    }

    /// The same pointers, sometimes by way of another type.
    fn disguise(&mut self, pointers: Value, pointee: ScalarType) -> Made {
        let own = Element::pointer(pointee);
        match self.dice.below(12) {
            10 => self.b.ptr_to_int(pointers).and_then(|addresses| self.b.int_to_ptr(addresses, own)),
            11 => self
                .b
                .ptr_to_ptr(pointers, Element::pointer(I8))
                .and_then(|bytes| self.b.ptr_to_ptr(bytes, own)),
            _ => Ok(pointers),
        }
    }

    /// Each element's position when the dimensions are laid out in some order.
    fn positions(&mut self, shape: &[usize]) -> Made {
        let (mut positions, mut stride) = (self.b.splat(shape, 0)?, 1);
        for dim in self.dim_map(shape.len()).into_iter().rev() {
            let coordinates = self.coordinates(shape, dim)?;
            let term = self.by(MulI, coordinates, stride)?;
            positions = self.b.addi(positions, term)?;
            stride *= shape[dim];
        }
        Ok(positions)
    }

    /// Stores `tile` where it stays, at each visit to this point.
    pub(crate) fn keep(&mut self, tile: Value) -> Made<()> {
        let (shape, ty, (visit, visits)) = (self.shape(tile), self.ty(tile), self.visit);
        let (count, aligned) = (shape.iter().product::<usize>(), !self.dice.one_in(3));
        if count * visits > MAX_OUTPUT_ELEMENTS {
            let part = self.refit(tile, &[1 << (MAX_OUTPUT_ELEMENTS / visits).ilog2()])?;
            return self.keep(part);
        }
        if ty == F4E2M1FN {
            // Each visit gets whole bytes, by a dimension of its own.
            let slice = self.b.reshape(tile, &[&[1], &shape[..]].concat())?;
            return self.keep_in_view(slice, (0..=shape.len()).collect(), 0, aligned);
        }
        if shape.is_empty() || self.dice.one_in(3) || !self.config.ops.contains(&StoreView) {
            let (base, positions) =
                (self.buffer(ty, count * visits, Content::Any, aligned)?, self.positions(&shape)?);
            let offsets = self.shifted(positions, visit, count)?;
            let pointers = self.pointers(base, offsets)?;
            if self.dice.one_in(3) {
                let mask = self.tile(&shape, I1)?;
                self.b.masked(mask);
            }
            return self.b.store_ptr(pointers, tile).map(drop);
        }
        if self.dice.one_in(6) {
            return self.scatter(tile, aligned);
        }
        let (dim_map, along) = (self.dim_map(shape.len()), self.dice.below(shape.len()));
        self.keep_in_view(tile, dim_map, along, aligned)
    }

    /// As [`keep`](Self::keep), with the visits side by side along one dimension of a partition view.
    fn keep_in_view(&mut self, tile: Value, dim_map: Vec<usize>, along: usize, aligned: bool) -> Made<()> {
        let (shape, (visit, visits)) = (self.shape(tile), self.visit);
        let mut extents: Vec<_> = shape.iter().map(|&tile| self.extent(tile, 1)).collect();
        extents[along] += shape[along] * (visits - 1);
        let (oddity, dim) = (Oddity::pick(&mut self.dice), self.dice.below(shape.len()));
        if oddity == Some(Oddity::Huge) {
            extents[dim] = extents[dim].next_multiple_of(shape[dim]);
        }
        let mut tensor = self.tensor(self.ty(tile), &scattered(&extents, &dim_map), Content::Any, aligned)?;
        let mut indices = vec![self.index(0)?; shape.len()];
        indices[along] = visit;
        if let Some(far) = self.make_odd(oddity, &mut tensor, dim_map[dim], shape[dim])? {
            indices[dim] = self.b.addi(indices[dim], far)?;
        }
        let tensor = self.tensor_view(&tensor)?;
        let view = self.b.make_tiled_view(tensor, &shape, Tiling::Partition, None, Some(&dim_map))?;
        self.access_hints();
        self.b.store_view(tile, view, &indices).map(drop)
    }

    /// As [`keep`](Self::keep), with the slices along one dimension shuffled, or with gaps between the visits.
    fn scatter(&mut self, tile: Value, aligned: bool) -> Made<()> {
        let (shape, (visit, visits)) = (self.shape(tile), self.visit);
        let (along, mut indices) = (self.dice.below(shape.len()), vec![self.index(0)?; shape.len()]);
        let (mut extents, mut steps) = (shape.clone(), shape.clone());
        let tiling = if self.dice.one_in(2) {
            let lanes = self.b.iota(shape[along], I32)?;
            let shuffled = self.by(XorI, lanes, (shape[along] - 1) & 0x55)?;
            indices[along] = self.shifted(shuffled, visit, shape[along])?;
            Tiling::GatherScatter { sparse_dim: along }
        } else {
            (indices[along], steps[along]) = (visit, shape[along] + self.dice.pick(&[1, 2, 8]));
            Tiling::Strided { traversal_strides: steps[..].into() }
        };
        extents[along] = steps[along] * (visits - 1) + self.extent(shape[along], 1);
        let tensor = self.tensor(self.ty(tile), &extents, Content::Any, aligned)?;
        let tensor = self.tensor_view(&tensor)?;
        let view = self.b.make_tiled_view(tensor, &shape, tiling, None, None)?;
        self.b.store_view(tile, view, &indices).map(drop)
    }

    /// Runs `access` with its memory ops after all earlier ones on scratch memory.
    fn in_order<T>(&mut self, access: impl FnOnce(&mut Builder) -> T) -> T {
        let result = access(self.b.thread_tokens(true));
        self.b.thread_tokens(false);
        result
    }

    pub(crate) fn make_scratch(&mut self) -> Made<()> {
        // The builder adds these when the kernel is finished, which is too late to undo.
        if ![MakeToken, JoinTokens].iter().all(|kind| self.config.ops.contains(kind)) {
            return Ok(());
        }
        for _ in 0..self.dice.below(3) {
            let ty = self.dice.pick(&[I32, F32, I8, F16, I64]);
            let base = if self.dice.one_in(4) {
                let base = self.b.with(Attr::Alignment(16)).alloca(ty, SCRATCH_ELEMENTS as u64)?;
                let lanes = self.b.iota(SCRATCH_ELEMENTS, I32)?;
                let (pointers, first) = (self.pointers(base, lanes)?, self.convert(lanes, ty)?);
                self.in_order(|b| b.store_ptr(pointers, first))?;
                base
            } else {
                let all = self.buffer(ty, SCRATCH_ELEMENTS * self.visit.1, Content::Any, true)?;
                let start = self.by(MulI, self.visit.0, SCRATCH_ELEMENTS)?;
                let own = self.b.offset(all, start)?;
                self.b.assume(own, Assumption::div_by(16))?
            };
            self.scratch.push(Scratch { base, ty });
        }
        Ok(())
    }

    pub(crate) fn use_scratch(&mut self) -> Made<()> {
        if self.scratch.is_empty() {
            return Ok(());
        }
        let (Scratch { base, ty }, like) = (self.dice.pick(&self.scratch), self.recent());
        let fits = self.b.module().element_count(like) <= SCRATCH_ELEMENTS;
        let shape = if fits { self.shape(like) } else { self.shape_of(SCRATCH_ELEMENTS) };
        let (tile, action) = (self.tile(&shape, ty)?, self.dice.below(5));
        if shape.len() == 2 && shape.iter().all(|&extent| extent <= 32) && self.dice.one_in(2) {
            let tensor = self.b.make_tensor_view(base, [32, 32], [32, 1])?;
            let dim_map = self.dim_map(2);
            let view = self.b.make_tiled_view(tensor, &shape, Tiling::Partition, None, Some(&dim_map))?;
            let indices = [self.index_below(32 / shape[0])?, self.index_below(32 / shape[1])?];
            if action < 2 {
                return self.in_order(|b| b.store_view(tile, view, &indices)).map(drop);
            }
            let loaded = self.in_order(|b| b.load_view(view, &indices))?;
            self.pool.push(loaded);
            return Ok(());
        }
        // An odd factor keeps the addresses distinct.
        let (factor, start) =
            (self.dice.pick(&[1, 1, 1, 3, SCRATCH_ELEMENTS - 1]), self.dice.pick(&[0, 0, 1, 8, 32]));
        let mut offsets = self.positions(&shape)?;
        for (kind, constant) in [(MulI, factor), (AddI, start), (AndI, SCRATCH_ELEMENTS - 1)] {
            offsets = self.by(kind, offsets, constant)?;
        }
        let pointers = self.pointers(base, offsets)?;
        let loaded = match (action, ty) {
            (0 | 1, _) => return self.in_order(|b| b.store_ptr(pointers, tile)).map(drop),
            (4, I32 | I64) if self.dice.one_in(4) => {
                let expected = self.tile(&shape, ty)?;
                self.in_order(|b| b.atomic_cas(pointers, expected, tile))?
            }
            (4, I32 | I64 | F32) => {
                let mode = if ty == F32 { AtomicMode::Xchg } else { self.dice.pick(&INTEGER_ATOMICS) };
                self.in_order(|b| b.atomic_rmw(pointers, mode, tile))?
            }
            _ => self.in_order(|b| b.load_ptr(pointers))?,
        };
        self.pool.push(loaded);
        Ok(())
    }

    /// An atomic addition to elements that only this visit touches, so that any order and the old values can be had.
    pub(crate) fn float_atomic(&mut self) -> Made<()> {
        let (source, ty, (visit, visits)) = (self.recent(), self.dice.pick(&[F32, F16, BF16]), self.visit);
        let (shape, count) = (self.shape(source), self.b.module().element_count(source));
        if count * visits > MAX_OUTPUT_ELEMENTS {
            return Ok(());
        }
        let (tile, positions) = (self.small(source, ty)?, self.positions(&shape)?);
        let (base, offsets) = (
            self.buffer(ty, count * visits, Content::Small(9), true)?,
            self.shifted(positions, visit, count)?,
        );
        let (pointers, end) = (self.pointers(base, offsets)?, self.extent(count, 1));
        let mask = self.is_below(positions, end)?;
        let order = self.dice.pick(&[Relaxed, AcqRel, Release, Acquire]);
        let old = self.b.with(order).masked(mask).atomic_rmw(pointers, AtomicMode::AddF, tile)?;
        if self.dice.one_in(2) {
            let kept = self.b.select(mask, old, tile)?;
            self.pool.push(kept);
        }
        Ok(())
    }

    /// An atomic that all blocks aim at the same few addresses, whose order cannot show.
    pub(crate) fn contended_atomic(&mut self) -> Made<()> {
        let (source, ty) = (self.recent(), self.dice.pick(&[I32, I64, F32, F64]));
        let shape = self.shape(source);
        let (tile, mode) = match ty.is_float() {
            true => (self.small(source, ty)?, AtomicMode::AddF),
            false => (self.convert(source, ty)?, self.dice.pick(&INTEGER_ATOMICS)),
        };
        if !shape.is_empty() && self.dice.one_in(2) {
            let extents: Vec<_> = shape.iter().map(|&tile| self.extent(tile, 1)).collect();
            let tensor = self.tensor(ty, &extents, Content::Small(9), true)?;
            let tensor = self.tensor_view(&tensor)?;
            let (view, indices) =
                (self.b.make_partition_view(tensor, &shape)?, vec![self.index(0)?; shape.len()]);
            return self.b.atomic_red_view(view, &indices, mode, tile).map(drop);
        }
        let (base, offsets) = (self.buffer(ty, 32, Content::Small(9), true)?, self.tile(&shape, I32)?);
        let offsets = self.by(AndI, offsets, 31)?;
        let pointers = self.pointers(base, offsets)?;
        if self.dice.one_in(2) {
            let mask = self.tile(&shape, I1)?;
            self.b.masked(mask);
        }
        self.b.atomic_rmw(pointers, mode, tile).map(drop)
    }
}
