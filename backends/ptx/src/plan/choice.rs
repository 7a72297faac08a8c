//! A decision about a fast path, which keeps its reason if it is refused.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use tegula_ir::Op;

pub type Reason = Cow<'static, str>;

#[derive(Clone, Debug)]
pub enum Choice<T = ()> {
    Taken(T),
    Refused(Reason),
}

impl<T> Choice<T> {
    pub fn taken(&self) -> Option<&T> {
        match self {
            Choice::Taken(choice) => Some(choice),
            Choice::Refused(_) => None,
        }
    }

    pub fn is_taken(&self) -> bool {
        self.taken().is_some()
    }

    pub fn refusal(&self) -> Option<&str> {
        match self {
            Choice::Taken(_) => None,
            Choice::Refused(reason) => Some(reason),
        }
    }

    /// For a decision that rests on this one, with `?`.
    pub fn required(&self) -> Result<&T, Reason> {
        match self {
            Choice::Taken(choice) => Ok(choice),
            Choice::Refused(reason) => Err(reason.clone()),
        }
    }
}

impl<T> From<Result<T, Reason>> for Choice<T> {
    fn from(result: Result<T, Reason>) -> Choice<T> {
        result.map_or_else(Choice::Refused, Choice::Taken)
    }
}

/// Refuses unless `condition` holds.
pub fn require(condition: bool, otherwise: &'static str) -> Result<(), Reason> {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}

/// A choice for each op to which it applies.
pub struct Choices<T>(FxHashMap<Op, Choice<T>>);

impl<T> Choices<T> {
    pub fn get(&self, op: Op) -> Option<&T> {
        self.0.get(&op)?.taken()
    }

    pub fn is_taken(&self, op: Op) -> bool {
        self.get(op).is_some()
    }

    pub fn refusal(&self, op: Op) -> Option<&str> {
        self.0.get(&op)?.refusal()
    }

    /// In no particular order.
    pub fn taken(&self) -> impl Iterator<Item = (Op, &T)> + Clone {
        self.0.iter().filter_map(|(&op, choice)| Some((op, choice.taken()?)))
    }
}

impl<T> Default for Choices<T> {
    fn default() -> Choices<T> {
        Choices(FxHashMap::default())
    }
}

impl<T> FromIterator<(Op, Result<T, Reason>)> for Choices<T> {
    fn from_iter<I: IntoIterator<Item = (Op, Result<T, Reason>)>>(results: I) -> Choices<T> {
        Choices(results.into_iter().map(|(op, result)| (op, result.into())).collect())
    }
}
