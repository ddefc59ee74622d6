//! Cron expressions, and the encoding in which a store keeps a schedule.

use laterq_core::{ClockMove, Content, DAY_MS, ErrorKind, Result, Store, StoredSchedule};
use laterq_engine::schedules::{Definition, Dialect, Missed, Rule, Schedule, from_activemq};
use laterq_engine::{Caller, Condition, Engine, Settings};
use laterq_fuzz::fuzz;
use laterq_fuzz::sample::START;

use crate::{model_engine, model_store, runtime};

const EXPRESSIONS: [&str; 9] = [
    "*/15 2 * * MON-FRI",
    "0/10 30 1,2 L * ?",
    "0 0 15W 1-12/3 *",
    "0 0 29 FEB +5",
    "0 0 * * 5L,1#2",
    "@weekly",
    "0 0 9 L-2W * ? 2027-2060/2",
    "0 0 22-2/2 ? * FRI-MON",
    "0 9 1,15 */3 *",
];
const DIALECTS: [Option<Dialect>; 4] =
    [None, Some(Dialect::Unix), Some(Dialect::Spring), Some(Dialect::Quartz)];

#[test]
fn cron_expressions() {
    let runtime = runtime();
    let engine = model_engine(&runtime, Settings::default());
    let topic = engine.own_topic("t").unwrap();
    fuzz(5_000, |mutator| {
        let sample = mutator.pick(&EXPRESSIONS);
        let expression = mutator.text(sample);
        let zone = mutator.pick(&["UTC", "America/New_York", "Australia/Lord_Howe"]);
        let dialect = *mutator.pick(&DIALECTS);
        let rule = cron(&expression, zone, dialect);
        _ = from_activemq(&expression);
        match runtime.block_on(put(&engine, definition(rule, Missed::Once))) {
            Ok(schedule) => {
                let ascends = schedule.upcoming.is_sorted_by(|earlier, later| earlier < later);
                let has_years = expression.split_whitespace().count() == 7;
                assert!(ascends && (has_years || schedule.upcoming.len() == 5), "{expression:?}");
                assert!(schedule.upcoming[0] > START, "{expression:?}");
                runtime.block_on(topic.delete(&Condition::Always)).unwrap();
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
            let cron = cron("0 9 * * *", "UTC", None);
            let rule = mutator.pick(&[cron, Rule::Every { interval_ms: DAY_MS }]).clone();
            let missed = *mutator.pick(&[Missed::Once, Missed::All, Missed::Skip]);
            let definition =
                Definition { start_at: Some(START), count: Some(9), ..definition(rule, missed) };
            let store = model_store();
            let engine = Engine::start(store.clone(), Settings::default()).unwrap();
            let topic = engine.own_topic("t").unwrap();
            // A move of the clock fires what is due.
            let move_clock = |time| engine.move_clock(Caller::UNLIMITED, ClockMove::Set(time));
            put(&engine, definition.clone()).await.unwrap();
            move_clock(START).await.unwrap();

            let stored = store.schedule("t", "s").await.unwrap();
            let state = match mutator.below(8) {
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
                _ = topic.schedule("s").await;
                move_clock(time).await.unwrap();
            }
            _ = put(&engine, definition).await;
            topic.delete_schedule("s", &Condition::Always).await.unwrap();
            engine.close().await.unwrap();
        });
    });
}

async fn put(engine: &Engine, definition: Definition) -> Result<Schedule> {
    engine.own_topic("t")?.edit_schedule("s", &Condition::Always, |_| Ok(definition.clone())).await
}

fn cron(expression: &str, zone: &str, dialect: Option<Dialect>) -> Rule {
    Rule::Cron { expression: expression.into(), time_zone: zone.into(), dialect }
}

fn definition(rule: Rule, missed: Missed) -> Definition {
    Definition { missed, ..Definition::new(rule, Content::default()) }
}
