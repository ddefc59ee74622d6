//! The tasks that run against the fully optimised build.

use std::ffi::OsString;

use anyhow::Result;
use laterq_services::tools::{run, target};

use crate::cargo::cargo;

pub fn bench(mut args: Vec<OsString>) -> Result<()> {
    if !asks_for_help(&args) {
        add_laterq(&mut args)?;
        if value(&args, "--folder").is_none() {
            args.extend(["--folder".into(), target().join("bench").into()]);
        }
    }
    run(cargo("run --profile dist --locked --package laterq-bench --example compare --").args(args))
}

pub fn replay(mut args: Vec<OsString>) -> Result<()> {
    if !args.is_empty() && !asks_for_help(&args) {
        add_laterq(&mut args)?;
    }
    run(cargo("run --profile dist --locked --package order-replay --example order-replay --")
        .args(args))
}

/// Builds the binary and names it in `args`, unless they name another.
fn add_laterq(args: &mut Vec<OsString>) -> Result<()> {
    if value(args, "--laterq").is_none() {
        run(&mut cargo("build --profile dist --locked --package laterq"))?;
        args.extend(["--laterq".into(), target().join("dist/laterq").into()]);
    }
    Ok(())
}

/// What follows a flag, as `--flag VALUE` or `--flag=VALUE`.
fn value(args: &[OsString], flag: &str) -> Option<String> {
    let mut args = args.iter().map(|arg| arg.to_string_lossy());
    while let Some(arg) = args.next() {
        if arg == flag {
            return Some(args.next().unwrap_or_default().into_owned());
        }
        if let Some((_, value)) = arg.split_once('=').filter(|(name, _)| *name == flag) {
            return Some(value.to_owned());
        }
    }
    None
}

fn asks_for_help(args: &[OsString]) -> bool {
    args.iter().any(|arg| arg == "--help" || arg == "-h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_found_in_both_spellings() {
        let args = ["--peers=laterq", "--laterq", "a=b", "--folders"].map(OsString::from);
        assert_eq!(value(&args, "--peers").unwrap(), "laterq");
        assert_eq!(value(&args, "--laterq").unwrap(), "a=b");
        assert_eq!(value(&args, "--folder"), None);
    }
}
