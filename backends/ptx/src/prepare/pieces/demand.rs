//! Which large tiles are *stored* where they are defined. The others are worked out again, a piece at a time, by each op
//! that needs them.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tegula_ir::{Effects, MemoryOrder, Module, Op, OpKind, Region, Role, Value};
use tegula_passes::analysis::flow::{Edges, carried_args, is_loop, is_mma, nested};
use tegula_passes::analysis::tokens::{Tokens, acts_as_write};

/// The most times that the code for one op is repeated.
const MAX_ROUTES: usize = 6;
/// The longest chain of ops that is worked out for one user.
const MAX_DEPTH: usize = 256;
/// The longest chain that is repeated for any number of users.
const MAX_CHEAP_DEPTH: usize = 24;

/// One way by which an op with a loop over pieces reaches a tile.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Route {
    user: Op,
    /// A hash of the ops on the way that ask their operands for another piece than their own.
    turns: u64,
}

/// What the users of a tile ask of it.
#[derive(Clone, Default)]
struct Demand {
    routes: SmallVec<[Route; 2]>,
    /// The position of the last op during which it may be worked out.
    until: usize,
    depth: usize,
    /// Whether one route may ask for the same element many times.
    repeats: bool,
}

impl Demand {
    fn merge(&mut self, other: &Demand) {
        for route in &other.routes {
            if self.routes.len() <= MAX_ROUTES && !self.routes.contains(route) {
                self.routes.push(*route);
            }
        }
        (self.until, self.depth) = (self.until.max(other.until), self.depth.max(other.depth));
        self.repeats |= other.repeats;
    }

    fn is_once(&self) -> bool {
        self.routes.len() <= 1 && !self.repeats
    }
}

#[derive(Default)]
pub(super) struct Demands {
    /// The ops whose large results are worked out by their users.
    pub deferred: FxHashSet<Op>,
    /// The large tiles that something uses.
    pub needed: FxHashSet<Value>,
    /// Loops that can run once for each piece of the large tiles that they carry.
    pub separable: FxHashSet<Op>,
    /// The tiles in those loops that follow from what they carry, and so exist only as that piece.
    pub tied: FxHashSet<Value>,
    /// For an access, the scan whose loop it shares.
    pub scans: FxHashMap<Op, Op>,
    /// Loads that run later than their tokens say, although a write waits for them.
    pub late_loads: FxHashSet<Op>,
    /// Tiles of any size that a few ops give from constants, scalars and memory that stays as it is.
    pub cheap: FxHashSet<Value>,
    /// Ops whose pieces should be about square, since they take part in a product or a transposition.
    pub square: FxHashSet<Op>,
}

pub(super) struct Analysis<'a> {
    m: &'a Module,
    limit: usize,
    is_spread: bool,
    /// Tiles that an earlier attempt could not work out in the pieces that their users asked for.
    must_store: &'a FxHashSet<Value>,
    tokens: Tokens,
    /// The position of each op, and of the last one inside it.
    spans: FxHashMap<Op, [usize; 2]>,
    /// The positions of the writes that wait for a read.
    writes: Vec<usize>,
    demands: FxHashMap<Value, Demand>,
    found: Demands,
}

fn is_weak_load(m: &Module, op: Op) -> bool {
    matches!(m.kind(op), OpKind::LoadPtr | OpKind::LoadView) && m.memory_order(op) == MemoryOrder::Weak
}

/// Whether element `i` of the result needs element `i` of each operand.
fn keeps_index(kind: OpKind) -> bool {
    kind.is_elementwise() || matches!(kind, OpKind::Reshape | OpKind::Assume)
}

pub(super) fn analyse(
    m: &Module,
    body: Region,
    limit: usize,
    is_spread: bool,
    must_store: &FxHashSet<Value>,
) -> Demands {
    let (tokens, ops): (_, Vec<Op>) = (Tokens::of(m, body, &Edges::of(m, body)), m.walk(body).collect());
    let spans = (0..).zip(&ops).map(|(at, &op)| (op, [at, at + nested(m, op).count()])).collect();
    let writes =
        (0..ops.len()).filter(|&at| acts_as_write(m, ops[at]) && tokens.follows_read(m, ops[at])).collect();
    let (demands, found) = Default::default();
    let mut analysis = Analysis { m, limit, is_spread, must_store, tokens, spans, writes, demands, found };
    analysis.find_cheap(&ops);
    analysis.region(body, None);
    analysis.find_square(&ops);
    Demands { needed: analysis.demands.into_keys().collect(), ..analysis.found }
}

impl Analysis<'_> {
    fn is_large(&self, value: Value) -> bool {
        self.m.is_tile(value) && self.m.element_count(value) > self.limit
    }

    fn find_cheap(&mut self, ops: &[Op]) {
        let (m, mut depths) = (self.m, FxHashMap::<Value, usize>::default());
        for &op in ops {
            let is_simple = keeps_index(m.kind(op))
                || matches!(m.kind(op), OpKind::Broadcast | OpKind::Iota | OpKind::Constant)
                || self.tokens.is_free_load(m, op);
            let mut tiles =
                m.operands(op).iter().filter(|&&value| m.is_tile(value) && m.element_count(value) > 1);
            let depth = tiles.try_fold(0, |depth, tile| Some(depth.max(depths.get(tile)? + 1)));
            depths.extend(
                depth
                    .filter(|&depth| is_simple && depth < MAX_CHEAP_DEPTH)
                    .map(|depth| (m.result(op), depth)),
            );
        }
        self.found.cheap = depths.into_keys().collect();
    }

    fn find_square(&mut self, ops: &[Op]) {
        let m = self.m;
        for &op in ops {
            let view = m.optional(op, Role::View).and_then(|view| m.tiled_view(view));
            let crosses_rows =
                view.is_some_and(|view| view.tensor.strides[view.dim_map[view.dim_map.len() - 1]] != Some(1));
            let mut sources = m.operands(op).iter().filter_map(|&operand| m.def_op(operand));
            let inherits = sources
                .any(|source| self.found.deferred.contains(&source) && self.found.square.contains(&source));
            if crosses_rows
                || inherits
                || is_mma(m, op)
                || matches!(m.kind(op), OpKind::Permute | OpKind::For)
            {
                self.found.square.insert(op);
            }
        }
    }

    /// `carried` is what is asked of the results of the separable loop whose body this is.
    fn region(&mut self, region: Region, carried: Option<&Demand>) {
        let m = self.m;
        for op in m.ops(region).rev() {
            let mut asked = Demand::default();
            m.results(op)
                .iter()
                .filter_map(|result| self.demands.get(result))
                .for_each(|demand| asked.merge(demand));
            let is_separable = self.separate(op);
            let demand = match carried.filter(|_| m.kind(op) == OpKind::Continue) {
                Some(carried) => carried.clone(),
                None if self.defers(op, &asked) => {
                    self.found.deferred.insert(op);
                    Demand { depth: asked.depth + 1, ..asked }
                }
                None => {
                    let routes = [Route { user: op, turns: 0 }][..].into();
                    Demand { routes, until: self.spans[&op][1], ..Demand::default() }
                }
            };
            let may_be_late = std::iter::once(op).filter(|op| self.found.deferred.contains(op));
            let may_be_late = may_be_late.chain(nested(m, op).filter(|_| is_separable));
            let late: Vec<Op> = may_be_late.filter(|&op| self.is_ordered_load(op)).collect();
            self.found.late_loads.extend(late);
            m.regions(op).iter().for_each(|&inner| self.region(inner, is_separable.then_some(&demand)));
            (0..m.operands(op).len()).for_each(|index| self.pass_on(op, index, &demand));
        }
    }

    fn is_ordered_load(&self, op: Op) -> bool {
        is_weak_load(self.m, op) && self.tokens.precedes_write(self.m, op)
    }

    fn defers(&mut self, op: Op, asked: &Demand) -> bool {
        let (m, kind) = (self.m, self.m.kind(op));
        let large: SmallVec<[Value; 2]> =
            m.results(op).iter().copied().filter(|&result| self.is_large(result)).collect();
        let Some(first) = large.first() else { return false };
        if self.found.tied.contains(first) {
            return true;
        }
        let is_short = asked.routes.len() <= MAX_ROUTES && asked.depth < MAX_DEPTH;
        // A write that waits for a load may change what it would read the next time.
        let next_write = self.writes.get(self.writes.partition_point(|&at| at <= self.spans[&op][0]));
        let may_read_late = next_write.is_none_or(|&at| at > asked.until)
            || !std::iter::once(op).chain(nested(m, op)).any(|inner| self.is_ordered_load(inner));
        match kind {
            _ if large.iter().any(|tile| self.must_store.contains(tile)) => false,
            OpKind::LoadPtr | OpKind::LoadView => {
                is_weak_load(m, op)
                    && !self.is_spread
                    && may_read_late
                    && (is_short || self.found.cheap.contains(first))
            }
            OpKind::For => self.found.separable.contains(&op) && asked.is_once() && is_short && may_read_late,
            OpKind::MmaF | OpKind::MmaI => asked.is_once() && is_short,
            OpKind::Scan => asked.is_once() && is_short && self.share_loop(op, asked),
            _ => kind.effects().is_none() && (is_short || self.found.cheap.contains(first)),
        }
    }

    /// A scan's pieces come in order, so only an access that takes them as they are can do without storing them.
    fn share_loop(&mut self, scan: Op, asked: &Demand) -> bool {
        let &[Route { user, turns: 0 }] = &asked.routes[..] else { return false };
        let effects = self.m.kind(user).effects();
        let shares = (effects.reads() || effects.writes()) && !self.found.scans.contains_key(&user);
        self.found.scans.extend(shares.then_some((user, scan)));
        shares
    }

    fn pass_on(&mut self, op: Op, index: usize, demand: &Demand) {
        let (m, operand) = (self.m, self.m.operands(op)[index]);
        if !self.is_large(operand) || demand.routes.is_empty() {
            return;
        }
        let (mut demand, kind) = (demand.clone(), m.kind(op));
        let is_accessed =
            (kind.effects().reads() || kind.effects().writes()) && !m.indices(op).contains(&operand);
        if !keeps_index(kind) && !is_accessed {
            let turn = |route: &Route| {
                std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (route.turns, op, index))
            };
            demand.routes.iter_mut().for_each(|route| route.turns = turn(route) | 1);
        }
        demand.repeats |= match kind {
            OpKind::MmaF | OpKind::MmaI => index < 2,
            OpKind::Broadcast | OpKind::Cat | OpKind::Insert => true,
            _ => m.indices(op).contains(&operand),
        };
        let owner = m.owner(m.def_region(operand));
        if let Some(outer) = m
            .ancestors(op)
            .take_while(|&outer| Some(outer) != owner)
            .filter(|&outer| is_loop(m, outer))
            .last()
        {
            (demand.until, demand.repeats) = (demand.until.max(self.spans[&outer][1]), true);
        }
        self.demands.entry(operand).or_default().merge(&demand);
    }

    /// Notes whether `op` is a loop that only reads memory, and in which each element of a large carried tile follows
    /// from no other element of one. A tiled matmul's is.
    fn separate(&mut self, op: Op) -> bool {
        let m = self.m;
        if m.kind(op) != OpKind::For || self.is_spread {
            return false;
        }
        let (body, args) = (m.regions(op)[0], carried_args(m, op));
        let mut tied: FxHashSet<Value> = args.iter().copied().filter(|&arg| self.is_large(arg)).collect();
        let Some(shape) = args.iter().find(|arg| tied.contains(arg)).map(|&arg| m.shape(arg)) else {
            return false;
        };
        let has_one_shape = tied.iter().all(|&arg| m.shape(arg) == shape);
        let is_fit = |inner: Op| {
            let (kind, operands) = (m.kind(inner), m.operands(inner));
            let follows = operands.iter().any(|operand| tied.contains(operand));
            let touches_large = operands.iter().chain(m.results(inner)).any(|&value| self.is_large(value));
            let is_fit = match kind {
                OpKind::Continue | OpKind::Yield if m.parent(inner) == body => return true,
                OpKind::Continue | OpKind::Break | OpKind::Return => false,
                // Any other would be done whole for each piece.
                OpKind::MmaF | OpKind::MmaI if touches_large => {
                    tied.contains(&operands[2]) && !operands[..2].iter().any(|operand| tied.contains(operand))
                }
                _ if follows => kind.is_elementwise(),
                _ if matches!(kind.effects(), Effects::Nested | Effects::Terminator) => !touches_large,
                _ => kind.effects().is_none() || is_weak_load(m, inner),
            };
            tied.extend(m.results(inner).iter().filter(|_| follows));
            is_fit
        };
        let is_separable =
            has_one_shape && nested(m, op).nth(MAX_DEPTH).is_none() && nested(m, op).all(is_fit);
        if is_separable {
            self.found.separable.insert(op);
            self.found.tied.extend(tied);
        }
        is_separable
    }
}
