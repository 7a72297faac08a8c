//! Loads, stores and atomics, through pointers or views; and `alloca`.

use std::sync::atomic::Ordering::Relaxed;

use tegula_ir::limits::MAX_INTERPRETED_SCRATCH_BYTES;
use tegula_ir::{AtomicMode, MemoryOrder, MemoryScope, Op, OpKind, Reduction, Role, ScalarType, Value};

use crate::block::{Block, Outcome};
use crate::memory::{Cell, little_endian};
use crate::races::{Access, Event, SHADOW_PAGE, Strength};
use crate::value::{Datum, Lanes, Tile, TileWriter};

/// Unused addresses after each `alloca`, so that an overrun hits nothing.
const ALLOCA_GAP: u64 = SHADOW_PAGE;

/// What each memory op costs beside its elements. It also bounds what the race checker remembers.
const STEPS_PER_ACCESS: u64 = 32;

/// Scratch memory of the running block.
pub(crate) struct Alloca {
    address: u64,
    bytes: Vec<u8>,
}

/// Where one element lies.
#[derive(Clone, Copy)]
struct Target {
    address: u64,
    /// 4 for the upper half of a byte, and otherwise 0.
    shift: u32,
}

/// A target that has been found in bounds.
#[derive(Clone, Copy)]
enum Slot<'m> {
    Global(Cell<'m>),
    Alloca { index: usize, offset: usize },
}

/// One execution of a memory op.
struct Transfer {
    op: Op,
    ty: ScalarType,
    /// A value that has the shape of the tile.
    shaped: Value,
    writes: bool,
    /// Present when checking.
    access: Option<Access>,
}

#[deny(clippy::wildcard_enum_match_arm)]
fn combine_copies(reduction: Reduction, ty: ScalarType, old: u64, operand: u64) -> u64 {
    let mode = match reduction {
        Reduction::Min if let Some(format) = ty.float() => return format.min(old, operand, false),
        Reduction::Max if let Some(format) = ty.float() => return format.max(old, operand, false),
        Reduction::Add if ty.is_float() => AtomicMode::AddF,
        Reduction::Add => AtomicMode::Add,
        Reduction::Min => AtomicMode::Min,
        Reduction::Max => AtomicMode::Max,
        Reduction::And => AtomicMode::And,
        Reduction::Or => AtomicMode::Or,
        Reduction::Xor => AtomicMode::Xor,
        Reduction::UMin => AtomicMode::UMin,
        Reduction::UMax => AtomicMode::UMax,
        _ => tegula_ir::no_other_variant(),
    };
    mode.apply(ty, old, operand)
}

impl<'a> Block<'a> {
    pub(crate) fn alloca(&mut self, op: Op) -> Outcome<Tile> {
        let pointee =
            self.module.element(self.module.result(op)).pointee().expect("the verifier saw a pointer");
        let size = self.module.alloca_count(op).saturating_mul(pointee.bytes() as u64);
        let alignment = self.module.alignment(op).max(pointee.bytes() as u64);
        let held: usize = self.allocas.iter().map(|alloca| alloca.bytes.len()).sum();
        if size.max(alignment) > (MAX_INTERPRETED_SCRATCH_BYTES - held) as u64 {
            let problem = format_args!(
                "the interpreter holds at most {MAX_INTERPRETED_SCRATCH_BYTES} bytes of `alloca`"
            );
            return Err(self.error(op, problem));
        }
        self.spend(op, size / 8 + self.allocas.len() as u64)?;
        let address = self
            .grid
            .next_alloca
            .fetch_add(size + alignment + ALLOCA_GAP, Relaxed)
            .next_multiple_of(alignment);
        self.allocas.push(Alloca { address, bytes: vec![0; size as usize] });
        Ok(Tile::splat(address))
    }

    /// Frees all but the first `kept`.
    pub(crate) fn release_allocas(&mut self, kept: usize) {
        while self.allocas.len() > kept
            && let Some(Alloca { address, bytes }) = self.allocas.pop()
        {
            self.races.iter_mut().for_each(|races| races.forget(address..address + bytes.len() as u64));
        }
    }

    /// Runs any op that reads or writes memory. With one device, a multimem op has one copy to act on.
    pub(crate) fn access(&mut self, op: Op) -> Outcome {
        let (module, kind) = (self.module, self.module.kind(op));
        let stored = module.optional(op, Role::Value);
        let shaped = stored.unwrap_or_else(|| module.results(op)[0]);
        let (ty, mode) = (module.scalar_type(shaped), module.atomic_mode(op));
        let mut transfer =
            Transfer { op, ty, shaped, writes: stored.is_some(), access: self.begin_access(op)? };
        let targets = self.targets(op, ty)?;
        let skipped = self.skipped_elements(op, ty);
        let gives_tile = module.results(op).len() == 2;
        let mut loaded = TileWriter::new(if gives_tile { targets.len() } else { 0 });
        for (index, target) in targets.into_iter().enumerate() {
            let Some(target) = target else {
                if gives_tile {
                    loaded.set(index, skipped.bits.get(index), skipped.taint.get(index));
                }
                continue;
            };
            let (slot, touched_before) = self.locate(&mut transfer, index, target.address)?;
            let old = self.read(slot, ty, target.shift);
            if gives_tile {
                loaded.set(index, old, 0);
            }
            let Some(stored) = stored else { continue };
            let operand = self.defined(op, stored, index, "the value that reaches memory")?;
            let new = match kind {
                OpKind::AtomicCas => {
                    let expected =
                        self.defined(op, module.operand(op, Role::Expected), index, "the expected value")?;
                    if old == expected { operand } else { old }
                }
                OpKind::AtomicRmw | OpKind::AtomicRedView => mode.apply(ty, old, operand),
                OpKind::MultimemReduceView => combine_copies(module.reduction(op), ty, old, operand),
                _ if touched_before
                    && old != operand
                    && ty.bits() != 4
                    && module.memory_order(op) == MemoryOrder::Weak =>
                {
                    return Err(self.error_at(
                        op,
                        shaped,
                        index,
                        "two elements store different values to one address",
                    ));
                }
                _ => operand,
            };
            self.write(slot, ty, target.shift, new);
        }
        let token = Datum::Token(transfer.access.map(Access::finish).unwrap_or_default());
        for (&result, datum) in module.results(op).iter().rev().zip([token, loaded.finish().into()]) {
            self.set(result, datum);
        }
        Ok(())
    }

    fn begin_access(&mut self, op: Op) -> Outcome<Option<Access>> {
        self.spend(op, STEPS_PER_ACCESS)?;
        let before = self.past(op)?;
        let (module, block) = (self.module, self.id);
        Ok(self.races.as_mut().map(|races| {
            let (order, effects) = (module.memory_order(op), module.kind(op).effects());
            let strength = match (order, module.memory_scope(op)) {
                (MemoryOrder::Weak, _) => Strength::Weak,
                (_, Some(MemoryScope::TileBlock)) => Strength::Block,
                _ => Strength::Device,
            };
            let acquires = matches!(order, MemoryOrder::Acquire | MemoryOrder::AcqRel);
            let releases = matches!(order, MemoryOrder::Release | MemoryOrder::AcqRel);
            let (reads, writes) = (effects.reads(), effects.writes());
            races.begin(Event { op, block, reads, writes, strength, acquires, releases }, before)
        }))
    }

    /// `None` for an element that is masked off or outside the tensor.
    fn targets(&self, op: Op, ty: ScalarType) -> Outcome<Vec<Option<Target>>> {
        let Some(pointers) = self.module.optional(op, Role::Pointer) else {
            let base = self.view(op).base;
            let target = |offset: u64| match ty.bits() {
                4 => Target { address: base.wrapping_add(offset / 2), shift: offset as u32 % 2 * 4 },
                _ => Target { address: base.wrapping_add(offset.wrapping_mul(ty.bytes() as u64)), shift: 0 },
            };
            return Ok(self.tile_offsets(op)?.into_iter().map(|offset| offset.map(target)).collect());
        };
        let mask = self.module.mask(op);
        let target = |index| match mask {
            Some(mask) if self.defined(op, mask, index, "the mask")? == 0 => Ok(None),
            _ => Ok(Some(Target { address: self.defined(op, pointers, index, "the pointer")?, shift: 0 })),
        };
        (0..self.module.element_count(pointers)).map(target).collect()
    }

    /// What `op` gives for the elements that it does not access.
    fn skipped_elements(&self, op: Op, ty: ScalarType) -> Tile {
        let module = self.module;
        if let Some(given) = module.optional(op, Role::Padding).or(module.optional(op, Role::Expected)) {
            return self.tile(given).clone();
        }
        match module.optional(op, Role::View).and_then(|view| module.tiled_view(view)?.padding) {
            Some(padding) => Tile::splat(ty.float().map_or(0, |format| format.from_f64(padding.value()))),
            None => Tile { taint: Lanes::Same(self.undefined_by(op)), ..Tile::splat(0) },
        }
    }

    /// Checks one element's access. Also says, when checking, whether this op has touched the address already.
    #[inline]
    fn locate(&mut self, transfer: &mut Transfer, index: usize, address: u64) -> Outcome<(Slot<'a>, bool)> {
        let Transfer { op, ty, shaped, writes, .. } = *transfer;
        let size = ty.bytes();
        let in_alloca = |(index, alloca): (usize, &Alloca)| {
            let offset = usize::try_from(address.checked_sub(alloca.address)?).ok()?;
            (offset.checked_add(size)? <= alloca.bytes.len()).then_some(Slot::Alloca { index, offset })
        };
        let slot = self.grid.memory.cell(address, size, &mut self.buffer_hint).map(Slot::Global);
        let Some(slot) = slot.or_else(|| self.allocas.iter().enumerate().find_map(in_alloca)) else {
            let place = self.grid.memory.describe(address);
            return Err(self.error_at(
                op,
                shaped,
                index,
                format_args!("out of bounds: {size} bytes {place}"),
            ));
        };
        if address & (size as u64 - 1) != 0 {
            let place = self.grid.memory.describe(address);
            return Err(self.error_at(op, shaped, index, format_args!("misaligned: {size} bytes {place}")));
        }
        if writes && matches!(slot, Slot::Global(cell) if !cell.writable()) {
            return Err(self.error_at(op, shaped, index, "writes to a constant global"));
        }
        let (Some(races), Some(access)) = (&mut self.races, &mut transfer.access) else {
            return Ok((slot, false));
        };
        match races.touch(access, address, size) {
            Ok(touched_before) => Ok((slot, touched_before)),
            Err(other) => Err(self.race_error(transfer, index, &other)),
        }
    }

    #[cold]
    fn race_error(&self, transfer: &Transfer, index: usize, other: &Event) -> tegula_ir::Diagnostic {
        let [mine, theirs] =
            [transfer.writes, other.writes].map(|writes| if writes { "write" } else { "read" });
        let [x, y, z] = other.block;
        let problem = if other.block == self.id {
            format!("no token orders this {mine} after an earlier {theirs} of the same address")
        } else {
            format!("this {mine} races with a {theirs} by block ({x}, {y}, {z})")
        };
        let note = self.module.error(other.op, format_args!("the other {theirs}"));
        self.error_at(transfer.op, transfer.shaped, index, problem).with_note(note)
    }

    #[inline]
    fn read(&self, slot: Slot<'_>, ty: ScalarType, shift: u32) -> u64 {
        let bits = match slot {
            Slot::Global(cell) => cell.load(),
            Slot::Alloca { index, offset } => {
                little_endian(&self.allocas[index].bytes[offset..][..ty.bytes()])
            }
        };
        if ty == ScalarType::I1 { u64::from(bits != 0) } else { bits >> shift & ty.mask() }
    }

    #[inline]
    fn write(&mut self, slot: Slot<'_>, ty: ScalarType, shift: u32, bits: u64) {
        let (bits, mask) = (bits << shift, if ty == ScalarType::I1 { 0xff } else { ty.mask() << shift });
        match slot {
            Slot::Global(cell) => cell.store(bits, mask),
            Slot::Alloca { index, offset } => {
                let bytes = &mut self.allocas[index].bytes[offset..][..ty.bytes()];
                let word = little_endian(bytes) & !mask | bits;
                bytes.copy_from_slice(&word.to_le_bytes()[..ty.bytes()]);
            }
        }
    }
}
