//! Shorthand for moving [`TOPIC`] between two stores.

use laterq_core::*;

use super::{LONG_RETENTION, Rig, TOPIC, all_pages};
use crate::ModelFixture;

pub const LEAVING: Option<Transfer> = Some(Transfer::Leaving(7));
pub const ARRIVING: Option<Transfer> = Some(Transfer::Arriving(7));
pub const ARRIVED: Option<Transfer> = Some(Transfer::Arrived(7));

impl Rig {
    /// Runs `case` from this store to a fresh one of its kind, to the model, and from the model.
    pub async fn in_each_direction(&self, case: impl AsyncFn(&Rig, &Rig)) {
        let sibling = Self::new(self.make_fixture).await;
        let model = Self::new(|| Box::new(ModelFixture::default())).await;
        let ways = [("to its kind", self, &sibling), ("to the model", self, &model)];
        for (way, from, to) in ways.into_iter().chain([("from the model", &model, self)]) {
            println!("moving {way}");
            from.catch_up_with(to).await;
            to.catch_up_with(from).await;
            case(from, to).await;
            from.empty().await;
            to.empty().await;
        }
        sibling.store().close().await.unwrap();
    }

    /// Replaces the topic with a new one.
    pub async fn empty(&self) {
        self.store().delete_topic(TOPIC).await.unwrap();
        self.set_retention(LONG_RETENTION).await;
    }

    pub async fn catch_up_with(&self, other: &Rig) {
        self.advance((other.now() - self.now()).max(0)).await;
    }

    pub async fn set_transfer(&self, transfer: Option<Transfer>) {
        let settings = self.store().topic(TOPIC).await.unwrap().settings;
        self.store().put_topic(TOPIC, TopicSettings { transfer, ..settings }).await.unwrap();
    }

    /// Takes the topic, and lists it in small pages.
    pub async fn dump(&self) -> Vec<Dumped> {
        self.set_transfer(LEAVING).await;
        let store = self.store();
        all_pages(4, async |page| store.dump(TOPIC, page).await).await.unwrap()
    }

    /// Restores a whole dump in small calls, and ends the move.
    pub async fn restore(&self, items: &[Dumped]) {
        self.set_transfer(ARRIVING).await;
        for items in items.chunks(5) {
            self.store().restore(TOPIC, items.to_vec()).await.unwrap();
        }
        self.set_transfer(ARRIVED).await;
    }

    pub async fn move_to(&self, to: &Rig) {
        let items = self.dump().await;
        to.catch_up_with(self).await;
        to.restore(&items).await;
    }
}

pub fn dumped_messages(items: &[Dumped]) -> Vec<&DumpedMessage> {
    let messages = items.iter().filter_map(|item| match item {
        Dumped::Message(message) => Some(&**message),
        _ => None,
    });
    messages.collect()
}
