//! Concurrent calls that share a commit. On one thread, joined calls all queue before any is sent.

use futures_util::FutureExt;
use futures_util::future::join_all;
use laterq_core::*;

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn single_publishes_cancels_and_acks_share_commits_and_get_their_own_answers() {
    let schema = Schema::new();
    let node = Node::open(&schema.url().await).await;
    let (store, keys) = (&node.store, Vec::from_iter((0..300).map(|n| n.to_string())));
    let published = join_all(keys.iter().map(|key| node.publish(key, HOUR))).await;
    assert_eq!(commits(&schema, "messages").await, 3);

    let cancel = async |key: &String| store.cancel(TOPIC, &by_key(key), false).await.unwrap();
    let reports = join_all(keys[..200].iter().map(cancel)).await;
    assert_eq!(commits(&schema, "messages WHERE cancelled_at IS NOT NULL").await, 2);
    for (report, published) in reports.iter().zip(published) {
        let ids = Vec::from_iter(report.messages.iter().map(|it| &it.id));
        assert_eq!((report.changed, ids), (1, vec![&published.unwrap().id]));
    }

    node.advance(2 * HOUR).await;
    let mut receipts =
        Vec::from_iter(node.receive().await.deliveries.into_iter().map(|it| it.receipt));
    receipts.extend([receipts[0].clone(), "unreadable".into()]);
    let ack = |it: &String| store.settle(TOPIC, "workers", vec![it.clone()], &Settlement::Ack);
    let settled = join_all(receipts.iter().map(ack)).await;
    let stale = |it: &String| Ok(Settled { done: 0, stale: vec![it.clone()] });
    assert_eq!(settled[..100], vec![Ok(Settled { done: 1, stale: vec![] }); 100]);
    assert_eq!(settled[100..], Vec::from_iter(receipts[100..].iter().map(stale)));
    assert_eq!(commits(&schema, "acks").await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn cancels_count_exactly_with_a_repeated_key_or_more_messages_than_a_report_lists() {
    let schema = Schema::new();
    let node = Node::open(&schema.url().await).await;
    let sizes = [("a", 2), ("b", 1), ("many", 1_001), ("c", 3), ("crowd", 10_001), ("d", 1)];
    for (key, count) in sizes {
        node.store.publish(TOPIC, vec![node.draft(key, HOUR); count], true).await.unwrap();
    }
    node.publish("b", 0).await.unwrap();
    let counts = async |key: &&str| {
        let report = node.store.cancel(TOPIC, &by_key(key), false).await.unwrap();
        (report.changed, report.too_late, report.messages.len())
    };
    let cancel = async |keys: &[&str]| join_all(keys.iter().map(&counts)).await;
    assert_eq!(
        cancel(&["a", "none", "b", "a"]).await,
        [(2, 0, 2), (0, 0, 0), (1, 1, 2), (0, 0, 2)]
    );
    assert_eq!(cancel(&["many", "c"]).await, [(1_001, 0, 1_000), (3, 0, 3)]);
    assert_eq!(cancel(&["crowd", "d"]).await, [(10_001, 0, 1_000), (1, 0, 1)]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_publish_that_is_refused_or_dropped_affects_no_other() {
    let schema = Schema::new();
    let node = Node::open(&schema.url().await).await;
    let publish =
        |topic, text, create| node.store.publish(topic, vec![node.draft(text, 0)], create);
    let (refused, created) =
        tokio::join!(publish(TOPIC, "x", false), publish(TOPIC, "first", true));
    created.unwrap();
    // The topic may have been created first.
    let mut expected = vec!["first", "kept"];
    match refused {
        Ok(_) => expected.push("x"),
        Err(error) => assert_eq!(error, Error::no_topic(TOPIC)),
    }
    let (kept, dropped) = tokio::join!(publish(TOPIC, "kept", true), async {
        publish(TOPIC, "dropped", true).now_or_never()
    });
    assert!(kept.is_ok() && dropped.is_none());
    let mut texts = node.drain_texts().await;
    texts.sort();
    assert_eq!(texts, expected);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn publishes_to_a_blocked_topic_hold_up_no_other_and_outlast_a_dropped_neighbour() {
    let (schema, holder) = (Schema::new(), connect(&DATABASE_URL).await);
    let (name, node) = (&schema.name, Node::open(&schema.url().await).await);
    let publish = || node.store.publish("locked", vec![node.draft("", HOUR)], true);
    publish().await.unwrap();
    let lock = format!("BEGIN; SELECT {name}.lock_timeline(id, NULL) FROM {name}.topics");
    holder.batch_execute(&lock).await.unwrap();
    let others = async {
        tokio::select! {
            biased;
            _ = publish() => panic!("the topic is not blocked"),
            served = node.publish("served", 0) => served.unwrap(),
        };
        holder.batch_execute("COMMIT").await.unwrap();
    };
    let (replies, ()) = tokio::join!(join_all((0..250).map(|_| publish())), others);
    assert!(replies.iter().all(Result::is_ok));
}

/// How many transactions wrote these rows.
async fn commits(schema: &Schema, rows: &str) -> i64 {
    let sql = format!("SELECT count(DISTINCT xmin::text) FROM {}.{rows}", schema.name);
    connect(&DATABASE_URL).await.query_one_scalar(&sql, &[]).await.unwrap()
}
