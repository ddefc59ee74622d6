//! Every workload at a tiny size against a real server. Speed is no part of what is asserted.

use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use laterq_loadgen::{
    BenchArgs, Connection, Faults, Generator, Key, Laterq, LaterqConnection, Outgoing, Plan, Queue,
    Report, Workload, bench,
};
use laterq_server::{Config, Server};
use serde_json::{Value, json};
use tempfile::TempDir;

#[tokio::test]
async fn every_workload_runs_without_faults_and_deletes_only_its_own_topics() {
    let fixture = Fixture::start().await;
    fixture.laterq.create("bench-publish-0").await.unwrap();

    let all = "publish single burst orders lateness backlog --messages 250 --connections 3";
    let report = fixture.bench(all).await.unwrap();

    assert!(report.is_faultless(), "{report}");
    let json = serde_json::to_value(&report).unwrap();
    for (measured, name) in json["workloads"].as_array().unwrap().iter().zip(all.split(' ')) {
        assert_eq!((&measured["workload"], &measured["lost"]), (&json!(name), &json!(0)));
        assert_eq!(measured["messages"], 250);
        assert!(report.to_string().contains(&format!("\n{name} ")));
    }
    let [.., lateness, backlog] = &report.workloads[..] else { panic!("{report}") };
    assert!(lateness.lateness.unwrap().p50_us >= 0);
    assert_eq!(backlog.queries.len(), 5);
    assert_eq!(fixture.topics().await, ["bench-publish-0"]);
}

#[tokio::test]
async fn due_times_follow_the_servers_clock() {
    let fixture = Fixture::start().await;
    let mut http = fixture.laterq.http().await.unwrap();
    http.call("POST", "/v1/clock", &json!({ "advance": "40d" })).await.unwrap();
    let report = fixture.bench("publish burst --messages 20").await.unwrap();
    assert!(report.is_faultless(), "{report}");
}

#[tokio::test]
async fn a_refusal_is_reported_and_leaves_no_topic() {
    let fixture = Fixture::start_with(|config| config.limits.body_bytes = 100).await;
    let error = fixture.bench("publish --messages 1").await.unwrap_err();
    assert!(format!("{error:#}").contains("the server answered 413"), "{error:#}");
    assert_eq!(fixture.topics().await, [""; 0]);
}

#[tokio::test]
async fn the_servers_count_shows_lost_early_and_repeated_messages() {
    let fixture = Fixture::start().await;
    assert_eq!(fixture.faults(Workload::Publish, Flaw::Drop).await, [1, 0, 0, 0]);
    assert_eq!(fixture.faults(Workload::Publish, Flaw::Hasten).await, [0, 1, 0, 0]);
    assert_eq!(fixture.faults(Workload::Publish, Flaw::Double).await, [0, 0, 1, 0]);
}

#[tokio::test]
async fn deliveries_show_lost_repeated_and_wrong_messages() {
    let fixture = Fixture::start().await;
    let found = tokio::join!(
        fixture.faults(Workload::Burst, Flaw::Drop),
        fixture.faults(Workload::Burst, Flaw::Double),
        fixture.faults(Workload::Burst, Flaw::Garble),
        fixture.faults(Workload::Orders, Flaw::IgnoreCancel),
        fixture.faults(Workload::Lateness, Flaw::Drop),
    );
    assert_eq!(found, ([1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1], [1, 0, 0, 0]));
}

#[tokio::test]
async fn checkout_times_its_calls_and_leaves_only_the_backlog() {
    let fixture = Fixture::start().await;
    let generator = Generator::new(&fixture.laterq, tiny(Workload::Checkout));
    let measured = generator.run().await.unwrap();

    assert!(measured.faults.is_none() && measured.messages > 0, "{measured:?}");
    assert_eq!(measured.queries.iter().map(|it| it.query).collect::<Vec<_>>(), ["send", "cancel"]);
    assert_eq!(fixture.laterq.scheduled(&generator.topic().unwrap()).await.unwrap(), 10);
}

#[tokio::test]
async fn checkout_shows_a_lost_order_and_an_ignored_cancel() {
    let fixture = Fixture::start().await;
    assert_eq!(fixture.faults(Workload::Checkout, Flaw::Drop).await, [1, 0, 0, 0]);
    assert_eq!(fixture.faults(Workload::Checkout, Flaw::IgnoreCancel).await, [0, 0, 0, 1]);
}

fn tiny(workload: Workload) -> Plan {
    let mut plan = Plan::standard(workload);
    (plan.messages, plan.backlog, plan.batch, plan.connections) = (30, 10, 8, 4);
    plan.order_delay = Duration::from_millis(150);
    plan
}

struct Fixture {
    laterq: Laterq,
    server: Server,
    _data: TempDir,
}

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    args: BenchArgs,
}

impl Fixture {
    async fn start() -> Self {
        Self::start_with(|_| ()).await
    }

    async fn start_with(adjust: impl FnOnce(&mut Config)) -> Self {
        let data = TempDir::new().unwrap();
        let mut config = Config::default();
        (config.listen, config.data) = ("127.0.0.1:0".parse().unwrap(), data.path().into());
        config.test_clock = true;
        adjust(&mut config);
        let server = Server::start(config).await.unwrap();
        Self { laterq: Laterq::new(&server.url()).unwrap(), server, _data: data }
    }

    async fn bench(&self, args: &str) -> Result<Report> {
        let words = ["bench"].into_iter().chain(args.split(' '));
        bench(&self.server.url(), CommandLine::try_parse_from(words)?.args).await
    }

    async fn topics(&self) -> Vec<String> {
        let mut http = self.laterq.http().await.unwrap();
        let list = http.call("GET", "/v1/topics", &Value::Null).await.unwrap();
        let topics = list["topics"].as_array().unwrap();
        topics.iter().map(|topic| topic["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Lost, early, repeated and wrong.
    async fn faults(&self, workload: Workload, flaw: Flaw) -> [u64; 4] {
        let mut plan = tiny(workload);
        plan.patience = Duration::ZERO;
        let queue = Flawed { inner: self.laterq.clone(), flaw };
        let measured = Generator::new(&queue, plan).run().await.unwrap();
        let Faults { lost, early, repeated, wrong, .. } = measured.faults;
        [lost, early, repeated, wrong]
    }
}

/// What a faulty queue does to message 0, or to the cancel of message 1, while claiming success.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    Drop,
    Hasten,
    Double,
    Garble,
    IgnoreCancel,
}

struct Flawed<T> {
    inner: T,
    flaw: Flaw,
}

impl Queue for Flawed<Laterq> {
    type Connection = Flawed<LaterqConnection>;

    async fn create(&self, topic: &str) -> Result<()> {
        self.inner.create(topic).await
    }

    async fn connect(&self, topic: &str) -> Result<Self::Connection> {
        Ok(Flawed { inner: self.inner.connect(topic).await?, flaw: self.flaw })
    }

    async fn callers(
        &self,
        topic: &str,
        senders: usize,
        consumers: usize,
    ) -> Result<Vec<impl Connection>> {
        let callers = self.inner.callers(topic, senders, consumers).await?;
        Ok(callers.into_iter().map(|inner| Flawed { inner, flaw: self.flaw }).collect())
    }

    async fn scheduled(&self, topic: &str) -> Result<u64> {
        self.inner.scheduled(topic).await
    }

    async fn delete(&self, topic: &str) -> Result<()> {
        self.inner.delete(topic).await
    }
}

impl<C: Connection> Connection for Flawed<C> {
    async fn publish(&mut self, batch: &[Outgoing<'_>]) -> Result<()> {
        let mut batch = batch.to_vec();
        if let Some(victim) = batch.iter().position(|message| message.key == Key::of(0)) {
            match self.flaw {
                Flaw::Drop => drop(batch.remove(victim)),
                Flaw::Hasten => batch[victim].due_ms -= 31 * 86_400_000,
                Flaw::Double => batch.push(batch[victim]),
                Flaw::Garble => batch[victim].body = b"{}",
                Flaw::IgnoreCancel => {}
            }
        }
        if batch.is_empty() { Ok(()) } else { self.inner.publish(&batch).await }
    }

    async fn cancel(&mut self, keys: &[Key]) -> Result<u64> {
        let mut passed_on = keys.to_vec();
        passed_on.retain(|&key| self.flaw != Flaw::IgnoreCancel || key != Key::of(1));
        let cancelled =
            if passed_on.is_empty() { 0 } else { self.inner.cancel(&passed_on).await? };
        Ok(cancelled + (keys.len() - passed_on.len()) as u64)
    }

    async fn receive(
        &mut self,
        max: usize,
        wait: Duration,
        each: impl FnMut(&[u8], &[u8], &[u8]),
    ) -> Result<()> {
        self.inner.receive(max, wait, each).await
    }

    async fn ack(&mut self, receipts: &[&[u8]]) -> Result<u64> {
        self.inner.ack(receipts).await
    }
}
