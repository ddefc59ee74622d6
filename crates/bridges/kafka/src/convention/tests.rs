use bytes::Bytes;
use laterq_core::IfExists;
use laterq_relay::Due;

use super::*;

const RULES: Rules = Rules { max_record_bytes: Some(1_000), etf1_fired_until: None };
const ENVELOPE: &str = r#"{"messageId":"m-1","topic":"orders","content":{"topic":1},
    "delayTime":5000,"createTime":1798199995000,"expireTime":1798200000000,"retryCount":0}"#;
const ETF1: [(&str, &str); 3] = [
    ("scheduler-epoch", "1798200000"),
    ("scheduler-target-topic", "orders"),
    ("scheduler-target-key", "A-1"),
];

fn fetched(key: &[u8], value: Option<&str>, headers: &[(&str, &str)]) -> Fetched {
    let bytes = |text: &str| Bytes::from(text.to_owned());
    let headers = headers.iter().map(|&(name, value)| (name.into(), Some(bytes(value)))).collect();
    let record = Record { key: Some(key.to_vec().into()), value: value.map(bytes), headers };
    Fetched { record, timestamp: Some(1_798_199_000_500), ..Fetched::default() }
}

fn arrival(fetched: &Fetched) -> Result<Arrival, String> {
    read(fetched, "intake", &RULES).map(Option::unwrap)
}

fn forwarded(arrival: &Arrival) -> Record {
    Record::from_envelope(&arrival.envelope, &arrival.body.bytes).unwrap()
}

#[test]
fn only_a_readable_kafka_key_becomes_the_laterq_key() {
    let key = |key: &[u8]| arrival(&fetched(key, Some(""), &[])).unwrap().key;
    assert_eq!(key("订单-1".as_bytes()).as_deref(), Some("订单-1"));
    assert_eq!(
        [key(b""), key(&7_u64.to_be_bytes()), key(b"\xff"), key(&[b'k'; 513])],
        [const { None }; 4]
    );
}

#[test]
fn with_a_laterq_header_an_envelope_and_a_tombstone_are_plain_values() {
    for (value, name) in
        [(Some(ENVELOPE), "laterq_delay"), (None, "laterq_delay"), (None, "laterq_key")]
    {
        let fetched = fetched(b"k", value, &[(name, "1s")]);
        let arrival = arrival(&fetched).unwrap();
        assert_eq!((arrival.due, &arrival.target, arrival.cancels), (None, &None, false));
        assert_eq!(forwarded(&arrival), Record { headers: Vec::new(), ..fetched.record });
    }
}

#[test]
fn a_laterq_header_that_is_not_text_is_refused() {
    let mut fetched = fetched(b"k", Some(""), &[]);
    fetched.record.set_header("laterq_delay_ms", 5_000_u64.to_be_bytes().to_vec());
    assert!(arrival(&fetched).unwrap_err().contains("laterq_delay_ms"));
}

#[test]
fn a_record_that_the_target_would_refuse_is_refused_at_once() {
    let fetched = fetched(b"k", Some(&"x".repeat(900)), &[]);
    assert!(arrival(&fetched).unwrap_err().contains("max_record_bytes"));
    assert!(read(&fetched, "intake", &Rules::default()).is_ok());
}

#[test]
fn an_envelope_may_spell_its_numbers_either_way() {
    let value = r#" {"messageId":9007199254740993,"topic":null,"expireTime":"1798200000000"}"#;
    let arrival = arrival(&fetched(b"k", Some(value), &[])).unwrap();
    assert_eq!(arrival.due, Some(Due::At { field: "expireTime", at: 1_798_200_000_000 }));
    assert_eq!((arrival.key.as_deref(), arrival.target), (Some("9007199254740993"), None));
}

#[test]
fn a_bad_envelope_is_refused_and_other_json_is_not() {
    for (value, field) in [
        (r#"{"messageId":"m","topic":"t"}"#, "expireTime: is missing"),
        (r#"{"topic":"t","expireTime":"2027-01-05 10:30"}"#, "expireTime: "),
        (r#"{"topic":["t"],"expireTime":1}"#, "topic: "),
        (r#"{"messageId":"","expireTime":1}"#, "messageId: "),
        (&ENVELOPE[..ENVELOPE.len() - 1], "value: "),
    ] {
        let refusal = arrival(&fetched(b"k", Some(value), &[])).unwrap_err();
        assert!(refusal.starts_with(field), "{refusal}");
    }
    for value in [r#"{"coupon":1,"expireTime":1}"#, r#"["m","t",1,1]"#, "{ not JSON"] {
        assert_eq!(arrival(&fetched(b"k", Some(value), &[])).unwrap().due, None);
    }
}

#[test]
fn an_etf1_schedule_is_named_by_its_key_even_a_binary_one() {
    let schedule = arrival(&fetched(b"\0\xff", Some("v"), &ETF1)).unwrap();
    let tombstone = arrival(&fetched(b"\0\xff", None, &[])).unwrap();
    assert_eq!((schedule.key.as_deref(), schedule.if_exists), (Some("0x00ff"), IfExists::Replace));
    assert_eq!((&tombstone.key, tombstone.cancels), (&schedule.key, true));
    assert_eq!(forwarded(&schedule).header("scheduler-timestamp").unwrap(), "1798199000");
}

#[test]
fn a_bad_etf1_epoch_is_refused() {
    for epoch in ["", "soon", "30", "1798200000000", "9223372036854775807"] {
        let refusal = arrival(&fetched(b"k", Some(""), &[("scheduler-epoch", epoch)])).unwrap_err();
        assert!(refusal.starts_with("scheduler-epoch: "), "{refusal}");
    }
}

#[test]
fn what_the_old_scheduler_has_fired_is_passed_over() {
    let is_taken = |until| {
        let rules = Rules { etf1_fired_until: Some(until), ..RULES };
        read(&fetched(b"k", Some(""), &ETF1), "intake", &rules).unwrap().is_some()
    };
    assert_eq!([is_taken(1_798_199_999_999), is_taken(1_798_200_000_000)], [true, false]);
}

#[test]
fn no_record_panics_or_has_its_value_changed() {
    laterq_fuzz::fuzz(10_000, |mutator| {
        let value = if mutator.flip() { mutator.json(ENVELOPE) } else { mutator.text(ENVELOPE) };
        let mut fetched = fetched(&mutator.bytes(b"key"), Some(&value), &[]);
        for (name, value) in &ETF1[..mutator.below(ETF1.len() + 1)] {
            fetched.record.set_header(name, mutator.text(value));
        }
        if let Ok(arrival) = arrival(&fetched) {
            assert_eq!(forwarded(&arrival).value, fetched.record.value);
        }
    });
}
