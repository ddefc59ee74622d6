//! What a PUT would change.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a PUT with the same body would change.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Preview {
    /// Of the present settings, for `If-Match`; null if the PUT would create them.
    pub etag: Option<String>,
    pub changes: Vec<SettingChange>,
}

/// Each value is JSON written as text, and null where it is not set. No secret is shown.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SettingChange {
    /// Such as `lease` or `webhook.timeout`.
    pub setting: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Preview {
    #[doc(hidden)]
    pub fn new(etag: Option<String>, changes: Vec<SettingChange>) -> Self {
        Self { etag, changes }
    }
}

impl SettingChange {
    #[doc(hidden)]
    pub fn new(setting: String, from: Option<String>, to: Option<String>) -> Self {
        Self { setting, from, to }
    }
}
