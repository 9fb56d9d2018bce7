//! Creates a conda environment from conda-forge without a conda client.
//!
//! ```text
//! xtask-installer CACHE_DIRECTORY PREFIX SPEC...
//! ```
//!
//! `xtask` builds and runs this program when a test server is missing and no conda client is on `PATH`.

#![forbid(unsafe_code)]

use std::{env, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use rattler::{install::Installer, package_cache::PackageCache};
use rattler_conda_types::{Channel, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::{ChannelRelationsMode, Gateway};
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use rattler_virtual_packages::{VirtualPackage, VirtualPackageOverrides};
use reqwest::{Client, Url};

const CHANNEL_URL: &str = "https://conda.anaconda.org/conda-forge/";

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (cache_directory, prefix, specs) = match arguments.as_slice() {
        [cache_directory, prefix, specs @ ..] if !specs.is_empty() => (Path::new(cache_directory), prefix, specs),
        _ => bail!("usage: xtask-installer CACHE_DIRECTORY PREFIX SPEC..."),
    };
    let specs = specs.iter().map(|spec| parse_spec(spec)).collect::<Result<_>>()?;
    let platform = Subdir::current().context("conda-forge has no packages for this platform")?;
    let client = create_http_client()?;
    let package_cache = PackageCache::new(cache_directory.join("packages"));

    let gateway = Gateway::builder()
        .with_client(client.clone())
        .with_cache_dir(cache_directory.join("repodata"))
        .with_package_cache(package_cache.clone())
        .finish();
    let packages = solve_environment(&gateway, platform, specs).await?;

    Installer::new()
        .with_download_client(client)
        .with_package_cache(package_cache)
        .with_target_platform(platform)
        .install(prefix, packages)
        .await
        .with_context(|| format!("could not install the packages into {prefix}"))?;
    Ok(())
}

fn parse_spec(spec: &str) -> Result<MatchSpec> {
    MatchSpec::from_str(spec, ParseStrictness::Lenient).with_context(|| format!("`{spec}` is not a conda package spec"))
}

/// Creates a client that verifies servers against the system's root certificates.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with only a C compiler")]
fn create_http_client() -> Result<Client> {
    rustls::crypto::ring::default_provider()
        .install_default()
        .map_err(|_| anyhow!("a rustls crypto provider is already installed"))?;
    Ok(Client::builder().user_agent(env!("CARGO_PKG_NAME")).build()?)
}

/// Selects the newest packages that satisfy `specs` on this machine, together with their dependencies.
async fn solve_environment(gateway: &Gateway, platform: Subdir, specs: Vec<MatchSpec>) -> Result<Vec<RepoDataRecord>> {
    let channel = Channel::from_url(Url::parse(CHANNEL_URL)?);
    let candidates = gateway
        .query([channel], [platform, Subdir::NoArch], specs.clone())
        .recursive(true)
        // A channel can name other channels to be searched with it. Only conda-forge is used here.
        .channel_relations(ChannelRelationsMode::Disabled)
        .execute()
        .await
        .with_context(|| format!("could not read the package index of {CHANNEL_URL}"))?;

    // Virtual packages describe the machine to the solver, for example its glibc version.
    let virtual_packages = VirtualPackage::detect(&VirtualPackageOverrides::default(), None)?;
    let task = SolverTask {
        specs,
        virtual_packages: virtual_packages.into_iter().map(Into::into).collect(),
        ..SolverTask::from_iter(&candidates)
    };
    Ok(Solver.solve(task).context("no set of conda-forge packages satisfies the specs")?.records)
}
