//! What the registry's records hold for Eureka's sake. The tags and numbers are a stored format.

use std::{
    collections::BTreeMap,
    str::FromStr,
    time::{SystemTime, UNIX_EPOCH},
};

/// What a Eureka client posted, beyond what an `Instance` holds.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Details {
    #[prost(string, tag = "1")]
    pub(super) host_name: String,
    #[prost(string, tag = "2")]
    pub(super) ip_addr: String,
    /// The client's own.
    #[prost(enumeration = "Status", tag = "3")]
    pub(super) status: i32,
    #[prost(message, required, tag = "4")]
    pub(super) port: Socket,
    #[prost(message, required, tag = "5")]
    pub(super) secure_port: Socket,
    #[prost(string, tag = "6")]
    pub(super) vip_address: String,
    #[prost(string, tag = "7")]
    pub(super) secure_vip_address: String,
    #[prost(string, tag = "8")]
    pub(super) home_page_url: String,
    #[prost(string, tag = "9")]
    pub(super) status_page_url: String,
    #[prost(string, tag = "10")]
    pub(super) health_check_url: String,
    #[prost(string, tag = "11")]
    pub(super) secure_health_check_url: String,
    #[prost(string, tag = "12")]
    pub(super) app_group_name: String,
    #[prost(string, tag = "13")]
    pub(super) asg_name: String,
    #[prost(string, tag = "14")]
    pub(super) sid: String,
    #[prost(int32, tag = "15")]
    pub(super) country_id: i32,
    #[prost(enumeration = "DataCenter", tag = "16")]
    pub(super) data_center: i32,
    #[prost(btree_map = "string, string", tag = "17")]
    pub(super) data_center_metadata: BTreeMap<String, String>,
    #[prost(int32, tag = "18")]
    pub(super) renewal_seconds: i32,
    #[prost(bool, tag = "19")]
    pub(super) is_coordinating: bool,
    /// When the client last changed any of this, by its own clock.
    #[prost(int64, tag = "20")]
    pub(super) dirty_time: i64,
    #[prost(int64, tag = "21")]
    pub(super) registration_time: i64,
}

/// Eureka gives a port a number even while it is off.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Socket {
    #[prost(uint32, tag = "1")]
    pub(super) number: u32,
    #[prost(bool, tag = "2")]
    pub(super) is_enabled: bool,
}

/// Marks a record with its last change.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Stamp {
    /// See [`super::history`].
    #[prost(uint64, tag = "1")]
    pub(super) period: u64,
    #[prost(int64, tag = "2")]
    pub(super) time: i64,
    /// Whether clients may know an older form of the instance.
    #[prost(bool, tag = "3")]
    pub(super) is_modification: bool,
}

/// How an instance was taken out of service through Eureka's API.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Override {
    #[prost(enumeration = "Status", tag = "1")]
    pub(super) status: i32,
    /// The instance asked for it, so it ends with the registration.
    #[prost(bool, tag = "2")]
    pub(crate) is_own: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum Status {
    /// As an override, none.
    Unknown = 0,
    Up = 1,
    Down = 2,
    Starting = 3,
    OutOfService = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration, serde::Serialize)]
pub(crate) enum DataCenter {
    MyOwn = 0,
    Amazon = 1,
    Netflix = 2,
}

impl Socket {
    pub(super) fn open(self) -> Option<u32> {
        (self.is_enabled && self.number > 0).then_some(self.number)
    }
}

impl Status {
    /// By name, which is their order in a list's hash.
    pub(super) const ALL: [Self; 5] =
        [Self::Down, Self::OutOfService, Self::Starting, Self::Unknown, Self::Up];
    pub(super) const EXPECTED: &str = "expected UP, DOWN, STARTING, OUT_OF_SERVICE or UNKNOWN";

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Unknown => "UNKNOWN",
            Self::Up => "UP",
            Self::Down => "DOWN",
            Self::Starting => "STARTING",
            Self::OutOfService => "OUT_OF_SERVICE",
        }
    }
}

impl FromStr for Status {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let status = Self::ALL.into_iter().find(|status| status.name().eq_ignore_ascii_case(text));
        status.ok_or(Self::EXPECTED)
    }
}

/// Eureka's times are milliseconds since 1970.
pub(super) fn milliseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
