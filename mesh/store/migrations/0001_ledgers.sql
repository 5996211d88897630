-- A writer locks its ledger's row here, so revisions are in commit order.
CREATE TABLE weft_ledgers (
    ledger TEXT PRIMARY KEY,
    epoch TEXT NOT NULL,
    revision BIGINT NOT NULL
);

CREATE TABLE weft_records (
    ledger TEXT NOT NULL,
    key TEXT NOT NULL,
    value BYTEA NOT NULL,
    PRIMARY KEY (ledger, key)
);

-- The latest changes. A null value is a deletion.
CREATE TABLE weft_log (
    ledger TEXT NOT NULL,
    revision BIGINT NOT NULL,
    key TEXT NOT NULL,
    value BYTEA,
    PRIMARY KEY (ledger, revision)
);
