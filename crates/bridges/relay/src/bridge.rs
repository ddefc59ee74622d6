//! A bridge that is ready to run, and where its messages may go.

use std::time::Duration;

use laterq_core::{Error, Result, excerpt};

use crate::time_limit::TimeLimit;
use crate::{BridgeSettings, Connector, header};

/// Checked settings, and the connector that was made from them.
pub struct Bridge {
    pub(crate) settings: BridgeSettings,
    pub(crate) connector: Box<dyn Connector>,
    pub(crate) time_limit: TimeLimit,
}

impl Bridge {
    pub fn new(settings: BridgeSettings, connector: impl Connector) -> Result<Self> {
        let bridge =
            Self { settings, connector: Box::new(connector), time_limit: TimeLimit::DEFAULT };
        if let Some(target) = &bridge.settings.target {
            bridge.check_target("target", target).map_err(Error::invalid)?;
        }
        for name in bridge.settings.allowed_targets.iter().filter(|name| !name.ends_with('*')) {
            bridge.check_target("allowed_targets", name).map_err(Error::invalid)?;
        }
        Ok(bridge)
    }

    /// For tests that put something between a bridge and its connector.
    #[doc(hidden)]
    pub fn into_parts(self) -> (BridgeSettings, Box<dyn Connector>) {
        (self.settings, self.connector)
    }

    /// For tests of a broker that does not answer.
    #[doc(hidden)]
    pub fn with_time_limit(self, limit: Duration) -> Self {
        Self { time_limit: TimeLimit(limit), ..self }
    }

    /// Where a message goes that names this target, or none.
    pub(crate) fn route<'a>(&'a self, named: Option<&'a str>) -> Result<&'a str, String> {
        match (named, &self.settings.target) {
            (Some(name), _) => self.check_target(header::TARGET, name).map(|()| name),
            (None, Some(target)) => Ok(target),
            (None, None) => Err(format!(
                "{}: is missing, and the bridge has no `target`; name one",
                header::TARGET
            )),
        }
    }

    fn check_target(&self, field: &str, name: &str) -> Result<(), String> {
        let checked = if self.settings.intake.as_deref() == Some(name) {
            Err("is the intake, so messages would circle; name another".into())
        } else if !self.settings.allows(name) {
            Err("is not allowed; add it to the bridge's `allowed_targets`".into())
        } else {
            self.connector.check_target(name)
        };
        checked.map_err(|cause| format!("{field}: {} {cause}", excerpt(name)))
    }
}
