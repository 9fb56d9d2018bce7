//! Chooses loopback ports for servers.

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Result, bail};

/// The candidates lie below the system's ephemeral port range. An outgoing connection therefore cannot take a server's
/// port while that server restarts.
const FIRST_PORT: u32 = 10_000;
const PORT_COUNT: u32 = 22_000;
const MAX_ATTEMPTS: usize = 1000;

pub(super) fn find_free_port() -> Result<u16> {
    static ATTEMPT_COUNT: AtomicU32 = AtomicU32::new(0);
    // Each process starts at a different offset, so that concurrent test binaries rarely try the same port.
    let process_offset = std::process::id().wrapping_mul(211);
    for _ in 0..MAX_ATTEMPTS {
        let offset = process_offset.wrapping_add(ATTEMPT_COUNT.fetch_add(1, Ordering::Relaxed));
        let port = u16::try_from(FIRST_PORT + offset % PORT_COUNT)?;
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return Ok(port);
        }
    }
    bail!("found no free loopback port in {MAX_ATTEMPTS} attempts")
}
