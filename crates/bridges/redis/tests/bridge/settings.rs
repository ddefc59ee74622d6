use laterq_bridge_conformance::{Config, Fixture};

use crate::Redis;

#[test]
fn a_bad_setting_is_named_and_no_password_shown() {
    Config::from_page(Redis::PAGE, 0).assert_refusals::<Redis>(&[
        ("url = 'amqp://me:s3cret@host'", "url: "),
        ("url = 'redis://me:s3cret/@host:port'", "url: "),
        ("ca_file = 'ca.pem'", "url: "),
        ("intake = 'orders'", "intake: \"orders\" is not a place"),
        ("intake = 'channel:orders'", "intake: "),
        ("target = 'list:'", "target: \"list:\" is not a place"),
        ("target = 'list:orders.delay'", "target: \"list:orders.delay\" is a key of the intake"),
        ("dead_letter = 'list:dead'", "dead_letter: is no stream"),
        ("url = 'redis+cluster://host'\ndead_letter = 'stream:dead'", "dead_letter: is in another"),
        ("prefetch = 1", "unknown field `prefetch`"),
    ]);
}
