//! Nothing that a user writes decides a replica's memory.
