//! Builder methods that make tiles, move elements, multiply matrices and talk to the outside.

use super::{Builder, Result};
use crate::{Assumption, Attr, Dense, Number, OpKind, OpenType, ScalarType, Signedness, Type, Value};

/// Constants and shapes.
impl Builder {
    /// A tile with these elements.
    #[track_caller]
    pub fn constant(&mut self, shape: &[usize], elements: Dense) -> Result<Value> {
        let known = OpenType { shape: Some(shape.into()), element: Some(elements.element().into()) };
        self.typed(OpKind::Constant, &[], &[Attr::Value(elements)], |typing| typing.intern(known))
    }

    /// A tile whose every element is `number`: `b.splat(&[64, 64], 0.0f32)`.
    #[track_caller]
    pub fn splat(&mut self, shape: &[usize], number: impl Into<Number>) -> Result<Value> {
        self.constant(shape, Dense::splat(number))
    }

    /// A scalar constant: `b.scalar(1i32)`.
    #[track_caller]
    pub fn scalar(&mut self, number: impl Into<Number>) -> Result<Value> {
        self.splat(&[], number)
    }

    /// A number whose type and shape the `infer-types` pass is to find from its uses. A float literal only
    /// becomes a float; with nothing to go by, literals are scalars of `i32` or `f32`.
    #[track_caller]
    pub fn literal(&mut self, number: impl Into<Number>) -> Result<Value> {
        self.typed(OpKind::Constant, &[], &[Attr::Value(Dense::splat(number))], |_| Ok(Type::OPEN))
    }

    /// The tile 0, 1, ..., `count - 1`.
    #[track_caller]
    pub fn iota(&mut self, count: usize, element: ScalarType) -> Result<Value> {
        let known = OpenType { shape: Some([count].into()), element: Some(element.into()) };
        self.typed(OpKind::Iota, &[], &[], |typing| typing.intern(known))
    }

    /// An op whose result has the elements of its first operand, and this shape.
    #[track_caller]
    fn shaped(&mut self, kind: OpKind, groups: &[&[Value]], shape: &[usize]) -> Result<Value> {
        self.typed(kind, groups, &[], |typing| {
            typing.intern(OpenType { shape: Some(shape.into()), ..typing.known(groups[0][0])? })
        })
    }

    /// The elements of `source`, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(&mut self, source: Value, shape: &[usize]) -> Result<Value> {
        self.shaped(OpKind::Reshape, &[&[source]], shape)
    }

    /// `source` with its extents of 1 repeated to fill `shape`, which has the same rank.
    #[track_caller]
    pub fn broadcast(&mut self, source: Value, shape: &[usize]) -> Result<Value> {
        self.shaped(OpKind::Broadcast, &[&[source]], shape)
    }

    /// `source` broadcast as NumPy would: with extents of 1 put in front first, so a scalar fills any shape.
    /// It makes only the ops that are needed.
    #[track_caller]
    pub fn broadcast_to(&mut self, mut source: Value, shape: &[usize]) -> Result<Value> {
        let is_tile = self.is_in_scope(source) && self.module.type_of(source).known_tile().is_some();
        // Type inference gives a source of open shape the rank that it needs.
        let Some(own) = is_tile.then(|| self.module.known_shape(source)).flatten() else {
            return self.broadcast(source, shape);
        };
        let mut padded = vec![1; shape.len().saturating_sub(own.len())];
        let is_lower_rank = !padded.is_empty();
        padded.extend_from_slice(own);
        if is_lower_rank {
            source = self.reshape(source, &padded)?;
        }
        if padded == shape { Ok(source) } else { self.broadcast(source, shape) }
    }

    /// `source` with dimension `order[d]` as dimension `d`.
    #[track_caller]
    pub fn permute(&mut self, source: Value, order: &[usize]) -> Result<Value> {
        self.value(OpKind::Permute, &[&[source]], &[Attr::Permutation(order.into())])
    }

    /// `lhs` then `rhs`, along `dim`.
    #[track_caller]
    pub fn cat(&mut self, lhs: Value, rhs: Value, dim: usize) -> Result<Value> {
        self.value(OpKind::Cat, &[&[lhs], &[rhs]], &[Attr::Dim(dim)])
    }

    /// The slice of `source` of this shape. The indices count slices.
    #[track_caller]
    pub fn extract(&mut self, source: Value, indices: &[Value], shape: &[usize]) -> Result<Value> {
        self.shaped(OpKind::Extract, &[&[source], indices], shape)
    }

    /// `destination` with one slice replaced by `source`. The indices count slices.
    #[track_caller]
    pub fn insert(&mut self, source: Value, destination: Value, indices: &[Value]) -> Result<Value> {
        self.value(OpKind::Insert, &[&[source], &[destination], indices], &[])
    }

    /// The bytes of a 1-D tile, as `i8`.
    #[track_caller]
    pub fn pack(&mut self, source: Value) -> Result<Value> {
        self.repack(OpKind::Pack, source, ScalarType::I8)
    }

    /// The 1-D tile of `element` with these bytes.
    #[track_caller]
    pub fn unpack(&mut self, bytes: Value, element: ScalarType) -> Result<Value> {
        self.repack(OpKind::Unpack, bytes, element)
    }

    #[track_caller]
    fn repack(&mut self, kind: OpKind, source: Value, to: ScalarType) -> Result<Value> {
        self.typed(kind, &[&[source]], &[], |typing| {
            let known = typing.known(source)?;
            let bits = known
                .shape
                .zip(known.element)
                .map(|(shape, from)| shape.iter().product::<usize>() * from.bits() as usize);
            let shape = bits.map(|bits| [bits.div_ceil(to.bits() as usize)].into());
            typing.intern(OpenType { shape, element: Some(to.into()) })
        })
    }

    /// `value`, with a promise about it that the compiler may rely on.
    #[track_caller]
    pub fn assume(&mut self, value: Value, assumption: Assumption) -> Result<Value> {
        self.value(OpKind::Assume, &[&[value]], &[Attr::Assumption(assumption)])
    }
}

/// Matrix products.
impl Builder {
    /// `lhs @ rhs + acc` on floats.
    #[track_caller]
    pub fn mmaf(&mut self, lhs: Value, rhs: Value, acc: Value) -> Result<Value> {
        self.value(OpKind::MmaF, &[&[lhs], &[rhs], &[acc]], &[])
    }

    /// [`mmaf`](Self::mmaf) with the left and right operands' scales, one for each block along K.
    #[track_caller]
    pub fn mmaf_scaled(&mut self, lhs: Value, rhs: Value, acc: Value, scales: [Value; 2]) -> Result<Value> {
        self.value(OpKind::MmaFScaled, &[&[lhs], &[rhs], &[acc], &scales[..1], &scales[1..]], &[])
    }

    /// `lhs @ rhs + acc` on `i8`, with the signedness of the left and right operand.
    #[track_caller]
    pub fn mmai(&mut self, lhs: Value, rhs: Value, acc: Value, signedness: [Signedness; 2]) -> Result<Value> {
        let attrs = [Attr::Signedness(signedness[0]), Attr::RhsSignedness(signedness[1])];
        self.value(OpKind::MmaI, &[&[lhs], &[rhs], &[acc]], &attrs)
    }
}

/// The grid, printing and asserting.
impl Builder {
    /// This tile block's position in the grid, as `i32` scalars.
    #[track_caller]
    pub fn get_tile_block_id(&mut self) -> Result<[Value; 3]> {
        self.infer(OpKind::GetTileBlockId, &[], &[])
            .map(|op| super::ValueList::from_slice(self.module.results(op)))
    }

    /// The extents of the grid, as `i32` scalars.
    #[track_caller]
    pub fn get_num_tile_blocks(&mut self) -> Result<[Value; 3]> {
        self.infer(OpKind::GetNumTileBlocks, &[], &[])
            .map(|op| super::ValueList::from_slice(self.module.results(op)))
    }

    /// Stops the kernel with `message` unless every element of `condition` is true.
    #[track_caller]
    pub fn assert(&mut self, condition: Value, message: &str) -> Result<()> {
        self.infer(OpKind::Assert, &[&[condition]], &[Attr::Text(message.into())]).map(drop)
    }

    /// Prints tiles by a `printf` format, and gives the token.
    #[track_caller]
    pub fn print(&mut self, format: &str, values: &[Value]) -> Result<Value> {
        self.value(OpKind::Print, &[values], &[Attr::Text(format.into())])
    }

    /// Lets the next grid in the stream start, and gives the token.
    #[track_caller]
    pub fn gdc_launch_dependents(&mut self) -> Result<Value> {
        self.value(OpKind::GdcLaunchDependents, &[], &[])
    }

    /// Waits for the previous grid in the stream, and gives the token.
    #[track_caller]
    pub fn gdc_wait(&mut self) -> Result<Value> {
        self.value(OpKind::GdcWait, &[], &[])
    }
}
