use laterq_api::*;
use laterq_core::{Body, BodyKind};
use serde_json::{from_str, to_string};

fn body_of(json: &str) -> laterq_core::Result<Body> {
    let publish: Publish = from_str(json).unwrap();
    decode_body(publish.body, publish.body_base64.as_deref())
}

#[test]
fn a_null_body_differs_from_none() {
    assert_eq!(
        body_of(r#"{"body":null}"#),
        Ok(Body { kind: BodyKind::Json, bytes: "null".into() })
    );
    assert_eq!(body_of("{}"), Ok(Body::text("")));
    for json in [r#"{"body":null}"#, "{}"] {
        assert_eq!(to_string(&from_str::<Publish>(json).unwrap()).unwrap(), json);
    }
}

#[test]
fn bodies_survive_both_directions() {
    for (kind, bytes) in [
        (BodyKind::Json, &br#"{"zz": 1.50,"n":9007199254740993}"#[..]),
        (BodyKind::Text, b"plain"),
        (BodyKind::Text, b"\"quoted\"\0\n"),
        (BodyKind::Binary, b"\xff\0"),
    ] {
        let body = Body { kind, bytes: bytes.into() };
        let (json, base64) = encode_body(&body);
        assert_eq!(decode_body(json, base64.as_deref()), Ok(body));
    }
}

#[test]
fn a_null_option_is_absent_and_a_fraction_is_rounded_up() {
    let json = r#"{"headers":null,"key":null,"delay":null,"if_exists":null,"delay_ms":1.2}"#;
    assert_eq!(to_string(&from_str::<Publish>(json).unwrap()).unwrap(), r#"{"delay_ms":2}"#);
}

#[test]
fn a_request_refuses_what_a_reply_tolerates() {
    assert!(from_str::<Publish>(r#"{"dealy":"1s"}"#).is_err());

    let json = r#"{"id":"1","due_at":"2027-01-05T10:30:00.000Z","outcome":"merged","shard":3}"#;
    let published: Published = from_str(json).unwrap();
    assert_eq!(published.outcome, PublishOutcome::Other("merged".into()));
    assert_eq!(published.due_at.to_string(), "2027-01-05T10:30:00.000Z");

    let json = r#"{"name":"s","topic":"t","message":{"key":"k","priority":1},"missed":"twice",
        "fired":0,"upcoming":[]}"#;
    assert_eq!(from_str::<Schedule>(json).unwrap().message.key.as_deref(), Some("k"));
}
