//! Tests of values, changes, documents and lists, through the public API.

mod codec;
mod document;
mod fingerprint;
mod list;

use proptest::test_runner::{Config, RngSeed};

fn build_seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
