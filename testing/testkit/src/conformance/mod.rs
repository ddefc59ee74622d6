//! The store conformance suite: the API's promises and rules, as tests that any store can run.

mod cases;
mod fixture;
mod rig;

use std::pin::Pin;
use std::time::Duration;

#[doc(hidden)]
pub use cases::listed;
use fixture::MakeFixture;
pub use fixture::{Fixture, ModelFixture};
use rig::Rig;

/// Makes a `#[test]` of every conformance case, in a module for each subject.
///
/// The argument is an expression that gives a fresh [`Fixture`] each time it is evaluated.
/// Attributes before it, such as `#[ignore = "needs a server"]`, go on every test.
#[macro_export]
macro_rules! conformance_suite {
    (@tests $attributes:tt $fixture:expr) => {
        fn make_fixture() -> Box<dyn $crate::Fixture> {
            Box::new($fixture)
        }
        $crate::with_cases!($crate::define_tests, $attributes);
    };
    (@gather [$($gathered:tt)*] #[$attribute:meta] $($rest:tt)+) => {
        $crate::conformance_suite!(@gather [$($gathered)* #[$attribute]] $($rest)+);
    };
    (@gather $attributes:tt $fixture:expr) => {
        $crate::conformance_suite!(@tests $attributes $fixture);
    };
    ($($arguments:tt)+) => {
        $crate::conformance_suite!(@gather [] $($arguments)+);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! define_tests {
    (@case [$(#[$attribute:meta])*] $subject:ident $case:ident) => {
        #[test]
        $(#[$attribute])*
        fn $case() {
            $crate::cases::$subject::$case(super::make_fixture);
        }
    };
    ($attributes:tt $($subject:ident { $($case:ident)* })*) => {
        $(mod $subject {
            $($crate::define_tests!(@case $attributes $subject $case);)*
        })*
    };
}

fn run_case(make_fixture: MakeFixture, case: &Case) {
    let run = async {
        let rig = Rig::new(make_fixture).await;
        case(&rig).await;
        rig.store().close().await.unwrap();
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async { tokio::time::timeout(HUNG_AFTER, run).await }).expect("the case hung");
}

type Case = dyn Fn(&Rig) -> Pin<Box<dyn Future<Output = ()> + '_>>;

const HUNG_AFTER: Duration = Duration::from_secs(20 * 60);
