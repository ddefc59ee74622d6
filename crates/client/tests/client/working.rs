//! What is particular to the Rust worker. The shared scenarios cover the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use laterq_client::*;
use laterq_server::{Role, Token};
use tokio::sync::Notify;

use crate::Broker;

#[tokio::test]
async fn a_panic_a_bad_snooze_and_an_errors_cause_reach_the_dead_letter() {
    let Broker { topic, group, .. } = &Broker::start().await;
    group.put(GroupSettings::new().max_attempts(1)).await.unwrap();
    let messages = ["early", "panic", "snooze", "cause"].map(|key| Message::text("").key(key));
    topic.send_batch(&messages).await.unwrap();

    let started = Notify::new();
    let handler = |delivery: Delivery| {
        started.notify_one();
        assert!(delivery.key.as_deref() != Some("early"), "before the future");
        async move {
            match delivery.key.as_deref() {
                Some("panic") => panic!("out of ink"),
                Some("snooze") => Err(HandlerError::snooze("soon")),
                _ => Err(Outer(std::io::Error::other("inner")).into()),
            }
        }
    };
    group.worker().run_until(started.notified(), handler).await.unwrap();

    for (key, text) in [
        ("early", "before the future"),
        ("panic", "out of ink"),
        ("snooze", "delay: "),
        ("cause", "outer: inner"),
    ] {
        let letters = group.dead_letters(DeadFilter::new().key(key)).all().await.unwrap();
        assert!(letters[0].error.as_ref().unwrap().contains(text), "{letters:?}");
    }
}

#[tokio::test]
async fn a_handler_that_outlasts_the_groups_timeout_gives_up_its_place() {
    let Broker { topic, group, .. } = &Broker::start().await;
    group.put(GroupSettings::new().timeout("100ms").max_attempts(1)).await.unwrap();
    topic.send_batch(&["hangs", "next"].map(|key| Message::text("").key(key))).await.unwrap();

    let reached_next = Notify::new();
    let handler = |delivery: Delivery| {
        let hangs = delivery.key.as_deref() == Some("hangs");
        if !hangs {
            reached_next.notify_one();
        }
        async move { if hangs { std::future::pending().await } else { Ok(()) } }
    };
    let worker = group.worker().concurrency(1).lease("300ms");
    worker.run_until(reached_next.notified(), handler).await.unwrap();
    let letters = group.dead_letters(DeadFilter::new().key("hangs")).all().await.unwrap();
    assert_eq!(letters.len(), 1);
}

#[tokio::test]
async fn a_handler_that_loses_its_lease_runs_on_if_no_timeout_is_known() {
    let roles = [("admin", Role::Admin), ("consume", Role::Consume)];
    let tokens = roles.map(|(token, role)| Token::new(token, &[role], &["*"]).unwrap());
    let broker = Broker::with_tokens(tokens.into()).await;
    let [admin, consumer] = roles.map(|(token, _)| {
        Client::builder(broker.server.url()).token(token).build().unwrap().topic("orders")
    });
    admin.send_batch(&[Message::text("")]).await.unwrap();

    let (started, has_ended) = (Notify::new(), Arc::new(AtomicBool::new(false)));
    let handler = |_| {
        started.notify_one();
        let (group, has_ended) = (admin.group("closer"), has_ended.clone());
        async move {
            group.seek(Position::Now).await.unwrap();
            tokio::time::sleep(Duration::from_secs(1)).await;
            has_ended.store(true, Ordering::Relaxed);
            Ok(())
        }
    };
    let worker = consumer.group("closer").worker().concurrency(1).lease("90ms");
    worker.run_until(started.notified(), handler).await.unwrap();
    assert!(has_ended.load(Ordering::Relaxed));
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused() {
    let Broker { group, .. } = &Broker::start().await;
    let workers = [
        ("concurrency: ", group.worker().concurrency(0)),
        ("lease: ", group.worker().lease("0s")),
        ("lease: ", group.worker().lease("30")),
    ];
    for (field, worker) in workers {
        let error = tokio::spawn(worker.run(|_| async { Ok(()) })).await.unwrap().unwrap_err();
        assert!(error.to_string().starts_with(field), "{error}");
    }
}

#[derive(Debug, thiserror::Error)]
#[error("outer")]
struct Outer(#[source] std::io::Error);
