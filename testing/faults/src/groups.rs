//! The groups under load: creating them, and reading what they hold in the end.

use std::time::{Duration, Instant};

use laterq_client::{DeadFilter, GroupSettings, MessageFilter, MessageState};
use laterq_core::Settlement;
use laterq_testkit::history::{Ending, GroupEnding};

use crate::{Caller, convert, load};

/// Each with whether it is ordered.
pub(crate) const GROUPS: [(&str, bool); 2] = [("plain", false), ("ordered", true)];
/// After this long, the checker is left to say what is stuck.
const LONGEST_DRAIN: Duration = Duration::from_secs(120);

pub async fn create_groups(caller: &Caller) {
    let topic = caller.patient_topic().await;
    for (name, ordered) in GROUPS {
        let settings = GroupSettings::new().lease("700ms").max_attempts(3).backoff(["50ms"]);
        topic.group(name).put(settings.ordered(ordered)).await.unwrap();
    }
}

/// Acks all that falls due by `last_due`, and reads what is left.
pub async fn drain(caller: &Caller, last_due: i64) -> Ending {
    let (topic, began) = (caller.patient_topic().await, Instant::now());
    let info = loop {
        for (group, _) in GROUPS {
            let receipts = caller.receive(group, 1000, "100ms", Some("1m")).await;
            caller.settle(group, receipts, Settlement::Ack).await;
        }
        let is_all_due = load::now() > last_due;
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
            counts: convert::counts(group),
            dead_letters: pages.all().await.unwrap().into_iter().map(convert::dead).collect(),
        });
    }
    assert_eq!(groups.len(), GROUPS.len(), "a group is lost");
    let pages = topic.messages(MessageFilter::new().state(MessageState::Scheduled));
    let listed = pages.page_size(1000).all().await.unwrap();
    let scheduled_messages = listed.into_iter().map(convert::listed).collect();
    Ending { scheduled: info.scheduled, scheduled_messages, groups }
}
