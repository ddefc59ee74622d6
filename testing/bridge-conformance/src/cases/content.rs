//! Times, bodies and headers, good and bad.

use laterq_core::{DAY_MS, format_time};
use laterq_engine::telemetry::BridgeCounts;
use laterq_relay::header;

use crate::node::BODY_BYTES;
use crate::scene::Scene;
use crate::{Letter, Node, eventually, now};

pub async fn no_delay_is_cut_short_or_waits_behind_a_longer_one(mut scene: Scene) -> Node {
    let node = scene.start().await;
    let (sent_at, long_ms) = (now(), 60 * DAY_MS);
    let letters = [
        Letter::new("long").delay_ms(long_ms).header(header::KEY, "long"),
        Letter::new("native").delay_ms(1_500),
        Letter::new("delay").header(header::DELAY, "1500ms"),
        Letter::new("due_at").header(header::DUE_AT, &format_time(sent_at + 1_500)),
    ];
    scene.send(letters).await;
    let arrived = scene.inbox.take_all(3).await;
    assert_eq!(arrived.keys().collect::<Vec<_>>(), ["delay", "due_at", "native"]);
    assert!(arrived.values().all(|message| message.at >= sent_at + 1_500), "{arrived:?}");

    let long = node.stored(4).await.pop().unwrap().message;
    assert!((sent_at..=now() + 1).contains(&(long.due_at - long_ms)), "{long:?}");
    node.hasten("long").await;
    assert_eq!(scene.inbox.take().await.text(), "long");
    node
}

pub async fn bodies_and_headers_arrive_as_they_were_sent(mut scene: Scene) -> Node {
    let node = scene.start().await;
    let every_byte: Vec<u8> = (0..=255).cycle().take(BODY_BYTES).collect();
    for body in [every_byte, Vec::new(), "订单 \"A\"\r\n".into()] {
        let letter = Letter::new(body.clone()).header(header::DELAY, "1ms");
        let letter = letter.header("note", "a:b\\c, 订单\n").header("blank", "");
        let own = [
            (header::KEY, "A-1001"),
            (header::TAG, "timeout"),
            (header::ORDER_KEY, "buyer-7"),
            (header::TENANT, "店"),
            (header::PRIORITY, "9"),
        ];
        scene
            .send([own.iter().fold(letter, |letter, (name, value)| letter.header(name, value))])
            .await;

        let arrived = scene.inbox.take().await;
        assert!(arrived.body == body, "a body of {} bytes changed", body.len());
        let value = |name: &str| arrived.headers.get(name).map(String::as_str);
        assert_eq!([value("note"), value("blank")], [Some("a:b\\c, 订单\n"), Some("")]);
        assert_eq!(own.map(|(name, _)| value(name)), own.map(|(_, sent)| Some(sent)));
        assert_eq!(value(header::DELAY), None);
        let stored = node.store.message(&node.topic, value(header::ID).unwrap()).await.unwrap();
        let content = stored.message.content;
        assert!(content.body.bytes == body);
        assert_eq!((content.tenant.as_deref(), content.priority), (Some("店"), 9));
    }
    node
}

pub async fn bad_input_is_dead_lettered_with_its_reason(mut scene: Scene) -> Node {
    let node = scene.start_with(scene.config.clone().without("allowed_targets")).await;
    let elsewhere = format!("{}.other", scene.target);
    let large = "x".repeat(BODY_BYTES + 1);
    let bad = [
        ("bare", header::DELAY, "30", "laterq_delay: \"30\" has no unit"),
        ("far", header::DELAY, "5000d", "laterq_delay: 5000d is too long"),
        ("time", header::DUE_AT, "soon", "laterq_due_at: "),
        ("ten", header::PRIORITY, "10", "laterq_priority: "),
        ("high", header::PRIORITY, "high", "laterq_priority: \"high\" is no priority"),
        ("wait", header::MAX_WAIT, "5m", "laterq_max_wait: bounds a chain"),
        ("typo", "laterq_dealy", "30m", "\"laterq_dealy\": is not a header"),
        ("keyless", header::IF_EXISTS, "keep", "laterq_if_exists: compares keys"),
        ("stranger", header::TARGET, &elsewhere, "is not allowed"),
        ("circle", header::TARGET, &scene.intake, "is the intake"),
        (&large, "note", "large", "body: 200001 bytes are over the limit"),
    ];
    let letters = bad.map(|(body, name, value, _)| Letter::new(body).header(name, value));
    scene.send(letters.into_iter().chain([Letter::new("good")])).await;

    assert_eq!(scene.inbox.take().await.text(), "good");
    let dead = scene.client.listen(&scene.dead_letter).await.take_all(bad.len()).await;
    for (body, name, value, reason) in bad {
        let headers = &dead[body].headers;
        assert!(headers[header::ERROR].contains(reason), "{headers:?}");
        assert_eq!(headers[name], value);
    }
    assert_eq!(node.stored(1).await.len(), 1);
    let counts = BridgeCounts { taken: 1, refused: bad.len() as u64, forwarded: 1, failed: 0 };
    eventually("the counters", || async { (node.report().counts == counts).then_some(()) }).await;
    node
}
