//! A webhook's fixed headers. A refusal never shows a value, or a name that may hold one.

use laterq_core::{Error, Result};

const MOST_HEADERS: usize = 32;
const MOST_BYTES: usize = 8 << 10;

const OWN_PREFIXES: [&str; 4] = ["webhook-", "laterq-", "content-", "proxy-"];
/// The message's trace, and what describes the connection rather than the request.
const OWN_NAMES: [&str; 10] = [
    "traceparent",
    "tracestate",
    "host",
    "connection",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];

pub(super) fn check(headers: &[(String, String)]) -> Result<()> {
    let refuse = |cause: String| Err(Error::invalid(format!("webhook.headers: {cause}")));
    let bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    if headers.len() > MOST_HEADERS || bytes > MOST_BYTES {
        return refuse(format!("may be {MOST_HEADERS} at most, of {MOST_BYTES} bytes together"));
    }
    for (index, (name, value)) in headers.iter().enumerate() {
        let is_in_names = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_in_names) {
            return refuse(format!("name {} must consist of A-Z a-z 0-9 . _ -", index + 1));
        }
        let lower = name.to_ascii_lowercase();
        let cause = if OWN_NAMES.contains(&&*lower)
            || OWN_PREFIXES.iter().any(|it| lower.starts_with(it))
        {
            "belongs to laterq or to the connection; leave it out"
        } else if headers[..index].iter().any(|(earlier, _)| earlier.eq_ignore_ascii_case(name)) {
            "appears twice; keep one"
        } else if value.trim() != value || !value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        {
            "needs a value of printable ASCII, with no space or line break at its ends"
        } else {
            continue;
        };
        return refuse(format!("{} {cause}", laterq_core::excerpt(name)));
    }
    Ok(())
}
