use laterq_bridge_conformance::{Config, Fixture};

use crate::Rabbit;

#[test]
fn a_bad_setting_is_named_and_no_password_shown() {
    let long_name = format!("target = '{}'", "n".repeat(256));
    Config::from_page(Rabbit::PAGE, 0).assert_refusals::<Rabbit>(&[
        ("url = 'http://me:s3cret@host'", "url: "),
        ("url = 'amqp://me:s3cret@host:port'", "url: "),
        ("ca_file = 'ca.pem'", "url: uses no TLS"),
        ("prefetch = 0", "prefetch: 0 is out of range"),
        ("queue_ttl = '1m'", "queue_ttl: describes a wait queue"),
        ("intake = 'queue:'", "intake: names no queue"),
        ("target = 'orders.delay'", "target: \"orders.delay\" is the intake"),
        (&long_name, "target: "),
        ("routing_kee = 'a'", "unknown field `routing_kee`"),
    ]);
}
