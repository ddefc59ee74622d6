//! The laterq store on PostgreSQL.
