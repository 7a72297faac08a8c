//! The address and the mask of each element of a memory access.

use tegula_ir::{Op, OpKind, Role, TiledView};
use tegula_passes::analysis::access::Access;
use tegula_passes::analysis::flow::{dim_map, index_bits};
use tegula_passes::analysis::view::{Size, Tensor};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{BitMap, Bits, compress, subsets};

use super::context::Context;
use super::windows::members;
use super::{Result, Tile};
use crate::scalar;
use crate::thread::Ty::{S32, U32, U64};
use crate::thread::{Builder, Class, Cmp, Operand, Ty, gather};

/// One dimension of a view access, as one thread sees it.
struct Dimension {
    bits: u32,
    /// In elements.
    stride: Operand,
    /// Where the tile starts, if that is a constant. It is added last, so that tiles which differ in it share the rest.
    start: Option<u64>,
    reach: Reach,
}

enum Reach {
    /// How many positions, from the thread's first, are inside the tensor; `None` if all are.
    Dense(Option<Operand>),
    /// The 64-bit position of each element along the dimension, and the extent.
    Sparse { positions: Tile, map: BitMap, layout: Layout, extent: Option<Operand> },
}

enum Source {
    /// Each element's address and mask.
    Pointers(Vec<(Operand, Operand)>),
    View {
        base: Operand,
        first: Operand,
        dimensions: Vec<Dimension>,
    },
}

pub(super) struct Addresses<'a> {
    pub access: &'a Access,
    layout: Layout,
    source: Source,
    /// Whether the whole tile is inside its tensor, as far as one test for all threads can tell.
    is_interior: Operand,
}

impl Addresses<'_> {
    /// Whether the whole tile is inside its tensor, and the addresses without masks that it may then use.
    pub fn unmasked(&self) -> Option<(Operand, Self)> {
        let Source::View { base, first, ref dimensions } = self.source else { return None };
        let dimensions =
            dimensions.iter().map(|each| Dimension { reach: Reach::Dense(None), ..*each }).collect();
        let unmasked = Addresses { source: Source::View { base, first, dimensions }, ..*self };
        (self.is_interior.as_reg().is_some() && !self.is_packed()).then_some((self.is_interior, unmasked))
    }

    pub fn address(&self, b: &mut Builder, slot: u32) -> Operand {
        match self.source {
            Source::Pointers(ref elements) => elements[self.layout.register_of(slot)].0,
            Source::View { base, first, .. } if self.is_packed() => {
                let nibbles = self.advanced(b, first, slot);
                let bytes = b.shr(U64, nibbles, 1);
                b.add(U64, base, bytes)
            }
            Source::View { base, first, .. } => {
                let start = b.add(U64, base, first);
                self.advanced(b, start, slot)
            }
        }
    }

    pub fn is_packed(&self) -> bool {
        self.access.width < 8
    }

    /// Where a 4-bit element starts in its byte: 0 or 4. A pointer means the lower half.
    pub fn nibble_shift(&self, b: &mut Builder, slot: u32) -> Operand {
        let Source::View { first, .. } = self.source else { return Operand::ZERO };
        let nibbles = self.advanced(b, first, slot);
        let low = b.cvt(U32, U64, nibbles);
        let is_odd = b.and(U32, low, 1);
        b.shl(U32, is_odd, 2)
    }

    /// `start` plus the distance from the thread's first element of a view to the one in `slot`.
    fn advanced(&self, b: &mut Builder, start: Operand, slot: u32) -> Operand {
        let Source::View { dimensions, .. } = &self.source else { return start };
        dimensions.iter().fold(start, |address, dimension| {
            let position = match &dimension.reach {
                Reach::Dense(_) => {
                    dimension.start.unwrap_or(0).wrapping_add(compress(slot, dimension.bits).into()).into()
                }
                Reach::Sparse { positions, map, layout, .. } => {
                    positions[layout.register_of(map.apply(slot))]
                }
            };
            let distance = b.mul(U64, position, unit(self.access));
            b.mad(U64, dimension.stride, distance, address)
        })
    }

    pub fn mask(&self, b: &mut Builder, slot: u32) -> Operand {
        let slot = slot & !self.access.mask_uniform;
        match &self.source {
            Source::Pointers(elements) => elements[self.layout.register_of(slot)].1,
            Source::View { dimensions, .. } => {
                fixed_last(dimensions).fold(Operand::TRUE, |all, dimension| {
                    let is_inside = match &dimension.reach {
                        Reach::Dense(Some(left)) => {
                            b.setp(Cmp::Gt, S32, *left, compress(slot, dimension.bits))
                        }
                        Reach::Sparse { positions, map, layout, extent: Some(extent) } => {
                            b.setp(Cmp::Lt, U64, positions[layout.register_of(map.apply(slot))], *extent)
                        }
                        _ => Operand::TRUE,
                    };
                    b.and(Class::Pred, all, is_inside)
                })
            }
        }
    }

    /// Whether one instruction can move a vector, and whether it may have to go an element at a time.
    pub fn vector_mask(&self, b: &mut Builder, members: &[u32]) -> (Operand, Operand) {
        if self.is_packed() && (members.len() == 1 || self.access.may_straddle) {
            let [first, last] = [members[0], members[members.len() - 1]].map(|slot| self.mask(b, slot));
            let shift = self.nibble_shift(b, members[0]);
            let is_byte = if members.len() == 1 { Operand::FALSE } else { b.setp(Cmp::Eq, U32, shift, 0) };
            let is_whole = b.and(Class::Pred, is_byte, last);
            let is_broken = b.not(Class::Pred, is_whole);
            return (is_whole, b.and(Class::Pred, first, is_broken));
        }
        // A view's edge cuts a vector once, so its ends tell.
        let ends = [members[0], members[members.len() - 1]];
        let deciding = if matches!(self.source, Source::View { .. }) { &ends[..] } else { members };
        let masks: Vec<Operand> = deciding.iter().map(|&slot| self.mask(b, slot)).collect();
        if masks.iter().all(|&mask| mask == masks[0]) {
            return (masks[0], Operand::FALSE);
        }
        let all = gather::all_of(b, &masks);
        let not_all = b.not(Class::Pred, all);
        (
            all,
            if deciding.len() == 2 && members.len() > 2 {
                b.and(Class::Pred, masks[0], not_all)
            } else {
                not_all
            },
        )
    }

    /// For a vector that starts at `slot` in a view: how many of its `length` elements are inside the tensor.
    pub fn inside(&self, b: &mut Builder, slot: u32, length: u32) -> Operand {
        let mut count = Operand::from(length);
        if let Source::View { dimensions, .. } = &self.source
            && (self.access.order.iter().take(length.ilog2() as usize))
                .any(|bit| bit & !self.access.mask_uniform != 0)
            && let Some(Dimension { bits, reach: Reach::Dense(Some(left)), .. }) = dimensions.last()
        {
            let rest = b.sub(S32, *left, compress(slot, *bits));
            count = b.min(S32, rest, length);
        }
        let is_inside = self.mask(b, slot);
        b.selp(U32, is_inside, count, 0)
    }
}

fn fixed_last(dimensions: &[Dimension]) -> impl Iterator<Item = &Dimension> {
    let with =
        |is_fixed: bool| dimensions.iter().filter(move |dimension| dimension.start.is_some() == is_fixed);
    with(false).chain(with(true))
}

/// What an element adds to an address: its bytes, or one where addresses count packed elements.
fn unit(access: &Access) -> u32 {
    (access.width / 8).max(1)
}

/// An extent or stride as a `ty`.
pub(super) fn size(cx: &mut Context, size: Size, ty: Ty) -> Operand {
    match size {
        Size::Static(size) => Operand::from(size).fit(ty.class()),
        Size::Dynamic(value) => {
            let number = cx.scalar(value);
            scalar::extend(cx.b, cx.m.scalar_type(value), number, ty)
        }
    }
}

/// The narrower of `U32` and `U64` that holds all of `sizes`.
fn type_for(cx: &Context, sizes: &[Size]) -> Ty {
    let is_narrow = |size: &Size| match *size {
        Size::Static(size) => size < 1 << 32,
        Size::Dynamic(value) => cx.m.scalar_type(value).bits() <= 32,
    };
    if sizes.iter().all(is_narrow) { U32 } else { U64 }
}

pub(super) fn tiled_view<'a>(cx: &Context<'a>, op: Op) -> Result<&'a TiledView> {
    cx.m.tiled_view(cx.m.operand(op, Role::View)).ok_or_else(|| cx.m.error(op, "expected a tiled view"))
}

/// Where the tile of a view access starts along `dim`.
pub(super) fn tile_start(cx: &mut Context, op: Op, dim: usize, ty: Ty) -> Result<Operand> {
    let index = size(cx, Size::Dynamic(cx.m.indices(op)[dim]), ty);
    let step = tiled_view(cx, op)?.step(dim);
    Ok(cx.b.mul(ty, index, step))
}

/// Whether the tile of a view access starts past position `limit` along `dim`, where [`tile_start`] may wrap.
pub(super) fn starts_past(cx: &mut Context, op: Op, dim: usize, limit: u64) -> Result<Operand> {
    let index = Size::Dynamic(cx.m.indices(op)[dim]);
    let (ty, last) = (type_for(cx, &[index]), limit / tiled_view(cx, op)?.step(dim) as u64);
    let range = index.value().and_then(|index| cx.plan.request.ranges.get(index));
    if range.is_some_and(|range| range.min >= 0 && range.max as u64 <= last) {
        return Ok(Operand::FALSE);
    }
    let index = size(cx, index, ty);
    Ok(cx.b.setp(Cmp::Gt, ty, index, last.min(ty.mask())))
}

fn pointers(cx: &mut Context, op: Op, layout: &Layout) -> Result<Source> {
    let (access, pointers) =
        (&cx.plan.request.accesses[&op], cx.get(cx.m.operand(op, Role::Pointer), layout)?);
    let mask = cx.m.mask(op).map(|mask| cx.get(mask, layout)).transpose()?;
    let element = |slot: u32| {
        let mask = mask.as_ref().map(|mask| mask[layout.register_of(slot & !access.mask_uniform)]);
        (pointers[layout.register_of(slot)], mask.unwrap_or(Operand::TRUE))
    };
    // Elements of a vector that share the mask of its first follow from that one.
    let group: Bits =
        access.vector_in(layout).iter().copied().take_while(|bit| bit & access.mask_uniform != 0).collect();
    let slots = subsets(layout.register_mask() & !group.iter().sum::<u32>());
    let mut firsts: Vec<_> = slots.clone().map(element).collect();
    if cx.plan.request.opt_level > 0 {
        firsts = gather::simplify(cx.b, &firsts, cx.partition.is_producer());
    }
    let mut elements = vec![(Operand::ZERO, Operand::FALSE); layout.per_thread()];
    for (first, (address, mask)) in slots.zip(firsts) {
        for (at, slot) in (0..).zip(members(first, &group)) {
            elements[layout.register_of(slot)] = (cx.b.add(U64, address, at * unit(access)), mask);
        }
    }
    Ok(Source::Pointers(elements))
}

pub(super) fn addresses<'a>(cx: &mut Context<'a>, op: Op, layout: &Layout) -> Result<Addresses<'a>> {
    let (m, access) = (cx.m, &cx.plan.request.accesses[&op]);
    let Some((tensor, dims)) = &access.view else {
        return Ok(Addresses {
            access,
            layout: *layout,
            source: pointers(cx, op, layout)?,
            is_interior: Operand::FALSE,
        });
    };
    let bits = index_bits(m, access.tile);
    let (mut first, mut dimensions, mut is_interior) = (Operand::ZERO, Vec::new(), Operand::TRUE);
    for &dim in dims.iter().rev() {
        let (index, extent) = (m.indices(op)[dim], tensor.extents[dim]);
        let (stride, mut fixed_start) = (size(cx, tensor.strides[dim], U64), None);
        let reach = if tiled_view(cx, op)?.sparse_dim() == Some(dim) {
            let map = dim_map(&bits, dim);
            let layout = layout.map(&map);
            let positions = cx.get(index, &layout)?;
            let positions =
                positions.iter().map(|&at| scalar::extend(cx.b, m.scalar_type(index), at, U64)).collect();
            is_interior = Operand::FALSE;
            Reach::Sparse {
                positions,
                map,
                layout,
                extent: (!m.in_bounds(op, dim)).then(|| size(cx, extent, U64)),
            }
        } else {
            let ty = type_for(cx, &[Size::Dynamic(index), extent]);
            let (start, own) = (
                tile_start(cx, op, dim, ty)?,
                cx.threads.part(cx.b, layout, |bit| compress(bit, bits.dim(dim))),
            );
            let wide_own = cx.b.cvt(ty, U32, own);
            fixed_start = start.as_imm();
            let position = if fixed_start.is_some() { wide_own } else { cx.b.add(ty, start, wide_own) };
            let position = cx.b.cvt(U64, ty, position);
            first = cx.b.mad(U64, position, stride, first);
            let side = 1 << bits.dim(dim).count_ones();
            let mut inside: Operand = side.into();
            if !m.in_bounds(op, dim) {
                let (near, has_wrapped) =
                    (room(cx, extent, start, side, ty), starts_past(cx, op, dim, ty.mask())?);
                inside = cx.b.selp(U32, has_wrapped, 0, near);
            }
            let is_whole = cx.b.setp(Cmp::Eq, U32, inside, side);
            is_interior = cx.b.and(Class::Pred, is_interior, is_whole);
            Reach::Dense((inside != side.into()).then(|| cx.b.sub(S32, inside, own)))
        };
        dimensions.push(Dimension { bits: bits.dim(dim), stride, start: fixed_start, reach });
    }
    let (base, first) = (cx.scalar(tensor.base), cx.b.mul(U64, first, unit(access)));
    Ok(Addresses { access, layout: *layout, source: Source::View { base, first, dimensions }, is_interior })
}

/// Whether two elements of the tensor of `op`, whose sizes fit 32 bits, may have one address.
pub(super) fn may_fold(cx: &mut Context, op: Op) -> Operand {
    let Some((tensor, dims)) = &cx.plan.request.accesses[&op].view else { return Operand::TRUE };
    dims.windows(2).fold(Operand::FALSE, |folds, pair| {
        let (extent, stride) =
            (size(cx, tensor.extents[pair[0]], U32), size(cx, tensor.strides[pair[0]], U32));
        let (span, next) = (cx.b.mul_wide(U32, extent, stride), size(cx, tensor.strides[pair[1]], U64));
        let overlaps = cx.b.setp(Cmp::Lt, U64, next, span);
        cx.b.or(Class::Pred, folds, overlaps)
    })
}

/// How many of the `side` positions from `start` are below `extent`.
fn room(cx: &mut Context, extent: Size, start: Operand, side: u32, ty: Ty) -> Operand {
    let extent = size(cx, extent, ty);
    if side == 1 {
        let is_inside = cx.b.setp(Cmp::Lt, ty, start, extent);
        return cx.b.selp(U32, is_inside, 1, 0);
    }
    let end = cx.b.max(ty, extent, start);
    let rest = cx.b.sub(ty, end, start);
    let room = cx.b.min(ty, rest, side);
    cx.b.cvt(U32, ty, room)
}

/// `get_tensor_shape` and `get_index_space_shape`.
pub(super) fn view_shape(cx: &mut Context, op: Op) -> Result {
    let m = cx.m;
    let tensor = Tensor::of(m, &cx.plan.request.axes, op)?;
    for (dim, (&result, &extent)) in m.results(op).iter().zip(&tensor.extents).enumerate() {
        let step = if m.kind(op) == OpKind::GetTensorShape { 1 } else { tiled_view(cx, op)?.step(dim) };
        let ty = type_for(cx, &[extent, Size::Static(step as u64)]);
        let extent = size(cx, extent, ty);
        let (whole, rest) = (cx.b.div(ty, extent, step), cx.b.rem(ty, extent, step));
        let partial = cx.b.min(ty, rest, 1);
        let count = cx.b.add(ty, whole, partial);
        let count = scalar::narrowed(cx.b, m.scalar_type(result), count);
        cx.define_scalar(result, count);
    }
    Ok(())
}
