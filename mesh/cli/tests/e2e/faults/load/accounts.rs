//! No acknowledged sign-up is lost, and its name is never called free.

use std::cell::RefCell;

use super::{Scene, converges};
use crate::{faults::journal::Work, users::support::*};

pub struct Accounts<'a> {
    scene: &'a Scene,
    acknowledged: RefCell<Vec<api::User>>,
}

impl<'a> Accounts<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self { scene, acknowledged: RefCell::default() }
    }

    pub async fn run(&self) {
        let visitors = self.scene.gateways.map(Person::at);
        for number in 0.. {
            sleep(ms(600)).await;
            let (name, here, there) =
                (format!("user{number}"), &visitors[number % 2], &visitors[1 - number % 2]);
            if let Ok(user) =
                self.scene.journal.attempt(Work::SignUp, here.register(registration(&name))).await
            {
                self.acknowledged.borrow_mut().push(user);
                let answer = tokio::time::timeout(secs(1), there.is_free(&name)).await;
                assert!(!matches!(answer, Ok(Ok(true))), "{name} is called free");
            }
        }
    }

    pub async fn audit(&self) {
        let admins = self.scene.replicas.map(|replica| Person::at(replica).bearing(ADMIN_TOKEN));
        for (user, admin) in self.acknowledged.take().into_iter().zip(admins.iter().cycle()) {
            let name = &user.username;
            assert_eq!(
                converges(&format!("{name} is stored"), async || Ok(admin.get(name).await?)).await.id,
                user.id
            );
            assert!(
                !converges("the name is checked", async || Ok(admin.is_free(name).await?)).await,
                "{name}"
            );
        }
    }
}
