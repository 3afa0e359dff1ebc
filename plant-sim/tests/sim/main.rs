//! The gateway between simulated plant and a real broker, on loopback.
#![cfg(test)]

mod consumer;
mod replay;
