//! Request bodies, from their JSON through the engine's validation into the reference store.

use laterq_core::{ErrorKind, Store};
use laterq_engine::{Caller, Engine, Settings};
use laterq_fuzz::fuzz;
use laterq_routes::{Call, Router};

use crate::{model_store, runtime};

/// By method and path under the topic. Together they use every field.
pub const BODIES: &[(&str, &str, &str)] = &[
    ("POST", "/messages", r#"{"body":{"n":1},"key":"k","tag":"a","headers":{"h":"v"}}"#),
    ("POST", "/messages", r#"{"body_base64":"AP8=","delay":"1h","spread":"5m","dedup_id":"d"}"#),
    ("POST", "/messages", r#"{"delay_ms":5,"expires_after":"1s","key":"k","if_exists":"keep"}"#),
    ("POST", "/messages", r#"{"due_at":"2027-03-14 02:30","time_zone":"America/New_York"}"#),
    ("POST", "/messages", r#"[{"delay_level":3},{"due_at_ms":1800000000000,"body":"x"}]"#),
    ("POST", "/messages", r#"{"tenant":"acme","priority":9,"order_key":"o","body":"x"}"#),
    ("POST", "/messages", r#"{"key":"k","if_exists":"replace","delay":"1m","max_wait":"1h"}"#),
    ("POST", "/cancel", r#"{"where":{"key_prefix":"k","tenant":"acme","tag":"a"},"dry_run":true}"#),
    (
        "POST",
        "/cancel",
        r#"{"where":{"from":"2020-01-01T00:00:00Z","until":"2099-01-01T00:00:00Z"}}"#,
    ),
    ("POST", "/reschedule", r#"{"where":{"key_prefix":"k"},"shift":"-30m"}"#),
    ("POST", "/reschedule", r#"{"keys":["k"],"shift":"1h"}"#),
    ("POST", "/cancel", r#"{"keys":["k"],"tag":"a","force":true}"#),
    ("POST", "/reschedule", r#"{"ids":["06haqprns800000000002"],"delay":"2 hours"}"#),
    ("POST", "/reschedule", r#"{"keys":["k"],"due_at_ms":1800000000000}"#),
    ("PUT", "", r#"{"retention":"24h","dedup_window":"1h"}"#),
    ("PUT", "/groups/g", r#"{"start":"2027-01-01T00:00:00Z","tags":["a"],"lease":"1m"}"#),
    ("PUT", "/groups/g", r#"{"max_attempts":2,"backoff":["1s"],"jitter":0.5,"ordered":true}"#),
    ("PUT", "/groups/g", r#"{"rate":2.5}"#),
    ("PUT", "/groups/g", r#"{"tenant_concurrency":2,"tenant_rate":0.5,"timeout":"5m"}"#),
    ("PUT", "/groups/w", r#"{"webhook":{"url":"http://a.invalid","headers":{"x-api-key":"k"}}}"#),
    ("PUT", "/schedules/s", r#"{"every":"1m","overlap":"skip","message":{"tenant":"acme"}}"#),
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
    ("POST", "/groups/g/redrive", r#"{"all":true,"tenant":"acme","error":"e"}"#),
    ("POST", "/groups/g/discard", r#"{"all":true,"died_by":"2030-01-01T00:00:00Z"}"#),
    ("POST", "/groups/g/discard", r#"{"ids":["06haqprns800000000002"]}"#),
];

#[test]
fn a_request_is_served_or_refused_as_the_senders_fault() {
    let runtime = runtime();
    let (store, router) = (model_store(), Router::with(&[]));
    let engine = runtime.block_on(async { Engine::start(store.clone(), Settings::default()) });
    let engine = engine.unwrap();
    // So that no poll waits.
    engine.stop();
    fuzz(20_000, |mutator| {
        let (method, path, sample) = mutator.pick(BODIES);
        let (path, body) = (format!("/v1/topics/t{path}"), mutator.json(sample));
        let mut call = Call::new(&engine, &path, "").with_body(body.as_bytes());
        call.caller = Caller::UNLIMITED;
        runtime.block_on(async {
            store.put_group("t", "g", Default::default()).await.unwrap();
            if let Err(error) = (router.find(method, &call).unwrap().handle)(&call).await {
                let is_senders =
                    matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::TooLarge);
                assert!(
                    is_senders && !error.detail.contains(char::is_control),
                    "{body}: {error:?}"
                );
            }
            store.delete_topic("t").await.unwrap();
        });
    });
}
