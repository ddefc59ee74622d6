//! Exit codes, and the last words on stderr.

use std::process::ExitCode;

use laterq_client::Error;

use crate::output::note;

pub const HELP: &str = "\
Exit codes:
    0  Done
    1  Any other failure
    2  Bad arguments or input
    3  Not found, or nothing matched
    4  Too late: a message was already due, or a move has finished
    5  The server is unreachable, overloaded or full; try again
    6  Not allowed, or the TLS connection failed
    7  recv: --wait ran out before --count messages came
    8  check, backup: the data is damaged
  130  import, backup, check, leave: interrupted
  141  The output was closed early";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    BadInput = 2,
    NotFound = 3,
    TooLate = 4,
    Unavailable = 5,
    Denied = 6,
    WaitedInVain = 7,
    Damaged = 8,
    Interrupted = 130,
    OutputClosed = 141,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    exit: Exit,
    message: String,
}

impl Exit {
    pub fn because(self, message: impl Into<String>) -> anyhow::Error {
        Failure { exit: self, message: message.into() }.into()
    }
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    let client_error = error.chain().find_map(|cause| cause.downcast_ref::<Error>());
    let exit = match (error.downcast_ref::<Failure>(), client_error) {
        (Some(failure), _) => failure.exit,
        (None, Some(error)) => exit_for(error),
        (None, None) => Exit::Failed,
    };
    match client_error {
        // Whoever closed the pipe has seen enough.
        _ if exit == Exit::OutputClosed => {}
        Some(error) => {
            note(&format!("error: {}", describe(error)));
            hint(error).into_iter().for_each(note);
        }
        None => format!("error: {error:#}").lines().for_each(note),
    }
    ExitCode::from(exit as u8)
}

/// The error and its root cause, without the HTTP library's layers between them.
pub fn describe(error: &Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    match causes.last() {
        Some(root) => format!("{error}: {root}"),
        None => in_command_words(&error.to_string()),
    }
}

/// Restates a fix that the server words for HTTP.
pub fn in_command_words(detail: &str) -> String {
    let takes_a_zone = detail.starts_with("due_at");
    let zone = if takes_a_zone { ", or pass --time-zone, such as Asia/Shanghai" } else { "" };
    detail
        .replace(", or give a due time its `time_zone`", zone)
        .replace("; send `Authorization: Bearer TOKEN`", "")
        .replace("or PUT it", "or create it with `set`")
}

pub fn exit_for(error: &Error) -> Exit {
    match (error, error.status()) {
        (Error::Invalid(_), _) | (Error::Server(_), Some(400 | 413)) => Exit::BadInput,
        (Error::Server(_), Some(404)) => Exit::NotFound,
        (_, Some(401 | 403)) | (Error::Tls { .. }, _) => Exit::Denied,
        _ if error.is_retryable() => Exit::Unavailable,
        _ => Exit::Failed,
    }
}

fn hint(error: &Error) -> Option<&'static str> {
    match error {
        Error::Unreachable { .. } => {
            Some("Start one with `laterq serve`, or name another with --url or LATERQ_URL.")
        }
        // What `openssl req -x509` makes by default.
        Error::Tls { source, .. } if source.to_string().contains("CaUsedAsEndEntity") => Some(
            "The server's certificate is marked as an authority's. \
             Make it with basicConstraints=CA:FALSE.",
        ),
        Error::Tls { .. } => Some(
            "Check that the server speaks TLS under this name. For a private certificate \
             authority, pass its certificate with --ca-cert or LATERQ_CA_CERT.",
        ),
        _ if error.status() == Some(401) => Some("Pass a token with LATERQ_TOKEN or --token."),
        // A TLS alert, read as the start of an HTTP reply.
        Error::NoAnswer { .. } if describe(error).contains("invalid HTTP version") => {
            Some("If the server uses TLS, start its URL with https://.")
        }
        Error::NoAnswer { .. } => Some("The request may or may not have been applied."),
        Error::UnexpectedReply { .. } => Some("Check --url or LATERQ_URL."),
        _ => None,
    }
}
