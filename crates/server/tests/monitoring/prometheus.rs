//! The shipped rules and dashboard, against the real Prometheus.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use laterq_engine::telemetry::{LinkState, Side};
use laterq_services::{Launch, Postgres, accepts, free_port, tools};
use serde_json::Value;

use crate::make_dead_letters;
use crate::support::{Broker, client, until};

#[test]
#[ignore = "needs promtool"]
fn the_rules_pass_their_tests() {
    for words in ["check rules alerts.yml", "test rules alerts.test.yml"] {
        tools::output(program("promtool").args(words.split(' ')).current_dir(shipped(""))).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Prometheus and PostgreSQL"]
async fn prometheus_scrapes_a_node_fires_an_alert_and_answers_every_panel() {
    // A node of a set has all the metrics of a single server, and some more.
    let postgres = Postgres::unsynced(&[]).unwrap();
    let broker = Broker::with(|config| config.journal = Some(postgres.url().into())).await;
    make_dead_letters(&broker, 1).await;
    let bridge = broker.server().engine().telemetry().bridge("a \"name\"\\", "kafka", "orders");
    bridge.set(Side::Intake, LinkState::Up);

    let (launch, port) = (Launch::new("prometheus").unwrap(), free_port());
    let config = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: [{:?}]\n\
         scrape_configs: [{{job_name: laterq, static_configs: [{{targets: ['{}']}}]}}]",
        shipped("alerts.yml"),
        broker.address()
    );
    std::fs::write(launch.folder().join("prometheus.yml"), config).unwrap();
    let mut prometheus = program("prometheus");
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    prometheus.arg(format!("--web.listen-address=127.0.0.1:{port}"));
    let _prometheus = launch.start(prometheus, move || accepts(port)).unwrap();

    until_answered(port, r#"ALERTS{alertname="LaterqDeadLetters",alertstate="firing"}"#).await;
    let dashboard = std::fs::read(shipped("grafana-dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
            until_answered(port, &query.replace("$job", ".*").replace("$topic", ".*")).await;
        }
    }
    // The rules' own tests make up their series, so they would not notice a renamed metric.
    let rules = std::fs::read_to_string(shipped("alerts.yml")).unwrap();
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for metric in words.filter(|word| word.starts_with("laterq_")) {
        until_answered(port, metric).await;
    }
}

async fn until_answered(port: u16, query: &str) {
    println!("{query}");
    let url = format!("http://127.0.0.1:{port}/api/v1/query");
    let url = reqwest::Url::parse_with_params(&url, [("query", query)]).unwrap();
    until(async || {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let reply = client().get(url.clone()).send().await.unwrap();
        assert_ne!(reply.status(), 400, "Prometheus cannot parse it");
        let reply = serde_json::from_slice::<Value>(&reply.bytes().await.unwrap());
        reply.is_ok_and(|reply| reply["data"]["result"][0].is_object())
    })
    .await;
}

fn program(name: &str) -> Command {
    Command::new(tools::debian_unpacked("prometheus").unwrap().join("usr/bin").join(name))
}

fn shipped(name: &str) -> PathBuf {
    tools::root().join("monitoring").join(name)
}
