//! Errors, and answers that a healthy server does not give on request.

use std::time::Duration;

use laterq_client::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;

use crate::Broker;

#[tokio::test]
async fn a_refusal_carries_its_status_code_and_detail() {
    let Broker { topic, .. } = &Broker::start().await;
    let error = topic.send(Message::text("").delay("5000")).await.unwrap_err();
    assert_eq!((error.status(), error.code()), (Some(400), Some(&ErrorCode::InvalidRequest)));
    assert!(error.to_string().contains("\"5000ms\""), "{error}");
    assert!(!error.is_retryable());
}

#[tokio::test]
async fn a_name_cannot_reach_another_route() {
    let Broker { topic, .. } = &Broker::start().await;
    topic.send(Message::text("")).await.unwrap();
    for name in ["..", "", "../..", "a/b"] {
        assert!(matches!(topic.group(name).delete().await, Err(Error::Invalid(_))), "{name}");
    }
    assert!(matches!(topic.message("..").await, Err(Error::Invalid(_))));
    assert!(topic.message("../forecast").await.unwrap_err().is_not_found());
    topic.info().await.unwrap();
}

#[test]
fn a_bad_url_is_refused_without_repeating_its_password() {
    for url in ["localhost:7460", "ftp://host", "http://user:hunter2@host"] {
        let error = Client::new(url).unwrap_err().to_string();
        assert!(error.starts_with("url: ") && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_refused_connection_and_a_lost_answer_are_told_apart() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let error = Client::new(&url).unwrap().now().await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }) && error.is_retryable(), "{error:?}");

    let _silent = socket.listen(8).unwrap();
    let client = Client::builder(url).timeout(Duration::from_millis(50)).build().unwrap();
    for error in [client.now().await.unwrap_err(), client.backup().await.unwrap_err()] {
        assert!(matches!(error, Error::NoAnswer { .. }) && error.is_retryable(), "{error:?}");
    }
}

#[tokio::test]
async fn empty_pages_before_the_end_are_passed_over() {
    let topic = r#"{"name":"t","retention":"1h","dedup_window":"1h","scheduled":0,"groups":[]}"#;
    let (url, requests) = answer(vec![
        ("200 OK", r#"{"topics":[],"next":"c1","later":true}"#.to_owned()),
        ("200 OK", format!(r#"{{"topics":[{topic}],"next":"c2"}}"#)),
        ("200 OK", r#"{"topics":[],"next":null}"#.to_owned()),
    ])
    .await;
    let builder = Client::builder(format!("{url}/behind/")).token("s3cret");
    let client = builder.clone().build().unwrap();
    let shown = format!("{builder:?} {client:?} {:?}", client.topics());
    assert!(!shown.contains("s3cret"), "{shown}");
    assert_eq!(client.topics().all().await.unwrap().len(), 1);

    let last = requests.await.unwrap().pop().unwrap();
    assert!(last.starts_with("GET /behind/v1/topics?cursor=c2 "), "{last}");
    assert!(last.contains("authorization: Bearer s3cret\r\n"), "{last}");
}

#[tokio::test]
async fn redirects_and_error_pages_are_reported() {
    let (url, _) = answer(vec![
        ("307 Temporary Redirect\r\nlocation: /elsewhere", String::new()),
        ("502 Bad Gateway", "<html>".to_owned()),
    ])
    .await;
    let client = Client::new(url).unwrap();
    for (status, retryable) in [(307, false), (502, true)] {
        let error = client.now().await.unwrap_err();
        assert!(matches!(error, Error::UnexpectedReply { .. }), "{error:?}");
        assert_eq!((error.status(), error.is_retryable()), (Some(status), retryable));
    }
}

/// Gives each of `replies` to one GET, and then the heads of those requests.
async fn answer(replies: Vec<(&'static str, String)>) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serve = async move {
        let mut heads = Vec::new();
        for (status, body) in replies {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
            heads.push(head);
            let reply = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}");
            stream.write_all(reply.as_bytes()).await.unwrap();
        }
        heads
    };
    (url, tokio::spawn(serve))
}
