//! One topic on the two servers, and where its move stands.

use std::cell::Cell;
use std::collections::BTreeSet;

use anyhow::{Context, Result};
use laterq_api::{Arrival, ErrorCode, Origin, TransferState, TransferStep};
use laterq_client::{Client, Topic, TopicInfo};
use laterq_core::MAX_PAGE;

use crate::exit::{self, Exit};

pub struct Server {
    pub client: Client,
    name: &'static str,
    /// What to pass if it does not let the command in.
    flags: &'static str,
    has_met_a_conflict: Cell<bool>,
}

pub struct Pair<'a> {
    pub name: &'a str,
    pub old: &'a Server,
    pub new: &'a Server,
}

pub struct Standing {
    pub origin: Origin,
    pub stage: Stage,
    pub old: TransferState,
    pub new: TransferState,
}

pub enum Stage {
    /// The old server still serves the topic.
    Open,
    /// So it does, and the new one has the copy of a move that was called off.
    Remains {
        number: u32,
    },
    Taken(Arrival),
    Finished {
        messages: u64,
    },
}

impl Server {
    pub fn old(client: Client) -> Self {
        let flags = "LATERQ_TOKEN and --ca-cert";
        Self { client, name: "the old server", flags, has_met_a_conflict: false.into() }
    }

    pub fn target(client: Client) -> Self {
        let flags = "LATERQ_TO_TOKEN and --to-ca-cert";
        Self { client, name: "the new server", flags, has_met_a_conflict: false.into() }
    }

    pub async fn topic_names(&self) -> Result<BTreeSet<String>> {
        let (mut names, mut pages) = (BTreeSet::new(), self.client.topics().page_size(MAX_PAGE));
        while let Some(page) = self.answer(pages.next_page().await)? {
            names.extend(page.into_iter().map(|topic| topic.name));
        }
        Ok(names)
    }

    /// Has a failure say which server it came from.
    pub fn answer<T>(&self, result: laterq_client::Result<T>) -> Result<T> {
        result.map_err(|error| {
            self.has_met_a_conflict.set(error.code() == Some(&ErrorCode::Conflict));
            let (exit, cause) = (exit::exit_for(&error), exit::describe(&error));
            let hint = format!("\nFor {}, the command takes {}.", self.name, self.flags);
            let hint = if exit == Exit::Denied { &*hint } else { "" };
            exit.because(format!("{}: {cause}{hint}", self.name))
        })
    }
}

impl<'a> Pair<'a> {
    pub fn new(old: &'a Server, new: &'a Server, name: &'a str) -> Self {
        Self { name, old, new }
    }

    pub fn old_topic(&self) -> Topic {
        self.old.client.topic(self.name)
    }

    pub fn new_topic(&self) -> Topic {
        self.new.client.topic(self.name)
    }

    pub async fn info(&self) -> Result<TopicInfo> {
        self.old.answer(self.old_topic().info().await)
    }

    pub async fn on_old(&self, step: TransferStep) -> Result<TransferState> {
        self.old.answer(self.old_topic().transfer().step(step).await)
    }

    pub async fn on_new(&self, step: TransferStep) -> Result<TransferState> {
        self.new.answer(self.new_topic().transfer().step(step).await)
    }

    /// Whether the latest failure of either server was one.
    pub fn has_met_a_conflict(&self) -> bool {
        self.old.has_met_a_conflict.get() || self.new.has_met_a_conflict.get()
    }

    /// Refuses a topic that cannot be moved between these two.
    pub async fn standing(&self) -> Result<Standing> {
        let mut old = self.on_old(TransferStep::Inspect {}).await?;
        if old.origin.is_none() {
            old = self.on_old(TransferStep::Prepare {}).await?;
        }
        // Another mover may act between the two looks.
        let new = loop {
            let new = self.on_new(TransferStep::Inspect {}).await?;
            let before = std::mem::replace(&mut old, self.on_old(TransferStep::Inspect {}).await?);
            if (before.origin, before.leaving) == (old.origin, old.leaving) {
                break new;
            }
        };
        let origin = old.origin.with_context(|| format!("topic `{}` was deleted", self.name))?;
        let stage = stage(origin, &old, &new).map_err(|cause| self.refusal(cause))?;
        Ok(Standing { origin, stage, old, new })
    }

    /// Makes a place for the topic on the new server, and closes it on the old one.
    pub async fn take(
        &self,
        origin: Origin,
        retention_ms: i64,
        dedup_window_ms: i64,
    ) -> Result<Arrival> {
        let new =
            self.on_new(TransferStep::Arrive { origin, retention_ms, dedup_window_ms }).await?;
        let arrival = new.arrival.ok_or_else(|| self.refusal("was deleted on the new server"))?;
        let number = arrival.number;
        let left = self.old_topic().transfer().step(TransferStep::Leave { origin, number }).await;
        if left.as_ref().is_err_and(|error| error.code() == Some(&ErrorCode::Conflict)) {
            self.on_new(TransferStep::Abandon { number }).await?;
        }
        self.old.answer(left).map(|_| arrival)
    }

    pub fn refusal(&self, cause: &str) -> anyhow::Error {
        Exit::BadInput.because(format!("topic `{}` {cause}", self.name))
    }
}

fn stage(origin: Origin, old: &TransferState, new: &TransferState) -> Result<Stage, &'static str> {
    if new.origin.is_some_and(|it| it.id == origin.id) {
        return Err("is in the same store at both URLs, or in a backup of it; give --to another");
    }
    if old.arrival.as_ref().is_some_and(|it| !it.finished) {
        return Err("is itself still arriving on the old server; finish or call off that move");
    }
    let is_ours = |it: &Arrival| it.origin == origin && Some(it.number) == old.leaving;
    match &new.arrival {
        Some(it) if is_ours(it) && it.finished => {
            Ok(Stage::Finished { messages: it.copied.messages })
        }
        Some(it) if is_ours(it) => Ok(Stage::Taken(it.clone())),
        _ if old.handed_over => Err(
            "was moved to another server, or its copy has been deleted since; name only the other topics",
        ),
        _ if old.leaving.is_some() => Err(
            "was taken by a move that the new server has no part in; finish that move, or use --call-off",
        ),
        _ if new.in_use => {
            Err("has other data on the new server; delete it there, or name only the other topics")
        }
        None => Ok(Stage::Open),
        Some(it) if it.origin == origin && it.copied.items == 0 && !it.copied.complete => {
            Ok(Stage::Open)
        }
        Some(it) if it.origin.id == origin.id && it.origin.round < origin.round => {
            Ok(Stage::Remains { number: it.number })
        }
        Some(_) => Err(
            "has the unfinished copy of another move on the new server; finish or call off that",
        ),
    }
}
