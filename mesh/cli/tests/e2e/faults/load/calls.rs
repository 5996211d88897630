//! No call to a healthy backend fails, unless its own gateway is dead. Gateways and clients follow the registry.

use std::cell::Cell;

use futures_util::future::join_all;
use weft_proto::demo::echo_service_client::EchoServiceClient;

use super::{SHOP, SIDES, Scene, converges, echo, same};
use crate::{faults::journal::Work, support::*, users::support::Person};

const PAUSE: Duration = ms(100);

pub struct Calls<'a> {
    scene: &'a Scene,
    /// A login that both gateways know before each fault.
    bearer: String,
    /// To a service that each audit moves to the other backend.
    to_moving: [weft_client::Channel; 2],
    moves: Cell<usize>,
}

impl<'a> Calls<'a> {
    pub async fn prepare(scene: &'a Scene) -> Self {
        for gateway in scene.gateways {
            routed(gateway, ECHO).await;
        }
        let bearer = Person::at(scene.gateways[0]).join("regular").await.bearer().to_owned();
        let to_moving = scene.programs.each_ref().map(|mesh| mesh.channel("moving").unwrap());
        Self { scene, bearer, to_moving, moves: Cell::new(0) }
    }

    pub async fn run(&self) {
        join_all(SIDES.map(async |side| {
            tokio::join!(
                self.through_gateway(side, Work::GatewayCall, "", None),
                self.through_gateway(side, Work::CallWithLogin, "/private", self.login()),
                self.directly(side)
            )
        }))
        .await;
    }

    fn login(&self) -> Option<(&'static str, &str)> {
        Some(("authorization", &self.bearer))
    }

    async fn through_gateway(
        &self,
        side: usize,
        work: Work,
        prefix: &str,
        header: Option<(&'static str, &str)>,
    ) {
        let (journal, mut gateway) = (&self.scene.journal, channel(self.scene.gateways[side]));
        loop {
            let began = Instant::now();
            if let Err(status) = journal.attempt(work, echo(&gateway, prefix, header)).await {
                let phases = journal.phases_since(began);
                assert!(
                    journal.was_gateway_down(side, began),
                    "{work:?} at {side} in {phases:?}: {status:?}"
                );
                gateway = channel(self.scene.gateways[side]);
            }
            sleep(PAUSE).await;
        }
    }

    async fn directly(&self, side: usize) {
        let mut shop = EchoServiceClient::new(self.scene.programs[side].channel(SHOP).unwrap());
        loop {
            let (journal, began) = (&self.scene.journal, Instant::now());
            let reply = journal.attempt(Work::DirectCall, shop.echo(hello())).await;
            assert!(reply.is_ok(), "a direct call in {:?}: {reply:?}", journal.phases_since(began));
            sleep(PAUSE).await;
        }
    }

    pub async fn audit(&self) {
        let backend = &self.scene.backends[self.moves.replace(self.moves.get() + 1) % 2];
        let moved = Instance { id: "only".into(), ..instance("moving", backend.address) };
        let request = RegisterRequest { instance: Some(moved), ..RegisterRequest::default() };
        converges("the service moves", async || {
            Ok(self.scene.operator.discovery().register(request.clone()).await?)
        })
        .await;
        for side in SIDES {
            let gateway = channel(self.scene.gateways[side]);
            converges(&format!("gateway {side} follows the move"), async || {
                same(&*echo(&gateway, "/moving", None).await?.version, backend.version())
            })
            .await;
            let mut direct = EchoServiceClient::new(self.to_moving[side].clone());
            converges(&format!("client {side} follows the move"), async || {
                same(&*direct.echo(hello()).await?.into_inner().version, backend.version())
            })
            .await;
            echo(&gateway, "/private", self.login()).await.unwrap();
        }
    }
}
