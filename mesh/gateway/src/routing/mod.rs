//! Which route a call takes.

mod conditions;
mod normalize;
mod pattern;
mod probe;
mod route;
mod table;
mod written;

pub(crate) use self::{
    conditions::{Conditions, has_headers, has_method, keep_first_values},
    normalize::{comparable, normalize},
    pattern::{PathPattern, matches_text, segments},
    probe::Probe,
    route::Route,
    table::{Learned, Table},
    written::{Written, WrittenRoutes},
};
