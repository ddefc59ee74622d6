//! The licence texts of the libraries in the binary, which must travel with it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use laterq_services::tools::output;
use serde_json::Value;

use crate::cargo::cargo;

const FIND: &str = "-maxdepth 3 -type f ( -iname licen?e* -o -iname copying* -o -iname notice* )";

pub fn of(triple: &str) -> Result<String> {
    // Build dependencies too, as OpenSSL's source is one.
    let mut tree = cargo("tree --locked --package laterq --all-features -e no-dev --prefix none");
    let used = output(tree.args(["--target", triple]))?;
    let mut metadata = cargo("metadata --locked --all-features --format-version 1");
    let metadata: Value =
        serde_json::from_str(&output(metadata.args(["--filter-platform", triple]))?)?;
    let mut texts =
        format!("== musl\n\n{}\n", fs::read_to_string("/usr/share/doc/musl/copyright")?);
    for package in metadata["packages"].as_array().context("cargo lists no packages")? {
        let text = |field: &str| package[field].as_str().unwrap_or_default();
        let title = format!("{} v{}", text("name"), text("version"));
        if package["source"].is_null() || !used.lines().any(|line| line.starts_with(&title)) {
            continue;
        }
        texts += &format!("== {title}: {}\n\n", text("license"));
        let folder = Path::new(text("manifest_path")).with_file_name("");
        for file in output(Command::new("find").arg(folder).args(FIND.split(' ')))?.lines() {
            texts += &String::from_utf8_lossy(&fs::read(file)?);
            texts.push('\n');
        }
    }
    Ok(texts)
}
