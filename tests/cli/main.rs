//! Runs the binary as a user would. Live runs assert only what holds on a noisy machine.

mod bad_input;
mod catalog;
mod counters;
mod doctor;
mod events;
mod profiles;
mod recordings;
mod sources;
mod stat;
mod support;
mod watching;
