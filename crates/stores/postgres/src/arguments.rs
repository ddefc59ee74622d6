//! Values that know their SQL type, so that no statement has to be prepared to learn it.

use tokio_postgres::types::{ToSql, Type};

pub(crate) trait Argument: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

/// Users' text travels as bytes, as SQL text cannot hold a NUL.
pub(crate) fn bytes(text: &Option<String>) -> Option<&[u8]> {
    text.as_deref().map(str::as_bytes)
}

pub(crate) fn number(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

impl<T: Typed + ToSql + Sync> Argument for T {
    fn sql_type(&self) -> Type {
        T::TYPE
    }
}

trait Typed {
    const TYPE: Type;
}

trait Element {
    const ARRAY: Type;
}

macro_rules! typed {
    ($($rust:ty => $single:ident, $array:ident;)*) => {$(
        impl Typed for $rust {
            const TYPE: Type = Type::$single;
        }

        impl Element for $rust {
            const ARRAY: Type = Type::$array;
        }
    )*};
}

typed! {
    bool => BOOL, BOOL_ARRAY;
    i64 => INT8, INT8_ARRAY;
    &str => TEXT, TEXT_ARRAY;
    &[u8] => BYTEA, BYTEA_ARRAY;
    Vec<u8> => BYTEA, BYTEA_ARRAY;
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;
}

impl<T: Element> Element for Option<T> {
    const ARRAY: Type = T::ARRAY;
}

impl<T: Element> Typed for Vec<T> {
    const TYPE: Type = T::ARRAY;
}
