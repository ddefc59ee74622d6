//! The tenants of a group.

use laterq_core as model;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TenantQuery {
    /// 100 by default, at most 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TenantList {
    /// Those with the most ready come first.
    pub tenants: Vec<Tenant>,
}

/// One tenant's part in a group's counts.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Tenant {
    /// Null for the messages that have none.
    pub tenant: Option<String>,
    pub ready: u64,
    pub leased: u64,
}

impl From<Vec<model::TenantCounts>> for TenantList {
    fn from(counts: Vec<model::TenantCounts>) -> Self {
        let tenant =
            |model::TenantCounts { tenant, ready, leased }| Tenant { tenant, ready, leased };
        Self { tenants: counts.into_iter().map(tenant).collect() }
    }
}
