//! Generates the setters of the update type.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use super::attributes::Reducer;
use super::state_struct::{Field, StateStruct};

/// The field types whose setters take `impl IntoValue`. Other setters take the exact type, so that the compiler can
/// infer the result of `parse()` or `into()` in the argument.
const CONVERTIBLE_TYPES: &[&str] = &["String", "Option", "Vec", "List", "KeyedList", "Map", "HashMap", "BTreeMap"];

/// The `value` parameter of a setter.
struct Parameter {
    ty: TokenStream,
    /// The expression that converts `value` to the type that the update holds.
    conversion: TokenStream,
}

impl Parameter {
    fn exact(ty: TokenStream) -> Self {
        Self { ty, conversion: quote!(value) }
    }

    fn convertible_to(ty: &Type) -> Self {
        Self { ty: quote!(impl __state::IntoValue<#ty>), conversion: quote!(__state::IntoValue::into_value(value)) }
    }

    fn items_of(ty: &TokenStream) -> Self {
        Self { ty: quote!(impl __state::IntoItems<#ty>), conversion: quote!(__state::IntoItems::into_items(value)) }
    }

    /// Creates the parameter for a complete value of the field type `ty`.
    fn for_field_type(ty: &Type) -> Self {
        if is_convertible(ty) { Self::convertible_to(ty) } else { Self::exact(quote!(#ty)) }
    }
}

/// Generates the setter of `field`, and its `overwrite_` setter if the field has a reducer.
pub(super) fn expand(state_struct: &StateStruct, field: &Field) -> TokenStream {
    let Field { ident, ty, name, options, .. } = field;
    let Some(reducer) = &options.reducer else {
        let Parameter { ty, conversion } = Parameter::for_field_type(ty);
        let statement = quote!(self.#ident = ::core::option::Option::Some(#conversion));
        return expand_setter(field, ident, &format!("Sets `{name}`."), &ty, &statement);
    };

    let input_type = expand_input_type(state_struct, field);
    let (verb, input) = match reducer {
        Reducer::Append => ("Appends to", Parameter::items_of(&input_type)),
        Reducer::Merge => ("Merges entries into", Parameter::items_of(&input_type)),
        Reducer::ById => ("Applies items or edits to", Parameter::items_of(&input_type)),
        Reducer::Sum => ("Adds to", Parameter::for_field_type(ty)),
        Reducer::With(_) => ("Passes a value to the reducer of", Parameter::for_field_type(ty)),
        Reducer::Custom(_) => ("Passes an input to the reducer of", Parameter::exact(input_type)),
    };
    let reducer_type = state_struct.reducer_type(field);
    let conversion = &input.conversion;
    let reduce_setter = expand_setter(
        field,
        ident,
        &format!("{verb} `{name}`, after any earlier writes to that field in this update."),
        &input.ty,
        &quote!(self.#ident.add::<#reducer_type>(#conversion)),
    );

    let replacement = match reducer {
        Reducer::Append | Reducer::Merge | Reducer::ById => Parameter::convertible_to(ty),
        Reducer::Sum | Reducer::With(_) | Reducer::Custom(_) => Parameter::for_field_type(ty),
    };
    let conversion = &replacement.conversion;
    let overwrite_setter = expand_setter(
        field,
        &format_ident!("overwrite_{}", ident),
        &format!("Replaces the value of `{name}`, bypassing its reducer."),
        &replacement.ty,
        &quote!(self.#ident = __state::Reduced::replacing(#conversion)),
    );
    quote!(#reduce_setter #overwrite_setter)
}

/// Generates the input type of the reducer of `field`.
pub(super) fn expand_input_type(state_struct: &StateStruct, field: &Field) -> TokenStream {
    let root = &state_struct.root;
    let ty = &field.ty;
    match &field.options.reducer {
        Some(Reducer::ById) => quote_spanned!(ty.span()=> <#root::state::ById as #root::state::Reducer<#ty>>::Input),
        Some(Reducer::Custom(reducer)) => quote_spanned!(ty.span()=> <#reducer as #root::state::Reducer<#ty>>::Input),
        _ => quote!(#ty),
    }
}

fn expand_setter(field: &Field, name: &Ident, doc: &str, value_type: &TokenStream, body: &TokenStream) -> TokenStream {
    let visibility = &field.visibility;
    quote! {
        #[doc = #doc]
        #[inline]
        #visibility fn #name(mut self, value: #value_type) -> Self {
            #body;
            self
        }
    }
}

fn is_convertible(ty: &Type) -> bool {
    match ty {
        Type::Group(group) => is_convertible(&group.elem),
        Type::Path(ty) if let Some(last) = ty.path.segments.last() => {
            CONVERTIBLE_TYPES.iter().any(|name| last.ident == name)
        }
        _ => false,
    }
}
