//! The generator's state, and shorthands for the builder.

use tegula_ir::ScalarType::{I1, I32};
use tegula_ir::{
    Attr, AttrKey, Builder, Comparison, Diagnostic, Element, Hints, Number, OpKind, Region, ScalarType,
    Signedness, Type, Value,
};

use crate::dice::{Dice, Noise};
use crate::memory::Scratch;
use crate::{Argument, Buffer, Config, Family, Program, attention, matmul, rows, turns};

pub(crate) type Made<T = Value> = Result<T, Diagnostic>;

/// How often a statement is tried before it is left out for breaking a limit.
const TRIES: usize = 32;

pub(crate) struct Smith<'a> {
    pub config: &'a Config,
    pub b: Builder,
    pub dice: Dice<'a>,
    pub noise: Noise,
    pub grid: [u32; 3],
    pub buffers: Vec<Buffer>,
    /// The tiles in scope that later ops may take.
    pub pool: Vec<Value>,
    /// A number that differs each time that the current point is reached, in any block, and a bound on it.
    pub visit: (Value, usize),
    pub scratch: Vec<Scratch>,
    /// Whether every matrix is aligned, and read through a view.
    pub tidy: bool,
    /// The token after which the tiles of matrices are accessed, unless another is given.
    pub ticket: Option<Value>,
    /// One in this many tiles is stored although something uses it; none if 0.
    pub shown: usize,
    /// How many more statements may be made, and how many regions the current one is in.
    pub fuel: usize,
    pub depth: usize,
    body: Region,
    /// The region that ops go into.
    current: Region,
    arguments: Vec<Argument>,
}

impl Smith<'_> {
    pub(crate) fn generate(config: &Config, family: Family, recipe: &[u8]) -> Made<Program> {
        let (mut b, mut dice) = (Builder::new(), Dice::new(recipe));
        // Tokens are given by hand, so that accesses are as free as they can be.
        b.thread_tokens(false);
        // The first byte has picked the family.
        dice.below(256);
        let noise = Noise(dice.below(256) as u64);
        b.begin_kernel(Program::ENTRY, &[])?;
        let zero = b.scalar(0)?;
        let mut smith = Smith {
            config,
            body: b.module().def_region(zero),
            current: b.module().def_region(zero),
            b,
            dice,
            noise,
            grid: [1; 3],
            buffers: Vec::new(),
            pool: Vec::new(),
            visit: (zero, 1),
            scratch: Vec::new(),
            tidy: false,
            ticket: None,
            shown: 0,
            fuel: 0,
            depth: 0,
            arguments: Vec::new(),
        };
        smith.kernel_hints()?;
        match family {
            Family::General => smith.general()?,
            Family::Matmul => matmul::kernel(&mut smith)?,
            Family::Attention => attention::kernel(&mut smith)?,
            Family::Rows => rows::kernel(&mut smith)?,
            Family::Turns => turns::split_k(&mut smith)?,
        }
        let Smith { mut b, dice, grid, buffers, arguments, .. } = smith;
        b.end_kernel()?;
        let (recipe, config) = (dice.used().to_vec(), config.clone());
        Ok(Program { module: b.finish()?, family, grid, arguments, buffers, recipe, config })
    }

    /// Runs `make` until what it adds keeps to the limits, and undoes each try that does not.
    pub(crate) fn within_limits<T>(&mut self, mut make: impl FnMut(&mut Self) -> Made<T>) -> Made<Option<T>> {
        // Tries inside a region multiply with those of the statement around it, and would use up the recipe.
        for _ in 0..if self.depth == 0 { TRIES } else { TRIES / 8 } {
            let (last, globals) =
                (self.b.module().ops(self.current).next_back(), self.b.module().globals().len());
            let lengths = [self.pool.len(), self.scratch.len(), self.buffers.len(), self.arguments.len()];
            let (fuel, made) = (self.fuel, make(self)?);
            let m = self.b.module_mut();
            let added: Vec<_> = m.ops(self.current).rev().take_while(|&op| Some(op) != last).collect();
            let nested = added.iter().flat_map(|&op| m.regions(op)).flat_map(|&region| m.walk(region));
            if added.iter().copied().chain(nested).all(|op| self.config.allows(m, op)) {
                return Ok(Some(made));
            }
            let (mut kept, [pool, scratch, buffers, arguments]) = (0..globals, lengths);
            added.into_iter().for_each(|op| m.erase(op));
            m.retain_args(self.body, |position| position < arguments);
            m.retain_globals(|_| kept.next().is_some());
            self.pool.truncate(pool);
            self.scratch.truncate(scratch);
            self.buffers.truncate(buffers);
            self.arguments.truncate(arguments);
            self.fuel = fuel;
        }
        Ok(None)
    }

    fn kernel_hints(&mut self) -> Made<()> {
        let mut hints = Hints::default();
        let choices: [(_, &[i32]); 3] = [
            ("num_cta_in_cga", &[2, 2, 4, 1]),
            ("occupancy", &[1, 2, 4, 16]),
            ("num_worker_warps_per_cta", &[4, 8]),
        ];
        for (name, values) in choices {
            if self.dice.one_in(5) {
                hints = hints.with("default", name, self.dice.pick(values));
            }
        }
        self.b.set_kernel_hints(hints)
    }

    /// Adds a parameter to the kernel.
    pub(crate) fn parameter(&mut self, element: impl Into<Element>, argument: Argument) -> Made {
        let ty = self.b.tile_type(&[], element)?;
        self.arguments.push(argument);
        Ok(self.b.module_mut().add_arg(self.body, ty))
    }

    /// An `i32` that the compiler may or may not get to know.
    pub(crate) fn maybe_known(&mut self, value: usize) -> Made {
        if self.dice.one_in(2) {
            self.parameter(I32, Argument::Integer(value as i64))
        } else {
            self.index(value)
        }
    }

    pub(crate) fn index(&mut self, value: usize) -> Made {
        self.b.scalar(value as i32)
    }

    pub(crate) fn shape(&self, tile: Value) -> Vec<usize> {
        self.b.module().shape(tile).to_vec()
    }

    pub(crate) fn ty(&self, tile: Value) -> ScalarType {
        self.b.module().scalar_type(tile)
    }

    /// A constant of the type and shape of `tile`.
    pub(crate) fn like(&mut self, tile: Value, value: f64) -> Made {
        self.b.splat(&self.shape(tile), Number::from_f64(self.ty(tile), value))
    }

    /// An op that has one operand in each group.
    pub(crate) fn op(&mut self, kind: OpKind, operands: &[Value], attrs: &[Attr]) -> Made {
        let groups: Vec<_> = operands.chunks(1).collect();
        self.b.infer(kind, &groups, attrs).map(|op| self.b.module().result(op))
    }

    /// `tile`, combined with a constant. Integers are read as unsigned.
    pub(crate) fn by(&mut self, kind: OpKind, tile: Value, value: usize) -> Made {
        let constant = self.like(tile, value as f64)?;
        let unsigned = kind.attr_spec(AttrKey::Signedness).map(|_| Signedness::Unsigned.into());
        self.op(kind, &[tile, constant], unsigned.as_slice())
    }

    /// Whether each element, read as unsigned, is below `bound`.
    pub(crate) fn is_below(&mut self, tile: Value, bound: usize) -> Made {
        let bound = self.like(tile, bound as f64)?;
        self.b.cmpi(Comparison::LessThan, tile, bound, Signedness::Unsigned)
    }

    /// `tile + scalar * factor`.
    pub(crate) fn shifted(&mut self, tile: Value, scalar: Value, factor: usize) -> Made {
        let scaled = self.by(OpKind::MulI, scalar, factor)?;
        let spread = self.b.broadcast_to(scaled, &self.shape(tile))?;
        self.b.addi(tile, spread)
    }

    /// A 1-D tile, laid along dimension `dim` of `shape`.
    pub(crate) fn along(&mut self, line: Value, shape: &[usize], dim: usize) -> Made {
        let thin: Vec<_> = (0..shape.len()).map(|other| if other == dim { shape[dim] } else { 1 }).collect();
        let thin = self.b.reshape(line, &thin)?;
        self.b.broadcast(thin, shape)
    }

    /// Each element's coordinate along `dim`.
    pub(crate) fn coordinates(&mut self, shape: &[usize], dim: usize) -> Made {
        let line = self.b.iota(shape[dim], I32)?;
        self.along(line, shape, dim)
    }

    /// `pointer`, advanced by each of `offsets`.
    pub(crate) fn pointers(&mut self, pointer: Value, offsets: Value) -> Made {
        let spread = self.b.broadcast_to(pointer, &self.shape(offsets))?;
        self.b.offset(spread, offsets)
    }

    pub(crate) fn signedness(&mut self) -> Signedness {
        self.dice.pick(&[Signedness::Signed, Signedness::Unsigned])
    }

    pub(crate) fn condition(&mut self) -> Made {
        self.tile(&[], I1)
    }

    pub(crate) fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.b.module().ty(value)).collect()
    }

    /// A region that `body` fills, and that `end` ends with the values that `body` gives.
    pub(crate) fn region(
        &mut self,
        arguments: &[Type],
        end: OpKind,
        body: impl FnOnce(&mut Self, &[Value]) -> Made<Vec<Value>>,
    ) -> Made<Region> {
        let region = self.b.begin_region(arguments)?;
        let (arguments, pool, visit) = (self.b.module().args(region).to_vec(), self.pool.len(), self.visit);
        let outer = std::mem::replace(&mut self.current, region);
        self.depth += 1;
        let values = body(self, &arguments)?;
        self.b.infer(end, &[&values], &[])?;
        self.pool.truncate(pool);
        (self.visit, self.depth, self.current) = (visit, self.depth - 1, outer);
        self.b.end_region()
    }

    /// An op with regions whose results have the types of `like`.
    pub(crate) fn nest(
        &mut self,
        kind: OpKind,
        groups: &[&[Value]],
        like: &[Value],
        regions: &[Region],
    ) -> Made<Vec<Value>> {
        let op = self.b.build(kind, groups, &[], &self.types(like), regions)?;
        Ok(self.b.module().results(op).to_vec())
    }

    /// A `for` from the lower bound to the upper, by the step.
    pub(crate) fn count(
        &mut self,
        [lower, upper, step]: [Value; 3],
        carried: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Made<Vec<Value>>,
    ) -> Made<Vec<Value>> {
        let types = self.types(&[&[lower], carried].concat());
        let body = self.region(&types, OpKind::Continue, |smith, args| body(smith, args[0], &args[1..]))?;
        self.nest(OpKind::For, &[&[lower], &[upper], &[step], carried], carried, &[body])
    }

    /// What `then` makes of `values` if `condition` holds, and otherwise `values`.
    pub(crate) fn when(
        &mut self,
        condition: Value,
        values: &[Value],
        then: impl FnOnce(&mut Self) -> Made<Vec<Value>>,
    ) -> Made<Vec<Value>> {
        let then = self.region(&[], OpKind::Yield, |smith, _| then(smith))?;
        let otherwise = self.region(&[], OpKind::Yield, |_, _| Ok(values.to_vec()))?;
        self.nest(OpKind::If, &[&[condition]], values, &[then, otherwise])
    }
}
