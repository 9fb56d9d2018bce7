-- Semantic search. Every statement that refers to pgvector is dynamic SQL, so that these functions can be created
-- without the extension. The variable `home` is the schema that pgvector is installed in.

CREATE TABLE {schema}.store_vector_space (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    model      text NOT NULL,
    dimensions integer NOT NULL
);

-- An HNSW index supports up to 2,000 dimensions at full precision, and up to 4,000 at half precision.
CREATE FUNCTION {schema}.store_index_type(dimensions integer) RETURNS text LANGUAGE sql IMMUTABLE AS $body$
    SELECT CASE WHEN dimensions <= 2000 THEN 'vector' WHEN dimensions <= 4000 THEN 'halfvec' END
$body$;

CREATE FUNCTION {schema}.store_is_indexed() RETURNS boolean LANGUAGE sql STABLE AS $body$
    SELECT to_regclass($name${schema}.store_items_by_embedding$name$) IS NOT NULL
$body$;

-- If the store has vectors, enables pgvector and builds the index. Does nothing if the server does not have the
-- extension, and only warns if the role lacks a privilege or the server is read-only.
CREATE FUNCTION {schema}.store_index_vectors() RETURNS void LANGUAGE plpgsql AS $body$
DECLARE
    size integer := (SELECT dimensions FROM {schema}.store_vector_space);
    home text;
BEGIN
    IF size IS NULL OR {schema}.store_is_indexed()
        OR NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector')
    THEN
        RETURN;
    END IF;
    -- One lock for all schemas, since the extension belongs to the database.
    PERFORM pg_advisory_xact_lock(hashtextextended('superstep pgvector', 0));
    CREATE EXTENSION IF NOT EXISTS vector;
    home := (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector');
    IF {schema}.store_index_type(size) IS NOT NULL THEN
        EXECUTE format(
            'CREATE INDEX IF NOT EXISTS store_items_by_embedding ON %s
             USING hnsw ((embedding::%2$s.%3$s(%4$s)) %2$s.%3$s_ip_ops)',
            $name${schema}.store_items$name$, home, {schema}.store_index_type(size), size
        );
    END IF;
EXCEPTION WHEN insufficient_privilege OR undefined_object OR read_only_sql_transaction THEN
    RAISE WARNING 'the Superstep store has no vector index: %', SQLERRM;
END $body$;

CREATE FUNCTION {schema}.store_init_vector_space(new_model text, new_dimensions integer)
RETURNS SETOF {schema}.store_vector_space LANGUAGE plpgsql AS $body$
BEGIN
    INSERT INTO {schema}.store_vector_space VALUES (true, new_model, new_dimensions) ON CONFLICT DO NOTHING;
    PERFORM {schema}.store_index_vectors();
    RETURN QUERY TABLE {schema}.store_vector_space;
END $body$;

CREATE FUNCTION {schema}.store_drop_vectors() RETURNS void LANGUAGE plpgsql AS $body$
BEGIN
    DELETE FROM {schema}.store_vector_space;
    LOCK {schema}.store_items;
    DROP INDEX IF EXISTS {schema}.store_items_by_embedding;
    UPDATE {schema}.store_items SET embedding = NULL WHERE embedding IS NOT NULL;
END $body$;

-- Returns the `wanted` items that are most similar to the query vector `probe`, best first. `after_score` and
-- `after_path` identify the last hit of the previous page.
CREATE FUNCTION {schema}.store_nearest(
    low text, high text, patterns text[], wanted integer, probe real[], after_score real, after_path text
) RETURNS SETOF {schema}.store_record LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $body$
DECLARE
    -- Up to this many items, an exact search costs about as much as an index search.
    exact_up_to CONSTANT integer := 2000;
    -- The maximum of `hnsw.ef_search`.
    widest CONSTANT integer := 1000;
    -- The format arguments are: 1 the table, 2 pgvector's schema, 3 the path expression, 4 the indexed distance
    -- expression, 5 the ordering of the candidates, 6 the clause that selects the best of them, 7 the type of a hit.
    search CONSTANT text := $search$
        SELECT array_agg(
            (path, version, created_at, updated_at, expires_at, ttl, sliding, value, score)::%7$s ORDER BY score DESC, path
        ) FROM (
            SELECT * FROM (
                SELECT path, version, created_at, updated_at, expires_at, ttl, sliding, value, %4$s AS distance,
                    (0 - (embedding::%2$s.vector OPERATOR(%2$s.<#>) $5::%2$s.vector))::real AS score
                FROM %1$s
                WHERE %3$s >= $1 AND %3$s < $2 AND embedding IS NOT NULL AND (expires_at IS NULL OR expires_at > $8)
                    AND value LIKE ALL ($3)
                %5$s OFFSET 0
            ) AS candidate
            WHERE $6 IS NULL OR score < $6 OR score = $6 AND path > $7
            %6$s
        ) AS best $search$;
    items CONSTANT text := $name${schema}.store_items$name$;
    hit CONSTANT text := $name${schema}.store_record$name$;
    now bigint := {schema}.store_now();
    home text;
    release integer[];
    indexed text;
    hits {schema}.store_record[];
BEGIN
    SELECT extnamespace::regnamespace, string_to_array(extversion, '.') INTO home, release
    FROM pg_extension WHERE extname = 'vector';
    IF NOT FOUND THEN
        IF EXISTS (TABLE {schema}.store_vector_space) THEN
            RAISE SQLSTATE 'SS002' USING MESSAGE = 'pgvector is not enabled';
        END IF;
        RETURN;
    END IF;

    PERFORM FROM {schema}.store_items WHERE path >= low AND path < high ORDER BY path OFFSET exact_up_to LIMIT 1;
    IF FOUND AND wanted <= widest AND {schema}.store_is_indexed() THEN
        PERFORM set_config('hnsw.ef_search', least(greatest(100, 2 * wanted), widest)::text, true);
        IF release >= '{0,8}' THEN
            PERFORM set_config('hnsw.iterative_scan', 'strict_order', true);
        END IF;
        indexed := format('%s.%s(%s)', home, {schema}.store_index_type(cardinality(probe)), cardinality(probe));
        -- Comparing `path || ''` prevents the use of the primary key, which the planner prefers while statistics are
        -- stale. The index returns equal distances in arbitrary order, so all ties are fetched. Otherwise the next page
        -- would skip some of them.
        EXECUTE format(search, items, home, $$path || ''$$,
            format('embedding::%1$s OPERATOR(%2$s.<#>) $5::%1$s', indexed, home),
            'ORDER BY distance', 'ORDER BY distance FETCH FIRST ($4) ROWS WITH TIES', hit)
        INTO hits USING low, high, patterns, wanted, probe, after_score, after_path, now;
    END IF;

    -- With a selective filter the index scan can stop early, which is indistinguishable from there being no more
    -- matches. So a short result is replaced by an exact search.
    IF coalesce(cardinality(hits), 0) < wanted THEN
        EXECUTE format(search, items, home, 'path', 'NULL', '', 'ORDER BY score DESC, path LIMIT $4', hit)
        INTO hits USING low, high, patterns, wanted, probe, after_score, after_path, now;
    END IF;
    RETURN QUERY SELECT * FROM unnest(hits[:wanted]);
END $body$;
