//! Changing settings without overwriting someone else's change.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::transport::Route;
use crate::{ErrorCode, Result};

const MOST_TRIES: usize = 100;

/// What a change expects of the stored settings. Otherwise it is refused with [`ErrorCode::Stale`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    /// There are none yet.
    Absent,
    /// They are still those that were read with this ETag.
    Matches(String),
}

/// Puts what `change` makes of the stored settings, and starts over if someone comes between.
pub(crate) async fn edit<Info, Request>(
    route: &Route,
    mut change: impl FnMut(Request) -> Request,
) -> Result<Info>
where
    Info: DeserializeOwned,
    Request: From<Info> + Default + Serialize,
{
    let mut tries = 0;
    loop {
        let (stored, condition) = match route.get_with_etag::<Info>().await {
            Ok((info, etag)) => (info.into(), Condition::Matches(etag)),
            Err(error) if error.is_not_found() => (Request::default(), Condition::Absent),
            Err(error) => return Err(error),
        };
        tries += 1;
        match route.only_if(condition).put(&change(stored)).await {
            Err(error) if error.code() == Some(&ErrorCode::Stale) && tries < MOST_TRIES => {}
            result => return result,
        }
    }
}
