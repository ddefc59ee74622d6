//! Connections to Redis: standalone, Sentinel and Cluster.
