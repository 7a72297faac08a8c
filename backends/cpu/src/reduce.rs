//! Reductions and scans.

use smallvec::SmallVec;
use tegula_ir::Op;

use crate::block::{Block, Outcome};
use crate::value::{Datum, Tile, TileWriter};

/// One scalar for each operand.
type Row = SmallVec<[Tile; 2]>;

/// The lines of a tile along the dimension of an op.
struct Lines {
    count: usize,
    length: usize,
    stride: usize,
}

impl Lines {
    fn index(&self, line: usize, position: usize) -> usize {
        (line / self.stride * self.length + position) * self.stride + line % self.stride
    }
}

impl Block<'_> {
    fn lines(&self, op: Op) -> Lines {
        let (source, dim) = (self.module.operands(op)[0], self.module.dim(op));
        let shape = self.module.shape(source);
        let (length, stride) = (shape[dim], shape[dim + 1..].iter().product());
        Lines { count: self.module.element_count(source) / length, length, stride }
    }

    fn row(&self, op: Op, index: usize) -> Row {
        self.module.operands(op).iter().map(|&operand| self.tile(operand).element(index)).collect()
    }

    fn combine(&mut self, op: Op, earlier: Row, later: Row) -> Outcome<Row> {
        let body = self.module.regions(op)[0];
        for (pair, (earlier, later)) in self.module.args(body).chunks(2).zip(earlier.into_iter().zip(later)) {
            self.set(pair[0], earlier.into());
            self.set(pair[1], later.into());
        }
        let scalar = |datum| match datum {
            Datum::Tile(tile) => tile,
            other => unreachable!("the verifier saw a scalar where there is {other:?}"),
        };
        Ok(self.run_region(body)?.values.into_iter().map(scalar).collect())
    }

    /// Combines by halves, which keeps the rounding error of a float sum as small as a GPU's.
    fn combine_range(&mut self, op: Op, first: usize, stride: usize, length: usize) -> Outcome<Row> {
        if length == 1 {
            return Ok(self.row(op, first));
        }
        let earlier = self.combine_range(op, first, stride, length / 2)?;
        let later = self.combine_range(op, first + length / 2 * stride, stride, length / 2)?;
        self.combine(op, earlier, later)
    }

    pub(crate) fn reduce(&mut self, op: Op) -> Outcome {
        let lines = self.lines(op);
        let mut results = Results::new(self, op);
        for line in 0..lines.count {
            results.set(line, &self.combine_range(op, lines.index(line, 0), lines.stride, lines.length)?);
        }
        results.give(self, op);
        Ok(())
    }

    pub(crate) fn scan(&mut self, op: Op) -> Outcome {
        let (lines, reverse) = (self.lines(op), self.module.reverse(op));
        let mut results = Results::new(self, op);
        for line in 0..lines.count {
            let mut total = None;
            for step in 0..lines.length {
                let index = lines.index(line, if reverse { lines.length - 1 - step } else { step });
                let mut row = self.row(op, index);
                if let Some(total) = total {
                    row = self.combine(op, total, row)?;
                }
                results.set(index, &row);
                total = Some(row);
            }
        }
        results.give(self, op);
        Ok(())
    }
}

struct Results(Vec<TileWriter>);

impl Results {
    fn new(block: &Block<'_>, op: Op) -> Results {
        let writer = |&result| TileWriter::new(block.module.element_count(result));
        Results(block.module.results(op).iter().map(writer).collect())
    }

    fn set(&mut self, index: usize, row: &Row) {
        for (result, scalar) in self.0.iter_mut().zip(row) {
            result.set(index, scalar.bits.get(0), scalar.taint.get(0));
        }
    }

    fn give(self, block: &mut Block<'_>, op: Op) {
        for (&value, result) in block.module.results(op).iter().zip(self.0) {
            block.set(value, result.finish().into());
        }
    }
}
