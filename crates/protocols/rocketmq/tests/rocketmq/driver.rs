//! A JVM with the real Java client, run by `tests/java/driver`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use laterq_services::Launch;
use serde_json::{Value, json};

use crate::compare::{client_java, program};
use crate::node::{Json, Node, PATIENCE, until};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Four,
    Five,
}

/// Dropping it is a `kill -9`.
pub struct Jvm {
    pub version: Version,
    child: Mutex<Child>,
    /// By the id of their command.
    listeners: Arc<Mutex<HashMap<i64, Sender<Value>>>>,
    _logs: Launch,
}

impl Jvm {
    /// 4.9 writes its headers as JSON, and 5.x is set to write them in binary.
    pub fn start(version: Version) -> Self {
        let (name, artifacts, format): (_, &[_], _) = match version {
            Version::Four => ("rocketmq-4", &["client:4.9.8", "acl:4.9.8"], "JSON"),
            Version::Five => ("rocketmq-5", &["client:5.3.3"], "ROCKETMQ"),
        };
        let logs = Launch::new(name).unwrap();
        let mut java = client_java(&logs);
        java.arg(format!("-Drocketmq.serialize.type={format}"));
        java.args(["-Xmx512m", "-cp", &program(name, "driver", artifacts).class_path, "Driver"]);
        let mut child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let listeners = Arc::<Mutex<HashMap<i64, Sender<Value>>>>::default();
        let shared = listeners.clone();
        std::thread::spawn(move || {
            let events =
                lines.map_while(Result::ok).flat_map(|it| serde_json::from_str::<Value>(&it));
            for event in events {
                _ = shared.lock().unwrap()[&event["id"].number()].send(event);
            }
            shared.lock().unwrap().clear();
        });
        Self { version, child: Mutex::new(child), listeners, _logs: logs }
    }

    /// `defaults` go into each of its commands.
    pub fn client<'a>(&'a self, node: &Node, defaults: Value) -> Client<'a> {
        Client { jvm: self, defaults: merge(json!({"server": node.address}), &defaults) }
    }

    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        _ = child.kill().and_then(|()| child.wait());
    }

    fn command(&self, mut command: Value) -> (i64, Receiver<Value>) {
        let (sender, events) = channel();
        let id = {
            let mut listeners = self.listeners.lock().unwrap();
            let id = listeners.len() as i64;
            listeners.insert(id, sender);
            id
        };
        command["id"] = id.into();
        let line = format!("{command}\n");
        // If the JVM is gone, the events end.
        if let Some(input) = &mut self.child.lock().unwrap().stdin {
            _ = input.write_all(line.as_bytes());
        }
        (id, events)
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Client<'a> {
    pub jvm: &'a Jvm,
    defaults: Value,
}

impl<'a> Client<'a> {
    pub fn with(&self, more: Value) -> Self {
        Self { jvm: self.jvm, defaults: merge(self.defaults.clone(), &more) }
    }

    /// The error is the text of the client's exception.
    pub fn attempt(&self, command: Value) -> Result<Value, String> {
        until(|| {
            let (_, events) = self.jvm.command(merge(self.defaults.clone(), &command));
            let outcome = events.recv_timeout(PATIENCE).expect("the driver did not answer");
            match outcome["error"].as_str() {
                // A client waits only 3 s for its turn to ask for a route, and has then sent nothing.
                Some(error) if error.contains("No route info") => Err(error.to_owned()),
                Some(error) => Ok(Err(error.to_owned())),
                None => Ok(Ok(outcome)),
            }
        })
    }

    #[track_caller]
    pub fn send(&self, op: &str, topic: &str, messages: Value) -> Value {
        let sent = self.attempt(json!({"op": op, "topic": topic, "messages": messages})).unwrap();
        assert!(sent["statuses"].list().iter().all(|status| status == "SEND_OK"), "{sent}");
        sent
    }

    #[track_caller]
    pub fn refusal(&self, op: &str, topic: &str, message: Value) -> String {
        self.attempt(json!({"op": op, "topic": topic, "messages": [message]})).unwrap_err()
    }

    pub fn consume(&self, topic: &str, group: &str) -> Consumer<'a> {
        let command = json!({"op": "consume", "topic": topic, "group": group});
        let (id, events) = self.jvm.command(merge(self.defaults.clone(), &command));
        Consumer { client: self.with(json!({"consumer": id})), events }
    }
}

pub struct Consumer<'a> {
    client: Client<'a>,
    events: Receiver<Value>,
}

impl Consumer<'_> {
    /// Waits for the next `message` or `error`.
    #[track_caller]
    pub fn next_of(&self, kind: &str) -> Value {
        loop {
            let mut event = self.events.recv_timeout(PATIENCE).expect("nothing arrived");
            assert!(kind == "error" || event["error"].is_null(), "{event}");
            if !event[kind].is_null() {
                return event[kind].take();
            }
        }
    }

    #[track_caller]
    pub fn next(&self) -> Value {
        self.next_of("message")
    }

    /// The sorted bodies of the next `count` messages.
    pub fn bodies(&self, count: usize) -> Vec<String> {
        let mut bodies: Vec<_> =
            (0..count).map(|_| self.next()["body"].text().to_owned()).collect();
        bodies.sort();
        bodies
    }

    /// The messages that have arrived by now.
    pub fn arrived(&self) -> impl Iterator<Item = Value> {
        self.events.try_iter().map(|mut event| event["message"].take()).filter(|it| !it.is_null())
    }

    pub fn release(&self) {
        self.client.attempt(json!({"op": "release"})).unwrap();
    }

    /// Shuts it down, and gives the messages that were not yet looked at.
    pub fn stop(self) -> Vec<Value> {
        self.client.attempt(json!({"op": "stop"})).unwrap();
        self.arrived().collect()
    }
}

/// Otherwise it would go on knocking at a server that is gone.
impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        self.client.jvm.command(merge(json!({"op": "stop"}), &self.client.defaults));
    }
}

pub fn merge(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}
