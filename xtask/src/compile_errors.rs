//! Tests that source files fail to compile with the errors that their annotations list.
//!
//! Annotations are comment lines directly below the line at which the compiler must report the error:
//!
//! ```text
//! require_state::<String>();
//! //~ ERROR[E0277] `String` is not a graph's state
//! //~ LABEL not a state
//! //~ NOTE put `#[derive(State, Clone, Default)]` on a struct with named fields
//! ```
//!
//! The error code, the message, the label and the notes are each optional. Annotate only text that this workspace
//! writes, so that a compiler update cannot fail a test. A text must match in full, except that `{*}` matches anything;
//! use that wildcard for type names whose formatting the compiler chooses.
//!
//! Every annotation must match an error, and every error must match an annotation. Several errors may match the same
//! annotation, because the compiler decides how often it reports one mistake.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

const WILDCARD: &str = "{*}";

/// Compiles each `.rs` file in `directory`, and compares its errors with its annotations.
///
/// `directory` is relative to `package_directory`. The files can import that package and the Superstep crates that it
/// depends on.
///
/// # Errors
///
/// Lists every mismatch. Also fails if the package does not compile, or if `directory` contains no `.rs` file.
pub fn check_directory(package_directory: impl AsRef<Path>, directory: &str) -> Result<()> {
    let package_directory = package_directory.as_ref();
    let mut files = BTreeSet::new();
    for entry in fs::read_dir(package_directory.join(directory)).with_context(|| format!("cannot list {directory}"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            files.insert(path);
        }
    }
    ensure!(!files.is_empty(), "{directory} contains no `.rs` file");

    let library_arguments = check_library(package_directory)?;
    let mut report = String::new();
    for file in files {
        let expected = parse_annotations(&fs::read_to_string(&file)?).with_context(|| file.display().to_string())?;
        let actual = compile_file(package_directory, &file, &library_arguments)?;
        for mismatch in find_mismatches(&expected, &actual) {
            report += &format!("\n{}:{mismatch}", file.display());
        }
    }
    ensure!(report.is_empty(), "the compile errors differ from the annotations:{report}");
    Ok(())
}

/// An error that the compiler reported, or the parts of an error that an annotation requires.
#[derive(Debug, Default)]
struct CompileError {
    /// The 1-based line of the primary span, or 0 if that span is not in the compiled file.
    line: usize,
    code: Option<String>,
    message: Option<String>,
    labels: Vec<String>,
    notes: Vec<String>,
}

impl CompileError {
    fn satisfies(&self, expected: &Self) -> bool {
        self.line == expected.line
            && (expected.code.is_none() || self.code == expected.code)
            && matches_all(self.message.as_slice(), expected.message.as_slice())
            && matches_all(&self.labels, &expected.labels)
            && matches_all(&self.notes, &expected.notes)
    }

    /// Formats the error as annotations, which can be pasted into the source file.
    fn to_annotations(&self) -> String {
        let code = self.code.as_ref().map(|code| format!("[{code}]")).unwrap_or_default();
        let mut text = format!("    //~ ERROR{code} {}", self.message.as_deref().unwrap_or_default());
        for label in &self.labels {
            text += &format!("\n    //~ LABEL {label}");
        }
        for note in &self.notes {
            text += &format!("\n    //~ NOTE {note}");
        }
        text
    }
}

fn matches_all(texts: &[String], patterns: &[String]) -> bool {
    patterns.iter().all(|pattern| texts.iter().any(|text| matches_pattern(text, pattern)))
}

fn matches_pattern(text: &str, pattern: &str) -> bool {
    let Some((prefix, pattern_tail)) = pattern.split_once(WILDCARD) else { return text == pattern };
    let Some(tail) = text.strip_prefix(prefix) else { return false };
    (0..=tail.len()).filter_map(|start| tail.get(start..)).any(|suffix| matches_pattern(suffix, pattern_tail))
}

fn find_mismatches(expected: &[CompileError], actual: &[CompileError]) -> Vec<String> {
    let mut mismatches = Vec::new();
    for annotation in expected {
        if !actual.iter().any(|error| error.satisfies(annotation)) {
            mismatches.push(format!("{}: missing error\n{}", annotation.line, annotation.to_annotations()));
        }
    }
    for error in actual {
        if !expected.iter().any(|annotation| error.satisfies(annotation)) {
            mismatches.push(format!("{}: unexpected error\n{}", error.line, error.to_annotations()));
        }
    }
    mismatches
}

fn parse_annotations(source: &str) -> Result<Vec<CompileError>> {
    let mut errors: Vec<CompileError> = Vec::new();
    let mut code_line = 0;
    for (line, text) in (1..).zip(source.lines()) {
        let Some(annotation) = text.trim().strip_prefix("//~ ") else {
            ensure!(!text.contains("//~"), "line {line}: an annotation must start its own line, with `//~ `");
            code_line = line;
            continue;
        };
        let (keyword, argument) = annotation.split_once(' ').unwrap_or((annotation, ""));
        let code = keyword.strip_prefix("ERROR[").and_then(|suffix| suffix.strip_suffix(']'));
        if keyword == "ERROR" || code.is_some() {
            let message = if argument.is_empty() { None } else { Some(argument.to_owned()) };
            errors.push(CompileError { line: code_line, code: code.map(str::to_owned), message, ..Default::default() });
            continue;
        }
        match (keyword, errors.last_mut()) {
            ("LABEL", Some(error)) if error.line == code_line => error.labels.push(argument.to_owned()),
            ("NOTE", Some(error)) if error.line == code_line => error.notes.push(argument.to_owned()),
            _ => bail!("line {line}: expected `ERROR`, or `LABEL` or `NOTE` after an `ERROR`, but got `{keyword}`"),
        }
    }
    ensure!(!errors.is_empty(), "the file has no `//~ ERROR` annotation");
    Ok(errors)
}

/// A `compiler-artifact` message of `cargo --message-format=json`.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

/// Runs `cargo check` on the package's library, and returns the `rustc` arguments that make it importable.
///
/// The check uses the workspace's build directory, so all tests and later runs share its artifacts.
fn check_library(package_directory: &Path) -> Result<Vec<OsString>> {
    let output = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .args(["check", "--lib", "--message-format=json-render-diagnostics"])
        .current_dir(package_directory)
        .output()
        .context("cannot start `cargo`")?;
    ensure!(output.status.success(), "`cargo check` failed:\n{}", String::from_utf8_lossy(&output.stderr));

    let mut arguments = Vec::new();
    let mut search_directories = BTreeSet::new();
    for line in String::from_utf8(output.stdout)?.lines() {
        // Cargo also prints other kinds of message, such as the output of build scripts.
        let Ok(Artifact { target, filenames }) = serde_json::from_str(line) else { continue };
        for path in filenames {
            search_directories.extend(path.parent().map(Path::to_owned));
            if target.name.starts_with("superstep") && path.extension().is_some_and(|extension| extension == "rmeta") {
                arguments.push(format!("--extern={}={}", target.name, path.display()).into());
            }
        }
    }
    for directory in search_directories {
        arguments.push(format!("-Ldependency={}", directory.display()).into());
    }
    Ok(arguments)
}

/// A message of `rustc --error-format=json`.
#[derive(Deserialize)]
struct Diagnostic {
    level: String,
    message: String,
    code: Option<DiagnosticCode>,
    spans: Vec<Span>,
    children: Vec<Diagnostic>,
}

#[derive(Deserialize)]
struct DiagnosticCode {
    code: String,
}

#[derive(Deserialize)]
struct Span {
    file_name: PathBuf,
    line_start: usize,
    is_primary: bool,
    label: Option<String>,
}

/// Type-checks `file` as a binary crate, and returns its errors.
fn compile_file(package_directory: &Path, file: &Path, library_arguments: &[OsString]) -> Result<Vec<CompileError>> {
    let output_directory = tempfile::tempdir()?;
    let output = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
        .args(["--edition=2024", "--emit=metadata", "--error-format=json", "--out-dir"])
        .arg(output_directory.path())
        .args(library_arguments)
        .arg(file)
        .current_dir(package_directory)
        .output()
        .context("cannot start `rustc`")?;

    let mut errors = Vec::new();
    for line in String::from_utf8(output.stderr)?.lines() {
        let diagnostic: Diagnostic = serde_json::from_str(line).with_context(|| format!("`rustc` printed: {line}"))?;
        // The final summary, which counts the errors, is the only error with neither a span nor a code.
        if diagnostic.level != "error" || (diagnostic.spans.is_empty() && diagnostic.code.is_none()) {
            continue;
        }
        // A location with several labels is reported as one primary span for each label.
        let primary_spans: Vec<_> =
            diagnostic.spans.into_iter().filter(|span| span.is_primary && span.file_name == file).collect();
        let notes = diagnostic.children.into_iter().filter(|child| child.level == "note");
        errors.push(CompileError {
            line: primary_spans.first().map_or(0, |span| span.line_start),
            code: diagnostic.code.map(|code| code.code),
            message: Some(diagnostic.message),
            labels: primary_spans.into_iter().filter_map(|span| span.label).collect(),
            notes: notes.map(|note| note.message).collect(),
        });
    }
    Ok(errors)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "first();\nsecond();\n//~ ERROR[E1] `{*}` is invalid\n//~ LABEL here\n//~ NOTE fix it\n";

    fn create_matching_error() -> CompileError {
        CompileError {
            line: 2,
            code: Some("E1".into()),
            message: Some("`path::Type` is invalid".into()),
            labels: vec!["here".into()],
            notes: vec!["a note from the compiler".into(), "fix it".into()],
        }
    }

    fn count_mismatches(actual: &[CompileError]) -> usize {
        find_mismatches(&parse_annotations(SOURCE).unwrap(), actual).len()
    }

    #[test]
    fn repeated_error_with_additional_notes_matches() {
        assert_eq!(count_mismatches(&[create_matching_error(), create_matching_error()]), 0);
    }

    #[test]
    fn file_that_compiles_is_a_mismatch() {
        assert_eq!(count_mismatches(&[]), 1);
    }

    #[test]
    fn changed_error_is_reported_as_missing_and_as_unexpected() {
        let changed_errors = [
            CompileError { line: 1, ..create_matching_error() },
            CompileError { code: None, ..create_matching_error() },
            CompileError { message: Some("`Type` is invalid here".into()), ..create_matching_error() },
            CompileError { labels: vec!["there".into()], ..create_matching_error() },
            CompileError { notes: Vec::new(), ..create_matching_error() },
        ];
        for error in changed_errors {
            assert_eq!(count_mismatches(std::slice::from_ref(&error)), 2, "{error:?}");
        }
    }

    #[test]
    fn malformed_annotations_are_rejected() {
        let sources = ["a();", "a(); //~ ERROR", "a();\n//~ EROR", "a();\n//~ ERROR\nb();\n//~ NOTE text"];
        for source in sources {
            assert!(parse_annotations(source).is_err(), "{source}");
        }
    }
}
