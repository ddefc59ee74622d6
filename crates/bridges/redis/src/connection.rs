//! The link to Redis, with TLS and a login.

use laterq_core::{Error, Result};
use laterq_redis_conn::{Address, Link, read_url};
use laterq_relay::BridgeSettings;

pub(crate) fn link(settings: &BridgeSettings) -> Result<Link> {
    let mut url = read_url("url", &settings.url)?;
    for (option, file) in settings.trust.files() {
        url.add_option(option, file.to_string_lossy().into())?;
    }
    let address = Address::new(url)?.with_login(&settings.username, &settings.password);
    Link::new(address).map_err(|cause| Error::invalid(format!("url: {cause}")))
}
