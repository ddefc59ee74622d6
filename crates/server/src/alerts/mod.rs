//! A webhook for lost data, dead letters, lag and an ailing set, for teams without Prometheus.

mod report;
mod set;
mod settings;
mod store;
mod watch;

use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use laterq_engine::{Engine, Safety};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, redirect};
use serde::Serialize;
use tokio::task::JoinSet;

use report::Report;
use set::SetWatch;
pub use settings::AlertSettings;
use watch::{Group, Watch};

const SEND_TIMEOUT: Duration = Duration::from_secs(15);

/// Looks at every group now and then, until it is dropped.
pub struct Alerts {
    _task: JoinSet<()>,
}

impl Alerts {
    pub fn start(engine: Engine, settings: AlertSettings) -> Result<Self> {
        laterq_net::install_provider();
        let mut client = Client::builder().timeout(SEND_TIMEOUT).redirect(redirect::Policy::none());
        if settings.url.scheme() == "http" {
            // An image without CA certificates can still do this.
            client = client.tls_certs_only([]);
        }
        let client = client.build().context("alert_webhook: cannot set up its client")?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            let (mut told, mut watch) = (Safety::default(), Watch::new(&settings));
            let mut set = SetWatch::new(&settings);
            loop {
                tokio::time::sleep(settings.interval).await;
                let looked = look(&engine, &client, &settings, &mut told, &mut set, &mut watch);
                if let Err(error) = looked.await {
                    tracing::warn!(
                        error = format!("{error:#}"),
                        "no alert could go out; trying again"
                    );
                }
            }
        });
        Ok(Self { _task: task })
    }
}

async fn look(
    engine: &Engine,
    client: &Client,
    to: &AlertSettings,
    told: &mut Safety,
    set_watch: &mut SetWatch,
    watch: &mut Watch,
) -> Result<()> {
    // First and apart, since a store in trouble may not list its groups.
    let present = engine.safety();
    tell(client, to, &store::news(told, &present)).await?;
    *told = present;

    if let Some(set) = set::inspect(engine).await {
        let alerts = set_watch.observe(set, Instant::now());
        tell(client, to, &alerts).await?;
        set_watch.mark_told(&alerts, Instant::now());
    }

    let mut groups = Vec::new();
    engine.each_topic(|topic| groups.extend(Group::all_of(topic))).await?;
    let alerts = watch.observe(groups, Instant::now());
    tell(client, to, &alerts).await?;
    watch.mark_told(&alerts, Instant::now());
    Ok(())
}

async fn tell(
    client: &Client,
    to: &AlertSettings,
    alerts: &[impl Display + Serialize],
) -> Result<()> {
    if alerts.is_empty() {
        return Ok(());
    }
    let body = serde_json::to_vec(&Report::new(alerts))?;
    let request = client.post(to.url.clone()).header(CONTENT_TYPE, "application/json").body(body);
    // A chat service's URL is its password.
    let status = request.send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "the alert webhook answered {status}");
    Ok(())
}
