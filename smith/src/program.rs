//! A generated program: making, comparing and shrinking one.

use arbitrary::{Arbitrary, Unstructured};
use tegula_ir::{ScalarType, Verified};

use crate::Config;

/// A kind of program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// Any mix of arithmetic, shape changes, memory accesses, reductions, small products and control flow.
    General,
    /// A loop over K that feeds a matrix product, in the forms that back ends have fast paths for.
    Matmul,
    /// Two chained products with row reductions between them.
    Attention,
    /// Two passes over long rows, in large tiles: one that reduces, and one that uses the result.
    Rows,
    /// A product split along K, whose blocks take turns, or a lock, to add to the result.
    Turns,
}

impl Family {
    /// Every family.
    pub const ALL: &[Family] =
        &[Family::General, Family::Matmul, Family::Attention, Family::Rows, Family::Turns];

    /// The least first byte of a recipe that picks this family.
    pub(crate) fn byte(self) -> u8 {
        (0..).take_while(|&byte| Family::picked_by(byte) != self).count() as u8
    }

    /// The family that the first byte of a recipe picks. The costly ones are rarer.
    pub(crate) fn picked_by(byte: u8) -> Family {
        match byte % 16 {
            1..=4 => Family::Matmul,
            5 => Family::Attention,
            6 => Family::Rows,
            7 => Family::Turns,
            _ => Family::General,
        }
    }
}

/// Memory that a [`Program`] is given. Its address must be a multiple of 16.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Buffer {
    /// The type of its elements. Four-bit elements lie two to a byte, in a buffer of `i8`.
    pub element: ScalarType,
    /// Its contents before the launch, little-endian.
    pub bytes: Vec<u8>,
}

/// What one parameter of a [`Program`] is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// An address in one of the program's buffers.
    Pointer {
        /// The buffer's position.
        buffer: usize,
        /// Bytes from its start.
        offset: usize,
    },
    /// An integer that fits the parameter.
    Integer(i64),
}

/// A kernel, with all that it takes to launch it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Program {
    /// Holds one kernel, named [`Program::ENTRY`].
    pub module: Verified,
    /// What kind of program it is.
    pub family: Family,
    /// Tile blocks along each axis.
    pub grid: [u32; 3],
    /// One for each parameter.
    pub arguments: Vec<Argument>,
    /// Its inputs and outputs.
    pub buffers: Vec<Buffer>,
    pub(crate) recipe: Vec<u8>,
    pub(crate) config: Config,
}

/// A fuzzer's bytes are a program's recipe. For a program within limits, see [`Config::program_from_recipe`].
impl<'a> Arbitrary<'a> for Program {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> arbitrary::Result<Program> {
        bytes.arbitrary().map(Program::from_recipe)
    }

    fn arbitrary_take_rest(bytes: Unstructured<'a>) -> arbitrary::Result<Program> {
        Ok(Program::from_recipe(bytes.take_rest()))
    }
}

impl Program {
    /// The name of the kernel.
    pub const ENTRY: &str = "generated";

    /// The message of the one assert that may fail, and only with [`Config::failing_asserts`].
    pub const GUARD: &str = "the page is out of range";

    /// The program of this seed, of any family. Seeds give other programs in other versions of this crate.
    pub fn from_seed(seed: u64) -> Program {
        Config::default().program(seed)
    }

    /// The program of this family and seed.
    pub fn of_family(family: Family, seed: u64) -> Program {
        Config { family: Some(family), ..Config::default() }.program(seed)
    }

    /// The program that these bytes choose. Any bytes will do, so a fuzzer's input can be passed as it is.
    /// Like seeds, they give other programs in other versions.
    pub fn from_recipe(recipe: &[u8]) -> Program {
        Config::default().program_from_recipe(recipe)
    }

    /// The bytes that [`Program::from_recipe`], or the same [`Config`], makes this program from.
    pub fn recipe(&self) -> &[u8] {
        &self.recipe
    }

    /// Describes the first element at which two final contents of a buffer differ. All NaNs count as equal.
    ///
    /// # Panics
    /// If the program has no such buffer.
    pub fn difference(&self, buffer: usize, got: &[u8], expected: &[u8]) -> Option<String> {
        if got == expected {
            return None;
        }
        let ty = self.buffers[buffer].element;
        if got.len() != expected.len() {
            return Some(format!("buffer {buffer} ({ty}) has {} bytes, not {}", got.len(), expected.len()));
        }
        // The sign of a product's zero sum depends on the order of its terms.
        let zeros_differ = self.family == Family::General;
        let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let differ = |&(_, (a, b)): &(usize, (u64, u64))| match ty.float().map(|f| (f.to_f64(a), f.to_f64(b)))
        {
            Some((x, y)) => a != b && !(x.is_nan() && y.is_nan()) && (zeros_differ || x != y),
            None => a != b,
        };
        let pairs = got.chunks(ty.bytes()).map(bits).zip(expected.chunks(ty.bytes()).map(bits));
        let mut wrong = pairs.enumerate().filter(differ);
        let (index, (got, expected)) = wrong.next()?;
        let show = |bits| {
            ty.float().map_or_else(|| ty.sign_extend(bits).to_string(), |f| format!("{:?}", f.to_f64(bits)))
        };
        let (count, got, expected) = (wrong.count() + 1, show(got), show(expected));
        Some(format!(
            "buffer {buffer} ({ty}) has {count} wrong elements; element {index} is {got}, not {expected}"
        ))
    }

    /// Looks for a smaller program that `fails` too, by trying at most `attempts` simpler recipes. It is still a
    /// generated program; `tegula::reduce` goes much further, to a plain module.
    ///
    /// ```
    /// use tegula_ir::OpKind;
    /// use tegula_smith::{Family, Program};
    ///
    /// let fails = |program: &Program| program.module.walk_all().any(|op| program.module.kind(op) == OpKind::For);
    /// let program = Program::of_family(Family::Attention, 1);
    /// let smaller = program.clone().shrink(10, fails);
    /// assert!(fails(&smaller) && smaller.module.walk_all().count() < program.module.walk_all().count());
    /// ```
    #[must_use]
    pub fn shrink(mut self, mut attempts: usize, mut fails: impl FnMut(&Program) -> bool) -> Program {
        let size = |program: &Program| {
            (
                program.module.walk_all().count(),
                program.buffers.iter().map(|buffer| buffer.bytes.len()).sum::<usize>(),
            )
        };
        // Most recipes give no smaller program, and are not worth an attempt; this bounds those too.
        let mut recipes = attempts.saturating_mul(40);
        let mut span = self.recipe.len().next_power_of_two();
        while span > 0 {
            let (before, mut end) = (size(&self), self.recipe.len());
            while end > 1 && attempts > 0 && recipes > 0 {
                let start = end.saturating_sub(span).max(1);
                for zeros in [0, end - start] {
                    let (head, tail) = (self.recipe.iter().take(start), self.recipe.iter().skip(end));
                    let recipe: Vec<u8> = head.chain(&vec![0; zeros]).chain(tail).copied().collect();
                    let candidate = self.config.program_from_recipe(&recipe);
                    recipes = recipes.saturating_sub(1);
                    if size(&candidate) < size(&self) {
                        attempts = attempts.saturating_sub(1);
                        if fails(&candidate) {
                            self = candidate;
                            break;
                        }
                    }
                }
                end = start.min(self.recipe.len());
            }
            span = if span == 1 && size(&self) < before { 16 } else { span / 2 };
        }
        self
    }
}
