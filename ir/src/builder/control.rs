//! Builder methods for ops with regions, and for terminators.

use super::{Builder, Extras, Result};
use crate::{Attr, Diagnostic, Number, Op, OpKind, Region, Type, Value};

/// The values that a loop carries or a branch gives: `[Value; N]`, or `Vec<Value>` when N is not static.
pub trait ValueList: AsRef<[Value]> {
    /// The list of these values.
    ///
    /// # Panics
    /// If the list has a fixed length, and `values` another.
    fn from_slice(values: &[Value]) -> Self;
}

impl<const N: usize> ValueList for [Value; N] {
    fn from_slice(values: &[Value]) -> Self {
        std::array::from_fn(|position| values[position])
    }
}

impl ValueList for Vec<Value> {
    fn from_slice(values: &[Value]) -> Self {
        values.to_vec()
    }
}

/// Ops with regions. A closure builds each region and returns the values that the region ends with. If it has
/// ended the region itself, with [`break_`](Self::break_) for one, those are ignored. The `try_` forms take closures
/// with any error type that a [`Diagnostic`] converts to.
impl Builder {
    /// Counts from `lower` up to but not including `upper`. `body` gets the counter and the carried values and
    /// gives the next ones; the loop gives the last.
    ///
    /// ```
    /// # use tegula_ir::{Builder, ScalarType::I32};
    /// # Builder::new().kernel("sum", [I32.into()], |b, [n]| {
    /// let (zero, one) = (b.scalar(0)?, b.scalar(1)?);
    /// let [total] = b.for_loop(zero, n, one, [zero], |b, i, [total]| Ok([b.addi(total, i)?]))?;
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn for_loop<L: ValueList>(
        &mut self,
        lower: Value,
        upper: Value,
        step: Value,
        inits: L,
        body: impl FnOnce(&mut Self, Value, L) -> Result<L>,
    ) -> Result<L> {
        self.try_for_loop(lower, upper, step, inits, body)
    }

    /// [`for_loop`](Self::for_loop), for closures with an error type of your own.
    #[track_caller]
    pub fn try_for_loop<L: ValueList, E: From<Diagnostic>>(
        &mut self,
        lower: Value,
        upper: Value,
        step: Value,
        inits: L,
        body: impl FnOnce(&mut Self, Value, L) -> Result<L, E>,
    ) -> Result<L, E> {
        let inits = inits.as_ref();
        let is_open = [lower, upper, step].iter().any(|&bound| self.carried_type(bound) == Type::OPEN);
        let counter = if is_open { Type::OPEN } else { self.carried_type(lower) };
        let types: Vec<_> =
            [counter].into_iter().chain(inits.iter().map(|&init| self.carried_type(init))).collect();
        let body =
            self.region(&types, OpKind::Continue, |b, args| body(b, args[0], L::from_slice(&args[1..])))?;
        let groups = [&[lower], &[upper], &[step], inits];
        Ok(self.with_regions(OpKind::For, &groups, &types[1..], &[body])?)
    }

    /// Repeats `body`, which gets the carried values and gives the next ones, until a [`break_`](Self::break_).
    /// Gives the values of that break.
    #[track_caller]
    pub fn loop_<L: ValueList>(
        &mut self,
        inits: L,
        body: impl FnOnce(&mut Self, L) -> Result<L>,
    ) -> Result<Vec<Value>> {
        self.try_loop(inits, body)
    }

    /// [`loop_`](Self::loop_), for closures with an error type of your own.
    #[track_caller]
    pub fn try_loop<L: ValueList, E: From<Diagnostic>>(
        &mut self,
        inits: L,
        body: impl FnOnce(&mut Self, L) -> Result<L, E>,
    ) -> Result<Vec<Value>, E> {
        let types: Vec<_> = inits.as_ref().iter().map(|&init| self.carried_type(init)).collect();
        let body = self.region(&types, OpKind::Continue, |b, args| body(b, L::from_slice(args)))?;
        let results = self.exit_types(self.module.exits(body), OpKind::Break).unwrap_or_default();
        Ok(self.with_regions(OpKind::Loop, &[inits.as_ref()], &results, &[body])?)
    }

    /// Runs `then` if the scalar `condition` holds.
    #[track_caller]
    pub fn if_then(&mut self, condition: Value, then: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.try_if_then(condition, then)
    }

    /// [`if_then`](Self::if_then), for closures with an error type of your own.
    #[track_caller]
    pub fn try_if_then<E: From<Diagnostic>>(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let then = self.region(&[], OpKind::Yield, |b, _| then(b).map(|()| []))?;
        let otherwise = self.module.new_omitted_else();
        self.with_regions::<[Value; 0]>(OpKind::If, &[&[condition]], &[], &[then, otherwise])?;
        Ok(())
    }

    /// Gives what `then` gives if the scalar `condition` holds, else what `otherwise` gives.
    #[track_caller]
    pub fn if_else<L: ValueList>(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<L>,
        otherwise: impl FnOnce(&mut Self) -> Result<L>,
    ) -> Result<L> {
        self.try_if_else(condition, then, otherwise)
    }

    /// [`if_else`](Self::if_else), for closures with an error type of your own.
    #[track_caller]
    pub fn try_if_else<L: ValueList, E: From<Diagnostic>>(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Result<L, E>,
        otherwise: impl FnOnce(&mut Self) -> Result<L, E>,
    ) -> Result<L, E> {
        let mut ignored = Vec::new();
        let then = self.region(&[], OpKind::Yield, |b, _| {
            then(b).inspect(|values| {
                ignored = values.as_ref().iter().map(|&value| b.carried_type(value)).collect()
            })
        })?;
        let otherwise = self
            .region(&[], OpKind::Yield, |b, _| otherwise(b))
            .inspect_err(|_| self.module.clear_region(then))?;
        let ends = [then, otherwise].map(|region| self.module.terminator(region));
        let results = self.exit_types(ends, OpKind::Yield).unwrap_or(ignored);
        Ok(self.with_regions(OpKind::If, &[&[condition]], &results, &[then, otherwise])?)
    }

    /// Combines the elements of `tile` along `dim`, which goes. `combine` takes two scalars; it must be
    /// associative and commutative, with `identity` as its identity.
    ///
    /// ```
    /// # use tegula_ir::Builder;
    /// # Builder::new().kernel("rows", [], |b, []| {
    /// let tile = b.splat(&[8, 64], 1.0f32)?;
    /// let row_sums = b.reduce(tile, 1, 0.0f32, |b, x, y| b.addf(x, y))?;
    /// assert_eq!(b.module().shape(row_sums), [8]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn reduce(
        &mut self,
        tile: Value,
        dim: usize,
        identity: impl Into<Number>,
        combine: impl FnOnce(&mut Self, Value, Value) -> Result<Value>,
    ) -> Result<Value> {
        self.reduce_many([tile], dim, &[identity.into()], |b, [x], [y]| Ok([combine(b, x, y)?]))
            .map(|[all]| all)
    }

    /// The inclusive prefix combination of `tile` along `dim`; backwards with [`Attr::Reverse`]. `combine` takes
    /// the running value and an element, and must be associative.
    #[track_caller]
    pub fn scan(
        &mut self,
        tile: Value,
        dim: usize,
        identity: impl Into<Number>,
        combine: impl FnOnce(&mut Self, Value, Value) -> Result<Value>,
    ) -> Result<Value> {
        self.scan_many([tile], dim, &[identity.into()], |b, [x], [y]| Ok([combine(b, x, y)?]))
            .map(|[all]| all)
    }

    /// [`reduce`](Self::reduce) over several tiles of one shape at once, as for an argmax.
    #[track_caller]
    pub fn reduce_many<L: ValueList>(
        &mut self,
        tiles: L,
        dim: usize,
        identities: &[Number],
        combine: impl FnOnce(&mut Self, L, L) -> Result<L>,
    ) -> Result<L> {
        self.try_reduce_many(tiles, dim, identities, combine)
    }

    /// [`reduce_many`](Self::reduce_many), for closures with an error type of your own.
    #[track_caller]
    pub fn try_reduce_many<L: ValueList, E: From<Diagnostic>>(
        &mut self,
        tiles: L,
        dim: usize,
        identities: &[Number],
        combine: impl FnOnce(&mut Self, L, L) -> Result<L, E>,
    ) -> Result<L, E> {
        self.combination(OpKind::Reduce, tiles.as_ref(), dim, identities, combine)
    }

    /// [`scan`](Self::scan) over several tiles of one shape at once.
    #[track_caller]
    pub fn scan_many<L: ValueList>(
        &mut self,
        tiles: L,
        dim: usize,
        identities: &[Number],
        combine: impl FnOnce(&mut Self, L, L) -> Result<L>,
    ) -> Result<L> {
        self.try_scan_many(tiles, dim, identities, combine)
    }

    /// [`scan_many`](Self::scan_many), for closures with an error type of your own.
    #[track_caller]
    pub fn try_scan_many<L: ValueList, E: From<Diagnostic>>(
        &mut self,
        tiles: L,
        dim: usize,
        identities: &[Number],
        combine: impl FnOnce(&mut Self, L, L) -> Result<L, E>,
    ) -> Result<L, E> {
        self.combination(OpKind::Scan, tiles.as_ref(), dim, identities, combine)
    }

    #[track_caller]
    fn combination<L: ValueList, E: From<Diagnostic>>(
        &mut self,
        kind: OpKind,
        tiles: &[Value],
        dim: usize,
        identities: &[Number],
        combine: impl FnOnce(&mut Self, L, L) -> Result<L, E>,
    ) -> Result<L, E> {
        let mut types = Vec::new();
        for &tile in tiles {
            let element = self.is_in_scope(tile).then(|| self.module.type_of(tile).element()).flatten();
            types.extend([element.map_or(Type::OPEN, |element| self.module.tile_type(&[], element)); 2]);
        }
        let body = self.region(&types, OpKind::Yield, |b, args| {
            let (lhs, rhs): (Vec<_>, Vec<_>) = args.chunks(2).map(|pair| (pair[0], pair[1])).unzip();
            combine(b, L::from_slice(&lhs), L::from_slice(&rhs))
        })?;
        let attrs = [Attr::Dim(dim), Attr::Identities(identities.into())];
        let op = self.emit(kind, &[tiles], &attrs, &[body], |typing| typing.results(kind));
        Ok(self.results_or_clear(op, &[body])?)
    }

    /// The type that a region argument or result gets from `value`.
    fn carried_type(&self, value: Value) -> Type {
        match (value.index() < self.module.value_count()).then(|| self.module.ty(value)) {
            Some(Type::TOKEN) => Type::TOKEN,
            Some(ty) if !self.defers_types && !self.module.is_open(value) => ty,
            _ => Type::OPEN,
        }
    }

    /// The result types that the exits of this kind give, if there are any. One open operand opens a result.
    fn exit_types(&self, exits: impl IntoIterator<Item = Op>, kind: OpKind) -> Option<Vec<Type>> {
        let m = &self.module;
        let types = |exit| m.operands(exit).iter().map(|&value| self.carried_type(value)).collect::<Vec<_>>();
        exits.into_iter().filter(|&exit| m.kind(exit) == kind).map(types).reduce(|mut first, other| {
            first
                .iter_mut()
                .zip(other)
                .filter(|(_, other)| *other == Type::OPEN)
                .for_each(|(ty, open)| *ty = open);
            first
        })
    }

    /// Builds a region with `body`, and ends it with a `terminator` of what that returns.
    #[track_caller]
    fn region<L: AsRef<[Value]>, E: From<Diagnostic>>(
        &mut self,
        args: &[Type],
        terminator: OpKind,
        body: impl FnOnce(&mut Self, &[Value]) -> Result<L, E>,
    ) -> Result<Region, E> {
        if self.frames.is_empty() {
            return Err(self.refuse("ops must be built inside a kernel").into());
        }
        // These are for the op that holds the region, not for the first op in it.
        let (extras, depth) = (std::mem::take(&mut self.next), self.frames.len());
        let region = self.begin_region(args)?;
        let args = self.module.args(region).to_vec();
        let built = match body(self, &args) {
            Ok(_) if self.frames.last() != Some(&region) => {
                Err(self.misuse("a closure must end the regions that it starts, and no others").into())
            }
            Ok(values) => self.terminate(terminator, values.as_ref()).map_err(E::from),
            Err(error) => Err(error),
        };
        built.inspect_err(|_| self.abandon_regions(depth))?;
        self.frames.pop();
        self.next = extras;
        Ok(region)
    }

    #[track_caller]
    fn with_regions<L: ValueList>(
        &mut self,
        kind: OpKind,
        groups: &[&[Value]],
        results: &[Type],
        regions: &[Region],
    ) -> Result<L> {
        let op = self.emit(kind, groups, &[], regions, |_| Ok(results.into()));
        self.results_or_clear(op, regions)
    }

    fn results_or_clear<L: ValueList>(&mut self, op: Result<Op>, regions: &[Region]) -> Result<L> {
        let op = op.inspect_err(|_| regions.iter().for_each(|&region| self.module.clear_region(region)))?;
        Ok(L::from_slice(self.module.results(op)))
    }

    /// Ends the innermost region with this terminator, unless it has one.
    #[track_caller]
    pub(super) fn terminate(&mut self, kind: OpKind, values: &[Value]) -> Result<()> {
        if self.is_terminated() {
            self.next = Extras::default();
            return Ok(());
        }
        self.exit(kind, values)
    }
}

/// Terminators. Each is checked when the op that it leaves is complete, and an error gives its own line.
impl Builder {
    #[track_caller]
    fn exit(&mut self, kind: OpKind, values: &[Value]) -> Result<()> {
        self.infer(kind, &[values], &[]).map(drop)
    }

    /// Leaves the nearest [`loop_`](Self::loop_), which then gives `values`.
    #[track_caller]
    pub fn break_(&mut self, values: &[Value]) -> Result<()> {
        self.exit(OpKind::Break, values)
    }

    /// Starts the next iteration of the nearest loop with these carried values.
    #[track_caller]
    pub fn continue_(&mut self, values: &[Value]) -> Result<()> {
        self.exit(OpKind::Continue, values)
    }

    /// Ends a region of `if`, `reduce` or `scan` with these values.
    #[track_caller]
    pub fn yield_(&mut self, values: &[Value]) -> Result<()> {
        self.exit(OpKind::Yield, values)
    }

    /// Ends the tile block.
    #[track_caller]
    pub fn return_(&mut self) -> Result<()> {
        self.exit(OpKind::Return, &[])
    }
}
