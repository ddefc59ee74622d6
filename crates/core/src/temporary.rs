//! Groups that the server makes for a while. No name is used twice, so nothing may remain of one.

use crate::MAX_NAME_LENGTH;

const SERIAL_DIGITS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TemporaryGroup {
    /// It follows the timeline for one client, which keeps its own position.
    Reader,
    /// It goes over messages again for the group that it is named after.
    Replay,
}

impl TemporaryGroup {
    /// A long `label` is cut short.
    pub fn name(self, label: &str, serial: u64) -> String {
        let (mark, room) = (self.mark(), MAX_NAME_LENGTH - self.mark().len() - SERIAL_DIGITS);
        format!("{label:.room$}{mark}{serial:0SERIAL_DIGITS$x}")
    }

    /// The label and the serial, if `name` is of this kind.
    pub fn parse(self, name: &str) -> Option<(&str, u64)> {
        let (label, digits) = name.rsplit_once(self.mark())?;
        let serial = u64::from_str_radix(digits, 16).ok()?;
        (digits.len() == SERIAL_DIGITS).then_some((label, serial))
    }

    pub fn is_one(name: &str) -> bool {
        [Self::Reader, Self::Replay].into_iter().any(|kind| kind.parse(name).is_some())
    }

    fn mark(self) -> &'static str {
        match self {
            Self::Reader => ".reader-",
            Self::Replay => ".replay-",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_names_count_and_they_are_valid() {
        let name = TemporaryGroup::Replay.name("billing", 255);
        assert_eq!(TemporaryGroup::Replay.parse(&name), Some(("billing", 255)));
        assert_eq!(TemporaryGroup::Reader.parse(&name), None);
        assert!(!TemporaryGroup::is_one("billing.replay-20260101"));
        let longest = TemporaryGroup::Reader.name(&"g".repeat(MAX_NAME_LENGTH), u64::MAX);
        assert!(crate::check_name("group", &longest).is_ok() && TemporaryGroup::is_one(&longest));
    }
}
