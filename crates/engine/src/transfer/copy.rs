//! Copying a topic: its store's dump, and then its schedules.

use bytes::Bytes;
use futures_util::future::try_join_all;
use laterq_core::{Dumped, Error, MAX_PAGE, Page, PageRequest, Result, Transfer};

use super::record::{Arrival, CHECKPOINT, Copied, TransferRecord};
use crate::access::Role;
use crate::condition::if_found;
use crate::handles::Topic;
use crate::memory::no_room_for_request;
use crate::{Charge, Priority, schedules, validate};

/// The most items in a page, and in a restore.
const PAGE_ITEMS: usize = 5_000;
const PAGE_BYTES: usize = 2 << 20;
/// An item while it is checked and stored, apart from its texts and its body.
const ITEM_BYTES: usize = 1024;
/// How many times larger than its JSON a list of tiny values is in memory.
const JSON_GROWTH: usize = 8;

/// A cursor begins with the list that it is in.
const IN_DUMP: &str = "d";
const IN_SCHEDULES: &str = "s";

#[derive(Debug, Clone, PartialEq)]
pub enum Moved {
    Dumped(Dumped),
    /// Its definition and its progress, as they are stored.
    Schedule {
        name: String,
        state: Bytes,
    },
}

pub struct MovedPage {
    pub page: Page<Moved>,
    /// The memory that the page is counted as, until this is dropped.
    pub charge: Charge,
}

impl Topic<'_> {
    /// The next page of all that a leaving topic holds, secrets included.
    pub async fn dump(&self, cursor: Option<&str>) -> Result<MovedPage> {
        let count = |it: &MovedPage| it.page.items.len() as u64;
        self.audit("move_dump").counting(self.next_page(cursor), count).await
    }

    /// Stores items of the page that follows the first `after` items of a dump, and then how much
    /// is `copied`. One item that is invalid refuses them all.
    ///
    /// `items` are read only once there is room for them; `json_bytes` is the size of their JSON.
    pub async fn restore(
        &self,
        number: u32,
        after: u64,
        copied: Option<Copied>,
        json_bytes: usize,
        items: impl ExactSizeIterator<Item = Result<Moved>>,
    ) -> Result<()> {
        let count = items.len() as u64;
        let stored = async {
            let stored = self.store_items(number, after, copied, json_bytes, items).await;
            if_found(stored)?.ok_or_else(|| self.called_off())
        };
        self.audit("move_restore").counting(stored, |()| count).await
    }

    async fn next_page(&self, cursor: Option<&str>) -> Result<MovedPage> {
        let (store, shared) = (self.store(Role::Admin)?, &self.engine.0);
        let (list, cursor) = cursor.unwrap_or(IN_DUMP).split_at_checked(1).unwrap_or_default();
        let cursor = (!cursor.is_empty()).then(|| cursor.to_owned());
        let _turns = shared.turns.for_page(&self.name).await?;
        let request = PageRequest { cursor, ..PageRequest::first(PAGE_ITEMS) };
        let (request, charge) = shared.memory.for_page_of(request, PAGE_BYTES).await?;
        let page = match list {
            IN_DUMP => {
                let Page { items, next } = store.dump(&self.name, &request).await?;
                let items = items.into_iter().filter(|item| !is_record(item)).map(Moved::Dumped);
                let next = next.map_or(IN_SCHEDULES.to_owned(), |it| format!("{IN_DUMP}{it}"));
                Page { items: items.collect(), next: Some(next) }
            }
            IN_SCHEDULES => {
                let transfer = store.topic(&self.name).await?.settings.transfer;
                if !matches!(transfer, Some(Transfer::Leaving(_))) {
                    return Err(self.called_off());
                }
                let request = PageRequest { limit: MAX_PAGE, ..request };
                let Page { items, next } = store.schedules(&self.name, &request).await?;
                let items =
                    items.into_iter().map(|it| Moved::Schedule { name: it.name, state: it.state });
                Page { items: items.collect(), next: next.map(|it| format!("{IN_SCHEDULES}{it}")) }
            }
            _ => return Err(Error::bad_cursor()),
        };
        Ok(MovedPage { page, charge })
    }

    async fn store_items(
        &self,
        number: u32,
        after: u64,
        copied: Option<Copied>,
        json_bytes: usize,
        items: impl ExactSizeIterator<Item = Result<Moved>>,
    ) -> Result<()> {
        let (store, engine) = (self.store(Role::Admin)?, &self.engine);
        if items.len() > PAGE_ITEMS {
            return Err(Error::invalid(format!("request: has more than {PAGE_ITEMS} items")));
        }
        engine.0.safety.admit_new_messages()?;
        let (_, mut record, settings) = self.read_record().await?;
        if self.arrival(number, after, settings.transfer, &mut record)?.copied.is_complete {
            return Ok(());
        }
        let bytes = items.len() * ITEM_BYTES + json_bytes * JSON_GROWTH;
        let charge = engine.budget().wait_for(bytes, Priority::Ordinary).await;
        let _charge = charge.ok_or_else(no_room_for_request)?;

        let (mut dumped, mut saves) = (Vec::with_capacity(items.len()), Vec::new());
        for item in items {
            match item? {
                Moved::Dumped(item) if is_record(&item) => {
                    return Err(Error::invalid("checkpoint: `move` belongs to its own store"));
                }
                Moved::Dumped(item) => {
                    validate::dumped(&item, engine)?;
                    dumped.push(item);
                }
                Moved::Schedule { name, state } => {
                    saves.push(schedules::moved(&self.name, name, state)?);
                }
            }
        }
        if !dumped.is_empty() {
            store.restore(&self.name, dumped).await?;
        }
        // One that is there already stays, since these expect none.
        try_join_all(saves.into_iter().map(|it| store.save_schedule(it, Vec::new()))).await?;

        let Some(copied) = copied else { return Ok(()) };
        self.amend_record(|transfer, record| {
            let stored = &mut self.arrival(number, after, transfer, record)?.copied;
            // Another mover may be further on.
            if (copied.is_complete, copied.items) >= (stored.is_complete, stored.items) {
                *stored = copied.clone();
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn dumps_nothing(&self) -> Result<bool> {
        let mut cursor = None;
        loop {
            let page = self.next_page(cursor.as_deref()).await?.page;
            if !page.items.is_empty() || page.next.is_none() {
                return Ok(page.items.is_empty());
            }
            cursor = page.next;
        }
    }

    fn arrival<'r>(
        &self,
        number: u32,
        after: u64,
        transfer: Option<Transfer>,
        record: &'r mut TransferRecord,
    ) -> Result<&'r mut Arrival> {
        let is_arriving = transfer == Some(Transfer::Arriving(number));
        match record.arrival.as_mut().filter(|it| is_arriving && it.number == number) {
            Some(it) if it.copied.is_complete || it.copied.items >= after => Ok(it),
            // Its store has gone back to an earlier state, so going on would leave a gap.
            Some(_) => Err(self.conflict("lacks a part that was copied; run the move again")),
            None => Err(self.called_off()),
        }
    }
}

fn is_record(item: &Dumped) -> bool {
    matches!(item, Dumped::Checkpoint(name, _) if name == CHECKPOINT)
}
