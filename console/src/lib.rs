//! The files of laterq's web console.
//!
//! The console is a page of plain JavaScript modules that calls the public HTTP API, so it can do
//! nothing that its viewer's token cannot. `npm run build` bundles `assets` into `bundle`, which is
//! committed so that building laterq needs no Node.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

/// Only the console's own files run, no text can become markup, and no site may frame the page.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; \
    style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub struct File {
    pub content_type: &'static str,
    pub cache_control: &'static str,
    pub bytes: &'static [u8],
}

/// The document for `/`.
pub fn page() -> File {
    static PAGE: LazyLock<String> =
        LazyLock::new(|| include_str!("../assets/page.html").replace("VERSION", &VERSION));
    File {
        content_type: "text/html; charset=utf-8",
        cache_control: "no-cache",
        bytes: PAGE.as_bytes(),
    }
}

/// The file for `/console/{version}/{name}`.
///
/// During an upgrade, the page may have come from a node of another version. The answer must then
/// not be kept under that version's name.
pub fn file(version: &str, name: &str) -> Option<File> {
    let &(_, content_type, bytes) = FILES.iter().find(|(known, ..)| *known == name)?;
    let cache_control =
        if version == *VERSION { "max-age=31536000, immutable" } else { "no-store" };
    Some(File { content_type, cache_control, bytes })
}

static FILES: [(&str, &str, &[u8]); 3] = [
    ("console.js", "text/javascript; charset=utf-8", include_bytes!("../bundle/console.js")),
    ("console.css", "text/css; charset=utf-8", include_bytes!("../bundle/console.css")),
    ("icon.svg", "image/svg+xml", include_bytes!("../assets/icon.svg")),
];

/// Changes whenever a file does.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    FILES.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
});
