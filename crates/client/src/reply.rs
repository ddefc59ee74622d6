//! Reading an answer, or the lack of one.

use std::time::Duration;

use laterq_core::excerpt;
use reqwest::header::{HeaderName, RETRY_AFTER};
use reqwest::{Response, Url};
use serde::de::DeserializeOwned;

use crate::{Error, Problem, Result, retry, tls};

pub(crate) fn read<T: DeserializeOwned>(url: &Url, status: u16, reply: &[u8]) -> Result<T> {
    serde_json::from_slice(if reply.is_empty() { b"null" } else { reply })
        .map_err(|error| unexpected(url, status, error))
}

pub(crate) fn unexpected(url: &Url, status: u16, detail: impl ToString) -> Error {
    let (url, detail) = (origin(url), detail.to_string());
    Error::UnexpectedReply { url, status, detail, retry_after: Duration::ZERO }
}

pub(crate) fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Reads an answer whose status is not a success.
pub(crate) async fn refusal(response: Response) -> Error {
    let (url, status) = (response.url().clone(), response.status());
    let retry_after = retry::retry_after(header(&response, RETRY_AFTER).unwrap_or_default());
    let detail = match response.bytes().await {
        Err(error) => return network_error(&url, error),
        Ok(_) if status.is_redirection() => "redirects are not followed".to_owned(),
        Ok(reply) => match serde_json::from_slice::<Problem>(&reply) {
            Ok(mut problem) => {
                problem.retry_after = retry_after;
                return Error::Server(problem);
            }
            Err(_) => excerpt(&String::from_utf8_lossy(&reply)),
        },
    };
    Error::UnexpectedReply { url: origin(&url), status: status.as_u16(), detail, retry_after }
}

/// For a download, which may take any time as long as each step is within `timeout`.
pub(crate) async fn within<T>(
    timeout: Duration,
    url: &Url,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T> {
    match tokio::time::timeout(timeout, step).await {
        Ok(result) => result.map_err(|error| network_error(url, error)),
        Err(elapsed) => Err(Error::NoAnswer { url: origin(url), source: elapsed.into() }),
    }
}

pub(crate) fn network_error(url: &Url, error: reqwest::Error) -> Error {
    let (url, unreachable) = (origin(url), error.is_connect());
    if let Some(cause) = tls::failure(&error).filter(|_| unreachable) {
        return Error::Tls { url, source: Box::new(cause.clone()) };
    }
    let source = Box::new(error.without_url());
    if unreachable { Error::Unreachable { url, source } } else { Error::NoAnswer { url, source } }
}

pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}
