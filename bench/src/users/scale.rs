//! Name checks and lookups: many users beside few.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::api::{self, Client};
use super::data;
use super::options::Options;
use super::server::{Launcher, NameChecks, Server};
use crate::load::Load;
use crate::sample::{self, Samples};

const FEW: usize = 1_000;
const CONNECTIONS: usize = 16;
const IN_FLIGHT: usize = 16;
const SETTLE: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, PartialEq)]
enum Call {
    CheckAtGateway,
    CheckAtMesh,
    Get,
}

const CALLS: [(Call, &str); 3] = [
    (Call::CheckAtGateway, "CheckUsername of free names, through the gateway"),
    (Call::CheckAtMesh, "CheckUsername of free names, on the mesh port"),
    (Call::Get, "GetUser of random users, on the mesh port"),
];

/// A server with so many users, and what was measured on it.
struct Subject<'a> {
    server: &'a mut Server,
    users: usize,
    ready_after: Duration,
    ready_mib: f64,
    /// Runs on across windows, so that no free name repeats.
    serial: Rc<Cell<usize>>,
    rows: [Row; CALLS.len()],
}

#[derive(Default)]
struct Row {
    samples: Samples,
    checks: NameChecks,
}

/// Gives the number of calls that failed.
pub async fn compare(launcher: &Launcher<'_>, options: &Options) -> Result<u64> {
    let many = options.users as usize;
    let (small, large) = (data::generate(launcher, FEW).await?, data::generate(launcher, many).await?);
    let with_small = async |server: &mut Server| {
        let small = Subject::ready(server, FEW).await?;
        let with_both =
            async |server: &mut Server| take_turns(small, Subject::ready(server, many).await?, options).await;
        launcher.with(large.path(), None, with_both).await
    };
    launcher.with(small.path(), None, with_small).await
}

async fn take_turns(mut small: Subject<'_>, mut large: Subject<'_>, options: &Options) -> Result<u64> {
    for round in 1..=options.rounds {
        eprintln!("scale: round {round} of {}", options.rounds);
        for index in 0..CALLS.len() {
            small.window(index, options.window).await?;
            large.window(index, options.window).await?;
        }
    }
    print(&small, &large);
    Ok(small.rows.iter().chain(&large.rows).map(|row| row.samples.failed()).sum())
}

impl<'a> Subject<'a> {
    async fn ready(server: &'a mut Server, users: usize) -> Result<Self> {
        let (mesh, admin, serial) = (server.mesh, server.admin, Rc::new(Cell::new(0)));
        let filter_answers = async || {
            let name = free_name(0, &serial);
            Client::connect(mesh).await?.expect_available(&name, true).await?;
            ensure!(NameChecks::read(admin).await?.filter > 0, "the filter does not answer");
            Ok(())
        };
        server.process.first_success(filter_answers).await?;
        let (ready_after, ready_mib) =
            (server.started.elapsed(), server.process.members()?.peak_resident_mib()?);

        // A filter that had missed the copied rows would be fast, and wrong.
        let mut client = Client::connect(mesh).await?;
        for user in (0..users).rev().step_by(users / 100) {
            client.expect_available(&api::username(user), false).await?;
        }
        Ok(Self { server, users, ready_after, ready_mib, serial, rows: Default::default() })
    }

    async fn window(&mut self, index: usize, length: Duration) -> Result<()> {
        let (call, title) = CALLS[index];
        let before = NameChecks::read(self.server.admin).await?;
        let mut load = self.load(call).await?;
        sleep(SETTLE).await;
        let sample = load.window(&self.server.process, length).await?;
        load.finish().await;
        let after = NameChecks::read(self.server.admin).await?;

        let row = &mut self.rows[index];
        row.samples.push(load.conclude(sample, title)?);
        row.checks.filter += after.filter - before.filter;
        row.checks.database += after.database - before.database;
        Ok(())
    }

    async fn load(&self, call: Call) -> Result<Load> {
        let port = if call == Call::CheckAtGateway { self.server.gateway } else { self.server.mesh };
        let (mut load, users) = (Load::new()?, self.users);
        for _ in 0..CONNECTIONS {
            for mut client in std::iter::repeat_n(Client::connect(port).await?, IN_FLIGHT) {
                let (random, serial) = (RandomState::new(), self.serial.clone());
                load.repeat(async move |progress| {
                    let user = random.hash_one(progress.next_serial()) as usize % users;
                    let started = Instant::now();
                    match call {
                        Call::Get => client.get(user).await?,
                        _ => client.expect_available(&free_name(user, &serial), true).await?,
                    }
                    progress.succeed(started.elapsed());
                    Ok(())
                });
            }
        }
        Ok(load)
    }
}

/// It sorts next to `user`, so that checks which reach the database spread over its index.
fn free_name(user: usize, serial: &Cell<usize>) -> String {
    format!("{}-{}", api::username(user), serial.replace(serial.get() + 1))
}

fn print(small: &Subject, large: &Subject) {
    println!("### Start\n\n| Users | Until the filter answers, ms | Peak MiB by then |\n|---|--:|--:|");
    for Subject { users, ready_after, ready_mib, .. } in [small, large] {
        println!("| {users} | {} | {ready_mib:.1} |", ready_after.as_millis());
    }
    println!();

    for (index, (call, title)) in CALLS.into_iter().enumerate() {
        let (few, many) = (&small.rows[index], &large.rows[index]);
        println!("### {title}\n");
        sample::print_header("Users", "call");
        few.samples.print_row(&small.users.to_string());
        many.samples.print_row(&large.users.to_string());
        println!();
        let label = format!("{} ÷ {} users", large.users, small.users);
        many.samples.print_ratios(&label, &[(String::new(), &few.samples)]);
        if call == Call::Get {
            println!(
                "{label}: p50 {}\n",
                sample::times(many.samples.p50_micros() / few.samples.p50_micros())
            );
        } else {
            let [few, many] = [&few.checks, &many.checks]
                .map(|checks| 100.0 * checks.database as f64 / (checks.database + checks.filter) as f64);
            println!(
                "Reached the database: {few:.2}% with {}, {many:.2}% with {}\n",
                small.users, large.users
            );
        }
    }
}
