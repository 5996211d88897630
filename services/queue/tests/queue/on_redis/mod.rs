//! What is special about Redis. Each test has servers of its own.

mod durability;
mod failover;
mod layout;
