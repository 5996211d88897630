-- Milliseconds for which some replica has been running, and the database's time when that was last read.
CREATE TABLE discovery_clock (
    elapsed BIGINT NOT NULL,
    read_at BIGINT NOT NULL
);
INSERT INTO discovery_clock VALUES (0, 0);

-- `expires` is on that clock.
CREATE TABLE discovery_leases (
    service TEXT NOT NULL,
    id TEXT NOT NULL,
    lease_id TEXT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (service, id, lease_id)
);
CREATE INDEX discovery_leases_by_expiry ON discovery_leases (expires);
