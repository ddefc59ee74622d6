//! Reading checkpoints, and saving them with their steps.

use bytes::Bytes;
use laterq_core::*;

use crate::arguments::{Argument, bytes, number};
use crate::link::{LONGEST_BULK_CALL, Subject};
use crate::node::Node;
use crate::rows::{get, plausible_ids};

impl Node {
    pub async fn checkpoint(&self, topic: &str, name: &str) -> Result<Checkpoint> {
        let sql = "SELECT * FROM laterq.read_checkpoint(laterq.find_topic($2), $3)";
        let row = self.link.row(Subject::topic(topic), sql, &[&topic, &name.as_bytes()]).await?;
        Ok(Checkpoint {
            revision: get::<i64>(&row, "revision")? as u64,
            state: Bytes::copy_from_slice(get(&row, "state")?),
        })
    }

    pub async fn save_checkpoint(
        &self,
        topic: &str,
        name: &str,
        checkpoint: &Checkpoint,
        steps: &[Step],
    ) -> Result<Applied> {
        let (mut drafts, mut keys, mut ids) = (Vec::new(), Vec::new(), Vec::new());
        let (mut kinds, mut firsts, mut lasts, mut tags) = (vec![], vec![], vec![], vec![]);
        for step in steps {
            let (kind, [first, last], tag) = match step {
                Step::Publish(messages) => ("drafts", append(&mut drafts, messages), None),
                Step::Cancel(Selection { by: SelectBy::Keys(named), tag }) => {
                    ("keys", append(&mut keys, named.iter().map(String::as_bytes)), bytes(tag))
                }
                Step::Cancel(Selection { by: SelectBy::Ids(named), tag }) => {
                    let named = plausible_ids(named.iter().map(String::as_str));
                    ("ids", append(&mut ids, named), bytes(tag))
                }
            };
            kinds.push(kind);
            firsts.push(first);
            lasts.push(last);
            tags.push(tag);
        }
        let sql = "CALL laterq.save_checkpoint($now, $commit, $2, $3, $4, $5, $6, $7, $8, $9, $10,
            $11, $drafts, NULL, NULL, NULL)";
        let (revision, state) = (checkpoint.revision as i64, &checkpoint.state[..]);
        let rest: [&dyn Argument; _] =
            [&name.as_bytes(), &revision, &state, &kinds, &firsts, &lasts, &tags, &keys, &ids];
        let row = self.call_with_drafts(LONGEST_BULK_CALL, topic, drafts, sql, &rest).await?;
        Ok(Applied {
            published: get::<i64>(&row, "published")? as u64,
            cancelled: get::<i64>(&row, "cancelled")? as u64,
        })
    }
}

/// Returns the numbers of the first and the last that it added, counted from 1.
fn append<T>(all: &mut Vec<T>, more: impl IntoIterator<Item = T>) -> [i64; 2] {
    let before = all.len();
    all.extend(more);
    [before + 1, all.len()].map(number)
}
