//! Turns a kernel into the function that binds its arguments.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Error, FnArg, GenericArgument, GenericParam, ItemFn, Lifetime, Pat, ReturnType, Type, parse_quote,
};

use crate::options::Options;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tensor,
    Scalar,
    Constant,
}

/// One parameter, in each of the places where the launcher has it.
struct Parameter {
    kind: Kind,
    /// Its type in the launcher's signature.
    argument: TokenStream,
    /// Adds it to `__arguments`.
    bind: TokenStream,
    /// Makes its handle, from `__declared`.
    declare: TokenStream,
    /// What the body is given.
    pass: TokenStream,
}

/// The last segment of a type's path, and its last generic argument.
fn named(ty: &Type) -> Option<(String, Option<&GenericArgument>)> {
    let Type::Path(path) = ty else { return None };
    let segment = path.path.segments.last()?;
    let last = if let syn::PathArguments::AngleBracketed(list) = &segment.arguments {
        list.args.last()
    } else {
        None
    };
    Some((segment.ident.to_string(), last))
}

/// The type behind a reference of this mutability, if that type has this name.
fn behind<'a>(ty: &'a Type, mutable: bool, name: &str) -> Option<&'a Type> {
    let Type::Reference(reference) = ty else { return None };
    (reference.mutability.is_some() == mutable && named(&reference.elem)?.0 == name)
        .then_some(&*reference.elem)
}

/// Has a compile-time argument live as long as the launch.
struct Outlive;

impl VisitMut for Outlive {
    fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
        reference.lifetime.get_or_insert_with(|| parse_quote!('launch));
        self.visit_type_mut(&mut reference.elem);
    }

    fn visit_type_impl_trait_mut(&mut self, bounds: &mut syn::TypeImplTrait) {
        bounds.bounds.push(parse_quote!('launch));
    }

    // The references in the signature of a closure have lifetimes of their own.
    fn visit_parenthesized_generic_arguments_mut(&mut self, _: &mut syn::ParenthesizedGenericArguments) {}
}

fn parameter(options: &Options, name: &syn::Ident, ty: &Type) -> syn::Result<Parameter> {
    let (frontend, described, span) = (&options.frontend, options.describe(name), ty.span());
    let marker = |ty: &Type| quote!(::core::marker::PhantomData::<#ty>);
    let view = quote!(impl ::core::convert::Into<#frontend::View<'launch>>);
    let take = |method: TokenStream| quote_spanned!(span=> let mut #name = __declared.#method;);
    if let Some(tensor) = behind(ty, false, "Tensor").map(marker) {
        let bind = quote!(__arguments.input(#tensor, #described, #name););
        return Ok(Parameter {
            kind: Kind::Tensor,
            argument: view,
            bind,
            declare: take(quote!(input())),
            pass: quote!(&#name),
        });
    }
    if let Some((wrapper, Some(GenericArgument::Type(inner)))) = named(ty)
        && wrapper == "Option"
        && let Some(tensor) = behind(inner, false, "Tensor").map(marker)
    {
        return Ok(Parameter {
            kind: Kind::Tensor,
            argument: quote!(impl ::core::convert::Into<#frontend::OptionalView<'launch>>),
            bind: quote!(let #name = __arguments.optional(#tensor, #described, #name);),
            declare: quote!(let #name = #name.then(|| __declared.input());),
            pass: quote!(#name.as_ref()),
        });
    }
    if let Type::Array(array) = ty
        && let Some(tensor) = behind(&array.elem, false, "Tensor").map(marker)
    {
        let count = &array.len;
        return Ok(Parameter {
            kind: Kind::Tensor,
            argument: quote!([#view; #count]),
            bind: quote!(for __view in #name { __arguments.input(#tensor, #described, __view); }),
            declare: quote!(let #name: [_; #count] = ::core::array::from_fn(|_| __declared.input());),
            pass: quote!(#name.each_ref()),
        });
    }
    if let Some(tensor) = behind(ty, true, "TensorMut").map(marker) {
        let argument = quote!(impl ::core::convert::Into<#frontend::ViewMut<'launch>>);
        let bind = quote!(__arguments.shared(#tensor, #described, #name););
        return Ok(Parameter {
            kind: Kind::Tensor,
            argument,
            bind,
            declare: take(quote!(shared())),
            pass: quote!(&mut #name),
        });
    }
    if let Some(out) = behind(ty, true, "Out") {
        let (shape, out) = (named(out).and_then(|out| out.1), marker(out));
        return Ok(Parameter {
            kind: Kind::Tensor,
            argument: quote!(#frontend::Partition<'launch, #shape>),
            bind: quote!(let #name = __arguments.output(#out, #described, #name);),
            declare: take(quote_spanned!(span=> output(#name))),
            pass: quote!(&mut #name),
        });
    }
    let referent = if let Type::Reference(reference) = ty { &*reference.elem } else { ty };
    match named(referent) {
        Some((kind, element)) if kind == "Scalar" && std::ptr::eq(referent, ty) => {
            let (argument, scalar) = (quote!(impl #frontend::ScalarArgument<#element>), marker(ty));
            let bind = quote!(__arguments.scalar(#scalar, #described, #name););
            Ok(Parameter {
                kind: Kind::Scalar,
                argument,
                bind,
                declare: take(quote!(scalar())),
                pass: quote!(#name),
            })
        }
        Some((kind, _)) if ["Tensor", "TensorMut", "Out", "Tile", "Scalar"].contains(&kind.as_str()) => {
            Err(Error::new(
                span,
                "a kernel takes `&Tensor`, `&mut Out`, `&mut TensorMut`, `Scalar` and host values",
            ))
        }
        _ => {
            let (mut argument, is_owned) = (ty.clone(), std::ptr::eq(referent, ty));
            let value = if is_owned { quote!(&#name) } else { quote!(&*#name) };
            Outlive.visit_type_mut(&mut argument);
            let bind =
                quote!(__arguments.constant(|__key| __support::Probe(#value).staged_key(__key, #is_owned)););
            Ok(Parameter {
                kind: Kind::Constant,
                argument: quote!(#argument),
                bind,
                declare: quote!(),
                pass: quote!(#name),
            })
        }
    }
}

pub fn expand(options: &Options, mut function: ItemFn) -> syn::Result<TokenStream> {
    let (frontend, signature, visibility) = (&options.frontend, function.sig.clone(), function.vis.clone());
    let is_unsafe = matches!(signature.safety, syn::Safety::Unsafe(_));
    if let (Some(span), false) = (options.unchecked_accesses, is_unsafe) {
        return Err(Error::new(span, "`unchecked_accesses` is only for an `unsafe fn`"));
    }
    if let ReturnType::Type(_, ty) = &signature.output {
        return Err(Error::new(ty.span(), "a kernel returns nothing: give it an `Out`"));
    }
    let (mut names, mut parameters) = (vec![], vec![]);
    for (index, input) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new(input.span(), "a kernel cannot take `self`"));
        };
        let name = if let Pat::Ident(pattern) = &*input.pat {
            pattern.ident.clone()
        } else {
            format_ident!("argument{index}")
        };
        parameters.push(parameter(options, &name, &input.ty)?);
        names.push(name);
    }
    let [tensors, scalars] = [Kind::Tensor, Kind::Scalar].map(|kind| {
        names
            .iter()
            .zip(&parameters)
            .filter(|pair| pair.1.kind == kind)
            .map(|pair| pair.0)
            .collect::<Vec<_>>()
    });
    options.check_names(&tensors, &scalars)?;

    let (mut generics, mut generic_arguments) = (signature.generics.clone(), vec![]);
    for generic in &mut generics.params {
        match generic {
            GenericParam::Type(ty) => {
                ty.bounds.push(parse_quote!('launch));
                generic_arguments.push(ty.ident.clone());
            }
            GenericParam::Const(constant) => generic_arguments.push(constant.ident.clone()),
            GenericParam::Lifetime(lifetime) => {
                lifetime.bounds.push(Lifetime::new("'launch", lifetime.span()))
            }
        }
    }
    generics.params.insert(0, parse_quote!('launch));
    let (name, safety, where_clause) = (&signature.ident, &signature.safety, &generics.where_clause);
    let (text, fields, attributes) =
        (name.unraw().to_string(), &options.fields, std::mem::take(&mut function.attrs));
    (function.sig.ident, function.vis) = (format_ident!("__body"), syn::Visibility::Inherited);
    crate::rewrite::function(frontend, &mut function, true)?;

    let (arguments, binds) = (parameters.iter().map(|p| &p.argument), parameters.iter().map(|p| &p.bind));
    let (declares, passes) = (parameters.iter().map(|p| &p.declare), parameters.iter().map(|p| &p.pass));
    let count = parameters.len();
    let definition = quote_spanned!(name.span()=> __support::Definition::named(#text));
    Ok(quote! {
        #(#attributes)*
        #[track_caller]
        #visibility #safety fn #name #generics(#(#names: #arguments),*) -> #frontend::Launch<'launch> #where_clause {
            #![allow(unused_mut, unused_imports, clippy::needless_update)]
            use #frontend::support::{self as __support, KnownConstant as _, OpaqueConstant as _, UnsizedConstant as _};
            #function
            let mut __arguments = __support::Arguments::new(#count);
            #(#binds)*
            let __definition = __support::Definition { #fields ..const { #definition } };
            #frontend::Launch::new(__definition, __arguments, move |__declared| {
                #(#declares)*
                #safety { __body::<#(#generic_arguments),*>(#(#passes),*) }
            })
        }
    })
}
