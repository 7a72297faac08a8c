//! General programs: a list of statements, each taking tiles from a pool and adding to it.

use tegula_ir::ScalarType::{self, *};
use tegula_ir::{Assumption, Dense, OpKind, Overflow, Value};

use crate::smith::{Made, Smith};
use crate::tensor::Content;

/// The types of the pool's tiles. Narrower floats appear only in passing.
pub(crate) const TYPES: [ScalarType; 12] = [I32, F32, F16, I8, I64, BF16, I16, F64, I1, I32, F32, F16];

/// The most elements of a tile in the pool.
pub(crate) const MAX_ELEMENTS: usize = 1 << 13;

impl Smith<'_> {
    pub(crate) fn general(&mut self) -> Made<()> {
        self.grid = self.dice.pick(&[[1, 1, 1], [2, 1, 1], [3, 1, 1], [2, 2, 1], [1, 1, 2]]);
        let ([x, y, z], [width, height, depth]) =
            (self.b.get_tile_block_id()?, self.grid.map(|extent| extent as usize));
        let row = self.shifted(y, z, height)?;
        self.visit = (self.shifted(x, row, width)?, width * height * depth);
        self.pool.push(self.visit.0);
        self.make_scratch()?;
        self.fuel = 6 + self.dice.below(30);
        self.statements(self.fuel)?;
        self.keep_results(0, 8)
    }

    /// Makes up to `most` statements.
    pub(crate) fn statements(&mut self, most: usize) -> Made<()> {
        for _ in 0..most {
            if self.fuel == 0 {
                break;
            }
            self.fuel -= 1;
            self.statement()?;
        }
        Ok(())
    }

    fn statement(&mut self) -> Made<()> {
        let tile = match self.dice.below(32) {
            0 => return Ok(()),
            1..=4 => {
                let (shape, ty) = (self.any_shape(), self.dice.pick(&TYPES));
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
            27 => return self.contended_atomic(),
            _ => return self.control_flow(),
        };
        self.pool.push(tile);
        Ok(())
    }

    /// An op that must change nothing.
    fn runtime_op(&mut self) -> Made<()> {
        match self.dice.below(4) {
            0 => self.b.gdc_wait().map(drop),
            1 => self.b.gdc_launch_dependents().map(drop),
            2 => self.b.make_token().and_then(|token| self.b.memory_fence_alias(token)).map(drop),
            _ => {
                let tile = self.recent();
                let whole = self.convert(tile, I32)?;
                let digits = self.by(OpKind::RemI, whole, 10)?;
                let holds = self.is_below(digits, 10)?;
                self.b.assert(holds, "a remainder is below its divisor")
            }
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

    /// Stores up to `most` of the pool's tiles from `first` on that nothing has used, so that they show.
    pub(crate) fn keep_results(&mut self, first: usize, most: usize) -> Made<()> {
        let unused = self.pool[first..].iter().rev().filter(|&&tile| !self.b.module().is_used(tile));
        unused.take(most).copied().collect::<Vec<_>>().into_iter().try_for_each(|tile| self.keep(tile))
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
        let count = 2 << self.dice.below(11);
        let (shape, ty) = (self.shape_of(count), self.dice.pick(&TYPES));
        self.load(&shape, ty)
    }

    pub(crate) fn any_shape(&mut self) -> Vec<usize> {
        match self.dice.pick(&[0, 2, 3, 4, 5, 6, 7, 7, 8, 8, 9, 10, 10, 11, 12, 13]) {
            0 => Vec::new(),
            bits => self.shape_of(1 << bits),
        }
    }

    /// A shape of rank 1 to 4 with that many elements.
    pub(crate) fn shape_of(&mut self, mut count: usize) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 1..self.dice.pick(&[1, 2, 2, 2, 3, 3, 4]) {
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
                let count: usize = shape.iter().product();
                let stored = if count <= 256 && self.dice.one_in(2) { count } else { 1 };
                let elements: Vec<_> = (0..stored).map(|_| self.element(ty, Content::Any)).collect();
                self.b.constant(shape, Dense::new(ty, elements))?
            }
        };
        let fitted = self.refit(source, shape)?;
        self.convert(fitted, ty)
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
