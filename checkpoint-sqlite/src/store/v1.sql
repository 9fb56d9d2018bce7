-- The names in this file are part of the stored format. Times are microseconds since the Unix epoch.
-- The large columns come last, so that SQLite can read the other columns without loading them.
CREATE TABLE superstep_items (
    path       TEXT NOT NULL UNIQUE,
    version    INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    expires_at INTEGER,
    ttl        INTEGER,
    sliding    INTEGER NOT NULL, -- 1 if reading the item restarts its time to live
    vector     BLOB,             -- little-endian 32-bit floats
    value      TEXT NOT NULL     -- JSON
);
CREATE INDEX superstep_items_by_expiry ON superstep_items (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE superstep_vector_space (
    only_row   INTEGER PRIMARY KEY CHECK (only_row = 1),
    model      TEXT NOT NULL,
    dimensions INTEGER NOT NULL
);
