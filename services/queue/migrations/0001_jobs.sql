CREATE TABLE queue_topics (
    name TEXT PRIMARY KEY,
    paused INTEGER NOT NULL
);

-- Times are in microseconds. `state` is 0 for waiting, 1 for reserved and 2 for dead, and `at` is when
-- the job is due, when its consumer's time runs out, or when it died. `header` is protobuf.
CREATE TABLE queue_jobs (
    topic TEXT NOT NULL,
    id BYTEA NOT NULL,
    state INTEGER NOT NULL,
    at BIGINT NOT NULL,
    token BIGINT NOT NULL,
    attempt INTEGER NOT NULL,
    ttr BIGINT NOT NULL,
    reason TEXT NOT NULL,
    header BYTEA NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (topic, id)
);

-- One index for each state, so that no planner can take one of them for a look-up by id.
CREATE INDEX queue_waiting ON queue_jobs (topic, at, id) WHERE state = 0;
CREATE INDEX queue_reserved ON queue_jobs (topic, at, id) WHERE state = 1;
CREATE INDEX queue_dead ON queue_jobs (topic, at, id) WHERE state = 2;
