//! Generates adapter types for the functions named in `#[reduce(with = ..)]` and `#[serde(with = ..)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ExprPath;
use syn::spanned::Spanned;

use super::attributes::Reducer;
use super::state_struct::{Field, StateStruct};

pub(super) fn expand(state_struct: &StateStruct) -> TokenStream {
    let mut adapters = TokenStream::new();
    for field in &state_struct.fields {
        if let Some(Reducer::With(function)) = &field.options.reducer {
            adapters.extend(expand_reducer_adapter(state_struct, field, function));
        } else if field.has_codec() {
            adapters.extend(expand_codec_adapter(field));
        }
    }
    adapters
}

/// Generates a type that implements `Reducer` by calling `function`.
fn expand_reducer_adapter(state_struct: &StateStruct, field: &Field, function: &ExprPath) -> TokenStream {
    let adapter = field.adapter_name();
    let ty = &field.ty;
    let state = state_struct.state_type();
    let (generics, _, where_clause) = state_struct.generics.split_for_impl();
    let call = quote_spanned!(function.span()=> __derived::call_reducer::<#ty, _>(#function, __value, __input));
    quote! {
        struct #adapter<S>(::core::marker::PhantomData<S>);

        #[diagnostic::do_not_recommend]
        impl #generics __state::Reducer<#ty> for #adapter<#state> #where_clause {
            type Input = #ty;

            #[inline]
            fn reduce(__value: &mut #ty, __input: #ty) -> ::core::result::Result<(), __derived::BoxError> {
                #call
            }
        }
    }
}

/// Generates a newtype that serializes the field with the user's serde functions, and implements `Codec`.
fn expand_codec_adapter(field: &Field) -> TokenStream {
    let adapter = field.adapter_name();
    let ty = &field.ty;
    let codec = &field.options.codec;
    quote! {
        #[derive(::core::clone::Clone, __serde::Serialize, __serde::Deserialize)]
        #[serde(crate = "__serde", transparent)]
        struct #adapter(#[serde(#(#codec),*)] #ty);

        impl __derived::Codec<#ty> for #adapter {
            type Repr = Self;

            fn to_repr(value: &#ty) -> ::std::borrow::Cow<'_, Self> {
                ::std::borrow::Cow::Owned(Self(::core::clone::Clone::clone(value)))
            }

            fn from_repr(repr: Self) -> #ty {
                repr.0
            }
        }
    }
}
