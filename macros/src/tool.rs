//! The `#[tool]` attribute.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, FnArg, ItemFn, Lit, LitStr, Meta, Pat, PatType, Result, Signature, Type};

/// Expands the attribute. `root` is the path to `superstep-prebuilt`.
pub(crate) fn expand(options: TokenStream, item: TokenStream, root: TokenStream) -> TokenStream {
    syn::parse2(item)
        .and_then(|function| expand_function(options, function, &root))
        .unwrap_or_else(Error::into_compile_error)
}

fn expand_function(options: TokenStream, mut function: ItemFn, root: &TokenStream) -> Result<TokenStream> {
    check_signature(&function.sig)?;
    let ident = function.sig.ident.clone();
    let name = parse_name_option(options)?.map_or_else(|| ident.unraw().to_string(), |name| name.value());
    let docs = extract_attributes(&mut function.attrs, &["doc"]);
    let description = parse_description(&docs)?;
    if description.is_empty() {
        return Err(Error::new(
            ident.span(),
            "a tool needs a doc comment, which the model receives as its description",
        ));
    }

    let mut parameters = Parameters::default();
    for input in &mut function.sig.inputs {
        match input {
            FnArg::Typed(parameter) => parameters.add(parameter)?,
            FnArg::Receiver(receiver) => {
                return Err(Error::new_spanned(receiver, "a method cannot be a `#[tool]`; implement `ToolHandler`"));
            }
        }
    }
    let Parameters { fields, call_arguments, runtime_type } = parameters;
    let runtime_type = runtime_type.unwrap_or_else(|| quote!(#root::ToolRuntime));
    let visibility = std::mem::replace(&mut function.vis, syn::Visibility::Inherited);
    let output = quote_spanned! {function.sig.output.span()=>
        __private::IntoToolOutput::into_tool_output(__private::ReturnValue(__returned).into_result()?)
    };
    Ok(quote! {
        #(#docs)*
        #visibility fn #ident() -> #root::Tool {
            #[allow(unused_imports)]
            use #root::__private::{self, PlainValue as _, schemars as __schemars, serde as __serde};

            #[derive(__serde::Deserialize, __schemars::JsonSchema)]
            #[serde(crate = "__serde", deny_unknown_fields)]
            #[schemars(crate = "__schemars")]
            struct __Arguments {
                #(#fields,)*
            }

            #function

            #root::Tool::with_context(#name, #description, |__arguments: __Arguments, __runtime: #runtime_type| async move {
                let __returned = #ident(#(#call_arguments),*).await;
                #output
            })
        }
    })
}

fn check_signature(signature: &Signature) -> Result<()> {
    if signature.asyncness.is_none() {
        let message = "a tool must be an `async fn`; run blocking work inside it with `spawn_blocking`";
        return Err(Error::new_spanned(signature.fn_token, message));
    }
    if signature.generics.type_params().next().is_some() || signature.generics.const_params().next().is_some() {
        return Err(Error::new_spanned(
            &signature.generics,
            "a tool cannot be generic: its arguments need a single JSON Schema",
        ));
    }
    Ok(())
}

fn parse_name_option(options: TokenStream) -> Result<Option<LitStr>> {
    let mut name = None;
    let parser = syn::meta::parser(|meta| {
        if !meta.path.is_ident("name") {
            return Err(meta.error("the only option is `name = \"…\"`; the description is the doc comment"));
        }
        name = Some(meta.value()?.parse()?);
        Ok(())
    });
    parser.parse2(options)?;
    Ok(name)
}

fn parse_description(docs: &[Attribute]) -> Result<String> {
    let mut lines = Vec::new();
    for doc in docs {
        let Meta::NameValue(doc) = &doc.meta else { continue };
        let Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) = &doc.value else {
            return Err(Error::new_spanned(
                &doc.value,
                "the description must be a literal doc comment; to compute it, use `Tool::new`",
            ));
        };
        let line = line.value();
        lines.push(line.strip_prefix(' ').unwrap_or(&line).to_owned());
    }
    Ok(lines.join("\n").trim().to_owned())
}

fn extract_attributes(attributes: &mut Vec<Attribute>, names: &[&str]) -> Vec<Attribute> {
    attributes.extract_if(.., |attribute| names.iter().any(|name| attribute.path().is_ident(name))).collect()
}

#[derive(Default)]
struct Parameters {
    /// The fields of the struct that the model's arguments are deserialized into.
    fields: Vec<TokenStream>,
    /// The expressions that are passed to the user's function.
    call_arguments: Vec<TokenStream>,
    /// The type of the `ToolRuntime` parameter, if there is one.
    runtime_type: Option<TokenStream>,
}

impl Parameters {
    fn add(&mut self, parameter: &mut PatType) -> Result<()> {
        let attributes = extract_attributes(&mut parameter.attrs, &["doc", "serde", "schemars"]);
        let (borrow, ty) = match strip_groups(&parameter.ty) {
            Type::Reference(reference) if reference.mutability.is_none() => {
                (Some(quote!(&)), strip_groups(&reference.elem))
            }
            ty => (None, ty),
        };
        if is_type_named(ty, "Runtime") {
            return Err(Error::new_spanned(ty, "a tool takes a `ToolRuntime`; `Runtime` is for nodes and middleware"));
        }
        if is_type_named(ty, "ToolRuntime") {
            if self.runtime_type.replace(ty.to_token_stream()).is_some() {
                return Err(Error::new_spanned(ty, "a tool takes at most one `ToolRuntime` parameter"));
            }
            self.call_arguments.push(quote!(#borrow __runtime));
            return Ok(());
        }
        let Pat::Ident(pattern) = &*parameter.pat else {
            return Err(Error::new_spanned(
                &parameter.pat,
                "a tool parameter must be an identifier, because the model passes arguments by name",
            ));
        };
        let ident = &pattern.ident;
        let owned_type = match ty {
            Type::Slice(syn::TypeSlice { elem, .. }) => quote!(::std::vec::Vec<#elem>),
            ty if is_type_named(ty, "str") => quote!(::std::string::String),
            ty => ty.to_token_stream(),
        };
        self.fields.push(quote!(#(#attributes)* #ident: #owned_type));
        self.call_arguments.push(quote!(#borrow __arguments.#ident));
        Ok(())
    }
}

/// Removes the invisible groups that wrap a type which was passed through a `macro_rules!` macro.
fn strip_groups(ty: &Type) -> &Type {
    if let Type::Group(group) = ty { strip_groups(&group.elem) } else { ty }
}

fn is_type_named(ty: &Type, name: &str) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name))
}
