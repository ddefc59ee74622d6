//! The work that no request asks for, which a look at all topics finds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::{GroupInfo, MINUTE_MS, Millis, Result, SECOND_MS, TemporaryGroup};
use laterq_engine::{Condition, if_found};
use tokio::time::{Instant, sleep, timeout};

use crate::consume::{Registry, replayed_group};
use crate::{dead_topics, names, transactions};

const EVERY: Duration = Duration::from_secs(60);
/// While a `%DLQ%` topic is consumed.
const EVERY_FOR_DEAD_LETTERS: Duration = Duration::from_secs(5);
const SHORTEST_REST: Duration = Duration::from_millis(250);
/// It rests so many times as long as it has looked.
const RESTS_PER_LOOK: u32 = 10;
/// A group that is seen to leave one message untouched for so long has lost its clients. After an
/// outage, they have this time to come back.
const ABANDONED_MS: i64 = 5 * MINUTE_MS;

/// By topic and group: the time of the oldest waiting message, and when that was first seen.
type Standing = HashMap<(String, String), (Millis, Millis)>;

enum Job {
    MoveLetters { of: String },
    GiveUpTransactions,
    DeleteTail,
    DeleteReplays { of: String },
}

/// It never ends.
pub(crate) async fn keep_sweeping(registry: &Arc<Registry>) {
    let (mut stood, mut every) = (Standing::new(), EVERY);
    loop {
        _ = timeout(every, registry.dead_topics.look_now.notified()).await;
        let began = Instant::now();
        every = if registry.dead_topics.has_consumers() { EVERY_FOR_DEAD_LETTERS } else { EVERY };
        // The store reports its own outages.
        let jobs = find_jobs(registry, &mut stood).await.unwrap_or_default();
        let rest = SHORTEST_REST.max(began.elapsed() * RESTS_PER_LOOK).min(EVERY);
        for (topic, group, job) in jobs {
            if let Err(error) = run(registry, &topic, &group, job).await
                && registry.log.admits("sweep", (&topic, &group))
            {
                tracing::warn!(%error, topic, group, "cannot tidy up for RocketMQ clients");
            }
        }
        sleep(rest).await;
    }
}

async fn find_jobs(
    registry: &Registry,
    stood: &mut Standing,
) -> Result<Vec<(String, String, Job)>> {
    let (mut jobs, mut standing) = (Vec::new(), Standing::new());
    let mut job_for =
        |topic: &str, all: &[GroupInfo], GroupInfo { name, counts, .. }: &GroupInfo| {
            let mut is_standing = || {
                let (key, now) = ((topic.to_owned(), name.clone()), registry.engine.now().millis());
                let oldest = now - counts.lag_ms;
                let before = stood.get(&key).filter(|(at, _)| oldest <= at + 10 * SECOND_MS);
                let (oldest, since) = before.copied().unwrap_or((oldest, now));
                standing.insert(key, (oldest, since));
                now - since >= ABANDONED_MS
            };
            if TemporaryGroup::Reader.parse(name).is_some() {
                return (counts.ready > 0 && is_standing()).then_some(Job::DeleteTail);
            }
            if names::is_of_transactions(topic) {
                let is_unattended = transactions::is_unattended(name, counts) && is_standing();
                return is_unattended.then_some(Job::GiveUpTransactions);
            }
            let of = replayed_group(name).unwrap_or(name);
            if of != name && all.iter().all(|it| it.name != of) {
                return Some(Job::DeleteReplays { of: of.into() });
            }
            // A letter that dies in a `%DLQ%` topic could otherwise go round for ever.
            let is_to_move = counts.dead > 0 && names::dead_letter_group(topic).is_none();
            (is_to_move && registry.dead_topics.includes(topic, of))
                .then(|| Job::MoveLetters { of: of.into() })
        };
    let visit = registry.engine.each_topic(|topic| {
        for group in &topic.groups {
            let job = job_for(&topic.name, &topic.groups, group);
            jobs.extend(job.map(|job| (topic.name.clone(), group.name.clone(), job)));
        }
    });
    visit.await?;
    *stood = standing;
    Ok(jobs)
}

async fn run(registry: &Arc<Registry>, topic: &str, group: &str, job: Job) -> Result<()> {
    let engine = &registry.engine;
    match job {
        Job::MoveLetters { of } => dead_topics::move_letters(engine, topic, group, &of).await,
        Job::GiveUpTransactions => transactions::give_up(engine, topic).await,
        Job::DeleteReplays { of } => registry.delete_replays(topic, &of).await,
        Job::DeleteTail => {
            if_found(engine.own_group(topic, group)?.delete(&Condition::Always).await).map(drop)
        }
    }
}
