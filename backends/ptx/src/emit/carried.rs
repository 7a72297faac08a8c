//! Values that control flow carries. They live in variables, in the layouts of the values that receive them.

use tegula_ir::Value;

use super::context::Context;
use super::{Result, Tile};
use crate::thread::Operand;

/// The variables of some receivers; `None` for those that hold no data or are not needed.
#[derive(Clone, Default)]
pub(super) struct Receivers(Vec<Option<(Value, Tile)>>);

impl Receivers {
    pub fn new(cx: &mut Context, values: &[Value]) -> Receivers {
        let declare = |&value: &Value| {
            cx.partition
                .placement
                .in_registers(value)
                .then(|| (value, cx.new_variables(value, &cx.layout(value))))
        };
        Receivers(values.iter().map(declare).collect())
    }

    /// Assigns them `values`, and makes the assignments in `others` at the same moment.
    pub fn send(&self, cx: &mut Context, values: &[Value], others: &[(Operand, Operand)]) -> Result {
        let mut assignments = Vec::new();
        for (receiver, &value) in self.0.iter().zip(values) {
            if let Some((receiver, variables)) = receiver
                && cx.variables(value, &cx.layout(*receiver)).as_ref() != Some(variables)
            {
                let contents = cx.contents(value, &cx.layout(*receiver))?;
                assignments.extend(variables.iter().copied().zip(contents.iter().copied()));
            }
        }
        let (variables, contents): (Vec<_>, Vec<_>) = assignments.iter().chain(others).copied().unzip();
        cx.b.assign_all(&variables, &contents);
        Ok(())
    }

    /// Defines each of `values` from the variables in the same position.
    pub fn receive(&self, cx: &mut Context, values: &[Value]) {
        for (receiver, &value) in self.0.iter().zip(values) {
            if let Some((receiver, variables)) = receiver {
                cx.define_variables(value, &cx.layout(*receiver), variables.clone());
            }
        }
    }
}
