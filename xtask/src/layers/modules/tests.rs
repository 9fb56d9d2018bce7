use std::path::Path;

use super::{
    check::find_violations,
    parse::ModuleTree,
    rules::{ForbiddenNames, Order, Rules},
};

const ORDERED: Rules =
    Rules { orders: &[Order { parent: "crate", layers: &[&["low"], &["high", "peer"]] }], forbidden_names: &[] };

const SYNCHRONOUS: Rules = Rules {
    orders: &[],
    forbidden_names: &[ForbiddenNames {
        module: "crate::step",
        names: &["tokio", "Instant", "Writer"],
        reason: "it is synchronous",
    }],
};

fn parse_files(files: &[(&str, &str)]) -> anyhow::Result<ModuleTree> {
    let read_source = |path: &Path| {
        let (_, source) = files.iter().find(|(name, _)| path == Path::new(name))?;
        Some((*source).to_owned())
    };
    ModuleTree::parse(Path::new("src/lib.rs"), &read_source)
}

/// Checks a crate of one file, and returns the first line of each violation.
fn check_source(source: &str, rules: &Rules) -> Vec<String> {
    let tree = parse_files(&[("src/lib.rs", source)]).unwrap();
    find_violations(&tree, rules).iter().map(|message| message.lines().next().unwrap().to_owned()).collect()
}

/// Checks a crate in which `b` imports from `a`, so that any import from `b` in `body_of_a` closes a cycle.
fn check_body_of_a(body_of_a: &str) -> Vec<String> {
    let source = format!(
        "pub use b::{{B, Nested as Renamed, ParseError}};
         pub use b::globbed::*;
         mod a {{ pub struct A; {body_of_a} }}
         mod b {{
             use crate::a::A;
             pub use self::inner::Nested;
             pub struct B;
             pub struct ParseError;
             mod inner {{ pub struct Nested; }}
             pub mod globbed {{ pub struct Globbed; }}
             pub mod error {{ pub struct Timeout; }}
         }}"
    );
    check_source(&source, &Rules::default())
}

#[test]
fn every_form_of_reference_closes_a_cycle() {
    let bodies = [
        "use crate::b::B;",
        "use super::b::B;",
        "use crate::B;",
        "use crate::{B as Alias};",
        "use crate::Renamed;",
        "use crate::Globbed;",
        "use crate::b::*;",
        "use crate::b::GeneratedByMacro;",
        "use crate::b::{self}; fn run() { b::B::new(); }",
        "use super::*; fn run(value: B) {}",
        "struct Holder(Vec<crate::B>);",
        "fn run() { use crate::B; }",
        "fn run() { assert!(matches!(value, Some(crate::b::B))); }",
        "mod inner { use super::super::B; }",
        "#[cfg(not(test))] use crate::B;",
        "#[cfg(any(test, feature = \"suite\"))] use crate::B;",
    ];
    for body in bodies {
        assert_eq!(check_body_of_a(body), ["import cycle in `crate`: a -> b -> a"], "{body}");
    }
}

#[test]
fn test_code_error_types_and_external_paths_close_no_cycle() {
    let bodies = [
        "",
        "#[cfg(test)] use crate::B;",
        "#[cfg(test)] mod tests;",
        "#[cfg(all(test, unix))] mod tests { use crate::B; }",
        "impl A { #[cfg(test)] fn run(value: crate::B) {} }",
        "use crate::ParseError;",
        "use crate::b::error::Timeout;",
        "use other_crate::b::B;",
        "use async_trait::async_trait;",
        "use super::*; fn run(b: u8) -> u8 { b }",
        "/// See [`crate::B`].\nfn run() {}",
        "macro_rules! create { () => { $crate::B }; }",
    ];
    for body in bodies {
        assert_eq!(check_body_of_a(body), [""; 0], "{body}");
    }
}

#[test]
fn cycle_across_files_is_reported_once_with_its_imports() {
    let tree = parse_files(&[
        ("src/lib.rs", "mod engine;"),
        ("src/engine/mod.rs", "mod a; mod b; mod c; use c::inner::C;"),
        ("src/engine/a.rs", "use super::b::B; pub struct A;"),
        ("src/engine/b.rs", "use super::C; pub struct B;"),
        ("src/engine/c.rs", "pub mod inner;"),
        ("src/engine/c/inner.rs", "use crate::engine::a::A; pub struct C;"),
    ]);
    let expected = "import cycle in `crate::engine`: a -> b -> c -> a
    src/engine/a.rs uses `engine::b::B`
    src/engine/b.rs uses `engine::c::inner::C`
    src/engine/c/inner.rs uses `engine::a::A`";
    assert_eq!(find_violations(&tree.unwrap(), &Rules::default()), [expected]);
}

#[test]
fn parent_and_child_may_import_each_other() {
    let source = "mod parent { pub struct P(child::C); mod child { pub struct C(Box<super::P>); } }";
    assert_eq!(check_source(source, &Rules::default()), [""; 0]);
}

#[test]
fn missing_module_file_is_an_error() {
    let error = parse_files(&[("src/lib.rs", "mod absent;")]).err().unwrap();
    assert_eq!(error.to_string(), "neither src/absent.rs nor src/absent/mod.rs exists");
}

#[test]
fn declared_order_is_enforced() {
    let cases: [(&str, &[&str]); 4] = [
        ("mod low {} mod high { use crate::{low::L, peer::P}; } mod peer {} mod error { use crate::high::H; }", &[]),
        (
            "mod low { use crate::high::H; } mod high {} mod peer {}",
            &["in `crate`, `low` imports from `high`, which is in a later layer"],
        ),
        (
            "mod low {} mod high {} mod peer {} mod added {}",
            &["the module `crate::added` is missing from the declared order"],
        ),
        ("mod low {} mod high {}", &["the rules name the module `crate::peer`, which does not exist"]),
    ];
    for (source, expected) in cases {
        assert_eq!(check_source(source, &ORDERED), expected, "{source}");
    }
}

#[test]
fn forbidden_names_are_found_through_aliases_and_in_descendants() {
    let cases = [
        ("mod step { fn run() { tokio::spawn(task); } }", "tokio"),
        ("mod step { fn run() { tokio::select! {} } }", "tokio"),
        ("mod step { use std::time; fn run() { time::Instant::now(); } }", "Instant"),
        ("use checkpoint::log::Writer as Log; mod step { mod plan { use crate::Log; } }", "Writer"),
    ];
    for (source, name) in cases {
        let expected = format!("src/lib.rs uses `{name}`, but it is synchronous");
        assert_eq!(check_source(source, &SYNCHRONOUS), [expected], "{source}");
    }
}

#[test]
fn forbidden_names_apply_only_to_their_module() {
    let source = "mod step { use std::time::Duration; } mod driver { use tokio::time::Instant; }";
    assert_eq!(check_source(source, &SYNCHRONOUS), [""; 0]);
    assert_eq!(check_source("", &SYNCHRONOUS), ["the rules name the module `crate::step`, which does not exist"]);
}
