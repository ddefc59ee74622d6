//! A client that writes frames by hand, with JSON headers.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::{Buf, BufMut};
use data_encoding::BASE64;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::driver::merge;
use crate::node::{Json, Node, PATIENCE, until};

pub struct Raw {
    pub stream: TcpStream,
    pub secret: Option<&'static str>,
    /// The topic of its pulls, whose group is `g`.
    pub topic: &'static str,
}

#[derive(Debug)]
pub struct Frame {
    pub head: Value,
    pub body: Vec<u8>,
}

#[derive(Debug)]
pub struct Pulled {
    pub offset: i64,
    pub ticket: i64,
    pub reconsume_times: i32,
    pub body: String,
}

impl Raw {
    pub fn connect(node: &Node) -> Self {
        let stream = TcpStream::connect(&node.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream, secret: None, topic: "t" }
    }

    pub fn signing(node: &Node, secret: &'static str, topic: &'static str) -> Self {
        Self { secret: Some(secret), topic, ..Self::connect(node) }
    }

    pub fn frame(&self, code: i32, fields: &Value, body: &[u8]) -> Vec<u8> {
        let as_text =
            |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let fields =
            fields.as_object().unwrap().iter().map(|(name, it)| (name.clone(), as_text(it)));
        let mut fields: std::collections::BTreeMap<_, _> = fields.collect();
        if let Some(secret) = self.secret {
            let mut mac = Hmac::<sha1::Sha1>::new_from_slice(secret.as_bytes()).unwrap();
            fields.values().map(String::as_bytes).chain([body]).for_each(|part| mac.update(part));
            fields.insert("Signature".into(), BASE64.encode(&mac.finalize().into_bytes()));
        }
        let head = json!({"code": code, "opaque": 1, "flag": 0, "extFields": fields}).to_string();
        let mut frame = Vec::new();
        frame.put_u32((4 + head.len() + body.len()) as u32);
        frame.put_u32(head.len() as u32);
        [&frame, head.as_bytes(), body].concat()
    }

    /// The next reply, or `None` once the server has closed.
    pub fn read(&mut self) -> Option<Frame> {
        std::iter::from_fn(|| self.read_any()).find(|frame| frame.head["flag"] == 1)
    }

    /// Also a request of the server.
    pub fn read_any(&mut self) -> Option<Frame> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length).ok()?;
        let mut rest = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut rest).unwrap();
        let (head, body) = rest[4..].split_at((&rest[..]).get_u32() as usize);
        Some(Frame { head: serde_json::from_slice(head).unwrap(), body: body.to_vec() })
    }

    pub fn call(&mut self, code: i32, fields: Value, body: &[u8]) -> Frame {
        self.stream.write_all(&self.frame(code, &fields, body)).unwrap();
        self.read().expect("the connection was closed")
    }

    /// A request about queue 0.
    pub fn on_queue(&mut self, code: i32, more: Value) -> Frame {
        let place = json!({"consumerGroup": "g", "topic": self.topic, "queueId": 0});
        self.call(code, merge(place, &more), b"")
    }

    pub fn try_pull(&mut self, offset: i64, tags: &str) -> Frame {
        let fields = json!({
            "queueOffset": offset, "maxMsgNums": 2, "sysFlag": 6,
            "suspendTimeoutMillis": 15_000, "subscription": tags,
        });
        self.on_queue(11, fields)
    }

    /// Pulls until it has one or two messages.
    pub fn pull(&mut self, offset: i64, tags: &str) -> Vec<Pulled> {
        let reply = until(|| {
            let reply = self.try_pull(offset, tags);
            if reply.head["code"] == 19 { Err("a message".into()) } else { Ok(reply) }
        });
        reply.messages()
    }

    pub fn commit(&mut self, offset: i64) {
        assert_eq!(self.on_queue(15, json!({"commitOffset": offset})).head["code"], 0);
    }

    pub fn send_back(&mut self, message: &Pulled) -> Frame {
        self.call(36, json!({"group": "g", "offset": message.ticket, "delayLevel": 18}), b"")
    }
}

/// A consumer of one queue, which keeps track of its offset.
pub struct Puller {
    raw: Raw,
    tags: &'static str,
    offset: i64,
}

impl Puller {
    pub fn new(node: &Node, topic: &'static str, tags: &'static str) -> Self {
        Self { raw: Raw { topic, ..Raw::connect(node) }, tags, offset: 0 }
    }

    /// Makes it orderly.
    pub fn lock(&mut self) {
        let queue = json!({"topic": self.raw.topic, "brokerName": "b", "queueId": 0});
        let body = json!({"consumerGroup": "g", "mqSet": [queue]}).to_string();
        assert_eq!(self.raw.call(41, json!({}), body.as_bytes()).head["code"], 0);
    }

    /// The bodies that a pull gets without waiting.
    pub fn look(&mut self) -> Vec<String> {
        self.pull().into_iter().map(|message| message.body).collect()
    }

    /// Waits for some.
    pub fn take(&mut self) -> Vec<String> {
        until(|| Some(self.look()).filter(|it| !it.is_empty()).ok_or("a message".into()))
    }

    pub fn commit(&mut self) {
        self.raw.commit(self.offset);
    }

    /// Takes and commits at least `count`.
    pub fn finish(&mut self, count: usize) -> Vec<String> {
        let mut bodies = Vec::new();
        while bodies.len() < count {
            bodies.extend(self.take());
            self.commit();
        }
        bodies
    }

    /// Takes and commits until nothing is ready or leased, and the topic has no group that replays.
    pub fn finish_all(&mut self, node: &Node) -> Vec<String> {
        let mut bodies = Vec::new();
        until(|| {
            bodies.extend(self.look());
            self.commit();
            match &node.get(&format!("topics/{}", self.raw.topic))["groups"].list()[..] {
                [only] if only["ready"] == 0 && only["leased"] == 0 => Ok(()),
                groups => Err(format!("one group at rest: {groups:?}")),
            }
        });
        bodies
    }

    /// Sends the next message back with this delay level, and gives its body and earlier failures.
    pub fn fail_next(&mut self, level: i32) -> (String, i32) {
        let message = until(|| self.pull().pop().ok_or("a message".into()));
        let fields = json!({"group": "g", "offset": message.ticket, "delayLevel": level});
        assert_eq!(self.raw.call(36, fields, b"").head["code"], 0);
        (message.body, message.reconsume_times)
    }

    fn pull(&mut self) -> Vec<Pulled> {
        let fields = json!({
            "queueOffset": self.offset, "maxMsgNums": 32, "sysFlag": 4, "subscription": self.tags,
        });
        let reply = self.raw.on_queue(11, fields);
        let pulled = if reply.head["code"] == 19 { Vec::new() } else { reply.messages() };
        self.offset = pulled.last().map_or(self.offset, |last| last.offset + 1);
        pulled
    }
}

impl Frame {
    /// Of the reply to a pull.
    pub fn messages(&self) -> Vec<Pulled> {
        assert_eq!(self.head["code"], 0, "{self:?}");
        let (mut rest, mut pulled) = (&self.body[..], Vec::new());
        while !rest.is_empty() {
            let record = rest.split_off(..(&rest[..]).get_u32() as usize).unwrap();
            let body = &record[88..][..(&record[84..]).get_u32() as usize];
            pulled.push(Pulled {
                offset: (&record[20..]).get_i64(),
                ticket: (&record[28..]).get_i64(),
                reconsume_times: (&record[72..]).get_i32(),
                body: String::from_utf8(body.to_vec()).unwrap(),
            });
        }
        pulled
    }

    pub fn number(&self, field: &str) -> i64 {
        self.head["extFields"][field].text().parse().unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, code: i32, reason: &str) {
        assert!(
            self.head["code"] == code && self.head["remark"].text().contains(reason),
            "{}",
            self.head
        );
    }
}
