//! Calls that rustc would refuse as they are written.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprCall, ExprMethodCall};

use super::operators::is_plain_place;
use super::{Rewriter, staged_call};
use crate::variables::Uses;

/// The methods that take an index.
const INDEXING: [&str; 7] = ["load", "store", "get", "gather", "combine", "extract", "insert"];

/// The most axes of an index that may mix scalars and host numbers.
const MAX_RANK: usize = 6;

impl Rewriter {
    /// `range(0, 4)` says nothing of its counter's type, so that gets the default of an integer literal.
    pub(super) fn call(&mut self, call: &mut ExprCall) -> Option<TokenStream> {
        visit_mut::visit_expr_call_mut(self, call);
        let Expr::Path(function) = &*call.func else { return None };
        function.path.segments.last().filter(|last| last.ident == "range" && last.arguments.is_none())?;
        Some(
            quote!((match #call { __steps => { __support::Probe(&__steps).staged_counter().like(0); __steps } })),
        )
    }

    pub(super) fn method_call(&mut self, call: &mut ExprMethodCall) -> Option<TokenStream> {
        let arguments_go_first = self.lends_receiver(call);
        visit_mut::visit_expr_method_call_mut(self, call);
        for argument in call.args.iter_mut().filter(|_| INDEXING.iter().any(|name| call.method == name)) {
            if let Expr::Array(index) = argument
                && (2..=MAX_RANK).contains(&index.elems.len())
                && !index.elems.iter().any(|element| matches!(element, Expr::Reference(_) | Expr::Closure(_)))
            {
                let (span, elements) = (index.span(), &index.elems);
                let to_array = staged_call("index", span);
                *argument = Expr::Verbatim(quote_spanned!(span=> __support::Probe((#elements)).#to_array));
            }
        }
        arguments_go_first.then(|| {
            let (mut call, mut names, mut values) = (call.clone(), vec![], vec![]);
            for argument in
                call.args.iter_mut().filter(|argument| !matches!(argument, Expr::Closure(_) | Expr::Path(_)))
            {
                let name = format_ident!("__argument{}", names.len());
                values.push(std::mem::replace(argument, Expr::Verbatim(quote!(#name))));
                names.push(name);
            }
            quote!((match (#(#values,)*) { (#(#names,)*) => #call }))
        })
    }

    /// Whether a branch or loop among the arguments borrows the receiver to carry it, as in
    /// `list.push(if c { list.len() } else { 0 })`. The call would hold its own borrow meanwhile.
    fn lends_receiver(&self, call: &mut ExprMethodCall) -> bool {
        let (mut receiver, mut arguments) = (Uses::default(), Uses::default());
        receiver.visit_expr_mut(&mut call.receiver);
        call.args.iter_mut().for_each(|argument| arguments.visit_expr_mut(argument));
        // Only if nothing is assigned can the receiver be evaluated last.
        is_plain_place(&call.receiver)
            && arguments.branches_or_loops
            && !arguments.assigns_or_jumps
            && arguments.may_change_any_of(&receiver, &self.scope)
    }
}
