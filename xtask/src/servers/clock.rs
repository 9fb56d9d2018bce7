//! Simulates a host whose wall clock is skewed.

use std::process::Command;

use anyhow::Result;

use super::locate::locate_libfaketime;

/// Shifts the wall clock of `command` by `offset_seconds`, which may be negative. This works only on Linux.
pub fn shift_clock(command: &mut Command, offset_seconds: i64) -> Result<&mut Command> {
    command.env("LD_PRELOAD", locate_libfaketime()?).env("FAKETIME", format!("{offset_seconds:+}"));
    // The monotonic clock, which timers use, stays unchanged. The variable's name depends on libfaketime's version.
    Ok(command.env("DONT_FAKE_MONOTONIC", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
}
