//! The messages: orders of a shop, as peers/order.proto describes them.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use clap::ValueEnum;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde_json::{Value, json};

use crate::{arguments, message};

/// Calls in flight together mostly differ, so that a reply sent to the wrong one is noticed.
const ORDERS: usize = 61;
const LARGE_ITEMS: usize = 100;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Size {
    /// A few scalar fields
    Small,
    /// Also an address and a hundred items
    Large,
}

impl Size {
    pub fn connections(self) -> usize {
        if self == Self::Small { 16 } else { 8 }
    }

    /// Calls on each connection.
    pub fn in_flight(self) -> usize {
        if self == Self::Small { 16 } else { 4 }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&arguments::name(self))
    }
}

#[derive(Clone)]
pub struct Order {
    /// Compact proto3 JSON, without default values: what a proxy must reply.
    pub json: String,
    /// Protobuf, with gRPC's prefix.
    pub message: Bytes,
}

pub struct Schema {
    /// A `FileDescriptorSet` with its imports.
    pub descriptors: Vec<u8>,
    order: MessageDescriptor,
}

impl Schema {
    pub fn compile() -> Result<Self> {
        let mut compiler = protox::Compiler::new([Path::new(env!("CARGO_MANIFEST_DIR")).join("peers")])?;
        compiler.include_imports(true).open_file("order.proto")?;
        let order = compiler.descriptor_pool().get_message_by_name("bench.Order");
        Ok(Self {
            descriptors: compiler.encode_file_descriptor_set(),
            order: order.context("no bench.Order")?,
        })
    }

    pub fn orders(&self, size: Size) -> Result<Vec<Order>> {
        let encode = |number| {
            let order = DynamicMessage::deserialize(self.order.clone(), order(number, size))?;
            Ok(Order { json: serde_json::to_string(&order)?, message: message::encode(&order) })
        };
        (0..ORDERS).map(encode).collect()
    }
}

fn order(number: usize, size: Size) -> Value {
    let mut order = json!({
        "id": (7_301_442_118_905_610_000 + number * 7_919).to_string(),
        "customer": format!("customer-{:05}@example.com", number * 331),
        "status": pick(number, ["STATUS_PLACED", "STATUS_PAID", "STATUS_SHIPPED"]),
        "total": fraction(number),
        "gift": true,
    });
    if size == Size::Large {
        order["placedAt"] = time(number);
        order["address"] = json!({
            "lines": ["Hinterhaus, 3. Stock", format!("Königstraße {}", number + 1)],
            "city": "Nürnberg",
            "postalCode": "90402",
            "latitude": 49.449_817,
            "longitude": 11.078_342,
        });
        order["items"] = (0..LARGE_ITEMS).map(|index| item(number * LARGE_ITEMS + index)).collect();
    }
    order
}

fn item(number: usize) -> Value {
    let title = pick(
        number,
        [
            "Stainless steel water bottle, 750 ml",
            "27\" monitor with an adjustable stand",
            "Merino wool hiking socks, pack of three",
            "Crème brûlée torch with a safety lock",
            "USB-C charging cable, braided, 2 m",
        ],
    );
    json!({
        "productId": (4_400_918_273_645 + number * 104_729).to_string(),
        "sku": format!("SKU-{:08X}", number * 40_503),
        "title": title,
        "quantity": number % 7 + 1,
        "price": {"currency": "EUR", "micros": (990_000 + number % 997 * 250_000).to_string()},
        "weightKg": fraction(number),
        "status": pick(number, ["STATUS_PLACED", "STATUS_PAID", "STATUS_SHIPPED"]),
        "tags": [pick(number, ["outdoor", "office", "kitchen", "sale"]), pick(number, ["fragile", "bulky", "new"])],
        "binIds": [number % 4_001 + 1, number % 509 + 1, number % 67 + 1],
        "shipment": {
            "carrier": pick(number, ["CARRIER_POST", "CARRIER_COURIER"]),
            "trackingCode": format!("00340434{:012}", number * 15_485_863),
            "expectedAt": time(number),
        },
    })
}

fn pick<const N: usize>(number: usize, choices: [&'static str; N]) -> &'static str {
    choices[number % N]
}

/// Never whole: one proxy may write `12` where another writes `12.0`.
fn fraction(number: usize) -> f64 {
    (number * 7_874 % 100_000 + 1) as f64 / 1e3
}

fn time(number: usize) -> Value {
    format!("2026-03-{:02}T{:02}:{:02}:00Z", number % 28 + 1, number % 24, number % 60).into()
}
