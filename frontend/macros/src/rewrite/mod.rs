//! Rewrites control flow and operators so that their operands' types choose the stage.
//!
//! Each arm and loop body becomes a labelled block that gives an `Option`, which is `None` after a jump. The variables
//! that a branch or loop may change are listed in a local macro, whose hygiene makes the list immune to shadowing.

mod calls;
mod loops;
mod operators;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Block, Error, Expr, FnArg, Ident, ItemFn, Lifetime, Pat, Stmt, parse_quote};

use crate::variables::{Binding, Scope, Uses, declare, is_mutable_reference, is_output};
use loops::OpenLoop;

pub fn function(frontend: &syn::Path, function: &mut ItemFn, is_kernel: bool) -> syn::Result<()> {
    let mut rewriter = Rewriter {
        scope: vec![],
        context: Context { is_kernel, ..Context::default() },
        serial: 0,
        errors: vec![],
    };
    for input in &mut function.sig.inputs {
        match input {
            FnArg::Typed(input) => match &mut *input.pat {
                Pat::Ident(name) if is_kernel && is_output(&input.ty) => {
                    rewriter.scope.push((name.ident.clone(), Binding::Output))
                }
                pattern => declare(&mut rewriter.scope, pattern, is_mutable_reference(&input.ty)),
            },
            FnArg::Receiver(receiver) => {
                let text = quote!(#receiver).to_string();
                let binding = match (text.contains("mut "), text.contains('&')) {
                    (false, _) => Binding::Immutable,
                    (true, false) => Binding::Mutable,
                    (true, true) => Binding::MutableReference,
                };
                rewriter.scope.push((Ident::new("self", receiver.self_token.span), binding));
            }
        }
    }
    rewriter.visit_block_mut(&mut function.block);
    let (frame, statements) = (rewriter.context.frame(), &function.block.stmts);
    *function.block = parse_quote!({
        #[allow(unused_imports)]
        use #frontend::support::{
            self as __support, HostEq as _, HostGe as _, HostGt as _, HostLe as _, HostLt as _, HostNe as _, HostRange as _,
            KnownVariable as _, OpaqueVariable as _, ScalarRange as _, TileComparison as _,
            OpenCounter as _, OtherCounter as _, UniformIndex as _, MixedIndex as _, Ordinary as _, ConstantShapes as _,
            OtherShapes as _, LeftRepeats as _, RightRepeats as _, NeitherRepeats as _,
        };
        #frame
        #(#statements)*
    });
    function.attrs.push(parse_quote! {
        #[allow(unreachable_code, unused_labels, unused_braces, unused_parens, unused_macros, unused_mut)]
    });
    function.attrs.push(parse_quote!(#[allow(clippy::complexity, clippy::style, clippy::never_loop)]));
    rewriter.errors.into_iter().next().map_or(Ok(()), Err)
}

/// What belongs to one function or closure.
#[derive(Default)]
struct Context {
    is_kernel: bool,
    returns: bool,
    loops: Vec<OpenLoop>,
    /// The labels of the arms and bodies around this place.
    blocks: Vec<Lifetime>,
}

impl Context {
    fn frame(&self) -> Option<TokenStream> {
        self.returns.then(|| quote!(let __frame = __support::Frame::new();))
    }

    /// Leaves the innermost arm or body, after a jump.
    fn unwind(&self) -> TokenStream {
        match self.blocks.last() {
            Some(label) => quote!(break #label ::core::option::Option::None),
            None if self.is_kernel => quote!(return),
            None => quote!(__support::diverged()),
        }
    }
}

struct Rewriter {
    scope: Scope,
    context: Context,
    serial: usize,
    errors: Vec<Error>,
}

fn has_let(condition: &Expr) -> bool {
    match condition {
        Expr::Binary(chain) if matches!(chain.op, BinOp::And(_)) => {
            has_let(&chain.left) || has_let(&chain.right)
        }
        _ => matches!(condition, Expr::Let(_)),
    }
}

/// Defines the macro `name`, which lends `places` as a list of variables.
fn variable_list(name: &Ident, places: &[TokenStream]) -> TokenStream {
    quote!(macro_rules! #name { () => { &mut [#(&mut __support::Probe(&mut #places).staged_variable()),*] }; })
}

/// A call of a `Probe`'s method. `#[track_caller]` reports `span` only if the brackets have it too.
fn staged_call(operation: &str, span: Span) -> TokenStream {
    let method = format_ident!("staged_{operation}", span = span);
    quote_spanned!(span=> #method())
}

/// Lends the content of the option `name` as a result.
fn result(name: &Ident) -> TokenStream {
    quote!(#name.as_mut().map(|__value| __support::Probe(__value).staged_variable()).as_mut().map(|__value| __value as _))
}

impl Rewriter {
    fn fresh(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn scoped<T>(&mut self, visit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        let result = visit(self);
        self.scope.truncate(outer);
        result
    }

    fn changed_by(&self, code: impl FnOnce(&mut Uses)) -> Vec<TokenStream> {
        let mut uses = Uses::default();
        code(&mut uses);
        uses.changed(&self.scope)
    }

    /// An arm or body as an expression that gives an `Option`.
    fn optional(&mut self, code: impl FnOnce(&mut Self) -> TokenStream) -> TokenStream {
        let label = Lifetime::new(&format!("'__block{}", self.fresh()), Span::call_site());
        self.context.blocks.push(label.clone());
        let code = self.scoped(code);
        self.context.blocks.pop();
        quote!(#label: { ::core::option::Option::Some(#code) })
    }

    fn block(&mut self, block: &mut Block) -> TokenStream {
        self.visit_block_mut(block);
        quote!(#block)
    }

    fn expression(&mut self, expression: &mut Expr) -> TokenStream {
        self.visit_expr_mut(expression);
        quote!(#expression)
    }

    fn branch(&mut self, branch: &mut syn::ExprIf) -> TokenStream {
        let places = self.changed_by(|uses| {
            uses.visit_block_mut(&mut branch.then_branch);
            branch.else_branch.iter_mut().for_each(|(_, otherwise)| uses.visit_expr_mut(otherwise));
        });
        let serial = self.fresh();
        let [state, list, first, second] =
            ["branch", "variables", "first", "second"].map(|name| format_ident!("__{name}{serial}"));
        let condition = self.expression(&mut branch.cond);
        let then = self.optional(|this| this.block(&mut branch.then_branch));
        let otherwise = self
            .optional(|this| branch.else_branch.as_mut().map_or(quote!(()), |(_, arm)| this.expression(arm)));
        let (definition, unwind) = (variable_list(&list, &places), self.context.unwind());
        let begin = quote_spanned!(branch.if_token.span=> __support::Branch::new(#condition, #list!()));
        let (first_result, second_result) = (result(&first), result(&second));
        quote!({
            #definition
            let mut #state = #begin;
            let mut #first = if #state.enter(true) { #then } else { ::core::option::Option::None };
            let mut #second = __support::same_type(&#first);
            #state.leave(#first_result, #list!());
            if #state.enter(false) { #second = #otherwise; }
            #state.leave(#second_result, #list!());
            let mut #first = #first.or(#second);
            #state.finish(#first_result, #list!());
            match #first { ::core::option::Option::Some(__value) => __value, ::core::option::Option::None => #unwind }
        })
    }

    fn return_(&mut self, exit: &mut syn::ExprReturn) -> TokenStream {
        let (span, value) =
            (exit.return_token.span, exit.expr.as_mut().map_or(quote!(()), |value| self.expression(value)));
        if !self.context.is_kernel {
            self.context.returns = true;
            let leave = quote_spanned!(span=> leave());
            return quote!({ let __value = #value; __frame.#leave; return __value });
        }
        self.context.loops.iter_mut().for_each(|open| open.leaves_early = true);
        let (end, unwind) = (quote_spanned!(span=> __support::end_block()), self.context.unwind());
        quote!({ let () = #value; #end; #unwind })
    }

    fn closure(&mut self, closure: &mut syn::ExprClosure) {
        let outer = std::mem::take(&mut self.context);
        self.scoped(|this| {
            closure.inputs.iter_mut().for_each(|input| declare(&mut this.scope, input, false));
            this.visit_expr_mut(&mut closure.body);
        });
        if let Some(frame) = std::mem::replace(&mut self.context, outer).frame() {
            let body = &closure.body;
            *closure.body = Expr::Verbatim(quote!({ #frame #body }));
        }
    }
}

impl VisitMut for Rewriter {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        let on_host = has_let(expression);
        let rewritten = match expression {
            Expr::If(branch) if !has_let(&branch.cond) => Some(self.branch(branch)),
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.visit_expr_mut(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
                None
            }
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => Some(self.repetition(expression)),
            Expr::Break(_) | Expr::Continue(_) => {
                self.jump(expression).map_err(|error| self.errors.push(error)).ok()
            }
            Expr::Return(exit) => Some(self.return_(exit)),
            Expr::Binary(binary) if !on_host => self.operator(binary),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Closure(closure) => return self.closure(closure),
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                return declare(&mut self.scope, &mut test.pat, false);
            }
            Expr::Repeat(array) => return self.visit_expr_mut(&mut array.expr),
            Expr::Const(_) => None,
            _ => return visit_mut::visit_expr_mut(self, expression),
        };
        if let Some(tokens) = rewritten {
            *expression = Expr::Verbatim(tokens);
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| {
            for statement in &mut block.stmts {
                let Stmt::Local(local) = statement else {
                    this.visit_stmt_mut(statement);
                    continue;
                };
                local.init.iter_mut().for_each(|init| this.visit_local_init_mut(init));
                let (first, value) = (this.scope.len(), local.init.as_ref().map(|init| &*init.expr));
                declare(
                    &mut this.scope,
                    &mut local.pat,
                    matches!(value, Some(Expr::Reference(value)) if value.mutability.is_some()),
                );
                this.scope[first..]
                    .iter_mut()
                    .filter(|_| value.is_none())
                    .for_each(|variable| variable.1 = Binding::Deferred);
            }
        });
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| {
            declare(&mut this.scope, &mut arm.pat, false);
            this.visit_expr_mut(&mut arm.body);
        });
    }

    // These hold only constant expressions and other functions.
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
}
