//! Mutated bytes behind the checksums.
