//! The history checker on a set. It meets each fault once, and then random ones until
//! `LATERQ_FAULT_SECONDS` have passed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use laterq_faults::SetFault::{self, *};
use laterq_faults::{Set, Traffic, setting};

/// Each with its weight in a long run, where the quick handovers bring the most takeovers.
const FAULTS: [(SetFault, usize); 10] = [
    (Handover, 40),
    (KillLeader, 6),
    (PauseLeader, 2),
    (PartLeaderFromJournal, 2),
    (PartFollowerFromJournal, 1),
    (PartNodes, 1),
    (EmptyLeader, 2),
    (EmptyFollower, 1),
    (KillJournal, 1),
    (Failover, 0),
];

#[test]
#[ignore = "needs PostgreSQL"]
fn the_promises_hold_through_the_loss_of_any_machine() {
    let mut rng = Rng::with_seed(setting("LATERQ_FAULT_SEED", 1));
    let length = Duration::from_secs(setting("LATERQ_FAULT_SECONDS", 0));
    let mut set = Set::start(if rng.bool() { Traffic::Plain } else { Traffic::Tenants });
    let weighted: Vec<_> = FAULTS.iter().flat_map(|&(fault, weight)| vec![fault; weight]).collect();
    let mut round = FAULTS.map(|(fault, _)| fault).to_vec();
    rng.shuffle(&mut round);

    let (began, mut suffered) = (Instant::now(), BTreeMap::<_, u32>::new());
    while !round.is_empty() || began.elapsed() < length {
        let fault = round.pop().unwrap_or_else(|| *rng.choice(&weighted).unwrap());
        println!("{:.1?}, after {} takeovers: {fault:?}", began.elapsed(), set.takeovers());
        set.suffer(fault, &mut rng);
        *suffered.entry(fault).or_default() += 1;
    }
    let (takeovers, summary) = set.check();
    println!("{takeovers} takeovers in {:.0?}, under {suffered:?}", began.elapsed());
    assert!(takeovers >= 3 && summary.unknown_calls > 0, "the faults proved too little");
}
