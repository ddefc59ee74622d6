//! Refusing the `LATERQ_` variables that would otherwise be ignored in silence.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::{Args, Command};
use laterq_core::excerpt;

use crate::ServeArgs;

/// It has no flag, which other users of the machine could read.
pub(crate) const TOKEN_VARIABLE: &str = "LATERQ_TOKEN";
/// The others are for the client commands, and for tests that start a server.
const WITHOUT_FLAG: [&str; 4] = [TOKEN_VARIABLE, "LATERQ_URL", "LATERQ_CA_CERT", "LATERQ_BINARY"];

pub(crate) fn check_variables(variables: impl Iterator<Item = (OsString, OsString)>) -> Result<()> {
    let command = ServeArgs::augment_args(Command::new("serve"));
    let is_setting =
        |name: &str| command.get_arguments().any(|arg| arg.get_env() == Some(name.as_ref()));
    for (name, value) in variables {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        if !name.starts_with("LATERQ_") || value.is_empty() || is_setting(&name) {
            continue;
        }
        if !WITHOUT_FLAG.contains(&&*name) && !is_service_link(&name, &value) {
            bail!("{} is not a setting; unset it, or see `laterq serve --help`", excerpt(&name));
        }
    }
    Ok(())
}

/// Kubernetes sets these for every service whose name starts with `laterq`.
fn is_service_link(name: &str, value: &str) -> bool {
    name.contains("_SERVICE_")
        || name.contains("_PORT_")
        || (name.ends_with("_PORT") && value.starts_with("tcp://"))
}
