//! The requests that are timed: written straight into the socket's buffer, and read without copies.

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::http::{Head, Http};
use super::{group_path, topic_path};
use crate::{Connection, Key, Outgoing};

/// A connection to one topic of a laterq server.
#[derive(Debug)]
pub struct LaterqConnection {
    http: Http,
    publish: Head,
    cancel: Head,
    receive: Head,
    ack: Head,
}

#[derive(Deserialize)]
struct Cancelled {
    cancelled: u64,
}

#[derive(Deserialize)]
struct Received<'a> {
    #[serde(borrow)]
    messages: Vec<Delivery<'a>>,
}

/// Keys are hexadecimal and receipts URL-safe, so neither holds an escape.
#[derive(Deserialize)]
struct Delivery<'a> {
    key: &'a str,
    body: &'a RawValue,
    receipt: &'a str,
}

#[derive(Deserialize)]
struct Acked {
    done: u64,
}

impl LaterqConnection {
    pub(super) fn new(http: Http, topic: &str) -> Self {
        let (topic, group) = (topic_path(topic), group_path(topic));
        Self {
            publish: http.head("POST", &format!("{topic}/messages")),
            cancel: http.head("POST", &format!("{topic}/cancel")),
            receive: http.head("POST", &format!("{group}/receive")),
            ack: http.head("POST", &format!("{group}/ack")),
            http,
        }
    }
}

impl Connection for LaterqConnection {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        let write = |out: &mut Vec<u8>| match batch {
            [message] => write_message(out, message),
            _ => write_array(out, batch, write_message),
        };
        self.http.send(&self.publish, write).await.map(drop)
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        let write = |out: &mut Vec<u8>| write_list(out, b"keys", keys.iter().map(Key::as_bytes));
        Ok(parse::<Cancelled>(self.http.send(&self.cancel, write).await?)?.cancelled)
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        mut each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        let write = |out: &mut Vec<u8>| {
            out.extend_from_slice(br#"{"max":"#);
            write_number(out, max);
            out.extend_from_slice(br#","wait":""#);
            write_number(out, wait.as_millis());
            out.extend_from_slice(br#"ms"}"#);
        };
        let received: Received = parse(self.http.send(&self.receive, write).await?)?;
        for Delivery { key, body, receipt } in received.messages {
            each(key.as_bytes(), body.get().as_bytes(), receipt.as_bytes());
        }
        Ok(())
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        let write = |out: &mut Vec<u8>| write_list(out, b"receipts", receipts.iter().copied());
        Ok(parse::<Acked>(self.http.send(&self.ack, write).await?)?.done)
    }
}

/// One check of the whole reply for UTF-8 is cheaper than one for each string in it.
fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8]) -> Result<T> {
    Ok(serde_json::from_str(str::from_utf8(reply)?)?)
}

fn write_message(out: &mut Vec<u8>, message: &Outgoing<'_>) {
    out.extend_from_slice(br#"{"key":"#);
    write_string(out, message.key.as_bytes());
    out.extend_from_slice(br#","due_at_ms":"#);
    write_number(out, message.due_ms);
    out.extend_from_slice(br#","body":"#);
    out.extend_from_slice(message.body);
    out.push(b'}');
}

/// Writes `{"field":["text",...]}`.
fn write_list<'a>(out: &mut Vec<u8>, field: &[u8], texts: impl Iterator<Item = &'a [u8]>) {
    out.push(b'{');
    write_string(out, field);
    out.push(b':');
    write_array(out, texts, write_string);
    out.push(b'}');
}

fn write_array<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Vec<u8>, T),
) {
    out.push(b'[');
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(b']');
}

fn write_string(out: &mut Vec<u8>, needs_no_escapes: &[u8]) {
    out.push(b'"');
    out.extend_from_slice(needs_no_escapes);
    out.push(b'"');
}

fn write_number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
