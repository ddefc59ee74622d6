//! The model passes the suite itself, so the two check each other.

use laterq_testkit::{ModelFixture, conformance_suite};

conformance_suite!(ModelFixture::default());
