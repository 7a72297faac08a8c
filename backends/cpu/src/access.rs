//! Loads, stores and atomics, through pointers or views; and `alloca`.

use std::sync::atomic::Ordering::Relaxed;

use tegula_ir::limits::MAX_INTERPRETED_SCRATCH_BYTES;
use tegula_ir::{AtomicMode, MemoryOrder, MemoryScope, Op, OpKind, Reduction, Role, ScalarType, Value};

use crate::block::{Block, Outcome};
use crate::lanes::Lanes;
use crate::memory::Region;
use crate::races::{Access, Event, Strength};
use crate::shadow::SHADOW_PAGE;
use crate::value::{Datum, Tile, TileWriter};

/// Unused addresses after each `alloca`, so that an overrun hits nothing.
const ALLOCA_GAP: u64 = SHADOW_PAGE;

/// What each memory op costs beside its elements. It also bounds what the race checker remembers.
const STEPS_PER_ACCESS: u64 = 32;

/// What an element costs that is accessed by itself.
const STEPS_PER_ELEMENT: u64 = 2;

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

/// What holds some bytes that have been found in bounds.
#[derive(Clone, Copy)]
pub(crate) enum Holder<'m> {
    Global(&'m Region<'m>),
    Alloca(usize),
}

impl Holder<'_> {
    /// What it is, if it cannot be written.
    pub(crate) fn read_only(self) -> Option<&'static str> {
        match self {
            Holder::Global(region) => region.read_only(),
            Holder::Alloca(_) => None,
        }
    }
}

/// One execution of a memory op.
pub(crate) struct Transfer {
    pub op: Op,
    pub ty: ScalarType,
    /// A value that has the shape of the tile.
    pub shaped: Value,
    /// The tile that it writes, if any.
    pub stored: Option<Value>,
    /// Present when checking.
    pub access: Option<Access>,
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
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
        let module = self.module;
        let stored = module.optional(op, Role::Value);
        let shaped = stored.unwrap_or_else(|| module.results(op)[0]);
        let ty = module.scalar_type(shaped);
        let mut transfer = Transfer { op, ty, shaped, stored, access: self.begin_access(op)? };
        let loaded = match self.access_in_runs(&mut transfer)? {
            Some(loaded) => loaded,
            None => self.access_by_element(&mut transfer)?,
        };
        let token = Datum::Token(transfer.access.map(Access::finish).unwrap_or_default());
        for (&result, datum) in module.results(op).iter().rev().zip([token, loaded.into()]) {
            self.set(result, datum);
        }
        Ok(())
    }

    /// The general way, which also finds the element that is at fault. Gives the tile that was in memory.
    fn access_by_element(&mut self, transfer: &mut Transfer) -> Outcome<Tile> {
        let Transfer { op, ty, shaped, stored, .. } = *transfer;
        let (module, kind, mode) = (self.module, self.module.kind(op), self.module.atomic_mode(op));
        let targets = self.targets(op, ty)?;
        self.spend(op, targets.len() as u64 * STEPS_PER_ELEMENT)?;
        let mut loaded = TileWriter::over(&self.skipped_elements(op, ty), ty.bytes(), targets.len());
        let mut is_poll = module.memory_order(op) != MemoryOrder::Weak;
        for (index, target) in targets.into_iter().enumerate() {
            let Some(target) = target else { continue };
            let (holder, offset) = self.locate(transfer, index, target.address)?;
            self.note_write(transfer, holder);
            let touched_before = self.touch(transfer, target.address, 1, 1, |_| index)?;
            let word = self.read(holder, |bytes| little_endian(&bytes[offset..][..ty.bytes()]));
            let old =
                if ty == ScalarType::I1 { u64::from(word != 0) } else { word >> target.shift & ty.mask() };
            loaded.set(index, old, 0);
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
            is_poll &= new == old;
            self.write(holder, |bytes| {
                // Another block may have written the other half of the byte since it was read.
                let kept = if ty.bits() == 4 { bytes[offset] & (0xf0 >> target.shift) } else { 0 };
                let word = u64::from(kept) | new << target.shift;
                bytes[offset..][..ty.bytes()].copy_from_slice(&word.to_le_bytes()[..ty.bytes()]);
            });
        }
        self.polls += u64::from(is_poll);
        Ok(loaded.finish())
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
            let offsets = self.axes(op)?.iter().fold(vec![Some(0u64)], |outer, axis| {
                let along = |outer: Option<u64>| {
                    (0..axis.length).map(move |i| Some(outer?.wrapping_add(axis.offset(i)?)))
                };
                outer.into_iter().flat_map(along).collect()
            });
            return Ok(offsets.into_iter().map(|offset| offset.map(target)).collect());
        };
        let mask = self.module.mask(op);
        let target = |index| match mask {
            Some(mask) if self.defined(op, mask, index, "the mask")? == 0 => Ok(None),
            _ => Ok(Some(Target { address: self.defined(op, pointers, index, "the pointer")?, shift: 0 })),
        };
        (0..self.module.element_count(pointers)).map(target).collect()
    }

    /// What `op` gives for the elements that it does not access.
    pub(crate) fn skipped_elements(&self, op: Op, ty: ScalarType) -> Tile {
        let module = self.module;
        if let Some(given) = module.optional(op, Role::Padding).or(module.optional(op, Role::Expected)) {
            return self.tile(given).clone();
        }
        match module.optional(op, Role::View).and_then(|view| module.tiled_view(view)?.padding) {
            Some(padding) => Tile::splat(ty.float().map_or(0, |format| format.from_f64(padding.value()))),
            None => Tile { taint: Lanes::Same(self.undefined_by(op)), ..Tile::splat(0) },
        }
    }

    /// What holds `size` bytes at `address`, and at which offset.
    pub(crate) fn find(&self, address: u64, size: u64) -> Option<(Holder<'a>, usize)> {
        let within = |holder, start: u64, length: usize| {
            let offset = address.checked_sub(start)?;
            (offset.checked_add(size)? <= length as u64).then_some((holder, offset as usize))
        };
        let global = self.grid.memory.region_below(address);
        global.and_then(|region| within(Holder::Global(region), region.address, region.length)).or_else(
            || {
                let mut allocas = self.allocas.iter().enumerate();
                allocas.find_map(|(index, alloca)| {
                    within(Holder::Alloca(index), alloca.address, alloca.bytes.len())
                })
            },
        )
    }

    /// Checks one element's address.
    fn locate(&self, transfer: &Transfer, index: usize, address: u64) -> Outcome<(Holder<'a>, usize)> {
        let (size, place) = (transfer.ty.bytes() as u64, || self.grid.memory.describe(address));
        let problem = match self.find(address, size) {
            None => format!("out of bounds: {size} bytes {}", place()),
            Some(_) if address & (size - 1) != 0 => format!("misaligned: {size} bytes {}", place()),
            Some((holder, offset)) => match holder.read_only().filter(|_| transfer.stored.is_some()) {
                Some(what) => format!("writes to {what}"),
                None => return Ok((holder, offset)),
            },
        };
        Err(self.error_at(transfer.op, transfer.shaped, index, problem))
    }

    /// Must come before a write touches anything in `holder`.
    pub(crate) fn note_write(&mut self, transfer: &Transfer, holder: Holder<'_>) {
        if let (Some(races), Some(_), Holder::Global(region)) = (&mut self.races, transfer.stored, holder) {
            races.note_write(region.address);
        }
    }

    /// When checking, looks for races on `count` elements `step` apart, and says whether this op has touched any already.
    /// `index_of` places each of them in the tile.
    #[inline]
    pub(crate) fn touch(
        &mut self,
        transfer: &mut Transfer,
        address: u64,
        count: usize,
        step: usize,
        index_of: impl FnOnce(usize) -> usize,
    ) -> Outcome<bool> {
        let (Some(races), Some(access)) = (&mut self.races, &mut transfer.access) else { return Ok(false) };
        let touched = races.touch(access, address, transfer.ty.bytes(), count, step);
        touched.map_err(|(element, other)| self.race_error(transfer, index_of(element), &other))
    }

    #[cold]
    fn race_error(&self, transfer: &Transfer, index: usize, other: &Event) -> tegula_ir::Diagnostic {
        let [mine, theirs] =
            [transfer.stored.is_some(), other.writes].map(|writes| if writes { "write" } else { "read" });
        let [x, y, z] = other.block;
        let problem = if other.block == self.id {
            format!("no token orders this {mine} after an earlier {theirs} of the same address")
        } else {
            format!("this {mine} races with a {theirs} by block ({x}, {y}, {z})")
        };
        let note = self.module.error(other.op, format_args!("the other {theirs}"));
        self.error_at(transfer.op, transfer.shaped, index, problem).with_note(note)
    }

    pub(crate) fn read<T>(&self, holder: Holder<'_>, reader: impl FnOnce(&[u8]) -> T) -> T {
        match holder {
            Holder::Global(region) => region.read(reader),
            Holder::Alloca(index) => reader(&self.allocas[index].bytes),
        }
    }

    pub(crate) fn write(&mut self, holder: Holder<'_>, writer: impl FnOnce(&mut [u8])) {
        match holder {
            Holder::Global(region) => region.write(writer),
            Holder::Alloca(index) => writer(&mut self.allocas[index].bytes),
        }
    }
}
