//! Comparisons, `&&` and `||`, and the broadcasting of every operator's operands.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{BinOp, Expr, ExprBinary, Ident};

use super::{Rewriter, staged_call};
use crate::variables::Uses;

/// The most axes that a constant shape has.
const MAX_RANK: usize = 5;

enum Operator {
    /// With the name of its trait.
    Arithmetic(&'static str),
    Assignment(&'static str),
    /// With the name of its method.
    Comparison(&'static str),
    /// With the value of its left side that decides it.
    ShortCircuit(bool),
}

fn classify(operator: BinOp) -> Option<Operator> {
    use {BinOp as B, Operator::*};
    Some(match operator {
        B::Add(_) => Arithmetic("Add"),
        B::Sub(_) => Arithmetic("Sub"),
        B::Mul(_) => Arithmetic("Mul"),
        B::Div(_) => Arithmetic("Div"),
        B::Rem(_) => Arithmetic("Rem"),
        B::BitAnd(_) => Arithmetic("BitAnd"),
        B::BitOr(_) => Arithmetic("BitOr"),
        B::BitXor(_) => Arithmetic("BitXor"),
        B::Shl(_) => Arithmetic("Shl"),
        B::Shr(_) => Arithmetic("Shr"),
        B::AddAssign(_) => Assignment("AddAssign"),
        B::SubAssign(_) => Assignment("SubAssign"),
        B::MulAssign(_) => Assignment("MulAssign"),
        B::DivAssign(_) => Assignment("DivAssign"),
        B::RemAssign(_) => Assignment("RemAssign"),
        B::BitAndAssign(_) => Assignment("BitAndAssign"),
        B::BitOrAssign(_) => Assignment("BitOrAssign"),
        B::BitXorAssign(_) => Assignment("BitXorAssign"),
        B::ShlAssign(_) => Assignment("ShlAssign"),
        B::ShrAssign(_) => Assignment("ShrAssign"),
        B::Eq(_) => Comparison("eq"),
        B::Ne(_) => Comparison("ne"),
        B::Lt(_) => Comparison("lt"),
        B::Le(_) => Comparison("le"),
        B::Gt(_) => Comparison("gt"),
        B::Ge(_) => Comparison("ge"),
        B::And(_) => ShortCircuit(false),
        B::Or(_) => ShortCircuit(true),
        _ => return None,
    })
}

/// Whether it is certainly no tile.
fn is_host_value(expression: &Expr) -> bool {
    match expression {
        Expr::Lit(_) | Expr::Cast(_) | Expr::Reference(_) => true,
        Expr::Unary(unary) => !matches!(unary.op, syn::UnOp::Deref(_)) && is_host_value(&unary.expr),
        Expr::Paren(inner) => is_host_value(&inner.expr),
        _ => false,
    }
}

/// Whether evaluating it twice does no more than once.
pub(super) fn is_plain_place(expression: &Expr) -> bool {
    match expression {
        Expr::Path(_) | Expr::Lit(_) => true,
        Expr::Field(field) => is_plain_place(&field.base),
        Expr::Index(index) => is_plain_place(&index.expr) && is_plain_place(&index.index),
        Expr::Unary(unary) => is_plain_place(&unary.expr),
        Expr::Paren(inner) => is_plain_place(&inner.expr),
        _ => false,
    }
}

/// What says which shape the operands behind the references `left` and `right` should have.
fn shapes(operator: &str, left: TokenStream, right: TokenStream, span: Span) -> TokenStream {
    let (operator, axes) = (format_ident!("{operator}"), vec![staged_call("axis", span); MAX_RANK]);
    quote_spanned!(span=> __support::Operands(__support::#operator, #left, #right).staged_shapes()#(.#axes)*.staged_result())
}

impl Rewriter {
    pub(super) fn operator(&mut self, binary: &mut ExprBinary) -> Option<TokenStream> {
        let (op, span, mut uses) = (binary.op, binary.op.span(), Uses::default());
        if matches!(op, BinOp::And(_) | BinOp::Or(_)) {
            uses.visit_expr_mut(&mut binary.right);
        }
        let may_broadcast = !is_host_value(&binary.left) && !is_host_value(&binary.right);
        let (left, right) = (self.expression(&mut binary.left), self.expression(&mut binary.right));
        let [x, y, shape] = ["__left", "__right", "__shape"].map(|name| Ident::new(name, span));
        Some(match classify(op)? {
            // A right side that assigns or jumps stays Rust's own, for host conditions only.
            Operator::ShortCircuit(decisive) if !uses.assigns_or_jumps => {
                quote_spanned!(span=> __support::ShortCircuit::short_circuit(#left, #decisive, || #right))
            }
            Operator::Comparison(name) if may_broadcast => {
                let (call, shapes) =
                    (staged_call(name, span), shapes("Compare", quote!(#x), quote!(#y), span));
                quote_spanned!(span=> (match (&(#left), &(#right)) { (#x, #y) => {
                    let #shape = #shapes;
                    let (#x, #y) = (#shape.fit_borrowed(#x), #shape.fit_borrowed(#y));
                    __support::Probe((&*#x, &*#y)).#call
                } }))
            }
            Operator::Comparison(name) => {
                let call = staged_call(name, span);
                quote!(__support::Probe((&(#left), &(#right))).#call)
            }
            Operator::Arithmetic(name) if may_broadcast => {
                let shapes = shapes(name, quote!(&#x), quote!(&#y), span);
                quote_spanned!(span=> (match (#left, #right) { (#x, #y) => {
                    let #shape = #shapes;
                    #shape.fit(#x) #op #shape.fit(#y)
                } }))
            }
            Operator::Assignment(name) if may_broadcast && is_plain_place(&binary.left) => {
                let shapes = shapes(name, quote!(&(#left)), quote!(&#y), span);
                quote_spanned!(span=> (match #right { #y => {
                    let #y = #shapes.fit(#y);
                    #left #op #y
                } }))
            }
            _ => return None,
        })
    }
}
