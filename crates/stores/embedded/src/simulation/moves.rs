//! A restore whose store dies again and again, and that is repeated from where it was last confirmed.

use laterq_core::*;
use laterq_testkit::all_pages;

use super::clients::{GROUPS, YEAR_MS};
use super::process::{Process, Work};
use super::world::World;

const TOPIC: &str = "arriving";
const SEEDS: u64 = 40;
const MESSAGES: i64 = 40;

#[test]
fn a_restore_that_is_killed_midway_loses_and_doubles_nothing() {
    let mut deaths = 0;
    for seed in 1..=SEEDS {
        let world = World::new(seed);
        let (items, mut process) = (items(world.now()), world.set_up());
        set(&process, Some(Transfer::Arriving(1)));
        let mut confirmed = 0;
        while confirmed < items.len() {
            if fastrand::u8(..3) == 0 {
                world.disk.state().dies_in = Some(fastrand::u32(..12));
            }
            let (from, until) = (fastrand::usize(..=confirmed), confirmed + fastrand::usize(1..9));
            let next = items[from..until.min(items.len())].to_vec();
            let restored = process.wait_for(process.store.restore(TOPIC, next));
            process.work([Work::Log, Work::Flush, Work::Merge][fastrand::usize(..3)]);
            if restored.is_ok() {
                confirmed = until;
            }
            if process.has_stopped() {
                (process, deaths) = (world.restart(process), deaths + 1);
                let mut disk = world.disk.state();
                (disk.dies_in, disk.meanwhile) = (None, None);
            } else {
                assert_eq!(restored, Ok(()), "seed {seed}");
            }
        }
        world.disk.state().dies_in = None;

        set(&process, Some(Transfer::Leaving(2)));
        let dump = all_pages(7, async |page| process.store.dump(TOPIC, page).await);
        assert_eq!(comparable(finish(&process, dump).unwrap()), comparable(items), "seed {seed}");
    }
    assert!(deaths > SEEDS, "only {deaths} deaths");
}

fn set(process: &Process, transfer: Option<Transfer>) {
    let settings = TopicSettings { transfer, ..TopicSettings::default() };
    finish(process, process.store.put_topic(TOPIC, settings)).unwrap();
}

/// Like [`Process::wait_for`], for a call that may wait for a thread.
fn finish<T>(process: &Process, call: impl Future<Output = T>) -> T {
    let work = async {
        loop {
            process.work(Work::Log);
            process.work(Work::Flush);
            tokio::task::yield_now().await;
        }
    };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        tokio::select! {
            biased;
            reply = call => reply,
            never = work => never,
        }
    })
}

/// Cancelled records and dedup ids come in any order.
fn comparable(mut items: Vec<Dumped>) -> Vec<Dumped> {
    items.sort_by_key(|item| match item {
        Dumped::Message(it) if matches!(it.state, DumpedState::Cancelled { .. }) => {
            Some((0, it.message.id.clone()))
        }
        Dumped::FirstAnswer(first) => Some((1, first.id.clone())),
        _ => None,
    });
    items
}

fn items(now: Millis) -> Vec<Dumped> {
    let mut groups = GROUPS;
    groups.sort_unstable();
    let mut items = Vec::from_iter(groups.map(|name| {
        let settings = GroupSettings { ordered: name == "ordered", ..GroupSettings::default() };
        let (name, paused) = (name.to_owned(), fastrand::bool());
        Dumped::Group(Box::new(DumpedGroup { name, settings, paused, starts_at: None }))
    }));
    items.push(Dumped::DeletedGroup("gone".into()));
    items.push(Dumped::Checkpoint("c".into(), Checkpoint { revision: 1, state: "read".into() }));

    let cursors = groups.map(|name| (name, fastrand::i64(0..MESSAGES)));
    for number in 0..MESSAGES {
        let joined_at = now - 1000 + number / 3;
        let mut dumped = message(number, DumpedState::Due { joined_at }, joined_at);
        for (name, cursor) in cursors {
            if let Some(progress) = progress(number < cursor, now) {
                let nacked = Event::new(EventKind::Nacked, now - 1, Some("worker"));
                dumped.events.push(Event { group: Some(name.into()), attempt: Some(1), ..nacked });
                dumped.progress.push((name.into(), progress));
            }
        }
        items.push(Dumped::Message(dumped));
    }
    for number in MESSAGES..2 * MESSAGES {
        let mut dumped = message(number, DumpedState::Scheduled, now + YEAR_MS + number / 3);
        if fastrand::u8(..4) == 0 {
            (dumped.state, dumped.message.content.body) =
                (DumpedState::Cancelled { at: now }, Body::default());
            dumped.events.push(Event::new(EventKind::Cancelled, now, Some("shop")));
        }
        items.push(Dumped::Message(dumped));
    }
    items.extend((0..5).map(|number| {
        let (key, dedup_id, id) = (Some("K".into()), number.to_string(), format!("m-{number}"));
        Dumped::FirstAnswer(FirstAnswer {
            key,
            tag: None,
            dedup_id,
            created_at: now,
            id,
            due_at: now,
        })
    }));
    items
}

fn message(number: i64, state: DumpedState, due_at: Millis) -> Box<DumpedMessage> {
    let content = Content {
        key: Some(format!("key-{number}")),
        tenant: fastrand::bool().then(|| format!("tenant-{}", fastrand::u8(..3))),
        priority: fastrand::u8(..2),
        body: Body::text("-".repeat([0, 40, 700][fastrand::usize(..3)])),
        ..Content::default()
    };
    let (id, created_at) = (format!("m-{number}"), due_at - YEAR_MS);
    Box::new(DumpedMessage {
        message: Message { id, content, created_at, due_at, expires_after_ms: None },
        state,
        chain_began_at: created_at - fastrand::i64(0..2),
        events: vec![Event::new(EventKind::Rescheduled, created_at, None)],
        progress: Vec::new(),
    })
}

fn progress(is_behind_cursor: bool, now: Millis) -> Option<Progress> {
    let error = [None, Some("no".into()), Some("x".repeat(1100))][fastrand::usize(..3)].clone();
    Some(match fastrand::u8(..6) {
        0 => Progress::Dead { reason: DeadReason::Rejected, died_at: now, attempt: 2, error },
        _ if !is_behind_cursor => return None,
        1 => Progress::Done([None, Some(Outcome::Filtered)][fastrand::usize(..2)]),
        2 => Progress::Open {
            repeat_at: Some(now + YEAR_MS),
            next_attempt: 2,
            error,
            can_expire: true,
        },
        3 => Progress::Open { repeat_at: None, next_attempt: 1, error, can_expire: false },
        _ => Progress::Open { repeat_at: None, next_attempt: 1, error: None, can_expire: true },
    })
}
