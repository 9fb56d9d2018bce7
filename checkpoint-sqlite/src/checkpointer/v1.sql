-- The names in this file are part of the stored format. Times are microseconds since the Unix epoch.
CREATE TABLE superstep_threads (
    key         INTEGER PRIMARY KEY,
    id          BLOB NOT NULL UNIQUE,
    life        BLOB NOT NULL,    -- a random id that changes if the thread is deleted and created again
    origin      INTEGER NOT NULL, -- the sequence number of the first record that the thread ever had
    head        INTEGER NOT NULL, -- the sequence number of the newest record
    status      TEXT NOT NULL,    -- an abandoned thread is 'running' with no live claim
    claim       BLOB,
    lease_until INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    expires_at  INTEGER,
    metadata    BLOB NOT NULL
);
CREATE INDEX superstep_threads_by_status ON superstep_threads (status, id) WHERE status <> 'idle';
CREATE INDEX superstep_threads_by_expiry ON superstep_threads (expires_at) WHERE expires_at IS NOT NULL;

-- A single integer key stores a thread's records contiguously, with no separate index to update. A two-column key would
-- need a WITHOUT ROWID table, which allocates an overflow page for every record larger than 1 kB.
CREATE TABLE superstep_records (
    place    INTEGER PRIMARY KEY, -- the record's key: (thread's key << 32) + (sequence number - thread's origin)
    snapshot INTEGER NOT NULL,
    bytes    BLOB NOT NULL
);
