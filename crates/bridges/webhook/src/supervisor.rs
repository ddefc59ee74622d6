//! Keeps one relay running for each webhook group.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use laterq_core::Result;
use laterq_engine::{Engine, SettingsChange, if_found};
use laterq_relay::Relay;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::clients::Clients;
use crate::plan::{GroupName, Plan, plans};
use crate::sink::{HOSTS_WATCH, WebhookSink};

/// How long a shutdown waits for requests that are under way.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The delivery of all webhook groups. Dropping it stops that without waiting.
pub struct Webhooks {
    stop: oneshot::Sender<()>,
    supervisor: JoinHandle<()>,
}

impl Webhooks {
    /// Delivers for the groups that exist, and follows every later change to them.
    pub fn start(engine: Engine) -> Self {
        let (stop, stopped) = oneshot::channel();
        let supervisor = Supervisor {
            engine,
            clients: Clients::default(),
            running: HashMap::new(),
            relays: JoinSet::new(),
            abandon: CancellationToken::new(),
        };
        Self { stop, supervisor: tokio::spawn(supervisor.run(stopped)) }
    }

    /// Lets requests under way finish for a few seconds, and hands back the messages of the rest.
    /// Call it before the store is closed.
    pub async fn shutdown(self) {
        drop(self.stop);
        _ = self.supervisor.await;
    }
}

struct Supervisor {
    engine: Engine,
    clients: Clients,
    running: HashMap<GroupName, Running>,
    /// Also those that are draining.
    relays: JoinSet<()>,
    abandon: CancellationToken,
}

/// Dropping it makes the relay drain.
struct Running {
    plan: Plan,
    /// `None` if this node cannot call the endpoint, and so has no relay.
    drain: Option<DropGuard>,
}

impl Supervisor {
    async fn run(mut self, stopped: oneshot::Receiver<()>) {
        tokio::select! {
            _ = stopped => {}
            () = self.follow_settings() => {}
        }
        self.running.clear();
        if timeout(DRAIN_LIMIT, self.join_relays()).await.is_err() {
            self.abandon.cancel();
            self.join_relays().await;
        }
    }

    async fn follow_settings(&mut self) {
        // Subscribing before the first look leaves no gap for a change to fall into.
        let mut changes = self.engine.settings_changes();
        let mut change = SettingsChange::Everything;
        let mut hosts = self.engine.webhook_hosts();
        loop {
            while let Err(error) = self.apply(&change).await {
                tracing::warn!(%error, "webhook settings cannot be read; retrying");
                sleep(RETRY_PAUSE).await;
            }
            while self.relays.try_join_next().is_some() {}
            change = loop {
                let changed = timeout(HOSTS_WATCH, changes.recv()).await;
                let present_hosts = self.engine.webhook_hosts();
                if !Arc::ptr_eq(&present_hosts, &hosts) {
                    hosts = present_hosts;
                    self.running.retain(|_, it| {
                        it.drain.is_some()
                            && self.engine.check_webhook_url(&it.plan.webhook.url).is_ok()
                    });
                    break SettingsChange::Everything;
                }
                // The channel stays open while this holds the engine: an error means missed changes.
                if let Ok(changed) = changed {
                    break changed.unwrap_or(SettingsChange::Everything);
                }
            };
        }
    }

    async fn apply(&mut self, change: &SettingsChange) -> Result<()> {
        let (scope, mut plans) = match change {
            SettingsChange::Changed { topic, .. } => (Some(topic), self.plans_of(topic).await?),
            SettingsChange::Everything => (None, self.all_plans().await?),
        };
        self.running.retain(|name, running| {
            scope.is_some_and(|topic| *topic != name.topic)
                || plans.get(name) == Some(&running.plan)
        });
        plans.retain(|name, _| !self.running.contains_key(name));
        for (name, plan) in plans {
            self.start_relay(name, plan);
        }
        Ok(())
    }

    async fn plans_of(&self, topic: &str) -> Result<HashMap<GroupName, Plan>> {
        let info = if_found(self.engine.own_topic(topic)?.info().await)?;
        Ok(plans(topic, info.map(|info| info.groups).unwrap_or_default()).collect())
    }

    async fn all_plans(&self) -> Result<HashMap<GroupName, Plan>> {
        let mut all = HashMap::new();
        self.engine.each_topic(|topic| all.extend(plans(&topic.name, topic.groups))).await?;
        Ok(all)
    }

    /// A node that cannot call the endpoint takes no messages, which leaves them to other nodes.
    fn start_relay(&mut self, name: GroupName, plan: Plan) {
        let sink = match WebhookSink::new(&self.engine, &self.clients, name.clone(), plan.clone()) {
            Ok(sink) => sink,
            Err(cause) => {
                let GroupName { topic, group } = &name;
                tracing::error!(topic, group, cause, "this node does not deliver a webhook group");
                self.running.insert(name, Running { plan, drain: None });
                return;
            }
        };
        let relay = Relay {
            engine: self.engine.clone(),
            topic: name.topic.clone(),
            group: name.group.clone(),
            sink: Arc::new(sink),
            concurrency: plan.webhook.concurrency as usize,
            lease_ms: plan.lease_ms,
        };
        let (drain, abandon) = (CancellationToken::new(), self.abandon.clone());
        self.running.insert(name, Running { plan, drain: Some(drain.clone().drop_guard()) });
        self.relays.spawn(async move { relay.run(drain.cancelled(), abandon.cancelled()).await });
    }

    async fn join_relays(&mut self) {
        while self.relays.join_next().await.is_some() {}
    }
}
