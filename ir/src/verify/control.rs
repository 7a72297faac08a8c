//! Rules of loops, branches and terminators.

use super::rules::{Checked, INTEGERS, Named, Rules};
use crate::text::joined;
use crate::{Module, Op, OpKind, Region, Role, ScalarType, Type, Value};

pub(crate) fn check_terminated(m: &Module, region: Region) -> Checked {
    let is_terminated = m.ops(region).next_back().is_some_and(|last| m.kind(last).is_terminator());
    ensure!(is_terminated, "a region must end with a terminator: `yield`, `continue`, `break` or `return`");
    Ok(())
}

/// Checks that a terminator may stand where it does, and gives what its target takes. `returns` are the result
/// types of the function around it.
pub(crate) fn check_exit(m: &Module, op: Op, returns: Option<&[Type]>, checks_types: bool) -> Checked {
    use OpKind::*;
    ensure!(m.next_op(op).is_none(), "a terminator must be the last op of its region");
    let (kind, target) = (m.kind(op), m.exit_target(op));
    let types =
        |values: &[Value]| values.iter().map(|&value| m.ty(value)).collect::<smallvec::SmallVec<[Type; 8]>>();
    let (what, wanted) = match (kind, target.map(|target| (m.kind(target), target))) {
        // The rule of that op checks the types.
        (Yield, Some((If | Reduce | Scan, _))) => return Ok(()),
        (Yield, _) => return Err("it must stand directly in an `if`, `reduce` or `scan`".into()),
        (Break, Some((Loop, target))) => ("the results of the `loop`", types(m.results(target))),
        (Break, _) => return Err("it must stand in a `loop`, with only `if` ops in between".into()),
        (Continue, Some((For | Loop, target))) => {
            let args = m.args(m.regions(target)[0]);
            ("the carried values", types(args.get(usize::from(m.kind(target) == For)..).unwrap_or_default()))
        }
        (Continue, _) => {
            return Err("it must stand in a `for` or `loop`, with only `if` ops in between".into());
        }
        _ => {
            if let Some(around) =
                m.ancestors(op).map(|around| m.kind(around)).find(|kind| !matches!(kind, If | Loop))
            {
                return Err(format!("it cannot leave a `{around}`, only `if` and `loop` ops"));
            }
            ("the results of the function", returns.unwrap_or_default().into())
        }
    };
    let found = types(m.operands(op));
    if found.len() != wanted.len() || (checks_types && found != wanted) {
        let text = |types: &[Type]| joined(types.iter().map(|&ty| m.type_data(ty)), ", ").to_string();
        return Err(format!("expected {what}, ({}), found ({})", text(&wanted), text(&found)));
    }
    Ok(())
}

impl<'m> Rules<'m> {
    /// A view's type says too little for it to be chosen at run time.
    fn no_views(self, mut values: impl Iterator<Item = Named<'m>>) -> Checked {
        values
            .find(|value| value.ty.as_tensor_view().is_some())
            .map_or(Ok(()), |view| view.expected("a tile or token"))
    }

    /// The numbers of region arguments and results, which hold whatever the types are.
    pub(super) fn region_counts(self) -> Checked {
        let (m, op) = (self.m, self.op);
        let count = m.group(op, Role::Values).len();
        let (args, results) = match self.kind() {
            OpKind::For => (count + 1, Some(count)),
            OpKind::Loop => (count, None),
            OpKind::Reduce | OpKind::Scan => {
                ensure!(count > 0, "expected at least one operand");

                (2 * count, Some(count))
            }
            _ => (0, None),
        };
        let found = m.results(op).len();
        ensure!(
            results.is_none_or(|results| results == found),
            "expected {count} results, one for each of its values, found {found}"
        );
        if let Some(crate::Attr::Identities(identities)) = m.attr(op, crate::AttrKey::Identities) {
            ensure!(
                identities.len() == count,
                "expected {count} identities, one for each operand, found {}",
                identities.len()
            );
        }
        for &region in m.regions(op) {
            let found = m.args(region).len();
            ensure!(found == args, "expected {args} region arguments, found {found}");
            check_terminated(m, region)?;
            ensure!(
                m.results(op).is_empty() || !m.is_omitted(region),
                "with results, it needs an `else` region"
            );
        }
        Ok(())
    }

    /// A `yield` gives one value for each result, whatever the types are.
    pub(super) fn yield_counts(self) -> Checked {
        let found = self.m.results(self.op).len();
        if matches!(self.kind(), OpKind::If | OpKind::Reduce | OpKind::Scan) {
            for (name, values) in self.yields() {
                let name = if self.kind() == OpKind::If { name } else { "the yield" };
                ensure!(
                    values.len() == found,
                    "expected {name} to have {found} values, one for each result, found {}",
                    values.len()
                );
            }
        }
        Ok(())
    }

    /// `args` are what the body of a loop takes for the initial values.
    pub(super) fn carried(self, args: &'m [Value]) -> Checked {
        self.no_views(self.list("carried value", args).chain(self.results()))?;
        self.group(Role::Values)
            .zip(self.list("carried value", args))
            .try_for_each(|(init, arg)| self.same_type(init, arg))
    }

    pub(super) fn for_loop(self) -> Checked {
        let (lower, args) = (self.get(Role::Lower), self.m.args(self.m.regions(self.op)[0]));
        self.scalar_of(lower, INTEGERS)?;
        self.alike(self.operands().take(3).chain(self.list("the counter, body argument", &args[..1])))?;
        self.carried(&args[1..])?;
        self.results()
            .zip(self.group(Role::Values))
            .try_for_each(|(result, init)| self.same_type(result, init))
    }

    pub(super) fn branch(self) -> Checked {
        self.scalar_of(self.get(Role::Condition), &[ScalarType::I1])?;

        self.no_views(self.results())?;
        self.yield_counts()?;
        self.yields().try_for_each(|(name, values)| {
            self.list(name, values)
                .zip(self.results())
                .try_for_each(|(value, result)| self.same_type(value, result))
        })
    }

    /// What each region yields, unless it ends otherwise.
    fn yields(self) -> impl Iterator<Item = (&'static str, &'m [Value])> {
        let ends = self.m.regions(self.op).iter().map(move |&region| self.m.terminator(region));
        let named = ["the `then` region's yield", "the `else` region's yield"].into_iter().zip(ends);
        named
            .filter(move |&(_, end)| self.m.kind(end) == OpKind::Yield)
            .map(move |(name, end)| (name, self.m.operands(end)))
    }
}
