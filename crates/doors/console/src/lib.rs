//! The web console of laterq.
