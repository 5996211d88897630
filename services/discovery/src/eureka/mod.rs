//! Eureka's REST API, under `/eureka`.

mod cache;
mod changes;
#[cfg(test)]
mod fuzz;
pub(crate) mod history;
mod lists;
pub(crate) mod mapping;
mod posted;
mod request;
mod route;
mod settings;
mod shown;
pub(crate) mod stored;
mod xml;

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
    routing::any,
};
use http::{HeaderMap, StatusCode, header};
use prometheus_client::metrics::{counter::Counter, family::Family};
use tokio::task::JoinSet;
use weft_proto::{Error, ErrorKind, ServiceName, admin::TokenKind};
use weft_server::control::{Access, Caller, Services};

pub use self::settings::EurekaSettings;
use self::{
    cache::Cache,
    changes::Author,
    lists::Selection,
    request::Encoding,
    route::{Change, Route},
};
use crate::registry::Registry;

const PREFIX: &str = "eureka";
const STALE: &str = "x-weft-stale";

pub(crate) struct Face {
    registry: Arc<Registry>,
    cache: Arc<Cache>,
    requests: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Face {
    pub(crate) fn start(
        registry: Arc<Registry>,
        tasks: &mut JoinSet<()>,
        metrics: &mut prometheus_client::registry::Registry,
    ) -> Arc<Self> {
        let (cache, requests) = (Arc::new(Cache::new(registry.ledger.clone())), Family::default());
        let metrics = metrics.sub_registry_with_prefix(PREFIX);
        metrics.register("requests", "Requests to Eureka's API", requests.clone());
        metrics.register("renderings", "Lists that were rendered anew", cache.renderings.clone());
        tasks.spawn(history::run(registry.clone()));
        tasks.spawn(cache.clone().drop_unused());
        Arc::new(Self { registry, cache, requests })
    }

    pub(crate) fn serve(self: Arc<Self>, services: Services) -> Services {
        let handler = any(async move |request: Request| {
            self.answer(request).await.unwrap_or_else(|error| {
                let mut refusal = Response::default();
                refusal.extensions_mut().insert(error);
                refusal
            })
        });
        services.http_tree(PREFIX, Access::ANY_TOKEN, handler)
    }

    async fn answer(&self, request: Request) -> Result<Response, Error> {
        request::refuse_pages(&request)?;
        let (mut head, body) = request.into_parts();
        let caller = head.extensions.remove::<Caller>();
        let caller =
            caller.ok_or_else(|| ErrorKind::Internal.because("the request passed no access check"))?;
        let route = Route::parse(&head.method, &head.uri)?;
        self.requests.get_or_create(&[("operation", route.name())]).inc();
        match route {
            Route::List(selection) => self.list(selection, Encoding::wanted(&head.headers)).await,
            Route::Instance { app, id } => {
                let encoding = Encoding { is_gzip: false, ..Encoding::wanted(&head.headers) };
                let found = lists::find(&self.registry.ledger.read(), app.as_deref(), &id);
                let found = found.ok_or_else(|| ErrorKind::NotFound.because("no instance has this id"))?;
                Ok(self.reply(encoding, shown::instance(&found, encoding.format)?))
            }
            Route::Register(app) => {
                may_change(&caller, &app)?;
                let result = Box::pin(self.register(&app, &caller, &head.headers, body)).await;
                // Most clients log only the status.
                result.inspect_err(|error| {
                    tracing::warn!(service = &*app, cause = %error, "refused a registration from a Eureka client");
                })?;
                Ok(StatusCode::NO_CONTENT.into_response())
            }
            Route::Change { app, id, change } => {
                may_change(&caller, &app)?;
                Ok(self.change(&app, &id, change, &caller).await?.into_response())
            }
        }
    }

    async fn list(&self, selection: Selection, encoding: Encoding) -> Result<Response, Error> {
        // The client keeps what it knows and asks another replica. Old changes would undo newer ones.
        if selection == Selection::Delta && self.registry.ledger.is_stale() {
            return Err(ErrorKind::StoreFailed.because("this replica has lost touch with the database"));
        }
        if matches!(selection, Selection::All | Selection::Delta) {
            history::begin(&self.registry.ledger).await?;
        }
        Ok(self.reply(encoding, self.cache.get(selection, encoding).await?))
    }

    async fn register(
        &self,
        app: &ServiceName,
        caller: &Caller,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<(), Error> {
        let document = request::document(headers, body).await?;
        let posted = posted::read(&document, app).map_err(changes::refused)?;
        changes::register(&self.registry, posted, caller.address).await
    }

    async fn change(
        &self,
        app: &ServiceName,
        id: &str,
        change: Change,
        caller: &Caller,
    ) -> Result<StatusCode, Error> {
        let registry = &self.registry;
        match change {
            Change::Renew { dirty_time } => {
                // With a body, Spring's client fails to read this reply and never registers again.
                if !changes::renew(registry, app, id, dirty_time).await? {
                    return Ok(StatusCode::NOT_FOUND);
                }
            }
            Change::Cancel => changes::cancel(registry, app, id).await?,
            Change::Metadata(more) => {
                Box::pin(changes::add_metadata(registry, app, id, more, caller.address)).await?;
            }
            Change::Status { verdict, is_from_client } => {
                let is_admin = caller.identity.as_ref().is_none_or(|token| token.kind == TokenKind::Admin);
                let author = Author { is_admin, is_instance: is_from_client || !is_admin };
                changes::set_status(registry, app, id, verdict, author).await?;
                tracing::info!(service = &**app, id, ?verdict, by = caller.name(), "a status was changed");
            }
        }
        Ok(StatusCode::OK)
    }

    fn reply(&self, encoding: Encoding, body: impl Into<Body>) -> Response {
        let headers = [
            (header::CONTENT_TYPE, encoding.format.media_type()),
            (header::CACHE_CONTROL, "no-store"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        let gzip = encoding.is_gzip.then_some([(header::CONTENT_ENCODING, "gzip")]);
        let stale = self.registry.ledger.is_stale().then_some([(STALE, "true")]);
        (headers, gzip, stale, body.into()).into_response()
    }
}

fn may_change(caller: &Caller, app: &ServiceName) -> Result<(), Error> {
    match caller.identity.as_ref().map(|token| token.kind) {
        None | Some(TokenKind::Admin | TokenKind::Service) => caller.must_speak_for(app),
        Some(_) => Err(ErrorKind::Forbidden.because(format!("the token {} may only read", caller.name()))),
    }
}
