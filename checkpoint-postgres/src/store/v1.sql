-- The names in this file are part of the stored format. The parameters `low` (inclusive) and `high` (exclusive) bound
-- a range of paths, and `wanted` is the maximum row count. Times are microseconds since the Unix epoch.
--
-- Operations are functions because a session caches their query plans, and a transaction pooler does not support named
-- prepared statements. Their planner settings force the use of the primary key, so a plan that was cached for an empty
-- table also suits a large one. Every function that waits for the locks of several items takes them in path order, so
-- that processes cannot deadlock.

CREATE TABLE {schema}.store_items (
    path       text COLLATE "C" PRIMARY KEY,
    version    bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    expires_at bigint,
    ttl        bigint,
    sliding    boolean NOT NULL,          -- whether reading the item restarts its time to live
    value      text COLLATE "C" NOT NULL, -- JSON; `jsonb` would reject NUL and reformat numbers
    embedding  real[]                     -- a plain array, so that only semantic search needs pgvector
);
ALTER TABLE {schema}.store_items ALTER embedding SET STORAGE EXTERNAL;
CREATE INDEX store_items_by_expiry ON {schema}.store_items (expires_at) WHERE expires_at IS NOT NULL;

CREATE TYPE {schema}.store_record AS (
    path text COLLATE "C", version bigint, created_at bigint, updated_at bigint, expires_at bigint, ttl bigint,
    sliding boolean, value text COLLATE "C", score real
);

CREATE FUNCTION {schema}.store_now() RETURNS bigint LANGUAGE sql AS $body$
    SELECT (date_part('epoch', clock_timestamp()) * 1e6)::bigint
$body$;

-- Makes the current transaction's commit wait for a disk sync, even if `synchronous_commit` is off. Returns true.
CREATE FUNCTION {schema}.store_durably() RETURNS boolean LANGUAGE sql AS $body$
    SELECT current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on'
$body$;

CREATE FUNCTION {schema}.store_read(paths text[]) RETURNS SETOF {schema}.store_record LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $body$
DECLARE
    now bigint := {schema}.store_now();
BEGIN
    RETURN QUERY SELECT path, version, created_at, updated_at, expires_at, ttl, sliding, value, NULL::real
    FROM {schema}.store_items WHERE path = ANY (paths) AND (expires_at IS NULL OR expires_at > now);
END $body$;

CREATE FUNCTION {schema}.store_scan(low text, high text, patterns text[], wanted integer)
RETURNS SETOF {schema}.store_record LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $body$
DECLARE
    now bigint := {schema}.store_now();
BEGIN
    RETURN QUERY SELECT path, version, created_at, updated_at, expires_at, ttl, sliding, value, NULL::real
    FROM {schema}.store_items
    WHERE path >= low AND path < high AND (expires_at IS NULL OR expires_at > now) AND value LIKE ALL (patterns)
    ORDER BY path LIMIT wanted;
END $body$;

-- Returns the first path of each namespace in the range, with one index lookup for each.
CREATE FUNCTION {schema}.store_namespaces(low text, high text, wanted integer)
RETURNS SETOF text LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $body$
DECLARE
    now bigint := {schema}.store_now();
    first text;
BEGIN
    FOR count IN 1..wanted LOOP
        SELECT path INTO first FROM {schema}.store_items
        WHERE path >= low AND path < high AND (expires_at IS NULL OR expires_at > now) ORDER BY path LIMIT 1;
        EXIT WHEN NOT FOUND;
        RETURN NEXT first;
        low := split_part(first, chr(1), 1) || chr(2);
    END LOOP;
END $body$;

-- Applies a put that expects no particular version, and returns whether it was applied. With `absent`, the item must
-- not exist. `moment` is the current time, or null to read the clock. A single put calls this function directly, which
-- costs half as much as `store_write`.
CREATE FUNCTION {schema}.store_put(
    item_path text, absent boolean, new_version bigint, new_ttl bigint, is_sliding boolean, new_value text,
    components real[], moment bigint
) RETURNS boolean LANGUAGE plpgsql AS $body$
DECLARE
    now bigint := coalesce(moment, {schema}.store_now());
BEGIN
    INSERT INTO {schema}.store_items AS item
    VALUES (item_path, new_version, now, now, now + new_ttl, new_ttl, is_sliding, new_value, components)
    ON CONFLICT (path) DO UPDATE SET
        created_at = CASE WHEN item.expires_at <= now THEN now ELSE item.created_at END,
        updated_at = greatest(now, item.updated_at), version = excluded.version,
        expires_at = excluded.expires_at, ttl = excluded.ttl, sliding = excluded.sliding,
        value = excluded.value, embedding = excluded.embedding
    WHERE NOT absent OR item.expires_at <= now;
    RETURN FOUND AND {schema}.store_durably();
END $body$;

-- Applies several writes, and returns the 1-based indexes (`place`) of those whose condition failed. If `atomic` is
-- true, the first failure rolls back all the writes.
-- The vector of write n is `components[vector_starts[n] : vector_ends[n]]`.
CREATE FUNCTION {schema}.store_write(
    atomic boolean, kinds text[], paths text[], must_be_absent boolean[], expected_versions bigint[], versions bigint[],
    ttls bigint[], slidings boolean[], jsons text[], vector_starts integer[], vector_ends integer[], components real[]
) RETURNS integer[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $body$
DECLARE
    now bigint := {schema}.store_now();
    durable boolean := {schema}.store_durably();
    conflicts integer[] := '{}';
    met boolean;
    w record;
BEGIN
    FOR w IN
        SELECT * FROM unnest(
            kinds, paths, must_be_absent, expected_versions, versions, ttls, slidings, jsons, vector_starts, vector_ends
        ) WITH ORDINALITY AS w (kind, path, absent, expected, version, ttl, sliding, json, first, last, place)
    LOOP
        IF w.kind = 'put' AND w.expected IS NULL THEN
            met := {schema}.store_put(w.path, w.absent, w.version, w.ttl, w.sliding, w.json, components[w.first:w.last], now);
        ELSIF w.kind = 'put' THEN
            UPDATE {schema}.store_items SET
                updated_at = greatest(now, updated_at), version = w.version, expires_at = now + w.ttl, ttl = w.ttl,
                sliding = w.sliding, value = w.json, embedding = components[w.first:w.last]
            WHERE path = w.path AND version = w.expected AND (expires_at IS NULL OR expires_at > now);
            met := FOUND;
        ELSIF w.kind = 'delete' AND w.expected IS NULL AND (atomic OR w.absent) THEN
            -- Deleting a missing row takes no lock, which would let two batches interleave. So an expired placeholder
            -- row is inserted first, or the existing row is locked.
            INSERT INTO {schema}.store_items VALUES (w.path, 0, 0, 0, 0, NULL, false, '')
            ON CONFLICT (path) DO UPDATE SET ttl = NULL WHERE false;
            DELETE FROM {schema}.store_items WHERE path = w.path AND (NOT w.absent OR expires_at <= now);
            met := FOUND;
        ELSIF w.kind = 'delete' THEN
            DELETE FROM {schema}.store_items WHERE path = w.path
                AND (w.expected IS NULL OR version = w.expected AND (expires_at IS NULL OR expires_at > now));
            met := FOUND OR w.expected IS NULL;
        ELSIF w.kind = 'renew' THEN
            UPDATE {schema}.store_items SET expires_at = now + ttl
            WHERE path = w.path AND version = w.version AND (expires_at IS NULL OR expires_at > now);
            met := true;
        ELSE
            UPDATE {schema}.store_items SET embedding = components[w.first:w.last]
            WHERE path = w.path AND version = w.version;
            met := true;
        END IF;

        IF NOT met THEN
            conflicts := conflicts || w.place::integer;
            IF atomic THEN
                RAISE SQLSTATE 'SS001';
            END IF;
        END IF;
    END LOOP;
    RETURN conflicts;
EXCEPTION WHEN SQLSTATE 'SS001' THEN
    RETURN conflicts;
END $body$;

-- Deletes every item in the range, and returns the number of them that had not expired.
CREATE FUNCTION {schema}.store_clear(low text, high text) RETURNS bigint LANGUAGE sql AS $body$
    SELECT {schema}.store_durably();
    WITH removed AS (
        DELETE FROM {schema}.store_items WHERE path = ANY (ARRAY(
            SELECT path FROM {schema}.store_items WHERE path >= low AND path < high ORDER BY path FOR UPDATE
        )) RETURNING expires_at
    )
    SELECT count(*) FROM removed WHERE expires_at IS NULL OR expires_at > {schema}.store_now()
$body$;

CREATE FUNCTION {schema}.store_sweep(wanted integer) RETURNS bigint LANGUAGE sql AS $body$
    WITH removed AS (
        DELETE FROM {schema}.store_items WHERE path = ANY (ARRAY(
            SELECT path FROM {schema}.store_items WHERE expires_at <= (SELECT {schema}.store_now())
            ORDER BY expires_at LIMIT wanted FOR UPDATE SKIP LOCKED
        )) RETURNING 1
    )
    SELECT count(*) FROM removed
$body$;
