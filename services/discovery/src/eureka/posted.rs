//! Reads a registration. Clients write numbers and booleans as such or as strings, so all is read as text.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    str::FromStr,
    time::{Duration, SystemTime},
};

use serde_json::{Map, Value};
use weft_proto::{
    ServiceName,
    discovery::{CheckKind, HealthCheck, Instance},
};
use weft_wire::Address;

use super::stored::{DataCenter, Details, Socket, Status, milliseconds};
use crate::validate::{self, LEASES};

const MAX_TEXT_BYTES: usize = 1024;
const MAX_DATA_CENTER_BYTES: usize = 4096;
const DEFAULT_LEASE_SECONDS: i64 = 90;
const DEFAULT_RENEWAL_SECONDS: i32 = 30;

pub(super) struct Posted {
    /// Without what follows from its ports and metadata.
    pub(super) instance: Instance,
    pub(super) details: Details,
    pub(super) overridden: Status,
    /// Whether the client said when it last changed, so that a late registration can be told.
    pub(super) is_dated: bool,
}

/// The error is the cause of the refusal.
pub(super) fn read(document: &Value, app: &ServiceName) -> Result<Posted, String> {
    let fields = document.get("instance").and_then(Value::as_object);
    let fields = Fields { path: String::new(), map: Some(fields.ok_or("the body has no `instance`")?) };
    if !fields.required("app")?.eq_ignore_ascii_case(app) {
        return Err(format!("app: differs from the one in the path, which is {app}"));
    }
    let (center, lease) = (fields.section("dataCenterInfo")?, fields.section("leaseInfo")?);
    let (dirty_time, now) = (fields.number("lastDirtyTimestamp")?, milliseconds(SystemTime::now()));
    let renewal_seconds = lease.number("renewalIntervalInSecs")?.filter(|&seconds| seconds > 0);
    let details = Details {
        host_name: fields.required("hostName")?,
        ip_addr: fields.required("ipAddr")?,
        status: fields.status("status")?.unwrap_or(Status::Up).into(),
        port: fields.socket("port", true)?,
        secure_port: fields.socket("securePort", false)?,
        vip_address: fields.text("vipAddress")?,
        secure_vip_address: fields.text("secureVipAddress")?,
        home_page_url: fields.text("homePageUrl")?,
        status_page_url: fields.text("statusPageUrl")?,
        health_check_url: fields.text("healthCheckUrl")?,
        secure_health_check_url: fields.text("secureHealthCheckUrl")?,
        app_group_name: fields.text("appGroupName")?,
        asg_name: fields.text("asgName")?,
        sid: fields.text("sid")?,
        country_id: fields.number("countryId")?.unwrap_or(1),
        data_center: data_center(&center)?.into(),
        data_center_metadata: center.section("metadata")?.pairs()?,
        renewal_seconds: renewal_seconds.unwrap_or(DEFAULT_RENEWAL_SECONDS),
        is_coordinating: fields.flag("isCoordinatingDiscoveryServer")?.unwrap_or(false),
        dirty_time: dirty_time.unwrap_or(now),
        registration_time: now,
    };
    validate::text("hostName", &details.host_name, 255)?;
    let center_bytes = details.data_center_metadata.iter().map(|(key, value)| key.len() + value.len());
    if center_bytes.sum::<usize>() > MAX_DATA_CENTER_BYTES {
        return Err(format!("dataCenterInfo.metadata: at most {MAX_DATA_CENTER_BYTES} bytes"));
    }
    let seconds = lease.number("durationInSecs")?.filter(|&seconds| seconds > 0);
    let lease = Duration::from_secs(seconds.unwrap_or(DEFAULT_LEASE_SECONDS).unsigned_abs());
    let center_id = details.data_center_metadata.get("instance-id").map(|id| id.trim().to_owned());
    let ids = [Some(fields.text("instanceId")?), center_id];
    // Eureka's own clients call the host name.
    let host = [&details.host_name, &details.ip_addr].into_iter().find(|host| Address::new(host, 1).is_ok());
    let instance = Instance {
        service: app.to_string(),
        id: ids.into_iter().flatten().find(|id| !id.is_empty()).unwrap_or_else(|| details.host_name.clone()),
        host: host.ok_or("hostName: neither it nor ipAddr is an IP address or a DNS name")?.clone(),
        metadata: fields.section("metadata")?.pairs()?,
        lease: lease.clamp(*LEASES.start(), *LEASES.end()).try_into().ok(),
        check: Some(HealthCheck { kind: CheckKind::None.into(), ..HealthCheck::default() }),
        ..Instance::default()
    };
    let overridden = fields.status("overriddenStatus")?.or(fields.status("overriddenstatus")?);
    Ok(Posted {
        instance,
        details,
        overridden: overridden.unwrap_or_default(),
        is_dated: dirty_time.is_some(),
    })
}

/// Java clients can read no list in which any other name occurs.
fn data_center(fields: &Fields<'_>) -> Result<DataCenter, String> {
    match &*fields.required("name")?.to_ascii_lowercase() {
        "myown" => Ok(DataCenter::MyOwn),
        "amazon" => Ok(DataCenter::Amazon),
        "netflix" => Ok(DataCenter::Netflix),
        _ => Err(fields.fault("name", "expected MyOwn, Amazon or Netflix")),
    }
}

/// An object of the document, which may be absent. An empty value counts as absent.
struct Fields<'a> {
    path: String,
    map: Option<&'a Map<String, Value>>,
}

impl<'a> Fields<'a> {
    fn fault(&self, name: &str, cause: &str) -> String {
        format!("{}{}: {cause}", self.path, name.chars().take(64).collect::<String>().escape_debug())
    }

    fn get(&self, name: &str) -> &'a Value {
        self.map.and_then(|map| map.get(name)).unwrap_or(&Value::Null)
    }

    fn section(&self, name: &str) -> Result<Self, String> {
        let value = self.get(name);
        if !value.is_object() && scalar(value).is_none_or(|text| !text.trim().is_empty()) {
            return Err(self.fault(name, "expected an object"));
        }
        Ok(Self { path: format!("{}{name}.", self.path), map: value.as_object() })
    }

    fn raw(&self, name: &str) -> Result<Cow<'a, str>, String> {
        scalar(self.get(name)).ok_or_else(|| self.fault(name, "expected a single value"))
    }

    fn text(&self, name: &str) -> Result<String, String> {
        let text = self.raw(name)?.trim().to_owned();
        validate::text(name, &text, MAX_TEXT_BYTES).map_err(|cause| format!("{}{cause}", self.path))?;
        Ok(text)
    }

    fn required(&self, name: &str) -> Result<String, String> {
        Some(self.text(name)?).filter(|text| !text.is_empty()).ok_or_else(|| self.fault(name, "is missing"))
    }

    fn parsed<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, String> {
        let text = Some(self.text(name)?.to_ascii_lowercase()).filter(|text| !text.is_empty());
        text.map(|text| text.parse()).transpose().map_err(|_| self.fault(name, expected))
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        self.parsed(name, "expected a whole number")
    }

    fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        self.parsed(name, "expected true or false")
    }

    fn status(&self, name: &str) -> Result<Option<Status>, String> {
        self.parsed(name, Status::EXPECTED)
    }

    /// `{"$": 80, "@enabled": "true"}`, or the bare number.
    fn socket(&self, name: &str, is_enabled_by_default: bool) -> Result<Socket, String> {
        let number: Option<u16> = self.parsed(name, "expected a port from 0 to 65535")?;
        let attributes = Self { path: format!("{name}."), map: self.get(name).as_object() };
        let is_enabled = attributes.flag("@enabled")?.unwrap_or(is_enabled_by_default && number.is_some());
        Ok(Socket { number: number.unwrap_or(0).into(), is_enabled })
    }

    /// Java names the class of a map among its keys.
    fn pairs(&self) -> Result<BTreeMap<String, String>, String> {
        let keys = self.map.into_iter().flat_map(Map::keys).filter(|key| *key != "@class");
        keys.map(|key| Ok((key.clone(), self.raw(key)?.into_owned()))).collect()
    }
}

fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::Null => Some("".into()),
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        Value::Object(fields) => scalar(fields.get("$")?),
        Value::Array(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_from_the_data_center_is_trimmed_like_any_other() {
        let center = serde_json::json!({"name": "Amazon", "metadata": {"instance-id": " i-1 "}});
        let instance =
            serde_json::json!({"app": "a", "hostName": "h", "ipAddr": "i", "dataCenterInfo": center});
        let posted = read(&serde_json::json!({"instance": instance}), &"a".parse().unwrap()).unwrap();
        assert_eq!(posted.instance.id, "i-1");
    }
}
