//! Asking a group's producers about the transactions that they have not ended.

use std::sync::Arc;
use std::time::Duration;

use laterq_core::{Delivery, ErrorKind, GroupCounts, HOUR_MS, Receive, Result, Settlement};
use laterq_engine::{Engine, Group, Role};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{CHECK_EVERY_MS, CHECKS, Half, ProducerGroup};
use crate::identity::Identity;
use crate::names;

/// For so long a half waits for a producer that can be asked.
const UNATTENDED_MS: i64 = HOUR_MS;
const AT_ONCE: Receive = Receive::up_to(32);
const WAIT: Duration = Duration::from_secs(30);
/// Most producer groups have no transactions. The first one brings a change of settings.
const LOOK_AGAIN: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);

/// With its task.
pub(crate) const MEMBER_BYTES: usize = 2 << 10;

pub(crate) struct Check {
    pub half: Half,
    /// From 1.
    pub count: u32,
}

/// A live producer, which is asked until this is dropped.
pub(crate) struct Member {
    _checking: JoinSet<()>,
}

impl ProducerGroup {
    /// `ask` sends a check to the producer, and says whether it could.
    pub fn join(
        self: &Arc<Self>,
        identity: Identity,
        ask: impl Fn(Check) -> bool + Send + Sync + 'static,
    ) -> Member {
        let (this, mut _checking) = (self.clone(), JoinSet::new());
        _checking.spawn(async move {
            while !this.engine.is_stopping() {
                let _turn = this.checking.lock().await;
                // A check carries the message, which is not for every token to see.
                let ask = |check: Check| {
                    let topic = names::topic(&check.half.topic);
                    topic.is_ok_and(|it| identity.require(Role::Publish, &it).is_ok()) && ask(check)
                };
                let checked = Box::pin(check_some(&this.engine, &this.topic, WAIT, ask)).await;
                let Err(error) = checked else { continue };
                let pause = if error.kind == ErrorKind::NotFound { LOOK_AGAIN } else { RETRY };
                _ = timeout(pause, this.changed.notified()).await;
            }
        });
        Member { _checking }
    }
}

/// Whether no node has had a producer to ask for too long. `group` is of a topic of halves.
pub(crate) fn is_unattended(group: &str, counts: &GroupCounts) -> bool {
    group == CHECKS && counts.lag_ms > UNATTENDED_MS
}

/// Makes dead letters of the halves that have waited that long.
pub(crate) async fn give_up(engine: &Engine, topic: &str) -> Result<()> {
    while is_unattended(CHECKS, &engine.own_group(topic, CHECKS)?.info().await?.counts)
        && check_some(engine, topic, Duration::ZERO, |_| false).await?
    {}
    Ok(())
}

/// Says whether any was due.
async fn check_some(
    engine: &Engine,
    topic: &str,
    wait: Duration,
    ask: impl Fn(Check) -> bool,
) -> Result<bool> {
    let checks = engine.own_group(topic, CHECKS)?;
    let due = checks.receive(AT_ONCE, wait).await?;
    let has_any = !due.is_empty();
    let each = due.into_iter().map(|delivery| check(engine, &checks, delivery, &ask));
    futures_util::future::try_join_all(Vec::from_iter(each)).await.map(|_| has_any)
}

/// The answer is an end like any other, which also removes a dead letter.
fn check<'a>(
    engine: &Engine,
    checks: &'a Group<'_>,
    Delivery { message, attempt, receipt, .. }: Delivery,
    ask: &impl Fn(Check) -> bool,
) -> futures_util::future::BoxFuture<'a, Result<()>> {
    let failed = |error, dead| Settlement::Nack { error: Some(error), delay_ms: None, dead };
    let is_overdue = engine.now().millis() - message.due_at > UNATTENDED_MS;
    let settlement = match Half::read(message) {
        None => failed("it is no transactional message".into(), true),
        Some(half) => {
            let key = half.message.content.key.as_deref().unwrap_or("none");
            let what = format!("the transaction for topic {} (key: {key})", half.topic);
            match ask(Check { half, count: attempt }) {
                true => failed(format!("its producer has not ended {what}"), false),
                false if is_overdue => {
                    failed(format!("no producer could be asked about {what}"), true)
                }
                false => Settlement::Snooze { delay_ms: CHECK_EVERY_MS },
            }
        }
    };
    Box::pin(async move { checks.settle_within_limits(vec![receipt], settlement).await.map(drop) })
}
