//! Requests are builders around the API's structs, so that a new field breaks no caller.

/// Declares a builder around `$request`, with a setter for each optional field listed.
///
/// `name: Into<Type>` takes anything that converts; `name = Type` takes exactly that, which lets a
/// number literal find its type.
macro_rules! builder {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident($request:ty) {
            $($(#[$doc:meta])* $field:ident $(: Into<$converted:ty>)? $(= $exact:ty)?,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone)]
        #[must_use]
        pub struct $name(pub(crate) $request);

        impl $name {
            $(
                $(#[$doc])*
                pub fn $field(mut self, $field: $(impl Into<$converted>)? $($exact)?) -> Self {
                    $(let $field: $converted = $field.into();)?
                    self.0.$field = Some($field.into());
                    self
                }
            )*
        }

        #[doc(hidden)]
        impl From<$request> for $name {
            fn from(request: $request) -> Self {
                Self(request)
            }
        }

        #[doc(hidden)]
        impl From<$name> for $request {
            fn from(builder: $name) -> Self {
                builder.0
            }
        }
    };
}

pub(crate) use builder;

pub(crate) fn strings(items: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect()
}

macro_rules! new_is_default {
    ($($name:ident),+) => {$(
        impl $name {
            /// With nothing set.
            pub fn new() -> Self {
                Self::default()
            }
        }
    )+};
}

pub(crate) use new_is_default;
