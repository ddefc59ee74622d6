//! The client's calls, answered by the routes that a server has.

use std::fmt;

use laterq_api::{GroupSettings, Problem};
use laterq_client::{Answer, InProcess, Reply};
use laterq_core::{Error, Result};
use laterq_engine::{Caller, Condition, Engine};
use laterq_routes::reply::{self, Payload};
use laterq_routes::{Call, Router};

pub(crate) struct Calls {
    pub engine: Engine,
    pub router: Router,
}

impl InProcess for Calls {
    fn call<'a>(
        &'a self,
        method: &'a str,
        path: &'a str,
        query: &'a str,
        condition: Option<&'a laterq_client::Condition>,
        body: &'a [u8],
    ) -> Answer<'a> {
        Box::pin(async move {
            // Not `unavailable`, which a worker would wait out for ever.
            if self.engine.is_stopping() {
                return Err(laterq_client::Error::Invalid("the broker is closed".to_owned()));
            }
            let mut call = Call::new(&self.engine, path, query).with_body(body);
            call.caller = Caller::UNLIMITED;
            call.condition = match condition {
                None => Condition::Always,
                Some(laterq_client::Condition::Absent) => Condition::Absent,
                Some(laterq_client::Condition::Matches(etag)) => {
                    Condition::OneOf(vec![etag.clone()])
                }
            };
            self.answer(method, &call).await.map_err(|error| {
                // Callers and the client's batching branch on the status that a server gives.
                let status = reply::status(error.kind).as_u16();
                laterq_client::Error::Server(Problem::new(status, "", error))
            })
        })
    }
}

impl Calls {
    async fn answer(&self, method: &str, call: &Call<'_>) -> Result<Reply> {
        let needs_a_server = || Error::not_found("this call needs a server");
        if method == "PUT" && call.json().is_ok_and(|it: GroupSettings| it.webhook.is_some()) {
            return Err(Error::invalid("webhook: needs a server; run a worker instead"));
        }
        let route = self.router.find(method, call).ok_or_else(needs_a_server)?;
        let (head, payload) = (route.handle)(call).await?.into_parts();
        let Payload::Whole { bytes: json, .. } = payload else { return Err(needs_a_server()) };
        let etag = head.headers.get("etag").and_then(|etag| etag.to_str().ok());
        Ok(Reply { json, etag: etag.map(str::to_owned) })
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Broker")
    }
}
