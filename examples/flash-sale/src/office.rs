//! The ticket office: the part to copy.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use laterq_broker::{Content, Delivery, HandlerError, Message, Selection, Topic};
use tokio::sync::watch;

pub type Buyer = u32;
pub type Seat = u32;

/// Stands for your database. Each change is one atomic step, like an `UPDATE ... WHERE`.
#[derive(Default)]
pub struct Train {
    pub free: Vec<Seat>,
    pub held: HashMap<Buyer, Seat>,
    pub sold: HashMap<Buyer, Seat>,
    pub reminded: HashSet<Buyer>,
}

#[derive(Clone)]
pub struct Office {
    pub train: watch::Sender<Train>,
    pub timers: Topic,
}

impl Office {
    /// Holds a seat for 30 minutes, if one is free. A buyer asks once.
    pub async fn hold(&self, buyer: Buyer) -> Result<bool> {
        if self.train.borrow().free.is_empty() {
            return Ok(false);
        }
        // The timer comes first. A timer without a hold does nothing, but a hold without a timer
        // would lose its seat for ever.
        let message = Message::json(&buyer)?.key(buyer.to_string());
        self.timers.send(message.clone().tag("release").delay("30m")).await?;
        let held = self.train.send_if_modified(|train| {
            train.free.pop().map(|seat| train.held.insert(buyer, seat)).is_some()
        });
        if held {
            self.timers.send(message.tag("remind")).await?;
        }
        Ok(held)
    }

    /// Sells the held seat, unless its release came first.
    pub async fn pay(&self, buyer: Buyer) -> Result<bool> {
        let sold = self.train.send_if_modified(|train| {
            train.held.remove(&buyer).map(|seat| train.sold.insert(buyer, seat)).is_some()
        });
        // This only saves work: a release that fires anyway finds no hold.
        self.timers.cancel(Selection::key(buyer.to_string()).tag("release")).await?;
        Ok(sold)
    }

    /// The worker's handler. Running it twice for a message changes nothing.
    pub async fn on_timer(self, timer: Delivery) -> Result<(), HandlerError> {
        let buyer: Buyer = timer.json()?;
        self.train.send_modify(|train| match timer.tag.as_deref() {
            Some("remind") => _ = train.reminded.insert(buyer),
            _ => train.free.extend(train.held.remove(&buyer)),
        });
        Ok(())
    }
}
