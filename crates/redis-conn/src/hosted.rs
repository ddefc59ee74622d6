//! The other ways in which hosted services write a server's address.

use laterq_core::{Error, Result};
use laterq_net::ServerUrl;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// Whether a text is meant for [`read_url`], be it valid or not.
pub fn is_url(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    match text.split_once("://") {
        Some((scheme, _)) => {
            matches!(scheme.split('+').next(), Some("redis" | "rediss" | "valkey" | "valkeys"))
        }
        None => text.contains(",password=") || text.contains(",ssl="),
    }
}

/// Gives the `redis` or `rediss` URL with the same meaning. `setting` begins each refusal.
pub fn read_url(setting: &'static str, text: &str) -> Result<ServerUrl> {
    let plain = match text.split_once("://") {
        Some((scheme, rest)) => {
            format!("{}://{rest}", scheme.to_ascii_lowercase().replacen("valkey", "redis", 1))
        }
        None if is_url(text) => {
            from_azure(text).map_err(|cause| Error::invalid(format!("{setting}: {cause}")))?
        }
        None => text.to_owned(),
    };
    ServerUrl::parse(setting, &plain)
}

/// Reads `HOST:PORT,password=KEY,ssl=True,abortConnect=False`. Other options go into the query.
fn from_azure(text: &str) -> Result<String, &'static str> {
    let (host, options) = text.split_once(',').unwrap_or((text, ""));
    let [mut user, mut password, mut database] = [const { String::new() }; 3];
    let (mut has_tls, mut query) = (false, Vec::new());
    for option in options.split(',').map(str::trim).filter(|option| !option.is_empty()) {
        let (name, value) = option
            .split_once('=')
            .ok_or("a part is not NAME=VALUE; write HOST:6380,password=KEY,ssl=True")?;
        let escaped = utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
        match name.to_ascii_lowercase().as_str() {
            "user" => user = escaped,
            "password" => password = escaped,
            "defaultdatabase" => database = escaped,
            "ssl" => {
                let parsed = value.to_ascii_lowercase().parse();
                has_tls = parsed.map_err(|_| "ssl must be True or False")?;
            }
            // A link always connects again by itself.
            "abortconnect" => {}
            _ => query.push(format!("{name}={escaped}")),
        }
    }
    let port = if has_tls && !host.contains(':') { ":6380" } else { "" };
    let (scheme, query) = (if has_tls { "rediss" } else { "redis" }, query.join("&"));
    Ok(format!("{scheme}://{user}:{password}@{host}{port}/{database}?{query}"))
}
