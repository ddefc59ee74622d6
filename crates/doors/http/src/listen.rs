//! Accepting connections, and letting them finish at shutdown.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use laterq_engine::Engine;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::call::Call;
use crate::reply::{self, Response};
use crate::{Access, body, routes};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Serves until `shutdown` resolves, then gives the requests in flight a few seconds to finish.
pub async fn serve(
    listener: TcpListener,
    engine: Engine,
    access: Access,
    shutdown: impl Future<Output = ()>,
) {
    let mut shutdown = pin!(shutdown);
    let closing = watch::Sender::new(());
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    connections.spawn(converse(stream, engine.clone(), access, closing.subscribe()));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            },
        }
    }
    drop((listener, closing));
    let finished = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(SHUTDOWN_GRACE, finished).await.is_err() {
        tracing::warn!(connections = connections.len(), "closing connections that did not finish");
        connections.shutdown().await;
    }
}

/// When the client goes, hyper drops the request's future: that is how its poll takes nothing.
async fn converse(
    stream: TcpStream,
    engine: Engine,
    access: Access,
    mut closing: watch::Receiver<()>,
) {
    _ = stream.set_nodelay(true);
    let engine = &engine;
    let service =
        service_fn(
            |request| async move { Ok::<_, Infallible>(answer(request, engine, access).await) },
        );
    let mut connection =
        pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    let ended = tokio::select! {
        biased;
        ended = &mut connection => ended,
        _ = closing.changed() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection ended badly");
    }
}

async fn answer(request: Request<Incoming>, engine: &Engine, access: Access) -> Response {
    let (head, incoming) = request.into_parts();
    if let Err(error) = access.check(&head.headers) {
        body::discard(incoming, &head.headers);
        return reply::problem(error);
    }
    match body::read(incoming, &head.headers, engine.limits().request_bytes).await {
        Ok(body) => routes::answer(&head.method, &Call::new(engine, &head.uri, &body)).await,
        Err(error) => reply::problem(error),
    }
}
