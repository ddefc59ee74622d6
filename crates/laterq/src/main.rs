//! The `laterq` command: the server, and the commands that talk to one.

mod apply;
mod arguments;
mod cli;
mod commands;
mod demo;
mod exit;
mod import;
mod new_folder;
mod options;
mod output;
mod signals;
mod transfer;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run(cli::Cli::from_arguments()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit::report(&error),
    }
}

fn run(cli: cli::Cli) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(cli.run());
    // A thread may be stuck writing to a pipe that nobody reads.
    runtime.shutdown_background();
    result
}
