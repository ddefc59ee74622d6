//! A topic's part in `laterq move`, which takes these steps:
//!
//! | Old server | New server | |
//! |---|---|---|
//! | `prepare` | | The topic gets an [`Origin`]. |
//! | | `arrive` | The copy gets a number, and is tied to that origin. |
//! | `leave` | | The topic is closed, and tied to that number. |
//! | `dump` | `restore` | The new server keeps how much it has. |
//! | `hand_over` | | This decides the move. |
//! | | `finish` | The copy is opened. |
//!
//! `hand_over` and `call_off` write the same checkpoint, so only one of them succeeds. That keeps the
//! topic from ever being open on both servers, and lets a move be called off without the new one.

mod copy;
mod record;

use futures_util::FutureExt;
use laterq_core::{
    Error, ErrorKind, Expected, MessageFilter, PageRequest, Result, TopicSettings, Transfer, Wake,
};

pub use copy::{Moved, MovedPage};
pub use record::{Arrival, Copied, Origin, TransferRecord};

use crate::access::Role;
use crate::condition::{if_found, until_undisturbed};
use crate::handles::Topic;
use crate::validate;

/// No move has this number. It marks a topic that is being dumped to see whether it is empty.
const PROBE: u32 = 0;

#[derive(Debug, Clone, Copy)]
pub enum TransferStep {
    Prepare,
    Arrive(Origin, TopicSettings),
    Leave(Origin, u32),
    HandOver(Origin, u32),
    Finish(u32),
    CallOff { force: bool },
    Abandon(u32),
}

#[derive(Debug, Clone, Default)]
pub struct TransferState {
    pub transfer: Option<Transfer>,
    pub record: TransferRecord,
    /// Whether it is seen to hold anything but an unfinished copy.
    pub is_in_use: bool,
}

impl Topic<'_> {
    /// The default for a topic that does not exist.
    pub async fn transfer_state(&self) -> Result<TransferState> {
        let Some((_, record, settings)) = if_found(self.read_record().await)? else {
            return Ok(TransferState::default());
        };
        let is_in_use = self.is_in_use(settings).await?;
        Ok(TransferState { transfer: settings.transfer, record, is_in_use })
    }

    /// Each step can be repeated.
    pub async fn transfer(&self, step: TransferStep) -> Result<()> {
        let (action, work) = match step {
            TransferStep::Prepare => ("move_prepare", self.prepare().boxed()),
            TransferStep::Arrive(origin, it) => ("move_arrive", self.arrive(origin, it).boxed()),
            TransferStep::Leave(origin, it) => ("move_leave", self.leave(origin, it).boxed()),
            TransferStep::HandOver(origin, number) => {
                ("move_hand_over", self.hand_over(origin, number).boxed())
            }
            TransferStep::Finish(number) => ("move_finish", self.finish(number).boxed()),
            TransferStep::CallOff { force } => ("move_call_off", self.call_off(force).boxed()),
            TransferStep::Abandon(number) => ("move_abandon", self.abandon(number).boxed()),
        };
        self.audit(action).of(work).await
    }

    async fn prepare(&self) -> Result<()> {
        let origin = Origin { id: u64::from_le_bytes(random()?), round: 0 };
        self.amend_record(|_, record| {
            record.origin.get_or_insert(origin);
            Ok(())
        })
        .await
    }

    /// Creates the topic, or takes over one that holds nothing at all.
    async fn arrive(&self, origin: Origin, settings: TopicSettings) -> Result<()> {
        let store = self.store(Role::Admin)?;
        self.engine.0.safety.admit_new_messages()?;
        let number = u32::from_le_bytes(random()?).max(PROBE + 1);
        let transfer = Some(Transfer::Arriving(number));
        let arriving = validate::topic_settings(TopicSettings { transfer, ..settings })?;
        until_undisturbed(|| async {
            Ok(match if_found(store.topic(&self.name).await)?.map(|info| info.settings) {
                None => {
                    store.put_topic_if(&self.name, &Expected::Nothing, arriving).await.map(drop)
                }
                Some(TopicSettings { transfer: Some(Transfer::Arriving(_)), .. }) => Ok(()),
                Some(stored) => self.take_over(stored, arriving).await,
            })
        })
        .await?;
        self.amend_record(|transfer, record| {
            let Some(Transfer::Arriving(number)) = transfer else { return Err(self.occupied()) };
            let new = Arrival { number, origin, copied: Copied::default() };
            let is_ours = record.arrival.get_or_insert(new).origin == origin;
            is_ours.then_some(()).ok_or_else(|| self.conflict("is arriving from another server"))
        })
        .await
    }

    async fn leave(&self, origin: Origin, number: u32) -> Result<()> {
        if self.read_record().await?.1.origin != Some(origin) || number == PROBE {
            return Err(self.called_off());
        }
        let leaving = Some(Transfer::Leaving(number));
        self.change_transfer(|stored| match stored {
            Some(Transfer::Arriving(_)) => Err(self.conflict("is still arriving from elsewhere")),
            Some(Transfer::Leaving(_)) if stored != leaving => {
                Err(self.conflict("was taken by a move to another server"))
            }
            _ => Ok(leaving),
        })
        .await
    }

    async fn hand_over(&self, origin: Origin, number: u32) -> Result<()> {
        self.amend_record(|transfer, record| {
            if (transfer, record.origin) != (Some(Transfer::Leaving(number)), Some(origin)) {
                return Err(self.called_off());
            }
            record.is_handed_over = true;
            Ok(())
        })
        .await
    }

    async fn finish(&self, number: u32) -> Result<()> {
        let arrival = self.read_record().await?.1.arrival;
        if !arrival.is_some_and(|it| it.number == number && it.copied.is_complete) {
            return Err(self.conflict("has not been copied to the end; run the move again"));
        }
        self.change_transfer(|stored| match stored {
            Some(Transfer::Arriving(it) | Transfer::Arrived(it)) if it == number => {
                Ok(Some(Transfer::Arrived(number)))
            }
            _ => Err(self.called_off()),
        })
        .await?;
        self.take_up_work();
        Ok(())
    }

    /// Opens a topic that is leaving. A new round makes every copy so far worthless.
    async fn call_off(&self, force: bool) -> Result<()> {
        let leaving = self.read_record().await?.2.transfer;
        if !matches!(leaving, Some(Transfer::Leaving(_))) {
            return Ok(());
        }
        self.amend_record(|transfer, record| {
            if transfer != leaving {
                return Ok(());
            } else if record.is_handed_over && !force {
                return Err(self.conflict("has been handed over, so it is too late to call off"));
            }
            record.is_handed_over = false;
            record.origin.iter_mut().for_each(|origin| origin.round += 1);
            Ok(())
        })
        .await?;
        self.change_transfer(|stored| Ok(stored.filter(|_| stored != leaving))).await?;
        self.take_up_work();
        Ok(())
    }

    /// Deletes the topic if it is still the unfinished copy of that move.
    async fn abandon(&self, number: u32) -> Result<()> {
        let store = self.store(Role::Admin)?;
        until_undisturbed(|| async {
            let stored = if_found(store.topic(&self.name).await)?.map(|info| info.settings);
            Ok(match stored.filter(|it| it.transfer == Some(Transfer::Arriving(number))) {
                Some(stored) => store.delete_topic_if(&self.name, &Expected::Exactly(stored)).await,
                None => Ok(()),
            })
        })
        .await
    }

    /// Only a dump shows all that a topic holds, such as cancelled records and dedup ids.
    async fn take_over(&self, stored: TopicSettings, arriving: TopicSettings) -> Result<()> {
        let store = self.store(Role::Admin)?;
        if self.is_in_use(stored).await? {
            // Another mover may have begun to fill it since `stored` was read.
            Expected::Exactly(stored).check(Some(&store.topic(&self.name).await?.settings))?;
            return Err(self.occupied());
        }
        let probed = TopicSettings { transfer: Some(Transfer::Leaving(PROBE)), ..stored };
        store.put_topic_if(&self.name, &Expected::Exactly(stored), probed).await?;
        let is_empty = self.dumps_nothing().await;
        let reopened = TopicSettings { transfer: None, ..stored };
        let new = if is_empty == Ok(true) { arriving } else { reopened };
        store.put_topic_if(&self.name, &Expected::Exactly(probed), new).await?;
        is_empty?.then_some(()).ok_or_else(|| self.occupied())
    }

    async fn is_in_use(&self, settings: TopicSettings) -> Result<bool> {
        match settings.transfer {
            Some(Transfer::Arriving(_) | Transfer::Leaving(PROBE)) => return Ok(false),
            Some(_) => return Ok(true),
            None => {}
        }
        let (store, first) = (self.store(Role::Admin)?, PageRequest::first(1));
        Ok(!store.topic(&self.name).await?.groups.is_empty()
            || !self.messages(&MessageFilter::default(), first.clone()).await?.items.is_empty()
            || !self.schedules(first).await?.items.is_empty())
    }

    async fn change_transfer(
        &self,
        change: impl Fn(Option<Transfer>) -> Result<Option<Transfer>>,
    ) -> Result<()> {
        let store = self.store(Role::Admin)?;
        until_undisturbed(|| async {
            let stored = store.topic(&self.name).await?.settings;
            let new = TopicSettings { transfer: change(stored.transfer)?, ..stored };
            Ok(store.put_topic_if(&self.name, &Expected::Exactly(stored), new).await.map(drop))
        })
        .await
    }

    fn take_up_work(&self) {
        let at = self.engine.now().millis();
        self.engine.wake(Wake::Schedules { at });
        self.engine.wake(Wake::Upkeep { at });
    }

    fn occupied(&self) -> Error {
        self.conflict("has other data on the new server; delete it there, or leave it out")
    }

    fn called_off(&self) -> Error {
        self.conflict("is no longer part of this move, which has ended or was called off")
    }

    fn conflict(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Conflict, format!("topic `{}` {cause}", self.name))
    }
}

fn random<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    getrandom::getrandom(&mut bytes)
        .map_err(|cause| Error::unavailable(format!("cannot draw a random number: {cause}")))?;
    Ok(bytes)
}
