//! Serves the backends' descriptors, merged into one endpoint.

mod catalog;
mod service;

pub(crate) use self::{
    catalog::{Catalog, Shown},
    service::serve,
};
