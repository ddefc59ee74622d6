//! What a message of `checkout` carries besides its key and body.

use crate::Key;

pub const ORDER_TAG: &str = "payment-timeout";

/// A trace context that differs for every key, and a header that is the same in all.
pub fn order_headers(key: Key) -> [(&'static str, String); 2] {
    let [high, low, span] = [1, 2, 3].map(|salt| key.salted(salt));
    let trace = ["00-", high.as_str(), low.as_str(), "-", span.as_str(), "-01"].concat();
    [("traceparent", trace), ("source", "checkout-service".to_owned())]
}

/// Whether a delivery has the tag and the headers that its key was sent with.
pub fn is_order_intact<'a>(
    key: &[u8],
    tag: Option<&str>,
    header: impl Fn(&str) -> Option<&'a str>,
) -> bool {
    let Some(key) = Key::index_of(key).map(Key::of) else { return false };
    tag == Some(ORDER_TAG)
        && order_headers(key).iter().all(|(name, value)| header(name) == Some(value.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_is_intact_only_with_its_own_headers_and_the_tag() {
        let headers = order_headers(Key::of(7));
        let header = |name: &str| headers.iter().find(|it| it.0 == name).map(|it| it.1.as_str());
        assert!(is_order_intact(Key::of(7).as_bytes(), Some(ORDER_TAG), header));
        assert!(!is_order_intact(Key::of(8).as_bytes(), Some(ORDER_TAG), header));
        assert!(!is_order_intact(Key::of(7).as_bytes(), None, header));
        assert!(!is_order_intact(Key::of(7).as_bytes(), Some(ORDER_TAG), |_| None));
    }
}
