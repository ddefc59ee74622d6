//! Request bodies, from their JSON through the engine's validation into the reference store.

use laterq_core::{ErrorKind, Result};
use laterq_engine::{Caller, Engine, Settings, validate};
use laterq_fuzz::fuzz;
use serde::de::DeserializeOwned;

use crate::{model_engine, runtime};

/// By method and path under the topic. Together they use every field.
pub const BODIES: &[(&str, &str, &str)] = &[
    ("POST", "/messages", r#"{"body":{"n":1},"key":"k","tag":"a","headers":{"h":"v"}}"#),
    ("POST", "/messages", r#"{"body_base64":"AP8=","delay":"1h","spread":"5m","dedup_id":"d"}"#),
    ("POST", "/messages", r#"{"delay_ms":5,"expires_after":"1s","key":"k","if_exists":"keep"}"#),
    ("POST", "/messages", r#"{"due_at":"2027-03-14 02:30","time_zone":"America/New_York"}"#),
    ("POST", "/messages", r#"[{"delay_level":3},{"due_at_ms":1800000000000,"body":"x"}]"#),
    ("POST", "/cancel", r#"{"keys":["k"],"tag":"a","force":true}"#),
    ("POST", "/reschedule", r#"{"ids":["06haqprns800000000002"],"delay":"2 hours"}"#),
    ("POST", "/reschedule", r#"{"keys":["k"],"due_at_ms":1800000000000}"#),
    ("PUT", "", r#"{"retention":"24h","dedup_window":"1h"}"#),
    ("PUT", "/groups/g", r#"{"start":"2027-01-01T00:00:00Z","tags":["a"],"lease":"1m"}"#),
    ("PUT", "/groups/g", r#"{"max_attempts":2,"backoff":["1s"],"jitter":0.5,"ordered":true}"#),
    ("PUT", "/groups/g", r#"{"rate":2.5}"#),
    (
        "PUT",
        "/groups/w",
        r#"{"webhook":{"url":"http://a.invalid","timeout":"1s","concurrency":2}}"#,
    ),
    ("PUT", "/schedules/s", r#"{"cron":"0 9 * * *","time_zone":"UTC","message":{"body":1}}"#),
    ("PUT", "/schedules/s", r#"{"every":"1h","count":3,"start_at":"2027-01-01T00:00:00Z"}"#),
    ("PUT", "/schedules/s", r#"{"every":"7d","missed":"skip","end_at":"2030-01-01T00:00:00Z"}"#),
    ("POST", "/groups/g/receive", r#"{"max":10,"wait":"0s","lease":"1m"}"#),
    ("POST", "/groups/g/nack", r#"{"receipts":["RECEIPT"],"error":"e","delay":"1s"}"#),
    ("POST", "/groups/g/nack", r#"{"receipts":["RECEIPT"],"dead":true}"#),
    ("POST", "/groups/g/snooze", r#"{"receipts":["RECEIPT"],"delay":"1s"}"#),
    ("POST", "/groups/g/extend", r#"{"receipts":["RECEIPT"],"lease":"1h"}"#),
    ("POST", "/groups/g/redrive", r#"{"all":true,"reason":"expired","spread":"1m","key":"k"}"#),
    ("POST", "/groups/g/discard", r#"{"ids":["06haqprns800000000002"]}"#),
];

#[test]
fn a_request_is_served_or_refused_as_the_senders_fault() {
    let runtime = runtime();
    let engine = model_engine(&runtime, Settings::default());
    fuzz(20_000, |mutator| {
        let (_, path, sample) = mutator.pick(BODIES);
        let body = mutator.json(sample);
        runtime.block_on(async {
            engine.put_group("t", "g", Default::default()).await.unwrap();
            if let Some(Err(error)) = submit(&engine, path, &body).await {
                let is_senders =
                    matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::TooLarge);
                assert!(
                    is_senders && !error.detail.contains(char::is_control),
                    "{body}: {error:?}"
                );
            }
            engine.delete_topic("t").await.unwrap();
        });
    });
}

/// `None` if the JSON does not have the request's shape.
async fn submit(engine: &Engine, path: &str, body: &str) -> Option<Result<()>> {
    let limits = engine.limits();
    Some(match path.rsplit('/').next()? {
        "messages" => {
            let messages = parse(body).or_else(|| Some(vec![parse(body)?]))?;
            engine.publish("t", messages).await.map(drop)
        }
        "cancel" => engine.cancel(Caller::UNLIMITED, "t", parse(body)?).await.map(drop),
        "reschedule" => engine.reschedule("t", parse(body)?).await.map(drop),
        "" => engine.put_topic("t", parse(body)?).await.map(drop),
        "g" | "w" => engine.put_group("t", "g", parse(body)?).await.map(drop),
        "s" => engine.put_schedule("t", "s", parse(body)?).await.map(drop),
        "receive" => validate::receive(parse(body)?, limits).map(drop),
        "nack" => validate::nack(parse(body)?, limits).map(drop),
        "snooze" => validate::snooze(parse(body)?, limits).map(drop),
        "extend" => validate::extend(parse(body)?).map(drop),
        "redrive" => engine.redrive("t", "g", parse(body)?).await.map(drop),
        "discard" => engine.discard("t", "g", parse(body)?).await.map(drop),
        other => panic!("no call is known for {other}"),
    })
}

fn parse<T: DeserializeOwned>(body: &str) -> Option<T> {
    serde_json::from_str(body).ok()
}
