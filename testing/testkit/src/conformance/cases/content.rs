//! What is published arrives unchanged.

use std::collections::HashSet;

use laterq_core::*;

use super::schedules::unsaved;
use crate::conformance::rig::*;

pub async fn every_field_survives_every_path(rig: &Rig) {
    let group = rig.workers().await;
    let mut draft = rig.draft("text", HOUR).key("A-1001").tag("timeout").expires_after(AGES);
    draft.content.headers =
        [("z", "1"), ("a", ""), ("跟踪", "é\r\n")].map(|(k, v)| (k.into(), v.into())).into();
    draft.content.envelope = vec![0, 255, 7].into();
    let published = rig.publish(draft.clone()).await;
    assert_eq!((published.due_at, published.outcome), (draft.due_at, PublishOutcome::Created));
    let NewMessage { content, created_at, due_at, expires_after_ms, .. } = draft;
    let message = Message { id: published.id, content, created_at, due_at, expires_after_ms };

    assert_eq!(rig.trace(&message.id).await.message, message);
    rig.restart().await;
    assert_eq!(only(rig.list(everything()).await).message, message);
    assert_eq!(only(rig.list(with_key("A-1001")).await).message, message);
    rig.advance(HOUR).await;
    let delivery = group.one().await;
    assert_eq!(delivery.message, message);
    group.settle(&delivery, reject()).await;
    assert_eq!(only(group.dead().await).message, message);
    group.redrive(all_dead()).await;
    assert_eq!(group.one().await.message, message);
}

pub async fn extras_survive_each_way_in_and_out(rig: &Rig) {
    let group = rig.workers().await;
    let mut sent = Vec::new();
    let mut drafts = |tag: &str| {
        let drafts = every_content().into_iter().map(|content| {
            let key = format!("{:03}", sent.len());
            let draft = NewMessage { content, ..rig.draft("", HOUR) }.key(&key).tag(tag);
            sent.push(draft.content.clone());
            draft
        });
        drafts.collect::<Vec<_>>()
    };
    rig.publish_all(drafts("published")).await;
    assert!(rig.store().save_schedule(unsaved("daily", None), drafts("tick")).await.unwrap());
    let steps = vec![Step::Publish(drafts("step"))];
    rig.store().save_checkpoint(TOPIC, "bridge", Checkpoint::default(), steps).await.unwrap();
    let to_cancel = rig.publish_all(drafts("cancelled")).await;
    let cancelled = sent.split_off(sent.len() - to_cancel.len());

    rig.crash().await;
    rig.cancel(keys_of(&cancelled)).await;
    rig.store().reschedule(TOPIC, &keys_of(&sent), rig.now() + DAY).await.unwrap();
    rig.restart().await;
    for (published, content) in to_cancel.iter().zip(cancelled) {
        let record = Content { body: Body::default(), ..content };
        assert_eq!(rig.trace(&published.id).await.message.content, record);
    }
    assert_contents(&rig.list(everything()).await, &sent);

    rig.advance(DAY).await;
    for settlement in [nack_for(0), reject()] {
        let deliveries = group.all().await;
        assert_contents(&deliveries, &sent);
        group.settle_all(&deliveries, settlement).await;
        rig.restart().await;
    }
    assert_contents(&group.dead().await, &sent);
    group.redrive(all_dead()).await;
    assert_contents(&group.all().await, &sent);
}

pub async fn bodies_are_never_parsed(rig: &Rig) {
    let group = rig.workers().await;
    let json = [r#"{"n":9007199254740993}"#, r#"{"zz":1,"a":[],"b":{}}"#, "0", "false", "null"];
    let mut bodies = json.map(|json| Body { kind: BodyKind::Json, bytes: json.into() }).to_vec();
    bodies.extend(["", "null", "\"quoted\"", "订单"].map(Body::text));
    let binary = [vec![], (0..=255).collect()];
    bodies.extend(binary.map(|bytes| Body { kind: BodyKind::Binary, bytes: bytes.into() }));
    rig.publish_all(bodies.iter().map(|body| with_body(rig, body.clone()))).await;

    for _ in 0..2 {
        let deliveries = group.all().await;
        let arrived: Vec<_> = deliveries.iter().map(|d| d.message.content.body.clone()).collect();
        assert_eq!(arrived, bodies);
        group.settle_all(&deliveries, nack_for(0)).await;
        rig.restart().await;
    }
}

pub async fn a_nul_is_stored_like_any_character(rig: &Rig) {
    let group = rig.group("workers", tagged(&["t\0g"])).await;
    let mut draft = rig.draft("a\0b", 0).key("k\0y").tag("t\0g").dedup("d\0");
    draft.content.headers = vec![("h\0".into(), "\0".into())];
    let id = rig.publish(draft.clone()).await.id;
    let delivery = group.one().await;
    assert_eq!(delivery.message.content, draft.content);
    group.settle(&delivery, nack_with("e\0r")).await;
    rig.restart().await;
    assert_eq!(group.trace(&id).await.error.as_deref(), Some("e\0r"));
    assert_eq!(rig.listed_texts(with_key("k\0y")).await, ["a\0b"]);
    assert_eq!(rig.list(with_key("k")).await, []);
    rig.advance(BACKOFF + 1).await;
    assert_eq!(group.drain().await, ["a\0b"]);
}

pub async fn fields_at_their_limits_arrive_whole(rig: &Rig) {
    let group = rig.workers().await;
    let (key, tag) = ("k".repeat(512), "t".repeat(128));
    let mut draft = with_body(rig, large_body(1)).key(&key).tag(&tag).dedup(&"d".repeat(512));
    draft.content.headers = (0..64).map(|n| (format!("h{n:02}"), "v".repeat(509))).collect();
    rig.publish(draft.clone()).await;
    rig.crash().await;
    assert_eq!(rig.publish(draft.clone()).await.outcome, PublishOutcome::Duplicate);
    assert!(group.one().await.message.content == draft.content, "the content differs");
}

pub async fn replies_stop_growing_at_the_byte_limit(rig: &Rig) {
    let group = rig.workers().await;
    for seed in 0..6 {
        rig.publish(with_body(rig, large_body(seed)).key("large")).await;
    }
    let (store, page, most) = (rig.store(), PageRequest::first(100), REPLY_BYTES / LARGE_BYTES);
    for filter in [everything(), with_key("large")] {
        assert!(store.messages(TOPIC, &filter, &page).await.unwrap().items.len() <= most);
        let listed = all_pages(100, async |page| store.messages(TOPIC, &filter, page).await).await;
        assert_eq!(listed.unwrap().len(), 6);
    }
    let mut deliveries = group.receive(request(100)).await.deliveries;
    assert_between(deliveries.len() as i64, 1, most as i64);
    deliveries.extend(group.all().await);
    let bodies = deliveries.iter().map(|delivery| delivery.message.content.body.clone());
    assert!(bodies.eq((0..6).map(large_body)), "the bodies differ");

    group.settle_all(&deliveries, nack_for(0)).await;
    let mut repeats = group.receive(request(100)).await.deliveries;
    assert_between(repeats.len() as i64, 1, most as i64);
    repeats.extend(group.all().await);
    group.settle_all(&repeats, reject()).await;
    let dead = store.dead_letters(TOPIC, group.name, &DeadFilter::default(), &page).await.unwrap();
    assert!(dead.items.len() <= most);
    assert_eq!(group.dead().await.len(), 6);
}

pub async fn ids_and_receipts_are_url_safe_and_never_reused(rig: &Rig) {
    let group = rig.workers().await;
    let (mut seen_ids, mut seen_receipts) = (HashSet::new(), HashSet::new());
    for _ in 0..3 {
        for published in rig.publish_due(&["twin"; 20]).await {
            assert_url_safe(&published.id);
            assert!(seen_ids.insert(published.id));
        }
        for delivery in group.all().await {
            assert_url_safe(&delivery.receipt);
            assert!(seen_receipts.insert(delivery.receipt));
        }
        rig.crash().await;
    }
}

pub async fn keys_that_look_alike_are_apart(rig: &Rig) {
    let group = rig.workers().await;
    let all_keys = ["a", "a:b", "a/b", "{a}", "订单-1", "A", "a ", "a*", "a%"];
    for victim in all_keys {
        rig.publish_all(all_keys.map(|key| rig.draft(key, HOUR).key(key))).await;
        assert_eq!(rig.cancel(keys(&[victim])).await.changed, 1);
        rig.advance(HOUR).await;
        let others: Vec<_> = all_keys.into_iter().filter(|&key| key != victim).collect();
        assert_eq!(group.drain().await, others);
    }
}

/// No field, each alone and all together, with each kind of body, empty, short and long.
fn every_content() -> Vec<Content> {
    let (headers, envelope) = (vec![("跟踪".into(), "é".repeat(99))], vec![1, 128, 0].into());
    // It names every field, so that a new one has to be given a value.
    let all = Content {
        key: None,
        tag: None,
        body: Body::default(),
        headers,
        envelope,
        order_key: Some("A-1001".into()),
        tenant: Some("店\0".into()),
        priority: MAX_PRIORITY,
        publisher: Some("shop".into()),
    };
    let extras = [
        Content::default(),
        Content { headers: all.headers.clone(), ..Content::default() },
        Content { envelope: all.envelope.clone(), ..Content::default() },
        all,
    ];
    let bodies = BodyKind::ALL.iter().flat_map(|&kind| {
        [0, 1, 5_000].map(|length| Body { kind, bytes: vec![b'1'; length].into() })
    });
    bodies.flat_map(|body| extras.clone().map(|it| Content { body: body.clone(), ..it })).collect()
}

fn keys_of(contents: &[Content]) -> Selection {
    keys(&Vec::from_iter(contents.iter().filter_map(|content| content.key.as_deref())))
}

/// `sent` is sorted by key.
#[track_caller]
fn assert_contents(items: &[impl HasMessage], sent: &[Content]) {
    let mut found: Vec<_> = items.iter().map(|item| &item.message().content).collect();
    found.sort_by_key(|content| &content.key);
    assert_eq!(found.len(), sent.len());
    found.into_iter().zip(sent).for_each(|(found, sent)| assert_eq!(found, sent));
}

const LARGE_BYTES: usize = 4 << 20;

fn large_body(seed: u64) -> Body {
    let mut bytes = vec![0; LARGE_BYTES];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    Body { kind: BodyKind::Binary, bytes: bytes.into() }
}

fn with_body(rig: &Rig, body: Body) -> NewMessage {
    NewMessage { content: Content { body, ..Default::default() }, ..rig.draft("", 0) }
}
