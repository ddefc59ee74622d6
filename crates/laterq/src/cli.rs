//! The command tree.

use anyhow::Result;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
use laterq_client::Client;

use crate::commands::{
    bench, change, clock, dead, export, find, group, recv, schedule, send, topic,
};
use crate::output::{self, Output};
use crate::{exit, import};

/// A durable delayed message broker
#[derive(Parser)]
#[command(name = "laterq", version, after_long_help = exit::HELP, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The server to talk to
    #[arg(long, global = true, env = "LATERQ_URL", default_value = "http://127.0.0.1:7460")]
    #[arg(help_heading = "Client options")]
    url: String,
    /// Print JSON, for programs
    #[arg(long, global = true, help_heading = "Client options")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run the broker
    Serve(Box<laterq_server::ServeArgs>),
    /// Publish a message
    Send(send::SendArgs),
    /// Receive due messages, and print each or run a command on it
    Recv(recv::RecvArgs),
    /// List a topic's messages in due order
    List(find::ListArgs),
    /// Show one message, and how far each group has come with it
    Show(find::ShowArgs),
    /// Cancel scheduled messages
    Cancel(change::CancelArgs),
    /// Move scheduled messages to another time
    Reschedule(change::RescheduleArgs),
    /// Topics: counts, settings and the forecast
    #[command(subcommand)]
    Topic(topic::TopicCommand),
    /// Consumer groups: settings, pause and replay
    #[command(subcommand)]
    Group(group::GroupCommand),
    /// Dead letters: list, redrive or discard them
    #[command(subcommand)]
    Dead(dead::DeadCommand),
    /// Recurring messages
    #[command(subcommand)]
    Schedule(schedule::ScheduleCommand),
    /// Show the server's time, or move its test clock
    Clock(clock::ClockArgs),
    /// Publish a file of JSON Lines or CSV, after checking all of it
    Import(import::ImportArgs),
    /// Write scheduled messages as JSON Lines that import reads
    Export(export::ExportArgs),
    /// Measure a running server
    Bench(laterq_workloads::BenchArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    /// Exits on a usage error, and after printing help.
    pub fn from_arguments() -> Self {
        let mut tree = command_tree();
        let matches = tree.get_matches_mut();
        let is_given = |id| matches.value_source(id) == Some(ValueSource::CommandLine);
        if matches.subcommand_name() == Some("serve") && (is_given("url") || is_given("json")) {
            let mend = "--url and --json are for client commands; serve takes --listen ADDRESS";
            tree.error(ErrorKind::ArgumentConflict, mend).exit();
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub async fn run(self) -> Result<()> {
        let client = || Client::new(&self.url);
        let out = Output { json: self.json };
        match self.command {
            Command::Serve(args) => laterq_server::serve(*args).await,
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
            Command::Clock(args) => args.run(&client()?, out).await,
            Command::Import(args) => args.run(&client()?, out).await,
            Command::Export(args) => args.run(&client()?).await,
            Command::Bench(args) => bench::run(&self.url, args, out).await,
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
        let hidden = |id| Arg::new(id).long(id).hide(true);
        serve.arg(hidden("url")).arg(hidden("json").action(clap::ArgAction::SetTrue))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_tree_is_consistent() {
        super::command_tree().debug_assert();
    }
}
