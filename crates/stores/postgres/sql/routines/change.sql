-- Cancelling and rescheduling through a node.

-- Reschedules to p_due_at or by p_shift_ms, or cancels if both are NULL. The lists hold the first
-- matches, each with the state and the due time that it had. With p_only_few, `changed` is NULL
-- and nothing is changed unless one step will do and the lists hold every match.
CREATE OR REPLACE PROCEDURE laterq.change_messages(
    p_now_us bigint, p_commit text, p_topic text, p_keys bytea[], p_ids text[], p_tag bytea,
    p_due_at bigint, p_shift_ms bigint, p_mark bigint, p_is_forced boolean, p_by text,
    p_only_few boolean,
    OUT changed bigint, OUT too_late bigint, OUT ids text[], OUT keys bytea[], OUT tags bytea[],
    OUT due_ats bigint[], OUT states text[], OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    is_cancel boolean := p_due_at IS NULL AND p_shift_ms IS NULL;
    topic_id bigint;
    step record;
    timeline laterq.lines;
    matches record;
    is_usual boolean;
    row_ids tid[];
    minutes bigint[];
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, p_commit, topic_id);
    IF p_is_forced THEN
        CALL laterq.catch_up_groups(topic_id, NULL, now_ms);
        CALL laterq.begin_step(p_commit);
    ELSIF is_cancel AND p_keys IS NOT NULL THEN
        -- The usual case with one look at each key: the matches are few, and all still ahead.
        timeline := laterq.refuse_if_moving(laterq.lock_timeline(topic_id, p_keys));
        SELECT coalesce(sum(m.weight) < rust.REPORTED_MESSAGES AND bool_and(m.is_ahead), true),
            count(*), 0, array_agg(m.row_id), array_agg(laterq.minute(m.joined_at, m.seq)),
            array_agg(laterq.shown_id(m.id, m.created_at, m.foreign_id)), array_agg(m.key),
            array_agg(m.tag), array_agg(m.due_at), array_agg(rust.MessageState.Scheduled::text)
        INTO is_usual, changed, too_late, row_ids, minutes, ids, keys, tags, due_ats, states
        FROM (
            SELECT * FROM laterq.few_by_keys(
                timeline.topic_id, p_keys, p_tag, timeline.watermark, now_ms) f
            ORDER BY f.n, f.joined_at, f.seq, f.id
        ) m;
        IF is_usual THEN
            PERFORM laterq.cancel_rows(topic_id, row_ids, minutes, now_ms, p_by);
            xid := laterq.require_sync();
            COMMIT;
            RETURN;
        END IF;
        ids := NULL;
        keys := NULL;
        tags := NULL;
        due_ats := NULL;
        states := NULL;
        CALL laterq.begin_step(p_commit);
    END IF;
    changed := 0;
    too_late := 0;
    FOR step IN
        SELECT * FROM laterq.change_steps(topic_id, p_keys, p_ids, p_tag, is_cancel, p_only_few)
    LOOP
        IF NOT step.is_whole AND p_only_few THEN
            changed := NULL;
            EXIT;
        ELSIF NOT step.is_whole THEN
            CALL laterq.begin_step(p_commit);
        END IF;
        LOOP
            timeline := laterq.lock_timeline(topic_id, CASE WHEN NOT p_is_forced
                THEN coalesce(step.keys, laterq.keys_of(topic_id, step.ids)) END);
            timeline := laterq.refuse_if_moving(timeline);
            IF p_is_forced THEN
                PERFORM laterq.take_lock('ledger', topic_id);
            END IF;
            WITH named AS (
                SELECT k.n, m.* FROM unnest(step.keys) WITH ORDINALITY k (key, n),
                    laterq.messages_by_key(timeline.topic_id, k.key, 0) m
                WHERE step.ids IS NULL
                UNION ALL
                SELECT i.n, m.* FROM unnest(step.ids) WITH ORDINALITY i (id, n),
                    laterq.message_by_public_id(timeline.topic_id, i.id) m
            ), matched AS (
                SELECT m.id, m.created_at, m.foreign_id, m.key, m.tag, m.due_at,
                    laterq.ready_at(m.joined_at, m.seq) AS ready_at,
                    laterq.shown_state(m.joined_at, m.seq, m.cancelled_at, timeline.watermark)
                        AS state
                FROM named m
                WHERE (p_tag IS NULL OR m.tag = p_tag)
                    AND (is_cancel OR m.cancelled_at IS NULL) AND (m.mark = p_mark) IS NOT true
                ORDER BY m.n, m.cancelled_at IS NOT NULL, m.joined_at, m.seq, m.id
            )
            SELECT ARRAY(SELECT s.id FROM matched s WHERE s.state = rust.MessageState.Scheduled)
                    AS in_time,
                ARRAY(SELECT s.id FROM matched s WHERE s.state = rust.MessageState.Due) AS late,
                EXISTS (
                    SELECT FROM matched s
                    WHERE s.state = rust.MessageState.Scheduled AND s.ready_at <= now_ms
                ) AS is_frontier_behind,
                array_agg(laterq.shown_id(m.id, m.created_at, m.foreign_id)) AS ids,
                array_agg(m.key) AS keys, array_agg(m.tag) AS tags, array_agg(m.due_at) AS due_ats,
                array_agg(m.state) AS states
            INTO matches FROM (
                SELECT * FROM matched LIMIT rust.REPORTED_MESSAGES - coalesce(cardinality(ids), 0)
            ) m;
            EXIT WHEN NOT matches.is_frontier_behind;
            -- Moving the frontier needs the whole timeline, so the locks are given up first.
            CALL laterq.begin_step('off');
            CALL laterq.advance_timeline(topic_id, now_ms, true);
            CALL laterq.begin_step(p_commit);
        END LOOP;
        IF p_only_few AND cardinality(matches.ids) = rust.REPORTED_MESSAGES THEN
            changed := NULL;
            EXIT;
        END IF;
        changed := changed + cardinality(matches.in_time);
        too_late := too_late + cardinality(matches.late);
        ids := ids || matches.ids;
        keys := keys || matches.keys;
        tags := tags || matches.tags;
        due_ats := due_ats || matches.due_ats;
        states := states || matches.states;
        IF is_cancel THEN
            PERFORM laterq.cancel_messages(topic_id, matches.in_time, now_ms, p_by);
        ELSE
            PERFORM laterq.relocate(timeline, matches.in_time, p_due_at, now_ms, p_shift_ms, p_mark,
                laterq.event(now_ms, rust.EventKind.Rescheduled, NULL, p_by));
        END IF;
        IF p_is_forced AND matches.late <> '{}' THEN
            PERFORM laterq.remove_due(topic_id, matches.late, p_now_us);
        END IF;
    END LOOP;
    xid := laterq.require_sync();
    COMMIT;
END $$;

-- As many of these keys' messages as a report lists. Unlike `messages_by_key`, it tells where their
-- rows are.
CREATE OR REPLACE FUNCTION laterq.few_by_keys(
    p_topic_id bigint, p_keys bytea[], p_tag bytea, p_watermark bigint, p_now bigint
) RETURNS TABLE (
    n bigint, row_id tid, id bigint, joined_at bigint, seq bigint, created_at bigint, due_at bigint,
    key bytea, tag bytea, foreign_id text, weight integer, is_ahead boolean
) LANGUAGE sql STABLE AS $$
    SELECT k.n, m.ctid, m.id, m.joined_at, m.seq, m.created_at, m.due_at, m.key, m.tag,
        m.foreign_id, laterq.weight(m.content), rust.MessageState.Scheduled
            = laterq.state(m.joined_at, m.seq, m.cancelled_at, p_watermark, p_now)
    FROM unnest(p_keys) WITH ORDINALITY k (key, n), LATERAL (
        SELECT r.ctid, r.* FROM laterq.messages r
        WHERE laterq.key_hash(r.topic_id, r.key) = laterq.key_hash(p_topic_id, k.key)
            AND r.key = k.key
        OFFSET 0) m
    WHERE m.topic_id = p_topic_id AND (p_tag IS NULL OR m.tag = p_tag)
    LIMIT rust.REPORTED_MESSAGES
$$;

-- Cuts a selection into steps, without a lock. A step has ids alone, or as many whole keys as fit.
-- A key that does not fit even alone takes several, each with the key and some of its ids.
-- With p_only_few, the first step only says whether it is the whole.
CREATE OR REPLACE FUNCTION laterq.change_steps(
    p_topic_id bigint, p_keys bytea[], p_ids text[], p_tag bytea, p_is_cancel boolean,
    p_only_few boolean
) RETURNS TABLE (keys bytea[], ids text[], is_whole boolean) LANGUAGE plpgsql AS $$
DECLARE
    step CONSTANT bigint := 10000;
    fitting integer;
    weight bigint;
    message record;
BEGIN
    IF p_keys IS NULL THEN
        RETURN QUERY SELECT p_keys, p_ids, true;
    END IF;
    WHILE cardinality(p_keys) > 0 LOOP
        SELECT coalesce(min(w.n) - 1, cardinality(p_keys)) INTO fitting FROM (
            SELECT k.n, sum(CASE WHEN p_is_cancel THEN laterq.weight(m.content) ELSE 1 END)
                OVER (ROWS UNBOUNDED PRECEDING) AS total
            FROM unnest(p_keys) WITH ORDINALITY k (key, n),
                laterq.messages_by_key(p_topic_id, k.key, 0) m
            WHERE m.cancelled_at IS NULL AND (p_tag IS NULL OR m.tag = p_tag) LIMIT step + 1
        ) w WHERE w.total > step;
        is_whole := is_whole IS NULL AND fitting = cardinality(p_keys);
        keys := p_keys[:greatest(fitting, 1)];
        p_keys := p_keys[greatest(fitting, 1) + 1:];
        ids := NULL;
        IF p_only_few THEN
            p_keys := '{}';
        ELSIF fitting = 0 THEN
            ids := '{}';
            weight := 0;
            FOR message IN
                SELECT laterq.shown_id(m.id, m.created_at, m.foreign_id) AS id,
                    CASE WHEN p_is_cancel THEN laterq.weight(m.content) ELSE 1 END AS weight
                FROM laterq.messages_by_key(p_topic_id, keys[1], 0) m
                WHERE (p_tag IS NULL OR m.tag = p_tag) AND (p_is_cancel OR m.cancelled_at IS NULL)
                ORDER BY m.cancelled_at IS NOT NULL, m.joined_at, m.seq, m.id
            LOOP
                IF weight >= step THEN
                    RETURN NEXT;
                    ids := '{}';
                    weight := 0;
                END IF;
                ids := array_append(ids, message.id);
                weight := weight + message.weight;
            END LOOP;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION laterq.message_by_public_id(p_topic_id bigint, p_id text)
RETURNS SETOF laterq.messages LANGUAGE sql STABLE AS $$
    SELECT found.* FROM (
        SELECT * FROM laterq.messages m WHERE m.id = coalesce(
            (SELECT f.message_id FROM laterq.foreign_ids f
            WHERE f.topic_id = p_topic_id AND f.id = p_id),
            CASE WHEN p_id ~ '^[0-9]{1,18}-' THEN split_part(p_id, '-', 1)::bigint END)
        OFFSET 0
    ) found
    WHERE found.topic_id = p_topic_id AND found.content IS NOT NULL
        AND laterq.shown_id(found.id, found.created_at, found.foreign_id) = p_id
$$;

-- The keys at which a change of these messages takes turns with other producers.
CREATE OR REPLACE FUNCTION laterq.keys_of(p_topic_id bigint, p_ids text[]) RETURNS bytea[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce(m.key, int8send(m.id))
        FROM unnest(p_ids) i, laterq.message_by_public_id(p_topic_id, i) m);
END $$;

-- Removes due messages with their deliveries, under the locks of the timeline and the ledger.
CREATE OR REPLACE FUNCTION laterq.remove_due(p_topic_id bigint, p_ids bigint[], p_now_us bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ledger laterq.ledgers := laterq.read_ledger(p_topic_id);
    removed laterq.marks[] := ARRAY(
        SELECT ROW(p_topic_id, x.joined_at, x.seq, 0)::laterq.marks
        FROM laterq.messages_by_id(p_ids) x);
    rules laterq.groups;
    g laterq.cursors;
    d laterq.deliveries;
    ended laterq.deliveries[];
BEGIN
    FOR rules IN SELECT * FROM laterq.lock_groups(p_topic_id) LOOP
        g := laterq.catch_up(rules, laterq.read_cursor(rules.id), p_now_us / 1000, false);
        g.passed := g.passed - (
            SELECT count(*) FROM unnest(removed) r
            WHERE (r.joined_at, r.seq) <= (g.joined_at, g.seq));
        ended := '{}';
        FOR d IN
            SELECT (x.d).*
            FROM unnest(removed) r, laterq.delivery_at(rules.id, r.joined_at, r.seq) x
            WHERE rules.clear_after IS NULL OR (x.d).stage = 'dead'
        LOOP
            d.key_digest := CASE WHEN d.stage <> 'behind' OR d.at = laterq.never()
                THEN d.key_digest END;
            d.stage := 'done';
            d.at := 0;
            ended := array_append(ended, d);
        END LOOP;
        PERFORM laterq.save_cursor(laterq.update_deliveries(rules, g, ended, p_now_us / 1000));
    END LOOP;
    PERFORM laterq.tally(p_topic_id, -1, array_agg(laterq.minute(r.joined_at, r.seq)))
    FROM unnest(removed) r WHERE (r.joined_at, r.seq) > (ledger.counted_at, ledger.counted_seq);
    SELECT ledger.due - count(*), ledger.swept - count(*) FILTER (
        WHERE (r.joined_at, r.seq) <= (ledger.swept_at, ledger.swept_seq))
    INTO ledger.due, ledger.swept
    FROM unnest(removed) r WHERE (r.joined_at, r.seq) <= (ledger.counted_at, ledger.counted_seq);
    PERFORM laterq.save_ledger(ledger);
    PERFORM laterq.purge_due(p_topic_id, p_ids);
END $$;
