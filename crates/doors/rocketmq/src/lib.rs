//! The RocketMQ remoting protocol on laterq.
