//! The attribute macros of `tegula-frontend`. Use them through that crate.

mod launcher;
mod options;
mod rewrite;
mod variables;

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::{ItemFn, parse_macro_input};

use options::Options;

/// Makes a function a kernel. Calling it then gives a `Launch`.
///
/// | Parameter | Argument |
/// |---|---|
/// | `&Tensor<E, R>`, or an array of them | `&tensor` or a `View` |
/// | `Option<&Tensor<E, R>>` | the same, `Some(&tensor)` or `None` |
/// | `&mut Out<E, S>` | `partition(&mut tensor, shape)` |
/// | `&mut TensorMut<E, R>` | `&mut tensor` or a `ViewMut` |
/// | `Scalar<E>` | a number, passed at run time |
/// | anything else | itself, compiled in |
///
/// `shapes(a = [m, k], b = [k, _])` names axes: extents with one name must be equal. `dynamic(m, position)` lists the
/// axes, tensors and scalars that the kernel is not to be specialised on.
///
/// Other options: `hints(default(occupancy = 2), sm_90(num_cta_in_cga = 2))`, `max_divisibility = 8`, `print_ir`,
/// `unchecked_accesses` (on an `unsafe fn` only), and `crate = path` where `tegula::frontend` has another name.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let (options, function) =
        (parse_macro_input!(options as Options), parse_macro_input!(function as ItemFn));
    launcher::expand(&options, function).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Lets a helper function use run-time control flow, comparison operators and broadcasting, as a kernel can. A helper
/// that needs none of them needs no attribute. Its only option is `crate = path`.
#[proc_macro_attribute]
pub fn device(options: TokenStream, function: TokenStream) -> TokenStream {
    let (options, mut function) =
        (parse_macro_input!(options as Options), parse_macro_input!(function as ItemFn));
    let rewritten =
        options.only_crate().and_then(|()| rewrite::function(&options.frontend, &mut function, false));
    rewritten.map_or_else(syn::Error::into_compile_error, |()| function.into_token_stream()).into()
}
