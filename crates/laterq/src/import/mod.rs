//! `import`: reads and checks a whole file into a spool, then sends the spool in batches.

mod cells;
mod check;
mod csv;
mod csv_cells;
mod encoding;
mod fields;
mod guard;
mod header;
mod json_lines;
mod repeat;
mod row;
mod send;
mod source;
mod spool;
mod table;
mod times;
mod values;
mod xlsx;

use anyhow::Result;
use clap::Args;
use laterq_client::Client;
use laterq_core::{Limits, Now, check_name, parse_time_zone};
pub use row::MAX_ROW_BYTES;

use crate::exit::Exit;
use crate::output::text::{counted, number};
use crate::output::{self, Output};

#[derive(Args)]
pub struct ImportArgs {
    topic: String,
    #[command(flatten)]
    source: source::SourceArgs,
    /// The IANA zone of each due_at that has no offset and no time_zone, such as Asia/Shanghai
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Only check the file; with --json, print each message as it would be sent
    #[arg(long)]
    dry_run: bool,
    /// Store the messages even if the same import ran within the topic's dedup window
    #[arg(long)]
    again: bool,
    /// Send only the rows from this line on, to finish an import that stopped
    #[arg(long, value_name = "LINE", default_value_t = 1)]
    from_line: u64,
    /// The most messages in one request
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    batch: u16,
    /// Leave sizes and the furthest due time to the server, if its limits were raised
    #[arg(long)]
    no_limits: bool,
}

impl ImportArgs {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let refuse = |error: laterq_core::Error| Exit::BadInput.because(error.detail);
        check_name("topic", &self.topic).map_err(refuse)?;
        let time_zone = self.time_zone.map(|name| parse_time_zone("--time-zone", &name));
        let time_zone = time_zone.transpose().map_err(refuse)?;
        let now = server_time(client).await?;
        let limits = if self.no_limits { unlimited() } else { Limits::default() };
        let rules = check::Rules { limits, now, time_zone };
        let checked = rules.check_all(self.source.open()?, self.from_line)?;
        if self.dry_run {
            return print_dry_run(checked, out);
        }
        send::send_all(client, &self.topic, checked, self.batch.into(), self.again, out).await
    }
}

/// A token that may only publish cannot read the server's clock; ours then stands in for it.
async fn server_time(client: &Client) -> Result<Now> {
    Ok(Now::from_millis(match client.now().await {
        Err(error) if error.status() == Some(403) => jiff::Timestamp::now().as_millisecond(),
        now => now?.as_millis(),
    }))
}

fn print_dry_run(mut checked: check::Checked, out: Output) -> Result<()> {
    if !out.json {
        let (count, due) = (counted(checked.count, "valid message"), number(checked.due_at_once));
        return output::line(&format!("{count}, {due} due at once; nothing was sent"));
    }
    while let Some(batch) = checked.spool.next_batch(1000)? {
        for message in &batch.messages {
            output::write(&output::json_line(message)?)?;
        }
    }
    Ok(())
}

fn unlimited() -> Limits {
    Limits {
        body_bytes: MAX_ROW_BYTES,
        key_bytes: MAX_ROW_BYTES,
        tag_bytes: MAX_ROW_BYTES,
        headers: MAX_ROW_BYTES,
        header_bytes: MAX_ROW_BYTES,
        request_bytes: usize::MAX,
        delay_ms: 5000 * 365 * laterq_core::DAY_MS,
        delay_levels_ms: vec![1; 1000],
        ..Limits::default()
    }
}
