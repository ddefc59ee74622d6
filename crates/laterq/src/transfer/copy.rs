//! Copying a topic that has been taken, a page at a time.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use laterq_api::{Arrival, Copied, Frame, Restore};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::pair::Pair;
use crate::output::text::counted;
use crate::output::{self, Progress, note};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Where there is no terminal for a bar.
const NOTE_EVERY: Duration = Duration::from_secs(5);
/// The first line of a restore, apart from its cursor.
const LINE_BYTES: usize = 192;

/// An ack that comes after its message was copied would be lost.
pub async fn wait_for_leases(pair: &Pair<'_>, most_ms: Option<i64>) -> Result<()> {
    let (started, mut has_told) = (Instant::now(), false);
    loop {
        let leased: u64 = pair.info().await?.groups.iter().map(|group| group.leased).sum();
        let (name, messages) = (pair.name, counted(leased, "leased message"));
        if leased == 0 {
            return Ok(());
        } else if most_ms.is_some_and(|ms| started.elapsed().as_millis() as i64 >= ms) {
            note(&format!("{name}: going on with {messages}; expect repeats"));
            return Ok(());
        } else if !std::mem::replace(&mut has_told, true) {
            note(&format!("{name}: waiting for {messages} to be settled"));
        }
        sleep(LOOK_EVERY).await;
    }
}

/// Goes on from what the new server has. The next page is read while one is stored.
pub async fn all(pair: &Pair<'_>, arrival: Arrival, request_bytes: usize) -> Result<Copied> {
    let Arrival { number, mut copied, .. } = arrival;
    if copied.complete {
        return Ok(copied);
    }
    let mut meter = Meter::start(pair, copied.messages).await?;
    let (old, new) = (pair.old_topic().transfer(), pair.new_topic().transfer());
    let ((sender, mut pages), mut cursor) = (mpsc::channel(1), copied.cursor.clone());
    let dump = async move {
        loop {
            let (page, frames) = pair.old.answer(old.dump(cursor).await)?;
            cursor = page.next.clone();
            if sender.send((page, frames)).await.is_err() || cursor.is_none() {
                return anyhow::Ok(());
            }
        }
    };
    let restore = async {
        while let Some((page, frames)) = pages.recv().await {
            let after = copied.items;
            let line_bytes = LINE_BYTES + page.next.as_ref().map_or(0, String::len);
            copied = Copied {
                complete: page.next.is_none(),
                cursor: page.next,
                items: after + page.items,
                messages: copied.messages + page.messages,
            };
            let mut rest = &frames[..];
            loop {
                let part = take_part(&mut rest, request_bytes.saturating_sub(line_bytes))?;
                let copied = rest.is_empty().then(|| copied.clone());
                pair.new.answer(new.restore(&Restore { number, after, copied }, part).await)?;
                if rest.is_empty() {
                    break;
                }
            }
            meter.show(copied.messages);
        }
        anyhow::Ok(())
    };
    tokio::try_join!(dump, restore)?;
    Ok(copied)
}

/// Takes as many whole frames as fit into `room`, or else one.
fn take_part<'a>(frames: &mut &'a [u8], room: usize) -> Result<&'a [u8]> {
    let all = *frames;
    while !frames.is_empty() {
        let mut rest = *frames;
        Frame::take(&mut rest).context("the old server's dump is cut short")?;
        if all.len() - rest.len() > room && frames.len() < all.len() {
            break;
        }
        *frames = rest;
    }
    Ok(&all[..all.len() - frames.len()])
}

struct Meter<'a> {
    topic: &'a str,
    bar: ProgressBar,
    noted_at: Instant,
}

impl<'a> Meter<'a> {
    async fn start(pair: &Pair<'a>, copied: u64) -> Result<Self> {
        let info = pair.info().await?;
        // No count covers what is only retained, so the total may grow.
        let unfinished = info.groups.iter().map(|it| it.ready + it.leased + it.retrying + it.dead);
        let total = copied.max(info.scheduled + unfinished.max().unwrap_or(0));
        note(&match copied {
            0 => format!("{}: copying at least {}", pair.name, counted(total, "message")),
            _ => format!("{}: going on after {}", pair.name, counted(copied, "message")),
        });
        let bar = output::progress("Copying", Progress::Messages(total)).with_position(copied);
        bar.reset_eta();
        Ok(Self { topic: pair.name, bar, noted_at: Instant::now() })
    }

    fn show(&mut self, copied: u64) {
        self.bar.set_length(copied.max(self.bar.length().unwrap_or(0)));
        self.bar.set_position(copied);
        if self.bar.is_hidden() && self.noted_at.elapsed() >= NOTE_EVERY {
            note(&format!("{}: copied {}", self.topic, counted(copied, "message")));
            self.noted_at = Instant::now();
        }
    }
}
