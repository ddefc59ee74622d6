//! `tenant_concurrency` and `tenant_rate`.
//!
//! A lane whose tenant is at a limit leaves the turns and *rests*, so that no receive looks at it
//! again before the limit ends: at a known time, or with one of the tenant's leases.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use laterq_core::{Millis, Now, RateLimiter};

use super::GroupOp;
use super::lanes::{LaneId, PRIORITIES};
use crate::codec::{Put, Reader};
use crate::fault::Result;
use crate::memory::Portion;
use crate::queue::STEP_ROWS;
use crate::queue::rows::{Position, Table};
use crate::tree::{Effect, Key};

/// The end of a rest that lasts until a lease ends.
const NO_TIME: Millis = Millis::MAX;
/// From this rate on, a tenant's allowance is in memory, and is forgotten after a short rest. Below
/// it there may be too many tenants to remember there, and none saves up for a second message.
const FAST_RATE: f64 = 1.0;
const REMEMBERED_MS: i64 = 2000;
/// What a tenant with leases takes in memory.
const TENANT_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct TenantLimits {
    /// Of the tenants that were last looked at since `recent_since`, and in the span before.
    recent: BTreeMap<u64, RateLimiter>,
    older: BTreeMap<u64, RateLimiter>,
    recent_since: Millis,
    /// When a lane last began to rest.
    rested_at: Millis,
    /// No rest ends before this time and lane.
    rests_from: (Millis, u64),
    /// All rests from here on end now.
    reviewing: Option<(Millis, u64)>,
}

impl TenantLimits {
    /// Ends all rests, whose reasons may be gone.
    pub fn review(&mut self) {
        self.reviewing = Some((0, 0));
    }

    fn limiter(&mut self, tenant: u64, now: Now) -> &mut RateLimiter {
        if now.millis().abs_diff(self.recent_since) >= REMEMBERED_MS as u64 {
            (self.older, self.recent_since) = (std::mem::take(&mut self.recent), now.millis());
        }
        let earlier = || self.older.remove(&tenant).unwrap_or(RateLimiter::new(now));
        self.recent.entry(tenant).or_insert_with(earlier)
    }
}

/// When a tenant under a slow rate last got a message.
pub(in crate::queue) struct Served {
    at: Now,
    pub next_at: Millis,
}

impl Served {
    pub fn decode(reader: &mut Reader) -> Result<Self> {
        Ok(Self { at: Now { micros: reader.int()?.max(0) }, next_at: reader.int()? })
    }
}

/// How many of a group's leases each tenant has. Those without a tenant cost nothing here.
pub(super) struct TenantLeases {
    counts: BTreeMap<u64, u32>,
    total: usize,
    /// For each tenant, a bit for every priority whose lane waits for one of its leases to end.
    waiting: BTreeMap<u64, u16>,
    memory: Portion,
}

impl TenantLeases {
    pub fn new(memory: Portion) -> Self {
        Self { counts: BTreeMap::new(), total: 0, waiting: BTreeMap::new(), memory }
    }

    pub fn add(&mut self, lane: Option<LaneId>) {
        if let tenant @ 1.. = lane.map_or(0, LaneId::tenant) {
            let count = self.counts.entry(tenant).or_default();
            self.memory.grow(if *count == 0 { TENANT_BYTES } else { 0 });
            *count += 1;
            self.total += 1;
        }
    }

    fn remove(&mut self, tenant: u64) {
        if let Entry::Occupied(mut count) = self.counts.entry(tenant) {
            *count.get_mut() -= 1;
            self.total -= 1;
            if *count.get() == 0 {
                count.remove();
                self.memory.shrink(TENANT_BYTES);
            }
        }
    }
}

impl GroupOp<'_> {
    /// Returns the end of the limit that the lane's tenant is at, if it is at one.
    pub(super) fn limit_on(&mut self, id: LaneId) -> Result<Option<Millis>> {
        let (tenant, leases) = (id.tenant(), &self.group.leases);
        let leased = match tenant {
            0 => leases.len().saturating_sub(leases.by_tenant.total),
            _ => leases.by_tenant.counts.get(&tenant).map_or(0, |count| *count as usize),
        };
        if self.group.settings.tenant_concurrency.is_some_and(|most| leased >= most as usize) {
            return Ok(Some(NO_TIME));
        }
        let (Some(rate), now) = (self.group.settings.tenant_rate, self.now) else {
            return Ok(None);
        };
        let ends_at = |limiter: &mut RateLimiter| {
            (limiter.allowance(rate, now) == 0).then(|| limiter.next_at(rate))
        };
        if rate >= FAST_RATE {
            return Ok(ends_at(self.group.tenant_limits.limiter(tenant, now)));
        }
        let Some(served) = self.tables.get(self.served_row(tenant), Served::decode)? else {
            return Ok(None);
        };
        if served.at > now {
            // The clock has been put back.
            self.note_served(id);
        }
        Ok(ends_at(&mut spent_at(served.at)))
    }

    pub(super) fn note_served(&mut self, id: LaneId) {
        let (Some(rate), now) = (self.group.settings.tenant_rate, self.now) else { return };
        if rate >= FAST_RATE {
            return self.group.tenant_limits.limiter(id.tenant(), now).spend(1);
        }
        self.tables.put(self.served_row(id.tenant()), Effect::UPDATE, |out| {
            out.put_int(now.micros);
            out.put_int(spent_at(now).next_at(rate));
        });
    }

    /// For a lane that has left the turns.
    pub(super) fn rest(&mut self, id: LaneId, until: Millis) {
        let limits = &mut self.group.tenant_limits;
        if until == NO_TIME {
            *self.group.leases.by_tenant.waiting.entry(id.tenant()).or_default() |=
                1 << id.priority();
        } else {
            limits.rests_from = limits.rests_from.min((until, id.word()));
            limits.rested_at = self.now.millis();
        }
        self.group.lanes.resting += 1;
        self.tables.put(self.rest_row((until, id.word())), Effect::INSERT, |_| {});
    }

    pub(super) fn note_lease_end(&mut self, lane: Option<LaneId>) -> Result<()> {
        let (tenant, leases) = (lane.map_or(0, LaneId::tenant), &mut self.group.leases.by_tenant);
        leases.remove(tenant);
        let Some(waiting) = leases.waiting.remove(&tenant) else { return Ok(()) };
        for priority in (0..PRIORITIES).filter(|priority| waiting >> priority & 1 != 0) {
            let row = self.rest_row((NO_TIME, LaneId::new(priority, tenant).word()));
            // A review may have ended it.
            if self.tables.get(row, |_| Ok(()))?.is_some() {
                self.end_rest(row)?;
            }
        }
        self.wake_by(self.now.millis());
        Ok(())
    }

    /// Ends the next rests that are over, and says whether they were the last.
    pub(super) fn end_rests(&mut self, ended: &mut usize) -> Result<bool> {
        let (now, limits) = (self.now.millis(), &mut self.group.tenant_limits);
        if self.group.lanes.resting == 0 {
            (limits.reviewing, limits.rests_from) = (None, (NO_TIME, 0));
        } else if now < limits.rested_at {
            // The clock has been put back.
            limits.rested_at = now;
            limits.review();
        }
        let (later, untimed) = (self.rest_row((now + 1, 0)), self.rest_row((NO_TIME, 0)));
        let mut end_rest = |op: &mut Self, row, _: &mut Reader| {
            *ended += 1;
            op.end_rest(row)
        };
        if let Some(from) = self.group.tenant_limits.reviewing {
            let rows = self.rest_row(from)..Table::Resting.all(self.group.generation).end;
            let rest = self.each_row(rows, &mut end_rest)?;
            self.group.tenant_limits.reviewing = rest.map(rest_of);
            if rest.is_some() {
                return Ok(false);
            }
        }
        let from = self.group.tenant_limits.rests_from;
        if from.0 > now {
            return Ok(true);
        }
        let rest = self.each_row(self.rest_row(from)..later, end_rest)?;
        let next = if rest.is_some() {
            rest
        } else {
            self.tables.state().first(later..untimed, STEP_ROWS)?
        };
        self.group.tenant_limits.rests_from = next.map_or((NO_TIME, 0), rest_of);
        Ok(rest.is_none())
    }

    /// It may be early.
    pub(super) fn first_rest_end(&self) -> Option<Millis> {
        let (at, _) = self.group.tenant_limits.rests_from;
        (self.group.lanes.resting > 0 && at < Position::END.ms).then_some(at)
    }

    fn end_rest(&mut self, row: Key) -> Result<()> {
        self.tables.remove(row);
        self.group.lanes.resting = self.group.lanes.resting.saturating_sub(1);
        self.queue_lane(LaneId::from_word(row.2)?);
        Ok(())
    }

    fn rest_row(&self, (until, lane): (Millis, u64)) -> Key {
        Table::Resting.key(self.group.generation, until as u64, lane, 0)
    }

    fn served_row(&self, tenant: u64) -> Key {
        Table::Served.key(self.group.id, tenant, 0, 0)
    }
}

fn spent_at(at: Now) -> RateLimiter {
    let mut limiter = RateLimiter::new(at);
    limiter.spend(1);
    limiter
}

fn rest_of(row: Key) -> (Millis, u64) {
    (row.1 as Millis, row.2)
}
