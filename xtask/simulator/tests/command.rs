//! Runs the simulator as `cargo xtask simulate` does.

use std::process::Command;

/// Returns the output of a successful run with `arguments`.
fn run_simulator(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_simulator")).args(arguments).output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout
}

#[test]
fn seeds_pass_and_cover_every_construct_and_fault() {
    let output = run_simulator(&["--seeds", "1000"]);
    let (statistics, summary) = output.split_once("\n\n").unwrap();
    assert_eq!(summary, "1000 seeds, 0 failed\n");
    for line in statistics.lines() {
        let count: u64 = line.split_whitespace().next().unwrap().parse().unwrap();
        assert!(count > 0, "no seed covers this event: {line}");
    }
}

#[test]
fn same_seed_gives_the_same_trace() {
    for seed in 0..40 {
        let arguments = ["--seed", &seed.to_string()];
        let trace = run_simulator(&arguments);
        assert!(trace.contains("run with faults:"), "{trace}");
        assert_eq!(run_simulator(&arguments), trace);
    }
}

#[test]
fn statistics_do_not_depend_on_the_number_of_workers() {
    let run_with_workers = |worker_count| run_simulator(&["--start", "5000", "--seeds", "200", "--jobs", worker_count]);
    assert_eq!(run_with_workers("1"), run_with_workers("3"));
}
