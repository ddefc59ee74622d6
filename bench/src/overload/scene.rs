//! What every overload check has: a server, a witness, a tally, and the limit on memory.

use std::cell::{Cell, RefCell, RefMut};
use std::time::Duration;

use anyhow::Result;
use laterq_workloads::{Faults, Queue};
use serde_json::Value;
use tokio::sync::watch;

use super::client::{Client, Reply};
use super::tally::Tally;
use super::witness;
use crate::figures::Figures;
use crate::peers::LaterqPeer;
use crate::server::Server;

const MEMORY_LIMIT: u64 = 1 << 30;
/// Between one client's arrival and the next one's.
const ARRIVAL_GAP: Duration = Duration::from_micros(200);

pub struct Scene<'a> {
    pub server: &'a Server<LaterqPeer>,
    figures: RefCell<Figures>,
    witnessed: RefCell<Figures>,
    tally: RefCell<Tally>,
    /// Of a process that has been killed.
    earlier_peak_memory: Cell<u64>,
}

impl<'a> Scene<'a> {
    pub fn new(server: &'a Server<LaterqPeer>) -> Self {
        let (figures, witnessed, tally, earlier_peak_memory) = Default::default();
        Self { server, figures, witnessed, tally, earlier_peak_memory }
    }

    pub fn client(&self) -> Client {
        Client::new(self.server.address)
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
        let (witnessed, loaded) = tokio::join!(witness::watch(self.server.address, stop), load);
        self.witnessed.replace(witnessed?);
        Ok(loaded)
    }

    /// Returns once the new process gives the counts of `topic`.
    pub async fn kill_and_restart(&self, topic: &str) -> Result<()> {
        self.earlier_peak_memory.set(self.peak_memory()?);
        let started = self.server.kill_and_restart()?;
        self.server.retry(async || self.server.queue.scheduled(topic).await).await?;
        self.figures().add_time("serving after kill -9", started.elapsed());
        Ok(())
    }

    pub fn finish(self) -> Result<Figures> {
        let (peak, mut figures) = (self.peak_memory()?, Figures::default());
        figures.add_bytes(&format!("peak memory (limit {})", MEMORY_LIMIT >> 20), peak);
        if peak > MEMORY_LIMIT {
            figures.broken.push(format!("its memory reached {} MiB", peak >> 20));
        }
        figures.append(self.figures.into_inner());
        self.tally.into_inner().report(&mut figures);
        figures.append(self.witnessed.into_inner());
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
