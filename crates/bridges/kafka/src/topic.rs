//! What a topic is. rdkafka has no call for its id, which tells it from an earlier one of its name.

use std::ffi::{CStr, CString};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as c;
use rdkafka::client::Client;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    /// The same for all topics before Kafka 2.8.
    pub id: String,
    pub partitions: i32,
}

impl Topic {
    /// `None` if it does not exist, or no broker has answered within `limit`. This blocks.
    #[allow(unsafe_code)]
    pub fn describe(
        client: &Client<impl ClientContext>,
        name: &str,
        limit: Duration,
    ) -> Option<Self> {
        // Any broker knows, where the default is to wait for the controller.
        let metadata = client.fetch_metadata(Some(name), limit).ok()?;
        let first = metadata.brokers().first()?.id();
        let broker = if metadata.orig_broker_id() < 0 { first } else { metadata.orig_broker_id() };
        let (name, mut complaint) = (CString::new(name).ok()?, [0; 128]);
        // SAFETY: each object is made here and destroyed once, after its last use. The request
        // copies the names and options, and holds on to its queue for as long as it needs it.
        unsafe {
            let names = c::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            let queue = c::rd_kafka_queue_new(client.native_ptr());
            let for_any_call = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
            let options = c::rd_kafka_AdminOptions_new(client.native_ptr(), for_any_call);
            c::rd_kafka_AdminOptions_set_broker(
                options,
                broker,
                complaint.as_mut_ptr(),
                complaint.len(),
            );
            c::rd_kafka_DescribeTopics(client.native_ptr(), names, options, queue);
            let event = c::rd_kafka_queue_poll(queue, limit.as_millis() as i32);
            let topic = (!event.is_null()).then(|| {
                let topic = Self::from_result(c::rd_kafka_event_DescribeTopics_result(event));
                c::rd_kafka_event_destroy(event);
                topic
            });
            c::rd_kafka_AdminOptions_destroy(options);
            c::rd_kafka_queue_destroy(queue);
            c::rd_kafka_TopicCollection_destroy(names);
            topic.flatten()
        }
    }

    /// # Safety
    /// `result` is null, or belongs to an event that has not been destroyed.
    #[allow(unsafe_code)]
    unsafe fn from_result(result: *const c::rd_kafka_DescribeTopics_result_t) -> Option<Self> {
        let (mut count, mut partitions) = (0, 0);
        // SAFETY: all that is read lives in the event, and the list has `count` entries.
        unsafe {
            let topics = c::rd_kafka_DescribeTopics_result_topics(result.as_ref()?, &mut count);
            if count == 0 || !c::rd_kafka_TopicDescription_error(*topics).is_null() {
                return None;
            }
            c::rd_kafka_TopicDescription_partitions(*topics, &mut partitions);
            let id = c::rd_kafka_Uuid_base64str(c::rd_kafka_TopicDescription_topic_id(*topics));
            let id = CStr::from_ptr(id.as_ref()?).to_string_lossy().into_owned();
            Some(Self { id, partitions: partitions as i32 })
        }
    }
}
