//! The Rust driver of the scenarios in `clients/scenarios`, whose README has the protocol.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use laterq_api as api;
use laterq_client::*;
use serde::de::DeserializeOwned;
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
                Err(error) => {
                    let (status, code, detail) = (error.status(), error.code(), error.to_string());
                    json!({"id": command["id"], "error": {"status": status, "code": code, "detail": detail}})
                }
            };
            println!("{reply}");
        });
    }
}

fn connect(options: &Value) -> Client {
    let mut builder =
        Client::builder(text(&options["url"])).retry_for(duration(&options["retry_for"]));
    if let Some(token) = options["token"].as_str() {
        builder = builder.token(token);
    }
    builder.build().unwrap()
}

async fn perform(client: Client, command: &Value, signals: Signals) -> Result<Value> {
    let (request, name) = (&command["request"], text(&command["name"]));
    let topic = client.topic(text(&command["topic"]));
    let group = topic.group(text(&command["group"]));
    let receipts = || read::<Vec<String>>(&request["receipts"]);
    let selection = || Selection::from(read::<api::Cancel>(request));
    let dead = || DeadSelection::from(read::<api::Discard>(request));
    Ok(match text(&command["op"]) {
        "send" => json!(topic.send(read::<api::Publish>(request).into()).await?),
        "send_batch" => {
            let batch = read::<Vec<api::Publish>>(request).into_iter().map(Message::from);
            json!(topic.send_batch(&batch.collect::<Vec<_>>()).await?)
        }
        "messages" => json!(topic.messages(read::<api::MessageQuery>(request).into()).all().await?),
        "message" => json!(topic.message(text(&request["id"])).await?),
        "cancel" if request["force"] == true => json!(topic.force_cancel(selection()).await?),
        "cancel" => json!(topic.cancel(selection()).await?),
        "reschedule" => {
            let due: api::Reschedule = read(request);
            let api::Reschedule { keys, ids, tag, .. } = due.clone();
            let selection = api::Cancel { keys, ids, tag, force: None };
            json!(topic.reschedule(selection.into(), due.into()).await?)
        }
        "put_topic" => json!(topic.put(read::<api::TopicSettings>(request).into()).await?),
        "topic" => json!(topic.info().await?),
        "delete_topic" => json!(topic.delete().await?),
        "put_schedule" => {
            json!(topic.put_schedule(name, read::<api::ScheduleSettings>(request).into()).await?)
        }
        "schedule" => json!(topic.schedule(name).await?),
        "delete_schedule" => json!(topic.delete_schedule(name).await?),
        "put_group" => json!(group.put(read::<api::GroupSettings>(request).into()).await?),
        "group" => json!(group.info().await?),
        "delete_group" => json!(group.delete().await?),
        "pause" => json!(group.pause().await?),
        "resume" => json!(group.resume().await?),
        "seek" => json!(group.seek(Position::Earliest).await?),
        "receive" => json!(group.receive(read::<api::Receive>(request).into()).await?),
        "ack" => json!(group.ack(receipts()).await?),
        "nack" => json!(group.nack(receipts(), read::<api::Nack>(request).into()).await?),
        "snooze" => json!(group.snooze(receipts(), duration(&request["delay"])).await?),
        "extend" => json!(group.extend(receipts(), duration(&request["lease"])).await?),
        "dead_letters" => json!(group.dead_letters(DeadFilter::new()).all().await?),
        "redrive" => json!(group.redrive(dead()).await?),
        "discard" => json!(group.discard(dead()).await?),
        "now" => json!(client.now().await?),
        "advance_clock" => json!(client.advance_clock(duration(&request["advance"])).await?),
        "work" => json!(work(group, &command["id"], request, signals).await?),
        "stop" => signals.give(&request["worker"], request),
        "finish" => signals.give(&request["receipt"], request),
        other => panic!("{other} is not an operation"),
    })
}

async fn work(group: Group, id: &Value, request: &Value, signals: Signals) -> Result<()> {
    let handler = |delivery: Delivery| {
        let finish = signals.expect(&json!(delivery.receipt));
        println!("{}", json!({"id": id, "handling": delivery}));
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
    worker.lease(duration(&request["lease"])).run_until(signals.expect(id), handler).await
}

/// Those who wait for a `stop` or a `finish`, by worker or receipt.
#[derive(Clone, Default)]
struct Signals(Arc<Mutex<HashMap<String, oneshot::Sender<Value>>>>);

impl Signals {
    fn expect(&self, key: &Value) -> oneshot::Receiver<Value> {
        let (sender, receiver) = oneshot::channel();
        self.0.lock().unwrap().insert(key.to_string(), sender);
        receiver
    }

    fn give(&self, key: &Value, request: &Value) -> Value {
        let waiting = self.0.lock().unwrap().remove(&key.to_string());
        json!(waiting.is_some_and(|sender| sender.send(request.clone()).is_ok()))
    }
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
