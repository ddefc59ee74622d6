//! Entries that are in the stream once more.

use laterq_bridge_conformance::{Config, Fixture, Node, eventually, now, unique};
use laterq_services::shared_url;
use redis::{Cmd, cmd};

use crate::Redis;
use crate::places::link;

#[tokio::test]
#[ignore = "needs Redis"]
async fn entries_that_come_back_are_passed_over_and_new_ones_with_their_ids_are_not() {
    let (url, stream) = (shared_url(Redis::SHARED_URL).unwrap(), unique("in"));
    let config = Config::from_page(Redis::PAGE, 0).with("url", &*url).without("target");
    let (config, link) = (config.with("intake", format!("stream:{stream}")), link(&url));
    let mut node = Node::start::<Redis>(&config).await;
    node.forget_ids().await;
    let time = now();
    for (bodies, expected) in
        [(&["a", "b"][..], "ab"), (&["a", "b", "c"], "abc"), (&["d", "e", "f"], "abcdef")]
    {
        node.stop_bridge().await;
        link.query::<()>(&stream, &Cmd::del(&stream)).await.unwrap();
        for (number, body) in bodies.iter().enumerate() {
            let mut add = cmd("XADD");
            add.arg(&stream).arg(format!("{time}-{number}"));
            add.arg(&["body", body, "laterq_delay", "1h"]);
            link.query::<()>(&stream, &add).await.unwrap();
        }
        node.start_bridge::<Redis>(&config);
        let is_empty = || async {
            (link.query::<u64>(&stream, &Cmd::xlen(&stream)).await == Ok(0)).then_some(())
        };
        eventually("the stream run empty", is_empty).await;
        assert_eq!(node.scheduled().await.concat(), expected);
    }
}
