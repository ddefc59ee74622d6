//! Cancels that take effect once, however often they arrive.
//!
//! Take a cancel and then a new message for the same key, both sent or delivered again. The cancel
//! would remove the new message, and dedup would keep that from coming back. So a cancel with an id
//! leaves a marker in its own write, by which a repeat is known.

use laterq_core::{
    Content, Listed, MAX_PAGE, MessageFilter, MessageState, PageRequest, Result, SelectBy,
    Selection,
};

use super::read::Cancel;
use crate::run::Run;
use crate::{fingerprint, header};

/// The key of a cancel's marker, if it has one.
pub(super) fn key(Cancel { key, tag, id }: &Cancel) -> Option<String> {
    let parts = [key, tag.as_deref().unwrap_or_default(), id.as_ref()?];
    Some(format!("{}:{:016x}", header::CANCEL, fingerprint(parts)))
}

/// Release 0.1 wrote a marker, as far ahead as it could, before it cancelled it. A crash in between
/// left it scheduled.
pub(super) async fn cancel_scheduled(run: &Run) -> Result<()> {
    let topic = run.topic()?;
    let from = Some(run.engine.now().after(run.engine.limits().delay_ms / 2));
    let filter = MessageFilter { state: Some(MessageState::Scheduled), from, ..Default::default() };
    let marker_id = |Listed { message, .. }| {
        let Content { key, headers, body, .. } = &message.content;
        let is_marker = matches!(&headers[..], [(name, _)] if name == header::CANCEL);
        (is_marker && key.is_none() && body.bytes.is_empty()).then_some(message.id)
    };
    let limit = MAX_PAGE.min(run.engine.limits().array_entries);
    let mut request = PageRequest { limit, cursor: None, room: 1 << 20 };
    loop {
        let page = topic.messages(&filter, request.clone()).await?;
        let ids: Vec<_> = page.items.into_iter().filter_map(marker_id).collect();
        if !ids.is_empty() {
            topic.cancel(Selection { by: SelectBy::Ids(ids), tag: None }, false).await?;
        }
        request.cursor = page.next;
        if request.cursor.is_none() {
            return Ok(());
        }
    }
}
