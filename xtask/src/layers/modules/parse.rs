//! Parses a crate's source files into its modules, with the names that each one defines, imports and uses.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Attribute, Ident, ImplItem, Item, ItemMod, Meta, Token, UseTree,
    ext::IdentExt,
    punctuated::Punctuated,
    visit::{self, Visit},
};

/// A Rust path, split at `::`.
pub(super) type Segments = Vec<String>;

/// Returns the text of a source file, or `None` if the file does not exist.
pub(super) type ReadSource<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// The modules of one crate, without its test code.
pub(super) struct ModuleTree {
    /// The modules by their path from the crate root. The root's own path is empty.
    pub(super) modules: BTreeMap<Segments, Module>,
}

#[derive(Default)]
pub(super) struct Module {
    pub(super) file: PathBuf,
    /// The names of the module's submodules.
    pub(super) children: BTreeSet<String>,
    /// The names of the other items that the module defines.
    pub(super) definitions: BTreeSet<String>,
    /// The path behind each name that a `use` declaration binds, including declarations inside functions.
    pub(super) imports: BTreeMap<String, Segments>,
    /// The prefixes of the module's `use prefix::*` declarations.
    pub(super) glob_imports: Vec<Segments>,
    /// Every path that appears in the module's code, as written.
    pub(super) references: BTreeSet<Segments>,
}

impl ModuleTree {
    /// Parses the crate whose root module is `root_file`.
    pub(super) fn parse(root_file: &Path, read_source: ReadSource<'_>) -> Result<Self> {
        let source = read_source(root_file).with_context(|| format!("could not read {}", root_file.display()))?;
        let mut tree = Self { modules: BTreeMap::new() };
        tree.add_module(Segments::new(), root_file, &parse_items(root_file, &source)?, root_file, read_source)?;
        Ok(tree)
    }

    /// Adds the module at `module_path`, whose `items` are written in `file`, and all of its descendants.
    fn add_module(
        &mut self,
        module_path: Segments,
        file: &Path,
        items: &[Item],
        root_file: &Path,
        read_source: ReadSource<'_>,
    ) -> Result<()> {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items {
            let (name, attributes) = get_name_and_attributes(item);
            if is_test_only(attributes) {
                continue;
            }
            let Item::Mod(declaration) = item else {
                module.definitions.extend(name.map(to_segment));
                module.visit_item(item);
                continue;
            };
            let child_name = to_segment(&declaration.ident);
            let child_path = [module_path.as_slice(), std::slice::from_ref(&child_name)].concat();
            module.children.insert(child_name);
            if let Some((_, inline_items)) = &declaration.content {
                self.add_module(child_path, file, inline_items, root_file, read_source)?;
            } else {
                let (child_file, source) = read_module_file(root_file, &child_path, read_source)?;
                self.add_module(child_path, &child_file, &parse_items(&child_file, &source)?, root_file, read_source)?;
            }
        }
        self.modules.insert(module_path, module);
        Ok(())
    }
}

/// Returns the path and the text of `NAME.rs` or `NAME/mod.rs`. `#[path]` attributes are not supported.
fn read_module_file(
    root_file: &Path,
    module_path: &[String],
    read_source: ReadSource<'_>,
) -> Result<(PathBuf, String)> {
    let directory = root_file.with_file_name(module_path.join("/"));
    let candidates = [directory.with_extension("rs"), directory.join("mod.rs")];
    candidates
        .into_iter()
        .find_map(|file| read_source(&file).map(|source| (file, source)))
        .with_context(|| format!("neither {0}.rs nor {0}/mod.rs exists", directory.display()))
}

fn parse_items(file: &Path, source: &str) -> Result<Vec<Item>> {
    let syntax = syn::parse_file(source).with_context(|| format!("could not parse {}", file.display()))?;
    Ok(if is_test_only(&syntax.attrs) { Vec::new() } else { syntax.items })
}

impl Module {
    fn add_use_tree(&mut self, mut path: Segments, tree: &UseTree) {
        match tree {
            UseTree::Path(branch) => {
                path.push(to_segment(&branch.ident));
                self.add_use_tree(path, &branch.tree);
            }
            UseTree::Group(group) => {
                for branch in &group.items {
                    self.add_use_tree(path.clone(), branch);
                }
            }
            UseTree::Name(leaf) => self.add_import(path, &leaf.ident, None),
            UseTree::Rename(leaf) => self.add_import(path, &leaf.ident, Some(&leaf.rename)),
            UseTree::Glob(_) => {
                self.glob_imports.push(path.clone());
                path.push("*".to_owned());
                self.references.insert(path);
            }
        }
    }

    fn add_import(&mut self, mut path: Segments, name: &Ident, alias: Option<&Ident>) {
        if name != "self" {
            path.push(to_segment(name));
        }
        if let Some(bound_name) = alias.map(to_segment).or_else(|| path.last().cloned()) {
            self.imports.entry(bound_name).or_insert_with(|| path.clone());
        }
        self.references.insert(path);
    }

    /// Records each `a::b::c` sequence in the arguments of a macro, which `syn` leaves unparsed.
    fn add_macro_references(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colon_count = 0;
        // `$crate::item` is a dependency of the code that invokes the macro, not of the module that defines it.
        let mut follows_dollar = false;
        for token in tokens {
            match &token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => colon_count += 1,
                TokenTree::Ident(ident) if colon_count == 2 => {
                    path.push(to_segment(ident));
                    colon_count = 0;
                }
                _ => {
                    self.add_qualified_reference(std::mem::take(&mut path));
                    colon_count = 0;
                    match &token {
                        TokenTree::Ident(ident) if follows_dollar => path.push(format!("${ident}")),
                        TokenTree::Ident(ident) => path.push(to_segment(ident)),
                        TokenTree::Group(group) => self.add_macro_references(group.stream()),
                        TokenTree::Punct(_) | TokenTree::Literal(_) => {}
                    }
                }
            }
            follows_dollar = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '$');
        }
        self.add_qualified_reference(path);
    }

    fn add_qualified_reference(&mut self, path: Segments) {
        if path.len() > 1 {
            self.references.insert(path);
        }
    }
}

impl<'ast> Visit<'ast> for Module {
    fn visit_item(&mut self, item: &'ast Item) {
        if is_test_only(get_name_and_attributes(item).1) {
            return;
        }
        match item {
            Item::Use(declaration) => self.add_use_tree(Segments::new(), &declaration.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &'ast ImplItem) {
        let attributes: &[Attribute] = match item {
            ImplItem::Const(item) => &item.attrs,
            ImplItem::Fn(item) => &item.attrs,
            _ => &[],
        };
        if !is_test_only(attributes) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.references.insert(path.segments.iter().map(|segment| to_segment(&segment.ident)).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, invocation: &'ast syn::Macro) {
        self.visit_path(&invocation.path);
        self.add_macro_references(invocation.tokens.clone());
    }
}

fn to_segment(ident: &Ident) -> String {
    ident.unraw().to_string()
}

fn get_name_and_attributes(item: &Item) -> (Option<&Ident>, &[Attribute]) {
    match item {
        Item::Const(item) => (Some(&item.ident), &item.attrs),
        Item::Enum(item) => (Some(&item.ident), &item.attrs),
        Item::Fn(item) => (Some(&item.sig.ident), &item.attrs),
        Item::Impl(item) => (None, &item.attrs),
        Item::Macro(item) => (item.ident.as_ref(), &item.attrs),
        Item::Mod(ItemMod { ident, attrs, .. }) => (Some(ident), attrs),
        Item::Static(item) => (Some(&item.ident), &item.attrs),
        Item::Struct(item) => (Some(&item.ident), &item.attrs),
        Item::Trait(item) => (Some(&item.ident), &item.attrs),
        Item::Type(item) => (Some(&item.ident), &item.attrs),
        Item::Union(item) => (Some(&item.ident), &item.attrs),
        Item::Use(item) => (None, &item.attrs),
        _ => (None, &[]),
    }
}

/// Whether `attributes` include a `cfg` that holds only in test builds.
fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident("cfg") && requires_test_build(&attribute.meta))
}

fn requires_test_build(predicate: &Meta) -> bool {
    match predicate {
        Meta::Path(path) => path.is_ident("test") || path.is_ident("doctest"),
        Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => list
            .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
            .is_ok_and(|operands| operands.iter().any(requires_test_build)),
        _ => false,
    }
}
