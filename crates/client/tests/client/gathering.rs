//! Which calls share a request. The shared scenarios check each caller's answer.
//!
//! On a test's one thread, calls that are joined all wait before the first request leaves.

use laterq_client::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

/// Answers one request, and gives its body.
async fn answer(listener: &TcpListener, reply: &str) -> String {
    let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
    while !request.ends_with(b"}") {
        assert_ne!(stream.read_buf(&mut request).await.unwrap(), 0);
    }
    let reply = format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{reply}");
    stream.write_all(reply.as_bytes()).await.unwrap();
    String::from_utf8(request).unwrap().split_once("\r\n\r\n").unwrap().1.to_owned()
}

async fn mock() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn cancels_share_a_request_in_order_until_an_id_comes_again() {
    let (listener, url) = mock().await;
    let topic = Client::new(url).unwrap().topic("t");
    let cancel = |id| topic.cancel(Selection::id(id).tag("x"));
    let none = r#"{"cancelled":0,"too_late":0,"messages":[]}"#;
    let server = async { [answer(&listener, none).await, answer(&listener, none).await] };
    let calls =
        async { tokio::try_join!(biased; cancel("b"), cancel("a"), cancel("b"), cancel("c")) };
    let (reports, requests) = tokio::join!(calls, server);
    reports.unwrap();
    assert_eq!(requests, [r#"{"ids":["b","a"],"tag":"x"}"#, r#"{"ids":["b","c"],"tag":"x"}"#]);
}

#[tokio::test]
async fn a_call_that_was_given_up_before_it_left_is_not_sent() {
    let (listener, url) = mock().await;
    let group = Client::new(url).unwrap().topic("t").group("g");
    tokio::select! {
        biased;
        result = group.ack(["dropped"]) => panic!("{result:?}"),
        () = async {} => {}
    }
    let (settled, request) =
        tokio::join!(group.ack(["kept"]), answer(&listener, r#"{"done":1,"stale":[]}"#));
    assert_eq!((settled.unwrap().done, request.as_str()), (1, r#"{"receipts":["kept"]}"#));
}
