//! Buffers, and views of them.

use tegula_ir::ScalarType::{self, F4E2M1FN, I8, I32, I64};
use tegula_ir::{Assumption, Element, Hints, OpKind, Signedness, Size, Value};

use crate::content::Content;
use crate::dice::Dice;
use crate::smith::{Made, Smith};
use crate::{Argument, Buffer};

const VECTOR_BYTES: usize = 16;

/// What is unusual about one dimension of a view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Oddity {
    /// Its extent is 0, although the buffer has elements.
    Empty,
    /// Its extent is in the billions. The buffer must hold whole tiles, and no others may be accessed.
    Huge,
    /// Every index is far outside it.
    FarIndex,
    /// The buffer is the last part of a tensor of gigabytes, so that offsets from its base need more than 32 bits.
    Distant,
}

impl Oddity {
    /// Mostly `None`, since an empty view or a far index hides what goes through it.
    pub(crate) fn pick(dice: &mut Dice) -> Option<Oddity> {
        match dice.below(40) {
            34 | 35 => Some(Oddity::Distant),
            36 => Some(Oddity::Empty),
            37 => Some(Oddity::FarIndex),
            38 | 39 => Some(Oddity::Huge),
            _ => None,
        }
    }
}

/// A strided array in a buffer of its own.
pub(crate) struct Tensor {
    pub base: Value,
    pub extents: Vec<usize>,
    pub strides: Vec<usize>,
    /// The extents and strides as its views are told them, and the type of those that are not static.
    sizes: [Vec<Size>; 2],
    width: ScalarType,
}

impl Smith<'_> {
    /// A pointer to `count` new elements. If `aligned`, it is known to be a multiple of 16; if not, it may be none.
    pub(crate) fn buffer(&mut self, ty: ScalarType, count: usize, content: Content, aligned: bool) -> Made {
        let skipped = if aligned { 0 } else { self.dice.below(4) };
        // Every pattern of four bits is a number, so pairs of them are any bytes.
        let (element, count, content) = match ty {
            F4E2M1FN => (I8, count.div_ceil(2), Content::Any),
            _ => (ty, count, content),
        };
        let mut bytes = Vec::with_capacity((skipped + count) * ty.bytes());
        for _ in 0..skipped + count {
            bytes.extend_from_slice(&content.element(element, &mut self.noise).to_le_bytes()[..ty.bytes()]);
        }
        let argument = Argument::Pointer { buffer: self.buffers.len(), offset: skipped * ty.bytes() };
        self.buffers.push(Buffer { element, bytes });
        let pointer = self.parameter(Element::pointer(ty), argument)?;
        let tells = aligned && self.config.ops.contains(&OpKind::Assume);
        if tells { self.b.assume(pointer, Assumption::div_by(VECTOR_BYTES as u64)) } else { Ok(pointer) }
    }

    /// An extent or stride: static, or a parameter, whose factors of two are then told if `tell`.
    fn size(&mut self, size: u64, width: ScalarType, tell: bool) -> Made<Size> {
        if size > 0 && self.dice.below(3) == 0 {
            return Ok(Size::Static(size as i64));
        }
        let mut value = self.parameter(width, Argument::Integer(size as i64))?;
        if tell && self.config.ops.contains(&OpKind::Assume) {
            value = self.b.assume(value, Assumption::Bounded { lower: Some(0), upper: None })?;
            value = self.b.assume(value, Assumption::div_by(1 << size.trailing_zeros().min(5)))?;
        }
        Ok(value.into())
    }

    /// A new tensor. If `aligned`, its rows are contiguous and known to start at multiples of 16 bytes.
    ///
    /// Slices along the first dimension never share a byte, so different blocks can write them.
    pub(crate) fn tensor(
        &mut self,
        ty: ScalarType,
        extents: &[usize],
        content: Content,
        aligned: bool,
    ) -> Made<Tensor> {
        let (rank, vector) =
            (extents.len(), if ty == F4E2M1FN { 2 * VECTOR_BYTES } else { VECTOR_BYTES / ty.bytes() });
        let mut order =
            if !aligned && self.dice.one_in(3) { self.dice.order(rank) } else { (0..rank).collect() };
        if ty == F4E2M1FN {
            order.sort_by_key(|&dim| dim != 0);
        }
        let (mut strides, mut count) =
            (vec![0; rank], if !aligned && self.dice.one_in(6) { 2usize } else { 1 });
        for &dim in order.iter().rev() {
            if ty == F4E2M1FN && rank > 1 && (dim == 0 || !self.dice.one_in(4)) && dim != order[rank - 1] {
                count = count.next_multiple_of(2);
            }
            strides[dim] = count;
            count = count * extents[dim].max(1) + self.dice.pick(&[0, 0, 0, 1, 3]);
            count = count.next_multiple_of(if aligned { vector } else { 1 });
        }
        let base = self.buffer(ty, count, content, aligned)?;
        let width = if self.dice.one_in(8) { I64 } else { I32 };
        let mut sizes = [Vec::new(), Vec::new()];
        for (&extent, &stride) in extents.iter().zip(&strides) {
            let tell = !self.dice.one_in(5);
            sizes[0].push(self.size(extent as u64, width, tell)?);
            sizes[1].push(if stride == 1 && (aligned || tell) {
                Size::Static(1)
            } else {
                self.size(stride as u64, width, aligned)?
            });
        }
        Ok(Tensor { base, extents: extents.to_vec(), strides, sizes, width })
    }

    /// Gives `tensor` an oddity along `dim`. Gives what to add to each index of a tile of extent `tile`, if anything.
    pub(crate) fn make_odd(
        &mut self,
        oddity: Option<Oddity>,
        tensor: &mut Tensor,
        dim: usize,
        tile: usize,
    ) -> Made<Option<Value>> {
        match oddity {
            Some(Oddity::Empty) => tensor.sizes[0][dim] = self.size(0, tensor.width, true)?,
            Some(Oddity::Huge) => self.claim_huge(tensor, dim)?,
            Some(Oddity::FarIndex) => return self.far_index().map(Some),
            Some(Oddity::Distant) if self.b.module().element(tensor.base).pointee() != Some(F4E2M1FN) => {
                return self.move_base_back(tensor, dim, tile).map(Some);
            }
            Some(Oddity::Distant) | None => {}
        }
        Ok(None)
    }

    fn move_base_back(&mut self, tensor: &mut Tensor, dim: usize, tile: usize) -> Made {
        let stride = tensor.strides[dim] as u64;
        let skipped = ((1 << 32) / stride).next_power_of_two().min(self.dice.pick(&[1 << 30, 1 << 31]));
        let back = self.b.scalar(-((skipped * stride) as i64))?;
        tensor.base = self.b.offset(tensor.base, back)?;
        tensor.sizes[0][dim] =
            self.size(skipped + tensor.extents[dim] as u64, tensor.width, skipped < 1 << 31)?;
        self.parameter(I32, Argument::Integer((skipped / tile as u64) as i64))
    }

    fn claim_huge(&mut self, tensor: &mut Tensor, dim: usize) -> Made<()> {
        // Extents are unsigned, so an `i32` may have its top bit set.
        let extents = [(1 << 31) + 64, (1 << 31) - 32, (1 << 32) - 32, 1 << 32, (1 << 40) + 32];
        let extent = self.dice.pick(&extents[..if tensor.width == I32 { 3 } else { 5 }]);
        let is_signed = extent >> (tensor.width.bits() - 1) == 0;
        tensor.sizes[0][dim] = self.size(extent, tensor.width, is_signed)?;
        Ok(())
    }

    /// An `i32` that takes any small tile index far outside a tensor, and back inside if multiplied in 32 bits.
    fn far_index(&mut self) -> Made {
        let index = self.dice.pick(&[1 << 30, i32::MIN, 1 << 26, -1024, i32::MAX - 1024]);
        if self.dice.one_in(3) {
            self.b.scalar(index)
        } else {
            self.parameter(I32, Argument::Integer(index.into()))
        }
    }

    pub(crate) fn tensor_view(&mut self, tensor: &Tensor) -> Made {
        self.b.make_tensor_view(tensor.base, tensor.sizes[0].clone(), tensor.sizes[1].clone())
    }

    /// A view of the rows of a matrix from `first` on.
    pub(crate) fn rows_from(&mut self, tensor: &Tensor, first: Value) -> Made {
        let skipped = self.by(OpKind::MulI, first, tensor.strides[0])?;
        let (base, all) = (self.b.offset(tensor.base, skipped)?, self.index(tensor.extents[0])?);
        let gone = self.b.mini(first, all, Signedness::Signed)?;
        let rows = self.b.subi(all, gone).and_then(|rows| self.convert(rows, tensor.width))?;
        self.b.make_tensor_view(base, [rows.into(), tensor.sizes[0][1]], tensor.sizes[1].clone())
    }

    /// The extent of `tiles` tiles, sometimes less a part of the last.
    pub(crate) fn extent(&mut self, tile: usize, tiles: usize) -> usize {
        let missing = match self.dice.below(4) {
            0 | 1 => 0,
            2 => self.dice.below(tile.div_ceil(16)) * 16,
            _ => self.dice.below(tile),
        };
        (tile * tiles).saturating_sub(missing)
    }

    /// Sometimes gives the next load or store a hint.
    pub(crate) fn access_hints(&mut self) {
        match self.dice.below(12) {
            10 => self.b.with(Hints::default().with("default", "allow_tma", false)),
            11 => self.b.with(Hints::default().with("default", "latency", 1 + self.dice.below(10) as i32)),
            _ => return,
        };
    }
}
