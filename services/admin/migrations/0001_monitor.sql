-- `time` is in microseconds since 1970, and `words` is what a search looks through.
CREATE TABLE admin_events (
    time BIGINT NOT NULL,
    node TEXT NOT NULL,
    level BIGINT NOT NULL,
    words TEXT NOT NULL,
    event BYTEA NOT NULL,
    PRIMARY KEY (time, node)
);

-- The last minutes' reports, through which replicas see all processes. They may be lost.
/*postgres
CREATE UNLOGGED TABLE admin_reports (id BIGSERIAL PRIMARY KEY, slot BIGINT NOT NULL, report BYTEA NOT NULL);
CREATE INDEX admin_reports_by_slot ON admin_reports (slot);
*/
