//! The decoders against damaged input.

use std::collections::BTreeMap;

use bytes::Bytes;
use laterq_core::{Limits, Now};
use laterq_fuzz::fuzz;
use prost::Message as _;

use super::call::count_fields;
use super::failure::code;
use super::message::{SEND_NESTING, from_record, to_entry};
use super::proto::{self, Command, Message, Name, SendRequest, Settings, System, Time};
use super::receive::{Change, read_handle, selector};
use super::telemetry::COMMAND_NESTING;
use crate::delivery::to_record;
use crate::produce::{Birth, to_message};

const HOST: ([u8; 4], u16) = ([10, 0, 0, 1], 9876);

#[test]
fn a_send_is_refused_or_arrives_as_it_was_sent() {
    let system = System {
        tag: Some("paid".into()),
        keys: vec!["a".into(), "b".into()],
        id: "01AB".into(),
        born_at: Some(Time::from_millis(5)),
        born_host: "till".into(),
        due_at: Some(Time::from_millis((1 << 40) + 1500)),
        message_group: Some("order 7".into()),
        trace_context: Some("00-ff".into()),
        ..System::default()
    };
    let properties = BTreeMap::from([("shop".into(), "订单".into())]);
    let message =
        Message { topic: name("t"), properties, system: system.into(), body: "\x0a\0".into() };
    let pass = |sent: &Message| {
        let birth = Birth { at: 5, host: HOST.into(), queue: None };
        let now = Now::from_millis(1 << 40);
        let stored = to_message(to_entry(sent).ok()?, birth, &Limits::default(), now).ok()?;
        let record = to_record(&stored.into_inner().into_message("id".into()), 1, HOST.into());
        Some(from_record(&sent.topic, record.unwrap(), None))
    };
    let System { digest, encoding, kind, stored_at, store_host, attempt, .. } =
        *pass(&message).unwrap().system;
    let wanted = System {
        digest,
        encoding,
        kind,
        stored_at,
        store_host,
        attempt,
        ..*message.system.clone()
    };
    assert_eq!(*pass(&message).unwrap().system, wanted);

    let encoded = SendRequest { messages: vec![message; 2] }.encode_to_vec();
    fuzz(20_000, |mutator| {
        let bytes = mutator.bytes(&encoded);
        let counted = count_fields(&bytes, SEND_NESTING);
        let Ok(SendRequest { messages }) = SendRequest::decode(&bytes[..]) else { return };
        let entries = messages.iter().map(|it| 1 + it.properties.len() + it.system.keys.len());
        assert!(counted.ok().is_none_or(|count| count >= entries.sum()));
        for (sent, mut got) in messages.into_iter().filter_map(|it| pass(&it).map(|got| (it, got)))
        {
            assert_eq!(got.properties.remove("LATERQ_ID").as_deref(), Some("id"));
            let mut given =
                sent.properties.iter().filter(|it| !it.0.is_empty() && !it.1.is_empty());
            assert!(given.all(|(name, value)| got.properties.get(name) == Some(value)));
            assert_eq!((got.body, &got.system.id), (sent.body, &sent.system.id));
        }
    });
}

#[test]
fn settings_and_receives_are_refused_or_read() {
    let filter = proto::Filter { kind: 2, expression: "a > 1 AND b = 'x'".into() };
    let subscriptions = vec![proto::Subscription { topic: name("t"), filter: filter.clone() }; 2];
    let settings = Settings {
        publishing: Some(proto::Publishing { topics: vec![name("t"); 2], max_body_bytes: 9 }),
        subscribing: Some(proto::Subscribing { subscriptions, ..Default::default() }),
        ..Settings::default()
    };
    let command = Command { settings: Some(settings), ..Command::default() }.encode_to_vec();
    let wait = Some(Time { seconds: i64::MAX, nanos: i32::MIN });
    let receive = proto::ReceiveRequest { filter, wait, ..Default::default() }.encode_to_vec();
    fuzz(10_000, |mutator| {
        let bytes = mutator.bytes(&command);
        if let (Ok(count), Ok(Command { settings: Some(settings), .. })) =
            (count_fields(&bytes, COMMAND_NESTING), Command::decode(&bytes[..]))
        {
            let topics = settings.publishing.map_or(0, |it| it.topics.len());
            assert!(count >= topics + settings.subscribing.map_or(0, |it| it.subscriptions.len()));
        }
        if let Ok(request) = proto::ReceiveRequest::decode(Bytes::from(mutator.bytes(&receive))) {
            let ms = request.wait.unwrap_or_default().millis();
            assert_eq!(Time::from_millis(ms / 2).millis(), ms / 2);
            let refusal = selector(&request.filter, &Limits::default()).err();
            assert!(refusal.is_none_or(|it| it.code == code::BAD_FILTER));
        }
    });
}

#[test]
fn a_handle_is_refused_or_keeps_its_meaning() {
    let changes = [Change::Extend, Change::Retry(None), Change::Retry(Some(5000))];
    fuzz(5_000, |mutator| {
        let (change, of_pop) = (*mutator.pick(&changes), mutator.text("~a_b"));
        let handle = format!("{change}_{of_pop}");
        assert_eq!(read_handle(&handle), Some((change, &*of_pop)));
        let damaged = mutator.text(&handle);
        assert!(read_handle(&damaged).is_none_or(|(_, rest)| damaged.ends_with(rest)));
    });
}

fn name(name: &str) -> Name {
    Name { name: name.into(), ..Name::default() }
}
