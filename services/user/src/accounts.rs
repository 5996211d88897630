//! Making, showing and changing accounts.

use std::{collections::BTreeSet, net::IpAddr};

use sqlx::AnyConnection;
use weft_proto::{
    Error, ErrorKind,
    user::{RegisterRequest, User},
};

use crate::{
    Users, changes,
    contact::Contact,
    guesses::login_failed,
    logins,
    passwords::Password,
    row::{ACTIVE, DISABLED, Row},
    username::Username,
    vault::{Sealed, Sealer},
};

const MAX_DISPLAY_NAME_BYTES: usize = 200;
const MAX_ROLES: usize = 32;

/// Who else must hear of a change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Quiet,
    /// Gateways look at the account's logins again.
    Reverify,
    EndLogins,
    /// Its wrong guesses are forgotten too.
    NewPassword,
}

/// New values for those that are set.
#[derive(Default)]
pub(crate) struct Details {
    pub(crate) display_name: Option<String>,
    pub(crate) mail: Option<String>,
    pub(crate) phone: Option<String>,
}

pub(crate) fn timestamp(millis: i64) -> Option<prost_types::Timestamp> {
    Some(prost_types::Timestamp { seconds: millis / 1000, nanos: (millis % 1000) as i32 * 1_000_000 })
}

pub(crate) fn masked([mail, phone]: [String; 2]) -> [String; 2] {
    [Contact::Mail.mask(&mail), Contact::Phone.mask(&phone)]
}

pub(crate) fn to_user(row: Row, [mail, phone]: [String; 2]) -> User {
    User {
        username: row.username.to_string(),
        mail,
        phone,
        roles: row.roles(),
        disabled: row.state == DISABLED,
        create_time: timestamp(row.created),
        id: row.id,
        display_name: row.display_name,
    }
}

fn unknown(name: &Username) -> Error {
    ErrorKind::NotFound.because(format!("there is no user {name}"))
}

fn display_name(text: &str) -> Result<String, Error> {
    match text.trim() {
        text if text.len() > MAX_DISPLAY_NAME_BYTES || text.contains(char::is_control) => {
            Err(ErrorKind::BadRequest.because("display_name: one line of at most 200 bytes"))
        }
        text => Ok(text.to_owned()),
    }
}

/// As they are stored.
pub(crate) fn roles(given: &[String]) -> Result<String, Error> {
    let is_role = |role: &str| {
        (1..=63).contains(&role.len())
            && role.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
    };
    if given.len() > MAX_ROLES || !given.iter().all(|role| is_role(role.trim())) {
        return Err(
            ErrorKind::BadRequest.because("roles: up to 32, each of 1 to 63 letters, digits and `-_.:`")
        );
    }
    let roles = BTreeSet::from_iter(given.iter().map(|role| role.trim().to_ascii_lowercase()));
    Ok(Vec::from_iter(roles).join(","))
}

impl Users {
    pub(crate) fn check_not_blocked(&self, name: &Username) -> Result<(), Error> {
        match name.is_reserved() || self.settings.blocked_names.contains(name) {
            true => Err(ErrorKind::UsernameBlocked.because("this username cannot be registered")),
            false => Ok(()),
        }
    }

    pub(crate) async fn is_free(&self, name: &Username) -> Result<bool, Error> {
        if self.filter.is_surely_free(name, &self.changes).await {
            self.metrics.checks_by_filter.inc();
            return Ok(true);
        }
        self.metrics.checks_by_database.inc();
        Ok(!self.exists(name).await?)
    }

    async fn exists(&self, name: &Username) -> Result<bool, Error> {
        Ok(self.database.read(async |connection| Row::exists(connection, name).await).await?)
    }

    /// With `is_counted`, it goes on the origin's quota of sign-ups once the name has turned out to be free.
    pub(crate) async fn register(
        &self,
        name: Username,
        given: &RegisterRequest,
        roles: String,
        origin: IpAddr,
        is_counted: bool,
    ) -> Result<Row, Error> {
        let (password, display_name) =
            (Password::choose(&given.password, &name)?, display_name(&given.display_name)?);
        let contacts = [Contact::Mail.check(&given.mail)?, Contact::Phone.check(&given.phone)?];
        let taken = || ErrorKind::UsernameTaken.because("this username is taken");
        if !self.is_free(&name).await? {
            return Err(taken());
        }
        let lock = self.shields.lock(&name).await?;
        if self.exists(&name).await? {
            return Err(taken());
        }
        if is_counted {
            self.shields.count("sign_ups", self.settings.quotas.sign_ups, origin).await?;
        }
        let id = uuid::Uuid::now_v7().to_string();
        let sealer = self.sealer_if(contacts.iter().any(|text| !text.is_empty())).await?;
        let sealed = sealer.as_ref().map_or(Ok(Sealed::default()), |sealer| sealer.seal(&id, &contacts))?;
        let password = self.hasher.turn(origin).await?.hash(password).await?;
        let mut row = Row {
            username: name.clone(),
            id,
            state: ACTIVE,
            password,
            roles,
            display_name,
            sealed,
            created: 0,
        };
        let insert = async |connection: &mut AnyConnection| {
            row.created = self.database.now(connection).await?;
            if let Some(sealer) = &sealer
                && let Err(error) = sealer.record_key(connection).await?
            {
                return Ok(Err(error));
            }
            if !row.insert(connection).await? {
                return Ok(Err(taken()));
            }
            changes::record(connection, &name, false).await.map(Ok)
        };
        self.database.transact(insert).await??;
        drop(lock);
        self.metrics.registrations.inc();
        self.changes.spread().await;
        Ok(row)
    }

    pub(crate) async fn row(&self, name: &Username) -> Result<Row, Error> {
        self.database
            .read(async |connection| Row::read(connection, name).await)
            .await?
            .ok_or_else(|| unknown(name))
    }

    /// Masked unless they are for their owner.
    pub(crate) fn show(&self, row: Row, is_for_owner: bool) -> Result<User, Error> {
        let contacts = self.vault.unseal(&row.id, &row.sealed)?;
        Ok(to_user(row, if is_for_owner { contacts } else { masked(contacts) }))
    }

    pub(crate) async fn update(&self, seen: &Row, details: Details) -> Result<Row, Error> {
        let new_name = details.display_name.as_deref().map(display_name).transpose()?;
        let mail = details.mail.map(|text| Contact::Mail.check(&text)).transpose()?;
        let phone = details.phone.map(|text| Contact::Phone.check(&text)).transpose()?;
        // Clearing what is not there takes no key.
        let is_change = |text: &String| !text.is_empty() || !seen.sealed.key_id.is_empty();
        let sealer = self.sealer_if(mail.iter().chain(&phone).any(is_change)).await?;
        let change = |row: &mut Row| {
            if let Some(name) = new_name {
                row.display_name = name;
            }
            if let Some(sealer) = &sealer {
                let [old_mail, old_phone] = self.vault.unseal(&row.id, &row.sealed)?;
                row.sealed = sealer.seal(&row.id, &[mail.unwrap_or(old_mail), phone.unwrap_or(old_phone)])?;
            }
            Ok(())
        };
        self.edit(&seen.username, Effect::Quiet, sealer.as_ref(), change).await
    }

    /// With `old`, only if the account still has that hash.
    pub(crate) async fn set_password(
        &self,
        name: &Username,
        password: Password,
        old: Option<&str>,
        origin: IpAddr,
    ) -> Result<(), Error> {
        let hash = self.hasher.turn(origin).await?.hash(password).await?;
        let change = |row: &mut Row| {
            let replaced = std::mem::replace(&mut row.password, hash);
            if old.is_some_and(|old| old != replaced) { Err(login_failed()) } else { Ok(()) }
        };
        self.edit(name, Effect::NewPassword, None, change).await.map(drop)
    }

    pub(crate) async fn set(
        &self,
        name: &Username,
        effect: Effect,
        change: impl FnOnce(&mut Row),
    ) -> Result<Row, Error> {
        let change = |row: &mut Row| {
            change(row);
            Ok(())
        };
        self.edit(name, effect, None, change).await
    }

    /// Changes an account under its lock. `sealer` is the one that `change` uses, if any.
    async fn edit(
        &self,
        name: &Username,
        effect: Effect,
        sealer: Option<&Sealer>,
        change: impl FnOnce(&mut Row) -> Result<(), Error>,
    ) -> Result<Row, Error> {
        let edit = async |connection: &mut AnyConnection| {
            if let Some(sealer) = sealer
                && let Err(error) = sealer.record_key(connection).await?
            {
                return Ok(Err(error));
            }
            let Some(mut row) = Row::lock(connection, name).await? else { return Ok(Err(unknown(name))) };
            if let Err(error) = change(&mut row) {
                return Ok(Err(error));
            }
            row.write(connection).await?;
            if matches!(effect, Effect::EndLogins | Effect::NewPassword) {
                logins::end_all(connection, name).await?;
            }
            if effect == Effect::NewPassword {
                self.forget_guesses(connection, name).await?;
            }
            if effect != Effect::Quiet {
                changes::record(connection, name, true).await?;
            }
            Ok(Ok(row))
        };
        let row = self.database.transact(edit).await??;
        self.changes.catch_up().await;
        Ok(row)
    }

    /// A mesh without keys can have users, as long as they have no mail and no phone.
    async fn sealer_if(&self, is_needed: bool) -> Result<Option<Sealer>, Error> {
        Ok(if is_needed { Some(self.vault.sealer().await?) } else { None })
    }
}
