-- A topic's timeline: its lock, moving and removing messages, and letting them fall due.

CREATE OR REPLACE FUNCTION laterq.read_timeline(p_topic_id bigint)
RETURNS laterq.lines LANGUAGE plpgsql AS $$
DECLARE
    timeline laterq.lines;
BEGIN
    SELECT * INTO timeline FROM laterq.lines l WHERE l.topic_id = p_topic_id
    ORDER BY l.version DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE 'no such topic' USING ERRCODE = rust.Refusal.NoTopic;
    END IF;
    RETURN timeline;
END $$;

-- Producers share the timeline and take turns at their keys. NULL, or more keys than the server's
-- lock table should hold, takes the whole timeline. The frontier moves only when no producer is
-- midway. Released nodes know the lock by this name.
CREATE OR REPLACE FUNCTION laterq.lock_timeline(p_topic_id bigint, p_keys bytea[])
RETURNS laterq.lines LANGUAGE plpgsql AS $$
BEGIN
    IF p_keys IS NULL OR cardinality(p_keys) > rust.SHARED_KEYS THEN
        PERFORM laterq.take_lock('line', p_topic_id);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(laterq.lock_id('line', p_topic_id));
    END IF;
    IF cardinality(p_keys) BETWEEN 1 AND rust.SHARED_KEYS THEN
        PERFORM laterq.take_lock('key ' || encode(k, 'hex'), p_topic_id)
        FROM unnest(p_keys) k ORDER BY k;
    END IF;
    RETURN laterq.read_timeline(p_topic_id);
END $$;

-- For a caller that holds the lock of the timeline, the ledger or a group. A move takes them all.
CREATE OR REPLACE FUNCTION laterq.refuse_if_moving(p_timeline laterq.lines) RETURNS laterq.lines
LANGUAGE plpgsql AS $$
BEGIN
    IF p_timeline.moving IS NOT NULL THEN
        RAISE 'the topic is moving' USING ERRCODE = rust.Refusal.Moving;
    END IF;
    RETURN p_timeline;
END $$;

CREATE OR REPLACE FUNCTION laterq.note_lanes(p_timeline laterq.lines) RETURNS void
LANGUAGE sql AS $$
    UPDATE laterq.lines l SET has_lanes = true
    WHERE l.topic_id = p_timeline.topic_id AND l.version = p_timeline.version AND NOT l.has_lanes
$$;

CREATE OR REPLACE FUNCTION laterq.tally(p_topic_id bigint, p_weight bigint, p_minutes bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(p_minutes) > 0 THEN
        INSERT INTO laterq.tallies (topic_id, weight, entries, minutes)
        VALUES (p_topic_id, p_weight, cardinality(p_minutes), p_minutes);
    END IF;
END $$;

-- Takes messages out of the count of scheduled ones.
CREATE OR REPLACE FUNCTION laterq.untally(p_topic_id bigint, p_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.tally(p_topic_id, -1, array_agg(laterq.minute(x.joined_at, x.seq)))
    FROM laterq.messages_by_id(p_ids) x;
END $$;

-- Gives scheduled messages the position for p_at, or for their own due time with a shift, in this
-- order. With an event it is a reschedule, which changes the due time too.
CREATE OR REPLACE FUNCTION laterq.relocate(
    p_timeline laterq.lines, p_ids bigint[], p_at bigint, p_now bigint,
    p_shift_ms bigint DEFAULT NULL, p_mark bigint DEFAULT NULL, p_event text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    minutes bigint[];
BEGIN
    PERFORM laterq.untally(p_timeline.topic_id, p_ids);
    WITH placed AS MATERIALIZED (
        SELECT x.row_id, at, laterq.new_seq(x.id, at, p_now, p_timeline.watermark) AS seq
        FROM laterq.messages_by_id(p_ids) x, LATERAL (SELECT coalesce(
            p_at, greatest(x.due_at + p_shift_ms, least(x.due_at, rust.EARLIEST_DUE_AT))) AS at) due
        ORDER BY x.n
    ), moved AS (
        UPDATE laterq.messages m
        SET joined_at = greatest(placed.at, p_now, p_timeline.watermark), seq = placed.seq,
            due_at = CASE WHEN p_event IS NULL THEN m.due_at ELSE placed.at END,
            mark = coalesce(p_mark, m.mark),
            events = coalesce(laterq.with_event(m.events, p_event), m.events)
        FROM placed WHERE m.ctid = placed.row_id RETURNING m.joined_at, m.seq
    )
    SELECT array_agg(laterq.minute(moved.joined_at, moved.seq)) INTO minutes FROM moved;
    PERFORM laterq.tally(p_timeline.topic_id, 1, minutes);
END $$;

CREATE OR REPLACE FUNCTION laterq.cancel_messages(
    p_topic_id bigint, p_ids bigint[], p_now bigint, p_by text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.cancel_rows(p_topic_id, array_agg(x.row_id),
        array_agg(laterq.minute(x.joined_at, x.seq)), p_now, p_by)
    FROM laterq.messages_by_id(p_ids) x;
END $$;

-- Leaves a record of each scheduled message: its content without the body. The rows stay where
-- they were found, as the caller has locked their keys or the timeline.
CREATE OR REPLACE FUNCTION laterq.cancel_rows(
    p_topic_id bigint, p_row_ids tid[], p_minutes bigint[], p_now bigint, p_by text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    event text := laterq.event(p_now, rust.EventKind.Cancelled, NULL, p_by);
BEGIN
    PERFORM laterq.tally(p_topic_id, -1, p_minutes);
    UPDATE laterq.messages m
    SET cancelled_at = p_now, joined_at = m.due_at, seq = m.id,
        events = laterq.with_event(m.events, event),
        content = CASE WHEN get_byte(m.content, 0) = rust.EXTRAS_LONG
            THEN laterq.long_extras(rust.BodyKind.Text, substr(
                m.content, 7, ('x' || encode(substr(m.content, 3, 4), 'hex'))::bit(32)::integer))
            ELSE set_byte('0', 0, rust.EXTRAS_SHORT) END
    WHERE m.ctid = any(p_row_ids);
END $$;

-- Removes messages of one topic. To delete one that an application has claimed would wait for
-- its transaction, so it is emptied, and deleted by upkeep.
CREATE OR REPLACE FUNCTION laterq.purge(p_ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    deleted bigint;
    owner_id bigint;
    foreign_ids text[];
BEGIN
    WITH gone AS (
        DELETE FROM laterq.messages m WHERE m.ctid = any(ARRAY(
            SELECT free.ctid FROM laterq.messages free WHERE free.id = any(p_ids)
            FOR UPDATE SKIP LOCKED))
        RETURNING m.topic_id, m.foreign_id
    )
    SELECT count(*), min(gone.topic_id),
        array_agg(gone.foreign_id) FILTER (WHERE gone.foreign_id IS NOT NULL)
    INTO deleted, owner_id, foreign_ids FROM gone;
    IF foreign_ids IS NOT NULL THEN
        PERFORM laterq.forget_foreign_ids(owner_id, foreign_ids);
    END IF;
    IF deleted < cardinality(p_ids) THEN
        UPDATE laterq.messages m SET cancelled_at = 0, key = NULL, content = NULL
        WHERE m.id = any(p_ids);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION laterq.forget_foreign_ids(p_topic_id bigint, p_ids text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM laterq.foreign_ids f WHERE f.ctid = any(ARRAY(
        SELECT (SELECT r.ctid FROM laterq.foreign_ids r WHERE r.topic_id = p_topic_id AND r.id = i)
        FROM unnest(p_ids) i));
END $$;

-- As `purge`, for due messages, of which groups may have events.
CREATE OR REPLACE FUNCTION laterq.purge_due(p_topic_id bigint, p_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- A look-up for each, as with `= any` the planner may read all the topic's rows instead.
    DELETE FROM laterq.events e WHERE e.ctid = any(ARRAY(
        SELECT found.ctid FROM unnest(p_ids) i, LATERAL (
            SELECT r.ctid FROM laterq.events r WHERE r.topic_id = p_topic_id AND r.message_id = i
            OFFSET 0) found));
    PERFORM laterq.purge(p_ids);
END $$;

-- Moves the frontier up to now. Unless forced, it writes only if that makes a message due.
CREATE OR REPLACE PROCEDURE laterq.advance_timeline(
    p_topic_id bigint, p_now bigint, p_is_forced boolean
) LANGUAGE plpgsql AS $$
DECLARE
    timeline laterq.lines := laterq.read_timeline(p_topic_id);
BEGIN
    IF NOT p_is_forced THEN
        PERFORM FROM laterq.timeline_between(p_topic_id, timeline.watermark, timeline.frontier,
            greatest(timeline.watermark, p_now), laterq.overtaken() + p_now) LIMIT 1;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;
    CALL laterq.begin_step('off');
    PERFORM laterq.move_frontier(p_topic_id, p_now);
    CALL laterq.begin_step('off');
END $$;

CREATE OR REPLACE FUNCTION laterq.move_frontier(p_topic_id bigint, p_now bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    timeline laterq.lines := laterq.lock_timeline(p_topic_id, NULL);
    ids bigint[];
BEGIN
    IF timeline.moving = 'leaving' THEN
        -- A dump goes by position, and would miss an overtaken message that changed its own.
        PERFORM FROM laterq.timeline_between(p_topic_id, timeline.watermark, laterq.overtaken(),
            timeline.watermark, laterq.never()) LIMIT 1;
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    -- The overtaken ones whose time has come join the end of the due ones.
    ids := ARRAY(
        SELECT m.id FROM laterq.timeline_between(p_topic_id, timeline.watermark, laterq.overtaken(),
            timeline.watermark, laterq.overtaken() + p_now) m ORDER BY m.seq, m.id);
    IF ids <> '{}' THEN
        PERFORM laterq.relocate(timeline, ids, timeline.watermark, timeline.watermark);
    END IF;
    ids := laterq.claimed_messages(timeline, greatest(timeline.watermark, p_now));
    timeline.watermark := greatest(timeline.watermark, p_now);
    IF ids <> '{}' THEN
        PERFORM laterq.relocate(timeline, ids, p_now + 100, p_now);
    END IF;
    UPDATE laterq.lines l
    SET version = timeline.version + 1, watermark = timeline.watermark,
        frontier = nextval('laterq.serials')
    WHERE l.topic_id = p_topic_id AND l.version = timeline.version;
END $$;

-- The messages about to fall due that an application has been told are cancelled. They are put off
-- until its transaction has ended and the cancel is applied.
CREATE OR REPLACE FUNCTION laterq.claimed_messages(p_timeline laterq.lines, p_to bigint)
RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := '{}'::bigint[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(laterq.lock_id('claims', p_timeline.topic_id)) THEN
        ids := ARRAY(
            SELECT m.id FROM laterq.timeline_between(
                p_timeline.topic_id, p_timeline.watermark, p_timeline.frontier,
                p_to, laterq.overtaken()) m
            WHERE (
                SELECT true FROM laterq.messages free WHERE free.id = m.id FOR UPDATE SKIP LOCKED
            ) IS NULL);
    END IF;
    -- Read after the locks, as an application lets go of them only once its inbox row can be seen.
    ids := ids || ARRAY(
        SELECT unnest(i.cancels) FROM laterq.topics t, laterq.inbox_rows_of(t.name) i
        WHERE t.id = p_timeline.topic_id);
    IF ids = '{}' THEN
        RETURN ids;
    END IF;
    RETURN ARRAY(
        SELECT x.id FROM laterq.beyond_frontier(p_timeline, ARRAY(SELECT DISTINCT unnest(ids))) x
        WHERE x.joined_at <= p_to AND x.seq < laterq.overtaken());
END $$;

-- Those of the messages that are in this timeline, and that no group can have had.
CREATE OR REPLACE FUNCTION laterq.beyond_frontier(p_timeline laterq.lines, p_ids bigint[])
RETURNS TABLE (id bigint, joined_at bigint, seq bigint) LANGUAGE sql STABLE AS $$
    SELECT x.id, x.joined_at, x.seq FROM laterq.messages_by_id(p_ids) x
    WHERE x.topic_id = p_timeline.topic_id AND x.cancelled_at IS NULL
        AND (x.joined_at, x.seq) > (p_timeline.watermark, p_timeline.frontier)
$$;
