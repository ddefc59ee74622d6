//! The cases by subject.

#[macro_use]
mod list;

mod cancel;
mod checkpoints;
mod clock;
mod content;
mod crowds;
mod dead_letters;
mod dedup;
mod due_order;
mod expected;
mod expiry;
mod filters;
mod find;
mod groups;
mod history;
mod history_outcomes;
mod if_exists;
mod lanes;
mod lanes_limits;
mod lanes_order;
mod lanes_sorted;
mod leases;
mod max_wait;
mod ordering;
mod races;
mod rate;
mod reschedule;
mod restart;
mod retention;
mod retries;
mod room;
mod schedules;
mod seek;
mod shifts;
mod timeouts;
mod topics;
mod transfer;
mod transfer_items;
mod transfer_moves;
mod wakes;

/// Plain functions, so that the cases are compiled here and not again for each store.
macro_rules! export_cases {
    ($($subject:ident { $($case:ident)* })*) => {
        pub mod listed {
            $(pub mod $subject {
                $(pub fn $case(make_fixture: crate::conformance::MakeFixture) {
                    let case = super::super::$subject::$case;
                    crate::conformance::run_case(make_fixture, &move |rig| Box::pin(case(rig)));
                })*
            })*
        }
    };
}

with_cases!(export_cases);
