//! Every build must open what earlier releases wrote. A fixture is never rewritten.

use std::path::Path;

use crate::shop;
use crate::support::*;

#[tokio::test]
async fn a_folder_in_format_1_opens_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let site = Site::with_files(&files_in(&fixture));
    let store = site.open();
    // The first release reads the manifest's stamp before all else, and refuses any other version.
    assert_eq!(site.files()["MANIFEST"][8..12], 2u32.to_le_bytes());
    shop::verify(&site, &store).await.unwrap();
}

#[tokio::test]
async fn a_folder_written_by_this_build_opens_whole() {
    let site = Site::new(1 << 20);
    shop::fill(&site).await;
    site.clock.set(START);
    shop::verify(&site, &site.open()).await.unwrap();
}
