//! What every file format yields: a message with its line, or what is wrong with that line.

use laterq_api::Publish;

/// Room for the largest body with every byte escaped.
pub const MAX_ROW_BYTES: usize = 32 << 20;

pub struct Row {
    pub line: u64,
    pub message: Publish,
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct BadRow {
    line: u64,
    problem: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The next row can still be read.
    #[error(transparent)]
    Row(BadRow),
    /// Where the next row starts is unknown.
    #[error(transparent)]
    File(#[from] BadRow),
    /// No one line is at fault.
    #[error("{0}")]
    Whole(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub trait Rows {
    fn next_row(&mut self) -> Result<Option<Row>, ReadError>;
}

impl BadRow {
    pub fn new(line: u64, problem: impl Into<String>) -> Self {
        Self { line, problem: problem.into() }
    }

    pub fn too_long(line: u64) -> Self {
        let mebibytes = MAX_ROW_BYTES >> 20;
        Self::new(
            line,
            format!("the row is over {mebibytes} MiB; look for a missing line end or quote"),
        )
    }
}

/// Reads `body_json`: a JSON body written as text, which is how a CSV cell holds one, and how one
/// with line breaks fits on a line.
pub fn set_json_body(message: &mut Publish, text: &str) -> Result<(), String> {
    if message.body.is_some() || message.body_base64.is_some() {
        return Err("body_json: give only one of `body`, `body_base64` and `body_json`".to_owned());
    }
    let json = serde_json::from_str(text).map_err(|error| format!("body_json: not JSON ({error})"));
    message.body = Some(json?);
    Ok(())
}
