//! The files of the console.

use axum::routing::get;
use http::header;
use weft_server::control::{Access, Services};

/// Nothing is loaded from elsewhere, no text becomes markup, and no other page may frame these.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Assets;

/// Adds `/` and `/assets/…`. They hold no data, so anyone may get them.
pub fn serve_pages(services: Services) -> Services {
    Assets::iter().fold(services, |services, name| {
        let path = if name == "index.html" { "/".to_owned() } else { format!("/assets/{name}") };
        let kind = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => return services,
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        let file = async move || (headers, Assets::get(&name).map(|file| file.data).unwrap_or_default());
        services.http(&path, Access::Anyone, get(file))
    })
}

/// For a process without the console: `/` says where that is.
pub fn serve_pointer(services: Services) -> Services {
    let pointer = async || "The console is on the admin port of a process that runs the admin role.\n";
    services.http("/", Access::Anyone, get(pointer))
}
