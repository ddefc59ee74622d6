//! Every build must open what earlier releases wrote. A fixture is never rewritten.

use std::path::Path;

use crate::shop;
use crate::support::*;

#[tokio::test]
async fn a_folder_in_format_1_opens_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let site = Site::with_files(&files_in(&fixture));
    shop::verify(&site, &site.open()).await.unwrap();
}

#[tokio::test]
async fn a_folder_written_by_this_build_opens_whole() {
    let site = Site::new(1 << 20);
    shop::fill(&site).await;
    site.clock.set(START);
    shop::verify(&site, &site.open()).await.unwrap();
}
