-- The journal of a replicated set. docs/internals/journal.md explains it.

-- One row. As `epoch` is a key, a takeover waits for the appends that hold it, and a beat does not.
CREATE TABLE laterq.lead (
    set_id bigint NOT NULL,
    charter text NOT NULL,
    epoch bigint NOT NULL UNIQUE,
    beat bigint NOT NULL DEFAULT 0,
    url text,
    loss text,
    loss_us bigint
);

CREATE TABLE laterq.nodes (
    url text PRIMARY KEY,
    saved bigint,
    lag_ms bigint NOT NULL,
    is_stopping boolean NOT NULL,
    reported_us bigint NOT NULL
);

-- The segments are used in a ring and emptied whole, so no frame is ever left for a vacuum.
CREATE TABLE laterq.frames (
    number bigint,
    segment bigint,
    checksum bigint NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (number, segment)
) PARTITION BY LIST (segment);

-- Payloads are compressed already.
ALTER TABLE laterq.frames ALTER payload SET STORAGE EXTERNAL;

DO $$ BEGIN
    FOR segment IN 0 .. rust.SEGMENTS - 1 LOOP
        -- A vacuum would only keep a segment from being emptied.
        EXECUTE format(
            'CREATE TABLE laterq.frames_%1$s PARTITION OF laterq.frames FOR VALUES IN (%1$s)
            WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off)', segment);
    END LOOP;
END $$;

CREATE FUNCTION laterq.now_us() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;

-- The functions below are asked several times a second, so their plans are kept. These must suit
-- full segments, also if they were made for empty ones.
CREATE FUNCTION laterq.survey(
    p_set bigint, p_url text, p_saved bigint, p_lag_ms bigint, p_is_stopping boolean, p_frame bigint
) RETURNS TABLE (
    epoch bigint, beat bigint, leader text, loss text, loss_us bigint, first bigint, last bigint,
    checksum bigint, bytes bigint, unlogged text, nodes text, defaults text, fsync boolean,
    commit text, standbys text, server_us bigint
) LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off SET jit = off
SET lock_timeout = '1s' AS $$
BEGIN
    SELECT l.epoch, l.beat, l.url, l.loss, l.loss_us INTO epoch, beat, leader, loss, loss_us
    FROM laterq.lead l WHERE l.set_id = p_set;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    fsync := current_setting('fsync')::boolean;
    commit := current_setting('synchronous_commit');
    standbys := current_setting('synchronous_standby_names');
    defaults := (SELECT coalesce(md5(string_agg(s::text, '')), '') FROM pg_db_role_setting s);

    -- A report that is lost is made again.
    PERFORM set_config('synchronous_commit', 'off', true);
    server_us := laterq.now_us();
    INSERT INTO laterq.nodes VALUES (p_url, p_saved, p_lag_ms, p_is_stopping, server_us)
    ON CONFLICT (url) DO UPDATE
    SET saved = p_saved, lag_ms = p_lag_ms, is_stopping = p_is_stopping, reported_us = server_us;
    DELETE FROM laterq.nodes n WHERE n.reported_us < server_us - rust.ABSENCE_MS * 1000::bigint;
    nodes := (
        SELECT json_agg(
            json_build_array(
                n.url, n.saved, n.lag_ms, n.is_stopping, (server_us - n.reported_us) / 1000)
            ORDER BY n.url)
        FROM laterq.nodes n);

    SELECT min(f.number), max(f.number) INTO first, last FROM laterq.frames f;
    checksum := (SELECT f.checksum FROM laterq.frames f WHERE f.number = p_frame);
    SELECT sum(pg_total_relation_size(c.oid)), min(c.relname) FILTER (WHERE c.relpersistence = 'u')
    INTO bytes, unlogged
    FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid
    WHERE i.inhparent = 'laterq.frames'::regclass;
    server_us := laterq.now_us();
    RETURN NEXT;
END $$;

CREATE FUNCTION laterq.read(p_after bigint, p_bytes bigint)
RETURNS TABLE (number bigint, checksum bigint, payload bytea)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off SET jit = off
SET lock_timeout = '1s' AS $$
BEGIN
    RETURN QUERY
    SELECT next.number, next.checksum, next.payload
    FROM (
        SELECT f.*, sum(length(f.payload)) OVER earlier - length(f.payload) AS bytes_before
        FROM laterq.frames f WHERE f.number > p_after
        WINDOW earlier AS (ORDER BY f.number ROWS UNBOUNDED PRECEDING)
        ORDER BY f.number LIMIT 4000
    ) next
    WHERE next.bytes_before < p_bytes;
END $$;

-- Empties the oldest segment if all its frames come before p_until. The newest frame always stays.
-- The first look locks every segment against another trim, so what it has seen still holds.
CREATE FUNCTION laterq.trim(p_until bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    oldest bigint := (SELECT f.segment FROM laterq.frames f ORDER BY f.number LIMIT 1);
    until bigint := least(p_until, (SELECT max(f.number) FROM laterq.frames f));
BEGIN
    IF NOT EXISTS (SELECT FROM laterq.frames f WHERE f.segment = oldest AND f.number >= until) THEN
        -- A lock that waited, as for a backup, would hold up everyone behind it.
        EXECUTE format('LOCK laterq.frames_%s NOWAIT', oldest);
        PERFORM set_config('synchronous_commit', 'off', true);
        EXECUTE format('TRUNCATE laterq.frames_%s', oldest);
    END IF;
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;
