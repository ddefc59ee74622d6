//! The laterq bridge to Kafka.
