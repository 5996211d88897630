//! Instances as Eureka's clients see them, however they were registered.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt::Display,
    io::{self, Write},
    time::SystemTime,
};

use quick_xml::events::BytesText;
use serde::{Serialize, Serializer, ser::SerializeMap};
use weft_proto::{
    Error, ErrorKind,
    discovery::{Instance, InstanceStatus, Protocol},
};

use super::{
    lists::{Application, List},
    mapping::{GRPC_PORT, VERSION, WEIGHT, ZONE},
    request::Format,
    stored::{DataCenter, Details, Socket, Status, milliseconds},
    xml,
};
use crate::record::{Entry, Record};

type XmlWriter<'a> = quick_xml::Writer<&'a mut dyn Write>;

/// The host name and port that clients know an instance by.
pub(super) fn place(entry: &Entry) -> (&str, u32) {
    let ports = entry.instance.ports.iter();
    match &entry.eureka {
        Some(details) => (&details.host_name, details.port.number),
        None => {
            let web = ports.min_by_key(|port| port.protocol() == Protocol::Grpc);
            (&entry.instance.host, web.map_or(0, |port| port.number))
        }
    }
}

/// Between commas.
pub(super) fn vips(entry: &Entry, is_secure: bool) -> &str {
    match &entry.eureka {
        Some(details) if is_secure => &details.secure_vip_address,
        Some(details) => &details.vip_address,
        None => &entry.instance.service,
    }
}

fn own_status(entry: &Entry) -> Status {
    match (&entry.eureka, entry.health()) {
        (Some(details), _) => details.status(),
        (None, InstanceStatus::Serving) => Status::Up,
        (None, InstanceStatus::Starting) => Status::Starting,
        (None, _) => Status::Down,
    }
}

/// As in Eureka, an override does not hide that an instance is down or starting.
pub(super) fn status(entry: &Entry) -> Status {
    match (own_status(entry), entry.overridden()) {
        (Status::Up, Status::Unknown) if entry.instance.status() == InstanceStatus::OutOfService => {
            Status::OutOfService
        }
        (own, Status::Unknown) | (own @ (Status::Down | Status::Starting | Status::Unknown), _) => own,
        (_, overridden) => overridden,
    }
}

pub(super) fn list(list: &List, format: Format, out: &mut dyn Write) -> Result<(), Error> {
    let version = list.revision.to_string();
    if format == Format::Json {
        let application = list.applications.iter().map(JsonApplication::of).collect();
        return json("applications", &JsonList { version, hash: &list.hash, application }, out);
    }
    let content = |out: &mut XmlWriter<'_>| {
        out.create_element("versions__delta").write_text_content(BytesText::new(&version))?;
        out.create_element("apps__hashcode").write_text_content(BytesText::new(&list.hash))?;
        list.applications.iter().try_for_each(|application| xml_application(application, out))
    };
    XmlWriter::new(out).create_element("applications").write_inner_content(content).map(drop).map_err(failed)
}

pub(super) fn application(
    application: &Application,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    match format {
        Format::Json => json("application", &JsonApplication::of(application), out),
        Format::Xml => xml_application(application, &mut XmlWriter::new(out)).map_err(failed),
    }
}

/// The application's only instance.
pub(super) fn instance(application: &Application, format: Format) -> Result<Vec<u8>, Error> {
    let mut out = Vec::new();
    match format {
        Format::Json => json("instance", &instances(application, format).next(), &mut out)?,
        Format::Xml => xml_instances(application, &mut XmlWriter::new(&mut out)).map_err(failed)?,
    }
    Ok(out)
}

pub(super) fn failed(cause: impl Display) -> Error {
    ErrorKind::Internal.because(format!("cannot write the reply: {cause}"))
}

fn instances(application: &Application, format: Format) -> impl Iterator<Item = ShownInstance<'_>> {
    application.records.iter().map(move |record| ShownInstance { application, record, format })
}

fn json(root: &str, value: &impl Serialize, out: &mut dyn Write) -> Result<(), Error> {
    serde_json::to_writer(out, &BTreeMap::from([(root, value)])).map_err(failed)
}

/// XML's serializer holds a whole element in memory, so it gets one instance at a time.
fn xml_application(application: &Application, out: &mut XmlWriter<'_>) -> io::Result<()> {
    let content = |out: &mut XmlWriter<'_>| {
        out.create_element("name").write_text_content(BytesText::new(&application.name))?;
        xml_instances(application, out)
    };
    out.create_element("application").write_inner_content(content).map(drop)
}

fn xml_instances(application: &Application, out: &mut XmlWriter<'_>) -> io::Result<()> {
    instances(application, Format::Xml)
        .try_for_each(|instance| out.write_serializable("instance", &instance).map(drop))
        .map_err(io::Error::other)
}

#[derive(Serialize)]
struct JsonList<'a> {
    #[serde(rename = "versions__delta")]
    version: String,
    #[serde(rename = "apps__hashcode")]
    hash: &'a str,
    application: Vec<JsonApplication<'a>>,
}

#[derive(Serialize)]
struct JsonApplication<'a> {
    name: &'a str,
    instance: Vec<ShownInstance<'a>>,
}

impl<'a> JsonApplication<'a> {
    fn of(application: &'a Application) -> Self {
        Self { name: &application.name, instance: instances(application, Format::Json).collect() }
    }
}

struct ShownInstance<'a> {
    application: &'a Application,
    record: &'a Record,
    format: Format,
}

impl Serialize for ShownInstance<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { application, record, format } = *self;
        let Some(entry) = record.entry().or(record.departed.as_deref()) else {
            return serializer.serialize_none();
        };
        let instance = &entry.instance;
        let since =
            instance.status_time.and_then(|time| SystemTime::try_from(time).ok()).map_or(0, milliseconds);
        let updated = record.stamp.map_or(since, |stamp| stamp.time);
        let (details, metadata) = match &entry.eureka {
            Some(details) => (Cow::Borrowed(&**details), Cow::Borrowed(&instance.metadata)),
            None => {
                (Cow::Owned(as_if_posted(entry, application.has_tls, since)), Cow::Owned(metadata(instance)))
            }
        };
        let action = match record.stamp {
            _ if record.departed.is_some() => "DELETED",
            Some(stamp) if stamp.is_modification => "MODIFIED",
            _ => "ADDED",
        };
        let lease = ShownLease {
            renewal_interval_in_secs: details.renewal_seconds,
            duration_in_secs: entry.lease().as_secs(),
            registration_timestamp: details.registration_time,
            last_renewal_timestamp: updated,
            eviction_timestamp: if record.departed.is_some() { updated } else { 0 },
            service_up_timestamp: if own_status(entry) == Status::Up { since } else { 0 },
        };
        let overridden_key = if format == Format::Json { "overriddenStatus" } else { "overriddenstatus" };

        let mut map = serializer.serialize_map(None)?;
        let texts = [
            ("instanceId", &instance.id),
            ("hostName", &details.host_name),
            ("app", &application.name),
            ("ipAddr", &details.ip_addr),
            ("homePageUrl", &details.home_page_url),
            ("statusPageUrl", &details.status_page_url),
            ("healthCheckUrl", &details.health_check_url),
            ("secureHealthCheckUrl", &details.secure_health_check_url),
            ("vipAddress", &details.vip_address),
            ("secureVipAddress", &details.secure_vip_address),
            ("appGroupName", &details.app_group_name),
            ("asgName", &details.asg_name),
            ("sid", &details.sid),
        ];
        for (key, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            map.serialize_entry(key, &fit(text, format))?;
        }
        map.serialize_entry("status", status(entry).name())?;
        map.serialize_entry(overridden_key, entry.overridden().name())?;
        map.serialize_entry("port", &ShownSocket(details.port, format))?;
        map.serialize_entry("securePort", &ShownSocket(details.secure_port, format))?;
        map.serialize_entry("countryId", &details.country_id)?;
        map.serialize_entry("dataCenterInfo", &ShownDataCenter::of(&details, format))?;
        map.serialize_entry("leaseInfo", &lease)?;
        map.serialize_entry("metadata", &ShownMetadata(&metadata, format))?;
        map.serialize_entry("isCoordinatingDiscoveryServer", word(details.is_coordinating))?;
        map.serialize_entry("lastUpdatedTimestamp", &updated.to_string())?;
        map.serialize_entry("lastDirtyTimestamp", &details.dirty_time.to_string())?;
        map.serialize_entry("actionType", action)?;
        map.end()
    }
}

/// For an instance that no Eureka client registered.
fn as_if_posted(entry: &Entry, has_tls: bool, since: i64) -> Details {
    let (host, number) = place(entry);
    Details {
        host_name: host.to_owned(),
        ip_addr: host.to_owned(),
        port: Socket { number, is_enabled: !has_tls },
        secure_port: Socket { number, is_enabled: has_tls },
        vip_address: vips(entry, false).to_owned(),
        secure_vip_address: vips(entry, true).to_owned(),
        country_id: 1,
        renewal_seconds: entry.lease().as_secs().div_ceil(3) as i32,
        dirty_time: since,
        registration_time: since,
        ..Details::default()
    }
}

/// With what Eureka has no field for.
fn metadata(instance: &Instance) -> BTreeMap<String, String> {
    let grpc = instance.ports.iter().find(|port| port.protocol() == Protocol::Grpc);
    let fields = [
        (GRPC_PORT, grpc.map(|port| port.number.to_string()).unwrap_or_default()),
        (VERSION, instance.version.clone()),
        (ZONE, instance.zone.clone()),
        (WEIGHT, if instance.weight > 1 { instance.weight.to_string() } else { String::new() }),
    ];
    let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
    fields.map(|(key, value)| (key.to_owned(), value)).chain(instance.metadata.clone()).collect()
}

fn fit(text: &str, format: Format) -> Cow<'_, str> {
    if format == Format::Xml { xml::text(text) } else { text.into() }
}

fn word(flag: bool) -> &'static str {
    if flag { "true" } else { "false" }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ShownLease {
    renewal_interval_in_secs: i32,
    duration_in_secs: u64,
    registration_timestamp: i64,
    last_renewal_timestamp: i64,
    eviction_timestamp: i64,
    service_up_timestamp: i64,
}

struct ShownSocket(Socket, Format);

impl Serialize for ShownSocket {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(socket, format) = *self;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("@enabled", word(socket.is_enabled))?;
        map.serialize_entry(if format == Format::Json { "$" } else { "$text" }, &socket.number)?;
        map.end()
    }
}

#[derive(Serialize)]
struct ShownDataCenter<'a> {
    /// Never the one that was posted: Java clients load the class that is named here.
    #[serde(rename = "@class")]
    class: &'static str,
    name: DataCenter,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<ShownMetadata<'a>>,
}

impl<'a> ShownDataCenter<'a> {
    fn of(details: &'a Details, format: Format) -> Self {
        match details.data_center() {
            name @ DataCenter::Amazon => {
                let metadata = Some(ShownMetadata(&details.data_center_metadata, format));
                Self { class: "com.netflix.appinfo.AmazonInfo", name, metadata }
            }
            name => {
                Self { class: "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", name, metadata: None }
            }
        }
    }
}

struct ShownMetadata<'a>(&'a BTreeMap<String, String>, Format);

impl Serialize for ShownMetadata<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(pairs, format) = *self;
        let mut map = serializer.serialize_map(None)?;
        if pairs.is_empty() {
            map.serialize_entry("@class", "java.util.Collections$EmptyMap")?;
        }
        for (key, value) in pairs.iter().filter(|(key, _)| *key != "@class") {
            let key = if format == Format::Xml { xml::name(key) } else { key.into() };
            map.serialize_entry(&key, &fit(value, format))?;
        }
        map.end()
    }
}
