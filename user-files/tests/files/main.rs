#![cfg(test)]

mod config;
mod number;
mod sheet;
