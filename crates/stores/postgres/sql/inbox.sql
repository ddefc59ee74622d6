-- Applying what callers have published and cancelled in their own transactions.

-- The committed rows, oldest transaction first. Those that were applied are not stepped over: only
-- transactions that the last mark did not see are looked up.
CREATE FUNCTION laterq.inbox_rows() RETURNS SETOF laterq.inbox LANGUAGE sql STABLE AS $$
    SELECT arrived.*
    FROM (SELECT k.seen FROM laterq.inbox_marks k ORDER BY k.version DESC LIMIT 1) mark,
        LATERAL (
            SELECT i.* FROM pg_snapshot_xip(mark.seen) open_xid, LATERAL (
                SELECT * FROM laterq.inbox r
                WHERE r.xid = open_xid AND pg_visible_in_snapshot(open_xid, pg_current_snapshot())
                ORDER BY r.id OFFSET 0) i
            UNION ALL
            (SELECT * FROM laterq.inbox r
            WHERE r.xid >= pg_snapshot_xmax(mark.seen)
                AND r.xid < pg_snapshot_xmax(pg_current_snapshot())
            ORDER BY r.xid, r.id OFFSET 0)
        ) arrived
$$;

-- Applies a bounded number of rows, and leaves a new transaction open. If none is left it moves the
-- mark, so that later calls also skip the rows of transactions that are still open.
CREATE PROCEDURE laterq.apply_inbox(p_now_us bigint) LANGUAGE plpgsql AS $$
DECLARE
    seen_now pg_snapshot;
BEGIN
    CALL laterq.begin_step(false);
    PERFORM laterq.take_lock('inbox', 0);
    PERFORM laterq.apply_rows(laterq.take_rows(), p_now_us / 1000);
    SELECT pg_current_snapshot() INTO seen_now WHERE NOT EXISTS (SELECT FROM laterq.inbox_rows());
    UPDATE laterq.inbox_marks k SET version = k.version + 1, seen = seen_now
    WHERE seen_now IS NOT NULL AND k.version = (SELECT max(v.version) FROM laterq.inbox_marks v);
    CALL laterq.begin_step(false);
END $$;

-- One step of the background work. Rows that a caller has claimed do not count as more.
CREATE PROCEDURE laterq.drain_inbox(p_now_us bigint, OUT has_more boolean) LANGUAGE plpgsql AS $$
DECLARE
    first_id bigint;
BEGIN
    CALL laterq.begin_step(false);
    first_id := (SELECT i.id FROM laterq.inbox_rows() i LIMIT 1);
    CALL laterq.apply_inbox(p_now_us);
    has_more := coalesce(
        (SELECT i.id <> first_id AND i.cancels IS NULL FROM laterq.inbox_rows() i LIMIT 1), false);
    COMMIT;
END $$;

-- Deletes the next rows, and those that their cancels name, unless a caller has claimed them.
CREATE FUNCTION laterq.take_rows() RETURNS laterq.inbox[] LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := '{}'::bigint[];
    bytes_left bigint := 16 << 20;
    taken laterq.inbox[];
    next_row record;
BEGIN
    FOR next_row IN
        SELECT i.id, i.cancels, free.bytes FROM laterq.inbox_rows() i, LATERAL (
            SELECT pg_column_size(r.*) AS bytes FROM laterq.inbox r WHERE r.id = i.id
            FOR UPDATE SKIP LOCKED) free
        LIMIT 1000
    LOOP
        ids := array_append(ids, next_row.id) || next_row.cancels;
        bytes_left := bytes_left - next_row.bytes;
        EXIT WHEN bytes_left <= 0;
    END LOOP;
    WITH gone AS (
        DELETE FROM laterq.inbox i WHERE i.ctid = any(ARRAY(
            SELECT r.ctid FROM laterq.inbox r WHERE r.id = any(ids) FOR UPDATE SKIP LOCKED))
        RETURNING i
    )
    SELECT array_agg(gone.i) INTO taken FROM gone;
    RETURN taken;
END $$;

CREATE FUNCTION laterq.apply_rows(p_rows laterq.inbox[], p_now bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    run record;
    line laterq.lines;
BEGIN
    -- A caller reads the server's clock, which this node's reading may be just behind.
    p_now := greatest(p_now, (
        SELECT max((r.draft).created_at) FROM unnest(p_rows) r
        WHERE (r.draft).created_at < p_now + 1000));
    -- A run is a topic's publishes up to a cancel.
    FOR run IN
        SELECT r.topic, min((r.draft).due_at) AS first_due_at, max(r.cancels) AS cancels,
            array_agg(r.draft ORDER BY r.id) FILTER (WHERE r.cancels IS NULL) AS drafts
        FROM (
            SELECT u.*, count(u.cancels) OVER (PARTITION BY u.topic ORDER BY u.id DESC)
                AS cancels_left
            FROM unnest(p_rows) u
        ) r GROUP BY r.topic, r.cancels_left ORDER BY r.topic, r.cancels_left DESC
    LOOP
        -- A message that a second caller has claimed is still here, so its cancel stays too.
        INSERT INTO laterq.inbox (id, topic, cancels)
        SELECT nextval('laterq.serials'), run.topic, array_agg(i.id) FROM laterq.inbox i
        WHERE i.id = any(run.cancels) HAVING count(*) > 0;
        PERFORM laterq.take_lock('catalog', 0);
        CONTINUE WHEN run.drafts IS NULL
            AND NOT EXISTS (SELECT FROM laterq.topics t WHERE t.name = run.topic);
        line := laterq.lock_line(laterq.ensure_topic(run.topic, NULL), NULL);
        IF run.drafts IS NOT NULL THEN
            PERFORM laterq.store_drafts(line, run.drafts, p_now);
            PERFORM pg_notify('laterq', format(E'\nr %s %s', run.first_due_at, run.topic))
            WHERE run.first_due_at <= p_now + 6000;
        END IF;
        PERFORM laterq.cancel_messages(line.topic_id, ARRAY(
            SELECT (x.m).id FROM laterq.messages_by_id(run.cancels) x
            WHERE laterq.is_beyond_frontier(x.m, line)), p_now);
    END LOOP;
    -- What is due must be so for a call that has waited for this, and whose time is earlier.
    PERFORM laterq.move_frontier(laterq.find_topic(due.topic), p_now)
    FROM (SELECT DISTINCT r.topic FROM unnest(p_rows) r WHERE (r.draft).due_at <= p_now) due;
END $$;

-- Transaction ids mean nothing after a dump and restore, so a node that starts looks at every row.
CREATE PROCEDURE laterq.rewind_inbox() LANGUAGE plpgsql AS $$
BEGIN
    CALL laterq.begin_step(false);
    PERFORM laterq.take_lock('inbox', 0);
    UPDATE laterq.inbox i SET xid = pg_current_xact_id()
    WHERE i.xid >= pg_snapshot_xmax(pg_current_snapshot());
    UPDATE laterq.inbox_marks k SET version = k.version + 1, seen = '1:1:';
    COMMIT;
END $$;

-- What a node asks several times a second. It takes no lock.
CREATE FUNCTION laterq.pulse(
    OUT offset_us bigint, OUT signals bigint, OUT has_inbox boolean, OUT is_standby boolean,
    OUT server_us bigint
) LANGUAGE plpgsql AS $$
BEGIN
    offset_us := (SELECT c.offset_us FROM laterq.clock c);
    signals := (SELECT s.last_value FROM laterq.signals s);
    PERFORM laterq.pin_plans();
    has_inbox := EXISTS (SELECT FROM laterq.inbox_rows());
    is_standby := pg_is_in_recovery();
    server_us := laterq.server_us();
END $$;
