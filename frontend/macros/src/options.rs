//! What stands in the attribute's brackets.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Expr, Path, parse_quote};

const HINTS: [&str; 3] = ["occupancy", "num_cta_in_cga", "num_worker_warps_per_cta"];

pub struct Options {
    pub frontend: Path,
    /// Fields of a `Definition`, each with its comma.
    pub fields: TokenStream,
    pub unchecked_accesses: Option<Span>,
}

impl Options {
    pub fn only_crate(&self) -> syn::Result<()> {
        if self.fields.is_empty() {
            Ok(())
        } else {
            Err(syn::Error::new(Span::call_site(), "only a kernel takes these options"))
        }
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
            "hints" => {
                let mut hints = vec![];
                option.parse_nested_meta(|arch| read_hints(arch, &mut hints))?;
                self.fields.extend(quote!(hints: const { &[#(#hints),*] },));
            }
            _ => {
                return Err(option.error(
                    "expected `hints`, `max_divisibility`, `print_ir`, `unchecked_accesses` or `crate`",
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
        };
        syn::meta::parser(|option| options.read(option)).parse2(input.parse()?)?;
        Ok(options)
    }
}
