//! Runs the binary as a user would. Live runs assert only what holds on a noisy machine.

mod bad_input;
mod recordings;
mod sources;
mod support;
mod watching;
