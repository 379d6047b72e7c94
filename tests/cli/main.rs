//! Runs the binary as a user would. Live runs assert only what holds on a noisy machine.

mod bad_input;
mod catalog;
mod compare;
mod counters;
mod doctor;
mod events;
mod formats;
mod library;
mod machine;
mod manual;
mod off_cpu;
mod packages;
mod profiles;
mod ptrace;
mod ranks;
mod recordings;
mod scale;
mod schemas;
mod serve;
mod signals;
mod sources;
mod stat;
mod stress;
mod support;
mod traces;
mod watching;
