//! `for`, `while` and `loop`, and the jumps out of them.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Error, Expr, Ident, Lifetime, parse_quote};

use super::{Rewriter, has_let, result, staged_call, variable_list};
use crate::variables::declare;

/// A loop that is being rewritten.
pub(super) struct OpenLoop {
    serial: usize,
    label: Option<Lifetime>,
    pub leaves_early: bool,
    has_value: bool,
    /// Jumps to outer loops, each with the flag that takes it out of this one.
    escapes: Vec<(Ident, Expr)>,
}

impl Rewriter {
    /// `a..b` at the root of a chain of calls may be a range of scalars.
    fn source(&mut self, source: &mut Expr) {
        match source {
            Expr::Paren(inner) => self.source(&mut inner.expr),
            Expr::MethodCall(call) => {
                self.source(&mut call.receiver);
                call.args.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
            }
            Expr::Range(syn::ExprRange { start: Some(start), limits, end: Some(end), .. }) => {
                let closed = if matches!(limits, syn::RangeLimits::Closed(_)) { "_inclusive" } else { "" };
                let call = staged_call(&format!("range{closed}"), limits.span());
                let (start, end) = (self.expression(start), self.expression(end));
                *source = Expr::Verbatim(quote!(__support::Probe((#start, #end)).#call));
            }
            _ => self.visit_expr_mut(source),
        }
    }

    /// `for`, `while` or `loop`.
    pub(super) fn repetition(&mut self, repetition: &mut Expr) -> TokenStream {
        let mut places = self.changed_by(|uses| match &mut *repetition {
            Expr::ForLoop(each) => uses.visit_block_mut(&mut each.body),
            other => uses.visit_expr_mut(other),
        });
        let serial = self.fresh();
        let [state, list, value] =
            ["loop", "variables", "value"].map(|name| format_ident!("__{name}{serial}"));
        let (label, span) = match &mut *repetition {
            Expr::ForLoop(each) => {
                self.source(&mut each.expr);
                (&each.label, each.for_token.span)
            }
            Expr::While(each) => (&each.label, each.while_token.span),
            Expr::Loop(each) => (&each.label, each.loop_token.span),
            _ => unreachable!("only loops come here"),
        };
        let label = label.as_ref().map(|label| label.name.clone());
        self.context.loops.push(OpenLoop {
            serial,
            label,
            leaves_early: false,
            has_value: false,
            escapes: vec![],
        });
        let body = self.optional(|this| this.loop_body(repetition, &state, &list));
        let open = self.context.loops.pop().expect("it was pushed above");
        let (leaves_early, round) = (open.leaves_early, quote!(#state.round(#list!())));
        let (begin, next) = match repetition {
            Expr::ForLoop(syn::ExprForLoop { pat, expr, .. }) => (
                quote_spanned!(span=> __support::Loop::over(#expr, #leaves_early)),
                quote!(let ::core::option::Option::Some(#pat) = #state.item(#list!())),
            ),
            Expr::While(each) if has_let(&each.cond) => {
                (quote_spanned!(span=> __support::Loop::<bool>::on_condition()), round)
            }
            Expr::While(_) => (quote_spanned!(span=> __support::Loop::on_condition()), round),
            _ => (quote_spanned!(span=> __support::Loop::<__support::Flag>::on_condition()), round),
        };

        let (flags, jumps): (Vec<_>, Vec<_>) = open.escapes.into_iter().unzip();
        places.extend(flags.iter().map(|flag| quote!(#flag)));
        let onward: Vec<_> = flags
            .iter()
            .zip(jumps)
            .map(|(flag, jump)| self.expression(&mut parse_quote!(if #flag { #jump })))
            .collect();
        let (definition, unwind, value_result) =
            (variable_list(&list, &places), self.context.unwind(), result(&value));
        let (declaration, end) = match open.has_value {
            true => (
                quote!(::core::option::Option::None),
                quote!(match #value { ::core::option::Option::Some(__value) => __value, _ => #unwind }),
            ),
            false => (quote!(::core::option::Option::None::<()>), quote!()),
        };
        quote!({
            #(let mut #flags = __support::Flag::new(false);)*
            let mut #value = #declaration;
            #definition
            let mut #state = #begin;
            while #next {
                let __end: ::core::option::Option<()> = #body;
                #state.leave(__end.is_some(), #list!());
            }
            #state.finish(#value_result, #list!());
            if #state.escaped { #unwind }
            #(#onward;)*
            #end
        })
    }

    fn loop_body(&mut self, repetition: &mut Expr, state: &Ident, list: &Ident) -> TokenStream {
        match repetition {
            Expr::ForLoop(each) => {
                declare(&mut self.scope, &mut each.pat, false);
                self.block(&mut each.body)
            }
            Expr::While(each) => {
                let (on_host, unwind) = (has_let(&each.cond), self.context.unwind());
                let (condition, body) = (self.expression(&mut each.cond.clone()), self.block(&mut each.body));
                match on_host {
                    true => quote!(if #condition #body else { #state.test(false, #list!()); #unwind }),
                    false => {
                        quote!({ let __holds = #condition; if #state.test(__holds, #list!()) #body else { #unwind } })
                    }
                }
            }
            Expr::Loop(each) => self.block(&mut each.body),
            _ => unreachable!("only loops come here"),
        }
    }

    /// `break` or `continue`. Tile IR jumps only within the nearest loop, so a jump further sets a flag and breaks.
    pub(super) fn jump(&mut self, jump: &mut Expr) -> syn::Result<TokenStream> {
        let (span, original) = (jump.span(), jump.clone());
        let (label, value, mut kind) = match jump {
            Expr::Break(jump) => {
                (jump.label.clone(), jump.expr.as_mut().map(|value| self.expression(value)), quote!(Break))
            }
            Expr::Continue(jump) => (jump.label.clone(), None, quote!(Continue)),
            _ => unreachable!("only jumps come here"),
        };
        let (unwind, flag) = (self.context.unwind(), format_ident!("__flag{}", self.fresh()));
        let has_target = self.context.loops.iter().any(|open| label.is_none() || open.label == label);
        let open = self.context.loops.last_mut().filter(|_| has_target);
        let open = open.ok_or_else(|| Error::new(span, "in a kernel, only a loop can be jumped out of"))?;
        let [state, list, slot] =
            ["loop", "variables", "value"].map(|name| format_ident!("__{name}{}", open.serial));
        let mixed =
            || Error::new(span, "a jump to an outer loop cannot be mixed with a `break` that has a value");
        let (mut before, mut lent, mut after) = (quote!(), quote!(::core::option::Option::None), quote!());
        if label.is_some() && open.label != label {
            if value.is_some() || open.has_value {
                return Err(mixed());
            }
            (before, after) = (
                quote!(let __unset = ::core::mem::replace(&mut #flag, __support::Flag::new(true));),
                quote!(if #state.at_run_time { #flag = __unset; }),
            );
            open.escapes.push((flag, original));
            kind = quote!(Break);
        } else if let Some(value) = value {
            if !open.escapes.is_empty() {
                return Err(mixed());
            }
            (before, lent, open.has_value) =
                (quote!(#slot = ::core::option::Option::Some(#value);), result(&slot), true);
        }
        open.leaves_early |= kind.to_string() == "Break";
        let call = quote_spanned!(span=> jump(__support::Jump::#kind, #lent, #list!()));
        Ok(quote!({ #before #state.#call; #after #unwind }))
    }
}
