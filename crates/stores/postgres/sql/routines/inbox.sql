-- Applying what applications have published and cancelled in their own transactions.

-- The committed rows, oldest transaction first. Those that were applied are not stepped over: only
-- transactions that the last mark did not see are looked up.
CREATE OR REPLACE FUNCTION laterq.inbox_rows() RETURNS SETOF laterq.inbox LANGUAGE sql STABLE AS $$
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

-- The same for one topic, by an index of its own.
CREATE OR REPLACE FUNCTION laterq.inbox_rows_of(p_topic text) RETURNS SETOF laterq.inbox
LANGUAGE sql STABLE AS $$
    SELECT arrived.*
    FROM (SELECT k.seen FROM laterq.inbox_marks k ORDER BY k.version DESC LIMIT 1) mark,
        LATERAL (
            SELECT i.* FROM pg_snapshot_xip(mark.seen) open_xid, LATERAL (
                SELECT * FROM laterq.inbox r
                WHERE r.topic = p_topic AND r.xid = open_xid
                    AND pg_visible_in_snapshot(open_xid, pg_current_snapshot())
                ORDER BY r.id OFFSET 0) i
            UNION ALL
            (SELECT * FROM laterq.inbox r
            WHERE r.topic = p_topic AND r.xid >= pg_snapshot_xmax(mark.seen)
                AND r.xid < pg_snapshot_xmax(pg_current_snapshot())
            ORDER BY r.xid, r.id OFFSET 0)
        ) arrived
$$;

-- The topics that have rows, each with the calls of `apply_inbox` that take that many.
CREATE OR REPLACE FUNCTION laterq.inbox_topics() RETURNS TABLE (topic text, steps bigint)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.pin_plans();
    RETURN QUERY SELECT i.topic COLLATE "default", (count(*) + 999) / 1000
    FROM laterq.inbox_rows() i GROUP BY i.topic;
END $$;

-- Applies a bounded number of a topic's rows. A p_lock_timeout of NULL is the session's.
CREATE OR REPLACE PROCEDURE laterq.apply_inbox(p_now_us bigint, p_topic text, p_lock_timeout text)
LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    first_due_at bigint;
    is_soon boolean;
BEGIN
    CALL laterq.begin_step('off');
    PERFORM set_config('lock_timeout', p_lock_timeout, true) WHERE p_lock_timeout IS NOT NULL;
    PERFORM laterq.take_lock('topic ' || p_topic, 0);
    first_due_at := laterq.apply_rows(p_topic, laterq.take_rows(p_topic), now_ms);
    is_soon := first_due_at <= now_ms + rust.WAKE_WITHIN_MS;
    -- A crash must not put a message that has been handed out back into the inbox.
    PERFORM set_config('synchronous_commit', 'local', true) WHERE is_soon;
    CALL laterq.begin_step('off');
    PERFORM pg_notify('laterq', format(E'\nr %s %s', first_due_at, p_topic)) WHERE is_soon;
    PERFORM laterq.move_inbox_mark();
    COMMIT;
END $$;

-- If no row is left, later calls also skip the rows of transactions that are still open.
CREATE OR REPLACE FUNCTION laterq.move_inbox_mark() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    seen_now pg_snapshot;
BEGIN
    IF pg_try_advisory_xact_lock(laterq.lock_id('inbox', 0)) THEN
        SELECT pg_current_snapshot() INTO seen_now
        WHERE NOT EXISTS (SELECT FROM laterq.inbox_rows());
        UPDATE laterq.inbox_marks k SET version = k.version + 1, seen = seen_now
        WHERE seen_now IS NOT NULL
            AND k.version = (SELECT max(v.version) FROM laterq.inbox_marks v);
    END IF;
END $$;

-- Deletes the next rows, and those that their cancels name, unless an application has claimed them.
CREATE OR REPLACE FUNCTION laterq.take_rows(p_topic text) RETURNS laterq.inbox[]
LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := '{}'::bigint[];
    bytes_left bigint := 16 << 20;
    taken laterq.inbox[];
    next_row record;
BEGIN
    FOR next_row IN
        SELECT i.id, i.cancels, free.bytes FROM laterq.inbox_rows_of(p_topic) i, LATERAL (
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

-- Gives the earliest due time among them.
CREATE OR REPLACE FUNCTION laterq.apply_rows(p_topic text, p_rows laterq.inbox[], p_now bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    first_due_at bigint;
    run record;
    timeline laterq.lines;
BEGIN
    -- An application reads the server's clock, which this node's reading may be just behind.
    p_now := greatest(p_now, (
        SELECT max((r.draft).created_at) FROM unnest(p_rows) r
        WHERE (r.draft).created_at < p_now + 1000));
    -- A run is the publishes up to a cancel.
    FOR run IN
        SELECT max(r.cancels) AS cancels,
            array_agg(r.draft ORDER BY r.id) FILTER (WHERE r.cancels IS NULL) AS drafts
        FROM (
            SELECT u.*, count(u.cancels) OVER (ORDER BY u.id DESC) AS cancels_left
            FROM unnest(p_rows) u
        ) r GROUP BY r.cancels_left ORDER BY r.cancels_left DESC
    LOOP
        -- A message that a second application has claimed is still here, so its cancel stays too.
        INSERT INTO laterq.inbox (id, topic, cancels)
        SELECT nextval('laterq.serials'), p_topic, array_agg(i.id) FROM laterq.inbox i
        WHERE i.id = any(run.cancels) HAVING count(*) > 0;
        CONTINUE WHEN run.drafts IS NULL
            AND NOT EXISTS (SELECT FROM laterq.topics t WHERE t.name = p_topic);
        timeline := laterq.lock_timeline(laterq.ensure_topic(p_topic, NULL), NULL);
        IF run.drafts IS NOT NULL THEN
            SELECT least(first_due_at, min(a.due_at)) INTO first_due_at
            FROM unnest(laterq.store_drafts(timeline, run.drafts, p_now)) a;
        END IF;
        PERFORM laterq.cancel_messages(timeline.topic_id, ARRAY(
            SELECT x.id FROM laterq.beyond_frontier(timeline, run.cancels) x), p_now);
    END LOOP;
    -- What is due must be so for a call that has waited for this, and whose time is earlier.
    PERFORM laterq.move_frontier(timeline.topic_id, p_now) WHERE first_due_at <= p_now;
    RETURN first_due_at;
END $$;

-- Transaction ids mean nothing after a dump and restore, so every row is looked at again.
CREATE OR REPLACE FUNCTION laterq.rewind_inbox() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.take_lock('inbox', 0);
    UPDATE laterq.inbox i SET xid = pg_current_xact_id()
    WHERE i.xid >= pg_snapshot_xmax(pg_current_snapshot());
    UPDATE laterq.inbox_marks k SET version = k.version + 1, seen = '1:1:';
    PERFORM setval('laterq.last_move', 1);
END $$;
