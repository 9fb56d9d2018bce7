//! Generates the implementation of `State`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::state_struct::{Field, StateStruct};

pub(super) fn expand(state_struct: &StateStruct) -> TokenStream {
    let StateStruct { visibility, update_name, options, fields, .. } = state_struct;
    let state = state_struct.state_type();
    let (generics, parameters, where_clause) = state_struct.generics.split_for_impl();
    let version = options.version.unwrap_or_default();
    let retired = &options.retired;
    let field_metadata = fields.iter().map(expand_field_metadata);
    let exclusive = expand_field_set(state_struct, |field| field.options.reducer.is_none().then(|| quote!(true)));
    let transient = expand_field_set(state_struct, |field| field.options.transient.then(|| quote!(true)));
    let accessors = state_struct.stored_fields().map(|field| expand_accessor(state_struct, field));
    let apply_statements = fields.iter().map(|field| expand_apply_statement(state_struct, field));
    let undo_statements = fields.iter().map(|field| {
        let Field { ident, ty, .. } = field;
        let kind = state_struct.kind_type(field);
        quote_spanned!(ty.span()=> <#kind as __derived::FieldKind<#ty>>::undo(&mut __this.#ident, &__base.#ident, &__update.#ident);)
    });
    // Prevents the compiler from listing this type as a suggestion in unrelated "not a state" errors. A generic state
    // omits the attribute, so that the compiler shows which of its bounds is not satisfied.
    let diagnostic_attribute = state_struct.generics.params.is_empty().then(|| quote!(#[diagnostic::do_not_recommend]));
    let reset_statements = expand_reset_statements(state_struct);
    let migrate = options.migrate.as_ref().map(|function| {
        let call = quote_spanned!(function.span()=> __derived::IntoResult::into_result(#function(__version, __document)));
        quote! {
            fn migrate(__version: u32, __document: &mut __state::Document) -> ::core::result::Result<(), __derived::BoxError> {
                #call
            }
        }
    });
    quote! {
        impl #generics #state #where_clause {
            /// Creates an empty update.
            #[inline]
            #visibility fn update() -> #update_name #parameters {
                ::core::default::Default::default()
            }
        }

        #[automatically_derived]
        #diagnostic_attribute
        impl #generics __state::State for #state #where_clause {
            type Update = #update_name #parameters;

            const VERSION: u32 = #version;
            const FIELDS: &'static [__state::Field] = &[#(#field_metadata),*];
            const EXCLUSIVE: __state::FieldSet = #exclusive;
            const TRANSIENT: __state::FieldSet = #transient;
            const STORED: &'static [&'static dyn __derived::StoredField<Self>] = &[#(#accessors),*];
            const RETIRED: &'static [&'static str] = &[#(#retired),*];
            const JSON_INPUT_RULES: __derived::JsonInputRules<Self::Update> = {
                #[allow(unused_imports)]
                use __derived::DefaultRules as _;
                __derived::RulesOf::<Self>::RULES
            };

            fn apply(
                &mut self,
                __update: Self::Update,
                mut __changes: ::core::option::Option<&mut __state::Changes>,
            ) -> ::core::result::Result<(), __state::FieldError> {
                let __this = self;
                #(#apply_statements)*
                ::core::result::Result::Ok(())
            }

            fn undo(&mut self, __base: &Self, __update: &Self::Update) {
                let __this = self;
                #(#undo_statements)*
            }

            fn reset_transient(&mut self) {
                #reset_statements
            }

            #migrate
        }
    }
}

/// Generates a `FieldSet` expression. `condition` returns the boolean expression that determines whether a field is in
/// the set, or `None` if the field never is.
pub(super) fn expand_field_set(
    state_struct: &StateStruct,
    condition: impl Fn(&Field) -> Option<TokenStream>,
) -> TokenStream {
    let mut field_set = quote!(__state::FieldSet::EMPTY);
    for field in &state_struct.fields {
        if let Some(is_included) = condition(field) {
            let index = field.index;
            field_set.extend(quote!(.with(#index, #is_included)));
        }
    }
    field_set
}

fn expand_field_metadata(field: &Field) -> TokenStream {
    let Field { name, json_name, options, .. } = field;
    let aliases = &options.aliases;
    let stored = !options.transient;
    quote!(__state::Field::new(#name, #json_name, &[#(#aliases),*], #stored))
}

fn expand_accessor(state_struct: &StateStruct, field: &Field) -> TokenStream {
    let Field { index, ident, ty, .. } = field;
    let kind = state_struct.kind_type(field);
    let serde_default = match &field.options.default {
        Some(function) => quote!(::core::option::Option::Some(#function)),
        None => quote!(::core::option::Option::None),
    };
    quote_spanned! {ty.span()=>
        &__derived::FieldAccessor::<Self, #ty, #kind> {
            index: #index,
            value: |__this| &__this.#ident,
            value_mut: |__this| &mut __this.#ident,
            write: |__update| &__update.#ident,
            write_mut: |__update| &mut __update.#ident,
            serde_default: #serde_default,
        }
    }
}

fn expand_apply_statement(state_struct: &StateStruct, field: &Field) -> TokenStream {
    let Field { ident, ty, name, .. } = field;
    let kind = state_struct.kind_type(field);
    if field.options.transient {
        quote_spanned!(ty.span()=> __derived::apply_transient::<#ty, #kind>(&mut __this.#ident, __update.#ident, #name)?;)
    } else {
        quote_spanned! {ty.span()=>
            __derived::apply_stored::<#ty, #kind>(&mut __this.#ident, __update.#ident, #name, &mut __changes)?;
        }
    }
}

fn expand_reset_statements(state_struct: &StateStruct) -> TokenStream {
    let idents: Vec<_> =
        state_struct.fields.iter().filter(|field| field.options.transient).map(|field| &field.ident).collect();
    if idents.is_empty() {
        return TokenStream::new();
    }
    quote! {
        let mut __default = <Self as ::core::default::Default>::default();
        #(::core::mem::swap(&mut self.#idents, &mut __default.#idents);)*
    }
}
