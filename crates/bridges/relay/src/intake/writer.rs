//! Writing a batch in few saves, each with the source's position after it.

use std::collections::BTreeSet;
use std::mem::take;
use std::slice;

use laterq_core::{CHECKPOINT_ENTRIES, Error, ErrorKind, Result};
use laterq_engine::Condition;
use laterq_engine::schedules::Definition;
use tokio::time::sleep;

use super::catch_up::CatchUp;
use super::lease::{Lease, Progress};
use super::read::{Action, Request, read};
use super::replay::Replay;
use super::steps::{changes, weight};
use super::{markers, overdue};
use crate::run::Run;
use crate::settling::RETRY_PAUSE;
use crate::status::Side;
use crate::{Arrival, INTAKE_BYTES, Outage, Refusal, Source};

/// Why a node stops reading.
pub(super) enum Stop {
    LeaseLost,
    Outage(Outage),
}

impl From<Outage> for Stop {
    fn from(outage: Outage) -> Self {
        Self::Outage(outage)
    }
}

pub(super) struct Writer<'a> {
    run: &'a Run,
    lease: &'a Lease<'a>,
    source: &'a mut dyn Source,
    /// For the next save.
    pending: Vec<Request>,
    entries: usize,
    bytes: usize,
    written_ids: Vec<u64>,
    refusals: Vec<Refusal>,
}

impl<'a> Writer<'a> {
    pub fn new(run: &'a Run, lease: &'a Lease<'a>, source: &'a mut dyn Source) -> Self {
        let (pending, written_ids, refusals) = Default::default();
        Self { run, lease, source, pending, entries: 0, bytes: 0, written_ids, refusals }
    }

    /// Returns once all is durable or among the dead letters, however long the store refuses.
    pub async fn write(
        mut self,
        batch: Vec<Result<Arrival, String>>,
        replay: &mut Replay,
        catch_up: Option<&CatchUp>,
    ) -> Result<Vec<Refusal>, Stop> {
        let Run { engine, bridge, .. } = self.run;
        let (size, now) = (batch.len(), engine.now());
        let mut requests = Vec::with_capacity(size);
        for (index, arrival) in batch.into_iter().enumerate() {
            match arrival.and_then(|arrival| read(arrival, index, bridge, engine.limits(), now)) {
                Ok(request) => requests.push(request),
                Err(reason) => self.refusals.push(Refusal { index, reason }),
            }
        }
        // First, as no later reader comes back to what lies before the saved position.
        if !self.refusals.is_empty() {
            dead_letter(self.run, self.source, &self.refusals).await?;
        }
        requests.iter_mut().for_each(|request| replay.examine(request));
        self.find_repeated_cancels(&mut requests).await?;
        if let Some(CatchUp { since, .. }) = catch_up {
            let (run, lease) = (self.run, self.lease);
            let remove = || overdue::remove_stored(run, lease, &requests, *since);
            persist(run, is_gone, remove).await.map_err(|_| Stop::LeaseLost)?;
        }
        overdue::hold_for_removal(&mut requests, engine.now());

        for request in requests.into_iter().flat_map(Request::with_copies) {
            self.add(request).await?;
        }
        if !self.pending.is_empty()
            || self.source.position(size) != self.lease.progress().await.position
        {
            self.flush(size).await?;
        }
        Ok(self.refusals)
    }

    async fn find_repeated_cancels(&mut self, requests: &mut [Request]) -> Result<(), Stop> {
        let marker = |request: &Request| request.cancel().and_then(markers::key);
        let keys: BTreeSet<_> = requests.iter().filter_map(marker).collect();
        if keys.is_empty() {
            return Ok(());
        }
        let (run, keys) = (self.run, Vec::from_iter(keys));
        let found =
            persist(run, is_gone, || async { run.topic()?.find_markers(&keys).await }).await;
        let mut seen = found.map_err(|_| Stop::LeaseLost)?;
        for request in requests {
            request.is_repeat |= marker(request).is_some_and(|key| !seen.insert(key));
        }
        Ok(())
    }

    async fn add(&mut self, request: Request) -> Result<(), Stop> {
        if let Action::Schedule(name, definition) = &request.action {
            // A schedule is no part of a save, so one just before shows that the lease is held.
            self.flush(request.index).await?;
            return self.set_schedule(request.index, name, definition).await;
        }
        let (entries, bytes) = weight(&request);
        if self.entries + entries > CHECKPOINT_ENTRIES || self.bytes >= INTAKE_BYTES {
            self.flush(request.index).await?;
        }
        (self.entries, self.bytes) = (self.entries + entries, self.bytes + bytes);
        self.pending.push(request);
        Ok(())
    }

    /// With the pending requests, the first `taken` of the batch are done.
    async fn flush(&mut self, taken: usize) -> Result<(), Stop> {
        let requests = take(&mut self.pending);
        (self.entries, self.bytes) = (0, 0);
        if self.save(&requests, taken).await?.is_err() {
            // The store refuses one of them, and must say which.
            let ends = requests.iter().skip(1).map(|next| next.index).chain([taken]);
            for (request, taken) in requests.iter().zip(ends.collect::<Vec<_>>()) {
                if let Err(error) = self.save(slice::from_ref(request), taken).await? {
                    self.refuse(request.index, error).await?;
                }
            }
        }
        self.delete_schedules(&requests).await;
        Ok(())
    }

    /// The inner error is the store's refusal of what the requests hold.
    async fn save(&mut self, requests: &[Request], taken: usize) -> Result<Result<()>, Stop> {
        let (run, lease) = (self.run, self.lease);
        let mut last_ids = self.written_ids.clone();
        last_ids.extend(requests.iter().filter_map(|request| request.source_id));
        let progress = Progress { position: self.source.position(taken), last_ids };
        let number = lease.next_write().await;
        let write = || lease.write(number, &progress, changes(requests));
        match persist(run, |error| is_gone(error) || is_bad_input(error), write).await {
            Err(error) if is_gone(&error) => Err(Stop::LeaseLost),
            saved => Ok(saved.map(|()| self.written_ids = progress.last_ids)),
        }
    }

    async fn set_schedule(
        &mut self,
        index: usize,
        name: &str,
        definition: &Definition,
    ) -> Result<(), Stop> {
        let (run, define) = (self.run, |_| Ok(definition.clone()));
        let set = || async { run.topic()?.edit_schedule(name, &Condition::Always, define).await };
        // A full quota of schedules does not pass with time.
        let is_final = |error: &Error| is_bad_input(error) || error.kind == ErrorKind::Overloaded;
        match persist(self.run, is_final, set).await {
            Ok(_) => Ok(()),
            Err(error) => self.refuse(index, error).await,
        }
    }

    /// Schedules have no dedup: a redelivery creates them again, so it must delete them again too.
    async fn delete_schedules(&mut self, requests: &[Request]) {
        let run = self.run;
        for cancel in requests.iter().filter_map(Request::cancel) {
            let Some(name) = run.bridge.connector.schedule_of(&cancel.key) else { continue };
            let delete = || async { run.topic()?.delete_schedule(&name, &Condition::Always).await };
            _ = persist(run, |error| is_gone(error) || is_bad_input(error), delete).await;
        }
    }

    /// The copies of a repeating message are refused together.
    async fn refuse(&mut self, index: usize, error: Error) -> Result<(), Stop> {
        if self.refusals.iter().all(|refusal| refusal.index != index) {
            let refusal = Refusal { index, reason: error.detail };
            dead_letter(self.run, self.source, slice::from_ref(&refusal)).await?;
            self.refusals.push(refusal);
        }
        Ok(())
    }
}

async fn dead_letter(
    run: &Run,
    source: &mut dyn Source,
    refusals: &[Refusal],
) -> Result<(), Outage> {
    run.bridge
        .time_limit
        .for_sending(INTAKE_BYTES)
        .bound("a dead letter", source.refuse(refusals))
        .await
}

fn is_bad_input(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::TooLarge)
}

fn is_gone(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Stale | ErrorKind::NotFound)
}

/// Calls the store until it succeeds, or fails in a way that `is_final`.
async fn persist<T, F: Future<Output = Result<T>>>(
    run: &Run,
    is_final: impl Fn(&Error) -> bool,
    call: impl Fn() -> F,
) -> Result<T> {
    loop {
        match call().await {
            Err(error) if !is_final(&error) => {
                run.status.failing(Side::Writing, &error.detail);
                sleep(RETRY_PAUSE).await;
            }
            answer => {
                run.status.working(Side::Writing);
                return answer;
            }
        }
    }
}
