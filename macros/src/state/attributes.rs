//! Parses the `#[state]`, `#[reduce]` and `#[serde]` attributes.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Error, Expr, ExprLit, ExprPath, Lit, LitInt, LitStr, Meta, Result, Token, Type};

const REDUCER_HINT: &str =
    "write `#[reduce(append)]`, `sum`, `merge`, `by_id`, `with = your_fn` or `custom = YourReducer`";

#[derive(Default)]
pub(super) struct StructOptions {
    pub(super) version: Option<u32>,
    pub(super) migrate: Option<ExprPath>,
    pub(super) retired: Vec<LitStr>,
    pub(super) rename_all: Option<LitStr>,
}

#[derive(Default)]
pub(super) struct FieldOptions {
    pub(super) reducer: Option<Reducer>,
    pub(super) transient: bool,
    pub(super) aliases: Vec<LitStr>,
    pub(super) rename: Option<LitStr>,
    /// The function that `#[serde(default)]` selects.
    pub(super) default: Option<TokenStream>,
    /// The serde options `with`, `serialize_with` and `deserialize_with`, verbatim.
    pub(super) codec: Vec<TokenStream>,
    pub(super) doc: String,
}

pub(super) enum Reducer {
    Append,
    Sum,
    Merge,
    ById,
    With(ExprPath),
    Custom(Box<Type>),
}

impl StructOptions {
    pub(super) fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut options = Self::default();
        for attribute in attributes {
            match get_path_name(attribute.path()).as_str() {
                "state" => attribute.parse_nested_meta(|meta| options.parse_state_option(&meta))?,
                "serde" => attribute.parse_nested_meta(|meta| options.parse_serde_option(&meta))?,
                "reduce" => return Err(Error::new_spanned(attribute, "put `#[reduce(..)]` on a field")),
                _ => {}
            }
        }
        match (&options.migrate, options.version) {
            (Some(migrate), None | Some(0)) => Err(Error::new_spanned(
                migrate,
                "`migrate` requires a `version` of at least 1: write `#[state(version = 1, migrate = ..)]`",
            )),
            _ => Ok(options),
        }
    }

    fn parse_state_option(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        match get_path_name(&meta.path).as_str() {
            "version" => set_once(&mut self.version, meta.value()?.parse::<LitInt>()?.base10_parse()?, meta)?,
            "migrate" => set_once(&mut self.migrate, parse_function_path(meta)?, meta)?,
            "retired" => self.retired.push(meta.value()?.parse()?),
            _ => {
                return Err(
                    meta.error("on the struct, write `version = N`, `migrate = your_fn` or `retired = \"name\"`")
                );
            }
        }
        Ok(())
    }

    fn parse_serde_option(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        match get_path_name(&meta.path).as_str() {
            "rename_all" => set_once(&mut self.rename_all, parse_single_name(meta)?, meta),
            "rename" | "default" | "deny_unknown_fields" | "bound" | "crate" | "expecting" => skip_value(meta),
            other => Err(meta.error(format!(
                "a state is stored field by field, so `#[serde({other})]` cannot apply; move it to the type of a field"
            ))),
        }
    }
}

impl FieldOptions {
    pub(super) fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut options = Self::default();
        let mut one_way_skips = Vec::new();
        for attribute in attributes {
            match get_path_name(attribute.path()).as_str() {
                "reduce" => options.parse_reduce_attribute(attribute)?,
                "state" => attribute.parse_nested_meta(|meta| options.parse_state_option(&meta))?,
                "serde" => attribute.parse_nested_meta(|meta| options.parse_serde_option(&meta, &mut one_way_skips))?,
                "doc" => options.append_doc_line(attribute),
                _ => {}
            }
        }
        // `skip_serializing` together with `skip_deserializing` is equivalent to `skip`.
        if one_way_skips.len() > 1 {
            options.transient = true;
        }
        match one_way_skips.first() {
            Some(skip) if !options.transient => Err(Error::new_spanned(
                skip,
                "a field must be both serialized and deserialized; to exclude it from checkpoints, write `#[state(transient)]`",
            )),
            _ => Ok(options),
        }
    }

    fn parse_reduce_attribute(&mut self, attribute: &Attribute) -> Result<()> {
        if !matches!(&attribute.meta, Meta::List(list) if !list.tokens.is_empty()) {
            return Err(Error::new_spanned(attribute, format!("expected a reducer: {REDUCER_HINT}")));
        }
        attribute.parse_nested_meta(|meta| {
            let reducer = match get_path_name(&meta.path).as_str() {
                "append" => Reducer::Append,
                "sum" => Reducer::Sum,
                "merge" => Reducer::Merge,
                "by_id" => Reducer::ById,
                "with" => Reducer::With(parse_function_path(&meta)?),
                "custom" => Reducer::Custom(meta.value()?.parse()?),
                _ => return Err(meta.error(format!("unknown reducer: {REDUCER_HINT}"))),
            };
            match self.reducer.replace(reducer) {
                Some(_) => Err(meta.error("a field can have only one reducer; remove one")),
                None => Ok(()),
            }
        })
    }

    fn parse_state_option(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        match get_path_name(&meta.path).as_str() {
            "transient" => self.transient = true,
            "alias" => self.aliases.push(meta.value()?.parse()?),
            _ => return Err(meta.error("on a field, write `transient` or `alias = \"old_name\"`")),
        }
        Ok(())
    }

    fn parse_serde_option(&mut self, meta: &ParseNestedMeta<'_>, one_way_skips: &mut Vec<syn::Path>) -> Result<()> {
        match get_path_name(&meta.path).as_str() {
            "rename" => set_once(&mut self.rename, parse_single_name(meta)?, meta)?,
            "alias" => self.aliases.push(meta.value()?.parse()?),
            "skip" => self.transient = true,
            "skip_serializing" | "skip_deserializing" => one_way_skips.push(meta.path.clone()),
            "default" if meta.input.peek(Token![=]) => {
                self.default = Some(parse_function_path(meta)?.into_token_stream())
            }
            "default" => self.default = Some(quote!(::core::default::Default::default)),
            "with" | "serialize_with" | "deserialize_with" => {
                let key = &meta.path;
                let path: LitStr = meta.value()?.parse()?;
                self.codec.push(quote!(#key = #path));
            }
            "skip_serializing_if" | "bound" | "borrow" => skip_value(meta)?,
            other => {
                let message =
                    format!("a state is stored field by field, so `#[serde({other})]` cannot apply; remove it");
                return Err(meta.error(message));
            }
        }
        Ok(())
    }

    fn append_doc_line(&mut self, attribute: &Attribute) {
        if let Meta::NameValue(doc) = &attribute.meta
            && let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &doc.value
        {
            self.doc.extend([line.value().trim(), "\n"]);
        }
    }
}

/// Returns the identifier that `path` consists of, or an empty string if it has several segments.
fn get_path_name(path: &syn::Path) -> String {
    path.get_ident().map(ToString::to_string).unwrap_or_default()
}

fn set_once<T>(option: &mut Option<T>, value: T, meta: &ParseNestedMeta<'_>) -> Result<()> {
    if option.is_some() {
        return Err(meta.error(format!("duplicate option `{}`; remove one", get_path_name(&meta.path))));
    }
    *option = Some(value);
    Ok(())
}

/// Parses the path of a function, either unquoted or as a string literal, as serde attributes write it.
fn parse_function_path(meta: &ParseNestedMeta<'_>) -> Result<ExprPath> {
    let input = meta.value()?;
    let path = if input.peek(LitStr) { input.parse::<LitStr>()?.parse() } else { input.parse() };
    path.map_err(|error| Error::new(error.span(), "expected the path of a function, such as `your_module::your_fn`"))
}

/// Parses `key = "name"`, and rejects serde's `key(serialize = .., deserialize = ..)` form.
fn parse_single_name(meta: &ParseNestedMeta<'_>) -> Result<LitStr> {
    if !meta.input.peek(Token![=]) {
        let key = get_path_name(&meta.path);
        return Err(meta.error(format!(
            "a state uses the same names for serialization and deserialization: write `{key} = \"..\"`"
        )));
    }
    meta.value()?.parse()
}

/// Skips the value of a serde option that has no effect on a state.
fn skip_value(meta: &ParseNestedMeta<'_>) -> Result<()> {
    while !meta.input.is_empty() && !meta.input.peek(Token![,]) {
        meta.input.parse::<proc_macro2::TokenTree>()?;
    }
    Ok(())
}
