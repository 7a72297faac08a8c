//! The module: arenas of ops, values and regions, with entries and globals on top.

mod edit;
mod identity;
mod iter;
mod read;
mod rewrite;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use iter::{Ops, Use, Uses, Walk};
pub use rewrite::ValueMap;

use crate::arena::{Interner, handle};
use crate::{Attr, DebugId, DebugNode, Dense, Hints, OpKind, Origin, Type, TypeData, Visibility};

handle! {
    /// An op of a module.
    Op
}

handle! {
    /// The result of an op, or an argument of a region.
    Value
}

handle! {
    /// A list of ops with arguments: the body of an entry, or of a loop, branch, reduction or scan.
    /// Its last op is a terminator.
    Region
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// This result of this op.
    Result(Op, usize),
    /// This argument of this region.
    Arg(Region, usize),
}

/// A function of a module; normally a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Its symbol.
    pub name: Arc<str>,
    /// Its body, whose arguments are the parameters.
    pub body: Region,
    /// Its optimization hints.
    pub hints: Hints,
    /// The parameters that have the attribute `cuda_tile.div_by`, each with the power of two that divides it. It is the
    /// same promise as an `assume div_by` at the start of the body.
    pub divisors: BTreeMap<Value, u64>,
    /// `None` for a kernel. For a `testing$func`, which takes and returns any values, its result types.
    pub results: Option<Vec<Type>>,
    /// Its debug location.
    pub location: DebugId,
    /// Where it stood in the input.
    pub origin: Origin,
}

impl Entry {
    /// The name of the attribute behind [`divisors`](Self::divisors).
    #[doc(hidden)]
    pub const DIV_BY: &str = "cuda_tile.div_by";

    /// A kernel with no hints.
    pub fn new(name: &str, body: Region) -> Self {
        let (hints, location, origin) = (Hints::default(), DebugId::UNKNOWN, Origin::None);
        Self { name: name.into(), body, hints, divisors: BTreeMap::new(), results: None, location, origin }
    }
}

/// An array in global memory that is filled when the module is loaded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Global {
    /// Its symbol.
    pub name: Arc<str>,
    /// A 1-D tile type.
    pub ty: Type,
    /// Its first contents.
    pub value: Dense,
    /// Its alignment in bytes; 0 for that of its elements.
    pub alignment: u64,
    /// Whether kernels only read it.
    pub constant: bool,
    /// Whether the host can look it up.
    pub visibility: Visibility,
    /// Where it stood in the input.
    pub origin: Origin,
}

impl Global {
    /// A public, writable global.
    pub fn new(name: &str, ty: Type, value: Dense) -> Self {
        let (visibility, origin) = (Visibility::Public, Origin::None);
        Self { name: name.into(), ty, value, alignment: 0, constant: false, visibility, origin }
    }
}

/// The end of a linked list, or no owner.
const NONE: u32 = u32::MAX;

/// A run of one of the module's pools.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    start: u32,
    len: u32,
}

impl Span {
    #[inline]
    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }
}

#[derive(Clone, Debug)]
struct OpData {
    kind: OpKind,
    is_erased: bool,
    /// Bit `i` is set when optional group `i` has its operand.
    present: u8,
    /// The length of the first list of operands; a second list has the rest.
    first_list: u32,
    attrs: u32,
    operands: Span,
    results: Span,
    regions: [Region; 2],
    parent: u32,
    previous: u32,
    next: u32,
    location: DebugId,
    origin: Origin,
}

#[derive(Clone, Debug)]
struct ValueData {
    ty: Type,
    /// An op, or a region if `is_arg`.
    owner: u32,
    position: u32,
    first_use: u32,
    is_arg: bool,
}

/// Chains one operand slot to the other uses of its value.
#[derive(Clone, Copy, Debug)]
struct UseLink {
    op: Op,
    previous: u32,
    next: u32,
}

#[derive(Clone, Debug)]
struct RegionData {
    args: Vec<Value>,
    owner: u32,
    first: u32,
    last: u32,
    implicit: bool,
}

/// A unit of Tile IR: entries, globals and all that they hold.
///
/// Handles ([`Op`], [`Value`], [`Region`], [`Type`]) belong to the module that made them, and to its clones.
/// They stay valid across edits and are never reused, so side tables can be indexed by them.
/// A handle of another module names something else or makes a method panic.
///
/// ```
/// use tegula_ir::OpKind;
///
/// let mut m = tegula_ir::parse("entry @k(%x: tile<f32>) { %y = negf %x : tile<f32> } entry @other() {}")?;
/// let x = m.args(m.entries()[0].body)[0];
/// let users: Vec<_> = m.uses(x).map(|used| used.op).collect();
/// assert_eq!(m.kind(users[0]), OpKind::NegF);
/// m.erase(users[0]);
/// m.retain_entries(|entry| &*entry.name == "k");
/// assert_eq!(m.walk_all().map(|op| m.kind(op)).collect::<Vec<_>>(), [OpKind::Return]);
/// # Ok::<(), tegula_ir::Diagnostic>(())
/// ```
#[derive(Clone, Debug)]
pub struct Module {
    /// Its symbol. Bytecode does not hold it.
    pub name: Arc<str>,
    /// The tool that made it.
    pub producer: Option<Arc<str>>,
    /// The name of the file that it was read from, for diagnostics.
    pub source_name: Option<Arc<str>>,
    entries: Vec<Entry>,
    globals: Vec<Global>,
    ops: Vec<OpData>,
    values: Vec<ValueData>,
    regions: Vec<RegionData>,
    operand_pool: Vec<Value>,
    /// One for each slot of `operand_pool`.
    use_links: Vec<UseLink>,
    result_pool: Vec<Value>,
    types: Interner<TypeData>,
    attr_lists: Interner<Arc<[Attr]>>,
    pub(crate) debug: Interner<DebugNode>,
}

impl Module {
    /// An empty module.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            producer: None,
            source_name: None,
            entries: Vec::new(),
            globals: Vec::new(),
            ops: Vec::new(),
            values: Vec::new(),
            regions: Vec::new(),
            operand_pool: Vec::new(),
            use_links: Vec::new(),
            result_pool: Vec::new(),
            types: Interner::starting_with([TypeData::Token, TypeData::Open(Default::default())]),
            attr_lists: Interner::starting_with([Arc::from([])]),
            debug: Interner::starting_with([DebugNode::Unknown]),
        }
    }
}

impl Default for Module {
    fn default() -> Self {
        Self::new("kernels")
    }
}
