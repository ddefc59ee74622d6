//! What the stores on another server share.
