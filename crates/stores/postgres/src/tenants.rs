//! A group's counts by tenant.

use laterq_core::*;
use tokio_postgres::Row;

use crate::arguments::{Argument, number};
use crate::bookmark::Bookmark;
use crate::link::Subject;
use crate::node::Node;
use crate::rows::{get, position, text};

/// Those of `laterq.count_tenants`.
const PARTS: usize = 3;

impl Node {
    pub async fn tenants(
        &self,
        subject: Subject<'_>,
        page: &PageRequest,
    ) -> Result<Page<TenantCounts>> {
        let Subject { topic, group } = subject;
        let bookmark = page.cursor.as_deref().map(|it| Bookmark::parse(it, PARTS)).transpose()?;
        self.refresh(subject, true).await?;
        let sql = "SELECT has_lanes FROM laterq.read_timeline(laterq.find_topic($2))";
        if bookmark.is_none() && !get(&self.link.row(subject, sql, &[&topic]).await?, "has_lanes")?
        {
            let GroupCounts { ready, leased, .. } = self.describe_group(subject).await?.counts;
            return Ok(page_of(vec![TenantCounts { tenant: None, ready, leased }], None));
        }
        let (mut at, limit) = (bookmark.unwrap_or_default(), page.limit.clamp(1, MOST_ENTRIES));
        while at.part < PARTS {
            let sql = "SELECT * FROM laterq.count_tenants($now, $2, $3, $4, $5, $6, $7)";
            let (after, from) = (at.position.to_vec(), at.name.as_deref().unwrap_or_default());
            let arguments: [&dyn Argument; _] =
                [&topic, &group, &number(at.part), &after, &from, &number(limit)];
            let rows = self.link.query(subject, sql, &arguments).await?;
            if let Some(last) = rows.last() {
                (at.position, at.name) = (position(last)?, get(last, "next_from")?);
                return Ok(page_of(rows.iter().map(counts).collect::<Result<_>>()?, Some(at)));
            }
            at = at.next_part();
        }
        Ok(page_of(Vec::new(), None))
    }
}

fn counts(row: &Row) -> Result<TenantCounts> {
    let (ready, leased) = (get::<i64>(row, "ready")? as u64, get::<i64>(row, "leased")? as u64);
    Ok(TenantCounts { tenant: text(get(row, "tenant")?), ready, leased })
}

fn page_of(mut items: Vec<TenantCounts>, next: Option<Bookmark>) -> Page<TenantCounts> {
    items.retain(|counts| counts.ready + counts.leased > 0);
    Page { items, next: next.as_ref().map(Bookmark::text) }
}
