-- The history of published documents. `summary` is a weft.config.v1.DocumentVersion.
CREATE TABLE config_versions (
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    summary BYTEA NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (name, version)
);

-- What each file of a config directory held when it last parsed.
CREATE TABLE config_last_good (
    directory TEXT NOT NULL,
    path TEXT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (directory, path)
);

-- Each replica's open watches, as a weft.config.v1.ListWatchersResponse.
CREATE TABLE config_watchers (
    replica TEXT PRIMARY KEY,
    reported BIGINT NOT NULL,
    watchers BYTEA NOT NULL
);
