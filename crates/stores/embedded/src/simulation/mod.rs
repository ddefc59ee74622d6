//! The store on a simulated disk and clock.
