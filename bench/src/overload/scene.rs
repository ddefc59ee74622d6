//! What every overload check has: a server, a witness and a tally.

use std::cell::{Cell, RefCell, RefMut};
use std::time::{Duration, Instant};

use anyhow::Result;
use laterq_loadgen::{Faults, Queue};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::client::{Client, Reply};
use super::tally::Tally;
use super::witness::{self, Witnessed};
use crate::figures::Figures;
use crate::peers::LaterqPeer;
use crate::server::Server;

/// Between one client's arrival and the next one's.
const ARRIVAL_GAP: Duration = Duration::from_micros(200);

pub struct Scene<'a> {
    pub server: &'a Server<LaterqPeer>,
    figures: RefCell<Figures>,
    witnessed: RefCell<Option<Witnessed>>,
    tally: RefCell<Tally>,
    /// Of a process that has been killed.
    earlier_peak_memory: Cell<u64>,
    /// How many connections the load can have open at once.
    pub most_files: u64,
    files: Semaphore,
}

impl<'a> Scene<'a> {
    pub fn new(server: &'a Server<LaterqPeer>, most_files: u64) -> Self {
        let (figures, witnessed, tally, earlier_peak_memory) = Default::default();
        let files = Semaphore::new((most_files as usize).min(Semaphore::MAX_PERMITS));
        Self { server, figures, witnessed, tally, earlier_peak_memory, most_files, files }
    }

    pub fn client(&self) -> Client {
        Client::new(self.server.address)
    }

    /// Waits until the runner can open one more connection.
    pub async fn open_file(&self) -> Option<SemaphorePermit<'_>> {
        self.files.acquire().await.ok()
    }

    pub async fn time<T>(&self, name: &str, work: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let done = work.await;
        self.figures().add_time(name, started.elapsed());
        done
    }

    pub fn figures(&self) -> RefMut<'_, Figures> {
        self.figures.borrow_mut()
    }

    pub fn add_faults(&self, faults: Faults) {
        *self.figures().faults.get_or_insert_default() += faults;
    }

    pub fn count(&self, reply: Reply) -> Reply {
        self.tally.borrow_mut().add(&reply);
        reply
    }

    /// A counted request.
    pub async fn post(&self, client: &mut Client, path: &str, body: &Value) -> Reply {
        self.count(client.call("POST", path, body).await)
    }

    /// Runs the load with the witness beside it.
    pub async fn witness<T>(&self, load: impl Future<Output = T>) -> Result<T> {
        let (running, stop) = watch::channel(());
        let load = async move {
            let _running = running;
            load.await
        };
        let earlier = self.witnessed.take().unwrap_or_default();
        let witness = witness::watch(self.server.address, earlier, stop);
        let (witnessed, loaded) = tokio::join!(witness, load);
        self.witnessed.replace(Some(witnessed?));
        Ok(loaded)
    }

    /// Kills the store's server too. Returns once the new processes give the counts of `topic`.
    pub async fn kill_and_restart(&self, topic: &str) -> Result<()> {
        self.restart_by(Server::kill_and_restart, topic).await
    }

    pub async fn kill_and_restart_node(&self, topic: &str) -> Result<()> {
        self.restart_by(Server::kill_and_restart_last, topic).await
    }

    async fn restart_by(
        &self,
        restart: fn(&Server<LaterqPeer>) -> Result<Instant>,
        topic: &str,
    ) -> Result<()> {
        self.earlier_peak_memory.set(self.peak_memory()?);
        let started = restart(self.server)?;
        self.server.retry(async || self.server.queue.scheduled(topic).await).await?;
        self.figures().add_time("serving after kill -9", started.elapsed());
        Ok(())
    }

    pub fn finish(self) -> Result<Figures> {
        let (peak, mut figures) = (self.peak_memory()?, Figures::default());
        figures.add_bytes("peak memory", peak);
        figures.append(self.figures.into_inner());
        self.tally.into_inner().report(&mut figures);
        self.witnessed.into_inner().into_iter().for_each(|it| it.report(&mut figures));
        Ok(figures)
    }

    fn peak_memory(&self) -> Result<u64> {
        Ok(self.server.process().peak_memory()?.max(self.earlier_peak_memory.get()))
    }
}

/// Spreads arrivals out. All at once, they would test the kernel's accept queue and not the server.
pub async fn wait_for_turn(client: u64) {
    tokio::time::sleep(ARRIVAL_GAP * client as u32).await;
}
