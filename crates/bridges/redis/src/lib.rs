//! The laterq bridge to Redis lists, streams and channels.
