//! Receiving, settling, and resolving dead letters.

use std::collections::{HashMap, HashSet};
use std::fmt;

use laterq_core::*;
use laterq_remote::SettleKind;
use tokio_postgres::Row;

use crate::arguments::{Argument, number};
use crate::confirm::{Confirmed, HORIZON};
use crate::find::LetterFilter;
use crate::history::json_text;
use crate::link::Subject;
use crate::node::Node;
use crate::rows::{Column, content, get, plausible_ids};

impl Node {
    /// Waits for no sync, as long as the horizon covers its messages and they are safe.
    pub async fn receive(&self, subject: Subject<'_>, request: Receive) -> Result<Received> {
        let Confirmed { epoch, began, recent, has_standby, .. } = self.confirmed()?;
        if began.elapsed() > HORIZON {
            // Commits are stalled, so leases would be taken for a reply that cannot be sent.
            self.confirm(epoch).await?;
        }
        let sql = "CALL laterq.receive($now, $2, $3, $4, $5, $6, $7, $8, $9, $10, NULL,
            NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)";
        let (max, room) = (number(request.max.min(MAX_LEASES_PER_GROUP)), number(request.room));
        // Random, as a crash of the server can lose leases, and wind a sequence back with them.
        let (token, sleep_ms) = (fastrand::i64(0..), self.sleep_ms());
        let Subject { topic, group } = subject;
        let arguments: [&dyn Argument; _] = [
            &topic,
            &group,
            &max,
            &room,
            &request.lease_ms,
            &token,
            &sleep_ms,
            &&*recent,
            &has_standby,
        ];
        let row = self.link.row(subject, sql, &arguments).await?;
        if get::<Option<bool>>(&row, "is_unsorted")? == Some(true) {
            self.watcher.wake(Wake::Upkeep { at: self.now() });
        }
        let last_at = Column::<Millis>::of(&row, "joined_ats")?.entries().max();
        let horizon = Some(self.confirmed()?).filter(|it| it.epoch == epoch).map(|it| it.horizon);
        if last_at > horizon || get::<Option<bool>>(&row, "is_recent")? == Some(true) {
            self.confirm(epoch).await?;
        }
        Ok(Received {
            deliveries: deliveries(&row, token)?,
            next_at: get(&row, "next_at")?,
            needs_room: get::<Option<i64>>(&row, "needs_bytes")?.map(|bytes| bytes as usize),
        })
    }

    /// Says of each receipt whether it counted.
    pub async fn settle(
        &self,
        subject: Subject<'_>,
        receipts: &[String],
        settlement: &Settlement,
        by: Option<&str>,
    ) -> Result<Vec<bool>> {
        let (kind, span_ms, error) = SettleKind::of(settlement);
        let (excerpt, by) = (json_text(error.map(event_error)), json_text(by));
        let (how, error) = (kind.word(), error.map(str::as_bytes));
        let (mut numbers, mut distinct) = (HashMap::new(), Vec::new());
        let mut number_of = |receipt: Receipt| {
            *numbers.entry(receipt).or_insert_with(|| {
                distinct.push(receipt);
                number(distinct.len())
            })
        };
        let numbered: Vec<_> =
            receipts.iter().map(|it| Receipt::parse(it).map(&mut number_of)).collect();
        let column = |field: fn(&Receipt) -> i64| distinct.iter().map(field).collect::<Vec<_>>();
        let [joined_ats, seqs, tokens] =
            [column(|it| it.joined_at), column(|it| it.seq), column(|it| it.token)];
        let sql = "CALL laterq.settle($now, $commit, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,
            NULL, NULL, NULL)";
        let arguments: [&dyn Argument; _] = [
            &subject.topic,
            &subject.group,
            &joined_ats,
            &seqs,
            &tokens,
            &how,
            &span_ms,
            &error,
            &excerpt,
            &by,
        ];
        let row = self.link.row(subject, sql, &arguments).await?;
        if let Some(at) = get(&row, "wake_at")? {
            self.wake_receives(subject.topic, Some(subject.group), at);
        }

        let mut good: HashSet<i64> = Column::of(&row, "good")?.entries().collect();
        // Only an extension leaves a receipt good for its repeat in the same call.
        let mut counts =
            |n| if kind == SettleKind::Extend { good.contains(&n) } else { good.remove(&n) };
        Ok(numbered.into_iter().map(|number| number.is_some_and(&mut counts)).collect())
    }

    pub async fn resolve_dead(
        &self,
        subject: Subject<'_>,
        selection: &DeadSelection,
        action: DeadAction,
        by: Option<&str>,
    ) -> Result<u64> {
        let spread_ms = action.spread_ms();
        let (ids, filter) = match selection {
            DeadSelection::Ids(ids) => {
                (Some(plausible_ids(ids.iter().map(String::as_str))), &DeadFilter::default())
            }
            DeadSelection::All(filter) => (None, filter),
        };
        let (filter, by) =
            (LetterFilter::new(filter, ids.is_none().then_some(action)), json_text(by));
        let sql = "CALL laterq.resolve_dead($now, $commit, $2, $3, $4,
            ROW($8, $9, $10, $11, $12, $13)::laterq.dead_filter, $5, $6, $7, NULL, NULL)";
        let (mut done, mut next) = (0, Some(vec![0_i64, 0]));
        while let Some(after) = next {
            let arguments: [&dyn Argument; _] =
                [&subject.topic, &subject.group, &ids, &spread_ms, &by, &after];
            let row =
                self.link.row(subject, sql, &[arguments, filter.arguments()].concat()).await?;
            done += get::<i64>(&row, "done")? as u64;
            next = get(&row, "p_after")?;
            self.wake_receives(subject.topic, Some(subject.group), self.now());
        }
        Ok(done)
    }
}

pub(crate) fn settled(receipts: Vec<String>, counted: Vec<bool>) -> Settled {
    let mut settled = Settled::default();
    for (receipt, has_counted) in receipts.into_iter().zip(counted) {
        if has_counted {
            settled.done += 1;
        } else {
            settled.stale.push(receipt);
        }
    }
    settled
}

/// A message's position, and the token of the receive that leased it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Receipt {
    token: i64,
    joined_at: Millis,
    seq: i64,
}

impl Receipt {
    fn parse(text: &str) -> Option<Self> {
        let part = |index: usize| i64::from_str_radix(text.get(index * 16..)?.get(..16)?, 16).ok();
        let receipt = Self { token: part(0)?, joined_at: part(1)?, seq: part(2)? };
        (text.len() == 48).then_some(receipt)
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}{:016x}{:016x}", self.token, self.joined_at, self.seq)
    }
}

fn deliveries(row: &Row, token: i64) -> Result<Vec<Delivery>> {
    let lease_until = get::<Option<Millis>>(row, "lease_until")?.unwrap_or_default();
    let (mut joined_ats, mut seqs) = (Column::of(row, "joined_ats")?, Column::of(row, "seqs")?);
    let (mut keys, mut tags) = (Column::of(row, "keys")?, Column::of(row, "tags")?);
    let (mut created_ats, mut due_ats) =
        (Column::of(row, "created_ats")?, Column::of(row, "due_ats")?);
    let (mut expiries, mut contents) = (Column::of(row, "expiries")?, Column::of(row, "contents")?);
    let mut attempts = Column::<i32>::of(row, "attempts")?;
    let delivery = |id| {
        let message = Message {
            id,
            content: content(keys.take()?, tags.take()?, contents.take()?)?,
            created_at: created_ats.take()?,
            due_at: due_ats.take()?,
            expires_after_ms: expiries.take()?,
        };
        let receipt =
            Receipt { token, joined_at: joined_ats.take()?, seq: seqs.take()? }.to_string();
        Ok(Delivery { message, attempt: attempts.take()? as u32, receipt, lease_until })
    };
    Column::of(row, "ids")?.entries().map(delivery).collect()
}
