//! The parsed and validated input of the derive macro.

use std::collections::HashMap;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Generics, LitStr, Result, Type, Visibility, parse_quote};

use super::attributes::{FieldOptions, Reducer, StructOptions};
use super::field_names::apply_rename_rule;

/// The capacity of a `FieldSet`, which has one bit for each field.
const MAX_FIELDS: usize = 128;

pub(super) struct StateStruct {
    pub(super) root: TokenStream,
    pub(super) visibility: Visibility,
    pub(super) name: Ident,
    pub(super) update_name: Ident,
    /// The struct's generics, extended with the bounds that `State` requires.
    pub(super) generics: Generics,
    pub(super) options: StructOptions,
    pub(super) fields: Vec<Field>,
}

pub(super) struct Field {
    pub(super) index: usize,
    pub(super) visibility: Visibility,
    pub(super) ident: Ident,
    pub(super) ty: Type,
    pub(super) name: String,
    pub(super) json_name: String,
    pub(super) options: FieldOptions,
}

impl StateStruct {
    pub(super) fn parse(input: DeriveInput, root: TokenStream) -> Result<Self> {
        let fields = match input.data {
            Data::Struct(data) if !matches!(data.fields, Fields::Unnamed(_)) => data.fields,
            _ => {
                let message = "a state must be a struct with named fields; wrap this type in such a struct";
                return Err(Error::new_spanned(input.ident, message));
            }
        };
        if let Some(lifetime) = input.generics.lifetimes().next() {
            return Err(Error::new_spanned(
                lifetime,
                "a state cannot have lifetime parameters; use `String` or `Arc` instead of references",
            ));
        }
        if let Some(excess_field) = fields.iter().nth(MAX_FIELDS) {
            let message = format!("a state has at most {MAX_FIELDS} fields; group some of them in a struct");
            return Err(Error::new_spanned(&excess_field.ident, message));
        }
        let options = StructOptions::parse(&input.attrs)?;
        let fields = collect_all_errors(
            fields.into_iter().enumerate().map(|(index, field)| Field::parse(index, field, &options, &input.generics)),
        )?;
        check_unique_names(&fields, &options.retired)?;
        Ok(Self {
            generics: add_state_bounds(input.generics, &input.ident, &fields, &root),
            update_name: format_ident!("{}Update", input.ident),
            name: input.ident,
            visibility: input.vis,
            root,
            options,
            fields,
        })
    }

    /// Returns the state's type, including its generic arguments.
    pub(super) fn state_type(&self) -> TokenStream {
        let name = &self.name;
        let (_, parameters, _) = self.generics.split_for_impl();
        quote!(#name #parameters)
    }

    pub(super) fn stored_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| !field.options.transient)
    }

    /// Returns the type that implements `Reducer` for `field`, if the field has a reducer.
    pub(super) fn reducer_type(&self, field: &Field) -> Option<TokenStream> {
        let span = field.ty.span();
        Some(match field.options.reducer.as_ref()? {
            Reducer::Append => quote_spanned!(span=> __state::Append),
            Reducer::Sum => quote_spanned!(span=> __state::Sum),
            Reducer::Merge => quote_spanned!(span=> __state::Merge),
            Reducer::ById => quote_spanned!(span=> __state::ById),
            Reducer::Custom(reducer) => reducer.to_token_stream(),
            Reducer::With(_) => {
                let adapter = field.adapter_name();
                let state = self.state_type();
                quote_spanned!(span=> #adapter<#state>)
            }
        })
    }

    /// Returns the type that implements `FieldKind` for `field`.
    pub(super) fn kind_type(&self, field: &Field) -> TokenStream {
        let span = field.ty.span();
        let adapter = field.adapter_name();
        match self.reducer_type(field) {
            Some(reducer) => quote_spanned!(span=> __derived::WithReducer<#reducer>),
            None if field.has_codec() => quote_spanned!(span=> __derived::LastValue<#adapter>),
            None => quote_spanned!(span=> __derived::LastValue),
        }
    }
}

impl Field {
    fn parse(index: usize, field: syn::Field, struct_options: &StructOptions, generics: &Generics) -> Result<Self> {
        let options = FieldOptions::parse(&field.attrs)?;
        let Some(ident) = field.ident else {
            return Err(Error::new_spanned(field.ty, "a state field must have a name"));
        };
        let name = ident.unraw().to_string();
        let json_name = match (&options.rename, &struct_options.rename_all) {
            (Some(rename), _) => rename.value(),
            (None, Some(rule)) => apply_rename_rule(&name, rule)?,
            (None, None) => name.clone(),
        };
        let field = Self { index, visibility: field.vis, ident, ty: field.ty, name, json_name, options };
        if field.has_codec() && (!generics.params.is_empty() || field.options.reducer.is_some()) {
            return Err(Error::new_spanned(
                &field.options.codec[0],
                "this option is not supported on a field with a reducer or in a generic state; move it to a newtype",
            ));
        }
        Ok(field)
    }

    /// Returns `true` if the field is stored, and is serialized by the user's own serde functions.
    pub(super) fn has_codec(&self) -> bool {
        !self.options.codec.is_empty() && !self.options.transient
    }

    /// Returns the name of the type that is generated for the field's reducer function or serde functions.
    pub(super) fn adapter_name(&self) -> Ident {
        format_ident!("__Field{}", self.index)
    }
}

/// Collects `results`. If any fail, combines all of their errors, so that the compiler reports them together.
fn collect_all_errors<T>(results: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let mut combined_error: Option<Error> = None;
    for result in results {
        match (result, &mut combined_error) {
            (Ok(value), _) => values.push(value),
            (Err(error), Some(combined)) => combined.combine(error),
            (Err(error), None) => combined_error = Some(error),
        }
    }
    combined_error.map_or(Ok(values), Err)
}

/// Checks that no name refers to two fields, because stored data and JSON keys are matched by any name of a field.
fn check_unique_names(fields: &[Field], retired: &[LitStr]) -> Result<()> {
    // The index of the field that each name refers to, or `None` for a retired name.
    let mut field_indexes: HashMap<String, Option<usize>> = HashMap::new();
    let mut register_name = |name: String, span: Span, field_index: Option<usize>| {
        if let Some(existing_index) = *field_indexes.entry(name.clone()).or_insert(field_index)
            && Some(existing_index) != field_index
        {
            let message = format!("the name `{name}` already belongs to the field `{}`", fields[existing_index].name);
            return Err(Error::new(span, message));
        }
        Ok(())
    };
    // Rust names are registered first, so that an error points at the attribute and not at the field it collides with.
    for field in fields {
        register_name(field.name.clone(), field.ident.span(), Some(field.index))?;
    }
    for field in fields {
        let span = field.options.rename.as_ref().map_or(field.ident.span(), LitStr::span);
        register_name(field.json_name.clone(), span, Some(field.index))?;
        for alias in &field.options.aliases {
            register_name(alias.value(), alias.span(), Some(field.index))?;
        }
    }
    for name in retired {
        register_name(name.value(), name.span(), None)?;
    }
    Ok(())
}

/// Adds the bounds that `State` requires. A type parameter must be `Storable` only if a stored field uses it.
fn add_state_bounds(mut generics: Generics, state: &Ident, fields: &[Field], root: &TokenStream) -> Generics {
    if generics.params.is_empty() {
        return generics;
    }
    let common_bounds = quote!(::core::clone::Clone + ::core::marker::Send + ::core::marker::Sync + 'static);
    let (_, parameters, _) = generics.split_for_impl();
    let mut bounds: Vec<syn::WherePredicate> =
        vec![parse_quote!(#state #parameters: ::core::default::Default + #common_bounds)];
    for parameter in generics.type_params().map(|parameter| &parameter.ident) {
        let is_stored = fields
            .iter()
            .any(|field| !field.options.transient && contains_ident(field.ty.to_token_stream(), parameter));
        let storable_bound = is_stored.then(|| quote!(+ #root::state::Storable));
        bounds.push(parse_quote!(#parameter: #common_bounds #storable_bound));
    }
    generics.make_where_clause().predicates.extend(bounds);
    generics
}

fn contains_ident(tokens: TokenStream, parameter: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *parameter,
        TokenTree::Group(group) => contains_ident(group.stream(), parameter),
        _ => false,
    })
}
