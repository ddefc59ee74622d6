//! Real servers and their clients, for tests and benchmarks.
