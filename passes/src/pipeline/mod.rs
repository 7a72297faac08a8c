//! Runs passes, ours and yours, one after another.
//!
//! ```
//! use tegula_passes::Pipeline;
//!
//! let module = tegula_ir::parse(
//!     "testing$func @f(%x: tile<i32>) -> tile<i32> {
//!        %zero = constant <i32: 0> : tile<i32>
//!        %sum = addi %x, %zero : tile<i32>
//!        return %sum : tile<i32>
//!      }",
//! )?;
//! let module = Pipeline::parse("canonicalize,dce")?.run(module)?;
//! assert_eq!(module.walk_all().count(), 1);
//! # Ok::<(), tegula_ir::Diagnostic>(())
//! ```

mod registry;

use std::time::{Duration, Instant};

use tegula_ir::{Diagnostic, Diagnostics, Module, Verified};

pub use self::registry::{PassOptions, Registry, RegistryOf, SendRegistry, StandardPass};

/// A change to a module. Any `FnMut(&mut Module) -> Result<(), Diagnostic>` is one.
pub trait Pass {
    /// Changes `module`, which must verify afterwards.
    fn run(&mut self, module: &mut Module) -> Result<(), Diagnostic>;

    /// Whether it takes a module with open or mixed types. Otherwise its input is verified first.
    fn takes_open_types(&self) -> bool {
        false
    }
}

impl<F: FnMut(&mut Module) -> Result<(), Diagnostic>> Pass for F {
    fn run(&mut self, module: &mut Module) -> Result<(), Diagnostic> {
        self(module)
    }
}

/// A boxed form that can hold the pass `P`.
pub trait Holds<P>: Pass {
    /// Boxes `pass`.
    fn boxed(pass: P) -> Box<Self>;
}

impl<'a, P: Pass + 'a> Holds<P> for dyn Pass + 'a {
    fn boxed(pass: P) -> Box<Self> {
        Box::new(pass)
    }
}

impl<'a, P: Pass + Send + 'a> Holds<P> for dyn Pass + Send + 'a {
    fn boxed(pass: P) -> Box<Self> {
        Box::new(pass)
    }
}

/// What [`Pipeline::run_with`] tells of each pass, once it has run.
#[non_exhaustive]
pub struct Step<'a> {
    /// Its name.
    pub pass: &'a str,
    /// How long it took; zero where there is no clock, as on `wasm32-unknown-unknown`.
    pub time: Duration,
    /// What it left; not yet verified.
    pub module: &'a Module,
}

/// A pipeline of passes that own their state.
pub type Pipeline = PipelineOf<dyn Pass>;

/// A pipeline that can move to another thread, and whose passes may borrow.
///
/// ```
/// use tegula_ir::Module;
/// use tegula_passes::pipeline::SendPipeline;
///
/// let (module, mut ops) = (tegula_ir::parse("entry @k() { %unused = iota : tile<4xi32> }")?, 0);
/// let count = |module: &mut Module| {
///     ops = module.walk_all().count();
///     Ok(())
/// };
/// let mut pipeline = SendPipeline::parse("dce")?.then("count", count);
/// std::thread::scope(|scope| scope.spawn(move || pipeline.run(module)).join().unwrap())?;
/// assert_eq!(ops, 1);
/// # Ok::<(), tegula_ir::Diagnostic>(())
/// ```
pub type SendPipeline<'a> = PipelineOf<dyn Pass + Send + 'a>;

/// Passes in order, each boxed as a `B`. The module is verified after each, so that a fault is put down to the pass
/// that made it.
pub struct PipelineOf<B: ?Sized> {
    passes: Vec<(String, Box<B>)>,
}

impl<B: ?Sized> Default for PipelineOf<B> {
    fn default() -> Self {
        Self { passes: Vec::new() }
    }
}

impl<B: ?Sized + Holds<StandardPass>> PipelineOf<B> {
    /// A pipeline with no passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// The standard passes that `text` names, as in `canonicalize,unroll{max=8},cse`. To name passes of your own
    /// too, see [`Registry`].
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        RegistryOf::standard().parse(text)
    }

    /// This pipeline, then `pass`.
    #[must_use]
    pub fn then<P: Pass>(mut self, name: &str, pass: P) -> Self
    where
        B: Holds<P>,
    {
        self.passes.push((name.into(), B::boxed(pass)));
        self
    }

    /// Runs every pass.
    pub fn run(&mut self, module: Module) -> Result<Verified, Diagnostics> {
        self.run_with(module, |_| {})
    }

    /// Runs every pass, and calls `observe` after each: for dumps and timings.
    pub fn run_with(
        &mut self,
        mut module: Module,
        mut observe: impl FnMut(Step),
    ) -> Result<Verified, Diagnostics> {
        let mut culprit = None;
        let blame = |errors: Diagnostics, culprit: Option<&str>| match culprit {
            Some(name) => Diagnostic::from(errors)
                .with_note(Diagnostic::new(format_args!("the pass `{name}` left it so")))
                .into(),
            None => errors,
        };
        for (name, pass) in &mut self.passes {
            let takes_open_types = pass.takes_open_types();
            let checked = if takes_open_types { module.check_structure() } else { module.check() };
            checked.map_err(|errors| blame(errors, culprit))?;
            let start = cfg!(not(all(target_family = "wasm", target_os = "unknown"))).then(Instant::now);
            pass.run(&mut module)?;
            observe(Step {
                pass: name,
                time: start.map(|start| start.elapsed()).unwrap_or_default(),
                module: &module,
            });
            // Types were not checked before such a pass, so a fault in them may be the input's.
            culprit = (!takes_open_types).then_some(name.as_str());
        }
        module.verify().map_err(|errors| blame(errors, culprit))
    }
}
