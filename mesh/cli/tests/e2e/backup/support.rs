//! A mesh with some of everything, and the proof that another has it all.

use std::{fs, path::Path};

pub use weft_client::queue::NewJob;
use weft_proto::queue::{FailRequest, FinishRequest, GetRequest, Job};

pub use crate::{
    config::support::{Caller, Folder},
    queue::{counts, pop, receipts, servers::Server},
    users::support::*,
};

/// What [`Source::filled`] has, as both commands sum it up.
pub const SUMMARY: &[&str] = &[
    "1 claimed name, 1 forced service, 1 disabled instance",
    "2 documents, 4 versions, 0 pins",
    "2 users, 1 login",
    "3 topics, 6 jobs",
    "1 token",
    "The key file is not in the backup, and must be kept too",
];
const JOBS: [(&str, &str); 6] = [
    ("mail", "dead"),
    ("mail", "failed"),
    ("mail", "held"),
    ("mail", "later"),
    ("mail", "ready"),
    ("paused", "p"),
];

/// A folder with a key file, for meshes to share, and room for a backup.
pub struct Shelf {
    pub folder: Folder,
    pub backup: String,
}

pub struct Source {
    pub weft: Weft,
    pub alice: Person,
    pub orders_token: Option<String>,
    jobs: Vec<Job>,
    receipts: Vec<String>,
    lists: Vec<String>,
}

impl Shelf {
    pub async fn new() -> Self {
        let folder = Folder::with(&[]);
        let add = &mut weft_command(&["keys", "--file", &folder.name("keys.json"), "add"]);
        Process::spawn(add).exit().await.success();
        Self { backup: folder.name("mesh.backup"), folder }
    }

    pub fn settings(&self, more: &str) -> String {
        format!("keys: {:?}\n{more}", self.folder.name("keys.json"))
    }

    pub async fn mesh(&self, more: &str) -> Weft {
        Weft::guarded_with(&self.settings(more)).await
    }

    pub async fn back_up(&self, weft: &Weft) -> String {
        weft.run(&["backup", &self.backup]).await.success()
    }

    pub async fn restore(&self, weft: &Weft, flags: &[&str]) -> Output {
        weft.run(&[&["restore", &self.backup], flags].concat()).await
    }

    pub fn files(&self) -> Vec<String> {
        let names = fs::read_dir(self.folder.path("")).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
        names.retain(|name| !name.contains("keys"));
        names
    }
}

impl Weft {
    /// A command, with arguments between spaces, that must succeed.
    pub async fn ok(&self, arguments: &str) -> String {
        self.run(&Vec::from_iter(arguments.split(' '))).await.success()
    }

    pub async fn job(&self, topic: &str, id: &str) -> Job {
        let request = GetRequest { topic: topic.into(), id: id.into() };
        self.client().queue().service().get(request).await.unwrap().into_inner().job.unwrap()
    }

    /// Swaps the key file in its data folder for a copy of this one.
    pub fn take_keys(&self, file: &Path) {
        let draft = self.data().join("draft");
        fs::copy(file, &draft).and_then(|_| fs::rename(draft, self.data().join("keys.json"))).unwrap();
    }

    /// What commands show of everything that a backup has.
    pub async fn lists(&self) -> Vec<String> {
        let commands = ["users list", "config list", "tokens list", "breakers", "queue dead mail"];
        let mut lists = join_all(commands.map(|command| self.ok(command))).await;
        if lists[1].contains("orders.yml") {
            lists.push(self.ok("config history orders.yml").await);
        }
        lists
    }

    pub async fn assert_empty(&self) {
        for list in ["users list", "config list", "queue stats", "breakers"] {
            assert_eq!(self.ok(list).await.lines().count(), 1, "{list}");
        }
        assert_lacks(&self.ok("tokens list").await, &["orders"]);
    }

    async fn holder_of(&self, name: &str, asked_by: &str) -> Option<String> {
        let request = ClaimGrpcServicesRequest {
            service: asked_by.into(),
            names: vec![name.into()],
            release_others: false,
        };
        self.discovery().claim_grpc_services(request).await.unwrap().into_inner().held_by_others.remove(name)
    }

    async fn all_jobs(&self) -> Vec<Job> {
        join_all(JOBS.map(|(topic, id)| self.job(topic, id))).await
    }
}

impl Source {
    pub async fn filled(weft: Weft) -> Self {
        let orders_token = weft.caller("orders", "service").await.token;
        weft.register(unchecked("orders", "1")).await;
        weft.ok("services disable orders 1 --reason repairs").await;
        weft.ok("breakers open payments").await;
        assert_eq!(weft.holder_of("shop.Orders", "orders").await, None);

        let (config, secret) = (weft.config(), weft.config().encrypt("orders", "hunter2").await);
        config.publish("orders.yml", "a: 1").await;
        config.publish("orders.yml", &format!("a: 2\nsecret: '{secret}'")).await;
        config.publish("old.yml", "b: 1").await;
        weft.ok("config delete old.yml").await;

        weft.visitor().register(with_contacts("alice")).await.unwrap();
        for command in ["create bob --roles ops", "disable bob", "create carol", "delete carol"] {
            weft.users(command).await.success();
        }
        let alice = weft.visitor().log_in("alice").await;

        let (queue, mut held) = (weft.client().queue(), Vec::new());
        for (id, give_up) in [("dead", Some(true)), ("failed", Some(false)), ("held", None)] {
            queue.push(NewJob::text("mail", format!("{id} 你好")).id(id).ttr(secs(3600))).await.unwrap();
            held = receipts(&pop(&queue, "mail", 1, secs(10)).await.unwrap());
            if let Some(give_up) = give_up {
                let (receipts, delay) = (held.clone(), secs(3600).try_into().ok());
                queue
                    .service()
                    .fail(FailRequest { receipts, reason: "bounced".into(), delay, give_up })
                    .await
                    .unwrap();
            }
        }
        let jobs = [
            NewJob::bytes("mail", [0, 255]).id("later").delay(secs(7200)).retries(9),
            NewJob::text("mail", "").id("ready"),
            NewJob::text("paused", "p").id("p"),
        ];
        queue.push_all(jobs).await.unwrap();
        weft.ok("queue pause paused").await;
        weft.ok("queue pause empty").await;
        Self {
            jobs: weft.all_jobs().await,
            lists: weft.lists().await,
            receipts: held,
            alice,
            orders_token,
            weft,
        }
    }

    /// Only reads.
    pub async fn assert_is_in(&self, target: &Weft) {
        let orders = Caller { mesh: target.mesh, token: self.orders_token.clone() };
        orders.gets("orders", "a=2 secret=hunter2").await;
        eventually("the lists are the source's", async || target.lists().await == self.lists).await;
        assert_eq!(target.all_jobs().await, self.jobs);
        let alice = self.alice.via(target.gateway).get("").await.unwrap();
        assert_eq!(alice.mail, MAIL);
        assert_eq!(columns(&target.ok(&format!("users list --mail {MAIL}")).await, &[0]), ["alice"]);
        for name in ["alice", "bob", "carol"] {
            assert!(!target.visitor().is_free(name).await.unwrap(), "{name}");
        }
    }

    /// Changes the target.
    pub async fn assert_works_in(&self, target: &Weft) {
        self.assert_is_in(target).await;
        target.visitor().log_in("alice").await;
        target.visitor().register(with_contacts("dave")).await.unwrap();
        assert_eq!(columns(&target.ok(&format!("users list --mail {MAIL}")).await, &[0]), ["alice", "dave"]);

        assert_has(&target.ok("config rollback orders.yml").await, &["version 3"]);
        assert_eq!(target.config().get("orders").await, "a=1");
        assert_eq!(target.holder_of("shop.Orders", "thief").await.unwrap(), "orders");
        target.register(unchecked("orders", "1")).await;
        assert_eq!(target.becomes("orders", InstanceStatus::OutOfService).await, "repairs");

        let queue = target.client().queue();
        assert_eq!(counts(&queue, "mail").await.unwrap(), [2, 1, 1, 1]);
        let finished = queue.service().finish(FinishRequest { receipts: self.receipts.clone() }).await;
        assert_eq!(finished.unwrap().into_inner().stale_receipts, [""; 0]);
        target.ok("queue requeue mail --all").await;
        let mut ids =
            Vec::from_iter(pop(&queue, "mail", 9, ms(0)).await.unwrap().into_iter().map(|job| job.id));
        ids.sort();
        assert_eq!(ids, ["dead", "ready"]);
        queue.push(NewJob::text("empty", "")).await.unwrap();
        for topic in ["paused", "empty"] {
            assert_eq!(pop(&queue, topic, 1, ms(0)).await.unwrap(), []);
            target.ok(&format!("queue resume {topic}")).await;
            assert_eq!(pop(&queue, topic, 1, ms(0)).await.unwrap().len(), 1);
        }
    }
}

pub fn jobs_in(redis: &Server, buckets: u32) -> String {
    format!("redis: {}\nqueue: {{store: redis, buckets: {buckets}}}\n", redis.url)
}
