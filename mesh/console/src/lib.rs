//! Weft's console: its pages, which are in `assets/`, and the JSON face of the API calls that they make.

mod api;
pub mod json;
mod pages;

pub use api::serve_api;
pub use pages::{serve_pages, serve_pointer};
