//! The fields that the benchmark needs of the queue's messages.

use bytes::Bytes;

pub const PUSH: &str = "/weft.queue.v1.DelayQueueService/Push";
pub const POP: &str = "/weft.queue.v1.DelayQueueService/Pop";
pub const FINISH: &str = "/weft.queue.v1.DelayQueueService/Finish";

pub const CREATED: i32 = 1;

/// `Duration` and `Timestamp`.
#[derive(prost::Message)]
pub struct Time {
    #[prost(uint64, tag = "1")]
    pub seconds: u64,
    #[prost(uint32, tag = "2")]
    pub nanos: u32,
}

impl From<std::time::Duration> for Time {
    fn from(time: std::time::Duration) -> Self {
        Self { seconds: time.as_secs(), nanos: time.subsec_nanos() }
    }
}

#[derive(prost::Message)]
pub struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    pub jobs: Vec<NewJob>,
}

#[derive(prost::Message)]
pub struct NewJob {
    #[prost(string, tag = "1")]
    pub topic: String,
    #[prost(string, tag = "2")]
    pub id: String,
    #[prost(message, optional, tag = "4")]
    pub due_time: Option<Time>,
    #[prost(bytes = "vec", tag = "8")]
    pub data: Vec<u8>,
}

#[derive(prost::Message)]
pub struct PushResponse {
    #[prost(message, repeated, tag = "1")]
    pub jobs: Vec<PushedJob>,
}

#[derive(prost::Message)]
pub struct PushedJob {
    #[prost(int32, tag = "2")]
    pub outcome: i32,
}

#[derive(prost::Message)]
pub struct PopRequest {
    #[prost(string, tag = "1")]
    pub topic: String,
    #[prost(int32, tag = "2")]
    pub count: i32,
    #[prost(message, required, tag = "3")]
    pub wait: Time,
}

#[derive(prost::Message)]
pub struct PopResponse {
    #[prost(message, repeated, tag = "1")]
    pub jobs: Vec<Job>,
}

#[derive(prost::Message)]
pub struct Job {
    #[prost(bytes = "bytes", tag = "4")]
    pub data: Bytes,
    #[prost(string, tag = "5")]
    pub receipt: String,
}

/// `FinishRequest`, and `FinishResponse` with the stale ones.
#[derive(prost::Message)]
pub struct Receipts {
    #[prost(string, repeated, tag = "1")]
    pub receipts: Vec<String>,
}
