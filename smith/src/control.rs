//! Branches and loops around general statements.

use tegula_ir::OpKind::{self, *};
use tegula_ir::ScalarType::{I32, I64};
use tegula_ir::{Comparison, Signedness, Value};

use crate::smith::{Made, Smith};

const MAX_DEPTH: usize = 3;
const MAX_TRIPS: usize = 4;

/// Loops stop being made where a point would be reached more often than this.
const MAX_VISITS: usize = 64;

impl Smith<'_> {
    pub(crate) fn control_flow(&mut self) -> Made<()> {
        if self.depth == MAX_DEPTH {
            return Ok(());
        }
        let values: Vec<_> = (0..self.dice.below(3) + 1).map(|_| self.recent()).collect();
        let (may_loop, ops) = (self.visit.1 * MAX_TRIPS <= MAX_VISITS, &self.config.ops);
        let results = match self.dice.below(12) {
            4..=8 if may_loop && ops.contains(&For) => {
                let trips = self.trips()?;
                self.counted_loop(trips, &values, |smith, trip, carried| smith.trip(trip, carried, Continue))?
            }
            _ if !ops.contains(&If) => Vec::new(),
            9 | 10 if may_loop && ops.contains(&Loop) => {
                let (trips, returns) = (self.trips()?, self.depth == 0 && self.dice.one_in(4));
                self.open_loop(trips, &values, |smith, trip, carried| {
                    smith.trip(trip, carried, if returns { Return } else { Break })
                })?
            }
            11 if self.depth == 0 => {
                let condition = self.condition()?;
                self.leave_if(condition, Return, &[])?
            }
            _ => {
                let condition = self.condition()?;
                let then = self.region(&[], Yield, |smith, _| smith.body(&values))?;
                let otherwise = self.region(&[], Yield, |smith, _| smith.body(&values))?;
                self.nest(If, &[&[condition]], &values, &[then, otherwise])?
            }
        };
        self.pool.extend(results);
        Ok(())
    }

    /// Some statements, and then tiles of the types of `like`, often made from them.
    fn body(&mut self, like: &[Value]) -> Made<Vec<Value>> {
        let (first, length) = (self.pool.len(), self.dice.below(6));
        self.statements(length)?;
        let mut results = Vec::new();
        for &old in like {
            let new = self.tile(&self.shape(old), self.ty(old))?;
            let kind = if self.ty(old).is_float() { AddF } else { AddI };
            // Handing one carried value on to another tests the order of the copies.
            let twins: Vec<_> =
                like.iter().copied().filter(|&other| self.types(&[other]) == self.types(&[old])).collect();
            results.push(match self.dice.below(5) {
                0 | 1 => new,
                2 | 3 => self.op(kind, &[old, new], &[])?,
                _ => self.dice.pick(&twins),
            });
        }
        self.keep_results(first)?;
        Ok(results)
    }

    pub(crate) fn leave_if(&mut self, condition: Value, exit: OpKind, values: &[Value]) -> Made<Vec<Value>> {
        let then = self.region(&[], exit, |_, _| Ok(values.to_vec()))?;
        let otherwise = self.region(&[], Yield, |_, _| Ok(Vec::new()))?;
        self.nest(If, &[&[condition]], &[], &[then, otherwise])
    }

    fn trips(&mut self) -> Made {
        if self.dice.one_in(3) {
            return self.index_below(MAX_TRIPS + 1);
        }
        let trips = self.dice.pick(&[2, 1, 3, MAX_TRIPS, 0]);
        self.maybe_known(trips)
    }

    /// A loop of any form that makes `trips` trips. `body` gets the trip's number.
    pub(crate) fn repeat(
        &mut self,
        trips: Value,
        carried: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Made<Vec<Value>>,
    ) -> Made<Vec<Value>> {
        match self.dice.below(8) {
            6 => self.counted_loop(trips, carried, body),
            7 => self.open_loop(trips, carried, body),
            _ => {
                let bounds = [self.index(0)?, trips, self.index(1)?];
                self.count(bounds, carried, body)
            }
        }
    }

    /// A `for` with some start, step and width.
    fn counted_loop(
        &mut self,
        trips: Value,
        carried: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Made<Vec<Value>>,
    ) -> Made<Vec<Value>> {
        let stride = self.dice.pick(&[1, 1, 2, 3, 16]);
        // With the last start, a step past the upper bound comes close to wrapping.
        let start = self.dice.pick(&[0, 0, 1, -3, 32, i32::MAX - 7 * stride as i32]);
        let (lower, step) = (self.b.scalar(start)?, self.maybe_known(stride)?);
        // The last step may pass the upper bound.
        let (whole, short) = (self.shifted(lower, trips, stride)?, self.dice.below(stride));
        let mut bounds = [lower, if short > 0 { self.by(SubI, whole, short)? } else { whole }, step];
        if self.dice.one_in(6) {
            for bound in &mut bounds {
                *bound = self.b.exti(*bound, I64, Signedness::Signed)?;
            }
        }
        self.count(bounds, carried, |smith, counter, carried| {
            let counter = smith.convert(counter, I32)?;
            let travelled = smith.b.subi(counter, lower)?;
            let trip = smith.by(DivI, travelled, stride)?;
            body(smith, trip, carried)
        })
    }

    /// A `loop` that counts its own trips.
    fn open_loop(
        &mut self,
        trips: Value,
        carried: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Made<Vec<Value>>,
    ) -> Made<Vec<Value>> {
        let first = [&[self.index(0)?], carried].concat();
        let body = self.region(&self.types(&first), Continue, |smith, arguments| {
            let (trip, carried) = (arguments[0], &arguments[1..]);
            let done = smith.b.cmpi(Comparison::Equal, trip, trips, Signedness::Signed)?;
            smith.leave_if(done, Break, carried)?;
            let next = body(smith, trip, carried)?;
            Ok([vec![smith.by(AddI, trip, 1)?], next].concat())
        })?;
        self.nest(Loop, &[&first], carried, &[body])
    }

    /// One trip of a general loop, which `exit` may cut short.
    fn trip(&mut self, trip: Value, carried: &[Value], exit: OpKind) -> Made<Vec<Value>> {
        self.visit = (self.shifted(trip, self.visit.0, MAX_TRIPS)?, self.visit.1 * MAX_TRIPS);
        self.pool.push(trip);
        self.pool.extend(carried);
        if self.dice.one_in(4) {
            let (leaves, values) = (self.condition()?, self.body(carried)?);
            self.leave_if(leaves, exit, if exit == Return { &[] } else { &values })?;
        }
        self.body(carried)
    }
}
