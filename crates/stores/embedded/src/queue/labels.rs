//! The few fields by which messages are sorted and filtered, read in place from their extras.

use laterq_core::{Content, EXTRAS_LONG, EXTRAS_ORDER_KEY, EXTRAS_PRIORITY, EXTRAS_TENANT};

use super::head::Head;
use super::rows::{Area, Position};
use super::timeline::Timeline;
use crate::codec::Reader;
use crate::fault::{Fault, Result};
use crate::tables::Tables;

#[derive(Clone, Copy)]
pub(super) struct Labels<'a> {
    pub priority: u8,
    pub tenant: Option<&'a str>,
    pub ordering_key: Option<&'a str>,
}

impl<'a> Labels<'a> {
    pub fn of(content: &'a Content) -> Self {
        let (priority, tenant) = (content.priority, content.tenant.as_deref());
        Self { priority, tenant, ordering_key: content.ordering_key() }
    }

    /// `rest` is what follows the head in a message's row.
    pub fn decode(head: &Head<'a>, rest: &'a [u8]) -> Result<Self> {
        let mut labels = Self { priority: 0, tenant: None, ordering_key: head.key };
        let (false, &[EXTRAS_LONG, _, a, b, c, d, ref rest @ ..]) = (head.is_format_1, rest) else {
            return Ok(labels);
        };
        let fields = &mut Reader(Reader(rest).take(u32::from_be_bytes([a, b, c, d]) as usize)?);
        while !fields.0.is_empty() {
            match fields.byte()? {
                EXTRAS_PRIORITY => {
                    labels.priority = *fields.bytes()?.first().ok_or_else(Fault::malformed)?
                }
                EXTRAS_TENANT => labels.tenant = Some(fields.text()?),
                EXTRAS_ORDER_KEY => labels.ordering_key = Some(fields.text()?),
                _ => break,
            }
        }
        Ok(labels)
    }
}

impl Timeline {
    /// Looks at the labels of a due message that is known to be there.
    pub fn with_labels<T>(
        &self,
        tables: &Tables,
        position: Position,
        look: impl FnOnce(Labels) -> T,
    ) -> Result<T> {
        let location = Area::Timeline.at(position);
        self.read_with(tables, location, |reader| {
            let head = Head::decode(location, reader)?;
            Ok(look(Labels::decode(&head, reader.0)?))
        })
    }
}
