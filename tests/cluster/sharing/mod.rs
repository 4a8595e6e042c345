//! Users who do not cooperate.

mod authors;
mod endings;
mod memory;
mod power;
mod replica;
mod runners;
