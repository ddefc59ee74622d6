use std::sync::Arc;

use async_trait::async_trait;
use laterq_core::{NewMessage, Step};
use laterq_engine::{Engine, Settings};
use laterq_testkit::{ManualClock, ModelData, ModelStore};

use super::*;
use crate::status::Status;
use crate::{Bridge, BridgeSettings, Connector, Outage, Source, Target};

#[tokio::test]
async fn a_write_whose_answer_was_lost_takes_effect_once() {
    for is_renewed_first in [false, true] {
        let run = run();
        let lease = Lease::acquire(&run, true).await;
        let progress = Progress::default();
        let write = |number| {
            let steps = vec![Step::Publish(vec![NewMessage { due_at: 9, ..Default::default() }])];
            lease.write(number, &progress, Changes { steps, markers: Vec::new() })
        };
        let number = lease.next_write().await;
        let before = {
            let held = lease.held.lock().await;
            Held { state: held.state.clone(), ..*held }
        };
        write(number).await.unwrap();
        *lease.held.lock().await = before;

        if is_renewed_first {
            assert_eq!(lease.renew().await.unwrap_err().kind, ErrorKind::Unavailable);
        }
        write(number).await.unwrap();
        assert_eq!(run.topic().unwrap().info().await.unwrap().scheduled, 1);
        lease.renew().await.unwrap();
    }
}

fn run() -> Run {
    let store = ModelStore::open(&ModelData::default(), Arc::new(ManualClock::new(0)), true);
    let engine = Engine::start(Arc::new(store), Settings::default()).unwrap();
    let settings: BridgeSettings =
        "kind = 'k'\nurl = ''\ntopic = 't'\nintake = 'in'".parse().unwrap();
    let (status, (drain, abandon)) = (Status::new(&engine, &settings), Default::default());
    Run { bridge: Bridge::new(settings, Away).unwrap(), engine, status, drain, abandon }
}

struct Away;

#[async_trait]
impl Connector for Away {
    async fn source(&self, _position: &str) -> Result<Box<dyn Source>, Outage> {
        Err(Outage::new("away"))
    }

    async fn target(&self) -> Result<Box<dyn Target>, Outage> {
        Err(Outage::new("away"))
    }

    fn check_target(&self, _name: &str) -> Result<(), String> {
        Ok(())
    }
}
