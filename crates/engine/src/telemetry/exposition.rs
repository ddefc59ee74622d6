//! The names, help and labels of the metrics.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use super::bridge::{BridgeCounts, LinkState};
use super::scrape::{GroupFigures, Scrape, StoreFigures};
use super::traffic::{BOUNDS_MICROS, Flow};

/// A name, its help, and how to read it.
type Column<T, Value = u64> = (&'static str, &'static str, fn(&T) -> Value);

const NODE_GAUGES: [Column<Scrape, f64>; 5] = [
    ("store_up", "1 if the store can serve.", |it| f64::from(it.store.is_some())),
    ("store_unsafe", "1 while the store is too unsafe for new messages.", |it| {
        f64::from(it.safety.refusal.is_some())
    }),
    ("waiting_polls", "Long polls that wait on this node.", |it| it.waiting_polls as f64),
    ("budget_bytes", "The memory for connections and work in flight.", |it| it.budget_bytes as f64),
    ("budget_used_bytes", "The part of it that is reserved.", |it| it.budget_used_bytes as f64),
];
const GROUP_GAUGES: [Column<GroupFigures, f64>; 6] = [
    ("ready_messages", "Due messages that wait for a consumer.", |it| it.counts.ready as f64),
    ("leased_messages", "Messages that consumers hold.", |it| it.counts.leased as f64),
    ("retrying_messages", "Messages in a backoff or a snooze.", |it| it.counts.retrying as f64),
    ("dead_messages", "Dead letters.", |it| it.counts.dead as f64),
    ("lag_seconds", "The age of the oldest ready message.", |it| it.counts.lag_ms as f64 / 1e3),
    ("group_paused", "1 if the group is paused.", |it| f64::from(it.paused)),
];
const TOPIC_COUNTERS: [Column<Flow>; 2] = [
    ("published_messages", "Messages stored through this node.", |it| it.published),
    ("cancelled_messages", "Messages cancelled through this node.", |it| it.cancelled),
];
const GROUP_COUNTERS: [Column<Flow>; 4] = [
    ("delivered_messages", "Deliveries by this node.", |it| it.delivered),
    ("retried_messages", "Deliveries by this node that were not a first attempt.", |it| it.retried),
    ("acked_messages", "Acks through this node.", |it| it.acked),
    ("nacked_messages", "Nacks through this node.", |it| it.nacked),
];
const BRIDGE_COUNTERS: [Column<BridgeCounts>; 4] = [
    ("bridge_taken_messages", "Messages taken from the intake.", |it| it.taken),
    ("bridge_refused_messages", "Intake messages moved to the dead letters.", |it| it.refused),
    ("bridge_forwarded_messages", "Messages that the target confirmed.", |it| it.forwarded),
    ("bridge_failed_messages", "Attempts at the target that failed.", |it| it.failed),
];

impl Scrape {
    pub fn into_text(self) -> Result<String, fmt::Error> {
        let (mut registry, mut out) = (Registry::with_prefix("laterq"), String::new());
        registry.register_collector(Box::new(self));
        text::encode(&mut out, &registry).map(|()| out)
    }

    fn write_traffic(&self, out: &mut Writer<'_>) -> fmt::Result {
        for (name, help, read) in TOPIC_COUNTERS {
            let rows = self.traffic.iter();
            let rows = rows.map(|(topic, it)| ([("topic", &**topic)], read(&it.producers) as f64));
            out.family(name, help, Counter, rows)?;
        }
        for (name, help, read) in GROUP_COUNTERS {
            let rows = self.traffic.iter().flat_map(|(topic, traffic)| {
                let groups = traffic.groups.iter();
                groups.map(|(group, flow)| (group_labels(topic, group), read(flow) as f64))
            });
            out.family(name, help, Counter, rows)?;
        }
        let help = "From the due time to the first delivery by this node.";
        let mut family = out.0.encode_descriptor("lateness_seconds", help, None, Histogram)?;
        for (topic, traffic) in &self.traffic {
            let bounds = BOUNDS_MICROS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::MAX]);
            let buckets: Vec<_> = bounds.zip(traffic.lateness_counts).collect();
            let (sum, count) = (traffic.lateness_seconds, traffic.lateness_counts.iter().sum());
            let labels = [("topic", &**topic)];
            let mut series = family.encode_family(&labels)?;
            series.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }

    fn write_bridges(&self, out: &mut Writer<'_>) -> fmt::Result {
        let sides = self.bridges.iter().flat_map(|bridge| {
            let sides = [("intake", &bridge.intake), ("target", &bridge.target)];
            sides.into_iter().filter_map(|(side, state)| {
                let labels = [("bridge", &*bridge.name), ("kind", bridge.kind), ("side", side)];
                Some((labels, f64::from(*state.as_ref()? == LinkState::Up)))
            })
        });
        out.family("bridge_up", "1 if this side of the bridge is connected.", Gauge, sides)?;
        for (name, help, read) in BRIDGE_COUNTERS {
            let rows = self.bridges.iter();
            let rows = rows.map(|it| ([("bridge", &*it.name)], read(&it.counts) as f64));
            out.family(name, help, Counter, rows)?;
        }
        Ok(())
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let out = &mut Writer(encoder);
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        out.family("build_info", "The version of this node.", Gauge, [(version, 1.0)])?;
        for (name, help, read) in NODE_GAUGES {
            out.family(name, help, Gauge, [([], read(self))])?;
        }
        let help = "Times that this node found confirmed data missing from the store.";
        out.family("store_data_losses", help, Counter, [([], self.safety.losses as f64)])?;
        if let Some(store) = &self.store {
            write_store(store, out)?;
        }
        self.write_traffic(out)?;
        self.write_bridges(out)
    }
}

fn write_store(store: &StoreFigures, out: &mut Writer<'_>) -> fmt::Result {
    let StoreFigures { health, measures, backlog } = store;
    let labels = [("store", health.store), ("durability", health.durability.name())];
    out.family(
        "store_info",
        "The store, and what a confirmation is worth.",
        Gauge,
        [(labels, 1.0)],
    )?;
    for measure in measures {
        let kind = if measure.is_counter { Counter } else { Gauge };
        out.family(&format!("store_{}", measure.name), measure.help, kind, [([], measure.value)])?;
    }
    let rows =
        backlog.scheduled.iter().map(|(topic, &count)| ([("topic", &**topic)], count as f64));
    out.family("scheduled_messages", "Messages that are not yet due.", Gauge, rows)?;
    for (name, help, read) in GROUP_GAUGES {
        let rows = backlog.groups.iter();
        let rows = rows.map(|((topic, group), it)| (group_labels(topic, group), read(it)));
        out.family(name, help, Gauge, rows)?;
    }
    Ok(())
}

fn group_labels<'a>(topic: &'a str, group: &'a str) -> [(&'a str, &'a str); 2] {
    [("topic", topic), ("group", group)]
}

struct Writer<'a>(DescriptorEncoder<'a>);

impl Writer<'_> {
    fn family<'a, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        rows: impl IntoIterator<Item = ([(&'a str, &'a str); LABELS], f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        for (labels, value) in rows {
            let mut series = family.encode_family(&labels)?;
            match kind {
                Counter => series.encode_counter::<NoLabelSet, _, f64>(&value, None)?,
                _ => series.encode_gauge(&value)?,
            }
        }
        Ok(())
    }
}
