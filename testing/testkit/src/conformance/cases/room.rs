use laterq_core::*;

use crate::conformance::rig::*;

const BYTES: usize = 20_000;

pub async fn a_receive_stays_within_its_room(rig: &Rig) {
    let group = rig.workers().await;
    rig.publish_all((0..5).map(|_| large(rig))).await;
    let within_two = Receive { room: BYTES * 5 / 2, ..request(100) };
    for attempt in [1, 2] {
        let mut all = Vec::new();
        while all.len() < 5 {
            let Received { deliveries, needs_room, .. } = group.receive(within_two).await;
            assert_between(deliveries.len() as i64, 1, 2);
            assert_eq!(needs_room, None);
            all.extend(deliveries);
            assert_eq!(group.info().await.counts.leased, all.len() as u64);
        }
        assert!(all.iter().all(|delivery| delivery.attempt == attempt));
        group.settle_all(&all, nack_for(0)).await;
    }
}

pub async fn a_message_that_does_not_fit_is_not_leased_and_not_overtaken(rig: &Rig) {
    let group = rig.group("limited", GroupSettings { rate: Some(1e3), ..ordered() }).await;
    rig.publish_all([large(rig).key("K"), rig.draft("small", 0).key("K")]).await;
    for attempt in [1, 2] {
        let refused = group.receive(Receive { room: 1_000, ..request(100) }).await;
        assert_eq!(texts(&refused.deliveries), [""; 0]);
        assert_eq!(group.counts().await, [2, 0, 0, 0]);
        let room = refused.needs_room.expect("the room that it needs");
        assert_between(room as i64, BYTES as i64, BYTES as i64 + 1_000);
        let delivery = only(group.receive(Receive { room, ..request(1) }).await.deliveries);
        assert_eq!((delivery.message.content.body.bytes.len(), delivery.attempt), (BYTES, attempt));
        group.settle(&delivery, nack_for(0)).await;
        rig.advance(SECOND).await;
    }
}

pub async fn pages_end_at_their_room(rig: &Rig) {
    let (store, group) = (rig.store(), rig.workers().await);
    let text = "x".repeat(BYTES);
    rig.publish_due(&["small"; 5]).await;
    let rejection = Settlement::Nack { error: Some(text.clone()), delay_ms: None, dead: true };
    group.settle_all(&group.all().await, rejection).await;
    rig.publish_all((0..5).map(|_| large(rig).key("K"))).await;
    let tags: Vec<_> = (0..BYTES / 100).map(|number| format!("{number:0100}")).collect();
    for name in ["a", "b", "c", "d", "e"].map(str::to_owned) {
        store
            .put_group(&name, "g", GroupSettings { tags: Some(tags.clone()), ..plain() })
            .await
            .unwrap();
        let (topic, state) = (TOPIC.into(), text.clone().into());
        let new = StoredSchedule { topic, name, revision: 0, next_at: None, valid_from: 0, state };
        assert_eq!(store.save_schedule(new, vec![]).await, Ok(true));
    }

    let dead = DeadFilter::default();
    in_pages_of_two(5, async |page| store.messages(TOPIC, &with_key("K"), page).await).await;
    in_pages_of_two(5, async |page| store.dead_letters(TOPIC, group.name, &dead, page).await).await;
    in_pages_of_two(5, async |page| store.schedules(TOPIC, page).await).await;
    in_pages_of_two(6, async |page| store.topics(page).await).await;
}

async fn in_pages_of_two<T>(count: usize, fetch: impl AsyncFn(&PageRequest) -> Result<Page<T>>) {
    let items = all_pages(100, async |page| {
        let page = fetch(&PageRequest { room: BYTES * 3 / 2, ..page.clone() }).await?;
        assert_between(page.items.len() as i64, 0, 2);
        Ok(page)
    });
    assert_eq!(items.await.unwrap().len(), count);
}

fn large(rig: &Rig) -> NewMessage {
    rig.draft(&"x".repeat(BYTES), 0)
}
