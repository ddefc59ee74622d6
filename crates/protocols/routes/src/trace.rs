//! W3C trace context, which passes from a publish request to its messages.

use http::HeaderMap;
use laterq_core::Limits;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";
/// The lengths of version, trace id, parent id and flags.
const PARENT_FIELDS: [usize; 4] = [2, 32, 16, 2];
/// What the standard asks everyone to pass on.
const LONGEST_STATE: usize = 512;

pub struct Trace(Vec<(String, String)>);

impl Trace {
    /// A malformed header is ignored, as the standard asks.
    pub fn of(headers: &HeaderMap) -> Option<Box<Self>> {
        let read =
            |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
        let parent = read(PARENT).filter(|(_, parent)| {
            parent.split('-').map(str::len).eq(PARENT_FIELDS)
                && parent.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
        })?;
        let state = read(STATE).filter(|(_, state)| state.len() <= LONGEST_STATE);
        Some(Box::new(Self([parent].into_iter().chain(state).collect())))
    }

    /// A message keeps a context of its own, and is never pushed past a limit.
    pub(crate) fn add_to(&self, headers: &mut Vec<(String, String)>, limits: &Limits) {
        let is_context =
            |name: &str| [PARENT, STATE].iter().any(|it| name.eq_ignore_ascii_case(it));
        let both = headers.iter().chain(&self.0);
        let fits = both.clone().count() <= limits.headers
            && both.map(|(name, value)| name.len() + value.len()).sum::<usize>()
                <= limits.header_bytes;
        if fits && !headers.iter().any(|(name, _)| is_context(name)) {
            headers.extend_from_slice(&self.0);
        }
    }
}
