//! A Redis fixture is the commands that create its keys, one a line, in the inline command syntax.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::Result;
use redis::AsyncCommands;
use xtask::{servers::Redis, test_database::connect_redis};

/// Dumps every key. The library creates only hashes and sorted sets.
pub(crate) async fn dump_keys(server: &Redis) -> Result<Vec<u8>> {
    let mut client = connect_redis(&server.url()).await?;

    let mut commands = String::new();
    for key in client.keys::<_, BTreeSet<String>>("*").await? {
        if client.key_type::<_, String>(&key).await? == "hash" {
            for (field, value) in client.hgetall::<_, BTreeMap<String, Vec<u8>>>(&key).await? {
                commands +=
                    &format!("HSET {key} \"{}\" \"{}\"\n", field.as_bytes().escape_ascii(), value.escape_ascii());
            }
        } else {
            for (member, score) in client.zrange_withscores::<_, Vec<(String, f64)>>(&key, 0, -1).await? {
                commands += &format!("ZADD {key} {score} \"{}\"\n", member.as_bytes().escape_ascii());
            }
        }
    }
    Ok(commands.into())
}

/// Starts a server that holds the keys of `fixture`.
pub(crate) fn restore_fixture(fixture: &Path) -> Result<Redis> {
    // The server is never restarted, and syncing after each of the fixture's commands would be slow.
    let server = Redis::start_with_settings("appendfsync no")?;
    for command in fs::read_to_string(fixture)?.lines() {
        server.run_command(command)?;
    }
    Ok(server)
}
