//! Users who do not cooperate.

mod endings;
mod memory;
mod power;
mod replica;
mod runners;
