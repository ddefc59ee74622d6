//! What gathering sends must not change. The shared scenarios cover the rest.

use std::time::Duration;

use laterq_client::*;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::task::JoinSet;

use crate::{Broker, texts};

#[tokio::test]
async fn sends_keep_their_order_across_batches() {
    let Broker { topic, .. } = &Broker::start().await;
    let bodies: Vec<_> = (0..2500).map(|number| number.to_string()).collect();
    let (mut sends, order) =
        (JoinSet::new(), std::sync::Arc::new(std::sync::Mutex::new(Vec::new())));
    for body in bodies {
        let (topic, order) = (topic.clone(), order.clone());
        sends.spawn(async move {
            order.lock().unwrap().push(body.clone());
            topic.send(Message::text(body)).await.unwrap()
        });
    }
    sends.join_all().await;
    let stored = topic.messages(MessageFilter::new()).page_size(1000).all().await.unwrap();
    assert_eq!(texts(&stored), *order.lock().unwrap());
}

#[tokio::test]
async fn without_retries_each_send_of_a_lost_batch_fails_and_has_no_dedup_id() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let topic =
        Client::new(format!("http://{}", listener.local_addr().unwrap())).unwrap().topic("t");
    let hang_up = async {
        let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"]") {
            assert_ne!(stream.read_buf(&mut request).await.unwrap(), 0);
        }
        String::from_utf8(request).unwrap()
    };
    let send = |text| topic.send(Message::text(text));
    let (first, second, request) = tokio::join!(send("a"), send("b"), hang_up);
    assert!(request.ends_with(r#"[{"body":"a"},{"body":"b"}]"#), "{request}");
    for result in [first, second] {
        assert!(matches!(result, Err(Error::NoAnswer { .. })), "{result:?}");
    }
}

#[tokio::test]
async fn a_send_that_was_given_up_holds_up_no_other() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let builder = Client::builder(format!("http://{}", listener.local_addr().unwrap()));
    let topic = builder.timeout(Duration::MAX).build().unwrap().topic("t");
    let mut silent = Vec::new();
    for _ in 0..2 {
        tokio::select! {
            result = topic.send(Message::text("")) => panic!("{result:?}"),
            () = async {
                let mut stream = listener.accept().await.unwrap().0;
                stream.read_u8().await.unwrap();
                silent.push(stream);
            } => {}
        }
    }
    assert_eq!(silent.len(), 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_runtime_that_ends_with_sends_waiting_leaves_the_client_working() {
    let Broker { topic, .. } = &Broker::start().await;
    let shared = topic.clone();
    let short_lived = move || {
        Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            for _ in 0..5000 {
                let topic = shared.clone();
                tokio::spawn(async move { topic.send(Message::text("abandoned")).await });
            }
            tokio::task::yield_now().await;
        });
    };
    tokio::task::spawn_blocking(short_lived).await.unwrap();
    assert_eq!(topic.send(Message::text("")).await.unwrap().outcome, PublishOutcome::Created);
}
