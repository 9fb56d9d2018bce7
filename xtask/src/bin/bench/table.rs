//! Formats the Markdown table of `bench --compare`, and marks the targets that were missed.

use crate::{
    support::{format_number, get_cli_name},
    targets::{Peer, Row, Target},
    workload::Report,
};

pub(crate) const HEADER: &str = "\
| row | ms | MB stored | peak MB | rival | its ms | its MB stored | its peak MB | ratio | target |
|---|--:|--:|--:|---|--:|--:|--:|--:|---|";

pub(crate) struct PeerResult {
    pub(crate) peer: Peer,
    pub(crate) target: Target,
    pub(crate) report: Report,
}

/// Formats one line for each peer. Superstep's own measurements appear only on the first line.
pub(crate) fn format_row(row: &Row, own_report: &Report, peer_results: &[PeerResult]) -> String {
    let [milliseconds, mut stored_megabytes, peak_megabytes] = format_measurements(own_report);
    if let (Some(max_megabytes), Some(bytes_stored)) = (row.max_stored_megabytes, own_report.bytes_stored) {
        let marker = get_miss_marker(bytes_stored as f64 / 1e6 <= max_megabytes);
        stored_megabytes += &format!(" (at most {max_megabytes}{marker})");
    }
    let first_cells = format!("`{}` | {milliseconds} | {stored_megabytes} | {peak_megabytes}", row.format_name());
    if peer_results.is_empty() {
        return format!("| {first_cells} | | | | | | |\n");
    }

    let mut lines = String::new();
    for (index, result) in peer_results.iter().enumerate() {
        let own_cells = if index == 0 { &first_cells } else { " | | |" };
        let peer_name = format_peer_name(result.peer);
        let peer_cells = format_measurements(&result.report).join(" | ");
        let (ratio, target) = format_ratio_and_target(result.target, own_report, &result.report);
        lines += &format!("| {own_cells} | {peer_name} | {peer_cells} | {ratio} | {target} |\n");
    }
    lines
}

fn format_ratio_and_target(target: Target, own_report: &Report, peer_report: &Report) -> (String, String) {
    let speedup = peer_report.seconds / own_report.seconds;
    let slowdown = 1.0 / speedup;
    match target {
        Target::Informational => (format!("{}x", format_number(speedup)), String::new()),
        Target::MinSpeedup(minimum) => {
            (format!("{}x", format_number(speedup)), format!("{minimum}x{}", get_miss_marker(speedup >= minimum)))
        }
        Target::MaxSlowdown(maximum) => {
            (format!("{slowdown:.2} of its time"), format!("at most {maximum}{}", get_miss_marker(slowdown <= maximum)))
        }
        Target::MaxGrowth(maximum) => {
            let mut growth = slowdown;
            let size_pairs = [
                (own_report.bytes_stored, peer_report.bytes_stored),
                (own_report.peak_rss_kb, peer_report.peak_rss_kb),
            ];
            for size_pair in size_pairs {
                if let (Some(own_size), Some(peer_size)) = size_pair {
                    growth = growth.max(own_size as f64 / peer_size as f64);
                }
            }
            (format!("grows {growth:.1}-fold"), format!("at most {maximum}{}", get_miss_marker(growth <= maximum)))
        }
    }
}

fn get_miss_marker(is_target_met: bool) -> &'static str {
    if is_target_met { "" } else { ": **short**" }
}

fn format_peer_name(peer: Peer) -> String {
    match peer {
        Peer::LangGraph => "LangGraph".into(),
        Peer::LangGraphDelta => "LangGraph, delta".into(),
        Peer::RustCrate(name) => format!("{name} crate"),
        Peer::Superstep(workload, size) => format!("`{} {size}`", get_cli_name(workload)),
    }
}

/// Returns the cells for milliseconds, megabytes stored and peak megabytes. A missing measurement is an empty cell.
fn format_measurements(report: &Report) -> [String; 3] {
    let format_megabytes =
        |bytes: Option<u64>| bytes.map(|bytes| format_number(bytes as f64 / 1e6)).unwrap_or_default();
    [
        format_number(report.seconds * 1e3),
        format_megabytes(report.bytes_stored),
        format_megabytes(report.peak_rss_kb.map(|kilobytes| kilobytes * 1024)),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use xtask::test_database::Backend;

    use super::*;
    use crate::workload::Workload;

    fn create_report(seconds: f64, bytes_stored: u64) -> Report {
        let report =
            json!({"workload": "", "backend": "", "size": 0, "seconds": seconds, "bytes_stored": bytes_stored});
        serde_json::from_value(report).unwrap()
    }

    #[test]
    fn missed_targets_are_marked() {
        let own_report = create_report(1.0, 3000);
        let peer_report = create_report(2.0, 1000);
        let cases = [
            (Target::Informational, "2.00x", ""),
            (Target::MinSpeedup(2.0), "2.00x", "2x"),
            (Target::MinSpeedup(2.5), "2.00x", "2.5x: **short**"),
            (Target::MaxSlowdown(0.5), "0.50 of its time", "at most 0.5"),
            (Target::MaxSlowdown(0.4), "0.50 of its time", "at most 0.4: **short**"),
            (Target::MaxGrowth(3.0), "grows 3.0-fold", "at most 3"),
            (Target::MaxGrowth(2.0), "grows 3.0-fold", "at most 2: **short**"),
        ];
        for (target, expected_ratio, expected_target) in cases {
            let expected = (expected_ratio.to_owned(), expected_target.to_owned());
            assert_eq!(format_ratio_and_target(target, &own_report, &peer_report), expected);
        }
    }

    #[test]
    fn own_measurements_appear_only_on_the_first_line() {
        let row = Row::new(Workload::Loop, Backend::Sqlite, 10, &[]).with_max_stored_megabytes(1.5);
        let peer_results = [Peer::LangGraph, Peer::Superstep(Workload::Bare, 10)].map(|peer| PeerResult {
            peer,
            target: Target::Informational,
            report: create_report(2.0, 1_000_000),
        });
        let expected = "\
| `loop sqlite 10` | 1000 | 2.00 (at most 1.5: **short**) |  | LangGraph | 2000 | 1.00 |  | 2.00x |  |
|  | | | | `bare 10` | 2000 | 1.00 |  | 2.00x |  |
";
        assert_eq!(format_row(&row, &create_report(1.0, 2_000_000), &peer_results), expected);
    }
}
