//! Cancels the orders that are not paid in time, with the queue inside the application.
//!
//! In a mesh, `weft_client::Mesh::from_env()?.queue()` takes the place of the embedded queue.

use std::{error::Error, time::Duration};

use serde::{Deserialize, Serialize};
use weft_client::queue::{Delivery, NewJob};
use weft_queue::DelayQueue;

const TOPIC: &str = "orders.cancel";
const TIME_TO_PAY: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Order {
    number: u32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let queue = DelayQueue::embedded(&folder).await?.into_client();

    for number in 1..=3 {
        queue
            .push(NewJob::json(TOPIC, &Order { number })?.id(format!("order-{number}")).delay(TIME_TO_PAY))
            .await?;
    }
    if queue.cancel(TOPIC, "order-2").await? {
        println!("order 2 is paid");
    }

    let cancel = async |job: Delivery<Order>| {
        println!("order {} is cancelled", job.body.number);
        Ok(())
    };
    Ok(queue.worker().handle(TOPIC, cancel).run(tokio::time::sleep(2 * TIME_TO_PAY)).await?)
}
