//! Reads from Weft: a large repository beside a small one.

use std::slice;

use anyhow::Result;

use super::options::Options;
use super::reader::{Pattern, Protocol};
use super::repository::{self, Repository};
use super::server::Servers;
use super::trial::{self, CONNECTIONS, Row};

pub async fn compare(servers: &Servers, options: &Options) -> Result<u64> {
    let (small, large) = (Repository::generate(repository::SMALL)?, Repository::generate(repository::LARGE)?);
    let few = small.applications();
    let cases = [(&small, few), (&large, few), (&large, large.applications())];
    let tables = [
        (format!("HTTP, {CONNECTIONS} connections"), Protocol::Http, false, &cases[..]),
        (format!("gRPC, {CONNECTIONS} connections"), Protocol::Grpc, false, &cases[..]),
        ("uncached reads over HTTP, one connection".into(), Protocol::Http, true, &cases[..2]),
    ];

    let mut failed = 0;
    for (title, protocol, uncached, cases) in tables {
        let mut rows = Vec::new();
        for &(repository, applications) in cases {
            let name = format!("{} files, {applications} applications", repository.files);
            rows.push(Row::new(name, repository, Pattern { protocol, applications, uncached }));
        }
        trial::measure_weft(servers, options, &mut rows).await?;

        println!("### Scale: {title}\n");
        failed += trial::print_table(&rows);
        for row in &rows[1..] {
            trial::print_ratios(row, &format!("{} files", small.files), slice::from_ref(&rows[0]));
        }
        if uncached {
            trial::print_starts(rows.iter().map(|row| (format!("{} files", row.repository.files), row)));
        }
    }
    Ok(failed)
}
