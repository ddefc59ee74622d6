//! Shorthand for the calls on one group.

use std::collections::BTreeMap;

use laterq_core::*;

use super::{Rig, TOPIC, all_pages, only, receive_through, request, sorted, texts};

/// The API's limit on entries per call.
pub const BATCH: usize = 1_000;

pub struct Consumer<'a> {
    rig: &'a Rig,
    pub name: &'static str,
}

impl<'a> Consumer<'a> {
    pub fn new(rig: &'a Rig, name: &'static str) -> Self {
        Self { rig, name }
    }

    pub async fn put(&self, settings: GroupSettings) -> GroupInfo {
        self.rig.store().put_group(TOPIC, self.name, settings).await.unwrap()
    }

    pub async fn delete(&self) {
        self.rig.store().delete_group(TOPIC, self.name).await.unwrap();
    }

    pub async fn steer(&self, steer: Steer) -> GroupInfo {
        self.rig.store().steer_group(TOPIC, self.name, steer).await.unwrap()
    }

    pub async fn info(&self) -> GroupInfo {
        self.rig.store().group(TOPIC, self.name).await.unwrap()
    }

    /// Ready, leased, retrying and dead.
    pub async fn counts(&self) -> [u64; 4] {
        let counts = self.info().await.counts;
        [counts.ready, counts.leased, counts.retrying, counts.dead]
    }

    /// A sorted line for each tenant, with its `ready` and `leased`. `_` stands for no tenant.
    pub async fn tenants(&self) -> Vec<String> {
        let (store, mut sums) = (self.rig.store(), BTreeMap::<_, (u64, u64)>::new());
        let entries = all_pages(3, async |page| store.tenants(TOPIC, self.name, page).await).await;
        for TenantCounts { tenant, ready, leased } in entries.unwrap() {
            assert!(ready + leased > 0, "an entry of {tenant:?} is all zero");
            let sum = sums.entry(tenant.unwrap_or("_".into())).or_default();
            *sum = (sum.0 + ready, sum.1 + leased);
        }
        sorted(
            sums.iter()
                .map(|(tenant, (ready, leased))| format!("{tenant} {ready} {leased}"))
                .collect(),
        )
    }

    pub async fn trace(&self, id: &str) -> GroupTrace {
        let groups = self.rig.trace(id).await.groups;
        groups.into_iter().find(|group| group.name == self.name).expect("a trace for each group")
    }

    pub async fn receive(&self, request: Receive) -> Received {
        let store = self.rig.store();
        let received = receive_through(&*store, TOPIC, self.name, request).await.unwrap();
        assert!(received.deliveries.len() <= request.max, "more than `max` deliveries");
        received
    }

    /// Leases the next message, which must be ready.
    pub async fn one(&self) -> Delivery {
        only(self.receive(request(1)).await.deliveries)
    }

    /// Leases all that is ready.
    pub async fn all(&self) -> Vec<Delivery> {
        let mut all = Vec::new();
        loop {
            let deliveries = self.receive(request(BATCH)).await.deliveries;
            if deliveries.is_empty() {
                return all;
            }
            all.extend(deliveries);
        }
    }

    /// Receives and acks until nothing is ready, and returns the texts.
    pub async fn drain(&self) -> Vec<String> {
        let mut drained = Vec::new();
        loop {
            let deliveries = self.receive(request(BATCH)).await.deliveries;
            if deliveries.is_empty() {
                return drained;
            }
            self.settle_all(&deliveries, Settlement::Ack).await;
            drained.extend(texts(&deliveries));
        }
    }

    /// Asserts that nothing is ready, and returns when to ask again.
    pub async fn assert_idle(&self) -> Option<Millis> {
        let received = self.receive(request(BATCH)).await;
        assert_eq!(texts(&received.deliveries), [""; 0], "{} should be idle", self.name);
        received.next_at
    }

    pub async fn try_settle(&self, receipts: &[&str], settlement: Settlement) -> Settled {
        let receipts = receipts.iter().map(|&receipt| receipt.to_owned()).collect();
        self.rig.store().settle(TOPIC, self.name, receipts, &settlement).await.unwrap()
    }

    /// Settles deliveries whose receipts must be good.
    pub async fn settle_all(&self, deliveries: &[Delivery], settlement: Settlement) {
        let receipts: Vec<_> = deliveries.iter().map(|each| each.receipt.as_str()).collect();
        for receipts in receipts.chunks(BATCH) {
            let settled = self.try_settle(receipts, settlement.clone()).await;
            assert_eq!(settled, Settled { done: receipts.len() as u64, stale: vec![] });
        }
    }

    pub async fn settle(&self, delivery: &Delivery, settlement: Settlement) {
        self.settle_all(std::slice::from_ref(delivery), settlement).await;
    }

    pub async fn settle_by(&self, delivery: &Delivery, how: Settlement, by: Option<&str>) {
        let receipts = vec![delivery.receipt.clone()];
        let settled = self.rig.store().settle_by(TOPIC, self.name, receipts, &how, by).await;
        assert_eq!(settled, Ok(Settled { done: 1, stale: vec![] }));
    }

    pub async fn ack(&self, delivery: &Delivery) {
        self.settle(delivery, Settlement::Ack).await;
    }

    /// Asserts that every kind of settlement finds the receipt stale.
    pub async fn assert_stale(&self, receipt: &str) {
        let extend = Settlement::Extend { lease_ms: None };
        let snooze = Settlement::Snooze { delay_ms: 0 };
        for settlement in [extend, snooze, super::nack(), super::reject(), Settlement::Ack] {
            let settled = self.try_settle(&[receipt], settlement.clone()).await;
            assert_eq!(settled, Settled { done: 0, stale: vec![receipt.into()] }, "{settlement:?}");
        }
    }

    /// Makes dead letters of all that is ready.
    pub async fn reject_all(&self) {
        self.settle_all(&self.all().await, super::reject()).await;
    }

    pub async fn dead(&self) -> Vec<DeadLetter> {
        self.dead_where(DeadFilter::default()).await
    }

    pub async fn dead_where(&self, filter: DeadFilter) -> Vec<DeadLetter> {
        let store = self.rig.store();
        let fetch = async |page: &_| store.dead_letters(TOPIC, self.name, &filter, page).await;
        all_pages(3, fetch).await.unwrap()
    }

    pub async fn resolve(&self, selection: DeadSelection, action: DeadAction) -> u64 {
        self.resolve_by(selection, action, None).await
    }

    pub async fn resolve_by(
        &self,
        selection: DeadSelection,
        action: DeadAction,
        by: Option<&str>,
    ) -> u64 {
        self.rig.store().resolve_dead_by(TOPIC, self.name, &selection, action, by).await.unwrap()
    }

    pub async fn redrive(&self, selection: DeadSelection) -> u64 {
        self.resolve(selection, DeadAction::Redrive { spread_ms: 0 }).await
    }

    pub async fn discard(&self, selection: DeadSelection) -> u64 {
        self.resolve(selection, DeadAction::Discard).await
    }
}
