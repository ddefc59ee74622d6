//! A Kafka record, as it is read and as it is sent.

use std::ffi::CStr;
use std::ptr;

use bytes::Bytes;
use laterq_core::Millis;
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
use rdkafka::{Message, Timestamp};

/// The most that Kafka adds to a record in a batch of its own, and to each header.
const RECORD_OVERHEAD: usize = 97;
const HEADER_OVERHEAD: usize = 10;

/// Null and empty differ throughout, and a header's name may repeat.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Bytes>)>,
}

/// A record of the intake, and its position there.
#[derive(Debug, Clone, Default)]
pub struct Fetched {
    pub record: Record,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<Millis>,
    /// Otherwise its producer chose the timestamp, which may be the time of an event long past.
    pub is_stamped_by_broker: bool,
}

impl Fetched {
    pub fn copy_of(message: &BorrowedMessage<'_>) -> Self {
        let record = Record {
            key: message.key().map(Bytes::copy_from_slice),
            value: message.payload().map(Bytes::copy_from_slice),
            headers: headers(message),
        };
        Self {
            record,
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp().to_millis(),
            is_stamped_by_broker: matches!(message.timestamp(), Timestamp::LogAppendTime(_)),
        }
    }
}

impl Record {
    /// The first of that name.
    pub fn header(&self, name: &str) -> Option<&Bytes> {
        self.headers.iter().find(|(other, _)| other == name)?.1.as_ref()
    }

    pub fn set_header(&mut self, name: &str, value: impl Into<Bytes>) {
        self.headers.retain(|(other, _)| other != name);
        self.headers.push((name.to_owned(), Some(value.into())));
    }

    /// An upper bound of what counts towards a topic's `max.message.bytes`.
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        let headers = self.headers.iter().map(|it| HEADER_OVERHEAD + it.0.len() + length(&it.1));
        RECORD_OVERHEAD + length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }

    /// `to_come` is what will be added before it is sent.
    pub fn check_size(&self, to_come: usize, max_bytes: usize) -> Result<(), String> {
        match self.size() + to_come {
            bytes if bytes > max_bytes => Err(format!(
                "record: is about {bytes} bytes, and the target takes {max_bytes}; \
                 send less, set `compression`, or raise the topic's limit and `max_record_bytes`"
            )),
            _ => Ok(()),
        }
    }
}

/// rdkafka's own accessor panics on a name that is not UTF-8. Here such a name is read as the Java
/// client reads it, with U+FFFD for the stray bytes.
#[allow(unsafe_code)]
fn headers(message: &BorrowedMessage<'_>) -> Vec<(String, Option<Bytes>)> {
    let mut list = ptr::null_mut();
    // SAFETY: the message outlives this function, and owns the list.
    if unsafe { rd_kafka_message_headers(message.ptr(), &mut list) } != RD_KAFKA_RESP_ERR_NO_ERROR {
        return Vec::new();
    }
    let header = |index| {
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        // SAFETY: on success `name` is a C string and `value` is null or `length` bytes, both in
        // the list. They are copied at once.
        unsafe {
            let found = rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length);
            (found == RD_KAFKA_RESP_ERR_NO_ERROR).then(|| {
                let value = (!value.is_null()).then(|| {
                    Bytes::copy_from_slice(std::slice::from_raw_parts(value.cast(), length))
                });
                (CStr::from_ptr(name).to_string_lossy().into_owned(), value)
            })
        }
    };
    (0..).map_while(header).collect()
}
