//! The command tree.

use anyhow::Result;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{
    backup, bench, change, check, clock, dead, export, find, group, health, leave, nodes, recv,
    schedule, send, topic,
};
use crate::options::ClientOptions;
use crate::output::{self, Output};
use crate::{apply, demo, exit, import, transfer};

/// A durable delayed message broker
#[derive(Parser)]
#[command(name = "laterq", version, after_long_help = exit::HELP, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Run the broker
    Serve(Box<laterq_server::ServeArgs>),
    /// Try the console: run a throwaway broker with a small shop's traffic
    Demo(demo::DemoArgs),
    /// Publish a message
    Send(send::SendArgs),
    /// Receive due messages, and print each or run a command on it
    Recv(recv::RecvArgs),
    /// List a topic's messages in due order
    List(find::ListArgs),
    /// Show one message, how far each group has come with it, and its history
    Show(find::ShowArgs),
    /// Cancel scheduled messages
    Cancel(change::CancelArgs),
    /// Move scheduled messages to another time
    Reschedule(change::RescheduleArgs),
    /// Topics: counts, settings and the forecast
    #[command(subcommand)]
    Topic(topic::TopicCommand),
    /// Consumer groups: settings, tenants, pause and replay
    #[command(subcommand)]
    Group(group::GroupCommand),
    /// Dead letters: list, count, redrive or discard them
    #[command(subcommand)]
    Dead(dead::DeadCommand),
    /// Recurring messages
    #[command(subcommand)]
    Schedule(schedule::ScheduleCommand),
    /// Create or change the topics, groups and schedules of a TOML file
    Apply(apply::ApplyArgs),
    /// Say whether the server can serve, and fail if it cannot
    Health,
    /// List the nodes of a replicated set, with their roles and lag
    Nodes,
    /// Show the server's time, or move its test clock
    Clock(clock::ClockArgs),
    /// Publish a file of CSV, .xlsx or JSON Lines, after checking all of it
    Import(import::ImportArgs),
    /// Write scheduled messages as JSON Lines that import reads
    Export(export::ExportArgs),
    /// Move topics, with all that they hold, to a server on another store
    Move(transfer::MoveArgs),
    /// Copy a running server's data into a new folder, which serve can start from
    Backup(backup::BackupArgs),
    /// Verify a data folder that no server is using, or salvage a damaged one
    Check(check::CheckArgs),
    /// End a replicated set, and make one node's folder a single server's
    Leave(leave::LeaveArgs),
    /// Measure a running server
    Bench(laterq_loadgen::BenchArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    /// Exits on a usage error, and after printing help.
    pub fn from_arguments() -> Self {
        let mut tree = command_tree();
        let matches = tree.get_matches_mut();
        let is_given = |id: &&str| matches.value_source(id) == Some(ValueSource::CommandLine);
        if matches.subcommand_name() == Some("serve") && ClientOptions::IDS.iter().any(is_given) {
            let fix = "--url, --token, --ca-cert and --json are for client commands; \
                        serve takes --listen, and its token from LATERQ_TOKEN or the config file";
            tree.error(ErrorKind::ArgumentConflict, fix).exit();
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub async fn run(self) -> Result<()> {
        let client = || self.options.client();
        let out = Output { json: self.options.json };
        match self.command {
            Command::Serve(args) => laterq_server::serve(*args).await,
            Command::Demo(args) => args.run(out).await,
            Command::Send(args) => args.run(&client()?, out).await,
            Command::Recv(args) => args.run(&client()?, out).await,
            Command::List(args) => args.run(&client()?, out).await,
            Command::Show(args) => args.run(&client()?, out).await,
            Command::Cancel(args) => args.run(&client()?, out).await,
            Command::Reschedule(args) => args.run(&client()?, out).await,
            Command::Topic(command) => command.run(&client()?, out).await,
            Command::Group(command) => command.run(&client()?, out).await,
            Command::Dead(command) => command.run(&client()?, out).await,
            Command::Schedule(command) => command.run(&client()?, out).await,
            Command::Apply(args) => args.run(&client()?, out).await,
            Command::Health => health::run(&client()?, out).await,
            Command::Nodes => nodes::run(&client()?, out).await,
            Command::Clock(args) => args.run(&client()?, out).await,
            Command::Import(args) => args.run(&client()?, out).await,
            Command::Export(args) => args.run(&client()?).await,
            Command::Move(args) => args.run(&self.options, out).await,
            Command::Backup(args) => args.run(&client()?, out).await,
            Command::Check(args) => args.run(out).await,
            Command::Leave(args) => args.run(out).await,
            Command::Bench(args) => bench::run(&self.options, args, out).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command_tree(), "laterq", &mut script);
                output::write(&script)
            }
        }
    }
}

/// The client options go anywhere on the line, but stay out of the help of `serve`.
fn command_tree() -> clap::Command {
    Cli::command().mut_subcommand("serve", |serve| {
        let client = ClientOptions::augment_args(clap::Command::new("client"));
        serve.args(client.get_arguments().map(|option| option.clone().global(false).hide(true)))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_tree_is_consistent() {
        super::command_tree().debug_assert();
    }
}
