//! Reductions and scans. Each round combines an element of every line at once.

use smallvec::SmallVec;
use tegula_ir::Op;

use crate::block::{Block, Outcome};
use crate::lanes::{Lanes, Packed};
use crate::strided::Dim;
use crate::value::{Datum, Tile, TileWriter};
use crate::vector::{Folds, Selection, Vectorised};

/// A tile for each operand, all of one size.
type Tiles = SmallVec<[Tile; 2]>;

/// A tile's extents before, along and after the dimension of an op.
#[derive(Clone, Copy)]
struct Lines {
    outer: usize,
    length: usize,
    inner: usize,
}

impl Lines {
    /// The copy that takes out one position of every line.
    fn slice(self) -> [Dim; 2] {
        let Lines { outer, length, inner } = self;
        [
            Dim { extent: outer, target_step: inner, source_step: length * inner },
            Dim { extent: inner, target_step: 1, source_step: 1 },
        ]
    }

    fn take(self, tiles: &Tiles, position: usize) -> Tiles {
        tiles.iter().map(|tile| tile.gather(position * self.inner, &self.slice())).collect()
    }
}

impl<'a> Block<'a> {
    fn lines(&self, op: Op) -> (Lines, Tiles) {
        let (operands, dim) = (self.module.operands(op), self.module.dim(op));
        let shape = self.module.shape(operands[0]);
        let (outer, inner) = (shape[..dim].iter().product(), shape[dim + 1..].iter().product());
        (
            Lines { outer, length: shape[dim], inner },
            operands.iter().map(|&value| self.tile(value).clone()).collect(),
        )
    }

    fn writers(&self, op: Op, count: usize) -> SmallVec<[TileWriter; 2]> {
        self.module.results(op).iter().map(|&result| TileWriter::new(self.width(result), count)).collect()
    }

    fn give(&mut self, op: Op, tiles: impl IntoIterator<Item = Tile>) {
        self.module.results(op).iter().zip(tiles).for_each(|(&result, tile)| self.set(result, tile.into()));
    }

    /// Runs the body on each of `count` pairs.
    fn combine(&mut self, op: Op, earlier: Tiles, later: Tiles, count: usize) -> Outcome<Tiles> {
        // An observer expects values to have their own shapes.
        if self.grid.prepared[op.index()].has_batchable_body && self.observer.is_none() {
            self.batch = count;
            let combined = self.run_body(op, earlier, later);
            self.batch = 1;
            return combined;
        }
        let mut results = self.writers(op, count);
        for index in 0..count {
            let element = |tiles: &Tiles| tiles.iter().map(|tile| tile.element(index)).collect();
            for (result, scalar) in
                results.iter_mut().zip(self.run_body(op, element(&earlier), element(&later))?)
            {
                result.set(index, scalar.bits.get(0), scalar.taint.get(0));
            }
        }
        Ok(results.into_iter().map(TileWriter::finish).collect())
    }

    fn run_body(&mut self, op: Op, earlier: Tiles, later: Tiles) -> Outcome<Tiles> {
        let body = self.module.regions(op)[0];
        for (pair, (earlier, later)) in self.module.args(body).chunks(2).zip(earlier.into_iter().zip(later)) {
            self.set(pair[0], earlier.into());
            self.set(pair[1], later.into());
        }
        let tile = |datum| match datum {
            Datum::Tile(tile) => tile,
            other => unreachable!("the verifier saw a scalar where there is {other:?}"),
        };
        Ok(self.run_region(body)?.values.into_iter().map(tile).collect())
    }

    /// Combines neighbours until one is left, which keeps the rounding error of a float sum as small as a GPU's.
    pub(crate) fn reduce(&mut self, op: Op) -> Outcome {
        let (lines @ Lines { outer, mut length, inner }, mut tiles) = self.lines(op);
        if let Some(reduced) = self.reduce_in_loops(op, lines, &tiles[0]) {
            self.give(op, [reduced]);
            return Ok(());
        }
        let is_plain = tiles.iter().all(Tile::is_defined) && self.observer.is_none();
        let selection = self.grid.prepared[op.index()].selection.as_ref().filter(|_| is_plain);
        while length > 1 {
            length /= 2;
            if let Some(selection) = selection {
                tiles = self.select_halves(op, selection, &tiles, outer * length * inner, inner);
                continue;
            }
            let pairs = Lines { outer: outer * length, length: 2, inner };
            tiles = self.combine(op, pairs.take(&tiles, 0), pairs.take(&tiles, 1), pairs.outer * inner)?;
        }
        self.give(op, tiles);
        Ok(())
    }

    /// One round of a reduction, which leaves `count` keys and tags.
    fn select_halves(
        &self,
        op: Op,
        selection: &Selection,
        tiles: &Tiles,
        count: usize,
        inner: usize,
    ) -> Tiles {
        let widths = [0, 1].map(|at| self.width(self.module.operands(op)[at]));
        let whole = [0, 1].map(|at| tiles[at].bits.packed(widths[at], 2 * count));
        let mut halves = widths.map(|width| Packed::unfilled(width, count));
        selection.halve(
            whole.each_ref().map(|tile| tile.bytes()),
            halves.each_mut().map(Packed::bytes_mut),
            inner,
        );
        halves.into_iter().map(|half| Tile::defined(half.into())).collect()
    }

    pub(crate) fn scan(&mut self, op: Op) -> Outcome {
        let ((lines, tiles), reverse) = (self.lines(op), self.module.reverse(op));
        if let Some(scanned) = self.scan_in_one_loop(op, lines, &tiles[0]) {
            self.give(op, [scanned]);
            return Ok(());
        }
        let count = lines.outer * lines.inner;
        let put_back = lines.slice().map(|dim| Dim {
            target_step: dim.source_step,
            source_step: dim.target_step,
            ..dim
        });
        let (mut results, mut totals) = (self.writers(op, count * lines.length), None);
        for step in 0..lines.length {
            let position = if reverse { lines.length - 1 - step } else { step };
            let mut slices = lines.take(&tiles, position);
            if let Some(totals) = totals {
                slices = self.combine(op, totals, slices, count)?;
            }
            for (result, slice) in results.iter_mut().zip(&slices) {
                result.scatter(slice, position * lines.inner, &put_back);
            }
            totals = Some(slices);
        }
        self.give(op, results.into_iter().map(TileWriter::finish));
        Ok(())
    }

    /// The loops of the body's one op, if that is all that there is to do to `tile`.
    fn only_op(&self, op: Op, tile: &Tile) -> Option<(&'a Vectorised, &'a Folds)> {
        let (module, body) = (self.module, self.module.regions(op)[0]);
        let (only, &[earlier, later]) = (module.ops(body).next()?, module.args(body)) else { return None };
        let vectorised = self.grid.prepared[only.index()].elementwise.as_ref()?.vectorised.as_ref()?;
        let is_whole_body = module.next_op(only) == Some(module.terminator(body))
            && module.operands(module.terminator(body)) == module.results(only)
            && [[earlier, later], [later, earlier]].iter().any(|pair| pair == module.operands(only));
        let is_plain = is_whole_body && tile.is_defined() && self.observer.is_none();
        Some((vectorised, vectorised.folds.as_ref().filter(|_| is_plain)?))
    }

    /// Reduces adjacent elements without running the body, which would take longer than the arithmetic.
    fn reduce_in_loops(&self, op: Op, lines: Lines, tile: &Tile) -> Option<Tile> {
        let (vectorised, Folds { halve, .. }) = self.only_op(op, tile).filter(|_| lines.inner == 1)?;
        if self.checking() && vectorised.doubt.is_some() {
            return None;
        }
        let (width, mut count) = (self.width(self.module.result(op)), lines.outer * lines.length);
        let mut elements = tile.bits.packed(width, count);
        while count > lines.outer {
            count /= 2;
            let mut halved = Packed::unfilled(width, count);
            halve.run([elements.bytes(); 3], halved.bytes_mut());
            elements = halved.into();
        }
        Some(Tile::defined(if count == 1 { Lanes::Same(elements.get(0)) } else { Lanes::Each(elements) }))
    }

    /// Likewise for a scan, unless a result may be undefined.
    fn scan_in_one_loop(&self, op: Op, Lines { outer, length, inner }: Lines, tile: &Tile) -> Option<Tile> {
        let (module, (vectorised, Folds { scan, .. })) = (self.module, self.only_op(op, tile)?);
        let (width, count, reverse) =
            (self.width(module.result(op)), outer * length * inner, module.reverse(op));
        let mut totals = tile.bits.to_packed(width, count);
        totals.bytes_mut().chunks_mut(length * inner * width).for_each(|lines| scan(lines, inner, reverse));
        if let Some(doubt) = vectorised.doubt.as_ref().filter(|_| self.checking()) {
            let (elements, mut doubts) =
                (tile.bits.packed(width, count), Packed::unfilled(1, (length - 1) * inner));
            let (before, after) = if reverse { (inner, 0) } else { (0, inner) };
            for start in (0..count).step_by(length * inner) {
                let elements = &elements.bytes()[(start + after) * width..];
                doubt.run(
                    [&totals.bytes()[(start + before) * width..], elements, elements],
                    doubts.bytes_mut(),
                );
                if doubts.any() {
                    return None;
                }
            }
        }
        Some(Tile::defined(totals.into()))
    }
}
