//! The dependencies that each crate and feature may have.

use std::collections::BTreeSet;

use super::build::{Build, CrateVersion, Features};

/// An optional component, identified by the crates that appear in the dependency tree when it is compiled.
type Component = &'static [&'static str];

const CHECKPOINT: Component = &["superstep-checkpoint"];
const STORE: Component = &["superstep-store"];
const CORE: Component = &["superstep-core"];
const MODEL: Component = &["superstep-model"];
const PREBUILT: Component = &["superstep-prebuilt"];
const SQLITE: Component = &["libsqlite3-sys"];
const POSTGRES: Component = &["postgres-protocol"];
const REDIS: Component = &["redis"];
const TLS: Component = &["rustls", "ring"];
const HTTP: Component = &["http", "hyper", "reqwest"];
const PROVIDERS: Component = &["genai-prices"];
const AZURE: Component = &["azure_core"];
const BEDROCK: Component = &["aws-sigv4"];
const VERTEX: Component = &["gcp_auth"];
const MCP: Component = &["rmcp"];
const CIPHER: Component = &["chacha20poly1305"];
/// A second TLS stack, which also needs system libraries or a long C build. No build may depend on it.
const OTHER_TLS: Component = &["aws-lc-rs", "native-tls", "openssl-sys"];

const COMPONENTS: &[Component] = &[
    CHECKPOINT, STORE, CORE, MODEL, PREBUILT, SQLITE, POSTGRES, REDIS, TLS, HTTP, PROVIDERS, AZURE, BEDROCK, VERTEX,
    MCP, CIPHER, OTHER_TLS,
];

/// Returns the components that `package` depends on with no features.
fn get_package_components(package: &str) -> Option<&'static [Component]> {
    Some(match package {
        "superstep-macros" => &[],
        "superstep-checkpoint" => &[CHECKPOINT],
        "superstep-store" => &[STORE],
        "superstep-checkpoint-sqlite" => &[CHECKPOINT, SQLITE],
        "superstep-checkpoint-postgres" => &[CHECKPOINT, POSTGRES, TLS],
        "superstep-checkpoint-redis" => &[CHECKPOINT, REDIS, TLS],
        "superstep-core" | "superstep" => &[CHECKPOINT, STORE, CORE],
        "superstep-model" => &[CHECKPOINT, STORE, CORE, MODEL],
        "superstep-prebuilt" => &[CHECKPOINT, STORE, CORE, MODEL, PREBUILT],
        _ => return None,
    })
}

/// Returns the components that `feature` adds. A feature name has the same effect in every package.
fn get_feature_components(feature: &str) -> Option<&'static [Component]> {
    Some(match feature {
        "checkpointer" | "suite" => &[],
        "store" => &[STORE],
        "encryption" => &[CIPHER],
        "sqlite" => &[SQLITE],
        "postgres" => &[POSTGRES, TLS],
        "redis" => &[REDIS, TLS],
        "model" => &[MODEL],
        "http" => &[HTTP, TLS],
        "providers" => &[MODEL, PROVIDERS, HTTP, TLS],
        "azure" => &[MODEL, PROVIDERS, AZURE, HTTP, TLS],
        "bedrock" => &[MODEL, PROVIDERS, BEDROCK, HTTP, TLS],
        "vertex" => &[MODEL, PROVIDERS, VERTEX, HTTP, TLS],
        "prebuilt" => &[MODEL, PREBUILT],
        "mcp" => &[MODEL, PREBUILT, MCP, HTTP, TLS],
        _ => return None,
    })
}

/// Compares the `crates` that `build` compiles with the tables above. A missing component is also a violation, so that
/// a misspelt crate name in the tables is detected.
pub(super) fn find_violations(build: &Build<'_>, crates: &BTreeSet<CrateVersion>) -> Vec<String> {
    let feature_components = match build.features {
        Features::None => Some(&[][..]),
        Features::Only(feature) => get_feature_components(feature),
        Features::All => None,
    };
    let (Some(package_components), Some(feature_components)) =
        (get_package_components(build.package), feature_components)
    else {
        return vec![format!("is not in the tables of {}", file!())];
    };
    let mut violations = Vec::new();
    for component in COMPONENTS {
        let is_expected = package_components.contains(component) || feature_components.contains(component);
        for name in *component {
            match (is_expected, crates.iter().any(|dependency| dependency.name == *name)) {
                (false, true) => violations.push(format!("must not pull in `{name}`")),
                (true, false) => violations.push(format!("should pull in `{name}`")),
                _ => {}
            }
        }
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_FEATURES: Build<'_> = Build { package: "superstep", features: Features::None };
    const WITH_SQLITE: Build<'_> = Build { package: "superstep", features: Features::Only("sqlite") };

    #[test]
    fn unrequested_driver_is_a_violation() {
        assert_eq!(
            find_violations(&NO_FEATURES, &WITH_SQLITE.list_crates().unwrap()),
            ["must not pull in `libsqlite3-sys`"]
        );
    }

    #[test]
    fn missing_driver_is_a_violation() {
        assert_eq!(
            find_violations(&WITH_SQLITE, &NO_FEATURES.list_crates().unwrap()),
            ["should pull in `libsqlite3-sys`"]
        );
    }

    #[test]
    fn feature_missing_from_the_tables_is_a_violation() {
        let build = Build { package: "superstep", features: Features::Only("mongodb") };
        assert!(find_violations(&build, &BTreeSet::new())[0].starts_with("is not in the tables"));
    }
}
