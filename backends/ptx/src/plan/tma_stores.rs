//! Stores in which each warp hands its own rows to TMA, a box at a time, and moves on.

use tegula_ir::{MemoryOrder, Op, OpKind};
use tegula_passes::analysis::flow::index_bits;
use tegula_passes::layout::Layout;
use tegula_passes::layout::bits::{Bits, ones};
use tegula_passes::layout::shared::SharedLayout;

use super::choice::{Choices, Reason, require};
use super::copies::{TensorMap, may_be_long, tma_tensor};
use super::partition::Partition;
use super::request::Request;
use crate::target::BUFFER_ALIGNMENT;

/// A box has the rows of one warp's MMA fragment, and the bytes of the widest swizzle.
const BOX_ROWS: u32 = 16;
const BOX_ROW_BYTES: u32 = 128;

#[derive(Clone, Debug)]
pub struct TmaStore {
    pub map: TensorMap,
    /// The layout of the tile in registers.
    pub layout: Layout,
    /// One box in shared memory.
    pub buffer: SharedLayout,
}

/// Bytes from one buffer to the next.
pub fn buffer_bytes(stores: &Choices<TmaStore>) -> u32 {
    stores
        .taken()
        .map(|(_, store)| store.buffer.bytes())
        .max()
        .unwrap_or(0)
        .next_multiple_of(BUFFER_ALIGNMENT)
}

/// For a kernel that builds tensor maps anyway.
pub fn choose(r: &Request, consumer: &Partition, saves_shared_memory: bool) -> Choices<TmaStore> {
    let choose = |store: Op| {
        require(r.overrides.store_buffers != Some(0), "overridden")?;
        require(!saves_shared_memory, "its buffers would cost a resident block")?;
        let layout =
            consumer.layouts.tiles.get(&r.accesses[&store].tile).ok_or("its tile is rematerialised")?;
        box_of_warp(r, store, layout)
    };
    r.all(OpKind::StoreView).map(|store| (store, choose(store))).collect()
}

fn box_of_warp(r: &Request, store: Op, layout: &Layout) -> Result<TmaStore, Reason> {
    let (m, access, (tensor, dims)) = (r.m, &r.accesses[&store], tma_tensor(r, store)?);
    let (bits, own) = (index_bits(m, access.tile), layout.lane_mask() | layout.register_mask());
    let owned = |dim: usize, most: u32| -> Bits {
        ones(bits.dim(dim)).take_while(|bit| bit & own != 0).take(most.ilog2() as usize).collect()
    };
    let inner = owned(dims[0], 8 * BOX_ROW_BYTES / access.width);
    let outer = dims[1..]
        .iter()
        .find(|&&dim| bits.dim(dim) != 0)
        .map(|&dim| owned(dim, BOX_ROWS))
        .unwrap_or_default();
    let buffer = SharedLayout::swizzled(bits.all(), &inner, &outer, access.width / 8);
    require(
        m.memory_order(store) == MemoryOrder::Weak
            && access.width == m.scalar_type(access.tile).bits().next_power_of_two(),
        "it is not a weak store of whole bytes",
    )?;
    require(
        !tensor.extents.iter().any(|&extent| may_be_long(r, extent)),
        "an extent may be 2^31 or more; `assume bounded` can tell",
    )?;
    require(
        layout.copy_bits() == 0 && layout.lane_mask() & !buffer.stored() == 0 && buffer.span() != 0,
        "no warp holds a box of its own",
    )?;
    require(
        access.width << tensor.extents[dims[0]].zeros(&r.axes).min(8) >= 128,
        "rows may not end on a 16-byte boundary",
    )?;
    let map = TensorMap::new(r, store, buffer.stored(), &buffer).ok_or("it has no view")?;
    Ok(TmaStore { map, layout: *layout, buffer })
}
