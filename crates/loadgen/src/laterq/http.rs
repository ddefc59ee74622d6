//! Just enough HTTP/1.1 for laterq's API, at a fraction of a general client's cost.

use std::fmt;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::Wire;

/// Filled in once the body is written, which saves copying that.
const LENGTH_PLACEHOLDER: &[u8] = b"0000000000";
const END_OF_HEAD: &[u8] = b"\r\n\r\n";

/// A keep-alive connection to a laterq server.
#[derive(Debug)]
pub struct Http {
    wire: Wire,
    host: String,
    authorization: Authorization,
}

/// A whole header line, or nothing.
#[derive(Clone, Default)]
pub(super) struct Authorization(String);

/// A request up to its length, for a route that is called again and again.
pub(super) struct Head(Vec<u8>);

#[derive(Deserialize)]
struct Problem {
    detail: String,
}

impl Http {
    /// Calls any route. A `null` stands for no body, in both directions.
    pub async fn call(&mut self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let reply = self.send(&self.head(method, path), |out| out.extend(body)).await;
        match reply.with_context(|| format!("{method} {path}"))? {
            [] => Ok(Value::Null),
            reply => serde_json::from_slice(reply)
                .with_context(|| format!("the reply to {method} {path} is not JSON")),
        }
    }

    pub(super) async fn connect(address: &str, authorization: Authorization) -> Result<Self> {
        Ok(Self { wire: Wire::connect(address).await?, host: address.to_owned(), authorization })
    }

    pub(super) fn head(&self, method: &str, path: &str) -> Head {
        let Self { host, authorization: Authorization(line), .. } = self;
        let head = format!("{method} {path} HTTP/1.1\r\nhost: {host}\r\n{line}content-length: ");
        Head(head.into_bytes())
    }

    /// Sends what `write_body` appends, and returns the body of a successful reply.
    pub(super) async fn send(
        &mut self,
        head: &Head,
        write_body: impl FnOnce(&mut Vec<u8>),
    ) -> Result<&[u8]> {
        let request = &mut self.wire.request;
        for part in [&head.0, LENGTH_PLACEHOLDER, END_OF_HEAD] {
            request.extend_from_slice(part);
        }
        let body_start = request.len();
        write_body(request);
        let mut digits = itoa::Buffer::new();
        let length = digits.format(request.len() - body_start);
        let length_start = body_start - END_OF_HEAD.len() - length.len();
        (&mut request[length_start..]).write_all(length.as_bytes())?;

        let ((status, body_start), reply) = self.wire.exchange(whole_reply).await?;
        let body = &reply[body_start..];
        if !(200..300).contains(&status) {
            let detail = serde_json::from_slice::<Problem>(body).map(|problem| problem.detail);
            bail!(Refusal { status, detail: detail.unwrap_or_else(|_| "no details".into()) });
        }
        Ok(body)
    }
}

impl Authorization {
    pub fn bearer(token: &str) -> Result<Self> {
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the token must be visible ASCII characters, without spaces or line breaks"
        );
        Ok(Self(format!("authorization: Bearer {token}\r\n")))
    }
}

impl fmt::Debug for Authorization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Authorization").finish_non_exhaustive()
    }
}

impl fmt::Debug for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Head").finish_non_exhaustive()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the server answered {status}: {}", detail.replace(char::is_control, " "))]
pub(super) struct Refusal {
    pub status: u16,
    detail: String,
}

/// The status and where the body starts, once all of the body is there.
fn whole_reply(bytes: &[u8]) -> Result<Option<(u16, usize)>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut reply = httparse::Response::new(&mut headers);
    let parsed = reply.parse(bytes).context("the server does not speak HTTP")?;
    let (httparse::Status::Complete(body_start), Some(status)) = (parsed, reply.code) else {
        return Ok(None);
    };
    let length = reply.headers.iter().find(|it| it.name.eq_ignore_ascii_case("content-length"));
    let length: usize = match length {
        Some(header) => str::from_utf8(header.value)?.parse()?,
        None if status == 204 => 0,
        None => bail!("a reply has no Content-Length: name the server itself, not a proxy"),
    };
    Ok((bytes.len() - body_start >= length).then_some((status, body_start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_whole_only_with_its_last_byte() {
        let reply = b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}";
        for end in 0..reply.len() {
            assert_eq!(whole_reply(&reply[..end]).unwrap(), None);
        }
        assert_eq!(whole_reply(reply).unwrap(), Some((201, reply.len() - 2)));
        assert!(whole_reply(b"-ERR unknown command\r\n").is_err());
    }
}
