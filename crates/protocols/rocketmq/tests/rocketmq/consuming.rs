//! What a Java consumer can do.

use serde_json::{Value, json};

use crate::driver::{Client, Consumer, Jvm};
use crate::node::{Json, Node, until};

pub fn a_late_consumer_gets_its_tags(node: &Node, client: &Client) {
    let tagged = |tag| json!({"body": tag, "tag": tag});
    client.send("sync", "tags", json!([tagged("c"), tagged("a"), {"body": "none"}, tagged("b")]));
    let some = client.with(json!({"tags": "a || b"})).consume("tags", "some");
    let all = client.consume("tags", "all");
    assert_eq!(some.bodies(2), ["a", "b"]);
    assert_eq!(all.bodies(4), ["a", "b", "c", "none"]);
    node.await_counts("tags", "some", [0; 4]);
    assert_eq!(node.get("topics/tags/groups/some")["tags"], json!(["a", "b"]));
    assert_eq!(some.stop(), [] as [Value; 0]);
}

pub fn consumers_join_and_leave_without_repeats(node: &Node, client: &Client) {
    let (mut sent, mut got) = (0, Vec::new());
    let mut feed_until_each_has_some = |consumers: &[&Consumer]| {
        let mut counts = vec![0; consumers.len()];
        until(|| {
            for _ in 0..10 {
                node.publish("members", json!({"body": sent.to_string()}));
                sent += 1;
            }
            for (consumer, count) in consumers.iter().zip(&mut counts) {
                let before = got.len();
                got.extend(consumer.arrived());
                *count += got.len() - before;
            }
            if counts.contains(&0) { Err(format!("work for each: {counts:?}")) } else { Ok(()) }
        });
    };
    // More consumers than there are queues.
    let mut consumers = vec![client.consume("members", "g")];
    feed_until_each_has_some(&[&consumers[0]]);
    consumers.extend((0..4).map(|_| client.consume("members", "g")));
    feed_until_each_has_some(&consumers.iter().collect::<Vec<_>>());
    node.await_counts("members", "g", [0; 4]);
    let last = consumers.pop().unwrap();
    let mut rest: Vec<_> = consumers.into_iter().flat_map(Consumer::stop).collect();
    feed_until_each_has_some(&[&last]);
    node.await_counts("members", "g", [0; 4]);
    rest.extend(last.stop());
    let mut numbers: Vec<i32> =
        got.iter().chain(&rest).map(|it| it["body"].text().parse().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, (0..sent).collect::<Vec<_>>());
}

/// The steps go to one queue, and are spread over so many `keys`. With 0 they have none.
pub fn orderly_consumers_keep_the_order(node: &Node, here: &Client, second: &Client, keys: i32) {
    let topic = &format!("steps-{keys}");
    let step = |number: i32| match number.checked_rem(keys) {
        Some(key) => json!({"body": number.to_string(), "keys": format!("k{key}")}),
        None => json!({"body": number.to_string()}),
    };
    let mut steps: Vec<_> = (0..200).map(step).collect();
    steps[3]["fail"] = "2".into();
    here.send("orderly", topic, steps[..100].into());
    let consumers = [here, second].map(|it| it.with(json!({"orderly": true})).consume(topic, "g"));
    here.send("orderly", topic, steps[100..].into());
    node.await_counts(topic, "g", [0; 4]);
    assert_eq!(node.get(&format!("topics/{topic}/groups/g"))["ordered"], true);

    let mut got: Vec<_> = consumers.into_iter().flat_map(Consumer::stop).collect();
    got.sort_by_key(|message| message["order"].number());
    let steps: Vec<i32> = got.iter().map(|it| it["body"].text().parse().unwrap()).collect();
    assert!(steps.is_sorted() && steps.len() == 202, "{steps:?}");
}

pub fn an_orderly_message_out_of_retries_is_dead(node: &Node, client: &Client) {
    let messages =
        json!([{"body": "bad", "keys": "k", "fail": "99"}, {"body": "next", "keys": "k"}]);
    client.send("orderly", "poison", messages);
    let consumer =
        client.with(json!({"orderly": true, "maxReconsumeTimes": 2})).consume("poison", "g");
    assert_eq!([(); 4].map(|()| consumer.next()["body"].take()), ["bad", "bad", "bad", "next"]);
    node.await_counts("poison", "g", [0, 0, 0, 1]);
}

pub fn each_broadcasting_consumer_gets_all_and_leaves_nothing_behind(node: &Node, client: &Client) {
    let numbered = |n: u8| json!({"body": n.to_string(), "n": n.to_string()});
    client.send("sync", "news", (0..5).map(numbered).collect());
    let broadcaster = client.with(json!({"broadcast": true, "from": "CONSUME_FROM_FIRST_OFFSET"}));
    let all = broadcaster.consume("news", "g");
    let some = broadcaster.with(json!({"sql": "n > 2"})).consume("news", "g");
    assert_eq!((all.bodies(5).concat(), some.bodies(2).concat()), ("01234".into(), "34".into()));
    client.send("sync", "news", json!([numbered(5)]));
    for consumer in [all, some] {
        assert_eq!(consumer.next()["body"], "5");
        assert_eq!(consumer.stop(), [] as [Value; 0]);
    }
    until(|| {
        let groups = &node.get("topics/news")["groups"];
        groups.list().is_empty().then_some(()).ok_or(groups.to_string())
    });
}

pub fn a_lite_pull_consumer_commits(node: &Node, client: &Client) {
    client.send("batch", "lite", json!([{"body": "a"}, {"body": "b"}]));
    let polled = client.attempt(json!({"op": "poll", "topic": "lite", "group": "g", "count": 2}));
    assert_eq!(polled.unwrap()["bodies"], json!(["a", "b"]));
    node.await_counts("lite", "g", [0; 4]);
}

pub fn a_new_group_starts_where_rocketmq_would(jvm: &Jvm) {
    let node = Node::start("test_clock = true");
    let publish_and_wait = |body: &str, duration| {
        node.publish("t", json!({"body": body}));
        node.advance(duration);
    };
    let expect = |group: &str, options: Value, earlier: &[&str]| {
        let consumer = jvm.client(&node, options).consume("t", group);
        assert_eq!(consumer.bodies(earlier.len()), earlier, "{group}");
        node.await_counts("t", group, [0; 4]);
        consumer
    };
    publish_and_wait("1", "1h");
    let between = node.get("clock")["now"].millis();
    publish_and_wait("2", "1h");
    let mut consumers = vec![
        expect(
            "at-a-time",
            json!({"from": "CONSUME_FROM_TIMESTAMP", "timestamp": between}),
            &["2"],
        ),
        expect("on-a-young-topic", json!({"from": "CONSUME_FROM_LAST_OFFSET"}), &["1", "2"]),
    ];
    node.advance("20h");
    consumers.push(expect("on-an-old-topic", json!({"from": "CONSUME_FROM_LAST_OFFSET"}), &[]));
    consumers.push(expect("first", json!({"from": "CONSUME_FROM_FIRST_OFFSET"}), &["1", "2"]));
    publish_and_wait("3", "1s");
    assert!(consumers.iter().all(|consumer| consumer.next()["body"] == "3"));
}

pub fn failures_climb_the_ladder_and_die(jvm: &Jvm) {
    // Every level is a day longer than the one before, so only the test clock ends a wait.
    let levels: Vec<_> = (1..=18).map(|level| format!("{level}d")).collect();
    let node = Node::start(&format!("test_clock = true\ndelay_levels = {levels:?}"));
    let cases = [
        ("default", json!({}), (3..=18).collect()),
        ("few", json!({"maxReconsumeTimes": 2}), vec![3, 4]),
        ("many", json!({"maxReconsumeTimes": 18, "retryLevel": 1}), vec![1; 18]),
        ("none", json!({"retryLevel": -1}), vec![]),
    ];
    for (topic, options, levels) in cases {
        let client = jvm.client(&node, options);
        let sent = client.send("sync", topic, json!([{"body": "x", "fail": "99"}]));
        let consumer = client.consume(topic, "g");
        let expect_delivery = |times: usize| {
            let message = consumer.next();
            assert_eq!(message["reconsumeTimes"], times);
            assert_eq!([&message["msgId"], &message["topic"]], [&sent["msgIds"][0], &topic.into()]);
        };
        for (times, level) in levels.iter().enumerate() {
            expect_delivery(times);
            for wait in [format!("{}h", level * 24 - 1), "1h".to_owned()] {
                node.await_counts(topic, "g", [0, 0, 1, 0]);
                assert_eq!(consumer.arrived().count(), 0);
                node.advance(&wait);
            }
        }
        expect_delivery(levels.len());
        node.await_counts(topic, "g", [0, 0, 0, 1]);
        let dead = node.get(&format!("topics/{topic}/groups/g/dead"));
        assert_eq!(dead["messages"][0]["attempt"], levels.len() + 1);
        assert_eq!(consumer.stop(), [] as [Value; 0]);
    }
}
