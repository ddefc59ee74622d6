//! `move`: takes topics from one server to another. The engine's `transfer` explains the steps.
//!
//! It keeps nothing itself. Each run reads from the two servers where a topic stands.

mod call_off;
mod checks;
mod copy;
mod pair;

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use laterq_api::TransferStep;
use laterq_core::parse_duration;
use serde::Serialize;

use crate::arguments::duration_ms;
use crate::options::{ClientOptions, connect};
use crate::output::text::counted;
use crate::output::{self, Output, note};
use pair::{Pair, Server, Stage, Standing};

#[derive(Args)]
pub struct MoveArgs {
    /// The topics to move [default: all]
    topics: Vec<String>,
    /// The new server; --url names the old one
    #[arg(long, value_name = "URL")]
    to: String,
    /// The new server's token [default: that of --token]
    #[arg(long, env = "LATERQ_TO_TOKEN", hide_env_values = true)]
    #[arg(value_name = "TOKEN", allow_hyphen_values = true)]
    to_token: Option<String>,
    /// The certificates to trust for the new server; "" means the system's [default: --ca-cert]
    #[arg(long, env = "LATERQ_TO_CA_CERT", value_name = "FILE")]
    to_ca_cert: Option<OsString>,
    /// Wait at most this long for leased messages; those not acked by then come again
    #[arg(long, value_name = "DURATION", value_parser = duration_ms)]
    wait: Option<i64>,
    /// Move even though the new store is less durable than the old one
    #[arg(long)]
    allow_lower_durability: bool,
    /// Only check that the new server can take the topics
    #[arg(long)]
    dry_run: bool,
    /// Undo an unfinished move: the old server serves again, and the partial copy is deleted
    #[arg(long, conflicts_with_all = ["wait", "allow_lower_durability", "dry_run"])]
    call_off: bool,
    /// Call off even a finished move, whose copy is lost; what the copy delivered comes again
    #[arg(long, requires = "call_off", requires = "topics")]
    force: bool,
}

#[derive(Serialize)]
struct Report {
    topic: String,
    outcome: Outcome,
    /// Those that the new server got, with retained ones and the records of cancelled ones.
    messages: u64,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Moved,
    AlreadyMoved,
    CanMove,
    CalledOff,
    NotMoving,
}

impl MoveArgs {
    pub async fn run(self, options: &ClientOptions, out: Output) -> Result<()> {
        let token = self.to_token.as_deref().or(options.token());
        let ca_cert = self.to_ca_cert.as_deref().or(options.ca_cert.as_deref());
        let old = Server::old(options.client()?);
        let new = Server::target(connect(&self.to, token, ca_cert)?);
        let mut reports = Vec::new();
        let mut report = |report: Report| {
            let printed = if out.json { Ok(()) } else { output::line(&report.sentence()) };
            reports.push(report);
            printed
        };
        let result = match self.call_off {
            true => {
                call_off::all(&old, &new, self.names(&old).await?, self.force, &mut report).await
            }
            false => self.move_all(&old, &new, &mut report).await,
        };
        if reports.is_empty() && result.is_err() {
            return result;
        }
        let printed = out.report(&serde_json::json!({ "topics": reports }), |_| {
            if reports.is_empty() { output::line("No topics") } else { Ok(()) }
        });
        result.and(printed)
    }

    async fn move_all(
        &self,
        old: &Server,
        new: &Server,
        mut report: impl FnMut(Report) -> Result<()>,
    ) -> Result<()> {
        let servers = checks::Servers::read(old, new, self.allow_lower_durability).await?;
        let mut seen = BTreeSet::new();
        // A producer may create a topic while others are moved.
        loop {
            let names = &self.names(old).await? - &seen;
            if names.is_empty() {
                return Ok(());
            }
            servers.check(old, new, &names).await?;
            for name in names {
                let pair = Pair::new(old, new, &name);
                let (outcome, messages) = self.move_topic(&pair).await?;
                seen.insert(name.clone());
                report(Report { topic: name, outcome, messages })?;
            }
        }
    }

    async fn move_topic(&self, pair: &Pair<'_>) -> Result<(Outcome, u64)> {
        let standing = pair.standing().await?;
        match standing.stage {
            Stage::Finished { messages } => return Ok((Outcome::AlreadyMoved, messages)),
            _ if self.dry_run => return Ok((Outcome::CanMove, 0)),
            _ => {}
        }
        let error = match self.carry_out(pair, standing).await {
            Ok(messages) => return Ok((Outcome::Moved, messages)),
            Err(error) => error,
        };
        if pair.has_met_a_conflict() {
            match pair.standing().await.map(|standing| standing.stage) {
                // Another mover that finishes first makes this one's next step fail.
                Ok(Stage::Finished { messages }) => return Ok((Outcome::Moved, messages)),
                Ok(Stage::Open | Stage::Remains { .. }) => return Err(error),
                Ok(Stage::Taken(_)) | Err(_) => {}
            }
        }
        note(&format!(
            "The move of {} is unfinished. Run the command again to go on, or add --call-off to undo it.",
            pair.name
        ));
        Err(error)
    }

    /// Counts the messages.
    async fn carry_out(&self, pair: &Pair<'_>, standing: Standing) -> Result<u64> {
        let Standing { origin, stage, new: state, .. } = standing;
        if let Stage::Remains { number } = stage {
            pair.on_new(TransferStep::Abandon { number }).await?;
        }
        let arrival = match stage {
            Stage::Taken(arrival) => arrival,
            _ => {
                let topic = pair.info().await?;
                let retention_ms = parse_duration("retention", &topic.retention)?;
                let dedup_window_ms = parse_duration("dedup_window", &topic.dedup_window)?;
                pair.take(origin, retention_ms, dedup_window_ms).await?
            }
        };
        if arrival.copied.items == 0 {
            copy::wait_for_leases(pair, self.wait).await?;
        }
        let number = arrival.number;
        let copied = copy::all(pair, arrival, state.limits.request_bytes).await?;
        pair.on_old(TransferStep::HandOver { origin, number }).await?;
        pair.on_new(TransferStep::Finish { number }).await?;
        Ok(copied.messages)
    }

    async fn names(&self, old: &Server) -> Result<BTreeSet<String>> {
        match self.topics.is_empty() {
            true => old.topic_names().await,
            false => Ok(self.topics.iter().cloned().collect()),
        }
    }
}

impl Report {
    fn sentence(&self) -> String {
        let (topic, messages) = (&self.topic, counted(self.messages, "message"));
        match self.outcome {
            Outcome::Moved => format!("Moved {topic}: {messages}"),
            Outcome::AlreadyMoved => format!("Already moved {topic}: {messages}"),
            Outcome::CanMove => format!("Can move {topic}"),
            Outcome::CalledOff => format!("Called off the move of {topic}"),
            Outcome::NotMoving => format!("No move of {topic} to call off"),
        }
    }
}
