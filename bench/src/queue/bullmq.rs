//! Hands plans to the Node program in peers/bullmq. It lives through a row, so its JIT compiler stays warm.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::client::BODY_BYTES;
use super::plan::{DELAY, Pace, Plan};
use super::record::Record;
use super::run::STALL;
use crate::program;

pub struct Bullmq(Child);

impl Bullmq {
    /// It inherits the load's core.
    pub fn start(node: &Path, redis_port: u16) -> Result<Self> {
        let mut command = Command::new(node);
        command.arg(program::built("tools/bullmq/driver.js")).arg(redis_port.to_string());
        Ok(Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?))
    }

    pub async fn run(&mut self, plan: Plan) -> Result<Record> {
        let (producers, batch, rate, delay) = match plan.pace {
            Pace::FlatOut(producers) => (producers, plan.batch, None, 0),
            Pace::PerSecond(rate) => (1, 1, Some(rate), DELAY.as_millis()),
        };
        let request = json!({
            "producers": producers, "batch": batch, "held": plan.held(), "lead": plan.lead(),
            "length": plan.length.as_millis(), "rate": rate, "delay": delay, "bodyBytes": BODY_BYTES,
        });
        let (input, output) = self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context("no pipes")?;
        input.write_all(format!("{request}\n").as_bytes()).await?;
        let mut lines = BufReader::new(output).lines();
        let line =
            timeout(plan.length + STALL, lines.next_line()).await.context("jobs were never finished")?;
        let reply = serde_json::from_str(&line?.context("the driver ended")?)?;
        record(&reply).context("the driver's record is malformed")?.checked()
    }
}

fn record(reply: &Value) -> Option<Record> {
    let millis = |key: &str| Some(Duration::from_secs_f64(reply[key].as_f64()? / 1e3));
    Some(Record {
        pushed: reply["pushed"].as_u64()?,
        finished: reply["finished"].as_array()?.iter().map(Value::as_u64).collect::<Option<_>>()?,
        lateness: reply["lateness"].as_array()?.iter().map(Value::as_f64).collect::<Option<_>>()?,
        took: millis("took")?,
        load_cpu: millis("cpu")?,
    })
}

pub fn version() -> Option<String> {
    let manifest = fs::read(program::built("tools/bullmq/node_modules/bullmq/package.json")).ok()?;
    Some(format!("bullmq {}", serde_json::from_slice::<Value>(&manifest).ok()?["version"].as_str()?))
}
