use anyhow::{Result, ensure};
use laterq_loadgen::BenchArgs;

use crate::exit::Exit;
use crate::options::ClientOptions;
use crate::output::{self, Output};

pub async fn run(options: &ClientOptions, args: BenchArgs, out: Output) -> Result<()> {
    if options.url.trim_start().to_ascii_lowercase().starts_with("https:") {
        let fix = "bench speaks plain HTTP only; give it the http:// URL of a server without TLS";
        return Err(Exit::BadInput.because(fix));
    }
    if options.url.contains(',') {
        return Err(Exit::BadInput.because("bench measures one node; give it one URL"));
    }
    // An absent server or a wrong token gets the same message and exit code as in every command.
    options.client()?.topics().page_size(1).next_page().await?;
    let report = laterq_loadgen::bench_with_token(&options.url, options.token(), args).await?;
    out.report(&report, |report| report.to_string().lines().try_for_each(output::line))?;
    ensure!(report.is_faultless(), "the run found faults; see its report");
    Ok(())
}
