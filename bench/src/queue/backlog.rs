//! Throughput on SQLite, before and after the topic is filled with delayed jobs.

use std::time::{Duration, Instant};

use anyhow::Result;
use uuid::Uuid;

use super::options::Options;
use super::run::{self, Run};
use super::server::{Server, Servers};
use super::system::System;
use super::throughput::{self, BATCHES};
use crate::sample;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub async fn compare(servers: &Servers, options: &Options) -> Result<()> {
    let (system, waiting, length) = (System::WeftSqlite, options.waiting, options.length_or(10));
    throughput::print_header("Backlog: batches of 100", "Queue | Durability | Ids | Waiting");
    let mut summaries = Vec::new();
    for (ids, new_id) in [("UUIDv7", Uuid::now_v7 as fn() -> Uuid), ("random", Uuid::new_v4)] {
        let trial = async |server: &mut Server| {
            server.weft()?.new_id = new_id;
            let empty = throughput::measure(server, &BATCHES, length).await?;
            println!("| {} | {ids} | 0 | {} |", system.cells(), empty.cells);

            let (started, tomorrow) = (Instant::now(), run::due_in(DAY)?);
            Run::default()
                .fill(server.weft()?, waiting, |serial| tomorrow + Duration::from_millis(serial))
                .await?;
            let filling = started.elapsed();
            let full = throughput::measure(server, &BATCHES, length).await?;
            println!("| {} | {ids} | {waiting} | {} |", system.cells(), full.cells);
            let ratio = sample::times(full.per_second / empty.per_second);
            Ok(format!("With {ids} ids, full ÷ empty: throughput {ratio}. Filling took {filling:.1?}."))
        };
        summaries.push(servers.with(system, trial).await?);
    }
    println!("\n{}\n", summaries.join("\n\n"));
    Ok(())
}
