//! What only the embedded store has: a data folder that grows, shrinks, breaks and is copied.

mod backup;
mod crowded;
mod damage;
#[cfg(target_os = "linux")]
mod full_disk;

mod disk_use;
mod first_release;
mod history;
mod removal;
mod shop;
mod support;
