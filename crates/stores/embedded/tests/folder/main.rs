//! What only the embedded store has: a data folder that grows, shrinks, breaks and is copied.

mod backup;
mod damage;
mod disk_use;
mod first_release;
mod shop;
mod support;
