//! An HTTP endpoint on a free loopback port, whose every request the test answers by hand.

use std::net::SocketAddr;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::handler::HandlerWithoutStateExt;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::support::PATIENCE;

pub struct Endpoint {
    pub address: SocketAddr,
    calls: mpsc::UnboundedReceiver<Call>,
}

impl Endpoint {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, calls) = mpsc::unbounded_channel();
        let handler = move |request| hand_over(request, sender.clone());
        tokio::spawn(axum::serve(listener, handler.into_make_service()).into_future());
        Self { address, calls }
    }

    pub fn url(&self) -> String {
        format!("http://{}/hook?token=private", self.address)
    }

    pub async fn call(&mut self) -> Call {
        tokio::time::timeout(PATIENCE, self.calls.recv()).await.expect("no request came").unwrap()
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }
}

/// A request that hangs until it is answered.
pub struct Call {
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Bytes,
    reply: oneshot::Sender<Response>,
}

impl Call {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn verify(&self, secret: &str) -> Result<(), standardwebhooks::WebhookError> {
        standardwebhooks::Webhook::new(secret)?.verify(&self.body, &self.headers)
    }

    pub fn accept(self) {
        self.answer(StatusCode::NO_CONTENT);
    }

    pub fn answer(self, reply: impl IntoResponse) {
        assert!(self.reply.send(reply.into_response()).is_ok(), "the server has hung up");
    }
}

/// A body that never ends, and a signal for when its reader has hung up.
pub fn endless_body(chunk: &'static [u8]) -> (Body, oneshot::Receiver<()>) {
    let (alive, hung_up) = oneshot::channel();
    let chunks = futures_util::stream::unfold(alive, move |alive| async move {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        Some((std::io::Result::Ok(chunk), alive))
    });
    (Body::from_stream(chunks), hung_up)
}

async fn hand_over(request: Request, calls: mpsc::UnboundedSender<Call>) -> Response {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let (reply, answered) = oneshot::channel();
    _ = calls.send(Call { method: head.method, headers: head.headers, body, reply });
    answered.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
