//! Passes by name, and the text of a pipeline.

use std::fmt;
use std::str::FromStr;

use tegula_ir::{Diagnostic, Module};

use super::{Holds, Pass, PipelineOf};
use crate::transform;

type Factory<B> = Box<dyn Fn(&PassOptions) -> Result<Box<B>, Diagnostic>>;

struct Registered<B: ?Sized> {
    name: String,
    summary: String,
    /// Each option with its default.
    options: Vec<(String, String)>,
    make: Factory<B>,
}

/// The options of one pass in a pipeline: those given, and the defaults of the rest.
pub struct PassOptions<'a> {
    pass: &'a str,
    values: Vec<(&'a str, &'a str)>,
}

impl PassOptions<'_> {
    /// The value of the option `name`.
    pub fn get<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Result<T, Diagnostic> {
        let error = |problem: &dyn fmt::Display| {
            Diagnostic::new(format_args!("option `{name}` of `{}`: {problem}", self.pass))
        };
        let (_, value) = self
            .values
            .iter()
            .rfind(|option| option.0 == name)
            .ok_or_else(|| error(&"it is not registered"))?;
        value.parse().map_err(|problem| error(&format_args!("`{value}`: {problem}")))
    }
}

/// The passes that the text of a [`Pipeline`](super::Pipeline) can name.
pub type Registry = RegistryOf<dyn Pass>;

/// The passes that the text of a [`SendPipeline`](super::SendPipeline) can name.
pub type SendRegistry<'a> = RegistryOf<dyn Pass + Send + 'a>;

/// Passes by name, each boxed as a `B`. It prints as a list of them.
pub struct RegistryOf<B: ?Sized> {
    passes: Vec<Registered<B>>,
}

/// One of the passes of this crate.
pub struct StandardPass(Standard);

enum Standard {
    InferTypes,
    Transform(Box<dyn Fn(&mut Module) + Send>),
}

impl Pass for StandardPass {
    fn run(&mut self, module: &mut Module) -> Result<(), Diagnostic> {
        match &self.0 {
            Standard::InferTypes => crate::infer_types(module)?,
            Standard::Transform(transform) => transform(module),
        }
        Ok(())
    }

    fn takes_open_types(&self) -> bool {
        matches!(self.0, Standard::InferTypes)
    }
}

fn infallible(transform: impl Fn(&mut Module) + Send + 'static) -> StandardPass {
    StandardPass(Standard::Transform(Box::new(transform)))
}

impl<B: ?Sized + Holds<StandardPass>> RegistryOf<B> {
    /// The passes of this crate.
    pub fn standard() -> Self {
        let plain: [(_, _, fn(&mut Module)); 7] = [
            (
                "canonicalize",
                "fold constants and apply identities that keep every bit",
                transform::canonicalize,
            ),
            ("cse", "compute equal pure ops once", transform::cse),
            ("dce", "remove unused ops, loads and carried values", transform::dce),
            ("licm", "move invariant pure ops out of loops", transform::licm),
            (
                "ranges",
                "remove the comparisons, asserts and masks that integer ranges prove",
                transform::fold_ranges,
            ),
            ("simplify-tokens", "remove token orderings that others imply", transform::simplify_tokens),
            ("fuse-fma", "fuse a product and its sum, which changes rounding", transform::fuse_fma),
        ];
        let mut registry = Self { passes: Vec::new() };
        registry.add("infer-types", "solve open types and insert broadcasts", &[], |_| {
            Ok(StandardPass(Standard::InferTypes))
        });
        for (name, summary, transform) in plain {
            registry.add(name, summary, &[], move |_| Ok(infallible(transform)));
        }
        let limits = [("max", "8"), ("max-ops", "4096")];
        registry.add("unroll", "unroll `for` loops with a constant number of trips", &limits, |options| {
            let (max_trips, max_ops) = (options.get("max")?, options.get("max-ops")?);
            Ok(infallible(move |module| transform::unroll(module, max_trips, max_ops)))
        });
        registry.add(
            "split-loops",
            "split a `for` where a test of its counter changes",
            &limits[1..],
            |options| {
                let max_ops = options.get("max-ops")?;
                Ok(infallible(move |module| transform::split_loops(module, max_ops)))
            },
        );
        registry
    }

    /// Adds a pass, in place of any of this name. `options` are its option names and their defaults, and `make`
    /// gets their values.
    pub fn add<P: Pass>(
        &mut self,
        name: &str,
        summary: &str,
        options: &[(&str, &str)],
        make: impl Fn(&PassOptions) -> Result<P, Diagnostic> + 'static,
    ) -> &mut Self
    where
        B: Holds<P>,
    {
        self.passes.retain(|pass| pass.name != name);
        self.passes.push(Registered {
            name: name.into(),
            summary: summary.into(),
            options: options.iter().map(|&(name, default)| (name.into(), default.into())).collect(),
            make: Box::new(move |options| make(options).map(B::boxed)),
        });
        self
    }

    /// The pipeline that `text` spells: names between commas, each with any options in braces, as in
    /// `canonicalize,unroll{max=8 max-ops=500},cse`.
    pub fn parse(&self, text: &str) -> Result<PipelineOf<B>, Diagnostic> {
        let (mut pipeline, mut rest) = (PipelineOf::new(), text.trim());
        while !rest.is_empty() {
            let (name, mut options);
            (name, rest) = rest.split_at(rest.find([',', '{']).unwrap_or(rest.len()));
            options = "";
            if let Some(braced) = rest.strip_prefix('{') {
                let unclosed = || {
                    Diagnostic::new(format_args!("the options of `{}` have no closing brace", name.trim()))
                };
                (options, rest) = braced.split_once('}').ok_or_else(unclosed)?;
            }
            pipeline.passes.push((name.trim().into(), self.make(name.trim(), options)?));
            rest = match rest.trim_start().strip_prefix(',') {
                Some(next) => next.trim_start(),
                None if rest.trim().is_empty() => "",
                None => {
                    return Err(Diagnostic::new(format_args!("expected a comma before `{}`", rest.trim())));
                }
            };
        }
        Ok(pipeline)
    }

    fn make(&self, name: &str, options: &str) -> Result<Box<B>, Diagnostic> {
        let Some(pass) = self.passes.iter().find(|pass| pass.name == name) else {
            let names: Vec<_> = self.passes.iter().map(|pass| pass.name.as_str()).collect();
            return Err(Diagnostic::new(format_args!(
                "there is no pass `{name}`; the passes are {}",
                names.join(", ")
            )));
        };
        let mut values: Vec<_> =
            pass.options.iter().map(|(name, default)| (name.as_str(), default.as_str())).collect();
        let names: Vec<_> = values.iter().map(|option| option.0).collect();
        for option in options.split([',', ' ']).filter(|option| !option.is_empty()) {
            let problem = match option.split_once('=') {
                Some((key, value)) if names.contains(&key) => {
                    values.push((key, value));
                    continue;
                }
                _ if names.is_empty() => "it takes no options".into(),
                _ => format!("its options are {}, each as NAME=VALUE", names.join(", ")),
            };
            return Err(Diagnostic::new(format_args!("`{name}` cannot take `{option}`: {problem}")));
        }
        (pass.make)(&PassOptions { pass: name, values })
    }
}

impl<B: ?Sized> fmt::Display for RegistryOf<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.passes.iter().try_for_each(|pass| {
            let options: Vec<_> =
                pass.options.iter().map(|(name, default)| format!("{name}={default}")).collect();
            let braces =
                if options.is_empty() { String::new() } else { format!("{{{}}}", options.join(" ")) };
            writeln!(f, "  {:<28} {}", format!("{}{braces}", pass.name), pass.summary)
        })
    }
}
