//! The audit lines in the log of a daemon.

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::daemon::Daemon;
use crate::support::{Reply, client, silent_url};
use crate::{MESSAGES, TOPIC};

const CONFIG: &str = "webhook_hosts = ['127.0.0.1']
[[tokens]]
token = 's3cret'
name = 'ops-anna'
roles = ['admin']
topics = ['*']";

#[tokio::test]
async fn each_administrative_call_writes_one_line_and_no_other_call_does() {
    Daemon::serve_if_asked().await;
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("config"), CONFIG).unwrap();
    let flags = "serve --config config --listen 127.0.0.1:0 --test-clock --log-format json";
    let daemon = Daemon::start(&mut Daemon::command("audit::", folder.path(), flags)).await;
    let call = async |method: &str, path: &str, body: Value| {
        let request =
            client().request(method.parse::<Method>().unwrap(), format!("{}{path}", daemon.url));
        Reply::to(request.bearer_auth("s3cret").body(body.to_string())).await
    };
    let tenant = "a\nINFO audit \"";
    let (timer, of_tenant) =
        (json!({"key": "timer", "tenant": tenant, "delay": "1h"}), json!({"tenant": tenant}));
    call("POST", MESSAGES, json!([timer, timer, {"key": "k"}])).await.ok();

    let (none, mut expected) = (json!({}), Vec::new());
    let webhook = json!({"tags": ["none"], "webhook": {"url": silent_url()}});
    for (method, path, body, line) in [
        ("PUT", "", &none, Some(("edit_topic", 1))),
        ("GET", "", &none, None),
        ("POST", "/cancel", &json!({"keys": ["k"]}), None),
        ("POST", "/cancel", &json!({"keys": ["k"], "force": true}), Some(("force_cancel", 1))),
        ("POST", "/reschedule", &json!({"where": of_tenant, "shift": "1h"}), Some(("shift", 2))),
        ("POST", "/reschedule", &json!({"keys": ["timer"], "shift": "1h"}), Some(("shift", 2))),
        ("POST", "/reschedule", &json!({"ids": ["none"], "shift": "1h"}), Some(("shift", 0))),
        ("POST", "/reschedule", &json!({"keys": ["timer"], "delay": "1h"}), None),
        ("POST", "/cancel", &json!({"where": of_tenant, "dry_run": true}), None),
        ("POST", "/cancel", &json!({"where": of_tenant}), Some(("cancel", 2))),
        ("PUT", "/groups/g", &webhook, Some(("edit_group", 1))),
        ("POST", "/groups/g/rotate-secret", &none, Some(("rotate_secret", 1))),
        ("POST", "/groups/g/pause", &none, Some(("pause", 1))),
        ("POST", "/groups/g/seek", &json!({"to": "now"}), Some(("seek", 1))),
        ("POST", "/groups/g/resume", &none, Some(("resume", 1))),
        ("POST", "/groups/g/redrive", &json!({"all": true}), Some(("redrive", 0))),
        ("POST", "/groups/g/discard", &json!({"ids": ["x"]}), Some(("discard", 0))),
        ("DELETE", "/groups/g", &none, Some(("delete_group", 1))),
        ("PUT", "/schedules/s", &json!({"every": "1d"}), Some(("edit_schedule", 1))),
        ("DELETE", "/schedules/s", &none, Some(("delete_schedule", 1))),
        ("DELETE", "", &none, Some(("delete_topic", 1))),
    ] {
        call(method, &format!("{TOPIC}{path}"), body.clone()).await.ok();
        let named = |kind| path.strip_prefix(kind).map(|rest: &str| &rest[..1]);
        let on = json!(["t", named("/groups/"), named("/schedules/")]);
        expected.extend(line.map(|(action, count)| json!([action, on, count, null])));
    }
    call("DELETE", TOPIC, json!({})).await.refused(404, "topic `t`");
    expected.push(json!(["delete_topic", ["t", null, null], null, "NotFound"]));
    call("POST", "/v1/clock", json!({"advance": "1s"})).await.ok();
    assert_eq!(call("GET", "/v1/backup", json!({})).await.status, 200);
    expected.extend(["move_clock", "backup"].map(|it| json!([it, [null, null, null], 1, null])));

    let log = daemon.kill().await;
    assert!(!log.contains("s3cret") && !log.contains("whsec_"), "{log}");
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lines = Vec::from_iter(lines.filter(|line| line["message"] == "audit"));
    let brief = |it: &Value| {
        json!([it["action"], [it["topic"], it["group"], it["schedule"]], it["count"], it["error"]])
    };
    assert_eq!(Vec::from_iter(lines.iter().map(brief)), expected);
    assert!(lines.iter().all(|line| line["by"] == "ops-anna"));
    assert_eq!(lines[2]["selection"], of_tenant.to_string());
    assert_eq!(lines[3]["selection"], r#"{"keys":"timer"}"#);
}
