//! How tiles move between global and shared memory, and the tensor maps that the copy engine needs for it.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tegula_ir::{MemoryOrder, Module, Op, OpKind, Padding, Role as Operand, Value};

use super::role::Role;
use super::view::{Size, Tensor};
use super::{Facts, Remark};
use crate::target::Features;
use tegula_passes::analysis::flow::{index_bits, unassumed};
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{Bits, ones};
use tegula_passes::layout::shared::SharedLayout;

const MAX_RANK: usize = 5;
const MAX_BOX_BITS: usize = 8;
/// Ops that may be run again at the kernel's start to build a tensor map.
const MAX_RECIPE_OPS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copy {
    /// The copy engine (TMA).
    Tensor,
    /// `cp.async`.
    Async,
    /// Plain loads, then stores to shared memory.
    Registers,
}

/// A tensor and a box, as the copy engine sees them: innermost dimension first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub base: Value,
    pub extents: SmallVec<[Size; 4]>,
    /// In elements.
    pub strides: SmallVec<[Size; 4]>,
    pub boxes: SmallVec<[u32; 4]>,
    pub element_bytes: u32,
    pub swizzle: u32,
    pub rounds_to_tf32: bool,
    /// Whether both blocks of a cluster fetch half of the boxes each, for both.
    pub is_multicast: bool,
}

/// Whether `values` follow from the parameters alone, so that they can be had at the kernel's start.
fn is_known_at_launch(m: &Module, values: impl Iterator<Item = Value>) -> bool {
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

/// The tensor of a view access and its dimensions, if the copy engine can serve it.
fn tensor_copy<'a>(facts: &'a Facts, op: Op) -> Result<(&'a Tensor, &'a [usize]), String> {
    let (m, access) = (facts.m, &facts.accesses[&op]);
    let (Some((tensor, dims)), Some(view)) =
        (&access.view, m.optional(op, Operand::View).and_then(|view| m.tiled_view(view)))
    else {
        return Err("it goes through pointers, not a view".into());
    };
    let is_narrow = |size: &Size| match *size {
        Size::Static(size) => size < 1 << 31,
        Size::Dynamic(value) => m.scalar_type(value).bits() <= 32,
    };
    let inner = dims.first().map_or(0, |&dim| index_bits(m, access.tile).dim(dim).count_ones());
    let refusals = [
        (
            m.hints(op).and_then(|hints| hints.get(&facts.request.target.hint_key(), "allow_tma")) == Some(0),
            "`allow_tma` is false",
        ),
        (view.sparse_dim().is_some(), "it gathers"),
        (access.width < 8, "its elements are narrower than a byte"),
        (dims.len() > MAX_RANK, "the tensor has more than 5 dimensions"),
        (
            access.width << access.vector < 128 || access.width << inner < 256,
            "rows are not contiguous, 16-byte aligned and 32 bytes long",
        ),
        (
            view.padding.is_some_and(|padding| padding != Padding::Zero),
            "it pads with something other than zero",
        ),
        (
            !tensor.extents.iter().chain(&tensor.strides).all(is_narrow),
            "an extent or stride may need more than 32 bits",
        ),
        (!is_known_at_launch(m, tensor.values()), "the tensor does not follow from the parameters alone"),
    ];
    match refusals.iter().find(|refusal| refusal.0) {
        Some((_, reason)) => Err((*reason).into()),
        None => Ok((tensor, dims)),
    }
}

/// Whether `extent`, which is read as unsigned, may be beyond the copy engine's signed coordinates.
pub fn may_be_long(facts: &Facts, extent: Size) -> bool {
    extent.value().is_some_and(|value| {
        facts.m.scalar_type(value).bits() >= 32 && facts.ranges.get(value).is_none_or(|range| range.min < 0)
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

/// The fastest way to stage `load`.
pub(super) fn choose(facts: &Facts, load: Op) -> Copy {
    choose_remarking(facts, load, &mut Vec::new())
}

/// The same, saying why each faster way is closed.
pub(super) fn choose_remarking(facts: &Facts, load: Op, remarks: &mut Vec<Remark>) -> Copy {
    let (m, access) = (facts.m, &facts.accesses[&load]);
    let mut remark = |message| remarks.push(Remark { op: Some(load), message });
    if facts.request.target.has(Features::TMA) {
        match tensor_copy(facts, load) {
            Ok(_) => return Copy::Tensor,
            Err(reason) => remark(format!("no TMA: {reason}")),
        }
    }
    let pads_with_zero = match m.optional(load, Operand::View).and_then(|view| m.tiled_view(view)) {
        Some(view) => view.padding.is_none_or(|padding| padding == Padding::Zero),
        None => m.optional(load, Operand::Padding).is_none_or(|padding| is_zero(m, padding)),
    };
    if access.width << async_vector(facts, load) < 32 {
        remark("no cp.async: fewer than 4 aligned bytes are contiguous under one mask".into());
    } else if !pads_with_zero {
        remark("no cp.async: it pads with something other than zero".into());
    } else {
        return Copy::Async;
    }
    Copy::Registers
}

/// How many index bits one `cp.async` may cover. It can stop short at a view's edge, but not follow a mask.
pub fn async_vector(facts: &Facts, load: Op) -> usize {
    let access = &facts.accesses[&load];
    let inner = index_bits(facts.m, access.tile)
        .dims()
        .iter()
        .copied()
        .find(|dim| access.order.first().is_some_and(|first| dim & first != 0));
    let allowed = inner.unwrap_or(0) & if access.view.is_some() { u32::MAX } else { access.mask_uniform };
    access.order[..access.vector].iter().take_while(|&bit| bit & allowed != 0).count()
}

impl TensorMap {
    fn new(facts: &Facts, op: Op, in_box: u32, layout: &SharedLayout) -> Option<TensorMap> {
        let (m, access) = (facts.m, &facts.accesses[&op]);
        let (tensor, dims) = access.view.as_ref()?;
        let bits = index_bits(m, access.tile);
        let bare = |size: Size| size.value().map_or(size, |value| Size::Dynamic(unassumed(m, value)));
        Some(TensorMap {
            base: unassumed(m, tensor.base),
            extents: dims.iter().map(|&dim| bare(tensor.extents[dim])).collect(),
            strides: dims.iter().map(|&dim| bare(tensor.strides[dim])).collect(),
            boxes: dims.iter().map(|&dim| 1 << (bits.dim(dim) & in_box).count_ones()).collect(),
            element_bytes: layout.element(),
            swizzle: layout.span(),
            rounds_to_tf32: false,
            is_multicast: false,
        })
    }

    /// The map whose box is the largest piece that starts the buffer.
    pub(super) fn for_load(
        facts: &Facts,
        load: Op,
        layout: &SharedLayout,
        rounds: bool,
        multicast: bool,
    ) -> TensorMap {
        let bits = index_bits(facts.m, facts.accesses[&load].tile);
        let mut order: Bits = ones(layout.stored()).collect();
        order.sort_by_key(|&bit| layout.plain_offset(bit));
        let (mut in_box, mut open) = (0, 0);
        for &bit in &order[..order.len() - usize::from(multicast)] {
            let dim = bits.dims().iter().copied().find(|dim| dim & bit != 0).unwrap_or(0);
            let is_next = ones(dim & !in_box).next() == Some(bit) && (dim == open || dim & in_box == 0);
            if !is_next || (dim & in_box).count_ones() as usize == MAX_BOX_BITS {
                break;
            }
            (in_box, open) = (in_box | bit, dim);
        }
        let map =
            TensorMap::new(facts, load, in_box, layout).expect("only views are copied by the copy engine");
        TensorMap { rounds_to_tf32: rounds, is_multicast: multicast, ..map }
    }

    /// The index bits of the tile of `op` that one box covers.
    pub fn box_bits(&self, facts: &Facts, op: Op) -> u32 {
        let access = &facts.accesses[&op];
        let bits = index_bits(facts.m, access.tile);
        let dims = access.view.iter().flat_map(|view| &view.1);
        dims.zip(&self.boxes).flat_map(|(&dim, side)| ones(bits.dim(dim)).take(side.ilog2() as usize)).sum()
    }

    pub(super) fn intern(self, maps: &mut Vec<TensorMap>) -> usize {
        maps.iter().position(|known| *known == self).unwrap_or_else(|| {
            maps.push(self);
            maps.len() - 1
        })
    }
}

/// A store in which each warp hands its own rows to the copy engine, a box at a time, and moves on.
#[derive(Clone, Debug)]
pub struct BulkStore {
    pub map: usize,
    /// The layout of the tile in registers.
    pub layout: Layout,
    /// One box in shared memory.
    pub buffer: SharedLayout,
}

#[derive(Default)]
pub struct BulkStores {
    pub stores: FxHashMap<Op, BulkStore>,
    /// Buffers for each warp.
    pub buffers: u32,
    /// Where the first warp's buffers start in shared memory.
    pub offset: u32,
}

impl BulkStores {
    /// Bytes from one buffer to the next.
    pub fn buffer_bytes(&self) -> u32 {
        let bytes = self.stores.values().map(|store| store.buffer.bytes());
        bytes.max().unwrap_or(0).next_multiple_of(super::pipeline::BUFFER_ALIGNMENT)
    }

    /// Takes the stores of a kernel that has tensor maps anyway, and whose tiles lie as products leave them.
    pub(super) fn choose(
        facts: &Facts,
        compute: &Role,
        maps: &mut Vec<TensorMap>,
        remarks: &mut Vec<Remark>,
    ) -> Self {
        let mut stores = FxHashMap::default();
        let is_wanted = !maps.is_empty() && facts.request.tuning.store_buffers != Some(0);
        for op in facts.all(OpKind::StoreView).filter(|_| is_wanted) {
            let Some(&layout) = compute.layouts.get(&facts.accesses[&op].tile) else { continue };
            match box_of_warp(facts, op, &layout) {
                Ok(buffer) => {
                    let Some(map) = TensorMap::new(facts, op, buffer.stored(), &buffer) else { continue };
                    stores.insert(op, BulkStore { map: map.intern(maps), layout, buffer });
                }
                Err(reason) => remarks.push(Remark { op: Some(op), message: format!("no TMA: {reason}") }),
            }
        }
        BulkStores { stores, buffers: 0, offset: 0 }
    }
}

fn box_of_warp(facts: &Facts, store: Op, layout: &Layout) -> Result<SharedLayout, String> {
    let (m, access) = (facts.m, &facts.accesses[&store]);
    let (tensor, dims) = tensor_copy(facts, store)?;
    let bits = index_bits(m, access.tile);
    let own = layout.lane_mask() | layout.register_mask();
    let held = |dim: usize, most: u32| {
        ones(bits.dim(dim)).take_while(|bit| bit & own != 0).take(most as usize).collect()
    };
    let inner: Bits = held(dims[0], (1024 / access.width).ilog2());
    let outer: Bits =
        dims[1..].iter().find(|&&dim| bits.dim(dim) != 0).map(|&dim| held(dim, 4)).unwrap_or_default();
    let buffer = SharedLayout::swizzled(bits.all(), &inner, &outer, access.width.max(8) / 8);
    if m.memory_order(store) != MemoryOrder::Weak
        || access.width != m.scalar_type(access.tile).bits().next_power_of_two()
    {
        Err("it is not a weak store of whole bytes".into())
    } else if tensor.extents.iter().any(|&extent| may_be_long(facts, extent)) {
        Err("an extent may be 2^31 or more; `assume bounded` can tell".into())
    } else if layout.copy_bits() != 0 || layout.lane_mask() & !buffer.stored() != 0 || buffer.span() == 0 {
        Err("no warp holds a box of its own".into())
    } else if access.width << tensor.extents[dims[0]].zeros(&facts.axes).min(8) < 128 {
        Err("rows may not end on a 16-byte boundary".into())
    } else {
        Ok(buffer)
    }
}
