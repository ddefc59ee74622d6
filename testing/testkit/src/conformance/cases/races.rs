//! Calls that run at the same time, on threads of their own.

use std::collections::HashSet;
use std::sync::Arc;

use laterq_core::*;

use super::schedules::unsaved;
use crate::conformance::rig::*;

const ROUNDS: usize = 1_000;

pub async fn either_the_cancel_or_the_due_time_wins(rig: &Rig) {
    let group = rig.workers().await;
    for round in 0..ROUNDS {
        let Published { id, due_at, .. } = rig.publish(rig.draft("", HOUR)).await;
        rig.set_clock(due_at - round as i64 % 3).await;
        let selection = ids(&[&id]);
        let cancel =
            spawn(rig, |store| async move { store.cancel(TOPIC, &selection, false).await });
        let receive = spawn(rig, |store| async move { take(&*store, 1).await });
        let (report, mut deliveries) = (cancel.await, receive.await);
        rig.advance(HOUR).await;
        deliveries.extend(group.all().await);
        assert_eq!(report.changed + report.too_late, 1);
        assert_eq!(deliveries.len() as u64, report.too_late, "round {round}: {report:?}");
        group.settle_all(&deliveries, Settlement::Ack).await;
    }
}

pub async fn an_ack_at_the_deadline_is_final_if_accepted(rig: &Rig) {
    let group = rig.group("workers", GroupSettings { backoff_ms: vec![0], ..plain() }).await;
    for round in 0..ROUNDS {
        rig.publish_due(&["a"]).await;
        let Delivery { receipt, lease_until, .. } = group.one().await;
        rig.set_clock(lease_until - round as i64 % 2).await;
        let ack = move |store: Arc<dyn Store>| async move {
            store.settle(TOPIC, "workers", vec![receipt], &Settlement::Ack).await
        };
        let receive = |store: Arc<dyn Store>| async move { take(&*store, 1).await };
        let (settled, mut repeats) = if round % 4 < 2 {
            tokio::join!(spawn(rig, ack), spawn(rig, receive))
        } else {
            let (repeats, settled) = tokio::join!(spawn(rig, receive), spawn(rig, ack));
            (settled, repeats)
        };
        repeats.extend(group.all().await);
        assert_eq!(settled.done + repeats.len() as u64, 1, "round {round}: {settled:?}");
        group.settle_all(&repeats, Settlement::Ack).await;
    }
    assert_eq!(group.counts().await, [0; 4]);
}

pub async fn messages_that_fall_due_in_flight_go_out_once_and_in_order(rig: &Rig) {
    let group = rig.workers().await;
    let producers = [0, 1, 2].map(|producer| {
        spawn(rig, move |store| async move {
            for number in 0..200 {
                let body = Body::text(format!("{producer}-{number:03}"));
                let content = Content { body, ..Default::default() };
                let due_at = store.now().millis() + producer;
                let message = NewMessage { content, due_at, ..Default::default() };
                store.publish(TOPIC, vec![message], false).await?;
            }
            Ok(())
        })
    });
    let mut arrived = Vec::new();
    for mut producer in producers.map(Box::pin) {
        while !is_finished(&mut producer).await {
            arrived.extend(group.drain().await);
        }
    }
    rig.advance(HOUR).await;
    arrived.extend(group.drain().await);
    arrived.sort_by_key(|text| text.chars().next());
    let expected = (0..3).flat_map(|producer| (0..200).map(move |n| format!("{producer}-{n:03}")));
    assert_eq!(arrived, expected.collect::<Vec<_>>());
}

pub async fn rival_consumers_never_share_a_message_or_an_ordered_key(rig: &Rig) {
    let group = rig.group("workers", ordered()).await;
    rig.publish_all((0..600).map(|n| rig.draft("", 0).key(&(n % 200).to_string()))).await;
    let mut seen_ids = HashSet::new();
    for _ in 0..3 {
        let rivals = [(); 8].map(|()| spawn(rig, |store| async move { take(&*store, 30).await }));
        let mut held = Vec::new();
        for rival in rivals {
            held.extend(rival.await);
        }
        held.extend(group.all().await);
        let held_keys: HashSet<_> = held.iter().map(|held| &held.message.content.key).collect();
        assert_eq!((held.len(), held_keys.len()), (200, 200));
        assert!(held.iter().all(|held| seen_ids.insert(held.message.id.clone())));
        group.settle_all(&held, Settlement::Ack).await;
    }
}

pub async fn of_rival_publishers_one_creates(rig: &Rig) {
    for round in 0..60 {
        let draft = rig.draft("", HOUR).key(&round.to_string());
        let draft =
            [draft.clone().keep(), draft.clone().replace(), draft.dedup("D")][round % 3].clone();
        let rivals = [(); 4].map(|()| vec![draft.clone()]).map(|drafts| {
            spawn(rig, |store| async move { store.publish(TOPIC, drafts, false).await })
        });
        let mut created = 0;
        for rival in rivals {
            created += usize::from(only(rival.await).outcome == PublishOutcome::Created);
        }
        assert_eq!((created, rig.scheduled().await), (1, round as u64 + 1), "{draft:?}");
    }
}

pub async fn of_rival_saves_of_a_schedule_one_ticks(rig: &Rig) {
    let (group, mut schedule) = (rig.workers().await, unsaved("daily", None));
    for round in 0..100 {
        let rivals = [(); 3].map(|()| {
            let (schedule, ticks) = (schedule.clone(), vec![rig.draft(&round.to_string(), 0)]);
            spawn(rig, |store| async move { store.save_schedule(schedule, ticks).await })
        });
        let mut winners = 0;
        for rival in rivals {
            winners += usize::from(rival.await);
        }
        assert_eq!((winners, group.drain().await), (1, vec![round.to_string()]));
        schedule = rig.store().schedule(TOPIC, "daily").await.unwrap();
    }
}

/// Starts a call at once, and gives a future of its reply.
pub(super) fn spawn<T, F, C>(rig: &Rig, call: C) -> impl Future<Output = T> + use<T, F, C>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
    C: FnOnce(Arc<dyn Store>) -> F,
{
    let task = tokio::spawn(call(rig.store()));
    async { task.await.unwrap().unwrap() }
}

pub(super) async fn take(store: &dyn Store, max: usize) -> Result<Vec<Delivery>> {
    Ok(receive_through(store, TOPIC, "workers", request(max)).await?.deliveries)
}

async fn is_finished(task: &mut (impl Future + Unpin)) -> bool {
    tokio::select! {
        biased;
        _ = task => true,
        () = tokio::task::yield_now() => false,
    }
}
