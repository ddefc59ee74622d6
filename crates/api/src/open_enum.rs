/// Declares a set of words that a later server may add to. With `= Model`, it converts to and from
/// the model's enum of the same variants.
macro_rules! open_enum {
    ($(#[doc = $doc:literal])* $name:ident = $model:ty { $($variant:ident $word:literal),+ $(,)? }) => {
        $crate::open_enum::open_enum! { $(#[doc = $doc])* $name { $($variant $word),+ } }

        impl $name {
            /// The model's value, or a refusal that names `field`.
            #[doc(hidden)]
            pub fn known(&self, field: &str) -> laterq_core::Result<$model> {
                match self {
                    $(Self::$variant => Ok(<$model>::$variant),)+
                    Self::Other(_) => Err(self.refusal(field)),
                }
            }
        }

        impl From<$model> for $name {
            fn from(value: $model) -> Self {
                match value {
                    $(<$model>::$variant => Self::$variant,)+
                }
            }
        }
    };
    ($(#[doc = $doc:literal])* $name:ident { $($variant:ident $word:literal),+ $(,)? }) => {
        $(#[doc = $doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($variant,)+
            /// A word that this release does not know.
            Other(String),
        }

        impl $name {
            /// The words that this release knows.
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $word,)+
                    Self::Other(word) => word,
                }
            }

            /// Says that `field` cannot have this value.
            #[doc(hidden)]
            pub fn refusal(&self, field: &str) -> laterq_core::Error {
                laterq_core::Error::invalid(format!(
                    "{field}: {} is not known; write one of {}",
                    laterq_core::excerpt(self.as_str()),
                    Self::WORDS.join(", ")
                ))
            }
        }

        impl From<&str> for $name {
            fn from(word: &str) -> Self {
                match word {
                    $($word => Self::$variant,)+
                    _ => Self::Other(word.to_owned()),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::read::parsed(deserializer, |word| Ok(Self::from(word)))
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .enum_values(Some(Self::WORDS.iter().copied()))
                    .description(Some(concat!($($doc),*).trim()))
                    .into()
            }
        }

        impl utoipa::ToSchema for $name {}
    };
}

pub(crate) use open_enum;
