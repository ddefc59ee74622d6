//! The bridge against a real ActiveMQ, with its JMS client at both ends.

mod messages;
mod scheduling;
mod security;

use laterq_bridge_conformance::{
    Client, Config, Fixture, Inbox, Letter, Node, conformance_suite, unique,
};
use laterq_relay::{Bridge, BridgeSettings};
use laterq_services::{activemq, shared_url};

struct ActiveMq;

impl Fixture for ActiveMq {
    const PAGE: &str = include_str!("../../../../../docs/guides/migrate/activemq.md");
    const SHARED_URL: &str = "ACTIVEMQ_URL";
    const JAVA_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/java");
    const JAVA_MAIN: &str = "JmsBroker";
    const JAVA_ARTIFACTS: &[&str] = &activemq::ARTIFACTS;

    fn bridge(settings: BridgeSettings) -> laterq_core::Result<Bridge> {
        laterq_activemq::bridge(settings)
    }

    fn dead_letter(intake: &str) -> String {
        format!("DLQ.{intake}")
    }
}

conformance_suite!(ActiveMq);

/// They share a JVM, and mostly wait.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs ActiveMQ and a JVM"]
async fn jms_applications_stay_as_they_are() {
    let url = shared_url(ActiveMq::SHARED_URL).unwrap();
    let client = Client::start::<ActiveMq>(&url).await;
    let config = Config::from_page(ActiveMq::PAGE, 0).with("url", url);
    tokio::join!(
        scheduling::repeats_keep_their_period_and_are_cancelled_together(&client, &config),
        scheduling::cron_ticks_until_it_is_cancelled(&client, &config),
        scheduling::each_cron_tick_starts_a_series(&client, &config),
        scheduling::an_endless_repeat_is_a_schedule(&client, &config),
        messages::the_kind_and_the_jms_headers_survive(&client, &config),
        messages::what_stomp_cannot_carry_stays_whole_in_the_broker(&client, &config),
        scheduling::no_timestamp_shortens_a_delay(&client, &config),
        messages::a_property_that_stomp_hides_is_refused(&client, &config),
        messages::a_message_that_breaks_the_connection_holds_up_no_other(&client, &config),
    );
}

/// A node between queues of its own.
struct Scene<'a> {
    client: &'a Client,
    node: Node,
    intake: String,
    inbox: Inbox,
}

impl<'a> Scene<'a> {
    async fn start(client: &'a Client, config: &Config) -> Self {
        Self::with_target(client, config, &unique("out")).await
    }

    async fn with_target(client: &'a Client, config: &Config, target: &str) -> Self {
        let (intake, inbox) = (unique("in"), client.create_target(target).await);
        let config = config.clone().with("intake", &*intake).with("target", target);
        Self { client, node: Node::start::<ActiveMq>(&config).await, intake, inbox }
    }

    async fn send(&self, letters: impl IntoIterator<Item = Letter>) {
        self.client.send(&self.intake, letters).await;
    }

    async fn dead_letters(&self) -> Inbox {
        self.client.listen(&ActiveMq::dead_letter(&self.intake)).await
    }
}
