//! The Java programs that send and receive.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use laterq_services::{JavaProgram, tools};

use crate::Options;
use crate::figures::Figures;

/// Compiles `java/NAME` together with `java/load`.
pub fn compile(name: &str, artifacts: &[&str]) -> Result<JavaProgram> {
    let java = Path::new(env!("CARGO_MANIFEST_DIR")).join("java");
    let sources = tempfile::tempdir()?;
    for file in java.join("load").read_dir()?.chain(java.join(name).read_dir()?) {
        let file = file?;
        std::fs::copy(file.path(), sources.path().join(file.file_name()))?;
    }
    tools::java_program(&format!("bench-{name}"), sources.path(), artifacts)
}

/// With the JVM's own settings, unlike in tests.
pub fn java(program: &JavaProgram, main_class: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-cp", &program.class_path, main_class]);
    java
}

/// Has a program that calls `Load.run` count the CPU time of these processes beside its own.
pub fn count_cpu(java: &mut Command, processes: &[(&str, Option<u32>)]) {
    let named = processes.iter().filter_map(|(name, pid)| Some(format!("{name}={}", (*pid)?)));
    java.env("LOAD_PROCESSES", named.collect::<Vec<_>>().join(" "));
}

/// Runs a program that calls `Load.run`.
pub fn measure(mut java: Command, options: &Options) -> Result<Figures> {
    java.envs([
        ("LOAD_MESSAGES", options.messages.to_string()),
        ("LOAD_BODY_BYTES", options.body_bytes.to_string()),
        ("LOAD_DELAY_MS", options.delay_ms.to_string()),
        ("LOAD_SPREAD_MS", options.spread_ms.to_string()),
    ]);
    let printed = tools::output(&mut java)?;
    serde_json::from_str(printed.lines().last().unwrap_or_default()).context(printed)
}
