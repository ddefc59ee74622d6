//! The words and numbers that stand for an enum's values in stores and their scripts.

/// Stores keep both words and numbers, so neither may change, and a new value goes last.
pub trait Code: Copy + 'static {
    /// In the order of their numbers, from 0.
    const ALL: &[Self];

    fn word(self) -> &'static str;

    fn number(self) -> u8;

    fn from_word(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.word() == word)
    }

    fn from_number(number: u8) -> Option<Self> {
        Self::ALL.get(usize::from(number)).copied()
    }
}

/// Declares an enum that is a [`Code`], with each value's word.
#[macro_export]
macro_rules! code {
    (
        $(#[$attribute:meta])*
        pub enum $name:ident { $($(#[$value_attribute:meta])* $value:ident = $word:literal,)+ }
    ) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $(#[$attribute])*
        pub enum $name { $($(#[$value_attribute])* $value,)+ }

        impl $crate::Code for $name {
            const ALL: &[Self] = &[$(Self::$value),+];

            fn word(self) -> &'static str {
                match self { $(Self::$value => $word,)+ }
            }

            fn number(self) -> u8 {
                self as u8
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use crate::*;

    fn words<T: Code>() -> Vec<&'static str> {
        (0..).map_while(T::from_number).map(T::word).collect()
    }

    #[test]
    fn what_stores_hold_keeps_its_numbers_and_words() {
        assert_eq!(words::<BodyKind>(), ["text", "json", "binary"]);
        assert_eq!(words::<IfExists>(), ["add", "keep", "replace"]);
        assert_eq!(words::<DeadReason>(), ["attempts", "rejected", "expired"]);
        assert_eq!(DeadReason::from_word("expired").map(Code::number), Some(2));
    }
}
