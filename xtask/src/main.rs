//! Development tasks, run as `cargo xtask TASK`. It has no dependencies, so that it starts quickly.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

const USAGE: &str = "\
Usage: cargo xtask TASK

  test                 Check formatting and lints, then run every test
  bench [ARGS]         Compare the release build with its peers (see bench/README.md)
  replay FILE [ARGS]   Replay an orders file against the release build (see docs/replay.md)

bench and replay list their arguments with --help.";

type Result<T = ()> = std::result::Result<T, String>;

fn main() -> ExitCode {
    let mut args = env::args_os().skip(1);
    let task = args.next().unwrap_or_default();
    let args: Vec<_> = args.collect();
    let outcome = match task.to_str() {
        Some("test") if args.is_empty() => test(),
        Some("bench") => bench(args),
        Some("replay") => replay(args),
        Some("help" | "--help" | "-h") => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("xtask: {message}");
            ExitCode::FAILURE
        }
    }
}

fn test() -> Result {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if !succeeds(cargo(subcommand).arg("--version")) {
            run(Command::new("rustup").args(["component", "add", component]))?;
        }
    }
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("clippy --workspace --all-targets --locked -- -D warnings"))?;
    // Without a choice of targets, this covers the doc tests too.
    let mut tests = cargo("test --workspace --locked --no-fail-fast");
    // This command builds the binary, which saves the replay's test a second build.
    run(tests.env("ORDER_REPLAY_LATERQ", target().join("debug/laterq")))
}

fn bench(mut args: Vec<OsString>) -> Result {
    if !asks_for_help(&args) {
        add_laterq(&mut args)?;
        if value(&args, "--folder").is_none() {
            args.extend(["--folder".into(), target().join("bench").into()]);
        }
        let needs_redis = value(&args, "--peers").is_none_or(|peers| peers.contains("redis"));
        let names_redis =
            value(&args, "--redis-server").is_some() || env::var_os("REDIS_SERVER").is_some();
        if needs_redis && !names_redis {
            args.extend(["--redis-server".into(), install_redis()?.into()]);
        }
    }
    run(cargo("run --release --locked --package laterq-bench --example compare --").args(args))
}

fn replay(mut args: Vec<OsString>) -> Result {
    if !args.is_empty() && !asks_for_help(&args) {
        add_laterq(&mut args)?;
    }
    run(cargo("run --release --locked --package order-replay --example order-replay --").args(args))
}

/// Builds the release binary and names it in `args`, unless they name another.
fn add_laterq(args: &mut Vec<OsString>) -> Result {
    if value(args, "--laterq").is_none() {
        run(&mut cargo("build --release --locked --package laterq"))?;
        args.extend(["--laterq".into(), target().join("release/laterq").into()]);
    }
    Ok(())
}

fn install_redis() -> Result<PathBuf> {
    let prefix = target().join("tools/redis");
    let program = prefix.join("bin/redis-server");
    if !program.exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "-y", "-c", "conda-forge", "redis-server=8", "-p"]).arg(prefix);
        // Standard output is kept for the table.
        run(install.stdout(std::io::stderr())).map_err(|cause| {
            format!("{cause}\nInstall micromamba, or set REDIS_SERVER to a redis-server binary.")
        })?;
    }
    Ok(program)
}

/// The build folder, from where cargo put this program: `TARGET/debug/examples/xtask`.
fn target() -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    program.ancestors().nth(3).unwrap_or(Path::new("target")).to_owned()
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

fn cargo(words: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(words.split(' '));
    // `cargo run` describes this package in the environment. Build scripts that watch those
    // variables would run again, and rebuild their crates, after each plain `cargo` command.
    for (name, _) in env::vars_os() {
        let name_text = name.to_string_lossy();
        if name_text.starts_with("CARGO_PKG_") || name_text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

fn run(command: &mut Command) -> Result {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words = [program].into_iter().chain(command.get_args());
    let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{shown}` failed ({status})")),
        Err(cause) => Err(format!("cannot run `{shown}`: {cause}")),
    }
}

fn succeeds(command: &mut Command) -> bool {
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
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
