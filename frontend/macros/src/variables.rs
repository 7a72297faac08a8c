//! Finds the variables that a piece of code may change.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Expr, Ident, Pat, Type, UnOp};

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Immutable,
    Mutable,
    /// Known to be a `&mut`.
    MutableReference,
    /// Known to be a `&mut Out`, which has nothing to carry and is only watched.
    Output,
    /// Declared with no value, so that it cannot be looked at.
    Deferred,
}

/// The variables in scope, outermost first.
pub type Scope = Vec<(Ident, Binding)>;

/// Adds the variables of a pattern. `is_reference` says that the whole of it matches a `&mut`.
pub fn declare(scope: &mut Scope, pattern: &mut Pat, is_reference: bool) {
    struct Bindings<'a>(&'a mut Scope);
    impl VisitMut for Bindings<'_> {
        fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
            let binding = match (pattern.mutability, pattern.by_ref) {
                (None, _) => Binding::Immutable,
                (Some(_), None) => Binding::Mutable,
                (Some(_), Some(_)) => Binding::MutableReference,
            };
            self.0.push((pattern.ident.clone(), binding));
            visit_mut::visit_pat_ident_mut(self, pattern);
        }
    }
    match pattern {
        Pat::Type(typed) => declare(scope, &mut typed.pat, is_reference || is_mutable_reference(&typed.ty)),
        Pat::Ident(name) if is_reference => scope.push((name.ident.clone(), Binding::MutableReference)),
        _ => Bindings(scope).visit_pat_mut(pattern),
    }
}

pub fn is_mutable_reference(ty: &Type) -> bool {
    matches!(ty, Type::Reference(reference) if reference.mutability.is_some())
}

pub fn is_output(ty: &Type) -> bool {
    matches!(ty, Type::Reference(reference) if reference.mutability.is_some()
        && matches!(&*reference.elem, Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == "Out")))
}

/// How code uses names, each kind of use being a weaker sign of change than the one before.
#[derive(Default)]
pub struct Uses {
    /// Assigned or mutably borrowed through `*`, a field or an index.
    written_through: Vec<Ident>,
    /// Assigned, mutably borrowed, called, or the receiver of a method.
    written: Vec<Ident>,
    mentioned: Vec<Ident>,
    pub assigns_or_jumps: bool,
    pub branches_or_loops: bool,
}

impl Uses {
    fn place(&mut self, place: &Expr, certain: bool, projected: bool) {
        self.assigns_or_jumps |= certain;
        match place {
            Expr::Path(path) => {
                self.written.extend(path.path.get_ident().cloned());
                self.written_through.extend(path.path.get_ident().filter(|_| certain && projected).cloned());
            }
            Expr::Field(field) => self.place(&field.base, certain, true),
            Expr::Index(index) => self.place(&index.expr, certain, true),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                self.place(&unary.expr, certain, true)
            }
            Expr::Paren(inner) => self.place(&inner.expr, certain, projected),
            Expr::Tuple(tuple) if certain => {
                tuple.elems.iter().for_each(|part| self.place(part, certain, projected))
            }
            Expr::Array(array) if certain => {
                array.elems.iter().for_each(|part| self.place(part, certain, projected))
            }
            Expr::Struct(record) if certain => {
                record.fields.iter().for_each(|field| self.place(&field.expr, certain, projected))
            }
            Expr::Call(call) if certain => {
                call.args.iter().for_each(|part| self.place(part, certain, projected))
            }
            _ => {}
        }
    }

    /// What a macro does with a name cannot be known.
    fn tokens(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Ident(name) => self.written.push(name),
                TokenTree::Group(group) => self.tokens(group.stream()),
                _ => {}
            }
        }
    }

    /// Whether the code may change a variable of `scope` that `other` mentions.
    pub fn may_change_any_of(&self, other: &Uses, scope: &Scope) -> bool {
        let shared: Scope =
            scope.iter().filter(|variable| other.mentioned.contains(&variable.0)).cloned().collect();
        !self.changed(&shared).is_empty()
    }

    /// The places in `scope` that the code may change.
    pub fn changed(&self, scope: &Scope) -> Vec<TokenStream> {
        let visible = scope
            .iter()
            .enumerate()
            .filter(|(at, (name, _))| scope[at + 1..].iter().all(|later| later.0 != *name));
        let place = |(_, (name, binding)): (usize, &(Ident, Binding))| match binding {
            Binding::Mutable if self.written.contains(name) => Some(quote!(#name)),
            Binding::MutableReference if self.mentioned.contains(name) || self.written.contains(name) => {
                Some(quote!(*#name))
            }
            Binding::Output if self.mentioned.contains(name) || self.written.contains(name) => {
                Some(quote!(#name.identity()))
            }
            Binding::Immutable if self.written_through.contains(name) => Some(quote!(*#name)),
            _ => None,
        };
        visible.filter_map(place).collect()
    }
}

impl VisitMut for Uses {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        use BinOp::*;
        match &*expression {
            Expr::Assign(assign) => self.place(&assign.left, true, false),
            Expr::Binary(binary)
                if matches!(
                    binary.op,
                    AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_)
                ) || matches!(
                    binary.op,
                    BitXorAssign(_) | BitAndAssign(_) | BitOrAssign(_) | ShlAssign(_) | ShrAssign(_)
                ) =>
            {
                self.place(&binary.left, true, false);
            }
            Expr::Reference(reference) if reference.mutability.is_some() => {
                self.place(&reference.expr, true, false)
            }
            Expr::MethodCall(call) => self.place(&call.receiver, false, false),
            Expr::Call(call) => self.place(&call.func, false, false),
            Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => self.assigns_or_jumps = true,
            Expr::If(_) | Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => self.branches_or_loops = true,
            Expr::Path(path) => self.mentioned.extend(path.path.get_ident().cloned()),
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expression);
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        self.tokens(call.tokens.clone());
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
