//! Recurring schedules on a real server.

mod support;

use futures_util::future::join_all;
use laterq_core::{ClockMove, DAY_MS, GroupSettings, HOUR_MS, MINUTE_MS, Start, Store};
use laterq_embedded::{EmbeddedStore, Options};
use reqwest::Method;
use serde_json::{Value, json};
use support::{Broker, Reply, each, millis};

const SCHEDULE: &str = "/v1/topics/t/schedules/s";

#[tokio::test]
async fn a_tick_publishes_the_message_at_its_time_until_the_count_is_reached() {
    let broker = Broker::start().await;
    let message = json!({"body": {"n": 1}, "key": "k", "tag": "g", "headers": {"h": "v"}});
    let created = put(&broker, json!({"every": "1h", "count": 2, "message": message})).await;
    assert_eq!(upcoming(&created).len(), 2);

    broker.advance("30m").await;
    assert_eq!(ticks(&broker).await, [0; 0]);
    for tick in created["upcoming"].as_array().unwrap() {
        set_clock(&broker, tick.as_str().unwrap()).await;
        let [received] = &broker.drain("t", "g").await[..] else { panic!("not one message") };
        assert_eq!(&received["due_at"], tick);
        for (field, value) in message.as_object().unwrap() {
            assert_eq!(&received[field], value);
        }
        let receipts = json!({"receipts": [received["receipt"]]});
        broker.post("/v1/topics/t/groups/g/ack", receipts).await.ok();
    }
    broker.advance("5h").await;
    assert_eq!(ticks(&broker).await, upcoming(&created));
    let ended = broker.get(SCHEDULE).await.ok();
    assert_eq!((&ended["fired"], &ended["upcoming"]), (&json!(2), &json!([])));
}

#[tokio::test]
async fn with_overlap_skip_no_tick_comes_until_the_last_is_finished() {
    let mut broker = Broker::start().await;
    broker.put(SCHEDULE, json!({"every": "1h", "overlap": "no"})).await.refused(400, "allow, skip");
    let message = json!({"body": 1, "order_key": "o", "tenant": "a", "priority": 3});
    let created = put(&broker, json!({"every": "1h", "message": message})).await;
    assert_eq!(created["overlap"], "allow");
    broker.put("/v1/topics/t/groups/g", json!({"lease": "12h"})).await.ok();
    broker.advance("1h").await;
    let patched = broker.patch(SCHEDULE, json!({"overlap": "skip"})).await.ok();
    assert_eq!((&patched["overlap"], &patched["message"]), (&json!("skip"), &message));
    broker.restart().await;

    broker.advance("1h").await;
    let [first] = &broker.drain("t", "g").await[..] else { panic!("not one message") };
    assert!(message.as_object().unwrap().iter().all(|(field, value)| first[field] == *value));
    broker.advance("1h").await;
    broker.post("/v1/topics/t/groups/g/ack", json!({"receipts": [first["receipt"]]})).await.ok();
    broker.advance("1h").await;
    assert_eq!(ticks(&broker).await, [upcoming(&created)[0], upcoming(&created)[3]]);
    let traced =
        broker.get(&format!("/v1/topics/t/messages/{}", first["id"].as_str().unwrap())).await;
    assert_eq!(traced.ok()["history"][0]["by"], "schedule:s");
}

#[tokio::test]
async fn a_fixed_time_in_the_spring_gap_runs_once_at_its_end() {
    let broker = Broker::start().await;
    set_clock(&broker, "2027-03-13T12:00:00Z").await;
    let zone = "America/New_York";
    put(&broker, json!({"cron": "30 2 * * *", "time_zone": zone, "missed": "all"})).await;
    set_clock(&broker, "2027-03-15T00:00:00Z").await;
    assert_eq!(each(&broker.drain("t", "g").await, "due_at"), json!(["2027-03-14T07:00:00.000Z"]));
}

#[tokio::test]
async fn an_hourly_job_runs_in_both_passes_of_the_autumn_overlap() {
    let broker = Broker::start().await;
    set_clock(&broker, "2027-11-07T07:30:00Z").await;
    let zone = "America/Los_Angeles";
    put(&broker, json!({"cron": "0 * * * *", "time_zone": zone, "missed": "all"})).await;
    set_clock(&broker, "2027-11-07T09:30:00Z").await;
    let expected = json!(["2027-11-07T08:00:00.000Z", "2027-11-07T09:00:00.000Z"]);
    assert_eq!(each(&broker.drain("t", "g").await, "due_at"), expected);
}

#[tokio::test]
async fn a_bad_definition_is_refused_and_creates_nothing() {
    let broker = Broker::start().await;
    let (early, late) = ("2030-01-01T00:00:00Z", "2031-01-01T00:00:00Z");
    for (definition, cause) in [
        (json!({"cron": "0 0 31 4 *"}), "never fires"),
        (json!({"cron": "* * *"}), "has 3 fields"),
        (json!({"every": "1m", "start_at": "9999-01-01T00:00:00Z"}), "start_at"),
        (json!({"cron": "* * * * *", "time_zone": "Berlin"}), "time_zone"),
        (json!({"cron": "* * * * *", "every": "1m"}), "every"),
        (json!({"message": {"body": 1}}), "cron"),
        (json!({"every": "1ms"}), "10ms"),
        (json!({"every": "1m", "cron_dialect": "unix"}), "cron_dialect: applies to `cron`"),
        (json!({"cron": "* * * * *", "cron_dialect": "aws"}), "unix, spring, quartz"),
        (json!({"cron": "* * * * *", "cron_dialect": "quartz"}), "has 5 fields"),
        (json!({"cron": "0 0 9 1-7 * MON"}), "`cron_dialect`"),
        (json!({"cron": "0 0 9 1 1 ? 2020"}), "never fires"),
        (json!({"every": "1m", "count": 0}), "count"),
        (json!({"every": "1m", "missed": "some"}), "missed"),
        (json!({"every": "1m", "start_at": late, "end_at": early}), "end_at"),
    ] {
        broker.put(SCHEDULE, definition).await.refused(400, cause);
    }
    broker.get("/v1/topics/t").await.refused(404, "`t`");
    assert_eq!(upcoming(&put(&broker, json!({"cron": "0 0 29 2 *"})).await).len(), 5);
}

#[tokio::test]
async fn a_dialect_stays_through_a_put_of_the_reply_a_patch_and_a_restart() {
    let mut broker = Broker::start().await;
    set_clock(&broker, "2027-01-01T00:00:00Z").await;
    let zone = "America/Vancouver";
    let last_friday = json!({"cron": "0 0 9 ? * 6L", "cron_dialect": "quartz", "time_zone": zone});
    let created = put(&broker, last_friday).await;
    assert_eq!(created["cron_dialect"], "quartz");
    assert_eq!(created["upcoming"][0], "2027-01-29T16:00:00.000Z");

    assert_eq!(put(&broker, created.clone()).await, created);
    let patch = broker.request(Method::PATCH, SCHEDULE).body(r#"{"missed": "all"}"#);
    assert_eq!(Reply::to(patch).await.ok()["upcoming"], created["upcoming"]);
    broker.restart().await;
    set_clock(&broker, "2027-03-01T00:00:00Z").await;
    assert_eq!(ticks(&broker).await, upcoming(&created)[..2]);
}

#[tokio::test]
async fn a_time_that_was_never_set_is_refused_wherever_it_would_act() {
    let mut broker = Broker::start().await;
    let group = "/v1/topics/t/groups/g";
    broker.put(group, "").await.ok();
    for unset in ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "1970-01-21T19:39:21Z"] {
        let refusals = [
            broker.post("/v1/topics/t/messages", json!({"due_at": unset})).await,
            broker.post("/v1/topics/t/reschedule", json!({"keys": ["k"], "due_at": unset})).await,
            broker.put(SCHEDULE, json!({"every": "1h", "start_at": unset})).await,
            broker.put(SCHEDULE, json!({"every": "1h", "end_at": unset})).await,
            broker.put("/v1/topics/t/groups/new", json!({"start": unset})).await,
            broker.post(&format!("{group}/seek"), json!({"to": unset})).await,
        ];
        refusals.iter().for_each(|reply| reply.refused(400, "before March 1973"));
    }

    let stored = GroupSettings { start: Start::At(0), ..GroupSettings::default() };
    broker.plant(async |store| store.put_group("t", "old", stored).await).await;
    let old = "/v1/topics/t/groups/old";
    broker.put(old, broker.get(old).await.ok()).await.ok();
}

#[tokio::test]
async fn repeated_puts_while_it_fires_give_one_message_per_tick() {
    let broker = Broker::start().await;
    let definition = json!({"every": "20ms", "count": 50, "missed": "all"});
    put(&broker, definition.clone()).await;
    let mut due_times = Vec::new();
    let mut puts = 0;
    while due_times.len() < 50 || puts < 100 {
        join_all([(); 4].map(|()| put(&broker, definition.clone()))).await;
        puts += 4;
        if due_times.len() < 50 {
            let received = broker.receive("t", "g", json!({"max": 50, "lease": "1h"})).await;
            assert!(!received.is_empty(), "the schedule stalled");
            due_times.extend(received.iter().map(|message| millis(&message["due_at"])));
        }
    }
    assert_eq!(due_times, series(due_times[0], 20, 50));
    assert_eq!(ticks(&broker).await, due_times);
}

#[tokio::test]
async fn a_get_can_be_edited_and_put_back_without_losing_the_phase() {
    let broker = Broker::start().await;
    let created = put(&broker, json!({"every": "1h", "message": {"body": "old"}})).await;
    broker.advance("1h 30m").await;
    let mut edited = broker.get(SCHEDULE).await.ok();
    edited["message"]["body"] = json!("new");
    assert_eq!(put(&broker, edited.clone()).await, edited);

    broker.advance("1h").await;
    assert_eq!(ticks(&broker).await, upcoming(&created)[..2]);
    assert_eq!(each(&broker.drain("t", "g").await, "body"), json!(["old", "new"]));
}

#[tokio::test]
async fn restarts_neither_repeat_nor_lose_a_tick() {
    let mut broker = Broker::start().await;
    let definition = json!({"every": "1h"});
    let created = put(&broker, definition.clone()).await;
    for _ in 0..3 {
        broker.advance("1h").await;
        broker.restart().await;
        put(&broker, definition.clone()).await;
    }
    assert_eq!(ticks(&broker).await, upcoming(&created)[..3]);
}

#[tokio::test]
async fn ticks_missed_in_downtime_follow_the_policy() {
    for (missed, hours) in [("once", &[3, 4][..]), ("all", &[1, 2, 3, 4]), ("skip", &[4])] {
        let mut broker = Broker::start().await;
        let created = put(&broker, json!({"every": "1h", "missed": missed})).await;
        stay_down(&mut broker, 3 * HOUR_MS + 30 * MINUTE_MS).await;
        if missed == "skip" {
            // Nothing shows that the start-up has passed over them, so a move makes sure of it.
            broker.advance("1ms").await;
        } else {
            assert_eq!(broker.receive("t", "g", json!({})).await.len(), 1);
        }
        set_clock(&broker, created["upcoming"][3].as_str().unwrap()).await;
        let expected: Vec<_> = hours.iter().map(|hour| upcoming(&created)[hour - 1]).collect();
        assert_eq!(ticks(&broker).await, expected, "{missed}");
    }
}

#[tokio::test]
async fn a_clock_that_jumps_30_days_and_is_put_back_causes_no_flood_and_no_standstill() {
    let broker = Broker::start().await;
    set_clock(&broker, "2027-01-01T00:10:00Z").await;
    let created = put(&broker, json!({"cron": "0 * * * *"})).await;
    broker.advance("30d").await;
    let during_the_jump = upcoming(&created)[0] - HOUR_MS + 30 * DAY_MS;
    assert_eq!(ticks(&broker).await, [during_the_jump]);

    set_clock(&broker, "2027-01-01T00:20:00Z").await;
    assert_eq!(broker.get(SCHEDULE).await.ok()["upcoming"], created["upcoming"]);
    broker.advance("1h").await;
    broker.advance("1h").await;
    let received = broker.receive("t", "late", json!({"max": 9})).await;
    let due_times: Vec<_> = received.iter().map(|message| millis(&message["due_at"])).collect();
    assert_eq!(due_times, [during_the_jump, upcoming(&created)[0], upcoming(&created)[1]]);
}

#[tokio::test]
async fn a_small_step_back_does_not_fire_a_tick_twice() {
    let broker = Broker::start().await;
    set_clock(&broker, "2027-01-01T08:00:00Z").await;
    let created = put(&broker, json!({"cron": "0 9 * * *"})).await;
    for time in ["2027-01-01T09:00:00Z", "2027-01-01T08:50:00Z", "2027-01-01T09:00:01Z"] {
        set_clock(&broker, time).await;
    }
    assert_eq!(ticks(&broker).await, upcoming(&created)[..1]);
}

#[tokio::test]
async fn many_schedules_fire_together_and_are_listed_and_deleted() {
    let broker = Broker::start().await;
    let names: Vec<_> = (0..30).map(|number| format!("s{number:02}")).collect();
    let paths: Vec<_> = names.iter().map(|name| format!("/v1/topics/t/schedules/{name}")).collect();
    for reply in join_all(paths.iter().map(|path| broker.put(path, json!({"every": "1h"})))).await {
        reply.ok();
    }
    let first = broker.get("/v1/topics/t/schedules?limit=20").await.ok();
    let cursor = first["next"].as_str().unwrap();
    let second = broker.get(&format!("/v1/topics/t/schedules?cursor={cursor}")).await.ok();
    assert_eq!(each(first["schedules"].as_array().unwrap(), "name"), json!(names[..20]));
    assert_eq!(each(second["schedules"].as_array().unwrap(), "name"), json!(names[20..]));

    broker.delete(&paths[0]).await.ok();
    broker.get(&paths[0]).await.refused(404, "s00");
    broker.advance("1h").await;
    assert_eq!(ticks(&broker).await.len(), 29);

    broker.delete("/v1/topics/t").await.ok();
    broker.advance("1h").await;
    broker.get("/v1/topics/t").await.refused(404, "`t`");
}

async fn put(broker: &Broker, definition: Value) -> Value {
    broker.put(SCHEDULE, definition).await.ok()
}

async fn set_clock(broker: &Broker, time: &str) {
    broker.post("/v1/clock", json!({"set": time})).await.ok();
}

/// Restarts the server, with the clock moved on while no schedule could fire.
async fn stay_down(broker: &mut Broker, by_ms: i64) {
    broker.stop().await;
    let mut options = Options::new(&broker.config.data);
    options.test_clock = true;
    let store = EmbeddedStore::open(options).unwrap();
    store.move_clock(ClockMove::Advance { by_ms }).await.unwrap();
    store.close().await.unwrap();
    drop(store);
    broker.restart().await;
}

/// The due times of all messages in the topic.
async fn ticks(broker: &Broker) -> Vec<i64> {
    let messages = broker.get("/v1/topics/t/messages?limit=1000").await.messages();
    messages.iter().map(|message| millis(&message["due_at"])).collect()
}

fn upcoming(schedule: &Value) -> Vec<i64> {
    schedule["upcoming"].as_array().unwrap().iter().map(millis).collect()
}

fn series(first: i64, step: i64, count: i64) -> Vec<i64> {
    (0..count).map(|index| first + index * step).collect()
}
