//! Pushing changes. Watchers who ask the same share a topic, which makes each version once.

mod roster;
mod topics;

pub(crate) use self::{
    roster::Roster,
    topics::{Topic, Topics},
};
