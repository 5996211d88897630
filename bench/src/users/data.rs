//! Makes Weft's data with many users, without hashing a password for each.

use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::api::{Client, USERNAME_FORMAT};
use super::server::Launcher;
use crate::{process, program};

/// User 0 registers, and the others are copies of that row.
pub async fn generate(launcher: &Launcher<'_>, users: usize) -> Result<TempDir> {
    let (sqlite, dir) = (program::debian("sqlite3", "sqlite3")?, process::scratch()?);
    launcher
        .with(dir.path(), None, async |server| Client::connect(server.gateway).await?.register(0).await)
        .await?;
    let copy = format!(
        "CREATE TEMP TABLE first AS SELECT * FROM users;
         INSERT INTO users (username, id, state, password, roles, display_name, key_id, mail, phone,
                            mail_index, phone_index, created)
         SELECT printf('{USERNAME_FORMAT}', value), printf('%.24s%012x', first.id, value), state, password, roles,
                'User ' || value, key_id, mail, phone, mail_index, phone_index, created
         FROM first, generate_series(1, {users} - 1);"
    );
    program::run(Command::new(sqlite).arg(dir.path().join("data/user.db")).arg(copy))?;
    Ok(dir)
}
