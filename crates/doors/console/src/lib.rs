//! The files of laterq's web console.
//!
//! The console is a page of plain JavaScript modules that calls the public HTTP API, so it can do
//! nothing that its viewer's token cannot. A release build holds the files; a debug build reads
//! them from `assets` at the first request.

mod join;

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
    let bytes = SITE.page.as_bytes();
    File { content_type: "text/html; charset=utf-8", cache_control: "no-cache", bytes }
}

/// The file for `/console/{version}/{name}`.
///
/// During an upgrade, the page may have come from a node of another version. The answer must then
/// not be kept under that version's name.
pub fn file(version: &str, name: &str) -> Option<File> {
    let (content_type, text) = match name {
        "console.js" => ("text/javascript; charset=utf-8", &SITE.script),
        "console.css" => ("text/css; charset=utf-8", &SITE.styles),
        "icon.svg" => ("image/svg+xml", &SITE.icon),
        _ => return None,
    };
    let is_ours = version == SITE.version;
    let cache_control = if is_ours { "max-age=31536000, immutable" } else { "no-store" };
    Some(File { content_type, cache_control, bytes: text.as_bytes() })
}

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Assets;

struct Site {
    /// Changes whenever a file does.
    version: String,
    page: String,
    script: String,
    styles: String,
    icon: String,
}

static SITE: LazyLock<Site> = LazyLock::new(|| {
    let script = join::modules("main.js", &read);
    let sheets = Assets::iter().filter(|name| name.ends_with(".css"));
    let styles: String = sheets.map(|name| read(&name)).collect();
    let icon = read("icon.svg");
    let mut hasher = DefaultHasher::new();
    (&script, &styles, &icon).hash(&mut hasher);
    let version = format!("{:016x}", hasher.finish());
    let page = include_str!("page.html").replace("VERSION", &version);
    Site { version, page, script, styles, icon }
});

fn read(name: &str) -> String {
    Assets::get(name).map(|file| String::from_utf8_lossy(&file.data).into()).unwrap_or_default()
}
