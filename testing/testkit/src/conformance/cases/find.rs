//! Listing and tracing messages.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn filters_narrow_a_listing(rig: &Rig) {
    let now = rig.now();
    let rows = [("a", "K", "x", 0), ("b", "J", "x", 1), ("c", "K", "y", 2), ("d", "K", "x", 3)];
    let draft = |(text, key, tag, hours): (_, _, _, i64)| {
        rig.draft(text, 0).key(key).tag(tag).due(now + hours * HOUR)
    };
    rig.publish_all(rows.map(draft)).await;
    let (tag, from, until) = (Some("x".to_owned()), Some(now + HOUR), Some(now + 3 * HOUR));
    for (filter, expected) in [
        (everything(), "abcd"),
        (with_key("K"), "acd"),
        (with_key("unknown"), ""),
        (MessageFilter { tag: tag.clone(), ..everything() }, "abd"),
        (MessageFilter { tag, ..with_key("K") }, "ad"),
        (in_state(MessageState::Due), "a"),
        (in_state(MessageState::Scheduled), "bcd"),
        (MessageFilter { state: Some(MessageState::Scheduled), ..with_key("K") }, "cd"),
        (MessageFilter { from, ..everything() }, "bcd"),
        (MessageFilter { until, ..everything() }, "abc"),
        (MessageFilter { from, until, ..with_key("K") }, "c"),
        (MessageFilter { from: until, until: from, ..everything() }, ""),
    ] {
        assert_eq!(rig.listed_texts(filter.clone()).await.concat(), expected, "{filter:?}");
    }
}

pub async fn time_filters_go_by_due_time_not_by_position(rig: &Rig) {
    rig.publish_all([rig.draft("now", 0), rig.draft("late", -2 * DAY)]).await;
    let yesterday = Some(rig.now() - DAY);
    assert_eq!(
        rig.listed_texts(MessageFilter { until: yesterday, ..everything() }).await,
        ["late"]
    );
    assert_eq!(rig.listed_texts(MessageFilter { from: yesterday, ..everything() }).await, ["now"]);
}

pub async fn cancelled_records_are_listed_by_key_where_they_stood(rig: &Rig) {
    let drafts = [0, 1, 2].map(|hours| rig.draft("text", hours * HOUR).key("K"));
    let [_, middle, _] = exactly(rig.publish_all(drafts).await);
    rig.cancel(ids(&[&middle.id])).await;
    let listed = rig.list(with_key("K")).await;
    let states: Vec<_> = listed.iter().map(|listed| listed.state).collect();
    assert_eq!(states, [MessageState::Due, MessageState::Cancelled, MessageState::Scheduled]);
    assert_eq!(texts(&listed), ["text", "", "text"]);
    assert_eq!(rig.list(everything()).await.len(), 2);
    let cancelled = MessageFilter { state: Some(MessageState::Cancelled), ..with_key("K") };
    assert_eq!(only(rig.list(cancelled).await).message.id, middle.id);
}

pub async fn a_cursor_outlasts_changes_and_a_restart(rig: &Rig) {
    for filter in [everything(), with_key("K")] {
        let due_at = rig.now() + HOUR;
        let drafts = (0..10).map(|n| rig.draft(&n.to_string(), 0).key("K").due(due_at));
        rig.publish_all(drafts).await;
        let first = rig.store().messages(TOPIC, &filter, &PageRequest::first(4)).await.unwrap();
        for seen in &first.items {
            rig.cancel(ids(&[&seen.message.id])).await;
        }
        rig.restart().await;
        rig.advance(HOUR).await;
        let (mut seen, mut cursor) = (first.items, first.next);
        while cursor.is_some() {
            let page = PageRequest { cursor, ..PageRequest::first(4) };
            let page = rig.store().messages(TOPIC, &filter, &page).await.unwrap();
            seen.extend(page.items);
            cursor = page.next;
        }
        assert_eq!(texts(&seen).concat(), "0123456789");
        rig.store().delete_topic(TOPIC).await.unwrap();
        rig.set_retention(AGES).await;
    }
}

pub async fn an_unreadable_cursor_is_refused(rig: &Rig) {
    let (store, group) = (rig.store(), rig.workers().await);
    let page =
        PageRequest { cursor: Some("not a cursor: 订单".into()), ..PageRequest::first(10) };
    let invalid = ErrorKind::InvalidRequest;
    assert_fails(store.messages(TOPIC, &everything(), &page).await, invalid);
    assert_fails(store.messages(TOPIC, &with_key("K"), &page).await, invalid);
    assert_fails(store.dead_letters(TOPIC, group.name, &Default::default(), &page).await, invalid);
    assert_fails(store.topics(&page).await, invalid);
    assert_fails(store.schedules(TOPIC, &page).await, invalid);
}

pub async fn an_unknown_id_is_not_found(rig: &Rig) {
    let id = rig.publish(rig.draft("a", HOUR)).await.id;
    let (longer, huge) = (format!("{id}0"), "f".repeat(5_000));
    for unknown in ["", "unknown", "订单", "\0", &id[..id.len() - 1], &longer, &huge] {
        assert!(rig.is_gone(unknown).await, "{unknown:?}");
    }
}

pub async fn a_trace_shows_each_group_by_name(rig: &Rig) {
    let id = rig.publish(rig.draft("a", 0)).await.id;
    assert_eq!(rig.trace(&id).await.groups, []);
    rig.group("waiting", plain()).await;
    rig.group("skipped", starting(Start::Now)).await;
    rig.group("filtered", tagged(&["other"])).await.assert_idle().await;
    rig.group("leased", plain()).await.one().await;
    let dead = Settlement::Nack { error: Some("fatal".into()), delay_ms: None, dead: true };
    for (name, how) in [("retrying", nack_with("busy")), ("dead", dead), ("acked", Settlement::Ack)]
    {
        let group = rig.group(name, plain()).await;
        group.settle(&group.one().await, how).await;
    }
    let mut traces = rig.trace(&id).await.groups;
    // A store may forget the attempt of a message that is done.
    assert!(traces[0].attempt.take().is_none_or(|attempt| attempt == 1));
    let expected = [
        ("acked", DeliveryState::Done, None, None),
        ("dead", DeliveryState::Dead, Some(1), Some("fatal")),
        ("filtered", DeliveryState::Done, None, None),
        ("leased", DeliveryState::Leased, Some(1), None),
        ("retrying", DeliveryState::Retrying, Some(1), Some("busy")),
        ("skipped", DeliveryState::Done, None, None),
        ("waiting", DeliveryState::Waiting, None, None),
    ];
    let expected = expected.map(|(name, state, attempt, error)| GroupTrace {
        name: name.into(),
        state,
        attempt,
        error: error.map(Into::into),
        outcome: Outcome::from_word(name),
    });
    assert_eq!(traces, expected);
}

pub async fn a_scheduled_message_and_a_ready_retry_are_waiting(rig: &Rig) {
    let group = rig.workers().await;
    let id = rig.publish(rig.draft("a", HOUR)).await.id;
    assert_eq!(group.trace(&id).await.state, DeliveryState::Waiting);
    rig.advance(HOUR).await;
    group.settle(&group.one().await, nack()).await;
    rig.advance(BACKOFF).await;
    let trace = group.trace(&id).await;
    assert_eq!((trace.state, trace.attempt), (DeliveryState::Waiting, Some(1)));
}
