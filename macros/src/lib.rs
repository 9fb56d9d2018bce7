//! The procedural macros of Superstep.

#![forbid(unsafe_code)]

mod paths;
mod state;
mod tool;

use proc_macro::TokenStream;

/// Implements `State` for a struct, and generates its update type. See the `State` trait for the attributes.
#[proc_macro_derive(CoreState, attributes(reduce, serde, state))]
pub fn derive_core_state(input: TokenStream) -> TokenStream {
    state::expand(input.into(), paths::resolve_package_root("superstep-core")).into()
}

/// Implements `State` for a struct, and generates its update type. See the `State` trait for the attributes.
#[proc_macro_derive(FacadeState, attributes(reduce, serde, state))]
pub fn derive_facade_state(input: TokenStream) -> TokenStream {
    state::expand(input.into(), paths::resolve_package_root("superstep")).into()
}

#[doc = include_str!("tool.md")]
#[proc_macro_attribute]
pub fn prebuilt_tool(options: TokenStream, item: TokenStream) -> TokenStream {
    tool::expand(options.into(), item.into(), paths::resolve_package_root("superstep-prebuilt")).into()
}

#[doc = include_str!("tool.md")]
#[proc_macro_attribute]
pub fn facade_tool(options: TokenStream, item: TokenStream) -> TokenStream {
    let root = paths::resolve_package_root("superstep");
    tool::expand(options.into(), item.into(), quote::quote!(#root::prebuilt)).into()
}
