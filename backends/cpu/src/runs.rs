//! Plain loads and stores, a run of evenly spaced elements at a time.
//!
//! Whatever is unusual or wrong is left to the access by element, so nothing is touched until that is ruled out.

use std::rc::Rc;

use bytemuck::cast_slice;
use tegula_ir::{MemoryOrder, OpKind, Role, ScalarType, Value};

use crate::access::{Holder, Transfer};
use crate::block::{Block, Outcome};
use crate::gather::Gather;
use crate::lanes::Packed;
use crate::strided::{BLOCK, Dim, copy_row, transpose};
use crate::value::{Tile, TileWriter};
use crate::view::Axis;

#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub address: u64,
    /// Of its first element, in the tile.
    pub index: u32,
    pub count: u32,
}

/// The elements that an op accesses.
pub(crate) struct Runs {
    pub list: Vec<Run>,
    /// The bytes of an element.
    pub width: usize,
    /// How many elements apart those of one run lie in the tile, and in memory.
    tile_step: usize,
    pub memory_step: usize,
}

/// What a load has read, in whichever form is smaller.
pub(crate) enum Reads {
    Runs(Runs),
    Gather(Gather),
}

impl Reads {
    /// Gives the bytes that it then holds.
    pub(crate) fn shrink(&mut self) -> usize {
        match self {
            Reads::Runs(runs) => {
                runs.list.shrink_to_fit();
                size_of_val(&runs.list[..])
            }
            Reads::Gather(gather) => size_of::<u32>() * gather.len(),
        }
    }

    pub(crate) fn into_runs(self) -> Runs {
        match self {
            Reads::Runs(runs) => runs,
            Reads::Gather(gather) => {
                Runs { list: gather.runs().collect(), width: gather.width, tile_step: 1, memory_step: 1 }
            }
        }
    }
}

impl Runs {
    /// Runs go along the dimension that is contiguous in memory, and otherwise the last that is not gathered.
    fn in_view(base: u64, axes: &[Axis], width: usize) -> Option<Runs> {
        let dense = axes.iter().enumerate().filter_map(|(dim, axis)| Some((dim, axis, axis.consecutive()?)));
        let (along, inner, count) = dense.max_by_key(|&(_, axis, count)| (count > 1, axis.stride == 1))?;
        let address = |from: u64, offset: u64| from.wrapping_add(offset.wrapping_mul(width as u64));
        let tile_step = |dim: usize| axes[dim + 1..].iter().map(|axis| axis.length).product::<usize>();
        let first = inner.offset(0).map(|offset| Run {
            address: address(base, offset),
            index: 0,
            count: count as u32,
        });
        let mut list = Vec::from_iter(first);
        for (dim, axis) in axes.iter().enumerate().filter(|&(dim, _)| dim != along) {
            let (outer, step) = (std::mem::take(&mut list), tile_step(dim));
            list.reserve(outer.len() * axis.length);
            for run in outer {
                list.extend((0..axis.length).filter_map(|i| {
                    let index = run.index + (i * step) as u32;
                    Some(Run { address: address(run.address, axis.offset(i)?), index, ..run })
                }));
            }
        }
        let memory_step = if count > 1 { u32::try_from(inner.stride).ok()? as usize } else { 1 };
        let mut runs = Runs { list, width, tile_step: tile_step(along), memory_step };
        if (runs.tile_step, memory_step) == (1, 1) {
            runs.list.dedup_by(|next, kept| {
                let follows = (next.address, next.index)
                    == (address(kept.address, kept.count.into()), kept.index + kept.count);
                kept.count += if follows { next.count } else { 0 };
                follows
            });
        }
        Some(runs)
    }

    fn through_pointers(pointers: &[u64], mask: &[u8], width: usize) -> Runs {
        let (mut list, mut index) = (Vec::with_capacity(pointers.len()), 0);
        while index < pointers.len() {
            let (address, start) = (pointers[index], index);
            index += 1;
            if mask[start] != 0 {
                let follows =
                    |i: usize| pointers[i] == pointers[i - 1].wrapping_add(width as u64) && mask[i] != 0;
                while index < pointers.len() && follows(index) {
                    index += 1;
                }
                list.push(Run { address, index: start as u32, count: (index - start) as u32 });
            }
        }
        Runs { list, width, tile_step: 1, memory_step: 1 }
    }

    /// The address after a run's last element.
    fn end(&self, run: &Run) -> u64 {
        run.address
            .saturating_add((u64::from(run.count - 1) * self.memory_step as u64 + 1) * self.width as u64)
    }

    /// The lowest address and the bytes from there to the end, if every address is aligned.
    fn span(&self) -> Option<(u64, u64)> {
        let widen = |(low, high, bits): (u64, u64, u64), run: &Run| {
            (low.min(run.address), high.max(self.end(run)), bits | run.address)
        };
        let (low, high, bits) = self.list.iter().fold((u64::MAX, 0, 0), widen);
        (bits % self.width as u64 == 0).then_some((low, high.checked_sub(low)?))
    }

    fn may_overlap(&self) -> bool {
        let mut sorted = self.list.clone();
        sorted.sort_unstable_by_key(|run| run.address);
        self.memory_step == 0 || sorted.array_windows().any(|[run, next]| self.end(run) > next.address)
    }

    fn indices(&self) -> impl Iterator<Item = usize> {
        self.list
            .iter()
            .flat_map(|run| (0..run.count as usize).map(|i| run.index as usize + i * self.tile_step))
    }

    /// Copies between a tile and the memory that starts at the address `low`.
    fn copy(&self, target: &mut [u8], source: &[u8], low: u64, is_store: bool) {
        match self.width {
            1 => self.copy_as::<1>(target, source, low, is_store),
            2 => self.copy_as::<2>(target, source, low, is_store),
            4 => self.copy_as::<4>(target, source, low, is_store),
            _ => self.copy_as::<8>(target, source, low, is_store),
        }
    }

    fn copy_as<const WIDTH: usize>(&self, target: &mut [u8], source: &[u8], low: u64, is_store: bool) {
        let (target, source) = (target.as_chunks_mut::<WIDTH>().0, source.as_chunks::<WIDTH>().0);
        let directed = |tile, memory| if is_store { (memory, tile) } else { (tile, memory) };
        let (target_step, source_step) = directed(self.tile_step, self.memory_step);
        let in_memory = |run: &Run| (run.address - low) as usize / WIDTH;
        for runs in self.list.chunks(BLOCK) {
            let (first, count) = (runs[0].index as usize, runs[0].count as usize);
            let are_columns = self.tile_step > 1
                && self.memory_step == 1
                && runs.len() == BLOCK
                && (0..)
                    .zip(runs)
                    .all(|(at, run)| (run.index, run.count) == (runs[0].index + at, runs[0].count));
            // One column at a time would use one element of each of the tile's cache lines.
            let done = if are_columns { count - count % BLOCK } else { 0 };
            for start in (0..done).step_by(BLOCK) {
                let rows = std::array::from_fn(|row| first + (start + row) * self.tile_step);
                let columns = std::array::from_fn(|column| in_memory(&runs[column]) + start);
                let (to, from) = if is_store { (columns, rows) } else { (rows, columns) };
                transpose(target, to, source, from);
            }
            for run in runs.iter().filter(|run| run.count as usize > done) {
                let (to, from) = directed(run.index as usize + done * self.tile_step, in_memory(run) + done);
                let extent = run.count as usize - done;
                copy_row(&mut target[to..], &source[from..], Dim { extent, target_step, source_step });
            }
        }
    }
}

impl Block<'_> {
    /// Gives what a load loads; or `None`, having done nothing, if the op must go element by element.
    pub(crate) fn access_in_runs(&mut self, transfer: &mut Transfer) -> Outcome<Option<Tile>> {
        if let Some(loaded) = self.gather(transfer) {
            return Ok(Some(loaded));
        }
        let Some(runs) = self.runs(transfer)? else { return Ok(None) };
        let Some((low, size)) = runs.span() else { return Ok(None) };
        let Some((holder, offset)) = self.find(low, size) else { return Ok(None) };
        if let Some(stored) = transfer.stored
            && (holder.read_only().is_some() || self.checking() && !self.is_plain_store(stored, &runs))
        {
            return Ok(None);
        }
        self.note_write(transfer, holder);
        let is_deferred = self.may_defer_reads(holder);
        if self.checking() && !is_deferred {
            self.touch_runs(transfer, &runs)?;
        }
        let Transfer { op, ty, shaped, stored, .. } = *transfer;
        let count = self.module.element_count(shaped);
        if let Some(stored) = stored {
            let tile = self.tile(stored).bits.packed(runs.width, count);
            self.write(holder, |memory| runs.copy(&mut memory[offset..], tile.bytes(), low, true));
            return Ok(Some(Tile::splat(0)));
        }
        let mut loaded = match runs.list.iter().map(|run| run.count as usize).sum::<usize>() == count {
            true => TileWriter::new(runs.width, count),
            false => TileWriter::over(&self.skipped_elements(op, ty), runs.width, count),
        };
        self.read(holder, |memory| runs.copy(loaded.bits.bytes_mut(), &memory[offset..], low, false));
        if ty == ScalarType::I1 {
            loaded.bits.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        if let Some(taints) = &mut loaded.taint {
            runs.indices().for_each(|index| taints.set(index, 0));
        }
        if is_deferred {
            self.defer_read(transfer, holder, Reads::Runs(runs));
        }
        Ok(Some(loaded.finish()))
    }

    /// Likewise for a load of scattered elements, which no checker has to follow one by one.
    fn gather(&mut self, transfer: &Transfer) -> Option<Tile> {
        let (module, &Transfer { op, ty, shaped, .. }) = (self.module, transfer);
        if module.kind(op) != OpKind::LoadPtr || module.memory_order(op) != MemoryOrder::Weak || ty.bits() < 8
        {
            return None;
        }
        let (pointers, mask) = self.pointers_and_mask(transfer)?;
        let gather = Gather::new(pointers.bytes(), mask.bytes(), ty.bytes())?;
        let (holder, offset) = self.find(gather.low, gather.size)?;
        if self.checking() && !self.may_defer_reads(holder) {
            return None;
        }
        let count = module.element_count(shaped);
        let mut loaded = match mask.bytes().contains(&0) {
            true => TileWriter::over(&self.skipped_elements(op, ty), ty.bytes(), count),
            false => TileWriter::new(ty.bytes(), count),
        };
        self.read(holder, |memory| gather.copy(loaded.bits.bytes_mut(), &memory[offset..]));
        if let Some(taints) = &mut loaded.taint {
            gather.runs().for_each(|run| taints.set(run.index as usize, 0));
        }
        self.defer_read(transfer, holder, Reads::Gather(gather));
        Some(loaded.finish())
    }

    fn may_defer_reads(&self, holder: Holder<'_>) -> bool {
        matches!((&self.races, holder), (Some(races), Holder::Global(region)) if races.may_defer_reads(region.address))
    }

    fn defer_read(&mut self, transfer: &Transfer, holder: Holder<'_>, reads: Reads) {
        if let (Some(races), Some(access), Holder::Global(region)) =
            (&mut self.races, &transfer.access, holder)
        {
            races.defer_read(region.address, access, reads);
        }
    }

    /// If all of both are defined.
    fn pointers_and_mask(&self, &Transfer { op, shaped, .. }: &Transfer) -> Option<(Rc<Packed>, Rc<Packed>)> {
        let (module, count, all) = (self.module, self.module.element_count(shaped), Tile::splat(1));
        let pointers = self.tile(module.operand(op, Role::Pointer));
        let mask = module.mask(op).map_or(&all, |mask| self.tile(mask));
        (pointers.is_defined() && mask.is_defined())
            .then(|| (pointers.bits.packed(8, count), mask.bits.packed(1, count)))
    }

    fn runs(&self, transfer: &Transfer) -> Outcome<Option<Runs>> {
        let (module, &Transfer { op, ty, .. }) = (self.module, transfer);
        if module.memory_order(op) != MemoryOrder::Weak || ty.bits() == 4 {
            return Ok(None);
        }
        Ok(match module.kind(op) {
            OpKind::LoadView | OpKind::StoreView => {
                Runs::in_view(self.view(op).base, &self.axes(op)?, ty.bytes())
            }
            OpKind::LoadPtr | OpKind::StorePtr => self.pointers_and_mask(transfer).map(|(pointers, mask)| {
                Runs::through_pointers(cast_slice(pointers.bytes()), mask.bytes(), ty.bytes())
            }),
            _ => None,
        })
    }

    /// Whether every element that is stored is defined, and has an address of its own.
    fn is_plain_store(&self, stored: Value, runs: &Runs) -> bool {
        let tile = self.tile(stored);
        (tile.is_defined() || runs.indices().all(|index| tile.taint.get(index) == 0)) && !runs.may_overlap()
    }

    fn touch_runs(&mut self, transfer: &mut Transfer, runs: &Runs) -> Outcome {
        for run in &runs.list {
            let index_of = |element: usize| run.index as usize + element * runs.tile_step;
            self.touch(transfer, run.address, run.count as usize, runs.memory_step, index_of)?;
        }
        Ok(())
    }
}
