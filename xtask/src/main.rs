//! Development tasks, run as `cargo xtask TASK`.

mod cargo;
mod checks;
mod dist;
mod release;

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use laterq_services::up;

const USAGE: &str = "\
Usage: cargo xtask TASK

  test [CHECK...]      Run every linter and test, or only the named checks
  up [SERVICE...]      Install and start the servers that tests use, on loopback
  down [SERVICE...]    Stop them, and remove their data
  dist                 Build a tarball, a .deb and an OCI image into target/packages, and try each
  bench [ARGS]         Compare the fully optimised build with its peers (see bench/README.md)
  replay FILE [ARGS]   Replay an orders file against that build (see docs/guides/replay.md)

bench and replay list their arguments with --help.";

fn main() -> ExitCode {
    let mut args = env::args_os().skip(1);
    let task = args.next().unwrap_or_default();
    let args: Vec<_> = args.collect();
    let names: Vec<_> = args.iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let outcome = match task.to_str() {
        Some("test") => checks::run(&names),
        Some("up") => start_services(&names),
        Some("down") => up::down(&names),
        Some("dist") => dist::build(),
        Some("bench") => release::bench(args),
        Some("replay") => release::replay(args),
        Some("help" | "--help" | "-h") => {
            println!("{}", usage());
            Ok(())
        }
        _ => {
            eprintln!("{}", usage());
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start_services(names: &[String]) -> Result<()> {
    up::up(names)?;
    print!("{}", std::fs::read_to_string(up::addresses_file())?);
    Ok(())
}

fn usage() -> String {
    let services: Vec<_> = up::SERVICES.iter().map(|service| service.name).collect();
    format!("{USAGE}\n\nChecks: {}\nServices: {}", checks::names(), services.join(", "))
}
