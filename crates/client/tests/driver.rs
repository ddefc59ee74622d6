//! The Rust driver of the scenarios in `clients/scenarios`, whose README has the protocol.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use laterq_api as api;
use laterq_client::*;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::sync::oneshot;

#[tokio::main]
async fn main() {
    let (mut lines, mut clients) = (BufReader::new(stdin()).lines(), HashMap::new());
    let signals = Signals::default();
    while let Some(line) = lines.next_line().await.unwrap() {
        let command: Value = serde_json::from_str(&line).unwrap();
        let options = &command["client"];
        let client = clients.entry(options.to_string()).or_insert_with(|| connect(options)).clone();
        let signals = signals.clone();
        tokio::spawn(async move {
            let reply = match perform(client, &command, signals).await {
                Ok(ok) => json!({"id": command["id"], "ok": ok}),
                Err(error) => json!({"id": command["id"], "error": describe(error)}),
            };
            println!("{reply}");
        });
    }
}

/// A message as JSON. One with the tag `raw` has its body as text.
macro_rules! shown {
    ($message:expr) => {{
        let mut message = $message;
        let odd = message.body.take_if(|_| message.tag.as_deref() == Some("raw"));
        let mut shown = json!(message);
        if let Some(body) = odd {
            shown["body_json"] = body.get().into();
        }
        shown
    }};
}

macro_rules! all_shown {
    ($messages:expr) => {
        $messages.into_iter().map(|message| shown!(message)).collect()
    };
}

fn connect(options: &Value) -> Client {
    let mut builder =
        Client::builder(text(&options["url"])).retry_for(duration(&options["retry_for"]));
    if let Some(token) = options["token"].as_str() {
        builder = builder.token(token);
    }
    if options["timeout"].is_string() {
        builder = builder.timeout(duration(&options["timeout"]));
    }
    builder.build().unwrap()
}

async fn perform(client: Client, command: &Value, signals: Signals) -> Result<Value> {
    let (mut request, name) = (command["request"].clone(), text(&command["name"]));
    let (condition, request) = (take_condition(&mut request), &request);
    let topic = client.topic(text(&command["topic"]));
    let group = topic.group(text(&command["group"]));
    let receipts = || read::<Vec<String>>(&request["receipts"]);
    let selection = || Selection::from(read::<api::Cancel>(request));
    let dead = || DeadSelection::from(read::<api::Discard>(request));
    let dead_filter = || DeadFilter::from(read::<api::DeadQuery>(request));
    let topic_settings = || read::<api::TopicSettings>(request).into();
    let group_settings = || read::<api::GroupSettings>(request).into();
    let schedule = || read::<api::ScheduleSettings>(request).into();
    if let Some(condition) = condition {
        return Ok(match text(&command["op"]) {
            "put_topic" => json!(topic.put_if(topic_settings(), condition).await?),
            "put_group" => json!(group.put_if(group_settings(), condition).await?),
            "put_schedule" => json!(topic.put_schedule_if(name, schedule(), condition).await?),
            "delete_topic" => json!(topic.delete_if(condition).await?),
            "delete_group" => json!(group.delete_if(condition).await?),
            "delete_schedule" => json!(topic.delete_schedule_if(name, condition).await?),
            other => panic!("{other} takes no condition"),
        });
    }
    Ok(match text(&command["op"]) {
        "send" if request["body_json"].is_string() => {
            let body = RawValue::from_string(read(&request["body_json"])).unwrap();
            json!(topic.send(Message::json(&body)?.tag(text(&request["tag"]))).await?)
        }
        "send" => json!(topic.send(read::<api::Publish>(request).into()).await?),
        "send_batch" => {
            let batch = read::<Vec<api::Publish>>(request).into_iter().map(Message::from);
            json!(topic.send_batch(&batch.collect::<Vec<_>>()).await?)
        }
        "messages" => {
            all_shown!(topic.messages(read::<api::MessageQuery>(request).into()).all().await?)
        }
        "message" => shown!(topic.message(text(&request["id"])).await?),
        "cancel" if request["force"] == true => json!(topic.force_cancel(selection()).await?),
        "cancel" => json!(topic.cancel(selection()).await?),
        "cancel_key" => {
            json!(topic.cancel_key(text(&request["key"]), request["tag"].as_str()).await?)
        }
        "reschedule" => {
            let due: api::Reschedule = read(request);
            let api::Reschedule { keys, ids, r#where, tag, dry_run, .. } = due.clone();
            let selection = api::Cancel { keys, ids, r#where, tag, dry_run, ..Default::default() };
            json!(topic.reschedule(selection.into(), due.into()).await?)
        }
        "put_topic" => json!(topic.put(topic_settings()).await?),
        "patch_topic" => json!(topic.edit(|it| it.retention(text(&request["retention"]))).await?),
        "topic" => with_etag(topic.info_with_etag().await?),
        "delete_topic" => json!(topic.delete().await?),
        "put_schedule" => json!(topic.put_schedule(name, schedule()).await?),
        "patch_schedule" => {
            json!(topic.edit_schedule(name, |it| it.count(read(&request["count"]))).await?)
        }
        "schedule" => with_etag(topic.schedule_with_etag(name).await?),
        "delete_schedule" => json!(topic.delete_schedule(name).await?),
        "put_group" => json!(group.put(group_settings()).await?),
        "patch_group" => {
            json!(group.edit(|it| it.max_attempts(read(&request["max_attempts"]))).await?)
        }
        "group" => with_etag(group.info_with_etag().await?),
        "delete_group" => json!(group.delete().await?),
        "pause" => json!(group.pause().await?),
        "resume" => json!(group.resume().await?),
        "seek" => json!(group.seek(Position::Earliest).await?),
        "receive" => all_shown!(group.receive(read::<api::Receive>(request).into()).await?),
        "ack" => json!(group.ack(receipts()).await?),
        "nack" => json!(group.nack(receipts(), read::<api::Nack>(request).into()).await?),
        "snooze" => json!(group.snooze(receipts(), duration(&request["delay"])).await?),
        "extend" => json!(group.extend(receipts(), duration(&request["lease"])).await?),
        "tenants" => json!(group.tenants(read(&request["limit"])).await?),
        "dead_letters" => all_shown!(group.dead_letters(dead_filter()).all().await?),
        "dead_summary" => json!(group.dead_summary(dead_filter()).await?),
        "redrive" => json!(group.redrive(dead()).await?),
        "discard" => json!(group.discard(dead()).await?),
        "now" => json!(client.now().await?),
        "advance_clock" => json!(client.advance_clock(duration(&request["advance"])).await?),
        "work" => json!(work(group, &command["id"], request, signals).await?),
        "stop" => signals.give(&request["worker"], request),
        "failure" => {
            json!(signals.healths.lock().unwrap()[&request["worker"]].failure().map(describe))
        }
        "finish" => signals.give(&request["receipt"], request),
        other => panic!("{other} is not an operation"),
    })
}

async fn work(group: Group, id: &Value, request: &Value, signals: Signals) -> Result<()> {
    let handler = |delivery: Delivery| {
        let finish = signals.expect(&json!(delivery.receipt));
        println!("{}", json!({"id": id, "handling": shown!(delivery)}));
        async move {
            let finish = finish.await?;
            match text(&finish["outcome"]) {
                "fail" => Err(text(&finish["error"]).into()),
                "snooze" => Err(HandlerError::snooze(duration(&finish["delay"]))),
                "reject" => Err(HandlerError::reject(text(&finish["error"]))),
                _ => Ok(()),
            }
        }
    };
    let worker = group.worker().concurrency(read(&request["concurrency"]));
    signals.healths.lock().unwrap().insert(id.clone(), worker.health());
    worker.lease(duration(&request["lease"])).run_until(signals.expect(id), handler).await
}

#[derive(Clone, Default)]
struct Signals {
    /// Those who wait for a `stop` or a `finish`, by worker or receipt.
    waiting: Arc<Mutex<HashMap<String, oneshot::Sender<Value>>>>,
    healths: Arc<Mutex<HashMap<Value, WorkerHealth>>>,
}

impl Signals {
    fn expect(&self, key: &Value) -> oneshot::Receiver<Value> {
        let (sender, receiver) = oneshot::channel();
        self.waiting.lock().unwrap().insert(key.to_string(), sender);
        receiver
    }

    fn give(&self, key: &Value, request: &Value) -> Value {
        let waiting = self.waiting.lock().unwrap().remove(&key.to_string());
        json!(waiting.is_some_and(|sender| sender.send(request.clone()).is_ok()))
    }
}

fn take_condition(request: &mut Value) -> Option<Condition> {
    let fields = request.as_object_mut()?;
    let absent = fields.remove("if_absent").map(|_| Condition::Absent);
    absent.or(fields.remove("if_match").map(|etag| Condition::Matches(read(&etag))))
}

fn with_etag((info, etag): (impl serde::Serialize, String)) -> Value {
    let mut info = json!(info);
    info["etag"] = etag.into();
    info
}

fn describe(error: Error) -> Value {
    json!({"status": error.status(), "code": error.code(), "detail": error.to_string()})
}

fn read<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn duration(value: &Value) -> Duration {
    Duration::from_millis(text(value).trim_end_matches("ms").parse().unwrap())
}
