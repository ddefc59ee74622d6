//! Changes by `where` that take several steps, on the reference store.

use std::sync::Arc;

use futures_util::FutureExt;
use laterq_core::*;
use laterq_engine::{Action, Draft, Engine, Settings, Target, Topic, When};
use laterq_testkit::{ManualClock, ModelData, ModelStore};

const START: Millis = 1_800_000_000_000;
/// Of the tenant `a`: more than a page.
const COUNT: i64 = 1_100;
const SHIFT: Action = Action::Shift { by_ms: 10 * SECOND_MS };

#[tokio::test]
async fn a_shift_moves_each_match_once_though_it_meets_them_again() {
    for by_ms in [10 * SECOND_MS, -HOUR_MS - 100 * SECOND_MS] {
        let rig = Rig::filled().await;
        let report = topic(&rig.start()).change(of("a"), &Action::Shift { by_ms }).await.unwrap();
        assert_eq!((report.changed, report.too_late), (COUNT as u64, 0));
        assert_eq!(report.messages.len(), REPORTED_MESSAGES);
        rig.assert_shifted(by_ms).await;
    }
}

#[tokio::test]
async fn what_it_has_moved_and_then_falls_due_is_not_too_late() {
    let rig = Rig::filled().await;
    let engine = rig.start();
    let (topic, probe) = (topic(&engine), topic(&engine));
    let jump = async {
        while probe.message(&rig.first_id).await.unwrap().message.due_at == START + HOUR_MS {
            tokio::task::yield_now().await;
        }
        rig.clock.advance(DAY_MS);
    };
    let (report, ()) = tokio::join!(topic.change(of("a"), &Action::Shift { by_ms: HOUR_MS }), jump);
    let ChangeReport { changed, too_late, messages } = report.unwrap();
    assert_eq!(messages.len() as u64, changed);
    assert!(changed > 0 && too_late > 0, "the clock jumps midway");
    assert_eq!(changed + too_late, COUNT as u64);
}

#[tokio::test]
async fn a_shift_that_failed_midway_goes_on_when_it_is_repeated_on_any_node() {
    let rig = Rig::filled().await;
    let stopping = rig.start();
    stopping.stop();
    let error = topic(&stopping).change(of("a"), &SHIFT).await.unwrap_err();
    assert!(error.detail.contains("at least 1000 messages"), "{error}");

    let other = rig.start();
    assert_eq!(topic(&other).change(of("a"), &SHIFT).await.unwrap().changed, COUNT as u64 - 1000);
    rig.assert_shifted(10 * SECOND_MS).await;
    topic(&other).change(of("a"), &SHIFT).await.unwrap();
    rig.assert_shifted(20 * SECOND_MS).await;
}

#[tokio::test]
async fn a_shift_is_not_resumed_once_its_topic_has_moved_without_the_marks() {
    let rig = Rig::filled().await;
    let stopping = rig.start();
    stopping.stop();
    topic(&stopping).change(of("a"), &SHIFT).await.unwrap_err();
    let arrived = TopicSettings { transfer: Some(Transfer::Arrived(1)), ..Default::default() };
    rig.store().put_topic("t", arrived).await.unwrap();
    let error = topic(&rig.start()).change(of("a"), &SHIFT).await.unwrap_err();
    assert!(error.detail.contains("on the old server"), "{error}");
}

#[tokio::test]
async fn of_two_shifts_at_once_one_is_refused() {
    let rig = Rig::filled().await;
    let nodes = [rig.start(), rig.start()];
    let (one, other) = (topic(&nodes[0]), topic(&nodes[1]));
    let (first, second) =
        tokio::join!(biased; one.change(of("a"), &SHIFT), other.change(of("a"), &SHIFT));
    assert_eq!(
        (first.unwrap().changed, second.unwrap_err().kind),
        (COUNT as u64, ErrorKind::Conflict)
    );
    rig.assert_shifted(10 * SECOND_MS).await;
}

#[tokio::test]
async fn a_cancel_outlives_its_caller_and_spares_what_is_published_meanwhile() {
    let rig = Rig::filled().await;
    let engine = rig.start();
    let topic = topic(&engine);
    assert!(topic.change(of("a"), &Action::Cancel { force: false }).now_or_never().is_none());
    let until_below = async |count| {
        while topic.info().await.unwrap().scheduled >= count as u64 {
            tokio::task::yield_now().await;
        }
    };
    until_below(COUNT + 1).await;
    rig.clock.advance(1);
    let late = topic.publish_one(draft("a", 2 * DAY_MS)).await.unwrap();
    until_below(3).await;
    assert_eq!(topic.message(&late.id).await.unwrap().state, MessageState::Scheduled);
}

struct Rig {
    data: ModelData,
    clock: Arc<ManualClock>,
    first_id: String,
}

impl Rig {
    /// `a` has a message in every second from an hour ahead, and `b` one after those.
    async fn filled() -> Self {
        let (data, clock) = (ModelData::default(), Arc::new(ManualClock::new(START)));
        let rig = Self { data, clock, first_id: String::new() };
        let delays = (0..COUNT).map(|index| HOUR_MS + index * SECOND_MS);
        let drafts = delays.map(|delay_ms| draft("a", delay_ms)).chain([draft("b", DAY_MS)]);
        let check =
            |draft: Draft| draft.check(&Limits::default(), Now::from_millis(START)).unwrap();
        let messages = drafts.map(|draft| check(draft).into_inner()).collect();
        let first_id = rig.store().publish("t", messages, true).await.unwrap().remove(0).id;
        Self { first_id, ..rig }
    }

    fn store(&self) -> Arc<dyn Store> {
        Arc::new(ModelStore::open(&self.data, self.clock.clone(), false))
    }

    fn start(&self) -> Engine {
        Engine::start(self.store(), Settings::default()).unwrap()
    }

    async fn assert_shifted(&self, by_ms: i64) {
        let filter = MessageFilter::default();
        let listed =
            self.store().messages("t", &filter, &PageRequest::first(10_000)).await.unwrap();
        let mut times = Vec::from_iter(listed.items.iter().map(|it| it.message.due_at));
        times.sort();
        let expected = (0..COUNT).map(|index| START + HOUR_MS + index * SECOND_MS + by_ms);
        assert!(times.into_iter().eq(expected.chain([START + DAY_MS])), "not moved by {by_ms} ms");
    }
}

fn topic(engine: &Engine) -> Topic<'static> {
    engine.own_topic("t").unwrap()
}

fn of(tenant: &str) -> Target {
    Target::Where(MessageFilter { tenant: Some(tenant.into()), ..MessageFilter::default() })
}

fn draft(tenant: &str, delay_ms: i64) -> Draft {
    let content = Content { tenant: Some(tenant.into()), ..Content::default() };
    Draft {
        content,
        when: When { delay_ms: Some(delay_ms), ..When::default() },
        ..Draft::default()
    }
}
