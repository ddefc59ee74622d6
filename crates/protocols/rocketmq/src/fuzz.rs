//! The decoders against damaged input.

use std::io::Write;

use bytes::{BufMut, Bytes};
use laterq_core::{Content, Limits, Message, Now};
use laterq_engine::{Budget, Filter, Priority};
use laterq_fuzz::fuzz;

use crate::consume::Heartbeat;
use crate::delivery::to_record;
use crate::envelope::Envelope;
use crate::produce::{Birth, to_message};
use crate::refusal::Refusal;
use crate::transactions::Half;
use crate::wire::{Entry, Format, Head, Reply, Request, Sizes, decompress, entries, properties};

const PROPERTIES: &str = "TAGS\x01paid\x02KEYS\x01a b\x02UNIQ_KEY\x017F01\x02DELAY\x010\x02\
    TIMER_DELAY_SEC\x0130\x02TIMER_DELIVER_MS\x011800000000000\x02shop\x01订单\x02";
const HOST: ([u8; 4], u16) = ([10, 0, 0, 1], 9876);

#[test]
fn a_frame_is_refused_or_can_be_answered() {
    let content = Reply { remark: Some("why".into()), ..Reply::ok() };
    let content = content.with("topic", "orders").with("properties", PROPERTIES);
    let frames = [Format::Json, Format::Binary].map(|format| {
        let mut head = Head::default();
        head.format = format;
        head.answer(&content)
    });
    assert!(frames.iter().all(|frame| decode(frame).unwrap().text("properties") == Ok(PROPERTIES)));
    fuzz(20_000, |mutator| {
        let frame = mutator.pick(&frames);
        let Some(request) = decode(&mutator.bytes(frame)) else { return };
        let answer = decode(&request.head.answer(&content)).unwrap();
        assert!(answer.head.is_reply() && answer.text("topic") == Ok("orders"));
    });
}

#[test]
fn a_json_header_or_heartbeat_is_refused_or_read() {
    let head =
        r#"{"code":11,"flag":0,"opaque":7,"version":409,"extFields":{"a":"b","n":1,"z":null}}"#;
    let heartbeat = r#"{"clientID":"c","consumerDataSet":[{"groupName":"g","messageModel":"CLUSTERING",
        "subscriptionDataSet":[{"topic":"t","subString":"a || b","expressionType":"TAG"},
        {"topic":"u","subString":"a > 1","expressionType":"SQL92"}]}],"producerDataSet":[{"groupName":"p"}]}"#;
    assert_eq!(Request::decode(Format::Json, head.into()).unwrap().number("n"), Ok(1));
    fuzz(5_000, |mutator| {
        if let Some(request) = Request::decode(Format::Json, mutator.json(head).into()) {
            assert!(decode(&request.head.answer(&Reply::ok())).is_some());
        }
        let request = Request { body: mutator.json(heartbeat).into(), ..Request::default() };
        let charge = Budget::new(1 << 20).open(0, Priority::Ordinary);
        if let Err(refusal) = Heartbeat::decode(&request, &Limits::default(), charge) {
            assert!(refusal.detail.starts_with("body: "));
        }
    });
}

#[test]
fn what_a_send_stores_can_be_delivered() {
    let mut batch = Vec::new();
    for body in [&b"one"[..], b"\xff"] {
        batch.put_bytes(0, 16);
        batch.put_u32(body.len() as u32);
        batch.put(body);
        batch.put_u16(PROPERTIES.len() as u16);
        batch.put(PROPERTIES.as_bytes());
    }
    assert_eq!(entries(batch.clone().into()).flatten().count(), 2);
    fuzz(10_000, |mutator| {
        let mut entries: Vec<_> = entries(mutator.bytes(&batch).into()).flatten().collect();
        entries.push(Entry { flag: 0, body: Bytes::new(), properties: mutator.text(PROPERTIES) });
        for entry in entries {
            let (birth, now) =
                (Birth { at: 5, host: HOST.into(), queue: Some(1) }, Now::from_millis(1 << 40));
            let Ok(new) = to_message(entry.clone(), birth, &Limits::default(), now) else {
                continue;
            };
            let record = to_record(&message(new.into_inner().content), 1, HOST.into()).unwrap();
            assert_eq!((record.flag, record.born_at, &record.body), (entry.flag, 5, &entry.body));
            let mut encoded = Vec::new();
            record.encode(&"t".repeat(127), 0, 1, 2, &mut encoded);
            assert!(encoded.len() <= record.size());
        }
    });
}

#[test]
fn no_header_or_damaged_envelope_changes_the_id() {
    let envelope =
        Envelope { flag: 1, born_at: 2, born_host: HOST.into(), properties: "WAIT\x01true\x02" };
    fuzz(5_000, |mutator| {
        let header = (mutator.text("LATERQ_ID"), mutator.text("x\x02LATERQ_ID\x01forged"));
        let envelope = mutator.bytes(&envelope.encode()).into();
        let content = Content { headers: vec![header], envelope, ..Content::default() };
        let record = to_record(&message(content), 1, HOST.into()).unwrap();
        let mut ids =
            properties::parse(&record.properties).filter(|(name, _)| *name == "LATERQ_ID");
        assert!(ids.all(|(_, id)| id == "id"));
    });
}

#[test]
fn decompression_stays_within_its_limit() {
    let plain = PROPERTIES.repeat(40).into_bytes();
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    zlib.write_all(&plain).and_then(|()| lz4.write_all(&plain)).unwrap();
    let packed = [
        (0x301, zlib.finish().unwrap()),
        (0x101, lz4.finish().unwrap()),
        (0x201, zstd::encode_all(&plain[..], 1).unwrap()),
    ];
    let any_room = |_| Ok(());
    for (flag, bytes) in &packed {
        assert_eq!(decompress(bytes.clone().into(), *flag, plain.len(), any_room).unwrap(), plain);
        assert!(decompress(bytes.clone().into(), *flag, plain.len() - 1, any_room).is_err());
        let little_room =
            |room| if room < plain.len() { Ok(()) } else { Err(Refusal::no_room_for_request()) };
        let refused = decompress(bytes.clone().into(), *flag, plain.len(), little_room);
        assert_eq!(refused, Err(Refusal::no_room_for_request()));
    }
    fuzz(1_500, |mutator| {
        let (flag, bytes) = mutator.pick(&packed);
        let unpacked = decompress(mutator.bytes(bytes).into(), *flag, plain.len(), any_room);
        assert!(unpacked.unwrap_or_default().len() <= plain.len());
    });
}

#[test]
fn a_filter_is_refused_or_never_holds_with_its_opposite() {
    let text = "NOT (a BETWEEN -1.5e1 AND 7L) OR TAGS NOT IN ('x', 'it''s') /* 订 */ AND shop CONTAINS '单'";
    assert!(Filter::parse("f", text).unwrap().matches(|name| properties::find(PROPERTIES, name)));
    fuzz(20_000, |mutator| match Filter::parse("f", &mutator.text(text)) {
        Ok(filter) => {
            let value = mutator.text("-7.5");
            let holds = |filter: &Filter| filter.matches(|name| (name != "TAGS").then_some(&value));
            let opposite = Filter::parse("f", &format!("NOT ({}\n)", filter.text()));
            assert!(!(holds(&filter) && opposite.is_ok_and(|it| holds(&it))));
        }
        Err(error) => assert!(error.detail.starts_with("f: the filter ")),
    });
}

#[test]
fn a_damaged_half_is_refused_or_keeps_its_token() {
    let note = br#"{"topic":"t","key":"k","order_key":null,"due_at":5}"#;
    let envelope = [&b"T\x01\0\0\0"[..], &[note.len() as u8], note, b"own"].concat();
    let read = |envelope: Vec<u8>| {
        let key = Some("00000000000000ff".into());
        Half::read(message(Content { key, envelope: envelope.into(), ..Content::default() }))
    };
    assert_eq!(read(envelope.clone()).unwrap().message.content.envelope, "own");
    fuzz(5_000, |mutator| {
        assert!(read(mutator.bytes(&envelope)).is_none_or(|it| it.token.0 == 255))
    });
}

fn decode(frame: &[u8]) -> Option<Request> {
    let (prefix, rest) = frame.split_first_chunk()?;
    let sizes = Sizes::decode(u64::from_be_bytes(*prefix))?;
    Request::decode(sizes.format, Bytes::copy_from_slice(rest.get(..sizes.head)?))
}

fn message(content: Content) -> Message {
    Message { id: "id".into(), content, created_at: 0, due_at: 0, expires_after_ms: None }
}
