//! One seed's story of a set: faults under load, then healing, and the judgement of its last leader.

use std::sync::Arc;

use laterq_core::Error;
use laterq_core::journal::ABSENCE_MS;
use laterq_testkit::ManualClock;
use laterq_testkit::history::Event;

use super::Bug;
use super::journal::{Connection, Server};
use crate::member::{Setting, TAKEOVER_MS, membership_of};
use crate::simulation::Totals;
use crate::simulation::clients::TICK_MS;
use crate::simulation::disk::SimulatedDisk;
use crate::simulation::process::{Process, Work};
use crate::simulation::world::World;
use crate::store::backup::backup;
use crate::{Member, Standing};

/// What a seed has found wrong.
type Finding<T = ()> = Result<T, String>;

pub(super) struct Story<'a> {
    world: &'a World,
    server: Arc<Server>,
    nodes: Vec<Node>,
    /// The epoch that has served last.
    epoch: Option<u64>,
    has_lost_a_disk: bool,
}

#[derive(Default)]
struct Node {
    disk: SimulatedDisk,
    member: Option<Member>,
    is_paused: bool,
}

impl<'a> Story<'a> {
    pub fn new(world: &'a World, bug: Option<Bug>) -> Self {
        let (wall, steady) = (world.clock.clone(), Arc::new(ManualClock::new(0)));
        let server = Arc::new(Server { wall, steady, state: Default::default() });
        server.state.lock().bug = bug;
        let nodes = (0..fastrand::u8(2..=3)).map(|_| Node::default()).collect();
        Self { world, server, nodes, epoch: None, has_lost_a_disk: false }
    }

    pub fn run(&mut self) -> Finding<Totals> {
        // Half of the sets begin as a single server.
        if fastrand::bool() {
            drop(self.world.set_up());
            self.nodes[0].disk = self.world.disk.clone();
        }
        let leader = self.heal()?;
        leader.wait_for(self.world.declare(&*leader.store)).map_err(|error| error.detail)?;
        self.server.state.lock().faults = [0, 3, 15][fastrand::usize(..3)];
        let steps_back = fastrand::bool();
        for _ in 0..[100, 200, 500][fastrand::usize(..3)] {
            self.act(fastrand::usize(..self.nodes.len()), steps_back)?;
        }
        if let Some(leader) = self.leader().filter(|_| fastrand::bool()) {
            self.lose_disk(leader)?;
        }
        let leader = self.heal()?;
        let mut totals = self.world.judge(&leader).map_err(|violations| violations.to_string())?;
        totals.0.retain(|what, _| !self.world.disk.state().totals.0.contains_key(what));
        totals.0.extend(self.server.state.lock().totals.0.clone());
        Ok(totals)
    }

    fn act(&mut self, node: usize, steps_back: bool) -> Finding {
        let leader = self.leader().unwrap_or(node);
        match fastrand::u8(..200) {
            0..70 => self.serve(leader),
            70..80 => self.serve(node),
            80..105 => self.work(leader, Work::Log),
            105..112 => self.work(node, Work::Log),
            112..124 => self.work(node, Work::Flush),
            124..130 => self.work(node, Work::Merge),
            130..133 => self.process(node).iter().for_each(|process| process.rotate()),
            133..150 => self.step(node)?,
            150..178 => self.pass(fastrand::i64(0..3) * TICK_MS)?,
            178..182 => self.start(node)?,
            182 => self.kill(node),
            183 => self.nodes[node].disk.state().dies_in = Some(fastrand::u32(..30)),
            184 => self.lose_disk(node)?,
            185 | 186 => self.stop(leader),
            187 => self.nodes[node].is_paused ^= true,
            188 => self.server.state.lock().cut_off = vec![node],
            189 | 190 => self.server.state.lock().cut_off.clear(),
            191 => self.pass(ABSENCE_MS)?,
            192..194 => {
                let state = &mut *self.server.state.lock();
                state.late.pop().into_iter().for_each(|request| request(state));
            }
            _ => self.depose(leader, steps_back)?,
        }
        Ok(())
    }

    /// Takes the leader away with calls and commits under way, until another may have taken over.
    fn depose(&mut self, leader: usize, steps_back: bool) -> Finding {
        self.work(leader, Work::Log);
        self.pass(fastrand::i64(0..3) * TICK_MS)?;
        (0..8).for_each(|_| self.serve(leader));
        let left_at = self.world.now();
        match fastrand::u8(..3) {
            0 => self.kill(leader),
            1 => self.nodes[leader].is_paused = true,
            _ => self.server.state.lock().cut_off.push(leader),
        }
        (0..5).try_for_each(|_| self.pass(TAKEOVER_MS / 3))?;
        if steps_back {
            self.world.step_clock(left_at - self.world.now() - fastrand::i64(1..9) * TICK_MS);
        }
        self.nodes[leader].is_paused = false;
        self.server.state.lock().cut_off.retain(|node| *node != leader);
        self.start(leader)
    }

    /// Ends the faults, and returns the leader once there is one.
    fn heal(&mut self) -> Finding<Arc<Process>> {
        let mut state = self.server.state.lock();
        (state.faults, state.cut_off) = Default::default();
        std::mem::take(&mut state.late).into_iter().for_each(|request| request(&mut state));
        drop(state);
        for node in 0..self.nodes.len() {
            self.step(node)?;
            (self.nodes[node].is_paused, self.nodes[node].disk.state().dies_in) = (false, None);
        }
        for _ in 0..100 {
            for node in 0..self.nodes.len() {
                self.start(node)?;
                self.process(node).iter().for_each(|process| process.work_all());
            }
            self.pass(2 * TICK_MS)?;
            let is_serving = |node: &usize| self.leads(*node).is_some_and(|it| it.1.is_serving());
            if let Some(leader) = self.leader().filter(is_serving) {
                return Ok(self.process(leader).expect("it runs"));
            }
        }
        Err("no node can lead".into())
    }

    fn pass(&mut self, by_ms: i64) -> Finding {
        self.server.steady.advance(by_ms);
        self.world.step_clock(by_ms);
        (0..self.nodes.len()).try_for_each(|node| (0..4).try_for_each(|_| self.step(node)))
    }

    fn step(&mut self, node: usize) -> Finding {
        let source = self.leader().and_then(|leader| self.leads(leader));
        let Node { member: Some(member), is_paused: false, disk } = &mut self.nodes[node] else {
            return Ok(());
        };
        let (started, server) = (self.world.history.start(), &self.server);
        let stepped = member.step(|| {
            let (_, leader) = source.ok_or_else(|| Error::unavailable("no node leads"))?;
            server.state.lock().totals.add("copies", 1);
            Ok(backup(&leader.shared)?)
        });
        self.world.history.note_clock();
        if disk.state().is_dead {
            self.kill(node);
            return Ok(());
        }
        stepped.map_err(|fault| format!("a node has stopped: {fault}"))?;
        let is_new =
            |(epoch, _): &(u64, _)| self.leader() == Some(node) && self.epoch != Some(*epoch);
        if let Some((epoch, store)) = self.leads(node).filter(is_new) {
            self.epoch = Some(epoch);
            self.world.history.record(started, Event::Restart);
            let mut state = self.server.state.lock();
            state.totals.add("takeovers", 1);
            if state.bug == Some(Bug::NoHorizon) {
                store.shared.queues.lock().forget_horizons();
            }
        }
        Ok(())
    }

    fn start(&mut self, node: usize) -> Finding {
        let Node { member: member @ None, disk, .. } = &mut self.nodes[node] else { return Ok(()) };
        let setting = Setting {
            disk: Arc::new(disk.clone()),
            options: self.world.options.clone(),
            journal: Arc::new(Connection { server: self.server.clone(), node }),
            url: node.to_string(),
            steady: self.server.steady.clone(),
            folder: None,
        };
        let started = Member::start(setting, [0; 32], [fastrand::u64(..), fastrand::u64(..)]);
        self.world.history.note_clock();
        let is_dead = disk.state().is_dead;
        match started {
            _ if is_dead => self.kill(node),
            Ok(started) => *member = Some(started),
            Err(fault) if fault.is_temporary() => {}
            Err(fault) => return Err(format!("a node does not start: {fault}")),
        }
        Ok(())
    }

    fn stop(&mut self, node: usize) {
        if let Some(member) = self.nodes[node].member.take() {
            self.server.state.lock().totals.add("clean stops", 1);
            _ = member.stop();
            self.world.history.note_clock();
            self.kill(node);
        }
    }

    fn kill(&mut self, node: usize) {
        let Node { disk, member, is_paused } = &mut self.nodes[node];
        (*member, *is_paused) = (None, false);
        let mut disk = disk.state();
        (disk.is_dead, disk.dies_in) = (false, None);
        if fastrand::bool() {
            disk.lose_power();
        }
    }

    /// Only if another folder can go on, which at the first loss is a promise.
    fn lose_disk(&mut self, lost: usize) -> Finding {
        let until = self.server.state.lock().trimmed_until;
        let place = |node: &Node| Some(membership_of(&node.disk).ok()??.place.frame);
        let others = self.nodes.iter().enumerate().filter(|(node, _)| *node != lost);
        let best = others.filter_map(|(_, node)| place(node)).max();
        // A single server's data has only one copy until a second node has joined.
        if best.is_none_or(|best| best < until.max(1)) {
            let is_broken = !self.has_lost_a_disk && until > 1;
            return if is_broken {
                Err("no node can lead without this one".into())
            } else {
                Ok(())
            };
        }
        self.server.state.lock().totals.add("lost disks", 1);
        (self.nodes[lost], self.has_lost_a_disk) = (Node::default(), true);
        Ok(())
    }

    /// Also on a node that has been deposed and does not know it.
    fn serve(&self, node: usize) {
        if self.leads(node).is_some() {
            self.process(node).iter().for_each(|process| process.serve());
        }
    }

    fn work(&self, node: usize, work: Work) {
        self.process(node).iter().for_each(|process| process.work(work));
        self.world.history.note_clock();
    }

    fn process(&self, node: usize) -> Option<Arc<Process>> {
        let Node { member, disk, is_paused } = &self.nodes[node];
        let member = member.as_ref().filter(|_| !is_paused)?;
        Some(Process::of(member.store(), disk, &self.world.clients))
    }

    /// Whom the journal names.
    fn leader(&self) -> Option<usize> {
        self.server.state.lock().lead.as_ref()?.url.as_ref()?.parse().ok()
    }

    /// What the node itself believes.
    fn leads(&self, node: usize) -> Option<(u64, Arc<crate::EmbeddedStore>)> {
        match self.nodes[node].member.as_ref()?.standing() {
            Standing::Leads { epoch, store } => Some((epoch, store)),
            _ => None,
        }
    }
}

#[test]
fn a_leader_that_cannot_write_makes_way() {
    let world = World::new(1);
    let mut story = Story::new(&world, None);
    let leader = story.heal().unwrap();
    let stuck = story.leader();
    story.server.state.lock().cannot_append = stuck;
    leader.wait_for(world.declare(&*leader.store)).unwrap_err();
    (0..60).for_each(|_| story.pass(2 * TICK_MS).unwrap());
    let successor = story.heal().unwrap();
    assert_ne!(story.leader(), stuck);
    successor.wait_for(world.declare(&*successor.store)).unwrap();
}
