//! Values that know their SQL type, so that no statement has to be prepared to learn it.

use bytes::BytesMut;
use laterq_core::Content;
use tokio_postgres::types::{IsNull, ToSql, Type, accepts, to_sql_checked};

pub(crate) trait Argument: ToSql + Sync {
    fn sql_type(&self) -> Type;
    /// About what it takes in a request.
    fn bytes(&self) -> usize;
}

/// Users' text travels as bytes, as SQL text cannot hold a NUL.
pub(crate) fn bytes(text: &Option<String>) -> Option<&[u8]> {
    text.as_deref().map(str::as_bytes)
}

pub(crate) fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// `$first, ...` for so many arguments.
pub(crate) fn placeholders(first: usize, count: usize) -> String {
    Vec::from_iter((first..first + count).map(|number| format!("${number}"))).join(", ")
}

pub(crate) fn number(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// A message's content, which is encoded only as the request is written, to spare a copy of all.
#[derive(Debug)]
pub(crate) struct Payload<'a>(pub &'a Content);

impl ToSql for Payload<'_> {
    fn to_sql(
        &self,
        _: &Type,
        request: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        self.0.write_payload(request);
        Ok(IsNull::No)
    }

    accepts!(BYTEA);
    to_sql_checked!();
}

impl<T: Typed + ToSql + Sync> Argument for T {
    fn sql_type(&self) -> Type {
        T::TYPE
    }

    fn bytes(&self) -> usize {
        self.length()
    }
}

trait Typed {
    const TYPE: Type;

    fn length(&self) -> usize;
}

trait Element: Typed {
    const ARRAY: Type;
}

macro_rules! typed {
    ($($rust:ty => $single:ident, $array:ident, $length:expr;)*) => {$(
        impl Typed for $rust {
            const TYPE: Type = Type::$single;

            fn length(&self) -> usize {
                let length: fn(&Self) -> usize = $length;
                length(self)
            }
        }

        impl Element for $rust {
            const ARRAY: Type = Type::$array;
        }
    )*};
}

typed! {
    bool => BOOL, BOOL_ARRAY, |_| 1;
    i64 => INT8, INT8_ARRAY, |_| 8;
    &str => TEXT, TEXT_ARRAY, |text| text.len();
    String => TEXT, TEXT_ARRAY, String::len;
    &[u8] => BYTEA, BYTEA_ARRAY, |bytes| bytes.len();
    Payload<'_> => BYTEA, BYTEA_ARRAY, |payload| payload.0.size();
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;

    fn length(&self) -> usize {
        self.as_ref().map_or(0, T::length)
    }
}

impl<T: Element> Element for Option<T> {
    const ARRAY: Type = T::ARRAY;
}

impl<T: Element> Typed for Vec<T> {
    const TYPE: Type = T::ARRAY;

    fn length(&self) -> usize {
        self.iter().map(|entry| 4 + entry.length()).sum()
    }
}
