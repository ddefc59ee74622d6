//! Storing the items of a dump: all of a kind in one call, in the order of the kinds.

use std::collections::{BTreeMap, HashSet};

use laterq_core::*;

use crate::arguments::{Argument, bytes, column, number};
use crate::catalog::SavedGroup;
use crate::history::write_events;
use crate::link::{LONGEST_BULK_CALL, Subject};
use crate::node::Node;
use crate::rows::is_id;

impl Node {
    pub async fn restore(&self, topic: &str, items: Vec<Dumped>) -> Result<()> {
        let sql = "SELECT FROM laterq.require_moving(
            laterq.read_timeline(laterq.find_topic($2)), 'arriving')";
        self.link.query(Subject::topic(topic), sql, &[&topic]).await?;
        items.iter().try_for_each(check)?;
        let (mut checkpoints, mut messages, mut answers) = (Vec::new(), Vec::new(), Vec::new());
        let mut ids = HashSet::new();
        for item in items {
            match item {
                Dumped::Group(dumped) => {
                    let subject = Subject { topic, group: &dumped.name };
                    self.save_group(subject, SavedGroup::Restored(&dumped)).await?;
                }
                Dumped::DeletedGroup(name) => {
                    self.save_group(Subject { topic, group: &name }, SavedGroup::Deleted).await?;
                }
                Dumped::Checkpoint(name, checkpoint) => checkpoints.push((name, checkpoint.state)),
                Dumped::Message(dumped) => {
                    messages.extend(ids.insert(dumped.message.id.clone()).then_some(*dumped));
                }
                Dumped::FirstAnswer(answer) => answers.push(answer),
            }
        }
        if !checkpoints.is_empty() {
            let sql = "CALL laterq.restore_checkpoints($now, $commit, $2, $3, $4, NULL)";
            let names = column(&checkpoints, |(name, _)| name.as_bytes());
            let states = column(&checkpoints, |(_, state)| &state[..]);
            self.link.query(Subject::topic(topic), sql, &[&topic, &names, &states]).await?;
        }
        if !messages.is_empty() {
            self.restore_messages(topic, messages).await?;
        }
        if !answers.is_empty() {
            self.restore_answers(topic, &answers).await?;
        }
        Ok(())
    }

    async fn restore_messages(&self, topic: &str, mut messages: Vec<DumpedMessage>) -> Result<()> {
        let draft = |DumpedMessage { message, .. }: &mut DumpedMessage| NewMessage {
            content: std::mem::take(&mut message.content),
            created_at: message.created_at,
            due_at: message.due_at,
            expires_after_ms: message.expires_after_ms,
            ..NewMessage::default()
        };
        let drafts = Vec::from_iter(messages.iter_mut().map(draft));
        let standings =
            messages.iter().enumerate().flat_map(|(index, it)| standings(index + 1, it));
        let (messages, standings) = (&messages, &Vec::from_iter(standings));
        let rest: [&dyn Argument; _] = [
            &column(messages, |it| it.message.id.as_str()),
            &column(messages, |it| match it.state {
                DumpedState::Due { joined_at } => Some(joined_at),
                _ => None,
            }),
            &column(messages, |it| match it.state {
                DumpedState::Cancelled { at } => Some(at),
                _ => None,
            }),
            &column(messages, |it| it.chain_began_at),
            &column(messages, |it| {
                write_events(&Vec::from_iter(it.events.iter().filter(|it| it.group.is_none())))
            }),
            &column(standings, |it| it.message_number),
            &column(standings, |it| it.group),
            &column(standings, |it| it.stage),
            &column(standings, |it| it.at),
            &column(standings, |it| i64::from(it.attempt)),
            &column(standings, |it| i64::from(it.next_attempt)),
            &column(standings, |it| it.can_expire),
            &column(standings, |it| it.reason),
            &column(standings, |it| it.error),
            &column(standings, |it| it.events.as_str()),
            &column(standings, |it| it.outcome),
        ];
        let sql = "CALL laterq.restore_messages($now, $commit, $2, $drafts, $3, $4, $5, $6, $7,
            laterq.given_standings($8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18), NULL)";
        self.call_with_drafts(LONGEST_BULK_CALL, topic, &drafts, sql, &rest).await.map(drop)
    }

    async fn restore_answers(&self, topic: &str, answers: &[FirstAnswer]) -> Result<()> {
        let sql = "CALL laterq.restore_answers($now, $commit, $2, $3, $4, $5, $6, $7, $8, NULL)";
        let arguments: [&dyn Argument; _] = [
            &topic,
            &column(answers, |it| bytes(&it.key)),
            &column(answers, |it| bytes(&it.tag)),
            &column(answers, |it| it.dedup_id.as_bytes()),
            &column(answers, |it| it.created_at),
            &column(answers, |it| it.id.as_str()),
            &column(answers, |it| it.due_at),
        ];
        self.link.query(Subject::topic(topic), sql, &arguments).await.map(drop)
    }
}

/// The fields of a `laterq.standing`.
#[derive(Default)]
struct Standing<'a> {
    message_number: i64,
    group: &'a str,
    stage: Option<&'static str>,
    at: Option<Millis>,
    attempt: u32,
    next_attempt: u32,
    can_expire: bool,
    reason: Option<&'static str>,
    error: Option<&'a [u8]>,
    events: String,
    outcome: Option<&'static str>,
}

/// One for each group that has a progress or an event.
fn standings(message_number: usize, dumped: &DumpedMessage) -> impl Iterator<Item = Standing<'_>> {
    let mut groups = BTreeMap::<&str, (Option<&Progress>, Vec<&Event>)>::new();
    for (group, progress) in &dumped.progress {
        groups.entry(group).or_default().0 = Some(progress);
    }
    for event in &dumped.events {
        if let Some(group) = &event.group {
            groups.entry(group).or_default().1.push(event);
        }
    }
    groups.into_iter().map(move |(group, (progress, events))| {
        let plain = Standing {
            message_number: number(message_number),
            group,
            events: write_events(&events),
            ..Standing::default()
        };
        match progress {
            None => plain,
            Some(&Progress::Open { repeat_at, next_attempt, ref error, can_expire }) => Standing {
                stage: Some(if repeat_at.is_some() { "repeat" } else { "behind" }),
                at: repeat_at,
                attempt: next_attempt - 1,
                next_attempt,
                can_expire,
                error: bytes(error),
                ..plain
            },
            Some(&Progress::Dead { reason, died_at, attempt, ref error }) => Standing {
                stage: Some("dead"),
                at: Some(died_at),
                attempt,
                can_expire: true,
                reason: Some(reason.word()),
                error: bytes(error),
                ..plain
            },
            Some(&Progress::Done(outcome)) => {
                let told = Outcome::from_events(events.into_iter()).unwrap_or(Outcome::Skipped);
                let untold = (outcome != Some(told)).then(|| outcome.map_or("unknown", Code::word));
                Standing { stage: Some("done"), outcome: untold, ..plain }
            }
        }
    })
}

/// Refuses what the tables could not hold, or would misread.
fn check(item: &Dumped) -> Result<()> {
    let (id, is_sound) = match item {
        Dumped::Group(dumped) => return check_name("group", &dumped.name),
        Dumped::DeletedGroup(name) => return check_name("group", name),
        Dumped::Checkpoint(..) => return Ok(()),
        Dumped::FirstAnswer(answer) => (&answer.id, is_time(answer.created_at)),
        Dumped::Message(dumped) => {
            let DumpedMessage { message, state, chain_began_at, events, progress } = &**dumped;
            let groups = events.iter().filter_map(|event| event.group.as_ref());
            groups
                .chain(progress.iter().map(|(name, _)| name))
                .try_for_each(|it| check_name("group", it))?;
            let is_state_sound = match *state {
                DumpedState::Due { joined_at } => is_time(joined_at),
                DumpedState::Cancelled { at } => is_time(at) && progress.is_empty(),
                DumpedState::Scheduled => progress.is_empty(),
            };
            let is_sound = is_state_sound
                && [message.created_at, message.due_at, *chain_began_at].into_iter().all(is_time)
                && message.expires_after_ms.is_none_or(is_time)
                && message.content.priority <= MAX_PRIORITY
                && progress.iter().all(|(_, progress)| is_progress_sound(progress));
            (&message.id, is_sound)
        }
    };
    let cause = match (is_id(id), is_sound) {
        (true, true) => return Ok(()),
        (false, _) => "it is no id",
        (true, false) => "a number is out of range, or it has a progress without being due",
    };
    Err(Error::invalid(format!("message {}: {cause}", excerpt(id))))
}

fn is_progress_sound(progress: &Progress) -> bool {
    let fits = |attempt| i32::try_from(attempt).is_ok();
    match *progress {
        Progress::Open { repeat_at, next_attempt, .. } => {
            repeat_at.is_none_or(is_time) && next_attempt > 0 && fits(next_attempt)
        }
        Progress::Dead { died_at, attempt, .. } => is_time(died_at) && fits(attempt),
        Progress::Done(_) => true,
    }
}

/// The routines add times up, and give the greatest values meanings of their own.
fn is_time(at: Millis) -> bool {
    (0..1 << 60).contains(&at)
}
