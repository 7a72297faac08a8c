//! Which instructions can move a tile between global and shared memory.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use tegula_ir::{Module, Op, OpKind, Padding, Role, Value};
use tegula_passes::analysis::flow::{index_bits, unassumed};
use tegula_passes::analysis::view::{Size, Tensor};
use tegula_passes::layout::bits::{Bits, ones};
use tegula_passes::layout::shared::SharedLayout;

use super::attempt::Attempt;
use super::choice::{Choice, Reason, require};
use super::request::Request;
use crate::launch::MapDataType;
use crate::target::{Features, TMA_REACH};

const MAX_RANK: usize = 5;
const MAX_BOX_SIDE: u32 = 256;
/// Ops that may be run again at the kernel's start to build a tensor map.
const MAX_RECIPE_OPS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CopyMethod {
    Tma,
    CpAsync,
    /// Plain loads, then stores to shared memory.
    Registers,
    /// From another stage, in which TMA has landed the tile.
    Transposer,
}

/// The two fast ways to bring a load's tile to shared memory.
#[derive(Clone, Debug)]
pub struct Copy {
    pub tma: Choice,
    pub cp_async: Choice,
}

impl Copy {
    pub fn choose(r: &Request, load: Op, attempt: &Attempt) -> Copy {
        let may_build =
            |_| if needs_late_map(r, load) { attempt.late_maps.required().copied() } else { Ok(()) };
        let may_start = |()| if attempt.multistage.is_taken() { suits_mainloop(r, load) } else { Ok(()) };
        let tma = tma_tensor(r, load).and_then(may_build).and_then(may_start);
        Copy { tma: tma.into(), cp_async: suits_cp_async(r, load).into() }
    }

    pub fn method(&self) -> CopyMethod {
        match (self.tma.is_taken(), self.cp_async.is_taken()) {
            (true, _) => CopyMethod::Tma,
            (false, true) => CopyMethod::CpAsync,
            (false, false) => CopyMethod::Registers,
        }
    }
}

/// A tensor and a box, as TMA sees them: innermost dimension first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorMap {
    /// `None` for a tensor of one zero.
    pub base: Option<Value>,
    pub extents: SmallVec<[Size; 4]>,
    /// In elements.
    pub strides: SmallVec<[Size; 4]>,
    pub boxes: SmallVec<[u32; 4]>,
    pub element_bytes: u32,
    pub swizzle: u32,
    pub rounds_to_tf32: bool,
    /// The type in which a reduction combines elements. A copy only moves bits.
    pub combined_as: Option<MapDataType>,
    /// Whether both blocks of a cluster fetch half of the boxes each, for both.
    pub is_multicast: bool,
    /// Whether the box has only as many [rows](Self::rows) as the tensor leaves for its last one.
    pub is_short: bool,
}

/// Whether a consumer's warp can start TMA in passing, with nothing else to do for it.
fn suits_mainloop(r: &Request, load: Op) -> Result<(), Reason> {
    let mut extents = r.accesses[&load].view.iter().flat_map(|view| &view.0.extents);
    require(r.is_in_innermost_loop(load), "it is made once, with no producer to wait for it")?;
    require(!r.tokens.follows_write(r.m, load), "it follows a write, which only a producer would wait for")?;
    require(!needs_late_map(r, load), "no producer would build its tensor map")?;
    require(!extents.any(|&extent| may_be_long(r, extent)), "an extent may be beyond its reach")
}

/// Whether `values` follow from the parameters alone, so that they can be had at the kernel's start.
pub fn is_known_at_launch(m: &Module, values: impl Iterator<Item = Value>) -> bool {
    let (mut work, mut seen) = (Vec::from_iter(values), FxHashSet::default());
    while let Some(value) = work.pop() {
        let Some(op) = m.def_op(value) else {
            if m.owner(m.def_region(value)).is_some() {
                return false;
            }
            continue;
        };
        let kind = m.kind(op);
        let is_simple =
            kind.is_elementwise() || matches!(kind, OpKind::Assume | OpKind::Constant | OpKind::Reshape);
        if !is_simple || seen.len() > MAX_RECIPE_OPS {
            return false;
        }
        if seen.insert(op) {
            work.extend(m.operands(op));
        }
    }
    true
}

/// The tensor of a view access and its dimensions, if TMA can serve it.
pub fn tma_tensor<'a>(r: &'a Request, op: Op) -> Result<(&'a Tensor, &'a [usize]), Reason> {
    let (m, access) = (r.m, &r.accesses[&op]);
    require(r.target.has(Features::TMA), "the target has none")?;
    let (Some((tensor, dims)), Some(view)) =
        (&access.view, m.optional(op, Role::View).and_then(|view| m.tiled_view(view)))
    else {
        return Err("it goes through pointers, not a view".into());
    };
    let is_narrow = |size: &Size| match *size {
        Size::Static(size) => size < TMA_REACH.into(),
        Size::Dynamic(value) => m.scalar_type(value).bits() <= 32,
    };
    let inner = dims.first().map_or(0, |&dim| index_bits(m, access.tile).dim(dim).count_ones());
    let allow_tma = m.hints(op).and_then(|hints| hints.get(&r.target.hint_key(), "allow_tma"));
    require(allow_tma != Some(0), "`allow_tma` is false")?;
    require(view.sparse_dim().is_none(), "it gathers")?;
    require(access.width >= 8, "its elements are narrower than a byte")?;
    require(dims.len() <= MAX_RANK, "the tensor has more than 5 dimensions")?;
    require(
        access.width << access.aligned >= 128 && access.width << inner >= 256,
        "rows are not contiguous, 16-byte aligned and 32 bytes long",
    )?;
    require(
        view.padding.is_none_or(|padding| padding == Padding::Zero),
        "it pads with something other than zero",
    )?;
    require(
        tensor.extents.iter().chain(&tensor.strides).all(is_narrow),
        "an extent or stride may need more than 32 bits",
    )?;
    if m.kind(op) == OpKind::LoadView {
        let is_steady = !needs_late_map(r, op) || tensor.values().all(|value| r.is_steady(value));
        require(is_steady, "the tensor changes with each iteration")?;
    } else {
        require(
            is_known_at_launch(m, tensor.values()),
            "the tensor does not follow from the parameters alone",
        )?;
        require(
            !may_be_moved_back(r, tensor.base),
            "an offset may move the tensor's start out of its allocation; `assume bounded` can tell",
        )?;
    }
    Ok((tensor, dims))
}

/// Whether the producer has to build the map of `load` itself, and keep boxes that are wholly outside away from it.
pub fn needs_late_map(r: &Request, load: Op) -> bool {
    let view = r.accesses[&load].view.as_ref();
    view.is_some_and(|(tensor, _)| {
        !is_known_at_launch(r.m, tensor.values()) || may_be_moved_back(r, tensor.base)
    })
}

/// Whether the pointer `base` comes from an offset that may be negative, or from integer arithmetic.
fn may_be_moved_back(r: &Request, base: Value) -> bool {
    let (m, mut work, mut seen) = (r.m, vec![base], FxHashSet::default());
    while let Some(pointer) = work.pop() {
        let Some(op) = m.def_op(pointer).filter(|&op| seen.insert(op)) else { continue };
        let may_be_negative = |offset: Value| r.ranges.get(offset).is_none_or(|range| range.min < 0);
        match m.kind(op) {
            OpKind::IntToPtr if m.def_op(m.operands(op)[0]).is_some() => return true,
            OpKind::Offset if may_be_negative(m.operands(op)[1]) => return true,
            _ => {
                work.extend(m.operands(op).iter().filter(|&&operand| m.element(operand).pointee().is_some()))
            }
        }
    }
    false
}

/// Whether `extent`, which is read as unsigned, may be beyond TMA's signed coordinates.
pub fn may_be_long(r: &Request, extent: Size) -> bool {
    extent.value().is_some_and(|value| {
        r.m.scalar_type(value).bits() >= 32 && r.ranges.get(value).is_none_or(|range| range.min < 0)
    })
}

fn is_zero(m: &Module, mut value: Value) -> bool {
    while let Some(op) =
        m.def_op(value).filter(|&op| matches!(m.kind(op), OpKind::Broadcast | OpKind::Reshape))
    {
        value = m.operands(op)[0];
    }
    m.constant(value).is_some_and(|dense| dense.splat_bits() == Some(0))
}

fn suits_cp_async(r: &Request, load: Op) -> Result<(), Reason> {
    let m = r.m;
    let pads_with_zero = match m.optional(load, Role::View).and_then(|view| m.tiled_view(view)) {
        Some(view) => view.padding.is_none_or(|padding| padding == Padding::Zero),
        None => m.optional(load, Role::Padding).is_none_or(|padding| is_zero(m, padding)),
    };
    let bits = r.accesses[&load].width << cp_async_vector(r, load);
    require(r.target.has(Features::CP_ASYNC), "the target has none")?;
    require(bits >= 32, "fewer than 4 aligned bytes are contiguous under one mask")?;
    require(pads_with_zero, "it pads with something other than zero")
}

/// How many index bits one `cp.async` may cover. It can stop short at a view's edge, but not follow a mask.
pub fn cp_async_vector(r: &Request, load: Op) -> usize {
    let access = &r.accesses[&load];
    let inner = index_bits(r.m, access.tile)
        .dims()
        .iter()
        .copied()
        .find(|dim| access.order.first().is_some_and(|first| dim & first != 0));
    let allowed = inner.unwrap_or(0) & if access.view.is_some() { u32::MAX } else { access.mask_uniform };
    access.order[..access.vector].iter().take_while(|&bit| bit & allowed != 0).count()
}

impl TensorMap {
    pub fn new(r: &Request, op: Op, in_box: u32, layout: &SharedLayout) -> Option<TensorMap> {
        let (m, access) = (r.m, &r.accesses[&op]);
        let (tensor, dims) = access.view.as_ref()?;
        let bits = index_bits(m, access.tile);
        let bare = |size: Size| size.value().map_or(size, |value| Size::Dynamic(unassumed(m, value)));
        Some(TensorMap {
            base: Some(unassumed(m, tensor.base)),
            extents: dims.iter().map(|&dim| bare(tensor.extents[dim])).collect(),
            strides: dims.iter().map(|&dim| bare(tensor.strides[dim])).collect(),
            boxes: dims.iter().map(|&dim| 1 << (bits.dim(dim) & in_box).count_ones()).collect(),
            element_bytes: layout.element(),
            swizzle: layout.span(),
            rounds_to_tf32: false,
            combined_as: None,
            is_multicast: false,
            is_short: false,
        })
    }

    /// The map whose box is the largest piece that starts the buffer.
    pub fn for_load(
        r: &Request,
        load: Op,
        layout: &SharedLayout,
        rounds: bool,
        multicast: bool,
    ) -> Option<TensorMap> {
        let bits = index_bits(r.m, r.accesses[&load].tile);
        let mut order: Bits = ones(layout.stored()).collect();
        order.sort_by_key(|&bit| layout.plain_offset(bit));
        let (mut in_box, mut open) = (0, 0);
        for &bit in &order[..order.len() - usize::from(multicast)] {
            let dim = bits.dims().iter().copied().find(|dim| dim & bit != 0).unwrap_or(0);
            let is_next = ones(dim & !in_box).next() == Some(bit) && (dim == open || dim & in_box == 0);
            if !is_next || 1 << (dim & in_box).count_ones() == MAX_BOX_SIDE {
                break;
            }
            (in_box, open) = (in_box | bit, dim);
        }
        let map = TensorMap::new(r, load, in_box, layout)?;
        Some(TensorMap { rounds_to_tf32: rounds, is_multicast: multicast, ..map })
    }

    /// A map with the same box, which loads nothing but zeros.
    pub fn of_zeros(&self) -> TensorMap {
        let sizes = |size| self.boxes.iter().map(|_| Size::Static(size)).collect();
        TensorMap { base: None, extents: sizes(1), strides: sizes(0), ..self.clone() }
    }

    pub fn box_bytes(&self) -> u32 {
        self.boxes.iter().product::<u32>() * self.element_bytes
    }

    /// The outermost dimension of the box, if it has several. A box that ends early there leaves one gap, at its end.
    pub fn rows(&self) -> Option<usize> {
        self.boxes.iter().rposition(|&side| side > 1).filter(|&dim| dim > 0)
    }

    /// The dimension along which a short map's box ends early.
    pub fn shortened(&self) -> Option<usize> {
        self.rows().filter(|_| self.is_short)
    }

    /// The strides of the outer dimensions, by their number among those. That of a dimension of one element is never
    /// used, and need not be aligned.
    pub fn used_strides(&self) -> impl Iterator<Item = (u8, Size)> {
        let used = |(&extent, &stride)| if extent == Size::Static(1) { Size::Static(0) } else { stride };
        (0..).zip(self.extents.iter().zip(&self.strides).skip(1).map(used))
    }

    /// The values that it is made from.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.base.into_iter().chain(self.extents.iter().chain(&self.strides).filter_map(|size| size.value()))
    }

    /// The index bits of the tile of `op` that one box covers.
    pub fn box_bits(&self, r: &Request, op: Op) -> u32 {
        let access = &r.accesses[&op];
        let bits = index_bits(r.m, access.tile);
        let dims = access.view.iter().flat_map(|view| &view.1);
        dims.zip(&self.boxes).flat_map(|(&dim, side)| ones(bits.dim(dim)).take(side.ilog2() as usize)).sum()
    }
}
