//! The daemon's log, on standard error.

use anyhow::{Context, Result, bail};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::reload;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Logging {
    pub level: LevelFilter,
    pub is_json: bool,
}

impl Logging {
    pub fn new(level: Option<&str>, format: Option<&str>) -> Result<Self> {
        let level = level.map_or(Ok(LevelFilter::INFO), str::parse).ok();
        let level = level.context("log_level: write off, error, warn, info, debug or trace")?;
        let is_json = match format.map(str::to_ascii_lowercase).as_deref() {
            None | Some("text") => false,
            Some("json") => true,
            Some(_) => bail!("log_format: write text or json"),
        };
        Ok(Self { level, is_json })
    }

    /// Gives the way to change the level later.
    pub fn start(self) -> impl Fn(LevelFilter) {
        let log = tracing_subscriber::fmt().with_max_level(LevelFilter::TRACE).with_target(false);
        let log = log.with_writer(std::io::stderr).log_internal_errors(false);
        let log: Box<dyn tracing::Subscriber + Send + Sync> = match self.is_json {
            true => Box::new(log.json().flatten_event(true).finish()),
            false => Box::new(log.finish()),
        };
        let (level, handle) = reload::Layer::new(filter(self.level));
        // A program that embeds the broker may have set up logging already.
        _ = log.with(level).try_init();
        move |level| _ = handle.reload(filter(level))
    }
}

/// lapin logs an error for each try to reconnect, and the bridge reports the cause once.
fn filter(level: LevelFilter) -> Targets {
    Targets::new().with_default(level).with_target("lapin", LevelFilter::OFF)
}
