//! What happens within one key.

use laterq_relay::header;

use crate::scene::Scene;
use crate::{Letter, Node};

pub async fn publishes_and_cancels_apply_in_arrival_order(mut scene: Scene) -> Node {
    let node = scene.start().await;
    let tagged = |body, tag| waiting(body).header(header::TAG, tag);
    let letters = [
        waiting("cancelled"),
        cancel(),
        waiting("replaced"),
        waiting("replacement").header(header::IF_EXISTS, "replace"),
        waiting("gives way").header(header::IF_EXISTS, "keep"),
        tagged("cancelled by tag", "one"),
        tagged("other tag", "two").header(header::DEDUP_ID, "once"),
        tagged("duplicate", "two").header(header::DEDUP_ID, "once"),
        cancel().header(header::TAG, "one"),
        last(),
    ];
    scene.send(letters).await;
    assert_eq!(scene.inbox.take().await.text(), "last");
    assert_eq!(node.scheduled().await, ["other tag", "replacement"]);
    node
}

pub async fn the_messages_of_a_key_keep_their_order(mut scene: Scene) -> Node {
    let node = scene.start().await;
    let numbers = || (0..300).map(|number: u32| number.to_string());
    scene.send(numbers().map(|number| Letter::new(number).header(header::KEY, KEY))).await;
    for number in numbers() {
        assert_eq!(scene.inbox.take().await.text(), number);
    }
    node
}

pub const KEY: &str = "A-1001";

pub fn waiting(body: &str) -> Letter {
    Letter::new(body).header(header::KEY, KEY).header(header::DELAY, "1h")
}

pub fn cancel() -> Letter {
    Letter::new("cancel").header(header::CANCEL, KEY)
}

/// Due at once. It has the same key, so its arrival shows that all before it are applied.
pub fn last() -> Letter {
    Letter::new("last").header(header::KEY, KEY).header(header::TAG, "last")
}
