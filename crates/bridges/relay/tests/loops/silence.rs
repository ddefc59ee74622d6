//! A broker that keeps its connections open, and does not answer.

use std::time::Duration;

use laterq_core::Body;
use laterq_relay::Bridges;

use crate::rig::{Rig, arrival};

#[tokio::test]
async fn a_call_that_never_returns_is_made_again_on_a_new_connection() {
    for call in ["fetch", "refuse", "acknowledge", "send"] {
        let mut rig = Rig::start();
        rig.stop().await;
        rig.broker.log.lock().hangs_in = Some(call);
        let bridge = rig.broker.bridge().with_time_limit(Duration::from_millis(100));
        rig.bridges = Bridges::start(&rig.engine, vec![bridge]);
        let reasons = rig.take([arrival("bad", &[("laterq_delay", "soon")]), arrival("a", &[])]);
        assert_eq!(reasons.await.len(), 1, "{call}");

        let (batch, _answer) = rig.sent().await;
        assert_eq!((batch.len(), &batch[0].message.content.body), (1, &Body::text("a")), "{call}");
        assert_eq!(rig.broker.log.lock().hangs_in, None);
    }
}
