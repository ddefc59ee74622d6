//! Keeping a connection's read buffer within what the budget has granted it.
//!
//! hyper enlarges the buffer whenever a read fills it, and keeps it for life. So reads stay short
//! until the larger buffer is paid for.

use std::io;

use laterq_engine::{ConnectionCharge, Priority};

/// The most that a request's URL and headers may take, and so the largest buffer.
pub(crate) const HEAD_BYTES: usize = 32 << 10;
const FIRST_BYTES: usize = 8 << 10;

pub(crate) struct ReadBuffer {
    /// `None` for the few connections beyond the bound.
    charge: Option<ConnectionCharge>,
    may_grow: bool,
}

impl ReadBuffer {
    pub fn new(charge: Option<ConnectionCharge>) -> Self {
        Self { charge, may_grow: false }
    }

    pub fn longest_read(&self) -> usize {
        if self.may_grow { usize::MAX } else { FIRST_BYTES - 1 }
    }

    /// Fails for a long head that there is no room for. A long body just goes on in short reads.
    pub fn count(&mut self, read: usize, head_bytes: i64) -> io::Result<()> {
        let is_full = read == self.longest_read();
        let must_grow = head_bytes > 2 * FIRST_BYTES as i64;
        if !self.may_grow && (is_full || must_grow) {
            let priority = if must_grow { Priority::Ordinary } else { Priority::Spare };
            let pay =
                |charge: &mut ConnectionCharge| charge.add(HEAD_BYTES - FIRST_BYTES, priority);
            self.may_grow = self.charge.as_mut().is_none_or(pay);
        }
        if must_grow && !self.may_grow { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(()) }
    }
}
