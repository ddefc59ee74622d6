//! Refusing a `LATERQ_` variable that was meant as a setting, and would be ignored in silence.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::{Args, Command};
use laterq_core::excerpt;

use crate::ServeArgs;

/// It has no flag, which other users of the machine could read.
pub(crate) const TOKEN_VARIABLE: &str = "LATERQ_TOKEN";
const PREFIX: &str = "LATERQ_";
/// For the client commands, and for tests that start a server.
const NOT_THE_SERVERS: [&str; 3] = ["LATERQ_URL", "LATERQ_CA_CERT", "LATERQ_BINARY"];

/// Gives the names that are like no setting, such as an image's `LATERQ_VERSION`.
pub(crate) fn check_variables(
    variables: impl Iterator<Item = (OsString, OsString)>,
) -> Result<Vec<String>> {
    let command = ServeArgs::augment_args(Command::new("serve"));
    let of_flags = command.get_arguments().filter_map(|arg| arg.get_env()?.to_str());
    let settings: Vec<_> = of_flags.chain([TOKEN_VARIABLE]).collect();
    let mut unknown = Vec::new();
    for (name, value) in variables {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let is_known = settings.contains(&&*name) || NOT_THE_SERVERS.contains(&&*name);
        if !name.starts_with(PREFIX)
            || value.is_empty()
            || is_known
            || is_service_link(&name, &value)
        {
            continue;
        }
        let near = settings.iter().filter(|setting| is_near(&name, setting));
        match near.min_by_key(|setting| strsim::osa_distance(&name, setting)) {
            Some(setting) => {
                bail!("{} is not a setting; write {setting}, or unset it", excerpt(&name))
            }
            None => unknown.push(name.into_owned()),
        }
    }
    Ok(unknown)
}

/// A slip of the keys, or the setting's words with one added or left out.
fn is_near(name: &str, setting: &str) -> bool {
    let (name, setting) = (name[PREFIX.len()..].to_ascii_uppercase(), &setting[PREFIX.len()..]);
    let (given, real): (Vec<_>, Vec<_>) = (name.split('_').collect(), setting.split('_').collect());
    let shared = given.iter().filter(|word| real.contains(word)).count();
    strsim::osa_distance(&name, setting) <= (setting.len() / 4).clamp(1, 3)
        || (shared == given.len().min(real.len()) && given.len().abs_diff(real.len()) <= 1)
}

/// Kubernetes sets these for every service whose name starts with `laterq`.
fn is_service_link(name: &str, value: &str) -> bool {
    name.contains("_SERVICE_")
        || name.contains("_PORT_")
        || (name.ends_with("_PORT") && value.starts_with("tcp://"))
}
