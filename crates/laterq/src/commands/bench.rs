use anyhow::{Result, ensure};
use laterq_client::Client;
use laterq_workloads::BenchArgs;

use crate::output::{self, Output};

pub async fn run(url: &str, args: BenchArgs, out: Output) -> Result<()> {
    // An absent server gets the same message and exit code as in every other command.
    Client::new(url)?.ready().await?;
    let report = laterq_workloads::bench(url, args).await?;
    out.report(&report, |report| report.to_string().lines().try_for_each(output::line))?;
    ensure!(report.is_faultless(), "the run found faults; see its report");
    Ok(())
}
