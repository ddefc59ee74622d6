//! The laterq store on Redis and Valkey.
