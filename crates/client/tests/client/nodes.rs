//! A client with several URLs, and calls that must not be cut short or repeated.

use std::time::Duration;

use laterq_client::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::Broker;

#[tokio::test]
async fn any_call_passes_over_a_node_that_cannot_be_reached() {
    let broker = Broker::start().await;
    // It holds its port, and refuses connections.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let down = format!("http://{}/prefix/", closed.local_addr().unwrap());

    let topic = Client::new(format!("{down}, {}", broker.server.url())).unwrap().topic("orders");
    topic.send(Message::text("").key("a b").delay("1h")).await.unwrap();
    assert_eq!(topic.messages(MessageFilter::new().key("a b")).all().await.unwrap().len(), 1);

    let all_down = Client::new(format!("{down},{down}")).unwrap().alive().await;
    assert!(matches!(all_down, Err(Error::Unreachable { .. })), "{all_down:?}");
    assert!(matches!(Client::new(format!("{down},")), Err(Error::Invalid(_))));
}

#[tokio::test]
async fn a_shift_whose_answer_is_lost_is_not_sent_to_the_next_node() {
    let broker = Broker::start().await;
    let sent = broker.topic.send(Message::text("").tenant("a").delay("1h")).await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let urls = format!("http://{},{}", listener.local_addr().unwrap(), broker.server.url());
    let topic = Client::builder(urls).retry_for(Duration::MAX).build().unwrap().topic("orders");

    let hang_up = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let shift = topic.reschedule(Selection::matching(Where::new().tenant("a")), Due::shift("1h"));
    let (lost, _) = tokio::join!(shift, hang_up);
    assert!(matches!(lost, Err(Error::NoAnswer { .. })), "{lost:?}");
    assert_eq!(topic.message(&sent.id).await.unwrap().due_at, sent.due_at);
}

#[tokio::test]
async fn a_change_by_conditions_outlasts_the_timeout() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, timeout) =
        (format!("http://{}", listener.local_addr().unwrap()), Duration::from_millis(50));
    let topic = Client::builder(url).timeout(timeout).build().unwrap().topic("orders");
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            // A client that could not connect in time has sent nothing.
            if stream.read_u8().await.is_ok() {
                tokio::time::sleep(4 * timeout).await;
                let reply =
                    "HTTP/1.1 200 OK\r\n\r\n{\"cancelled\":7,\"too_late\":0,\"messages\":[]}";
                stream.write_all(reply.as_bytes()).await.unwrap();
                stream.shutdown().await.unwrap();
                _ = stream.read_to_end(&mut Vec::new()).await;
            }
        }
    });
    let report = loop {
        match topic.cancel(Selection::matching(Where::new().tenant("a"))).await {
            Err(Error::Unreachable { .. }) => {}
            report => break report.unwrap(),
        }
    };
    assert_eq!(report.cancelled, 7);
}
