//! Which tenants have the most waiting in a group.

use laterq_core::{PageRequest, Result, TenantCounts};

use crate::access::Role;
use crate::handles::Group;
use crate::validate;

impl Group<'_> {
    /// Up to `limit` tenants, the one with the most ready first.
    pub async fn tenants(&self, limit: usize) -> Result<Vec<TenantCounts>> {
        let (store, topic, group) = self.store(Role::Read)?;
        validate::page(&PageRequest::first(limit))?;
        let read = |page| async move { store.tenants(topic, group, &page).await };
        let split = |TenantCounts { tenant, ready, leased }| ((tenant, 0), [ready, leased]);
        let largest = self.topic.engine.largest(topic, limit, read, split).await?;
        let counts =
            |((tenant, _), [ready, leased]): (_, [u64; 2])| TenantCounts { tenant, ready, leased };
        Ok(largest.entries.into_iter().map(counts).collect())
    }
}
