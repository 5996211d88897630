-- On PostgreSQL, when each replica last advanced the lease clock, on that clock.
CREATE TABLE discovery_replicas (
    id TEXT PRIMARY KEY,
    seen BIGINT NOT NULL
);
