-- Stopping all changes to a topic that is being moved.

CREATE OR REPLACE FUNCTION laterq.require_moving(p_timeline laterq.lines, p_moving text)
RETURNS laterq.lines LANGUAGE plpgsql AS $$
BEGIN
    IF p_timeline.moving IS DISTINCT FROM p_moving THEN
        RAISE 'the topic is not %', p_moving USING ERRCODE = CASE p_moving
            WHEN 'leaving' THEN rust.Refusal.NotLeaving ELSE rust.Refusal.NotArriving END;
    END IF;
    RETURN p_timeline;
END $$;

-- Topics share these locks, so that a transaction on many topics cannot fill the server's table.
CREATE OR REPLACE FUNCTION laterq.applications_lock(p_topic text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT laterq.lock_id('applications', laterq.lock_id(p_topic, 0) & 1023)
$$;

-- Refuses an application's call on a moving topic, or else has a move wait for its transaction.
CREATE OR REPLACE FUNCTION laterq.admit_application(p_topic text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(laterq.applications_lock(p_topic));
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM FROM laterq.last_move m, laterq.current_epoch()
        WHERE NOT pg_visible_in_snapshot(m.last_value::text::xid8, pg_current_snapshot());
        IF FOUND THEN
            RAISE serialization_failure USING MESSAGE = 'a topic has begun to move; try again';
        END IF;
    END IF;
    IF EXISTS (SELECT FROM laterq.topics t WHERE t.name = p_topic AND t.is_moving) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(rust.MOVING, p_topic);
    END IF;
END $$;

-- Waits for the applications' transactions on a topic, and applies all that they have committed. It
-- leaves its last transaction open, with the lock that keeps them out.
CREATE OR REPLACE PROCEDURE laterq.close_inbox(p_now_us bigint, p_commit text, p_topic text)
LANGUAGE plpgsql AS $$
DECLARE
    taken laterq.inbox[];
BEGIN
    FOR _step IN 1 .. (SELECT count(*) / 1000 FROM laterq.inbox_rows_of(p_topic)) LOOP
        CALL laterq.apply_inbox(p_now_us, p_topic, NULL);
    END LOOP;
    CALL laterq.begin_step(p_commit);
    PERFORM laterq.wait_for_applications(p_topic);
    PERFORM laterq.take_lock('topic ' || p_topic, 0);
    LOOP
        taken := laterq.take_rows(p_topic);
        EXIT WHEN taken IS NULL;
        PERFORM laterq.apply_rows(p_topic, taken, p_now_us / 1000);
    END LOOP;
END $$;

-- Other applications queue up behind this wait, so it is short.
CREATE OR REPLACE FUNCTION laterq.wait_for_applications(p_topic text) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(laterq.applications_lock(p_topic));
EXCEPTION WHEN lock_not_available THEN
    RAISE 'a transaction is open' USING ERRCODE = rust.Refusal.OpenTransaction;
END $$;

-- Each call that a move refuses holds one of the locks that this takes, so none commits after it.
CREATE OR REPLACE FUNCTION laterq.set_moving(p_topic_id bigint, p_moving text, p_now bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    timeline laterq.lines := laterq.read_timeline(p_topic_id);
BEGIN
    IF p_moving = 'leaving' AND EXISTS (
        SELECT FROM laterq.topics t, LATERAL (
            SELECT FROM laterq.first_answers a
            WHERE a.topic_id = t.id AND a.dedup_id IS NULL
                AND a.created_at > p_now - t.dedup_window_ms AND a.created_at <= t.hashed_to
            LIMIT 1) hashed
        WHERE t.id = p_topic_id
    ) THEN
        RAISE 'it has hashed dedup ids' USING ERRCODE = rust.Refusal.HashedAnswers;
    END IF;
    IF timeline.moving IS NOT DISTINCT FROM p_moving THEN
        RETURN;
    END IF;
    timeline := laterq.lock_timeline(p_topic_id, NULL);
    PERFORM laterq.lock_ledger(p_topic_id);
    PERFORM FROM laterq.lock_groups(p_topic_id);
    UPDATE laterq.lines l SET version = l.version + 1, moving = p_moving
    WHERE l.topic_id = p_topic_id AND l.version = timeline.version;
    UPDATE laterq.topics t SET is_moving = p_moving IS NOT NULL WHERE t.id = p_topic_id;
    IF p_moving IS NOT NULL THEN
        -- One at a time, so that a snapshot that sees the last move sees them all.
        PERFORM laterq.take_lock('moves', 0);
        PERFORM setval('laterq.last_move', pg_current_xact_id()::text::bigint);
    END IF;
END $$;
