use std::sync::Arc;

use laterq_core::{Body, DAY_MS, DeadFilter, HOUR_MS, MessageFilter, PageRequest, TopicSettings};
use laterq_engine::{Condition, Draft, Settings, When};
use laterq_testkit::{ManualClock, ModelData, ModelStore};
use tokio::sync::mpsc;

use super::*;
use crate::identity::Identity;

/// The producer group as two nodes of one store have it.
fn two_nodes() -> (Arc<ManualClock>, [Arc<ProducerGroup>; 2]) {
    let (data, clock) = (ModelData::default(), Arc::new(ManualClock::new(1_800_000_000_000)));
    let nodes = [(); 2].map(|()| {
        let store = Arc::new(ModelStore::open(&data, clock.clone(), false));
        let engine = Engine::start(store, Settings::default()).unwrap();
        Transactions::new(Arc::new(Registry::new(engine))).group("shop").unwrap()
    });
    (clock, nodes)
}

fn anyone() -> Identity {
    Identity { tokens: None.into(), secret: Arc::default() }
}

async fn prepare(node: &Arc<ProducerGroup>, body: &str, delay_ms: i64) -> Token {
    let when = When { delay_ms: Some(delay_ms), ..When::default() };
    let mut draft = Draft { when, ..Draft::default() };
    (draft.content.body, draft.content.key) = (Body::text(body), Some("A-1".into()));
    let message = draft.check(node.engine.limits(), node.engine.now()).unwrap();
    node.prepare(Caller::UNLIMITED, "orders", message).unwrap().await.unwrap()
}

async fn published(node: &ProducerGroup) -> Vec<laterq_core::Message> {
    let (topic, all) = (node.engine.own_topic("orders").unwrap(), MessageFilter::default());
    let page = if_found(topic.messages(&all, PageRequest::first(100)).await).unwrap();
    page.into_iter().flat_map(|page| page.items).map(|it| it.message).collect()
}

#[tokio::test]
async fn the_first_end_counts_on_whichever_node() {
    let (clock, [one, two]) = two_nodes();
    let sent_at = one.engine.now().millis();
    let (kept, dropped) = (prepare(&one, "kept", HOUR_MS).await, prepare(&one, "no", 0).await);
    assert_eq!(published(&one).await, []);
    clock.advance(HOUR_MS / 2);
    let ends = tokio::join!(
        one.end(dropped, Decision::RollBack, anyone()),
        one.end(dropped, Decision::Commit, anyone()),
        one.end(kept, Decision::Commit, anyone()),
        one.end(kept, Decision::Commit, anyone()),
        two.end(kept, Decision::Commit, anyone()),
    );
    assert_eq!(ends, (Ok(()), Ok(()), Ok(()), Ok(()), Ok(())));
    let [only] = &published(&two).await[..] else { panic!("not one message") };
    assert_eq!((&only.content.body, only.due_at), (&Body::text("kept"), sent_at + HOUR_MS));
    assert_eq!(only.content.key.as_deref(), Some("A-1"));
}

#[tokio::test]
async fn a_commit_that_its_node_did_not_finish_is_not_published_again() {
    let (clock, [one, two]) = two_nodes();
    let topic = one.engine.own_topic("orders").unwrap();
    let forgetful = |_, defaults| Ok(TopicSettings { dedup_window_ms: 0, ..defaults });
    topic.edit(&Condition::Always, forgetful).await.unwrap();
    let (first, second) = (prepare(&one, "1", 0).await, prepare(&one, "2", 0).await);
    two.end(first, Decision::Commit, anyone()).await.unwrap();
    let half = [(second, one.find(second).await.unwrap().unwrap().message)];
    one.publish(&topic, &one.checkpoint_name(second.stripe()), 1, &half).await.unwrap();

    clock.advance(30 * DAY_MS);
    two.end(second, Decision::Commit, anyone()).await.unwrap();
    assert_eq!(published(&two).await.len(), 2);
    assert!(two.find(second).await.unwrap().is_none());
}

#[tokio::test]
async fn a_half_without_a_producer_dies_and_can_be_redriven_to_one() {
    use laterq_core::{DeadAction, DeadSelection};

    let (clock, [one, two]) = two_nodes();
    let token = prepare(&one, "late", 0).await;
    let checks = two.checks().unwrap();
    for (wait_ms, dead) in [(HOUR_MS / 2, 0), (HOUR_MS, 1)] {
        clock.advance(wait_ms);
        give_up(&two.engine, &two.topic).await.unwrap();
        assert_eq!(checks.info().await.unwrap().counts.dead, dead);
    }
    let all = DeadFilter::default();
    let letters = checks.dead_letters(&all, PageRequest::first(1)).await.unwrap().items;
    assert!(letters[0].error.as_ref().unwrap().ends_with("for topic orders (key: A-1)"));

    let redrive = DeadAction::Redrive { spread_ms: 0 };
    checks.resolve_dead(DeadSelection::All(all), redrive).await.unwrap();
    let (sender, mut asked) = mpsc::unbounded_channel();
    let _member = two.join(anyone(), move |check| sender.send(check.half.token).is_ok());
    assert_eq!(asked.recv().await, Some(token));
    two.end(token, Decision::Commit, anyone()).await.unwrap();
    assert_eq!(published(&one).await.len(), 1);
}
