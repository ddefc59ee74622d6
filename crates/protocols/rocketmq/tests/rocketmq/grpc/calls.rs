//! Single calls, and what clients send only by accident.

use std::io::Write;

use flate2::write::GzEncoder;
use futures_util::future::select_all;
use serde_json::json;
use tokio::runtime::Runtime;

use super::raw::{Answer, Fields, Raw};
use crate::node::{ADMIN, Json, Node, until};

const OK: &str = "20000";
const HANDLE: [u32; 3] = [2, 3, 12];
const ATTEMPT: [u32; 3] = [2, 3, 16];

#[test]
#[ignore = "needs the binary"]
fn damaged_and_oversized_calls_are_refused_and_the_connection_lives_on() {
    let (node, runtime) = (Node::start("max_body_size = '1MiB'"), Runtime::new().unwrap());
    runtime.block_on(async {
        let raw = Raw::connect(&node).await;
        // The rest of these never comes.
        for (start, wanted) in [
            (b"\0\xff\xff\xff\xff", "41300 request: is larger than"),
            (b"\x01\0\0\0\x09", "50500 laterq does not serve compressed calls"),
        ] {
            let (response, _open) = raw.begin("SendMessage", start.to_vec(), false).await;
            Answer::of(response).await.expect(wanted);
        }
        let (cut_short, _) = raw.begin("SendMessage", b"\0\0\0\0\x09abc".to_vec(), true).await;
        Answer::of(cut_short).await.expect("40000 request: is damaged: it ends early");

        let packed = |bytes: usize| {
            let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&vec![b'x'; bytes]).unwrap();
            send("t", Fields::of(3, "id").and_number(5, 2), gzip.finish().unwrap())
        };
        for (request, wanted) in [
            (Fields(b"\x0a\x7f".to_vec()), "40000 request: is damaged"),
            (Fields(b"\x0a\0".repeat(100_000)), "41300 request: has over 65536 fields"),
            (send("t", Fields(b"\x12\0".repeat(100_000)), "x"), "41300 request: has over"),
            (Fields::default(), "40000 messages: give one or more"),
            (send("a b", Fields::of(3, "id"), "x"), "40000 topic: "),
            (send("t", Fields::of(3, "id").and(1, "a\x02KEYS\x01b"), "x"), "40007 property: "),
            (send("t", Fields::of(3, "id"), vec![0; (1 << 20) + 1]), "40000 body: has 1048577"),
            (packed((1 << 20) + 1), "40000 body: cannot be decompressed within the limit"),
            (packed(3), OK),
        ] {
            raw.call("SendMessage", &request).await.expect(wanted);
        }
        let nothing = &Fields::default();
        raw.call("PullMessage", nothing).await.expect("50500 laterq does not serve reading by");
        raw.call("Unknown", nothing).await.expect("50500 laterq does not serve the method");
        let lite = Fields::of(2, Fields::default().and_number(1, 5));
        raw.call("Telemetry", &lite).await.expect("grpc 12 laterq does not serve lite topics");
        let wrong = Fields::default().and_number(1, 2).and(2, "a >");
        raw.call("Telemetry", &push_settings("t", wrong)).await.expect("grpc 3 subscription: ");
        let route = &Fields::of(1, name("t")).and(2, Fields::default().and_number(1, 1));
        raw.call("QueryRoute", route).await.expect("40010 subscription: ");
        raw.as_client("other").call("QueryRoute", route).await.expect(OK);
        raw.call("Telemetry", &push_settings("t", Fields::default())).await;
        raw.call("QueryRoute", route).await.expect(OK);
    });
    assert_eq!(Vec::from_iter(node.stored("t").iter().map(|it| it["body"].text())), ["xxx"]);
}

#[test]
#[ignore = "needs the binary"]
fn an_unfinished_send_times_out() {
    let node = Node::start("client_timeout = '5s'");
    Runtime::new().unwrap().block_on(async {
        // The same timeout holds for a connection's first bytes.
        node.server.pause();
        let raw = Raw::connect(&node).await;
        node.server.resume();
        let (response, _open) = raw.begin("SendMessage", b"\0\0\0\0\x09abc".to_vec(), false).await;
        Answer::of(response).await.expect("40000 request: is damaged: it ends early, or comes too");
    });
}

#[test]
#[ignore = "needs the binary"]
fn unfinished_sends_stay_within_the_budget() {
    let node = Node::start("max_memory = '128MiB'\nclient_timeout = '10m'");
    Runtime::new().unwrap().block_on(async {
        let (raw, mut waiting, mut open) = (Raw::connect(&node).await, Vec::new(), Vec::new());
        let mut start = send("t", Fields::of(3, "id"), vec![0; 1 << 20]).framed();
        start.pop();
        for _ in 0..64 {
            let (response, stream) = raw.begin("SendMessage", start.clone(), false).await;
            waiting.push(Box::pin(Answer::of(response)));
            open.push(stream);
        }
        select_all(&mut waiting).await.0.expect("42900");
        // Consumers still get through.
        Raw::connect(&node).await.call("ReceiveMessage", &glance("t")).await.expect("40401");
    });
}

#[test]
#[ignore = "needs the binary"]
fn tokens_decide_who_may_do_what() {
    let (node, runtime) = (Node::with_tokens(""), Runtime::new().unwrap());
    let (order, topic) = (send("shop%a", Fields::of(3, "id"), "x"), Fields::of(1, name("shop%a")));
    let ack = Fields::of(1, name("g")).and(2, name("shop%a")).and(3, Fields::of(2, "x"));
    let end = topic.clone().and(3, "1").and_number(4, 1);
    let recall = topic.clone().and(2, "id.djEgc2hvcCVhIGIgMSB4");
    runtime.block_on(async {
        let mut raw = Raw::connect(&node).await;
        for (secret, method, request, wanted) in [
            (None, "QueryRoute", &topic, "40100 Signature: is missing"),
            (None, "Telemetry", &topic, "grpc 16 Signature: is missing"),
            (Some("wrong"), "SendMessage", &order, "40100 Signature: fits no token"),
            (Some("consumer-secret"), "SendMessage", &order, "40300"),
            (Some("consumer-secret"), "EndTransaction", &end, "40300"),
            (Some("consumer-secret"), "RecallMessage", &recall, "40300"),
            (Some("producer-secret"), "SendMessage", &send("b", Fields::of(3, "id"), "x"), "40300"),
            (Some("producer-secret"), "SendMessage", &order, OK),
            (Some("producer-secret"), "ReceiveMessage", &receive("shop%a", ""), "40300"),
            (Some("producer-secret"), "AckMessage", &ack, "40300"),
            (
                Some("producer-secret"),
                "Telemetry",
                &push_settings("shop%a", Fields::default()),
                "grpc 7",
            ),
            (Some("consumer-secret"), "ReceiveMessage", &receive("shop%a", ""), OK),
            (Some(ADMIN), "AckMessage", &ack, "40013"),
        ] {
            raw.secret = secret;
            raw.call(method, request).await.expect(wanted);
        }
    });
    assert_eq!(node.stored("shop.a").len(), 1);
}

#[test]
#[ignore = "needs the binary"]
fn what_a_push_consumer_loses_comes_again_and_spends_no_attempt() {
    let (node, runtime) = (Node::start(""), Runtime::new().unwrap());
    node.publish("t", json!([{"body": "from HTTP", "key": "K"}]));
    let raw = runtime.block_on(Raw::connect(&node));
    let take = |raw: &Raw, attempt_id: &str| {
        let answer = runtime.block_on(raw.call("ReceiveMessage", &receive("t", attempt_id)));
        let message = answer.expect(OK).messages.remove(1);
        let seen = [&[2, 4][..], &[2, 3, 2], &ATTEMPT].map(|path| message.text(path));
        assert_eq!(seen, ["from HTTP", "K", "1"]);
        Fields::of(1, name("g")).and(2, name("t")).and(3, message.text(&HANDLE))
    };
    // The reply is lost, then the client stops, and then its connection breaks.
    take(&raw, "first");
    let outdated = take(&raw, "first");
    runtime.block_on(raw.call("NotifyClientTermination", &Fields::default())).expect(OK);
    node.await_counts("t", "g", [1, 0, 0, 0]);
    take(&raw, "second");
    drop(raw);
    node.await_counts("t", "g", [1, 0, 0, 0]);

    let [raw, other] = [(); 2].map(|()| runtime.block_on(Raw::connect(&node)));
    let latest = take(&raw, "third");
    runtime.block_on(other.call("ChangeInvisibleDuration", &outdated)).expect("40013");
    runtime.block_on(other.call("ForwardMessageToDeadLetterQueue", &latest)).expect(OK);
    node.await_counts("t", "g", [0, 0, 0, 1]);
}

#[test]
#[ignore = "needs the binary"]
fn an_ack_counts_although_the_termination_overtook_it() {
    let (node, runtime) = (Node::start(""), Runtime::new().unwrap());
    node.publish("t", json!([{"body": "finished"}, {"body": "unfinished"}]));
    let raw = runtime.block_on(Raw::connect(&node));
    runtime.block_on(async {
        let received = raw.call("ReceiveMessage", &receive("t", "")).await.expect(OK);
        let entry = Fields::of(2, received.messages[1].text(&HANDLE));
        let ack = Fields::of(1, name("g")).and(2, name("t")).and(3, entry);
        let (response, mut rest) = raw.begin("AckMessage", Vec::new(), false).await;
        raw.call("NotifyClientTermination", &Fields::default()).await.expect(OK);
        rest.send_data(ack.framed().into(), true).unwrap();
        Answer::of(response).await.expect(OK);
    });
    node.await_counts("t", "g", [1, 0, 0, 0]);
}

#[test]
#[ignore = "needs the binary"]
fn the_first_fifo_message_finds_the_groups_of_grpc_consumers_ordered() {
    let (node, runtime) = (Node::start(""), Runtime::new().unwrap());
    let raw = runtime.block_on(Raw::connect(&node));
    runtime.block_on(raw.call("ReceiveMessage", &glance("t"))).expect("40401");
    node.http("PUT topics/t/groups/over-http", json!({}));
    let ordered = || {
        ["g", "over-http"].map(|it| node.get(&format!("topics/t/groups/{it}"))["ordered"] == true)
    };
    runtime.block_on(raw.call("SendMessage", &send("t", Fields::of(3, "id"), "x"))).expect(OK);
    assert_eq!(ordered(), [false, false]);
    let fifo = send("t", Fields::of(3, "id").and(17, "A"), "x");
    runtime.block_on(raw.call("SendMessage", &fifo)).expect(OK);
    assert_eq!(ordered(), [true, false]);
    assert_eq!(node.stored("t")[1]["order_key"], "A");
}

#[test]
#[ignore = "needs the binary"]
fn a_stop_spends_no_attempt_and_leaves_transactions_open() {
    let (mut node, runtime) = (Node::start(""), Runtime::new().unwrap());
    node.publish("t", json!([{"body": "held"}]));
    let raw = runtime.block_on(Raw::connect(&node));
    let half = send("paid", Fields::of(3, "id").and_number(6, 4), "half");
    let sent = runtime.block_on(raw.call("SendMessage", &half)).expect(OK);
    let settings = push_settings("t", Fields::default()).framed();
    let _telemetry = runtime.block_on(raw.begin("Telemetry", settings, false));
    runtime.block_on(raw.call("ReceiveMessage", &receive("t", ""))).expect(OK);
    assert!(node.server.stop("TERM").unwrap().success());
    node.server.restart().unwrap();

    let raw = runtime.block_on(Raw::connect(&node));
    let again = runtime.block_on(raw.call("ReceiveMessage", &receive("t", ""))).expect(OK);
    assert_eq!(again.messages[1].text(&ATTEMPT), "1");
    let id = sent.messages[0].text(&[2, 3]);
    let commit = Fields::of(1, name("paid")).and(3, id).and_number(4, 1);
    for _ in 0..2 {
        runtime.block_on(raw.call("EndTransaction", &commit)).expect(OK);
    }
    assert_eq!(node.stored("paid").len(), 1);
}

pub fn a_silent_consumer_loses_its_leases(node: &Node) {
    let runtime = Runtime::new().unwrap();
    node.publish("silent", json!([{"body": "held"}]));
    let raw = runtime.block_on(Raw::connect(node));
    runtime.block_on(raw.call("ReceiveMessage", &receive("silent", ""))).expect(OK);
    // On the same connection, another client goes on calling.
    let other = raw.as_client("other");
    let again = until(|| {
        let answer = runtime.block_on(other.call("ReceiveMessage", &receive("silent", "")));
        answer.messages.get(1).cloned().ok_or(answer.status)
    });
    assert_eq!(again.text(&ATTEMPT), "1");
}

fn name(name: &str) -> Fields {
    Fields::of(2, name)
}

fn send(topic: &str, system: Fields, body: impl AsRef<[u8]>) -> Fields {
    Fields::of(1, Fields::of(1, name(topic)).and(3, system).and(4, body))
}

/// As a push consumer of the group `g`.
fn receive(topic: &str, attempt_id: &str) -> Fields {
    let request = Fields::of(1, name("g")).and(2, Fields::of(1, name(topic))).and_number(4, 8);
    request.and_number(6, 1).and(7, Fields::default().and_number(1, 20)).and(8, attempt_id)
}

fn glance(topic: &str) -> Fields {
    receive(topic, "").and(7, Fields::default().and_number(1, 0))
}

fn push_settings(topic: &str, filter: Fields) -> Fields {
    let subscribing = Fields::of(1, name("g")).and(2, Fields::of(1, name(topic)).and(2, filter));
    Fields::of(2, Fields::of(6, subscribing).and_number(1, 2))
}
