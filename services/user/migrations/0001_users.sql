-- Times are in milliseconds. `state` is 0 for active, 1 for disabled and 2 for deleted. `mail` and `phone`
-- are encrypted under `key_id`, and each index is a keyed hash. The first start makes the partitions.
CREATE TABLE users (
    username TEXT NOT NULL PRIMARY KEY,
    id TEXT NOT NULL,
    state BIGINT NOT NULL,
    password TEXT NOT NULL,
    roles TEXT NOT NULL,
    display_name TEXT NOT NULL,
    key_id TEXT NOT NULL,
    mail BYTEA NOT NULL,
    phone BYTEA NOT NULL,
    mail_index TEXT NOT NULL,
    phone_index TEXT NOT NULL,
    created BIGINT NOT NULL
) /*postgres PARTITION BY HASH (username) */;
CREATE INDEX users_by_mail ON users (mail_index) WHERE mail_index <> '';
CREATE INDEX users_by_phone ON users (phone_index) WHERE phone_index <> '';

-- `fingerprint` is the token's SHA-256.
CREATE TABLE user_logins (
    fingerprint TEXT PRIMARY KEY,
    username TEXT NOT NULL,
    expires BIGINT NOT NULL
);
CREATE INDEX user_logins_by_user ON user_logins (username, expires);
CREATE INDEX user_logins_by_end ON user_logins (expires);

-- Wrong guesses in the window that `ends`, by a salted hash of the account or the origin.
CREATE TABLE user_guesses (
    subject TEXT PRIMARY KEY,
    guesses BIGINT NOT NULL,
    ends BIGINT NOT NULL
);

-- Each key that a mail or a phone may be under, with the indexes' key encrypted by it.
CREATE TABLE user_keys (
    key_id TEXT PRIMARY KEY,
    index_key BYTEA NOT NULL
);

-- One row. A writer locks it to number its change, so the changes are in commit order.
CREATE TABLE user_setup (
    one BIGINT PRIMARY KEY,
    salt TEXT NOT NULL,
    revision BIGINT NOT NULL
);

-- The latest registrations, and with `revokes` the changes that gateways must hear of.
CREATE TABLE user_changes (
    revision BIGINT PRIMARY KEY,
    username TEXT NOT NULL,
    revokes BIGINT NOT NULL
);
