//! What goes wrong with Redis, as the store's errors.

use laterq_core::{Error, ErrorKind, Result};
use laterq_redis_conn as link;
use redis::{FromRedisValue, Value};

pub fn read<T: FromRedisValue>(reply: Value) -> Result<T> {
    T::from_redis_value(reply).map_err(|_| damaged("a reply"))
}

pub fn damaged(what: &str) -> Error {
    Error::unavailable(format!("store: {what} from Redis cannot be read; were its keys changed?"))
}

/// `wanted` is `leaving` or `arriving`.
pub fn not_moving(topic: &str, wanted: &str) -> Error {
    let detail = format!("topic `{topic}` is not {wanted}; use `laterq move`, which marks it so");
    Error::new(ErrorKind::Conflict, detail)
}

pub fn to_error(error: link::Error) -> Error {
    match (&error, error.code()) {
        (link::Error::Address(_), _) => Error::invalid(format!("store: {error}")),
        (_, Some("OOM")) => Error::new(
            ErrorKind::StorageFull,
            "store: Redis has reached its maxmemory; raise that, or consume or cancel messages and \
             shorten the retention",
        ),
        _ => Error::unavailable(format!("store: {error}")),
    }
}
