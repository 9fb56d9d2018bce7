-- The names in this file are part of the stored format.
--
-- Frequent operations are functions because a session caches their query plans, and a transaction pooler does not
-- support named prepared statements. Every function that waits for the locks of several threads takes them in id
-- order, so that processes cannot deadlock.

CREATE TABLE {schema}.checkpoint_threads (
    key         bigint GENERATED ALWAYS AS IDENTITY,
    head        bigint NOT NULL,   -- the sequence number of the newest record
    lease_until timestamptz NOT NULL,
    updated_at  timestamptz NOT NULL,
    expires_at  timestamptz,
    id          bytea PRIMARY KEY, -- UTF-8; `text` would reject NUL
    life        bytea NOT NULL,    -- a random id that changes if the thread is deleted and created again
    status      text NOT NULL,     -- an abandoned thread is 'running' with no live claim
    claim       bytea,
    metadata    bytea NOT NULL
) WITH (fillfactor = 50);          -- a row's next version fits on its page, so an update need not touch the indexes
CREATE INDEX checkpoint_threads_by_status ON {schema}.checkpoint_threads (status, id) WHERE status <> 'idle';
CREATE INDEX checkpoint_threads_by_expiry ON {schema}.checkpoint_threads (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE {schema}.checkpoint_records (
    thread   bigint NOT NULL, -- the thread's key
    seq      bigint NOT NULL,
    snapshot boolean NOT NULL,
    bytes    bytea NOT NULL,
    PRIMARY KEY (thread, seq)
);

-- The threads that have not expired. `status` is 'abandoned' for a running thread whose lease has expired.
CREATE VIEW {schema}.checkpoint_current AS
SELECT key, id, life, head, metadata, updated_at, status AS stored_status,
       CASE WHEN status = 'running' AND lease_until <= statement_timestamp() THEN 'abandoned' ELSE status END AS status
FROM {schema}.checkpoint_threads
WHERE expires_at IS NULL OR greatest(expires_at, lease_until) > statement_timestamp();

-- Makes the current transaction's commit wait for a disk sync, even if `synchronous_commit` is off. Returns true.
CREATE FUNCTION {schema}.checkpoint_durably() RETURNS boolean LANGUAGE sql AS $body$
    SELECT current_setting('synchronous_commit') <> 'off' OR set_config('synchronous_commit', 'on', true) = 'on'
$body$;

-- Returns the thread's row, with its head as `seq` and its metadata as `bytes`, and then its records up to sequence
-- number `through`. If the thread's life is `known_life`, the caller already has the records up to number `known`.
CREATE FUNCTION {schema}.checkpoint_read(thread_id bytea, known_life bytea, known bigint, through bigint)
RETURNS TABLE (seq bigint, bytes bytea, life bytea, status text, updated_at timestamptz, snapshot boolean)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET work_mem = '32MB' -- the result is buffered before it is sent, and spills to a file above this size
AS $body$
DECLARE
    thread_key bigint;
    first bigint;
BEGIN
    SELECT t.key, t.head, t.metadata, t.life, t.status, t.updated_at INTO thread_key, seq, bytes, life, status, updated_at
    FROM {schema}.checkpoint_current t WHERE t.id = thread_id;
    IF NOT FOUND THEN RETURN; END IF;
    RETURN NEXT;

    IF known_life IS DISTINCT FROM life THEN known := -1; END IF;
    IF known >= least(through, seq) THEN RETURN; END IF;
    SELECT r.seq INTO first FROM {schema}.checkpoint_records r
    WHERE r.thread = thread_key AND r.seq > known AND r.seq <= through AND r.snapshot ORDER BY r.seq DESC LIMIT 1;
    RETURN QUERY SELECT r.seq, r.bytes, NULL::bytea, NULL::text, NULL::timestamptz, r.snapshot
    FROM {schema}.checkpoint_records r
    WHERE r.thread = thread_key AND r.seq BETWEEN coalesce(first, known + 1) AND through ORDER BY r.seq;
END
$body$;

-- Whether the claim id `writer` may commit to a thread at time `moment`: the thread has not expired, and no other
-- writer has a live claim on it.
CREATE FUNCTION {schema}.checkpoint_open_to(
    writer bytea, moment timestamptz, claim bytea, lease_until timestamptz, expires_at timestamptz
) RETURNS boolean LANGUAGE sql AS $body$
    SELECT CASE WHEN lease_until > moment THEN claim = writer ELSE coalesce(expires_at > moment, true) END
$body$;

-- Applies several commits, and returns for each whether it passed the fencing check.
--
-- The first nine arrays have one element for each commit, in id order: `lives` and `afters` are the life and the head
-- that the commit expects, and `heads` is the new head. The other four have one element for each record: `owners` is
-- the index of the record's commit. Durations are in seconds, and a null lease releases the claim.
CREATE FUNCTION {schema}.checkpoint_commit(
    ids bytea[], lives bytea[], afters bigint[], heads bigint[], claims bytea[], statuses text[], leases float8[],
    metadatas bytea[], ttls float8[], owners integer[], seqs bigint[], snapshots boolean[], contents bytea[]
) RETURNS boolean[] LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $body$
DECLARE
    durable boolean := {schema}.checkpoint_durably();
    admitted boolean[];
    keys bigint[];
    thread_key bigint;
    moment timestamptz;
    new_claim bytea;
    new_lease timestamptz;
    new_expiry timestamptz;
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        moment := clock_timestamp();
        new_claim := CASE WHEN leases[i] IS NOT NULL THEN claims[i] END;
        new_lease := coalesce(moment + make_interval(secs => leases[i]), '-infinity');
        new_expiry := moment + make_interval(secs => ttls[i]);

        IF afters[i] > 0 THEN
            UPDATE {schema}.checkpoint_threads
            SET head = heads[i], status = statuses[i], claim = new_claim, lease_until = new_lease, updated_at = moment,
                expires_at = new_expiry, metadata = coalesce(metadatas[i], metadata)
            WHERE id = ids[i] AND life = lives[i] AND head = afters[i]
                AND {schema}.checkpoint_open_to(claims[i], moment, claim, lease_until, expires_at)
            RETURNING key INTO thread_key;
        ELSE
            DELETE FROM {schema}.checkpoint_threads
            WHERE id = ids[i] AND greatest(coalesce(expires_at, 'infinity'), lease_until) <= moment
            RETURNING key INTO thread_key;
            IF FOUND THEN
                DELETE FROM {schema}.checkpoint_records WHERE thread = thread_key;
                keys := array_replace(keys, thread_key, NULL);
            END IF;
            INSERT INTO {schema}.checkpoint_threads
                (id, life, head, status, claim, lease_until, updated_at, expires_at, metadata)
            VALUES
                (ids[i], lives[i], heads[i], statuses[i], new_claim, new_lease, moment, new_expiry, coalesce(metadatas[i], ''))
            ON CONFLICT (id) DO NOTHING RETURNING key INTO thread_key;
        END IF;
        admitted[i] := FOUND;
        keys[i] := thread_key;
    END LOOP;

    INSERT INTO {schema}.checkpoint_records
    SELECT keys[owners[n]], seqs[n], snapshots[n], contents[n]
    FROM generate_series(1, cardinality(seqs)) n WHERE keys[owners[n]] IS NOT NULL;
    RETURN admitted;
END
$body$;

-- The fast path for a single commit that appends one record to an existing thread, whose head must be `after`. It has
-- no array parameters, which halves its cost.
CREATE FUNCTION {schema}.checkpoint_append(
    thread_id bytea, thread_life bytea, after bigint, writer bytea, new_status text, lease float8, new_metadata bytea,
    ttl float8, is_snapshot boolean, content bytea
) RETURNS boolean LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $body$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    WITH moved AS (
        UPDATE {schema}.checkpoint_threads
        SET head = after + 1, status = new_status, claim = CASE WHEN lease IS NOT NULL THEN writer END,
            lease_until = coalesce(moment + make_interval(secs => lease), '-infinity'), updated_at = moment,
            expires_at = moment + make_interval(secs => ttl), metadata = coalesce(new_metadata, metadata)
        WHERE id = thread_id AND life = thread_life AND head = after
            AND {schema}.checkpoint_open_to(writer, moment, claim, lease_until, expires_at)
        RETURNING key
    )
    INSERT INTO {schema}.checkpoint_records SELECT key, after + 1, is_snapshot, content FROM moved;
    RETURN FOUND AND {schema}.checkpoint_durably();
END
$body$;

-- Extends each lease, and returns for each whether its claim still holds the thread.
CREATE FUNCTION {schema}.checkpoint_renew(ids bytea[], claims bytea[], leases float8[])
RETURNS boolean[] LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $body$
DECLARE
    held boolean[] := array_fill(false, ARRAY[cardinality(ids)]);
    i integer;
BEGIN
    FOR i IN SELECT n FROM generate_series(1, cardinality(ids)) n ORDER BY ids[n] LOOP
        UPDATE {schema}.checkpoint_threads SET lease_until = clock_timestamp() + make_interval(secs => leases[i])
        WHERE id = ids[i] AND claim = claims[i]
            AND greatest(coalesce(expires_at, 'infinity'), lease_until) > clock_timestamp();
        held[i] := FOUND;
    END LOOP;
    RETURN held;
END
$body$;

-- Replaces the records up to and including sequence number `last` with the snapshot `content`.
CREATE FUNCTION {schema}.checkpoint_compact(thread_id bytea, thread_life bytea, last bigint, content bytea)
RETURNS void LANGUAGE plpgsql AS $body$
DECLARE
    durable boolean := {schema}.checkpoint_durably();
    thread_key bigint;
BEGIN
    SELECT key INTO thread_key FROM {schema}.checkpoint_threads WHERE id = thread_id AND life = thread_life FOR UPDATE;
    UPDATE {schema}.checkpoint_records SET snapshot = true, bytes = content WHERE thread = thread_key AND seq = last;
    IF FOUND THEN
        DELETE FROM {schema}.checkpoint_records WHERE thread = thread_key AND seq < last;
    END IF;
END
$body$;

-- Returns whether the thread existed, or null, having deleted nothing, if it has a live claim.
CREATE FUNCTION {schema}.checkpoint_delete(thread_id bytea) RETURNS boolean LANGUAGE plpgsql AS $body$
DECLARE
    durable boolean := {schema}.checkpoint_durably();
    doomed record;
BEGIN
    SELECT key, lease_until, expires_at INTO doomed FROM {schema}.checkpoint_threads WHERE id = thread_id FOR UPDATE;
    IF NOT FOUND THEN RETURN false; END IF;
    IF doomed.lease_until > clock_timestamp() THEN RETURN NULL; END IF;
    DELETE FROM {schema}.checkpoint_records WHERE thread = doomed.key;
    DELETE FROM {schema}.checkpoint_threads WHERE id = thread_id;
    RETURN coalesce(doomed.expires_at > clock_timestamp(), true);
END
$body$;

-- Deletes at most 256 expired threads, which keeps the transaction short, and returns their count.
CREATE FUNCTION {schema}.checkpoint_sweep() RETURNS integer LANGUAGE plpgsql AS $body$
DECLARE
    expired bytea[] := ARRAY(
        SELECT id FROM {schema}.checkpoint_threads
        WHERE expires_at <= statement_timestamp() AND lease_until <= statement_timestamp()
        ORDER BY expires_at LIMIT 256 FOR UPDATE SKIP LOCKED);
BEGIN
    PERFORM {schema}.checkpoint_delete(id) FROM unnest(expired) id;
    RETURN cardinality(expired);
END
$body$;
