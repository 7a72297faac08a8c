//! The ways in which blocks share out the tiles of a result.

use tegula_ir::OpKind::{Break, Continue, DivI, Loop, RemI, Return};
use tegula_ir::ScalarType::I32;
use tegula_ir::{AtomicMode, Comparison, Diagnostic, MemoryOrder, MemoryScope, Signedness, Value};

use crate::content::Content;
use crate::smith::{Made, Smith};

impl Smith<'_> {
    /// Has `body` run once for each point of a `rows` by `columns` space: a block to each, or a few persistent blocks.
    pub(crate) fn for_each_tile(
        &mut self,
        [rows, columns]: [usize; 2],
        body: impl FnOnce(&mut Self, [Value; 2]) -> Made<()>,
    ) -> Made<()> {
        let [x, y, _] = self.b.get_tile_block_id()?;
        let split = |smith: &mut Self, index| {
            Ok::<_, Diagnostic>([smith.by(DivI, index, columns)?, smith.by(RemI, index, columns)?])
        };
        match self.dice.below(7) {
            0 | 1 => {
                self.grid = [rows as u32, columns as u32, 1];
                body(self, [x, y])
            }
            2 | 3 => {
                let spare = self.dice.pick(&[0, 0, 0, 1]);
                self.grid = [(rows * columns + spare) as u32, 1, 1];
                if spare > 0 {
                    let count = self.maybe_known(rows * columns)?;
                    let is_spare =
                        self.b.cmpi(Comparison::GreaterThanOrEqual, x, count, Signedness::Signed)?;
                    self.leave_if(is_spare, Return, &[])?;
                }
                let at = split(self, x)?;
                body(self, at)
            }
            4 => self.by_tickets(rows * columns, |smith, index| {
                let at = split(smith, index)?;
                body(smith, at)
            }),
            _ => {
                self.grid = [1 + self.dice.below(3) as u32, 1, 1];
                let bounds = [x, self.maybe_known(rows * columns)?, self.b.get_num_tile_blocks()?[0]];
                let each = |smith: &mut Self, index, _: &[Value]| {
                    let at = split(smith, index)?;
                    body(smith, at).map(|()| Vec::new())
                };
                self.count(bounds, &[], each).map(drop)
            }
        }
    }

    /// Each block draws one number from a counter, or draws until none is left. Some accesses are ordered after that.
    fn by_tickets(&mut self, count: usize, body: impl FnOnce(&mut Self, Value) -> Made<()>) -> Made<()> {
        let (counter, one) = (self.buffer(I32, 1, Content::All(0), true)?, self.index(1)?);
        let draw = |smith: &mut Self| {
            let b = smith.b.with(MemoryOrder::AcqRel).with(MemoryScope::Device);
            let index = b.atomic_rmw(counter, AtomicMode::Add, one)?;
            smith.ticket = Some(smith.b.token_of(index)?).filter(|_| smith.dice.one_in(2));
            Ok::<_, Diagnostic>(index)
        };
        if self.dice.one_in(2) {
            self.grid = [count as u32, 1, 1];
            return draw(self).and_then(|index| body(self, index));
        }
        self.grid = [1 + self.dice.below(3) as u32, 1, 1];
        let count = self.maybe_known(count)?;
        let each = self.region(&[], Continue, |smith, _| {
            let index = draw(smith)?;
            let is_spare = smith.b.cmpi(Comparison::GreaterThanOrEqual, index, count, Signedness::Signed)?;
            smith.leave_if(is_spare, Break, &[])?;
            body(smith, index).map(|()| Vec::new())
        })?;
        self.nest(Loop, &[&[]], &[], &[each]).map(drop)
    }
}
