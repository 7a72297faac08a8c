//! Buffers, their contents, and views of them.

use tegula_ir::ScalarType::{self, I32, I64};
use tegula_ir::{Assumption, Element, Hints, Size, Value};

use crate::smith::{Made, Smith, number};
use crate::{Argument, Buffer};

const VECTOR_BYTES: usize = 16;

/// What fills a buffer or a constant.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    /// Integers of any size; floats of moderate size, with a few that are special.
    Any,
    /// Whole numbers of at most this magnitude.
    Small(u64),
    /// As `Small`, but each a little nearer to zero, which rounding to `tf32` undoes and truncating does not.
    AlmostSmall(u64),
    /// Integers from zero up to, but not including, this.
    Below(usize),
}

/// A strided array in a buffer of its own.
pub(crate) struct Tensor {
    pub base: Value,
    pub extents: Vec<usize>,
    pub strides: Vec<usize>,
    sizes: [Vec<Size>; 2],
}

impl Smith<'_> {
    pub(crate) fn element(&mut self, ty: ScalarType, content: Content) -> u64 {
        let noise = self.noise.next();
        let small = |bound: u64| (noise % (2 * bound + 1)) as f64 - bound as f64;
        let value = match content {
            Content::Small(bound) => small(bound),
            Content::AlmostSmall(bound) => small(bound) * (1.0 - 1.0 / 8192.0),
            Content::Below(bound) => (noise % bound as u64) as f64,
            Content::Any if noise >> 59 == 0 || ty.is_integer() && noise >> 63 == 1 => {
                return self.noise.next() & ty.mask();
            }
            Content::Any if noise >> 58 == 2 && ty.is_float() => {
                [0.0, -0.0, f64::INFINITY, f64::NAN][noise as usize % 4]
            }
            Content::Any if ty.is_float() => small(1 << 40) / (1u64 << 36) as f64,
            Content::Any => small(9),
        };
        number(ty, value).bits
    }

    /// A pointer to `count` new elements. If `aligned`, it is known to be a multiple of 16; if not, it may be none.
    pub(crate) fn buffer(&mut self, ty: ScalarType, count: usize, content: Content, aligned: bool) -> Made {
        let skipped = if aligned { 0 } else { self.dice.below(4) };
        let mut bytes = Vec::new();
        for _ in 0..skipped + count {
            bytes.extend_from_slice(&self.element(ty, content).to_le_bytes()[..ty.bytes()]);
        }
        let argument = Argument::Pointer { buffer: self.buffers.len(), offset: skipped * ty.bytes() };
        self.buffers.push(Buffer { element: ty, bytes });
        let pointer = self.parameter(Element::pointer(ty), argument)?;
        if aligned { self.b.assume(pointer, Assumption::div_by(VECTOR_BYTES as u64)) } else { Ok(pointer) }
    }

    /// An extent or stride: static, or a parameter, whose factors of two are then told if `tell`.
    fn size(&mut self, size: usize, width: ScalarType, tell: bool) -> Made<Size> {
        if size > 0 && self.dice.below(3) == 0 {
            return Ok(Size::Static(size as i64));
        }
        let mut value = self.parameter(width, Argument::Integer(size as i64))?;
        if tell {
            value = self.b.assume(value, Assumption::Bounded { lower: Some(0), upper: None })?;
            value = self.b.assume(value, Assumption::div_by(1 << size.trailing_zeros().min(4)))?;
        }
        Ok(value.into())
    }

    /// A new tensor. If `aligned`, its rows are contiguous and known to start at multiples of 16 bytes.
    pub(crate) fn tensor(
        &mut self,
        ty: ScalarType,
        extents: &[usize],
        content: Content,
        aligned: bool,
    ) -> Made<Tensor> {
        let rank = extents.len();
        let order = if !aligned && self.dice.one_in(3) { self.dice.order(rank) } else { (0..rank).collect() };
        let (mut strides, mut count) = (vec![0; rank], if !aligned && self.dice.one_in(6) { 2 } else { 1 });
        for &dim in order.iter().rev() {
            strides[dim] = count;
            count = count * extents[dim].max(1) + self.dice.pick(&[0, 0, 0, 1, 3]);
            count = count.next_multiple_of(if aligned { VECTOR_BYTES / ty.bytes() } else { 1 });
        }
        let base = self.buffer(ty, count, content, aligned)?;
        let width = if self.dice.one_in(8) { I64 } else { I32 };
        let mut sizes = [Vec::new(), Vec::new()];
        for (&extent, &stride) in extents.iter().zip(&strides) {
            let tell = !self.dice.one_in(5);
            sizes[0].push(self.size(extent, width, tell)?);
            sizes[1].push(if stride == 1 && (aligned || tell) {
                Size::Static(1)
            } else {
                self.size(stride, width, aligned)?
            });
        }
        Ok(Tensor { base, extents: extents.to_vec(), strides, sizes })
    }

    pub(crate) fn tensor_view(&mut self, tensor: &Tensor) -> Made {
        self.b.make_tensor_view(tensor.base, tensor.sizes[0].clone(), tensor.sizes[1].clone())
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
