//! `weft backup` and `weft restore`. A test starts with `use super::support::*`.

mod breaking_off;
mod files;
mod load;
mod moving;
mod replacing;
mod support;
