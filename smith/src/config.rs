//! Limits on what programs are made of.

use std::collections::BTreeSet;

use tegula_ir::{Element, Module, Op, OpKind, ScalarType};

use crate::dice::Noise;
use crate::smith::Smith;
use crate::{Family, Program};

/// More choices than any program takes.
const RECIPE_BYTES: usize = 1 << 16;

/// What programs may hold. Start from [`Config::default`], which limits nothing, and set what should differ.
///
/// `constant`, `return` and `i32` are always allowed. A program shows its results by storing them, so leave it a store
/// and the ops that address one.
///
/// ```
/// use tegula_ir::OpKind::*;
/// use tegula_ir::ScalarType::{F32, I32};
///
/// let mut config = tegula_smith::Config::default();
/// config.ops = [Iota, Reshape, Broadcast, Offset, LoadPtr, StorePtr, AddI, MulI, AndI, AddF, MulF].into();
/// (config.types, config.max_rank, config.max_elements) = ([I32, F32].into(), 1, 256);
/// let module = config.program(1).module;
/// assert!(module.walk_all().all(|op| config.allows(&module, op)));
/// assert!(module.walk_all().any(|op| module.kind(op) == StorePtr));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The kind of every program, or `None` for a mix. A program that would break a limit gives way to a general one.
    pub family: Option<Family>,
    /// The ops that may appear.
    pub ops: BTreeSet<OpKind>,
    /// The types that may appear, in tiles and behind pointers.
    pub types: BTreeSet<ScalarType>,
    /// The most dimensions of a tile.
    pub max_rank: usize,
    /// The most elements of a tile.
    pub max_elements: usize,
    /// The most statements of a general program. A statement is one computation with the ops that feed it.
    pub max_statements: usize,
    /// Any further limit, such as one on attributes: whether an op may stay.
    pub filter: fn(&Module, Op) -> bool,
    /// Whether a program's data may fail the assert that guards a load. Its right answer is then the message
    /// [`Program::GUARD`]. Off by default, because a failed assert costs a GPU its context.
    pub failing_asserts: bool,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            family: None,
            ops: OpKind::ALL.iter().copied().collect(),
            types: ScalarType::ALL.iter().copied().collect(),
            max_rank: usize::MAX,
            max_elements: usize::MAX,
            max_statements: 36,
            filter: |_, _| true,
            failing_asserts: false,
        }
    }
}

impl Config {
    /// The program of this seed. Seeds give other programs in other versions of this crate.
    pub fn program(&self, seed: u64) -> Program {
        let mut noise = Noise(Noise(seed).next());
        let mut recipe: Vec<_> = (0..RECIPE_BYTES / 8).flat_map(|_| noise.next().to_le_bytes()).collect();
        // The recipe alone is then enough to make the program again.
        recipe[0] = self.family.map_or(recipe[0], Family::byte);
        self.program_from_recipe(&recipe)
    }

    /// The program that these bytes choose. Any bytes will do, so a fuzzer's input can be passed as it is.
    pub fn program_from_recipe(&self, recipe: &[u8]) -> Program {
        let generate = |family| {
            Smith::generate(self, family, recipe)
                .unwrap_or_else(|error| panic!("the generator broke a rule: {error}"))
        };
        let program =
            generate(self.family.unwrap_or(Family::picked_by(recipe.first().copied().unwrap_or(0))));
        let fits = program.module.walk_all().all(|op| self.allows(&program.module, op));
        if fits || program.family == Family::General { program } else { generate(Family::General) }
    }

    /// Whether `op`, with its operands and results, keeps to the limits.
    pub fn allows(&self, module: &Module, op: Op) -> bool {
        let kind = module.kind(op);
        let fits = |&value: &_| {
            let ty = module
                .type_of(value)
                .element()
                .map(|element: Element| element.pointee().unwrap_or(element.storage()));
            ty.is_none_or(|ty| self.has_type(ty))
                && module.shape(value).len() <= self.max_rank
                && module.element_count(value) <= self.max_elements.max(1)
        };
        // An `else` that only yields nothing is not written.
        let is_implied = kind == OpKind::Yield && module.operands(op).is_empty();
        (self.ops.contains(&kind) || is_implied || matches!(kind, OpKind::Constant | OpKind::Return))
            && module.operands(op).iter().chain(module.results(op)).all(fits)
            && (self.filter)(module, op)
    }

    pub(crate) fn has_type(&self, ty: ScalarType) -> bool {
        ty == ScalarType::I32 || self.types.contains(&ty)
    }
}
