use laterq_api::decode_body;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{DeadLetter, Delivery, Error, Result, StoredMessage};

/// Reads the body and headers of a [`Delivery`], [`StoredMessage`] or [`DeadLetter`].
pub trait Content: sealed::Fields {
    /// The body: text without its quotes, JSON as it was sent, or the bytes.
    fn bytes(&self) -> Result<Vec<u8>> {
        let (body, base64, _) = self.fields();
        Ok(decode_body(body.map(RawValue::to_owned), base64).map_err(Error::invalid)?.bytes.into())
    }

    /// The [`bytes`](Self::bytes), if they are UTF-8.
    fn text(&self) -> Result<String> {
        String::from_utf8(self.bytes()?).map_err(|error| Error::invalid(format!("body: {error}")))
    }

    /// The body read as JSON. Text that holds JSON is read too.
    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        match self.fields().0.map(|body| serde_json::from_str(body.get())) {
            Some(Ok(value)) => Ok(value),
            _ => serde_json::from_slice(&self.bytes()?)
                .map_err(|error| Error::invalid(format!("body: {error}"))),
        }
    }

    /// The value of the header with exactly this name.
    fn header(&self, name: &str) -> Option<&str> {
        let (_, _, headers) = self.fields();
        headers.iter().find(|(header, _)| header == name).map(|(_, value)| value.as_str())
    }
}

mod sealed {
    pub type BodyAndHeaders<'a> =
        (Option<&'a super::RawValue>, Option<&'a str>, &'a [(String, String)]);

    pub trait Fields {
        fn fields(&self) -> BodyAndHeaders<'_>;
    }
}

macro_rules! content {
    ($($reply:ty),+) => {$(
        impl Content for $reply {}

        impl sealed::Fields for $reply {
            fn fields(&self) -> sealed::BodyAndHeaders<'_> {
                (self.body.as_deref(), self.body_base64.as_deref(), &self.headers)
            }
        }
    )+};
}

content!(Delivery, StoredMessage, DeadLetter);
