//! The cases, which run side by side on the shared broker, since they mostly wait.

mod content;
mod faults;
mod keys;
mod routes;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use laterq_services::shared_url;

use crate::scene::Scene;
use crate::stores::STORES;
use crate::{Client, Fixture, Node};

const SIDE_BY_SIDE: usize = 12;

/// It gives back its node, to be stopped.
type Case = fn(Scene) -> BoxFuture<'static, Node>;

macro_rules! cases {
    ($($module:ident::$name:ident),* $(,)?) => {
        &[$((stringify!($name), |scene| Box::pin($module::$name(scene)))),*]
    };
}

const CASES: &[(&str, Case)] = cases![
    faults::a_batch_that_is_delivered_again_changes_nothing,
    faults::a_batch_that_comes_again_hours_later_brings_nothing_back,
    faults::nothing_is_acknowledged_while_the_store_is_away,
    faults::two_nodes_store_each_message_once,
    content::no_delay_is_cut_short_or_waits_behind_a_longer_one,
    content::bodies_and_headers_arrive_as_they_were_sent,
    content::bad_input_is_dead_lettered_with_its_reason,
    keys::publishes_and_cancels_apply_in_arrival_order,
    keys::the_messages_of_a_key_keep_their_order,
    routes::a_message_may_name_an_allowed_target,
    routes::a_target_alone_forwards_what_is_published,
    routes::an_intake_alone_feeds_laterq_consumers,
];

pub async fn run_cases<F: Fixture>() {
    let url = shared_url(F::SHARED_URL).unwrap();
    let client = Arc::new(Client::start::<F>(&url).await);
    let wanted = std::env::var("BRIDGE_CASE").unwrap_or_default();
    let mut runs = Vec::new();
    for (name, case) in CASES {
        for store in STORES {
            let (name, client, url) = (format!("{store}/{name}"), client.clone(), url.clone());
            let run =
                async move { case(Scene::new::<F>(client, &url, store).await).await.stop().await };
            if name.contains(&wanted) {
                runs.push(async { tokio::spawn(run).await.err().map(|_| name) });
            }
        }
    }
    assert!(!runs.is_empty(), "no case is called {wanted}");
    let ends = stream::iter(runs).buffer_unordered(SIDE_BY_SIDE);
    let failed: Vec<_> = ends.filter_map(std::future::ready).collect().await;
    assert!(failed.is_empty(), "these cases failed: {failed:#?}");
}
