//! 20,000 buyers rush for 1,000 train seats, on a broker inside this program and its test clock.

mod office;

use anyhow::{Result, ensure};
use laterq_broker::{Broker, Client};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::office::{Buyer, Office, Seat, Train};

const SEATS: Seat = 1_000;
const BUYERS: Buyer = 20_000;
const WAVE: Buyer = 2_000;

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let broker = Broker::open_with_test_clock(folder.path()).await?;
    let client = broker.client();
    let train = watch::Sender::new(Train { free: (0..SEATS).collect(), ..Train::default() });
    let office = Office { train, timers: client.topic("seats") };

    let mut tickets = Ok(0);
    let sale = async { tickets = sell(&office, &client).await };
    let worker = office.timers.group("office").worker().concurrency(256);
    worker.run_until(sale, |timer| office.clone().on_timer(timer)).await?;
    broker.close().await?;

    let train = office.train.borrow();
    let mut seats: Vec<_> = train.sold.values().chain(&train.free).copied().collect();
    seats.sort_unstable();
    ensure!(seats.into_iter().eq(0..SEATS), "a seat was lost, or sold twice");
    ensure!(tickets? == train.sold.len(), "a buyer paid for no seat");
    println!(
        "{} seats sold and {} free: none oversold, none lost",
        train.sold.len(),
        train.free.len()
    );
    Ok(())
}

/// Lets in a wave of buyers every half hour, and counts the payments that were accepted.
async fn sell(office: &Office, client: &Client) -> Result<usize> {
    let (mut train, mut tickets) = (office.train.subscribe(), 0);
    for wave in 0..BUYERS / WAVE {
        let buyers = wave * WAVE..(wave + 1) * WAVE;
        let holders =
            at_once(office, buyers, |office, buyer| async move { office.hold(buyer).await })
                .await?;
        train.wait_for(|train| holders.iter().all(|buyer| train.reminded.contains(buyer))).await?;

        // A third pay in time, a third just as the hold ends, and a third never.
        let pay = |third| {
            let payers = holders.iter().copied().filter(move |buyer| buyer % 3 == third);
            at_once(office, payers, |office, buyer| async move { office.pay(buyer).await })
        };
        let in_time = pay(0).await?.len();
        client.advance_clock("30m").await?;
        let paid = in_time + pay(1).await?.len();
        train.wait_for(|train| train.held.is_empty()).await?;

        tickets += paid;
        let (wave, held) = (wave + 1, holders.len());
        println!(
            "wave {wave:2}: {WAVE} buyers, {held:4} held, {paid:3} paid, {:3} released",
            held - paid
        );
    }
    Ok(tickets)
}

/// Has all `buyers` try at the same time, and gives those who succeeded.
async fn at_once<F: Future<Output = Result<bool>> + Send + 'static>(
    office: &Office,
    buyers: impl Iterator<Item = Buyer>,
    attempt: fn(Office, Buyer) -> F,
) -> Result<Vec<Buyer>> {
    let attempts = buyers.map(|buyer| {
        let attempt = attempt(office.clone(), buyer);
        async move { attempt.await.map(|won| won.then_some(buyer)) }
    });
    let results = attempts.collect::<JoinSet<_>>().join_all().await;
    results.into_iter().filter_map(Result::transpose).collect()
}

#[test]
fn no_seat_is_oversold_or_lost() {
    main().unwrap();
}
