//! The laterq bridge to RabbitMQ.
