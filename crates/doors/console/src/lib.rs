//! The files of laterq's web console.
//!
//! The console is a page of plain JavaScript modules that calls the public HTTP API, so it can do
//! nothing that its viewer's token cannot. A release build holds the files; a debug build reads
//! them from `assets`.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

/// Only the console's own files run, no text can become markup, and no site may frame the page.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; \
    style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub struct File {
    pub content_type: &'static str,
    pub cache_control: &'static str,
    pub bytes: Cow<'static, [u8]>,
}

/// The document for `/`. It names every file, so that a browser asks for them all at once.
pub fn page() -> File {
    let tags = Assets::iter().filter_map(|name| {
        let url = format!("console/{}/{name}", *VERSION);
        Some(match name.rsplit_once('.')? {
            ("main", "js") => format!(r#"<script type="module" src="{url}"></script>"#),
            (_, "js") => format!(r#"<link rel="modulepreload" href="{url}">"#),
            (_, "css") => format!(r#"<link rel="stylesheet" href="{url}">"#),
            ("icon", "svg") => format!(r#"<link rel="icon" href="{url}">"#),
            _ => return None,
        })
    });
    let tags = tags.collect::<Vec<_>>().join("\n    ");
    let html = include_str!("page.html").replace("<!-- files -->", &tags);
    let bytes = html.into_bytes().into();
    File { content_type: "text/html; charset=utf-8", cache_control: "no-cache", bytes }
}

/// The file for `/console/{version}/{name}`.
///
/// During an upgrade, the page may have come from a node of another version. The answer must then
/// not be kept under that version's name.
pub fn file(version: &str, name: &str) -> Option<File> {
    // A debug build would otherwise hand the name to the file system.
    let name = Assets::iter().find(|known| known == name)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    let is_ours = version == *VERSION;
    let cache_control = if is_ours { "max-age=31536000, immutable" } else { "no-store" };
    Some(File { content_type, cache_control, bytes: Assets::get(&name)?.data })
}

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Assets;

/// Changes whenever a file does.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    for name in Assets::iter() {
        (&name, Assets::get(&name).map(|file| file.metadata.sha256_hash())).hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
});
