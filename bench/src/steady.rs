//! `orders` at a fixed rate for minutes on end, to see whether memory and disk level off.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::{try_join, try_join3};
use laterq_loadgen::{Bodies, Connection, Faults, Key, Outgoing, Queue, unix_micros};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use crate::figures::{Figures, Outcome};
use crate::peers::LaterqPeer;
use crate::server::Server;

const TOPIC: &str = "check";
const BATCH: u64 = 100;
/// 10,000 orders a second.
const BATCH_INTERVAL: Duration = Duration::from_millis(10);
const READINGS: u32 = 10;
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn run(peer: &LaterqPeer, seconds: u64, folder: &Path) -> Result<Outcome> {
    let server = Server::start(peer, folder).await?;
    let measure = async {
        let length = Duration::from_secs(seconds);
        let (queue, step) = (&server.queue, length / READINGS);
        queue.create(TOPIC).await?;
        // With the default of a day, the disk would rightly grow for a day.
        let retention = json!({ "retention": format!("{}ms", step.as_millis()) });
        queue.http().await?.call("PUT", &format!("/v1/topics/{TOPIC}"), &retention).await?;
        let (producer, consumer) = try_join(queue.connect(TOPIC), queue.connect(TOPIC)).await?;
        let shop = Shop::new(length, step.max(Duration::from_secs(2)));
        let read = async {
            let (mut memory, mut disk) = (Figures::default(), Figures::default());
            for after in (1..=READINGS).map(|reading| step * reading) {
                sleep_until(shop.opened + after).await;
                memory.add_bytes(&format!("memory after {after:?}"), server.process().memory()?);
                disk.add_bytes(&format!("disk after {after:?}"), server.disk_bytes());
            }
            memory.append(disk);
            Ok(memory)
        };
        let (orders, (), mut figures) =
            try_join3(shop.produce(producer), shop.consume(consumer), read).await?;
        figures.add("load", "k/s", orders as f64 / seconds as f64 / 1e3);
        let mut faults = shop.faults.take();
        faults.lost += shop.unpaid.borrow().len() as u64;
        figures.faults = Some(faults);
        Ok(Outcome::Measured(figures))
    };
    measure.await.map_err(|error| server.explain(error))
}

struct Shop {
    opened: Instant,
    length: Duration,
    delay: Duration,
    bodies: Bodies,
    /// The index and due time of each order that is yet to arrive.
    unpaid: RefCell<HashMap<Vec<u8>, (u64, i64)>>,
    closed: Cell<Option<Instant>>,
    faults: RefCell<Faults>,
}

impl Shop {
    fn new(length: Duration, delay: Duration) -> Self {
        Self {
            length,
            delay,
            bodies: Bodies::new(256),
            opened: Instant::now(),
            unpaid: RefCell::default(),
            closed: Cell::default(),
            faults: RefCell::default(),
        }
    }

    /// Publishes batch after batch, and cancels four in five of each. Gives how many it published.
    async fn produce(&self, mut connection: impl Connection) -> Result<u64> {
        let (mut timetable, mut first) = (tokio::time::interval(BATCH_INTERVAL), 0);
        while self.opened.elapsed() < self.length {
            timetable.tick().await;
            let due_ms = unix_micros() / 1000 + self.delay.as_millis() as i64;
            let (mut batch, mut paid) = (Vec::new(), Vec::new());
            for index in first..first + BATCH {
                let key = Key::of(index);
                batch.push(Outgoing { key, body: self.bodies.of(index), due_ms });
                match index % 5 {
                    0 => {
                        _ = self.unpaid.borrow_mut().insert(key.as_bytes().into(), (index, due_ms))
                    }
                    _ => paid.push(key),
                }
            }
            connection.publish(&batch).await?;
            let cancelled = connection.cancel(&paid).await?;
            self.faults.borrow_mut().add_miscount(paid.len() as u64, cancelled);
            first += BATCH;
        }
        self.closed.set(Some(Instant::now()));
        Ok(first)
    }

    async fn consume(&self, mut connection: impl Connection) -> Result<()> {
        let is_over = |closed: Instant| {
            self.unpaid.borrow().is_empty() || closed.elapsed() > self.delay + PATIENCE
        };
        while !self.closed.get().is_some_and(is_over) {
            let mut receipts = Vec::new();
            let book = |key: &[u8], body: &[u8], receipt: &[u8]| {
                self.book(key, body);
                receipts.push(receipt.to_vec());
            };
            connection.receive(BATCH as usize, Duration::from_secs(1), book).await?;
            if !receipts.is_empty() {
                connection.ack(&receipts.iter().map(Vec::as_slice).collect::<Vec<_>>()).await?;
            }
        }
        Ok(())
    }

    fn book(&self, key: &[u8], body: &[u8]) {
        let mut faults = self.faults.borrow_mut();
        match self.unpaid.borrow_mut().remove(key) {
            Some((index, due_ms)) => {
                faults.early += u64::from(unix_micros() < due_ms * 1000);
                faults.wrong += u64::from(body != self.bodies.of(index));
            }
            None => faults.repeated += 1,
        }
    }
}
