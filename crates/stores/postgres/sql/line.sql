-- A topic's line: its lock, moving and removing messages, and letting them fall due.

CREATE FUNCTION laterq.read_line(p_topic_id bigint) RETURNS laterq.lines LANGUAGE plpgsql AS $$
DECLARE
    line laterq.lines;
BEGIN
    SELECT * INTO line FROM laterq.lines l WHERE l.topic_id = p_topic_id
    ORDER BY l.version DESC LIMIT 1;
    IF NOT FOUND THEN
        RAISE 'no such topic' USING ERRCODE = 'LQ001';
    END IF;
    RETURN line;
END $$;

-- Producers share the line and take turns at their keys. NULL, or more keys than the server's lock
-- table should hold, takes the whole line. The frontier moves only when no producer is midway.
CREATE FUNCTION laterq.lock_line(p_topic_id bigint, p_keys bytea[]) RETURNS laterq.lines
LANGUAGE plpgsql AS $$
BEGIN
    IF p_keys IS NULL OR cardinality(p_keys) > 100 THEN
        PERFORM laterq.take_lock('line', p_topic_id);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(laterq.lock_id('line', p_topic_id));
    END IF;
    IF cardinality(p_keys) BETWEEN 1 AND 100 THEN
        PERFORM laterq.take_lock('key ' || encode(k, 'hex'), p_topic_id)
        FROM unnest(p_keys) k ORDER BY k;
    END IF;
    RETURN laterq.read_line(p_topic_id);
END $$;

CREATE FUNCTION laterq.tally(p_topic_id bigint, p_weight bigint, p_minutes bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(p_minutes) > 0 THEN
        INSERT INTO laterq.tallies (topic_id, weight, entries, minutes)
        VALUES (p_topic_id, p_weight, cardinality(p_minutes), p_minutes);
    END IF;
END $$;

-- Takes messages out of the count of scheduled ones.
CREATE FUNCTION laterq.untally(p_topic_id bigint, p_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.tally(p_topic_id, -1, array_agg(laterq.minute((x.m).joined_at, (x.m).seq)))
    FROM laterq.messages_by_id(p_ids) x;
END $$;

-- Gives scheduled messages the place for p_at, in this order, and p_due_at unless that is NULL.
CREATE FUNCTION laterq.relocate(
    p_line laterq.lines, p_ids bigint[], p_at bigint, p_due_at bigint, p_now bigint
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    minutes bigint[];
BEGIN
    PERFORM laterq.untally(p_line.topic_id, p_ids);
    WITH placed AS MATERIALIZED (
        SELECT x.row_id, laterq.new_seq(p_ids[x.n], p_at, p_now, p_line.watermark) AS seq
        FROM laterq.messages_by_id(p_ids) x ORDER BY x.n
    ), moved AS (
        UPDATE laterq.messages m
        SET joined_at = greatest(p_at, p_now, p_line.watermark), seq = placed.seq,
            due_at = coalesce(p_due_at, m.due_at)
        FROM placed WHERE m.ctid = placed.row_id RETURNING m.joined_at, m.seq
    )
    SELECT array_agg(laterq.minute(moved.joined_at, moved.seq)) INTO minutes FROM moved;
    PERFORM laterq.tally(p_line.topic_id, 1, minutes);
END $$;

-- Leaves a record of each scheduled message: its content without the body.
CREATE FUNCTION laterq.cancel_messages(p_topic_id bigint, p_ids bigint[], p_now bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.untally(p_topic_id, p_ids);
    UPDATE laterq.messages m
    SET cancelled_at = p_now, joined_at = m.due_at, seq = m.id,
        content = decode('0100', 'hex') || substr(
            m.content, 3, 4 + ('x' || encode(substr(m.content, 3, 4), 'hex'))::bit(32)::integer)
    WHERE m.id = any(p_ids);
END $$;

-- Removes messages. To delete one that a caller has claimed would wait for that caller's
-- transaction, so it is emptied, and deleted by upkeep.
CREATE FUNCTION laterq.purge(p_ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    deleted bigint;
BEGIN
    DELETE FROM laterq.messages m WHERE m.ctid = any(ARRAY(
        SELECT free.ctid FROM laterq.messages free WHERE free.id = any(p_ids)
        FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    IF deleted < cardinality(p_ids) THEN
        UPDATE laterq.messages m SET cancelled_at = 0, key = NULL, content = NULL
        WHERE m.id = any(p_ids);
    END IF;
END $$;

-- Moves the frontier up to now. Unless forced, it writes only if that makes a message due.
CREATE PROCEDURE laterq.advance_line(p_topic_id bigint, p_now bigint, p_is_forced boolean)
LANGUAGE plpgsql AS $$
DECLARE
    line laterq.lines := laterq.read_line(p_topic_id);
BEGIN
    IF NOT p_is_forced THEN
        PERFORM FROM laterq.line_between(p_topic_id, line.watermark, line.frontier,
            greatest(line.watermark, p_now), laterq.aside() + p_now) LIMIT 1;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;
    CALL laterq.begin_step(false);
    PERFORM laterq.move_frontier(p_topic_id, p_now);
    CALL laterq.begin_step(false);
END $$;

CREATE FUNCTION laterq.move_frontier(p_topic_id bigint, p_now bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    line laterq.lines := laterq.lock_line(p_topic_id, NULL);
    ids bigint[];
BEGIN
    -- Those that waited aside join the end of the due ones.
    ids := ARRAY(
        SELECT m.id FROM laterq.line_between(p_topic_id, line.watermark, laterq.aside(),
            line.watermark, laterq.aside() + p_now) m ORDER BY m.seq, m.id);
    IF ids <> '{}' THEN
        PERFORM laterq.relocate(line, ids, line.watermark, NULL, line.watermark);
    END IF;
    ids := laterq.claimed_messages(line, greatest(line.watermark, p_now));
    line.watermark := greatest(line.watermark, p_now);
    IF ids <> '{}' THEN
        PERFORM laterq.relocate(line, ids, p_now + 100, NULL, p_now);
    END IF;
    UPDATE laterq.lines l
    SET version = line.version + 1, watermark = line.watermark, frontier = nextval('laterq.serials')
    WHERE l.topic_id = p_topic_id AND l.version = line.version;
END $$;

-- The messages about to fall due that a caller has been told are cancelled. They are put off until
-- its transaction has ended and the cancel is applied.
CREATE FUNCTION laterq.claimed_messages(p_line laterq.lines, p_to bigint) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := '{}'::bigint[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(laterq.lock_id('claims', p_line.topic_id)) THEN
        ids := ARRAY(
            SELECT m.id FROM laterq.line_between(
                p_line.topic_id, p_line.watermark, p_line.frontier, p_to, laterq.aside()) m
            WHERE (
                SELECT true FROM laterq.messages free WHERE free.id = m.id FOR UPDATE SKIP LOCKED
            ) IS NULL);
    END IF;
    -- Read after the locks, as a caller lets go of them only once its inbox row can be seen.
    ids := ids || ARRAY(SELECT unnest(i.cancels) FROM laterq.inbox_rows() i);
    IF ids = '{}' THEN
        RETURN ids;
    END IF;
    RETURN ARRAY(
        SELECT (x.m).id FROM laterq.messages_by_id(ARRAY(SELECT DISTINCT unnest(ids))) x
        WHERE laterq.is_beyond_frontier(x.m, p_line) AND (x.m).joined_at <= p_to
            AND (x.m).seq < laterq.aside());
END $$;

-- Whether a message is in this line, and no group can have had it.
CREATE FUNCTION laterq.is_beyond_frontier(p_message laterq.messages, p_line laterq.lines)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT p_message.topic_id = p_line.topic_id AND p_message.cancelled_at IS NULL
        AND (p_message.joined_at, p_message.seq) > (p_line.watermark, p_line.frontier)
$$;
