//! The state of one running block, and the dispatch of each op to its family.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use tegula_ir::{Diagnostic, Module, Op, OpKind, Region, Role, Value};

use crate::access::Alloca;
use crate::control::Exit;
use crate::launch::{Grid, Observer};
use crate::races::{Past, Races};
use crate::turns::Turn;
use crate::value::{Datum, Tile, View, row_major_strides, taint_of};

pub(crate) type Outcome<T = ()> = Result<T, Diagnostic>;

pub(crate) struct Block<'a> {
    pub grid: &'a Grid<'a>,
    pub module: &'a Module,
    pub id: [u32; 3],
    pub allocas: Vec<Alloca>,
    /// How many runs of a reduction's or scan's body are under way at once, an element of each value for each.
    pub batch: usize,
    /// Present when checking. It outlives the block, to find races between blocks.
    pub races: Option<Box<Races>>,
    pub output: Option<&'a mut dyn Write>,
    pub observer: Option<Observer<'a>>,
    /// Present where blocks may wait for each other.
    pub turn: Option<Turn>,
    /// How many atomic accesses have left memory as it was.
    pub polls: u64,
    values: Vec<Datum>,
    steps_left: u64,
}

impl<'a> Block<'a> {
    pub(crate) fn new(grid: &'a Grid<'a>) -> Block<'a> {
        Block {
            grid,
            module: grid.module,
            id: [0; 3],
            allocas: Vec::new(),
            batch: 1,
            races: None,
            output: None,
            observer: None,
            turn: None,
            polls: 0,
            values: vec![Datum::Absent; grid.module.value_count()],
            steps_left: 0,
        }
    }

    pub(crate) fn run(&mut self, id: [u32; 3]) -> Outcome {
        (self.id, self.steps_left) = (id, self.grid.step_limit);
        let body = self.grid.entry.body;
        for (&parameter, &bits) in self.module.args(body).iter().zip(self.grid.arguments) {
            self.set(parameter, Tile::splat(bits & self.module.element(parameter).storage().mask()).into());
        }
        self.run_region(body).map(drop)
    }

    /// Runs a region whose arguments are set, up to the terminator that leaves it.
    pub(crate) fn run_region(&mut self, region: Region) -> Outcome<Exit> {
        let allocas = self.allocas.len();
        for op in self.module.ops(region) {
            let prepared = &self.grid.prepared[op.index()];
            // Checks take about as long again.
            self.spend(op, prepared.steps(self.batch) << u32::from(self.checking()))?;
            let exit = match &prepared.elementwise {
                Some(elementwise) => self.elementwise(op, elementwise).map(|()| None)?,
                None => self.execute(op)?,
            };
            prepared.last_uses.iter().for_each(|value| self.values[value.index()] = Datum::Absent);
            if let Some(exit) = exit {
                self.release_allocas(allocas);
                return Ok(exit);
            }
        }
        unreachable!("a verified region ends with a terminator")
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn execute(&mut self, op: Op) -> Outcome<Option<Exit>> {
        use OpKind::*;
        let module = self.module;
        let operand = |index: usize| module.operands(op)[index];
        let result: Datum = match module.kind(op) {
            Break | Continue | Return | Yield => return Ok(Some(self.exit(op))),
            For => return self.counted_loop(op),
            Loop => return self.open_loop(op),
            If => return self.branch(op),

            Assume => self.assume(op)?,
            Broadcast => self.broadcast(op).into(),
            Cat => self.cat(op).into(),
            Constant => self.constant(op).into(),
            Extract => self.extract(op)?.into(),
            Insert => self.insert(op)?.into(),
            Iota => self.iota(op).into(),
            Pack | Unpack => self.repack(op).into(),
            Permute => self.permute(op).into(),
            Reshape | MakeGatherScatterView | MakePartitionView | MakeStridedView => {
                self.get(operand(0)).clone()
            }

            MmaF | MmaFScaled | MmaI => self.mma(op)?.into(),
            Reduce => return self.reduce(op).map(|()| None),
            Scan => return self.scan(op).map(|()| None),

            MakeTensorView => self.make_tensor_view(op)?,
            GetIndexSpaceShape | GetTensorShape => return Ok(self.give_scalars(op, &self.view_extents(op))),

            Alloca => self.alloca(op)?.into(),
            GetGlobal => Tile::splat(self.grid.globals[module.symbol(op)]).into(),
            AtomicCas
            | AtomicRmw
            | AtomicRedView
            | LoadPtr
            | LoadView
            | StorePtr
            | StoreView
            | MultimemLoadReduceView
            | MultimemReduceView
            | MultimemStoreView => return self.access(op).map(|()| None),
            // There is one device with one mapping of its memory, and launches do not overlap.
            MakeToken | JoinTokens | MemoryFenceAlias | GdcLaunchDependents | GdcWait => {
                Datum::Token(self.past(op)?)
            }

            Assert => return self.assert(op).map(|()| None),
            Print => self.print(op)?,
            GetNumTileBlocks => return Ok(self.give_scalars(op, &self.grid.extents.map(u64::from))),
            GetTileBlockId => return Ok(self.give_scalars(op, &self.id.map(u64::from))),

            AbsF | AddF | Atan2 | Ceil | CmpF | Cos | CosH | DivF | Exp | Exp2 | Floor | Fma | FPowF
            | FPowI | Log | Log2 | MaxF | MinF | MulF | NegF | RemF | Rsqrt | Sin | SinH | Sqrt | SubF
            | Tan | TanH | AbsI | AddI | AndI | CmpI | DivI | MaxI | MinI | MulHiI | MulI | NegI | OrI
            | RemI | ShlI | ShrI | SubI | XorI | Bitcast | ExtI | FToF | FToI | IToF | IntToPtr
            | PtrToInt | PtrToPtr | TruncI | Offset | Select => {
                unreachable!("elementwise ops are prepared")
            }
            _ => tegula_ir::no_other_variant(),
        };
        if let [value] = module.results(op) {
            self.set(*value, result);
        }
        Ok(None)
    }

    fn give_scalars(&mut self, op: Op, numbers: &[u64]) -> Option<Exit> {
        for (&result, number) in self.module.results(op).iter().zip(numbers) {
            self.set(result, Tile::splat(number & self.module.scalar_type(result).mask()).into());
        }
        None
    }

    pub(crate) fn spend(&mut self, op: Op, steps: u64) -> Outcome {
        if self.grid.interrupt.is_some_and(|flag| flag.load(Relaxed)) {
            return Err(self.error(op, "interrupted"));
        }
        self.steps_left = self.steps_left.checked_sub(steps).ok_or_else(|| {
            self.error(
                op,
                format_args!(
                    "the limit of {} steps is reached: a loop is endless, or needs a higher step limit",
                    self.grid.step_limit
                ),
            )
        })?;
        Ok(())
    }

    pub(crate) fn checking(&self) -> bool {
        self.races.is_some()
    }

    /// The mark for an element that `op` leaves undefined; none unless checking.
    pub(crate) fn undefined_by(&self, op: Op) -> u64 {
        if self.checking() { taint_of(op) } else { 0 }
    }

    pub(crate) fn set(&mut self, value: Value, datum: Datum) {
        if let (Some(observer), Datum::Tile(tile)) = (&mut self.observer, &datum)
            && tile.is_defined()
        {
            observer(
                value,
                &(0..self.module.element_count(value)).map(|i| tile.bits.get(i)).collect::<Vec<_>>(),
            );
        }
        self.values[value.index()] = datum;
    }

    pub(crate) fn get(&self, value: Value) -> &Datum {
        &self.values[value.index()]
    }

    pub(crate) fn tile(&self, value: Value) -> &Tile {
        match self.get(value) {
            Datum::Tile(tile) => tile,
            other => unreachable!("the verifier saw a tile where there is {other:?}"),
        }
    }

    /// The bytes that an element of a tile takes here.
    pub(crate) fn width(&self, value: Value) -> usize {
        self.module.element(value).storage().bytes()
    }

    pub(crate) fn view(&self, op: Op) -> &View {
        match self.get(self.module.operand(op, Role::View)) {
            Datum::View(view) => view,
            other => unreachable!("the verifier saw a view where there is {other:?}"),
        }
    }

    /// The events that come before all the tokens that `op` takes.
    pub(crate) fn past(&mut self, op: Op) -> Outcome<Past> {
        let mut past = Past::default();
        for &operand in self.module.operands(op) {
            if let Datum::Token(token) = self.get(operand) {
                past = past.join(token);
            }
        }
        self.spend(op, past.cost() as u64 / 8)?;
        Ok(past)
    }

    /// An element that `op` acts on as `role`, so that it must be defined.
    #[inline]
    pub(crate) fn defined(&self, op: Op, value: Value, index: usize, role: &str) -> Outcome<u64> {
        let tile = self.tile(value);
        match tile.taint.get(index) {
            0 => Ok(tile.bits.get(index)),
            taint => Err(self.undefined_error(op, value, index, role, taint)),
        }
    }

    #[cold]
    fn undefined_error(&self, op: Op, value: Value, index: usize, role: &str, taint: u64) -> Diagnostic {
        let error = self.error_at(op, value, index, format_args!("{role} is undefined"));
        let Some(origin) = self.module.walk_all().find(|&op| taint_of(op) == taint) else { return error };
        let cause = match self.module.kind(origin) {
            OpKind::DivI | OpKind::RemI => "it comes from this division by zero, or of the least value by -1",
            OpKind::FToI => "it comes from this conversion of a value out of range",
            OpKind::LoadPtr | OpKind::AtomicRmw => {
                "it comes from a lane that is masked off here, with no padding"
            }
            _ => "it comes from a lane out of range here, in a view with no padding",
        };
        error.with_note(self.module.error(origin, cause))
    }

    #[cold]
    pub(crate) fn error(&self, op: Op, problem: impl Display) -> Diagnostic {
        self.module.error(op, format_args!("{problem}, in {}", self.describe()))
    }

    /// An error at one element of a tile with the shape of `shaped`.
    #[cold]
    pub(crate) fn error_at(&self, op: Op, shaped: Value, index: usize, problem: impl Display) -> Diagnostic {
        let shape = self.module.shape(shaped);
        if shape.is_empty() {
            return self.error(op, problem);
        }
        let position: Vec<_> = row_major_strides(shape)
            .iter()
            .zip(shape)
            .map(|(stride, extent)| index / stride % extent)
            .collect();
        self.module.error(op, format_args!("{problem}, at element {position:?} in {}", self.describe()))
    }

    fn describe(&self) -> String {
        let [x, y, z] = self.id;
        format!("block ({x}, {y}, {z}) of kernel `{}`", self.grid.entry.name.escape_debug())
    }
}
