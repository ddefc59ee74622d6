//! `nodes`: how a replicated set is.

use anyhow::Result;
use indicatif::HumanBytes;
use laterq_client::{Client, Node};

use crate::output::text::rough_span;
use crate::output::{self, Output};

pub async fn run(client: &Client, out: Output) -> Result<()> {
    out.report(&client.nodes().await?, |set| {
        let Some(journal_bytes) = set.journal_bytes else {
            return output::line("This server is not a node of a replicated set");
        };
        let row = |node: &Node| vec![node.url.clone(), node.role.clone(), rough_span(node.lag_ms)];
        output::table(&["URL", "ROLE", "LAG"], set.nodes.iter().map(row))?;
        output::line(&format!("The journal takes {}", HumanBytes(journal_bytes)))
    })
}
