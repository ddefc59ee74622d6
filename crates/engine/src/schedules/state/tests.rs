use laterq_core::Content;

use super::*;

const SECOND: i64 = 1_000;
const MINUTE: i64 = 60 * SECOND;
const DAY: i64 = 1_440 * MINUTE;

/// Every minute; these tests create it at time 0.
fn minutely(missed: Missed) -> Definition {
    Definition {
        rule: Rule::Every { interval_ms: MINUTE },
        message: Content::default(),
        start_at: None,
        end_at: None,
        count: None,
        missed,
        overlap: Default::default(),
    }
}

fn created(definition: Definition) -> State {
    State::new(definition, 0).unwrap()
}

/// The minutes that fire when the clock reads each of `times` in turn.
fn fire(state: &mut State, times: impl IntoIterator<Item = Millis>) -> Vec<i64> {
    let ticks = times.into_iter().flat_map(|now| state.advance(now, 1_000));
    ticks.inspect(|tick| assert_eq!(tick % MINUTE, 0)).map(|tick| tick / MINUTE).collect()
}

fn each_minute(minutes: std::ops::RangeInclusive<i64>) -> impl Iterator<Item = Millis> {
    minutes.map(|minute| minute * MINUTE)
}

#[test]
fn every_begins_after_one_interval_and_is_never_early() {
    let mut state = created(minutely(Missed::Once));
    assert_eq!(state.upcoming(), each_minute(1..=5).collect::<Vec<_>>());
    assert_eq!(fire(&mut state, [-5, 0, MINUTE - 1]), [0; 0]);
    assert_eq!(fire(&mut state, [MINUTE, MINUTE, 2 * MINUTE + 7]), [1, 2]);
}

#[test]
fn start_at_is_the_first_tick_or_else_sets_the_phase() {
    for (start_at, first) in [(7, 7), (DAY, DAY), (-5, -5), (-DAY + 7, 7)] {
        let state = created(Definition { start_at: Some(start_at), ..minutely(Missed::All) });
        assert_eq!(state.next_at(), Some(first));
    }
}

#[test]
fn count_and_end_at_end_a_schedule() {
    let counted = Definition { count: Some(3), ..minutely(Missed::All) };
    let dated = Definition { end_at: Some(3 * MINUTE), ..minutely(Missed::All) };
    for mut state in [counted, dated].map(created) {
        assert_eq!(state.upcoming().len(), 3);
        assert_eq!(fire(&mut state, [DAY]), [1, 2, 3]);
        assert_eq!((state.next_at(), state.upcoming()), (None, vec![]));
    }
}

#[test]
fn missed_ticks_follow_the_policy() {
    let after = |missed, now| fire(&mut created(minutely(missed)), [now, 4 * MINUTE]);
    assert_eq!(after(Missed::Once, 3 * MINUTE + 30 * SECOND), [3, 4]);
    assert_eq!(after(Missed::All, 3 * MINUTE + 30 * SECOND), [1, 2, 3, 4]);
    assert_eq!(after(Missed::Skip, 3 * MINUTE + 30 * SECOND), [4]);
    assert_eq!(after(Missed::Once, 3 * MINUTE), [3, 4]);
    assert_eq!(after(Missed::Skip, 3 * MINUTE), [3, 4]);
}

#[test]
fn once_stands_for_the_last_tick_before_the_end() {
    let mut state = created(Definition { end_at: Some(3 * MINUTE + 5), ..minutely(Missed::Once) });
    assert_eq!(fire(&mut state, [DAY]), [3]);
}

#[test]
fn a_tick_that_is_a_little_late_is_not_missed() {
    assert_eq!(fire(&mut created(minutely(Missed::Skip)), [MINUTE + 6 * SECOND]), [1]);
    assert_eq!(fire(&mut created(minutely(Missed::Skip)), [MINUTE + 7 * SECOND]), [0; 0]);
    let rapid = Definition { rule: Rule::Every { interval_ms: 100 }, ..minutely(Missed::Once) };
    assert_eq!(created(rapid).advance(450, 1_000), [100, 200, 300, 400]);
}

#[test]
fn all_catches_up_in_batches_even_across_a_step_back() {
    let mut state = created(minutely(Missed::All));
    assert_eq!(state.advance(5 * MINUTE + 9, 2), [MINUTE, 2 * MINUTE]);
    assert_eq!(fire(&mut state, [5 * MINUTE]), [3, 4, 5]);
}

#[test]
fn a_clock_that_jumps_far_ahead_and_back_leaves_the_schedule_on_time() {
    for missed in [Missed::Once, Missed::All, Missed::Skip] {
        let mut state = created(minutely(missed));
        assert_eq!(fire(&mut state, [MINUTE]), [1]);
        let flood = fire(&mut state, [30 * DAY + 30 * SECOND]);
        assert!(flood.len() <= 1 || missed == Missed::All);
        assert_eq!(fire(&mut state, [MINUTE + 5, 2 * MINUTE, 3 * MINUTE]), [2, 3]);
    }
}

#[test]
fn a_step_back_repeats_no_tick() {
    let mut state = created(minutely(Missed::Once));
    assert_eq!(fire(&mut state, each_minute(1..=30)).len(), 30);
    assert_eq!(fire(&mut state, each_minute(5..=32)), [31, 32]);
}

#[test]
fn after_a_short_jump_and_back_each_tick_has_one_message() {
    let mut state = created(minutely(Missed::Once));
    assert_eq!(fire(&mut state, [MINUTE, 4 * MINUTE]), [1, 4]);
    assert_eq!(fire(&mut state, each_minute(0..=5)), [2, 3, 5]);
}

#[test]
fn a_schedule_that_a_jump_ended_or_that_began_in_one_goes_on() {
    let mut ended = created(Definition { end_at: Some(DAY), ..minutely(Missed::Skip) });
    assert_eq!(fire(&mut ended, [30 * DAY, 5, MINUTE]), [1]);
    let mut begun = State::new(minutely(Missed::Once), 30 * DAY).unwrap();
    assert_eq!(fire(&mut begun, [5, MINUTE]), [1]);
}

#[test]
fn only_a_new_rule_or_start_begins_afresh() {
    let counted = |count| Definition { count: Some(count), ..minutely(Missed::All) };
    let mut state = created(counted(1));
    assert_eq!(fire(&mut state, [MINUTE]), [1]);

    let state = state.redefine(counted(3), 10 * MINUTE + 5).unwrap();
    assert_eq!(state.upcoming(), [11 * MINUTE, 12 * MINUTE]);

    let daily = Definition { rule: Rule::Every { interval_ms: DAY }, ..counted(1) };
    assert_eq!(state.redefine(daily, 10 * MINUTE + 9).unwrap().upcoming(), [DAY + 10 * MINUTE + 9]);
}
