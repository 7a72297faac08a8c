//! What stands in the attribute's brackets.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Error, Expr, Ident, Path, Token, parse_quote};

const HINTS: [&str; 3] = ["occupancy", "num_cta_in_cga", "num_worker_warps_per_cta"];

pub struct Options {
    pub frontend: Path,
    /// Fields of a `Definition`, each with its comma.
    pub fields: TokenStream,
    pub unchecked_accesses: Option<Span>,
    /// Tensor parameters, with a name or `_` for each axis.
    shapes: Vec<(Ident, Vec<Ident>)>,
    /// Axes and parameters.
    dynamic: Vec<Ident>,
}

impl Options {
    pub fn only_crate(&self) -> syn::Result<()> {
        if self.fields.is_empty() && self.shapes.is_empty() && self.dynamic.is_empty() {
            Ok(())
        } else {
            Err(syn::Error::new(Span::call_site(), "only a kernel takes these options"))
        }
    }

    /// Checks that each name in `shapes` and `dynamic` stands for something.
    pub fn check_names(&self, tensors: &[&Ident], scalars: &[&Ident]) -> syn::Result<()> {
        for (at, (name, _)) in self.shapes.iter().enumerate() {
            if !tensors.contains(&name) || self.shapes[..at].iter().any(|earlier| earlier.0 == *name) {
                return Err(Error::new(name.span(), "expected a tensor parameter that has no shape yet"));
            }
        }
        let is_known = |name: &&Ident| {
            tensors.contains(name)
                || scalars.contains(name)
                || self.shapes.iter().any(|shape| shape.1.contains(name))
        };
        match self.dynamic.iter().find(|name| !is_known(name)) {
            Some(name) => Err(Error::new(
                name.span(),
                "expected an axis named in `shapes`, or a tensor or `Scalar` parameter",
            )),
            None => Ok(()),
        }
    }

    /// What `shapes` and `dynamic` say of a parameter, as a reference to a `Described`.
    pub fn describe(&self, parameter: &Ident) -> TokenStream {
        let axes =
            self.shapes.iter().filter(|shape| shape.0 == *parameter).flat_map(|shape| &shape.1).map(|axis| {
                let in_dynamic_tensor = |(tensor, axes): &(Ident, Vec<Ident>)| {
                    self.dynamic.contains(tensor) && axes.contains(axis)
                };
                let name = if axis == "_" { String::new() } else { axis.to_string() };
                let is_dynamic =
                    axis != "_" && (self.dynamic.contains(axis) || self.shapes.iter().any(in_dynamic_tensor));
                quote!(__support::NamedAxis { name: #name, is_dynamic: #is_dynamic })
            });
        let (name, is_dynamic) = (parameter.unraw().to_string(), self.dynamic.contains(parameter));
        quote!(&__support::Described { name: #name, axes: &[#(#axes),*], is_dynamic: #is_dynamic })
    }

    fn read(&mut self, option: ParseNestedMeta) -> syn::Result<()> {
        match name(&option).as_str() {
            "crate" => self.frontend = option.value()?.parse()?,
            "print_ir" => self.fields.extend(quote!(print_ir: true,)),
            "unchecked_accesses" => {
                self.unchecked_accesses = option.path.get_ident().map(|name| name.span());
                self.fields.extend(quote!(unchecked_accesses: true,));
            }
            "max_divisibility" => {
                let divisor: Expr = option.value()?.parse()?;
                self.fields.extend(quote!(max_divisibility: #divisor,));
            }
            "shapes" => option.parse_nested_meta(|tensor| {
                let value = tensor.value()?;
                let axes;
                syn::bracketed!(axes in value);
                let axes = axes.parse_terminated(Ident::parse_any, Token![,])?;
                self.shapes.push((tensor.path.require_ident()?.clone(), axes.into_iter().collect()));
                Ok(())
            })?,
            "dynamic" => option.parse_nested_meta(|name| {
                name.path.require_ident().map(|name| self.dynamic.push(name.clone()))
            })?,
            "hints" => {
                let mut hints = vec![];
                option.parse_nested_meta(|arch| read_hints(arch, &mut hints))?;
                self.fields.extend(quote!(hints: const { &[#(#hints),*] },));
            }
            _ => {
                return Err(option.error(
                    "expected `shapes`, `dynamic`, `hints`, `max_divisibility`, `print_ir`, `unchecked_accesses` or `crate`",
                ));
            }
        }
        Ok(())
    }
}

fn name(option: &ParseNestedMeta) -> String {
    option.path.get_ident().map(ToString::to_string).unwrap_or_default()
}

fn read_hints(group: ParseNestedMeta, hints: &mut Vec<TokenStream>) -> syn::Result<()> {
    let arch = name(&group);
    if arch != "default" && arch.strip_prefix("sm_").is_none_or(|number| number.parse::<u32>().is_err()) {
        return Err(group.error("expected `default` or an architecture such as `sm_90`"));
    }
    group.parse_nested_meta(|hint| {
        let name = name(&hint);
        if !HINTS.contains(&name.as_str()) {
            return Err(hint.error(format_args!("expected one of {}", HINTS.join(", "))));
        }
        let value: Expr = hint.value()?.parse()?;
        hints.push(quote!((#arch, #name, #value)));
        Ok(())
    })
}

impl Parse for Options {
    fn parse(input: ParseStream) -> syn::Result<Options> {
        let mut options = Options {
            frontend: parse_quote!(::tegula::frontend),
            fields: quote!(),
            unchecked_accesses: None,
            shapes: vec![],
            dynamic: vec![],
        };
        syn::meta::parser(|option| options.read(option)).parse2(input.parse()?)?;
        Ok(options)
    }
}
