//! An application's connection, with the store's schema on its search path.

use std::sync::Arc;

use tokio_postgres::Client;

use crate::support::*;

pub struct App {
    pub client: Client,
    pub schema: Arc<Schema>,
}

impl App {
    pub async fn start() -> (Self, Node) {
        let schema = Schema::new().into();
        let app = Self::connect(&schema).await;
        (app, Node::open(&schema.url().await).await)
    }

    pub async fn connect(schema: &Arc<Schema>) -> Self {
        let app = Self { client: connect(&DATABASE_URL).await, schema: schema.clone() };
        app.run(&format!("SET search_path = {}", schema.name)).await;
        app
    }

    pub async fn run(&self, sql: &str) {
        self.client.batch_execute(sql).await.unwrap();
    }

    pub async fn ask<T: tokio_postgres::types::FromSqlOwned>(&self, sql: &str) -> T {
        self.client.query_one_scalar(sql, &[]).await.unwrap()
    }
}
