//! The `State` derive macro.

mod adapters;
mod attributes;
mod field_names;
mod setters;
mod state_impl;
mod state_struct;
mod update_impl;

use proc_macro2::TokenStream;
use quote::quote;
use syn::DeriveInput;

use state_struct::StateStruct;

/// Expands the derive. `root` is the path to the crate that exports the `state` module.
pub(crate) fn expand(input: TokenStream, root: TokenStream) -> TokenStream {
    let state_struct = match syn::parse2::<DeriveInput>(input).and_then(|input| StateStruct::parse(input, root)) {
        Ok(state_struct) => state_struct,
        Err(error) => return error.into_compile_error(),
    };
    let root = &state_struct.root;
    let definition = update_impl::expand_definition(&state_struct);
    let adapters = adapters::expand(&state_struct);
    let state = state_impl::expand(&state_struct);
    let update = update_impl::expand(&state_struct);
    quote! {
        #definition

        #[allow(dead_code, private_bounds, private_interfaces, unused_imports, unused_mut, unused_variables)]
        #[allow(clippy::all, clippy::pedantic)]
        const _: () = {
            // Imported under local names, so that generated paths can carry the spans of the user's tokens. Type errors
            // then point at the user's code.
            use #root::state::{self as __state, derived as __derived};
            use #root::__private::{schemars as __schemars, serde as __serde};

            #adapters
            #state
            #update
        };
    }
}
