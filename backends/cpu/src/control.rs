//! Branches and loops.

use smallvec::SmallVec;
use tegula_ir::{Op, OpKind, Role, Value};

use crate::block::{Block, Outcome};
use crate::value::{Datum, Tile};

/// A loop that has polled memory in this many iterations running is taken to wait for another block.
const PATIENCE: u64 = 16;

type Data = SmallVec<[Datum; 2]>;

/// A terminator on its way to the op that it leaves.
pub(crate) struct Exit {
    kind: OpKind,
    pub values: Data,
}

impl Block<'_> {
    fn data(&self, values: &[Value]) -> Data {
        values.iter().map(|&value| self.get(value).clone()).collect()
    }

    fn set_all(&mut self, values: &[Value], data: Data) {
        values.iter().zip(data).for_each(|(&value, datum)| self.set(value, datum));
    }

    pub(crate) fn exit(&self, op: Op) -> Exit {
        Exit { kind: self.module.kind(op), values: self.data(self.module.operands(op)) }
    }

    pub(crate) fn branch(&mut self, op: Op) -> Outcome<Option<Exit>> {
        let condition = self.defined(op, self.module.operands(op)[0], 0, "the condition")?;
        let exit = self.run_region(self.module.regions(op)[usize::from(condition == 0)])?;
        if exit.kind != OpKind::Yield {
            return Ok(Some(exit));
        }
        self.set_all(self.module.results(op), exit.values);
        Ok(None)
    }

    pub(crate) fn counted_loop(&mut self, op: Op) -> Outcome<Option<Exit>> {
        let module = self.module;
        let body = module.regions(op)[0];
        let (counter, carried) = (module.args(body)[0], &module.args(body)[1..]);
        let int = module.scalar_type(counter).int();
        let number = |role, name| {
            self.defined(op, module.operand(op, role), 0, name)
                .map(|bits| int.value(bits, !module.unsigned_cmp(op)))
        };
        let (mut at, upper) =
            (number(Role::Lower, "the lower bound")?, number(Role::Upper, "the upper bound")?);
        let step = number(Role::Step, "the step")?;
        if step <= 0 && at < upper {
            return Err(self.error(op, format_args!("the step is {step}, and must be positive")));
        }
        let mut values = self.data(module.group(op, Role::Values));
        while at < upper {
            self.set(counter, Tile::splat(int.wrap(at as u64)).into());
            self.set_all(carried, values);
            let exit = self.run_region(body)?;
            if exit.kind != OpKind::Continue {
                return Ok(Some(exit));
            }
            (values, at) = (exit.values, at + step);
        }
        self.set_all(module.results(op), values);
        Ok(None)
    }

    pub(crate) fn open_loop(&mut self, op: Op) -> Outcome<Option<Exit>> {
        let body = self.module.regions(op)[0];
        let mut values = self.data(self.module.operands(op));
        let (mut polls, mut idle) = (self.polls, 0);
        loop {
            idle = if std::mem::replace(&mut polls, self.polls) < polls { idle + 1 } else { 0 };
            if idle % PATIENCE == PATIENCE - 1 {
                self.let_others_run(op)?;
            }
            self.set_all(self.module.args(body), values);
            let exit = self.run_region(body)?;
            match exit.kind {
                OpKind::Continue => values = exit.values,
                OpKind::Break => {
                    self.set_all(self.module.results(op), exit.values);
                    return Ok(None);
                }
                _ => return Ok(Some(exit)),
            }
        }
    }
}
