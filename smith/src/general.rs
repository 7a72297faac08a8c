//! General programs: a list of statements, each taking tiles from a pool and adding to it.

use tegula_ir::ScalarType::{self, *};
use tegula_ir::{Assumption, Dense, OpKind, Overflow, Value};

use crate::content::Content;
use crate::smith::{Made, Smith};
use crate::{calls, echo, narrow};

/// The types of the pool's tiles. Narrower floats appear only in passing.
pub(crate) const TYPES: [ScalarType; 12] = [I32, F32, F16, I8, I64, BF16, I16, F64, I1, I32, F32, F16];

/// The most elements of a tile in the pool.
pub(crate) const MAX_ELEMENTS: usize = 1 << 13;

impl Smith<'_> {
    pub(crate) fn general(&mut self) -> Made<()> {
        if let Some((grid, visit)) = self.within_limits(Self::blocks)? {
            (self.grid, self.visit) = (grid, visit);
        }
        self.pool.push(self.visit.0);
        self.within_limits(Self::make_scratch)?;
        self.shown = self.dice.pick(&[0, 3, 3, 1]);
        self.fuel = (6 + self.dice.below(30)).min(self.config.max_statements);
        self.statements(self.fuel)?;
        self.keep_results(0)?;
        // Under tight limits, all of that may have been left out, or be in a loop of no trips.
        self.within_limits(|smith| {
            let tile = smith.recent_array()?;
            smith.keep(tile)
        })
        .map(drop)
    }

    /// Picks the grid, and numbers its blocks.
    fn blocks(&mut self) -> Made<([u32; 3], (Value, usize))> {
        let grid = self.dice.pick(&[[1, 1, 1], [2, 1, 1], [3, 1, 1], [2, 2, 1], [1, 1, 2]]);
        let ([x, y, z], [width, height, depth]) =
            (self.b.get_tile_block_id()?, grid.map(|extent| extent as usize));
        let row = self.shifted(y, z, height)?;
        Ok((grid, (self.shifted(x, row, width)?, width * height * depth)))
    }

    /// Makes up to `most` statements.
    pub(crate) fn statements(&mut self, most: usize) -> Made<()> {
        for _ in 0..most {
            if self.fuel == 0 {
                break;
            }
            self.fuel -= 1;
            self.within_limits(Self::statement)?;
        }
        Ok(())
    }

    fn statement(&mut self) -> Made<()> {
        let tile = match self.dice.below(46) {
            0 => return Ok(()),
            1..=4 => {
                let (shape, ty) = (self.any_shape(), self.any_type());
                self.load(&shape, ty)?
            }
            5..=10 => self.arithmetic()?,
            11 | 12 => self.conversion()?,
            13..=18 => self.rearrangement()?,
            19..=21 => return self.reduction(),
            22 => self.small_product()?,
            23 => {
                let tile = self.recent();
                return self.keep(tile);
            }
            24..=26 => return self.use_scratch(),
            27 if self.dice.one_in(2) => return self.runtime_op(),
            27 if self.dice.one_in(2) => return self.float_atomic(),
            27 => return self.contended_atomic(),
            28..=31 => return self.control_flow(),
            32..=35 => return echo::statement(self),
            36 | 37 => {
                let tile = self.recent();
                narrow::detour(self, tile)?
            }
            40 | 41 => self.stencil()?,
            42 => return self.float_argmax(),
            43 => self.dequantised()?,
            44 => self.row_quotients()?,
            45 => self.all_pairs()?,
            38 => {
                let (tile, count) = (self.recent(), 1 << self.dice.below(9));
                let shape = self.shape_of(count);
                let part = self.refit(tile, &shape)?;
                calls::inexact(self, part)?
            }
            _ => {
                let tile = self.recent();
                return if self.dice.one_in(3) {
                    calls::print(self, tile)
                } else {
                    calls::assert(self, tile)
                };
            }
        };
        self.pool.push(tile);
        Ok(())
    }

    /// An op that must change nothing.
    fn runtime_op(&mut self) -> Made<()> {
        match self.dice.below(3) {
            0 => self.b.gdc_wait().map(drop),
            1 => self.b.gdc_launch_dependents().map(drop),
            _ => self.b.make_token().and_then(|token| self.b.memory_fence_alias(token)).map(drop),
        }
    }

    /// Coordinates along `dim`, sometimes with a true promise about them.
    fn promising_coordinates(&mut self, shape: &[usize], dim: usize) -> Made {
        let (coordinates, extent) = (self.coordinates(shape, dim)?, shape[dim] as i64);
        let assumption = match self.dice.below(16) {
            12 => Assumption::Bounded { lower: Some(0), upper: Some(extent - 1) },
            13 if extent >= 4 => Assumption::DivBy { divisor: 4, every: Some(4), along: Some(dim as i64) },
            14 => {
                let run = |other| if other == dim { 1 } else { shape[other] as i64 };
                Assumption::SameElements((0..shape.len()).map(run).collect())
            }
            15 => {
                let one = self.like(coordinates, 1.0)?;
                return self.b.with(Overflow::NoWrap).addi(coordinates, one);
            }
            _ => return Ok(coordinates),
        };
        self.b.assume(coordinates, assumption)
    }

    /// Stores the pool's tiles from `first` on that nothing has used, so that they show, and a share of the others,
    /// whose users may hide a wrong element.
    pub(crate) fn keep_results(&mut self, first: usize) -> Made<()> {
        for tile in self.pool.clone().into_iter().skip(first).rev() {
            if !self.b.module().is_used(tile) || self.shown > 0 && self.dice.one_in(self.shown) {
                self.within_limits(|smith| smith.keep(tile))?;
            }
        }
        Ok(())
    }

    /// A type for a tile of the pool.
    pub(crate) fn any_type(&mut self) -> ScalarType {
        let allowed: Vec<_> = TYPES.into_iter().filter(|&ty| self.config.has_type(ty)).collect();
        self.dice.pick(&allowed)
    }

    /// A tile of the pool, most likely a new one.
    pub(crate) fn recent(&mut self) -> Value {
        let reach = self.dice.pick(&[1, 2, 4, 256]).min(self.pool.len());
        self.pool[self.pool.len() - 1 - self.dice.below(reach)]
    }

    /// A tile of the pool that is no scalar, or else a new one.
    pub(crate) fn recent_array(&mut self) -> Made {
        let tile = self.recent();
        if self.b.module().element_count(tile) > 1 {
            return Ok(tile);
        }
        let count = (2 << self.dice.below(11)).min(self.most_elements());
        let (shape, ty) = (self.shape_of(count), self.any_type());
        self.load(&shape, ty)
    }

    pub(crate) fn any_shape(&mut self) -> Vec<usize> {
        match self.dice.pick(&[0, 2, 3, 4, 5, 6, 7, 7, 8, 8, 9, 10, 10, 11, 12, 13]) {
            0 => Vec::new(),
            bits => self.shape_of((1 << bits).min(self.most_elements())),
        }
    }

    fn most_elements(&self) -> usize {
        1 << self.config.max_elements.clamp(2, MAX_ELEMENTS).ilog2()
    }

    /// A shape of rank 1 to 4 with that many elements.
    pub(crate) fn shape_of(&mut self, mut count: usize) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 1..self.dice.pick(&[1, 2, 2, 2, 3, 3, 4]).min(self.config.max_rank) {
            let extent = 1 << self.dice.below(count.ilog2().min(7) as usize + 1);
            shape.push(extent);
            count /= extent;
        }
        shape.push(count);
        shape
    }

    /// Some tile of this shape and type.
    pub(crate) fn tile(&mut self, shape: &[usize], ty: ScalarType) -> Made {
        let fitting: Vec<_> =
            self.pool.iter().rev().filter(|&&tile| self.b.module().shape(tile) == shape).copied().collect();
        let source = match self.dice.below(8) {
            0..=2 if !fitting.is_empty() => self.dice.pick(&fitting),
            0..=4 => self.recent(),
            5 => self.load(shape, ty)?,
            6 => self.index_pattern(shape)?,
            _ => {
                let content = self.dice.pick(&[Content::Any, Content::Edges]);
                self.constant(shape, ty, content)?
            }
        };
        let fitted = self.refit(source, shape)?;
        self.convert(fitted, ty)
    }

    /// A constant: one number, or if it is small, sometimes one for each element.
    pub(crate) fn constant(&mut self, shape: &[usize], ty: ScalarType, content: Content) -> Made {
        let count: usize = shape.iter().product();
        let stored = if count <= 256 && self.dice.one_in(2) { count } else { 1 };
        let elements: Vec<_> = (0..stored).map(|_| content.element(ty, &mut self.noise)).collect();
        self.b.constant(shape, Dense::new(ty, elements))
    }

    /// Index arithmetic, of the kind that a back end finds runs and multiples in.
    pub(crate) fn index_pattern(&mut self, shape: &[usize]) -> Made {
        let mut pattern = self.b.splat(shape, self.dice.pick(&[0, 0, 1, 4, 16, -4]))?;
        let mut stride = 1;
        for dim in (0..shape.len()).rev() {
            let mut term = self.promising_coordinates(shape, dim)?;
            if self.dice.one_in(4) {
                term = self.scramble(term)?;
            }
            let factor =
                stride * self.dice.pick(&[1, 1, 1, 1, 2, 0]) + self.dice.pick(&[0, 0, 0, 0, 0, 4, 1]);
            term = if factor == 1 { term } else { self.by(OpKind::MulI, term, factor)? };
            pattern = self.b.addi(pattern, term)?;
            stride *= shape[dim];
        }
        if self.dice.one_in(2) {
            let factor = self.dice.pick(&[1, 2, 4, 8, 16]);
            pattern = self.shifted(pattern, self.visit.0, factor)?;
        }
        if self.dice.one_in(3) { self.scramble(pattern) } else { Ok(pattern) }
    }

    fn scramble(&mut self, indices: Value) -> Made {
        use OpKind::*;
        if self.dice.one_in(8) {
            let (narrow, signedness) = (self.b.trunci(indices, I8)?, self.signedness());
            return self.b.exti(narrow, I32, signedness);
        }
        let kind = self.dice.pick(&[AddI, SubI, DivI, RemI, AndI, OrI, XorI, ShlI, ShrI, MinI, MaxI]);
        let amount = self.dice.pick(if matches!(kind, ShlI | ShrI) {
            &[1, 2, 3]
        } else {
            &[1, 2, 3, 4, 6, 7, 8, 16, 28, 64]
        });
        let amount = self.like(indices, amount as f64)?;
        self.integer_op(kind, &[indices, amount])
    }
}
