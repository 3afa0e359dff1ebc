#![cfg(test)]

mod batches;
mod broker;
mod fuzz;
mod messages;
mod signals;
