//! Which route a call takes.

mod normalize;
mod pattern;
mod table;
mod written;

pub use self::pattern::PathPattern;
pub(crate) use self::{
    normalize::normalize,
    table::{Learned, Route, Table},
    written::{Written, WrittenRoutes},
};
