//! The port's settings, bounds and refusals.

use std::io::Write;

use laterq_fuzz::fuzz;
use laterq_services::{Laterq, tools};
use serde_json::{Value, json};

use crate::node::{Node, until};
use crate::raw::Raw;

#[test]
#[ignore = "needs the binary"]
fn port_0_is_reported_and_routes_name_the_advertised_address() {
    let mut command = Laterq::command().unwrap();
    command.env("LATERQ_ROCKETMQ_LISTEN", "127.0.0.1:0");
    let server = Laterq::with_command(command, "rocketmq_advertise = 'localhost:1'", &[]).unwrap();
    let address = until(|| {
        let log = server.log();
        let line =
            log.lines().find_map(|it| it.strip_prefix("laterq listening for RocketMQ clients on "));
        line.map(str::to_owned).ok_or(log.clone())
    });
    let node = Node { server, address };
    let mut client = Raw::connect(&node);
    let mut body = |code| {
        serde_json::from_slice::<Value>(&client.call(code, json!({"topic": "t"}), b"").body)
            .unwrap()
    };
    let (route, cluster) = (body(105), body(106));
    assert_eq!(route["brokerDatas"][0]["brokerAddrs"]["0"], "localhost:1");
    assert_eq!(cluster["brokerAddrTable"]["laterq-localhost-1"], route["brokerDatas"][0]);
    assert_eq!(node.get("topics")["topics"], json!([]));
}

#[test]
#[ignore = "needs the binary"]
fn unsafe_or_senseless_addresses_stop_the_start() {
    for (flags, reason) in [
        ("--rocketmq-listen 0.0.0.0:0", "rocketmq_listen: 0.0.0.0:0 is beyond loopback"),
        ("--rocketmq-listen 9876", "rocketmq_listen: \"9876\" is not an address"),
        ("--rocketmq-advertise localhost:1", "is set without rocketmq_listen"),
        ("--rocketmq-listen 127.0.0.1:0 --rocketmq-advertise localhost", "is not a host and port"),
    ] {
        let mut serve = Laterq::command().unwrap();
        serve.args(["serve", "--listen", "127.0.0.1:0"]).args(flags.split(' '));
        let refusal = tools::output(&mut serve).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
#[ignore = "needs the binary"]
fn a_refused_request_stores_nothing_and_leaves_the_connection_open() {
    let node = Node::start("max_body_size = '64KiB'\nmax_request_size = '1MiB'");
    let mut client = Raw::connect(&node);
    let mut bomb = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&vec![0; 4 << 20]).unwrap();
    for (fields, body, reason) in [
        (json!({"topic": "t"}), vec![0; 2 << 20], "request: is larger than 1048576 bytes"),
        (json!({"topic": "t"}), vec![0; 65_537], "body: has 65537 bytes"),
        (json!({"topic": "t", "sysFlag": 1}), bomb.finish().unwrap(), "within the limit of 65536"),
        (json!({"topic": "t", "batch": true}), vec![9; 30], "batch: message 0 is cut short"),
        (json!({"topic": "t", "properties": "DELAY\u{1}soon"}), vec![], "DELAY: \"soon\" is not"),
        (json!({"topic": "a b"}), vec![], "topic: \"a b\" has a character"),
        (json!({}), vec![], "topic: is missing"),
    ] {
        client.call(10, fields, &body).assert_refused(13, reason);
    }
    let consumer =
        json!({"groupName": "g", "subscriptionDataSet": [{"topic": "t", "classFilterMode": true}]});
    client.call(
        34,
        json!({}),
        json!({"clientID": "c", "consumerDataSet": [consumer]}).to_string().as_bytes(),
    );
    client.try_pull(0, "*").assert_refused(3, "does not serve class filters");
    client.call(28, json!({}), b"").assert_refused(3, "does not serve request code 28");
    assert_eq!(node.get("topics")["topics"], json!([]));
}

#[test]
#[ignore = "needs the binary"]
fn refusals_show_in_the_log_without_flooding_it() {
    let node = Node::start("");
    let mut client = Raw::connect(&node);
    for number in 0..200 {
        client.call(10, json!({"topic": format!("bad name {number}")}), b"");
    }
    let ambiguous = r#"{"clientID":"c","consumerDataSet":[{"groupName":"g%"}]}"#;
    for _ in 0..200 {
        Raw::connect(&node).call(34, json!({}), ambiguous.as_bytes());
    }
    Raw::connect(&node).stream.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    for what in ["bad name", "makes it ambiguous", "did not send a RocketMQ frame"] {
        let count = || node.server.log().lines().filter(|line| line.contains(what)).count();
        let lines = until(|| Some(count()).filter(|&lines| lines > 0).ok_or(what.into()));
        assert!(lines <= 30, "{}", node.server.log());
    }
}

#[test]
#[ignore = "needs the binary"]
fn a_token_that_a_reload_removes_stops_working_on_an_open_connection() {
    let node = Node::with_tokens("");
    let mut client = Raw { secret: Some("producer-secret"), ..Raw::connect(&node) };
    let send = |client: &mut Raw| client.call(10, json!({"topic": "shop%a"}), b"x");
    assert_eq!(send(&mut client).head["code"], 0);
    let file = node.server.folder().join("laterq.toml");
    let config = std::fs::read_to_string(&file).unwrap();
    std::fs::write(file, config.replace("producer-secret", "another-secret")).unwrap();
    node.server.signal("HUP");
    until(|| Some(send(&mut client)).filter(|it| it.head["code"] != 0).ok_or("a refusal".into()))
        .assert_refused(16, "fits no token");
    client.secret = Some("another-secret");
    assert_eq!(send(&mut client).head["code"], 0);
}

#[test]
#[ignore = "needs the binary"]
fn subscriptions_and_queues_take_only_a_part_of_the_memory() {
    let node = Node::start("max_memory = '256MiB'");
    let tags = (0..999).map(|number| number.to_string()).collect::<Vec<_>>().join("||");
    let topics = (0..20).map(|number| json!({"topic": format!("t{number}"), "subString": tags}));
    let consumer = json!({"groupName": "g", "subscriptionDataSet": Vec::from_iter(topics)});
    let heartbeat = json!({"clientID": "c", "consumerDataSet": [consumer]});
    let queues = (0..2_000)
        .map(|it| json!({"topic": format!("t{}", it / 4), "brokerName": "b", "queueId": it % 4}));
    let lock = json!({"consumerGroup": "g", "mqSet": Vec::from_iter(queues)});
    for (code, body) in [(34, heartbeat.to_string()), (41, lock.to_string())] {
        let ask = || {
            let mut client = Raw::connect(&node);
            (client.call(code, json!({}), body.as_bytes()), client)
        };
        until(|| (ask().0.head["code"] == 0).then_some(()).ok_or("room".into()));
        let mut admitted = Vec::new();
        while let (reply, client) = ask()
            && reply.head["code"] == 0
        {
            admitted.push(client);
            assert!(admitted.len() < 200, "request {code} is never refused");
        }
        assert!(node.server.log().contains("raise max_memory"), "{}", node.server.log());
        assert_eq!(Raw::connect(&node).call(10, json!({"topic": "t"}), b"x").head["code"], 0);
    }
}

#[test]
#[ignore = "needs the binary"]
fn replies_that_nobody_reads_are_refused_beyond_their_budget() {
    let node = Node::start("max_inflight_reply_size = '4MiB'\nclient_timeout = '1h'");
    let mut client = Raw::connect(&node);
    let heartbeat =
        json!({"clientID": "c".repeat(100_000), "consumerDataSet": [{"groupName": "g"}]});
    client.call(34, json!({}), heartbeat.to_string().as_bytes());
    let members = client.frame(38, &json!({"consumerGroup": "g"}), b"");
    client.stream.write_all(&members.repeat(300)).unwrap();
    until(|| {
        let log = node.server.log();
        log.contains("raise max_inflight_reply_size").then_some(()).ok_or(log)
    });
}

#[test]
#[ignore = "needs the binary"]
fn a_full_budget_refuses_large_sends_until_it_has_room() {
    let node = Node::start("max_inflight_request_size = '1MiB'\nclient_timeout = '1h'");
    let mut client = Raw::connect(&node);
    let frame = client.frame(10, &json!({"topic": "t"}), &vec![0; 600 << 10]);
    let mut send = |size: usize, wanted: i32| {
        let reply = client.call(10, json!({"topic": "t"}), &vec![b'x'; size]);
        if reply.head["code"] == wanted { Ok(reply) } else { Err(reply.head.to_string()) }
    };
    // Whichever of the two is read second is refused.
    let (hog, refused) = until(|| {
        let mut hog = Raw::connect(&node);
        hog.stream.write_all(&frame[..frame.len() - 1]).unwrap();
        send(100, 0)?;
        Ok((hog, send(300 << 10, 2)?))
    });
    refused.assert_refused(2, "max_inflight_request_size");
    send(100, 0).unwrap();
    drop(hog);
    until(|| send(300 << 10, 0));
}

#[test]
#[ignore = "needs the binary"]
fn strangers_to_the_protocol_and_dawdlers_are_dropped() {
    let mut node = Node::start("client_timeout = '1s'\nidle_timeout = '1s'");
    let whole = Raw::connect(&node).frame(10, &json!({"topic": "t"}), b"body");
    let starts = [
        &b"POST / HTTP/1.1\r\n\r\n"[..],
        b"\0\xff\xff\xff\0\xf0\0\0",
        &whole[..whole.len() - 1],
        b"",
    ];
    // Its timeouts then begin only once all is written.
    node.server.pause();
    let clients = starts.map(|start| {
        let mut client = Raw::connect(&node);
        client.stream.write_all(start).unwrap();
        client
    });
    node.server.resume();
    let began = std::time::Instant::now();
    assert!(clients.into_iter().all(|mut client| client.read().is_none()));
    assert!(began.elapsed() < crate::node::PATIENCE, "a read timed out instead");

    // They hold for HTTP too.
    assert!(node.server.stop("TERM").unwrap().success());
    node.server.set_config("").unwrap();
    node.server.restart().unwrap();
    assert_eq!(node.get("topics")["topics"], json!([]));
}

#[test]
#[ignore = "needs the binary"]
fn every_request_with_damaged_fields_is_answered() {
    let node = Node::start("");
    let mut client = Raw::connect(&node);
    let fields = json!({
        "topic": "t", "consumerGroup": "g", "group": "g", "queueId": "0", "queueOffset": "1",
        "commitOffset": "1", "maxMsgNums": "32", "sysFlag": "5", "suspendTimeoutMillis": "0",
        "subscription": "a || b", "offset": "7", "delayLevel": "0", "maxReconsumeTimes": "16",
        "properties": "TAGS\u{1}a\u{2}TIMER_DELAY_MS\u{1}0", "bornTimestamp": "1", "recallHandle": "djEgdCBiIDEgeA==",
        "producerGroup": "p", "commitOrRollback": "8", "tranStateTableOffset": "7", "timestamp": "1800000000000",
        "key": "k", "maxNum": "2", "beginTimestamp": "0", "endTimestamp": "9223372036854775807",
        "invisibleTime": "1000", "expType": "SQL92", "exp": "a > 1", "extraInfo": "0 1 2 0 0 b 0 0 0a~r",
    });
    let body = r#"{"clientID":"c","consumerGroup":"g","topic":"t","mode":"POP","mqSet":[{"topic":"t","brokerName":"b","queueId":0}]}"#;
    fuzz(1_000, |mutator| {
        let code = *mutator.pick(&[
            10, 11, 11, 12, 14, 15, 17, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 41, 46, 105, 320,
            324, 370, 400, 401, 200_050, 200_051, 200_053,
        ]);
        let mut fields = fields.clone();
        fields["sysFlag"] =
            (*mutator.pick(if code == 11 { &["5", "4", "20"] } else { &["0", "0", "4"] })).into();
        let names: Vec<_> = fields.as_object().unwrap().keys().cloned().collect();
        for name in [(); 2].map(|()| mutator.pick(&names)) {
            fields[name] = mutator.text(fields[name].as_str().unwrap()).into();
        }
        // A pull must not be left to wait.
        (fields["suspendTimeoutMillis"], fields["pollTime"]) = ("0".into(), "0".into());
        let reply = client.call(code, fields, mutator.json(body).as_bytes());
        assert!(
            [0, 19, 20, 22].iter().any(|it| reply.head["code"] == *it)
                || reply.head["remark"].is_string()
        );
    });
    assert!(!node.server.log().contains("panicked"), "{}", node.server.log());
}
