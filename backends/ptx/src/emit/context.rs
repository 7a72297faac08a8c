//! What the emitter of any op works with: the partition's threads and barrier, and where each of its tiles is.

use rustc_hash::{FxHashMap, FxHashSet};
use tegula_ir::{Module, Op, Value};
use tegula_passes::layout::Layout;

use super::barriers::Barriers;
use super::short_maps::ShortLoad;
use super::threads::Threads;
use super::{Result, Tile, conversions, tiles};
use crate::plan::{Partition, Plan};
use crate::scalar;
use crate::thread::{Builder, Class, Operand};

pub(super) struct Context<'a> {
    pub m: &'a Module,
    pub plan: &'a Plan<'a>,
    pub partition: &'a Partition,
    pub b: &'a mut Builder,
    pub threads: Threads,
    pub barriers: Barriers,
    /// Whether threads write to global memory themselves, not only by TMA.
    pub has_plain_writes: bool,
    /// The address of the block's slot in the pool.
    pub global_scratch: Operand,
    /// False inside the body of a reduction or scan, where each thread has its own values.
    pub is_uniform: bool,
    /// The loads that may use their short maps, from when their loop opens.
    pub short_loads: FxHashMap<Op, ShortLoad>,
    pub values: Values,
}

#[derive(Clone)]
enum Registers {
    Elements(Tile),
    /// As [`Context::new_variables`] makes them.
    Variables(Tile),
}

#[derive(Default)]
pub(super) struct Values {
    defined: FxHashMap<Value, Registers>,
    /// Rematerialised and converted tiles that are at hand in the open scopes.
    known: FxHashMap<(Value, Layout), Tile>,
    learnt: Vec<(Value, Layout)>,
}

impl Context<'_> {
    /// Runs `emit`, and forgets what it worked out: that is only valid inside the region that it emits.
    pub fn scoped<T>(&mut self, emit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mark = self.values.learnt.len();
        let result = emit(self);
        let Values { known, learnt, .. } = &mut self.values;
        learnt.drain(mark..).for_each(|key| drop(known.remove(&key)));
        result
    }

    /// The same, for an `emit` that gives `values` other elements for the time being.
    pub fn shadowing(&mut self, values: FxHashSet<Value>, emit: impl FnOnce(&mut Self) -> Result) -> Result {
        let Values { defined, known, .. } = &mut self.values;
        let defined: Vec<_> = values.iter().filter_map(|value| defined.remove_entry(value)).collect();
        let known: Vec<_> = known.extract_if(|(value, _), _| values.contains(value)).collect();
        let result = self.scoped(emit);
        self.values.defined.extend(defined);
        self.values.known.extend(known);
        result
    }

    /// Gives the instructions that follow the source position of `op`.
    pub fn locate(&mut self, op: Op) {
        match self.m.source_position(op) {
            Some(position) => self.b.set_location(&position.file, position.line, position.column),
            None => self.b.clear_location(),
        }
    }

    /// Of a tile that is in registers.
    pub fn layout(&self, value: Value) -> Layout {
        self.partition.layouts.tiles[&value]
    }

    /// The elements of `value` that this thread holds in `layout`.
    pub fn get(&mut self, value: Value, layout: &Layout) -> Result<Tile> {
        if let Some(tile) = self.values.known.get(&(value, *layout)) {
            return Ok(tile.clone());
        }
        let tile = match self.m.def_op(value).filter(|_| self.partition.placement.is_rematerialised(value)) {
            Some(op) => tiles::evaluate(self, op, layout)?,
            None => {
                let (own, elements) = (self.layout(value), self.elements(value));
                if own == *layout {
                    return Ok(elements);
                }
                conversions::convert(self, self.m.scalar_type(value), &elements, &own, layout)
            }
        };
        self.values.known.insert((value, *layout), tile.clone());
        self.values.learnt.push((value, *layout));
        Ok(tile)
    }

    fn elements(&mut self, value: Value) -> Tile {
        match self.values.defined[&value].clone() {
            Registers::Variables(words) if self.is_packed(value, &self.layout(value)) => {
                scalar::unpack(self.b, self.m.element(value), &words).into()
            }
            Registers::Variables(elements) | Registers::Elements(elements) => elements,
        }
    }

    /// The one element of a tile, which every thread holds.
    pub fn scalar(&mut self, value: Value) -> Operand {
        self.elements(value)[0]
    }

    /// Gives `value` its elements, which are in `layout`.
    pub fn define(&mut self, value: Value, layout: &Layout, elements: Tile) {
        if self.partition.placement.in_registers(value) {
            let elements =
                conversions::convert(self, self.m.scalar_type(value), &elements, layout, &self.layout(value));
            self.values.defined.insert(value, Registers::Elements(elements));
        }
    }

    pub fn define_scalar(&mut self, value: Value, element: Operand) {
        self.values.defined.insert(value, Registers::Elements([element].into()));
    }

    pub fn define_scalars(&mut self, op: Op, elements: &[Operand]) {
        self.m
            .results(op)
            .iter()
            .zip(elements)
            .for_each(|(&value, &element)| self.define_scalar(value, element));
    }

    /// Gives `value` the `variables` that hold it in `layout`.
    pub fn define_variables(&mut self, value: Value, layout: &Layout, variables: Tile) {
        if self.partition.layouts.tiles.get(&value) == Some(layout) {
            self.values.defined.insert(value, Registers::Variables(variables));
        } else if self.is_packed(value, layout) {
            let elements = scalar::unpack(self.b, self.m.element(value), &variables).into();
            self.define(value, layout, elements);
        } else {
            self.define(value, layout, variables);
        }
    }

    /// Narrow elements share 32-bit variables, as they share registers.
    fn is_packed(&self, value: Value, layout: &Layout) -> bool {
        let bits = self.m.scalar_type(value).bits() as usize;
        (4..32).contains(&bits) && bits * layout.per_thread() >= 32
    }

    /// Variables that can hold `value` in `layout`.
    pub fn new_variables(&mut self, value: Value, layout: &Layout) -> Tile {
        let (class, count) = match self.is_packed(value, layout) {
            true => (Class::B32, layout.per_thread() * self.m.scalar_type(value).bits() as usize / 32),
            false => (scalar::class_of(self.m.element(value)), layout.per_thread()),
        };
        (0..count).map(|_| self.b.var(class)).collect()
    }

    /// The variables that hold `value`, if it is kept in any and in `layout`. An MMA may still be writing them.
    pub fn variables(&self, value: Value, layout: &Layout) -> Option<Tile> {
        match self.values.defined.get(&value) {
            Some(Registers::Variables(variables)) if self.layout(value) == *layout => Some(variables.clone()),
            _ => None,
        }
    }

    /// What to assign to variables from [`Self::new_variables`] for them to hold `value`.
    pub fn contents(&mut self, value: Value, layout: &Layout) -> Result<Tile> {
        let elements = self.get(value, layout)?;
        Ok(self.packed(value, layout, elements))
    }

    /// The same, from its `elements`.
    pub fn packed(&mut self, value: Value, layout: &Layout, elements: Tile) -> Tile {
        match self.is_packed(value, layout) {
            true => scalar::pack(self.b, self.m.element(value), &elements).into(),
            false => elements,
        }
    }
}
