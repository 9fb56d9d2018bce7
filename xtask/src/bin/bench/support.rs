//! Helpers for generating input, measuring and formatting, shared by the workloads and the tables.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;

/// Returns the name of `value` on the command line.
pub(crate) fn get_cli_name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// Reads the `field` of `/proc/self/status`: `VmHWM` is this process's peak resident memory, `VmRSS` the current one.
pub(crate) fn read_memory_kb(field: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(field));
    let value = line.and_then(|line| line.split_whitespace().nth(1));
    Ok(value.with_context(|| format!("/proc/self/status has no field {field}"))?.parse()?)
}

/// Generates random alphanumeric text, so that a database's compression does not understate the bytes stored.
pub(crate) fn generate_text(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

/// Awaits `future`, and returns how long it took.
pub(crate) async fn measure_time(future: impl Future<Output = Result<()>>) -> Result<Duration> {
    let start_time = Instant::now();
    future.await?;
    Ok(start_time.elapsed())
}

/// Formats `value` with about three significant digits. Digits before the decimal point are never dropped.
pub(crate) fn format_number(value: f64) -> String {
    let decimal_count = [100.0, 10.0, 1.0].iter().take_while(|&&limit| value < limit).count();
    format!("{value:.decimal_count$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_about_three_significant_digits() {
        for (value, expected) in [(0.4204, "0.420"), (2.444, "2.44"), (11.94, "11.9"), (351.2, "351"), (3515.0, "3515")]
        {
            assert_eq!(format_number(value), expected);
        }
    }
}
