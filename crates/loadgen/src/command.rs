//! `laterq bench`: the workloads against a running server.

use anyhow::{Context, Result, anyhow};
use clap::value_parser;
use indicatif::HumanCount;

use crate::{Bodies, Generator, Laterq, Measurement, Plan, Report, Workload};

const MAX_MESSAGES: u64 = 1_000_000_000;

/// What to run. Each size defaults to the workload's standard one.
#[derive(Debug, Clone, clap::Args)]
#[non_exhaustive]
pub struct BenchArgs {
    /// The workloads to run, in order
    #[arg(
        value_name = "WORKLOAD",
        value_delimiter = ',',
        default_value = "publish,single,burst,orders,lateness"
    )]
    pub workloads: Vec<Workload>,

    /// Messages per workload; publish, single and lateness also stop after 30 s, and checkout goes by time alone
    /// [default: 2000000 for publish, 500000 for single, 40000 for lateness, else 1000000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_MESSAGES))]
    pub messages: Option<u64>,

    /// Far-off messages to schedule before lateness and checkout
    /// [default: 1000000 for lateness and 10000000 for checkout, or --messages if that is less]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(..=MAX_MESSAGES))]
    pub backlog: Option<u64>,

    /// Connections to the server, or the callers of checkout [default: 64 for single, 256 for checkout, else 4]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1000))]
    pub connections: Option<u16>,

    /// Messages per request; always 1 for single, and for the sends and cancels of checkout [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1000))]
    pub batch: Option<u16>,

    /// The size of each body [default: 256]
    #[arg(
        long,
        value_name = "N",
        value_parser = value_parser!(u32).range(Bodies::MIN_BYTES as i64..=65_536)
    )]
    pub body_bytes: Option<u32>,
}

/// Runs workloads against the laterq server at `url`, with progress on stderr.
///
/// It works in new topics named `bench-WORKLOAD-RANDOM` and deletes them, also after an error or
/// Ctrl-C. Mishandled messages are not an error: see [`Report::is_faultless`].
pub async fn bench(url: &str, args: BenchArgs) -> Result<Report> {
    bench_with_token(url, None, args).await
}

/// Like [`bench()`], for a server that may want a bearer token. It needs the role `admin` on
/// the topics `bench-*`, and travels unencrypted.
pub async fn bench_with_token(url: &str, token: Option<&str>, args: BenchArgs) -> Result<Report> {
    let mut server = Laterq::new(url)?;
    if let Some(token) = token {
        server = server.with_token(token)?;
    }
    // One thread of its own leaves the other cores to the server, whatever the caller's runtime.
    let generate = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut workloads = Vec::new();
        for &workload in &args.workloads {
            workloads.push(runtime.block_on(run_and_clean_up(&server, args.plan(workload)))?);
        }
        Ok(Report { workloads })
    };
    tokio::task::spawn_blocking(generate).await.context("the generator stopped")?
}

impl BenchArgs {
    fn plan(&self, workload: Workload) -> Plan {
        let standard = Plan::standard(workload);
        let backlog = standard.backlog.min(self.messages.unwrap_or(u64::MAX));
        let batch = self.batch.filter(|_| workload != Workload::Single);
        Plan {
            messages: self.messages.unwrap_or(standard.messages),
            backlog: self.backlog.unwrap_or(backlog),
            connections: self.connections.map_or(standard.connections, usize::from),
            batch: batch.map_or(standard.batch, usize::from),
            body_bytes: self.body_bytes.map_or(standard.body_bytes, |bytes| bytes as usize),
            ..standard
        }
    }
}

async fn run_and_clean_up(server: &Laterq, plan: Plan) -> Result<Measurement> {
    let workload = plan.workload;
    match workload {
        Workload::Checkout => eprintln!("{workload}: on top of {}", HumanCount(plan.backlog)),
        _ => eprintln!("{workload}: {} messages", HumanCount(plan.messages)),
    }
    let generator = Generator::new(server, plan);
    let run = async {
        let mut measurement = generator.run().await?;
        if workload == Workload::Backlog {
            measurement.queries = generator.time_queries().await?;
        }
        Ok(measurement)
    };
    let outcome = tokio::select! {
        outcome = run => outcome,
        Ok(()) = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    match (outcome, generator.clean_up().await) {
        (Err(error), Err(left_behind)) => {
            eprintln!("{left_behind:#}");
            Err(error)
        }
        (outcome, cleaned) => cleaned.and(outcome),
    }
}
