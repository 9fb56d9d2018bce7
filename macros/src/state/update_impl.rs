//! Generates the update type and its trait implementations.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse_quote;

use super::setters;
use super::state_impl::expand_field_set;
use super::state_struct::{Field, StateStruct};

pub(super) fn expand_definition(state_struct: &StateStruct) -> TokenStream {
    let StateStruct { root, visibility, name, update_name, generics, .. } = state_struct;
    let where_clause = &generics.where_clause;
    let doc = format!("Writes to a subset of the fields of `{name}`. Create one with `{name}::update()`.");
    let members = state_struct.fields.iter().map(|field| {
        let Field { visibility, ident, ty, name, .. } = field;
        let doc = format!("The write to `{name}`.");
        let write = match &field.options.reducer {
            None => quote!(::core::option::Option<#ty>),
            Some(_) => {
                let input = setters::expand_input_type(state_struct, field);
                quote!(#root::state::Reduced<#ty, #input>)
            }
        };
        quote!(#[doc = #doc] #visibility #ident: #write)
    });
    quote! {
        #[doc = #doc]
        #[must_use = "an update does nothing until a node returns it"]
        #[allow(clippy::type_complexity, clippy::option_option)]
        #visibility struct #update_name #generics #where_clause {
            #(#members),*
        }
    }
}

pub(super) fn expand(state_struct: &StateStruct) -> TokenStream {
    let (generics, parameters, where_clause) = state_struct.generics.split_for_impl();
    let update_name = &state_struct.update_name;
    let state = state_struct.state_type();
    let update = quote!(#update_name #parameters);
    let type_name_text = update_name.to_string();
    let idents: Vec<_> = state_struct.fields.iter().map(|field| &field.ident).collect();
    let indexes = 0..idents.len();
    let setters = state_struct.fields.iter().map(|field| setters::expand(state_struct, field));
    let written = expand_field_set(state_struct, |Field { ident, options, .. }| {
        Some(if options.reducer.is_some() { quote!(!self.#ident.is_empty()) } else { quote!(self.#ident.is_some()) })
    });
    let overwritten = expand_field_set(state_struct, |Field { ident, options, .. }| {
        options.reducer.is_some().then(|| quote!(self.#ident.overwrite().is_some()))
    });
    let serde = expand_serde_impls(state_struct, &update);
    let schema = expand_schema_impl(state_struct, &update);
    quote! {
        impl #generics #update #where_clause {
            #(#setters)*
        }

        #[automatically_derived]
        impl #generics __state::Update for #update #where_clause {
            type State = #state;

            #[inline]
            fn written(&self) -> __state::FieldSet {
                #written
            }

            #[inline]
            fn overwritten(&self) -> __state::FieldSet {
                #overwritten
            }

            fn discard(&mut self, __fields: __state::FieldSet) {
                #(if __fields.contains(#indexes) {
                    self.#idents = ::core::default::Default::default();
                })*
            }
        }

        #[automatically_derived]
        impl #generics ::core::default::Default for #update #where_clause {
            #[inline]
            fn default() -> Self {
                Self { #(#idents: ::core::default::Default::default()),* }
            }
        }

        #[automatically_derived]
        impl #generics ::core::clone::Clone for #update #where_clause {
            fn clone(&self) -> Self {
                Self { #(#idents: ::core::clone::Clone::clone(&self.#idents)),* }
            }
        }

        #[automatically_derived]
        impl #generics ::core::fmt::Debug for #update #where_clause {
            fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                __derived::debug_update(self, #type_name_text, __f)
            }
        }

        #serde
        #schema
    }
}

fn expand_serde_impls(state_struct: &StateStruct, update: &TokenStream) -> TokenStream {
    let (generics, _, where_clause) = state_struct.generics.split_for_impl();
    let mut with_lifetime = state_struct.generics.clone();
    with_lifetime.params.insert(0, parse_quote!('de));
    let (with_lifetime, _, _) = with_lifetime.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #generics __serde::Serialize for #update #where_clause {
            fn serialize<__S: __serde::Serializer>(&self, __serializer: __S) -> ::core::result::Result<__S::Ok, __S::Error> {
                __derived::serialize_update(self, __serializer)
            }
        }

        #[automatically_derived]
        impl #with_lifetime __serde::Deserialize<'de> for #update #where_clause {
            fn deserialize<__D: __serde::Deserializer<'de>>(__deserializer: __D) -> ::core::result::Result<Self, __D::Error> {
                __derived::deserialize_update(__deserializer)
            }
        }
    }
}

fn expand_schema_impl(state_struct: &StateStruct, update: &TokenStream) -> TokenStream {
    let mut generics = state_struct.generics.clone();
    let state = state_struct.state_type();
    let mut properties = Vec::new();
    for field in state_struct.stored_fields() {
        let Field { ty, name, json_name, .. } = field;
        let kind = state_struct.kind_type(field);
        let doc = field.options.doc.trim();
        let schema = if field.has_codec() {
            // The JSON form depends on the user's serde functions, so the schema accepts any value.
            quote!(::core::default::Default::default())
        } else {
            // The `for<'__a>` binder defers the check of this bound until the implementation is used, so a field type
            // without `JsonSchema` is not an error here.
            generics.make_where_clause().predicates.push(parse_quote!(for<'__a> #kind: __derived::WriteSchema<#ty>));
            quote!(<#kind as __derived::WriteSchema<#ty>>::build_schema(__generator))
        };
        properties.push(quote! {
            (!<#state as __state::State>::JSON_INPUT_RULES.is_read_only(#name)).then(|| (#json_name, #doc, #schema))
        });
    }
    let (generics, _, where_clause) = generics.split_for_impl();
    let type_name_text = state_struct.update_name.to_string();
    quote! {
        #[automatically_derived]
        impl #generics __schemars::JsonSchema for #update #where_clause {
            fn schema_name() -> ::std::borrow::Cow<'static, str> {
                ::std::borrow::Cow::Borrowed(#type_name_text)
            }

            fn schema_id() -> ::std::borrow::Cow<'static, str> {
                ::std::borrow::Cow::Borrowed(::core::any::type_name::<Self>())
            }

            fn json_schema(__generator: &mut __schemars::SchemaGenerator) -> __schemars::Schema {
                __derived::build_update_schema(::std::vec![#(#properties),*])
            }
        }
    }
}
