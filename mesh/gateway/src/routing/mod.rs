//! Which route a call takes.

mod conditions;
mod normalize;
mod pattern;
mod route;
mod table;
mod written;

pub(crate) use self::{
    conditions::{Conditions, has_headers, has_method},
    normalize::normalize,
    pattern::{PathPattern, matches_text, segments},
    route::Route,
    table::{Learned, Table},
    written::{Written, WrittenRoutes},
};
