//! Runs the binary as a user would. Live runs assert only what holds on a noisy machine.

mod bad_input;
mod catalog;
mod compare;
mod counters;
mod doctor;
mod events;
mod library;
mod machine;
mod off_cpu;
mod profiles;
mod ranks;
mod recordings;
mod scale;
mod serve;
mod sources;
mod stat;
mod support;
mod traces;
mod watching;
