//! Every route, beside the function that answers it.

mod consume;
mod dead;
mod groups;
pub(crate) mod messages;
mod node;
mod preview;
mod schedules;
mod server;
mod topics;
mod transfer;

use crate::route::Route;

/// A name, what it is about, and its routes. The router tries the busiest first.
pub(crate) const SECTIONS: [(&str, &str, &[Route]); 9] = [
    ("Messages", "Publish, find, cancel and reschedule", messages::ROUTES),
    ("Consume", "Receive messages and settle their leases", consume::ROUTES),
    ("Dead letters", "Messages that a group gave up on", dead::ROUTES),
    ("Groups", "Each group gets every message; its consumers share them", groups::ROUTES),
    ("Topics", "Settings, counts and the forecast", topics::ROUTES),
    ("Schedules", "Recurring messages", schedules::ROUTES),
    ("Previews", "What a PUT would change", preview::ROUTES),
    ("Moves", "The calls of `laterq move`", transfer::ROUTES),
    ("Server", "Clock, backup, roles, traffic and health", server::ROUTES),
];
