//! A plan's decisions as a flat list, for tools that show them beside source lines.

use tegula_ir::{Diagnostic, Family, Op, Verified};
use tegula_passes::plan::{self, Plan, copies::Copy, mma::Engine};

use crate::Options;

/// A fast path that was taken or refused, or a fact about a whole kernel.
#[derive(Clone, Debug)]
pub struct Remark {
    pub entry: String,
    pub op: Option<Op>,
    /// Whether a fast path was taken; `None` for a plain fact.
    pub taken: Option<bool>,
    pub is_about_products: bool,
    pub message: String,
}

fn decision(plan: &Plan<'_>, op: Op) -> Option<(bool, &'static str)> {
    if let Some(mma) = plan.mmas.get(&op) {
        return Some(match mma.engine {
            Engine::Warpgroup => (true, "runs on tensor cores, through wgmma"),
            Engine::Warp => (true, "runs on tensor cores, through mma.sync"),
            Engine::Scalar => (false, "runs without tensor cores"),
        });
    }
    plan.pipeline.loads.get(&op).map(|load| match load.copy {
        Copy::Tensor => (true, "is loaded ahead of its use, through TMA"),
        Copy::Async => (true, "is loaded ahead of its use, through cp.async"),
        Copy::Registers => (true, "is loaded ahead of its use, through registers"),
    })
}

/// The remarks on every entry of `module`.
pub fn remarks(module: &Verified, options: &Options) -> Result<Vec<Remark>, Diagnostic> {
    let mut remarks = Vec::new();
    for entry in module.entries() {
        let pins = options.pins_in(module, entry)?;
        let facts = plan::analyse(module, entry, options.request(&pins))?;
        let plan = plan::plan(&facts)?;
        let mut add = |op: Option<Op>, taken, message: String| {
            let is_about_products = op.is_some_and(|op| module.kind(op).family() == Family::Contraction);
            remarks.push(Remark { entry: entry.name.to_string(), op, taken, is_about_products, message });
        };
        add(
            None,
            None,
            format!("{} threads for each block, in clusters of {}", plan.threads(), plan.cluster),
        );
        for op in module.walk(entry.body) {
            if let Some((taken, what)) = decision(&plan, op) {
                add(Some(op), Some(taken), format!("`{}` {what}", module.kind(op)));
            }
        }
        plan.remarks.iter().for_each(|remark| add(remark.op, Some(false), remark.message.clone()));
    }
    Ok(remarks)
}
