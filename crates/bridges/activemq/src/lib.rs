//! The laterq bridge to ActiveMQ.
