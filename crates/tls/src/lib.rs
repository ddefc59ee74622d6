//! TLS settings for the connections that laterq opens.
