use weft_fuzz::Parser;

use super::route::{Route, segments};
use crate::{
    query::{self, Asked},
    reply::Shape,
    search::normalize,
};

/// Nothing that a URL names is a pattern, an option or a way out of the source.
pub(crate) fn routes() -> Parser {
    let seeds = [
        "orders,team(_)a/prod,eu/feat(_)x",
        "main/orders-prod.yml?resolvePlaceholders=false",
        "orders/prod/main/conf/nginx.conf",
        "orders/prod/a%20b.txt?useDefaultLabel",
    ];
    Parser::of_text("Spring's routes", &seeds, "/ . .. , - (_) ( _) %2e %2F %00 %ff * ? & .json", |text| {
        let (path, options) = text.split_once('?').unwrap_or((text, ""));
        let segments = segments(path).ok()?;
        let route = Route::parse(&Vec::from_iter(segments.iter().map(|own| &**own)), options).ok()?;
        let [application, profiles, label] = [route.application, route.profiles, route.label].map(Into::into);
        let query = Asked { application, profiles, label, reader: None }.check().ok()?;
        for name in query.applications.iter().chain(&query.profiles).chain(&query.labels) {
            assert!(!name.starts_with(['-', '/', '.']) && !name.contains(['*', '?', '[', '\\', '\0']));
            assert!(!name.contains(".."));
        }
        if let Shape::File(path) = route.shape {
            let path = query::path(&path).ok()?;
            assert_eq!(normalize("", &path), Some(path));
        }
        Some(())
    })
}
