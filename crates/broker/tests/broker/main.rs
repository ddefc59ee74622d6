//! The broker through its client, and both from a project outside the checkout.

mod calls;
mod life;
mod outside;
