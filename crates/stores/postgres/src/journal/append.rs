//! Appending frames, and choosing their segment.

use std::time::Duration;

use laterq_core::journal::{Frame, Place};

use super::session::Session;
use super::{PATIENCE, SEGMENTS};
use crate::connection::Failure;

const SEGMENT_BYTES: i64 = 32 << 20;
/// After so much more, the segment is measured again.
const MEASURE_EVERY_BYTES: usize = 2 << 20;
/// What a frame's row takes beside its payload.
const ROW_BYTES: usize = 100;
/// With less than this a second, the journal counts as stalled.
const SLOWEST_BYTES: usize = 2 << 20;

/// The second branch makes a repeat succeed. Its update is for the commit, which must wait for the
/// standby again.
const APPEND: &str = "
    INSERT INTO laterq.frames SELECT $2, $3, $4, $5 FROM laterq.lead
    WHERE epoch = $1 AND $guard AND (
        EXISTS (SELECT FROM laterq.frames WHERE number = $2 - 1 AND segment = $6 AND checksum = $7)
        OR EXISTS (SELECT FROM laterq.frames WHERE number = $2 AND segment = $3))
    FOR KEY SHARE
    ON CONFLICT (number, segment) DO UPDATE SET checksum = $4 WHERE frames.checksum = $4
    RETURNING true";

/// The segment of frame `$1`, and that of the next. While none is empty, the present one grows.
const SEGMENT: &str = "
    SELECT f.segment, CASE
        WHEN pg_total_relation_size(f.tableoid) >= $2
            AND NOT EXISTS (SELECT FROM laterq.frames WHERE segment = (f.segment + 1) % $3)
        THEN (f.segment + 1) % $3 ELSE f.segment END
    FROM laterq.frames f WHERE f.number = $1";

pub(super) struct Appender {
    pub session: Session,
    next: Option<Next>,
}

/// Where the frame after `previous` goes. A repeat must go to the same segment.
#[derive(Clone, Copy)]
struct Next {
    previous: Place,
    previous_segment: i64,
    segment: i64,
    unmeasured_bytes: usize,
}

impl Appender {
    pub fn new(session: Session) -> Self {
        Self { session, next: None }
    }

    pub fn append(
        &mut self,
        guard: &str,
        epoch: u64,
        previous: Place,
        Frame { place, payload }: &Frame,
    ) -> Result<bool, Failure> {
        if self.next.is_none_or(|next| next.previous != previous) {
            self.next = self.measure(previous)?;
        }
        let Some(next) = self.next else { return Ok(false) };
        let [epoch, number, checksum, previous_checksum] =
            [epoch, place.frame, place.checksum, previous.checksum].map(u64::cast_signed);
        let patience = PATIENCE + Duration::from_secs((payload.len() / SLOWEST_BYTES) as u64);
        let (segment, previous_segment) = (next.segment, next.previous_segment);
        let rows = self.session.query(
            patience,
            &APPEND.replace("$guard", guard),
            &[
                &epoch,
                &number,
                &segment,
                &checksum,
                &&payload[..],
                &previous_segment,
                &previous_checksum,
            ],
        )?;
        if !rows.is_empty() {
            let unmeasured_bytes = next.unmeasured_bytes + ROW_BYTES + payload.len();
            let next =
                Next { previous: *place, previous_segment: segment, segment, unmeasured_bytes };
            self.next = (unmeasured_bytes < MEASURE_EVERY_BYTES).then_some(next);
        }
        Ok(!rows.is_empty())
    }

    fn measure(&mut self, previous: Place) -> Result<Option<Next>, Failure> {
        let number = previous.frame.cast_signed();
        let rows = self.session.query(PATIENCE, SEGMENT, &[&number, &SEGMENT_BYTES, &SEGMENTS])?;
        let Some(row) = rows.first() else { return Ok(None) };
        let (previous_segment, segment) = (row.try_get(0)?, row.try_get(1)?);
        Ok(Some(Next { previous, previous_segment, segment, unmeasured_bytes: 0 }))
    }
}
