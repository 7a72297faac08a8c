//! Ops that move elements.

use tegula_ir::ScalarType::{I1, I8, I32};
use tegula_ir::{OpKind, Value};

use crate::general::MAX_ELEMENTS;
use crate::smith::{Made, Smith};

impl Smith<'_> {
    pub(crate) fn rearrangement(&mut self) -> Made {
        let tile = self.recent_array()?;
        let (mut shape, ty) = (self.shape(tile), self.ty(tile));
        let count: usize = shape.iter().product();
        let dim = self.dice.below(shape.len());
        match self.dice.below(9) {
            0..=2 if shape.len() > 1 => self.b.permute(tile, &self.dice.order(shape.len())),
            3 => {
                let slice = self.slice_shape(&shape);
                self.extract(tile, &slice)
            }
            4 => {
                let slice = self.slice_shape(&shape);
                let (source, indices) = (self.tile(&slice, ty)?, self.slice_indices(&shape, &slice)?);
                self.b.insert(source, tile, &indices)
            }
            5 if count < MAX_ELEMENTS => {
                let other = self.tile(&shape, ty)?;
                self.b.cat(tile, other, dim)
            }
            6 if count < MAX_ELEMENTS && shape.len() < 4 => {
                let dim = dim + self.dice.below(2);
                shape.insert(dim, 1);
                let thin = self.b.reshape(tile, &shape)?;
                shape[dim] = (2 << self.dice.below(6)).min(MAX_ELEMENTS / count);
                self.b.broadcast(thin, &shape)
            }
            7 if (8..=MAX_ELEMENTS).contains(&(count * ty.bits() as usize / 8)) => {
                let numbers = self.without_nans(tile)?;
                let flat = self.b.reshape(numbers, &[count])?;
                let bytes = if ty == I8 { flat } else { self.b.pack(flat)? };
                match self.any_type() {
                    I1 if self.b.module().element_count(bytes) > MAX_ELEMENTS / 8 => Ok(bytes),
                    I8 => Ok(bytes),
                    to => self.b.unpack(bytes, to),
                }
            }
            _ => {
                let shape = self.shape_of(count);
                self.b.reshape(tile, &shape)
            }
        }
    }

    fn slice_shape(&mut self, shape: &[usize]) -> Vec<usize> {
        shape.iter().map(|extent| (extent >> self.dice.pick(&[0, 0, 1, 2, 13])).max(1)).collect()
    }

    fn slice_indices(&mut self, shape: &[usize], slice: &[usize]) -> Made<Vec<Value>> {
        shape.iter().zip(slice).map(|(whole, part)| self.index_below(whole / part)).collect()
    }

    fn extract(&mut self, tile: Value, slice: &[usize]) -> Made {
        let indices = self.slice_indices(&self.shape(tile), slice)?;
        self.b.extract(tile, &indices, slice)
    }

    /// An `i32` from 0 up to `bound`: a constant, or one that depends on the block, the iteration or the data.
    pub(crate) fn index_below(&mut self, bound: usize) -> Made {
        let scalars: Vec<_> =
            self.pool.iter().filter(|&&tile| self.b.module().shape(tile).is_empty()).copied().collect();
        if bound == 1 || self.dice.below(2) == 0 {
            let index = self.dice.below(bound);
            return self.index(index);
        }
        let scalar = self.dice.pick(&[&[self.visit.0], &scalars[..]].concat());
        let scalar = self.convert(scalar, I32)?;
        self.by(OpKind::RemI, scalar, bound)
    }

    /// A tile of this shape, made of the elements of `tile`.
    pub(crate) fn refit(&mut self, tile: Value, shape: &[usize]) -> Made {
        let own = self.shape(tile);
        if own == shape {
            return Ok(tile);
        }
        let (has, wants) = (own.iter().product::<usize>(), shape.iter().product::<usize>());
        // Takes `part` out of `whole`, starting from one end.
        let share = |whole: &[usize], mut part: usize, from_last: bool| {
            let mut shares = whole.to_vec();
            for step in 0..whole.len() {
                let extent = &mut shares[if from_last { whole.len() - 1 - step } else { step }];
                *extent = part.min(*extent);
                part /= *extent;
            }
            shares
        };
        let from_last = self.dice.one_in(2);
        if has < wants {
            let thin = share(shape, has, from_last);
            if thin.iter().zip(shape).all(|(&thin, &whole)| thin == 1 || thin == whole) {
                let thin = self.b.reshape(tile, &thin)?;
                return self.b.broadcast(thin, shape);
            }
            let [thin, wide] =
                if from_last { [[1, has], [wants / has, has]] } else { [[has, 1], [has, wants / has]] };
            let thin = self.b.reshape(tile, &thin)?;
            let wide = self.b.broadcast(thin, &wide)?;
            return self.b.reshape(wide, shape);
        }
        let slice = if has > wants { self.extract(tile, &share(&own, wants, from_last))? } else { tile };
        self.b.reshape(slice, shape)
    }
}
