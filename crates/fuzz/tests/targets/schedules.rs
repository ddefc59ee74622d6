//! Cron expressions, and the encoding in which a store keeps a schedule.

use laterq_core::{ClockMove, Content, DAY_MS, ErrorKind, Store, StoredSchedule};
use laterq_fuzz::fuzz;
use laterq_fuzz::sample::START;
use laterq_schedules::{Definition, Missed, Rule, Schedules};

use crate::{model_store, runtime};

const EXPRESSIONS: [&str; 6] = [
    "*/15 2 * * MON-FRI",
    "0/10 30 1,2 L * ?",
    "0 0 15W 1-12/3 *",
    "0 0 29 FEB +5",
    "0 0 * * 5L,1#2",
    "@weekly",
];

#[test]
fn cron_expressions() {
    let runtime = runtime();
    fuzz(5_000, |mutator| {
        let sample = mutator.pick(&EXPRESSIONS);
        let expression = mutator.text(sample);
        let zone = mutator.pick(&["UTC", "America/New_York", "Australia/Lord_Howe"]);
        let rule = Rule::Cron { expression: expression.clone(), time_zone: zone.to_string() };
        let schedules = Schedules::new(model_store());
        match runtime.block_on(schedules.put("t", "s", definition(rule, Missed::Once))) {
            Ok(schedule) => {
                let ascends = schedule.upcoming.is_sorted_by(|earlier, later| earlier < later);
                assert!(ascends && schedule.upcoming.len() == 5, "{expression:?}");
                assert!(schedule.upcoming[0] > START, "{expression:?}");
            }
            Err(error) => assert_eq!(error.kind, ErrorKind::InvalidRequest, "{expression:?}"),
        }
    });
}

#[test]
fn stored_schedules() {
    let runtime = runtime();
    fuzz(3_000, |mutator| {
        runtime.block_on(async {
            let cron = Rule::Cron { expression: "0 9 * * *".into(), time_zone: "UTC".into() };
            let rule = mutator.pick(&[cron, Rule::Every { interval_ms: DAY_MS }]).clone();
            let missed = *mutator.pick(&[Missed::Once, Missed::All, Missed::Skip]);
            let definition =
                Definition { start_at: Some(START), count: Some(9), ..definition(rule, missed) };
            let store = model_store();
            let schedules = Schedules::new(store.clone());
            schedules.put("t", "s", definition.clone()).await.unwrap();
            schedules.fire_due().await.unwrap();

            let stored = store.schedule("t", "s").await.unwrap();
            let state = match mutator.rng.u8(..8) {
                0 => mutator.bytes(&stored.state),
                _ => {
                    let head = mutator.json(str::from_utf8(&stored.state[1..]).unwrap());
                    [&stored.state[..1], head.as_bytes(), b"\n"].concat()
                }
            };
            let damaged = StoredSchedule { state: state.into(), ..stored };
            assert!(store.save_schedule(damaged, Vec::new()).await.unwrap());

            for time in [START + 3 * DAY_MS, START - DAY_MS] {
                store.move_clock(ClockMove::Set(time)).await.unwrap();
                _ = schedules.get("t", "s").await;
                schedules.fire_due().await.unwrap();
            }
            _ = schedules.put("t", "s", definition).await;
            schedules.delete("t", "s").await.unwrap();
        });
    });
}

fn definition(rule: Rule, missed: Missed) -> Definition {
    Definition {
        rule,
        message: Content::default(),
        start_at: None,
        end_at: None,
        count: None,
        missed,
    }
}
