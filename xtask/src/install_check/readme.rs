//! The README's quick start, as a new Cargo project.

use std::{fs, path::Path};

use anyhow::{Context, Result};

/// The README's first TOML block and first Rust block.
pub(super) struct QuickStart {
    dependencies: String,
    program: String,
}

impl QuickStart {
    pub(super) fn extract(readme: &str) -> Result<Self> {
        Ok(Self { dependencies: find_code_block(readme, "toml")?, program: find_code_block(readme, "rust")? })
    }

    /// Writes a manifest and a `main.rs` into `project_directory`.
    pub(super) fn create_project(&self, project_directory: &Path) -> Result<()> {
        let package = "[package]\nname = \"quick-start\"\nedition = \"2024\"\nrust-version = \"1.100\"\n\n";
        fs::create_dir_all(project_directory.join("src"))?;
        fs::write(project_directory.join("Cargo.toml"), [package, &self.dependencies].concat())?;
        fs::write(project_directory.join("src/main.rs"), &self.program)?;
        Ok(())
    }
}

/// Returns the content of the first fenced code block in `language`.
fn find_code_block(readme: &str, language: &str) -> Result<String> {
    let opening_fence = format!("```{language}");
    let mut lines = readme.lines();
    lines
        .find(|line| line.starts_with(&opening_fence))
        .with_context(|| format!("README.md has no {language} block"))?;
    Ok(lines.take_while(|line| *line != "```").flat_map(|line| [line, "\n"]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_block_of_the_language_is_extracted() {
        let readme = "```sh\nls\n```\n```rust,no_run\nfirst();\n```\n```rust\nsecond();\n```\n";
        assert_eq!(find_code_block(readme, "rust").unwrap(), "first();\n");
        assert_eq!(find_code_block(readme, "toml").unwrap_err().to_string(), "README.md has no toml block");
    }
}
