use laterq_core::{GroupCounts, GroupSettings, HOUR_MS};

use super::*;

fn only(tag: &str) -> Tags {
    BTreeSet::from([tag.to_owned()]).into()
}

/// A consumer of `tag` pulls from a group that lags so much.
fn pull(subscribers: &mut Subscribers, tag: &str, now: Millis, lag_ms: i64) {
    let (settings, counts) =
        (GroupSettings::default(), GroupCounts { lag_ms, ..GroupCounts::default() });
    let group = GroupInfo { name: "g".into(), settings, paused: false, counts };
    subscribers.note_group(&group, now);
    subscribers.note_consumer(&only(tag).into(), None, now).unwrap();
}

#[test]
fn a_tag_outlasts_an_outage_and_leaves_once_the_group_has_run_without_it() {
    let mut subscribers = Subscribers::default();
    pull(&mut subscribers, "b", 0, 0);
    for step in 0..=10 {
        assert!(subscribers.last_wanted(Some("b")).is_some());
        pull(&mut subscribers, "a", HOUR_MS + step * SAVE_EVERY_MS, 0);
    }
    assert_eq!(subscribers.merged_tags(), Some(vec!["a".to_owned()]));
}

#[test]
fn a_replay_starts_where_the_group_stood_five_minutes_ago() {
    let from_after = |steps: i64| {
        let mut subscribers = Subscribers::default();
        pull(&mut subscribers, "a", HOUR_MS, HOUR_MS);
        (1..=steps).for_each(|it| pull(&mut subscribers, "a", HOUR_MS + it * MINUTE_MS, 0));
        let earlier = subscribers.clone();
        pull(&mut subscribers, "b", HOUR_MS + steps * MINUTE_MS, 0);
        (0..2).for_each(|_| subscribers.plan_replay("g", &["a".to_owned()], &earlier));
        assert_eq!(subscribers.replays.len(), 1);
        subscribers.replays[0].from + CLOCK_ERROR_MS
    };
    assert_eq!([from_after(5), from_after(60)], [0, HOUR_MS + 55 * MINUTE_MS]);
}
