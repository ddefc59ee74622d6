//! What becomes of a request.

use futures_util::future::BoxFuture;
use laterq_engine::Charge;

use crate::outgoing::Responder;
use crate::refusal::Result;
use crate::wire::Reply;

/// How a request that was not refused at once gets its reply.
pub(crate) enum Answer {
    Now(Reply),
    Later(BoxFuture<'static, Result<(Reply, Option<Charge>)>>),
    /// It takes its place in a queue at once, so that it keeps its order.
    Queued(Box<dyn FnOnce(Responder) + Send>),
    /// Success, and a request to take up the queues of this group.
    Rebalance(String),
}

impl Answer {
    pub fn later(work: impl Future<Output = Result<Reply>> + Send + 'static) -> Self {
        Self::Later(Box::pin(async { Ok((work.await?, None)) }))
    }
}
