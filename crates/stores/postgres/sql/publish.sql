-- Storing messages, with their dedup_id and if_exists.

CREATE TYPE laterq.answer AS (id text, due_at bigint, outcome text);

-- They get their ids under the line's lock.
CREATE FUNCTION laterq.drafts(
    p_created_ats bigint[], p_due_ats bigint[], p_expiries bigint[], p_keys bytea[],
    p_tags bytea[], p_contents bytea[], p_rules text[], p_dedup_ids bytea[]
) RETURNS laterq.draft[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(NULL, d.*)::laterq.draft FROM unnest(p_created_ats, p_due_ats, p_expiries,
            p_keys, p_tags, p_contents, p_rules, p_dedup_ids) d);
END $$;

-- Gives only `serials` if no draft has a dedup_id or an if_exists, and otherwise only the rest.
CREATE PROCEDURE laterq.publish_drafts(
    p_now_us bigint, p_topic text, p_drafts laterq.draft[],
    OUT serials bigint[], OUT ids text[], OUT due_ats bigint[], OUT outcomes text[]
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    topic_id bigint;
    keys bytea[] := laterq.contested_keys(p_drafts);
    line laterq.lines;
BEGIN
    CALL laterq.enter(p_now_us, p_topic, true, topic_id);
    line := laterq.lock_line(topic_id, keys);
    IF line.watermark > now_ms + 1000 THEN
        -- The clock has been put back. What waited aside and is due goes ahead of these.
        CALL laterq.begin_step(false);
        CALL laterq.advance_line(topic_id, now_ms, false);
        CALL laterq.begin_step(true);
        line := laterq.lock_line(topic_id, keys);
    END IF;
    IF keys = '{}' THEN
        serials := laterq.add_messages(line, p_drafts, true, now_ms);
    ELSE
        SELECT array_agg(a.id), array_agg(a.due_at), array_agg(a.outcome)
        INTO ids, due_ats, outcomes FROM unnest(laterq.store_drafts(line, p_drafts, now_ms)) a;
    END IF;
    COMMIT;
END $$;

-- The keys at which these drafts must take turns with other producers.
CREATE FUNCTION laterq.contested_keys(p_drafts laterq.draft[]) RETURNS bytea[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce(d.key, d.dedup_id, '') FROM unnest(p_drafts) d
        WHERE d.if_exists IS NOT NULL OR d.dedup_id IS NOT NULL);
END $$;

-- Cuts the drafts into runs in which none depends on another, and stores a run at a time.
CREATE FUNCTION laterq.store_drafts(p_line laterq.lines, p_drafts laterq.draft[], p_now bigint)
RETURNS laterq.answer[] LANGUAGE plpgsql AS $$
DECLARE
    answers laterq.answer[] := '{}'::laterq.answer[];
    are_ids_new boolean := (p_drafts[1]).id IS NULL;
    d laterq.draft;
    run laterq.draft[] := '{}'::laterq.draft[];
    run_start bigint := 1;
    step record;
BEGIN
    FOR step IN
        SELECT u.n, u.draft, greatest(
            CASE WHEN (u.draft).if_exists IS NOT NULL
                THEN lag(u.n) OVER (PARTITION BY (u.draft).key ORDER BY u.n) END,
            CASE WHEN (u.draft).dedup_id IS NOT NULL
                THEN lag(u.n) OVER (PARTITION BY (u.draft).key, (u.draft).dedup_id ORDER BY u.n) END
        ) AS depends_on
        FROM (SELECT unnest(p_drafts) AS draft, generate_series(1, cardinality(p_drafts)) AS n) u
        ORDER BY u.n
    LOOP
        IF step.depends_on >= run_start THEN
            answers := answers || laterq.store_run(p_line, run, are_ids_new, p_now);
            run := '{}';
            run_start := step.n;
        END IF;
        d := step.draft;
        d.id := coalesce(d.id, nextval('laterq.serials'));
        run := array_append(run, d);
    END LOOP;
    RETURN answers || laterq.store_run(p_line, run, are_ids_new, p_now);
END $$;

CREATE FUNCTION laterq.store_run(
    p_line laterq.lines, p_run laterq.draft[], p_are_ids_new boolean, p_now bigint
) RETURNS laterq.answer[] LANGUAGE plpgsql AS $$
DECLARE
    window_ms bigint := (
        SELECT t.dedup_window_ms FROM laterq.topics t WHERE t.id = p_line.topic_id);
    answers laterq.answer[];
    stored laterq.draft[];
    replaced bigint[];
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT d.*, twins.ids AS twin_ids, CASE
            WHEN earlier.id IS NOT NULL
                THEN ROW(earlier.id, earlier.due_at, 'duplicate')::laterq.answer
            WHEN (d.draft).if_exists = 'keep' AND twins.ids IS NOT NULL THEN twins.answers[1]
            ELSE ROW(laterq.public_id((d.draft).id, (d.draft).created_at), (d.draft).due_at,
                CASE WHEN twins.ids IS NULL THEN 'created' ELSE 'replaced' END)::laterq.answer
            END AS answer
        FROM (
            SELECT u.draft, CASE WHEN (u.draft).dedup_id IS NOT NULL THEN laterq.digest(
                p_line.topic_id, ARRAY[(u.draft).key, (u.draft).tag, (u.draft).dedup_id]) END
                    AS digest
            FROM (SELECT unnest(p_run) AS draft) u OFFSET 0
        ) d
        LEFT JOIN LATERAL (
            SELECT * FROM laterq.first_answers a WHERE a.digest = d.digest OFFSET 0
        ) earlier ON p_now - window_ms < earlier.created_at
        CROSS JOIN LATERAL (
            SELECT array_agg(m.id) AS ids, array_agg(
                ROW(laterq.public_id(m.id, m.created_at), m.due_at, 'kept')::laterq.answer
                ORDER BY m.joined_at, m.seq, m.id) AS answers
            FROM laterq.messages_by_key(p_line.topic_id, (d.draft).key, p_line.watermark) m
            WHERE (d.draft).if_exists IS NOT NULL AND m.tag IS NOT DISTINCT FROM (d.draft).tag
                AND laterq.state(m.joined_at, m.seq, m.cancelled_at, p_line.watermark, p_now)
                    = 'scheduled'
        ) twins
    ), remembered AS (
        INSERT INTO laterq.first_answers (topic_id, created_at, due_at, digest, id)
        SELECT p_line.topic_id, (j.draft).created_at, (j.answer).due_at, j.digest, (j.answer).id
        FROM judged j WHERE j.digest IS NOT NULL AND (j.answer).outcome <> 'duplicate'
        ON CONFLICT (digest) DO UPDATE
        SET created_at = excluded.created_at, due_at = excluded.due_at, id = excluded.id
    )
    SELECT ARRAY(SELECT j.answer FROM judged j ORDER BY (j.draft).id),
        ARRAY(SELECT j.draft FROM judged j WHERE (j.answer).outcome IN ('created', 'replaced')
            ORDER BY (j.draft).id),
        ARRAY(SELECT unnest(j.twin_ids) FROM judged j WHERE (j.answer).outcome = 'replaced')
    INTO answers, stored, replaced;
    IF replaced <> '{}' THEN
        PERFORM laterq.untally(p_line.topic_id, replaced);
        PERFORM laterq.purge(replaced);
    END IF;
    PERFORM laterq.add_messages(p_line, stored, p_are_ids_new, p_now);
    RETURN answers;
END $$;

-- Inserts the drafts, and gives their ids. An id from under this lock is new enough to be a seq.
CREATE FUNCTION laterq.add_messages(
    p_line laterq.lines, p_drafts laterq.draft[], p_are_ids_new boolean, p_now bigint
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    watermark bigint := p_line.watermark;
    ids bigint[];
    minutes bigint[];
BEGIN
    WITH added AS (
        INSERT INTO laterq.messages AS m
            (id, topic_id, joined_at, seq, created_at, due_at, expires_after_ms, key, tag, content)
        SELECT d.serial, p_line.topic_id, greatest(d.due_at, p_now, watermark),
            CASE WHEN p_are_ids_new AND d.due_at <= p_now THEN d.serial
                ELSE laterq.new_seq(d.serial, d.due_at, p_now, watermark) END,
            d.created_at, d.due_at, d.expires_after_ms, d.key, d.tag, d.content
        FROM (
            SELECT coalesce(u.id, nextval('laterq.serials')) AS serial, u.* FROM unnest(p_drafts) u
        ) d
        RETURNING m.id, laterq.minute(m.joined_at, m.seq)
    )
    SELECT array_agg(added.id), array_agg(added.minute) INTO ids, minutes FROM added;
    PERFORM laterq.tally(p_line.topic_id, 1, minutes);
    RETURN ids;
END $$;
