//! Ids, receipts and cursors that the embedded store never gave out.

use laterq_core::*;
use laterq_embedded::EmbeddedStore;
use laterq_fuzz::fuzz;
use laterq_fuzz::sample::{self, GROUPS, TOPIC};

use crate::{runtime, sample_options};

#[test]
fn a_changed_token_finds_nothing_that_it_does_not_name() {
    let (runtime, folder) = (runtime(), tempfile::tempdir().unwrap());
    let store = &EmbeddedStore::open(sample_options(folder.path())).unwrap();
    let (all, keyed) = (MessageFilter::default(), Some("k1".to_owned()));
    let filters = [MessageFilter { key: keyed, ..all.clone() }, all];
    let (ids, receipts, cursors) = runtime.block_on(async {
        sample::fill(store, || store.settle_files().unwrap()).await.unwrap();
        store.put_topic("u", TopicSettings::default()).await.unwrap();
        let ids: Vec<_> = sample::messages(store).await.into_iter().map(|it| it.id).collect();
        let request = Receive { create: true, ..Receive::up_to(9) };
        let deliveries = store.receive(TOPIC, "g", request).await.unwrap().deliveries;
        let receipts: Vec<_> = deliveries.into_iter().map(|it| it.receipt).collect();
        let one = PageRequest::first(1);
        let of_messages = store.messages(TOPIC, &filters[1], &one).await.unwrap().next.unwrap();
        (ids, receipts, [of_messages, store.topics(&one).await.unwrap().next.unwrap()])
    });

    fuzz(3_000, |mutator| {
        let [id, receipt, cursor] = [&ids[..], &receipts, &cursors].map(|tokens| {
            let token = mutator.pick(tokens);
            mutator.text(token)
        });
        runtime.block_on(async {
            let is_known = ids.contains(&id.to_lowercase());
            match store.message(TOPIC, &id).await {
                Ok(found) => assert_eq!(found.message.id, id.to_lowercase()),
                Err(error) => assert!(error.kind == ErrorKind::NotFound && !is_known, "{error}"),
            }
            if !receipts.contains(&receipt.to_lowercase()) {
                let settled = store.settle(TOPIC, "g", vec![receipt], &Settlement::Ack).await;
                assert_eq!(settled.unwrap().done, 0);
            }
            let page = PageRequest { cursor: Some(cursor), ..PageRequest::first(3) };
            let dead = DeadFilter::default();
            for refusal in [
                store.messages(TOPIC, mutator.pick(&filters), &page).await.err(),
                store.dead_letters(TOPIC, GROUPS[0], &dead, &page).await.err(),
                store.schedules(TOPIC, &page).await.err(),
                store.topics(&page).await.err(),
            ] {
                assert!(refusal.is_none_or(|error| error == Error::bad_cursor()));
            }
        });
    });
}
