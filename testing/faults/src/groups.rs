//! The groups under load: creating them, and reading what they hold in the end.

use std::time::{Duration, Instant};

use laterq_client::{DeadFilter, GroupSettings, MessageFilter, MessageState, Time, Topic};
use laterq_core::{DAY_MS, Settlement};
use laterq_testkit::history::{Ending, GroupEnding, LookedUp};

use crate::{Caller, Traffic, convert, load};

/// Each with whether it is ordered.
pub(crate) const GROUPS: [(&str, bool); 2] = [("plain", false), ("ordered", true)];
/// After this long, the checker is left to say what is stuck.
const LONGEST_DRAIN: Duration = Duration::from_secs(120);
/// About so many messages have their history read.
const LOOK_UPS: usize = 300;

pub async fn create_groups(caller: &Caller, traffic: Traffic) {
    let topic = caller.patient().topic().await;
    for (name, ordered) in GROUPS {
        let mut settings = GroupSettings::new().lease("700ms").max_attempts(3).backoff(["50ms"]);
        if traffic == Traffic::Tenants && !ordered {
            // Without the timeout, a lost reply would block its tenants for the drain's long lease.
            settings = settings.tenant_concurrency(2).timeout("3s");
        }
        topic.group(name).put(settings.ordered(ordered)).await.unwrap();
    }
}

/// Acks all that falls due within a day, and reads what is left.
pub async fn drain(caller: &Caller) -> Ending {
    let caller = caller.patient();
    let (topic, began) = (caller.topic().await, Instant::now());
    let scheduled = || MessageFilter::new().state(MessageState::Scheduled);
    let info = loop {
        for (group, _) in GROUPS {
            while let receipts = caller.receive(group, 1000, "100ms", Some("1m")).await
                && !receipts.is_empty()
                && began.elapsed() < LONGEST_DRAIN
            {
                caller.settle(group, receipts, Settlement::Ack).await;
            }
        }
        let soon = topic.messages(scheduled().until(Time::from_millis(load::now() + DAY_MS)));
        let is_all_due = soon.page_size(1000).all().await.unwrap().is_empty();
        let info = topic.info().await.unwrap();
        let is_at_rest = info.groups.iter().all(|it| it.ready + it.leased + it.retrying == 0);
        if (is_all_due && is_at_rest) || began.elapsed() > LONGEST_DRAIN {
            break info;
        }
    };

    let mut groups = Vec::new();
    for group in &info.groups {
        let pages = topic.group(&group.name).dead_letters(DeadFilter::new()).page_size(1000);
        groups.push(GroupEnding {
            name: group.name.clone(),
            ordered: group.ordered,
            tenant_concurrency: group.tenant_concurrency,
            counts: convert::counts(group),
            dead_letters: pages.all().await.unwrap().into_iter().map(convert::dead).collect(),
        });
    }
    assert_eq!(groups.len(), GROUPS.len(), "a group is lost");
    let listed = topic.messages(scheduled()).page_size(1000).all().await.unwrap();
    let scheduled_messages = listed.into_iter().map(convert::listed).collect();
    let looked_up = look_up(&topic, &caller.history.ids()).await;
    Ending { scheduled: info.scheduled, scheduled_messages, groups, looked_up }
}

async fn look_up(topic: &Topic, ids: &[String]) -> Vec<LookedUp> {
    let mut found = Vec::new();
    for id in ids.iter().step_by(1 + ids.len() / LOOK_UPS) {
        match topic.message(id).await {
            // A message that was replaced leaves no record.
            Err(error) if error.status() == Some(404) => {}
            reply => found.push(convert::looked_up(reply.unwrap())),
        }
    }
    found
}
