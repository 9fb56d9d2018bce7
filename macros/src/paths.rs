//! The path by which generated code refers to the library.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

/// Returns the path to `package`, using the name that the manifest of the crate being compiled gives it.
///
/// Each crate that re-exports a macro has its own entry point, which resolves only that crate's package. Trying several
/// packages in turn would select the wrong one when it is only a dev-dependency.
pub(crate) fn resolve_package_root(package: &str) -> TokenStream {
    let name = match crate_name(package) {
        Ok(FoundCrate::Name(name)) => name,
        // `crate` would be wrong in the package's own examples and doctests, which are separate crates. Inside the
        // package, `extern crate self as` makes the default name resolve.
        // A build without a manifest also uses the default name.
        Ok(FoundCrate::Itself) | Err(_) => package.replace('-', "_"),
    };
    let name = Ident::new(&name, Span::call_site());
    quote!(::#name)
}
