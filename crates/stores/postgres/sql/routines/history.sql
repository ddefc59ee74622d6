-- What happened to a message in each group.
--
-- Most messages have one event, the ack of their first lease. Those share a row of `acks` with the
-- others of their call. A message with no ack or discard gets its outcome from `passes`.

-- One line of JSON, which only nodes read. p_by and p_error are JSON already.
CREATE OR REPLACE FUNCTION laterq.event(
    p_at bigint, p_kind text, p_attempt integer DEFAULT NULL, p_by text DEFAULT NULL,
    p_error text DEFAULT NULL
) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT '[' || p_at::text || ',"' || p_kind || '",' || coalesce(p_attempt::text, 'null') || ','
        || coalesce(p_by, 'null') || ',' || coalesce(p_error, 'null') || ']'
$$;

-- Adds a line, and drops the oldest if the history is full.
CREATE OR REPLACE FUNCTION laterq.with_event(p_lines text, p_line text) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_lines IS NULL THEN ''
        WHEN split_part(p_lines, chr(10), rust.HISTORY_EVENTS) = '' THEN p_lines || chr(10)
        ELSE substr(p_lines, strpos(p_lines, chr(10)) + 1) || chr(10) END || p_line
$$;

-- One event for each message. The caller has locked their deliveries, or their group.
CREATE OR REPLACE FUNCTION laterq.record_events(
    p_rules laterq.groups, p_ids bigint[], p_lines text[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO laterq.events AS e (topic_id, group_id, message_id, lines)
    SELECT p_rules.topic_id, p_rules.id, u.* FROM unnest(p_ids, p_lines) u
    ON CONFLICT (topic_id, message_id, group_id, is_first)
    DO UPDATE SET lines = laterq.with_event(e.lines, excluded.lines);
END $$;

-- For those of the deliveries that are dead.
CREATE OR REPLACE FUNCTION laterq.record_deaths(p_rules laterq.groups, p_rows laterq.deliveries[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.record_events(
        p_rules, array_agg(d.message_id), array_agg(laterq.event(d.at, rust.EventKind.Dead)))
    FROM unnest(p_rows) d WHERE d.stage = 'dead';
END $$;

-- The attempt of a first lease is NULL.
CREATE OR REPLACE FUNCTION laterq.record_acks(
    p_rules laterq.groups, p_ids bigint[], p_joined_ats bigint[], p_seqs bigint[],
    p_tokens bigint[], p_attempts integer[], p_now bigint, p_by text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    first_line text := laterq.event(p_now, rust.EventKind.Acked, 1, p_by);
BEGIN
    IF cardinality(p_ids) = 1 AND p_attempts[1] IS NULL THEN
        -- Grouping a single ack would cost more than storing it.
        INSERT INTO laterq.acks VALUES (p_rules.id, p_joined_ats[1], p_seqs[1], p_joined_ats[1],
            p_seqs[1], p_tokens[1], first_line, p_ids);
        RETURN;
    END IF;
    INSERT INTO laterq.acks
    SELECT p_rules.id, r.first[1], r.first[2], r.last[1], r.last[2], r.token, first_line, r.ids
    FROM (
        SELECT d.token, min(d.position) AS first, max(d.position) AS last, array_agg(d.id) AS ids
        FROM (
            SELECT unnest(p_ids) AS id, ARRAY[unnest(p_joined_ats), unnest(p_seqs)] AS position,
                unnest(p_tokens) AS token, unnest(p_attempts) AS attempt
        ) d WHERE d.attempt IS NULL GROUP BY d.token
    ) r;
    IF array_remove(p_attempts, NULL) <> '{}' THEN
        PERFORM laterq.record_events(p_rules, array_agg(d.id),
            array_agg(laterq.event(p_now, rust.EventKind.Acked, d.attempt, p_by)))
        FROM unnest(p_ids, p_attempts) d (id, attempt) WHERE d.attempt IS NOT NULL;
    END IF;
END $$;

-- The rows that may have a message between these positions, both included. Those that begin earlier
-- are all of one receive.
CREATE OR REPLACE FUNCTION laterq.acks_between(p_group_id bigint, p_first bigint[], p_last bigint[])
RETURNS SETOF laterq.acks LANGUAGE sql STABLE AS $$
    WITH earlier AS NOT MATERIALIZED (
        SELECT a.joined_at, a.seq, a.token FROM laterq.acks a
        WHERE a.group_id = p_group_id AND (a.joined_at, a.seq) <= (p_first[1], p_first[2])
    )
    SELECT found.* FROM (
        SELECT coalesce((
            SELECT ARRAY[e.joined_at, e.seq] FROM earlier e WHERE e.token <> (
                SELECT l.token FROM earlier l ORDER BY l.joined_at DESC, l.seq DESC LIMIT 1)
            ORDER BY e.joined_at DESC, e.seq DESC LIMIT 1), '{0, 0}') AS after OFFSET 0
    ) bound, LATERAL (
        SELECT * FROM laterq.acks a
        WHERE a.group_id = p_group_id AND (a.joined_at, a.seq) > (bound.after[1], bound.after[2])
            AND (a.joined_at, a.seq) <= (p_last[1], p_last[2]) OFFSET 0
    ) found
$$;

-- Removes the rows of `acks` that begin among the swept messages. A message that is still there
-- gets its ack as an event of its own.
CREATE OR REPLACE FUNCTION laterq.sweep_acks(
    INOUT ledger laterq.ledgers, p_step bigint, OUT is_done boolean
) LANGUAGE plpgsql AS $$
BEGIN
    WITH next AS (
        SELECT a.*, sum(a.count) OVER (ROWS UNBOUNDED PRECEDING) AS total FROM (
            SELECT k.* FROM laterq.groups_of(ledger.topic_id) r, LATERAL (
                SELECT k.ctid AS row_id, cardinality(k.message_ids) AS count FROM laterq.acks k
                WHERE k.group_id = r.id
                    AND (k.joined_at, k.seq) > (ledger.acks_from[1], ledger.acks_from[2])
                    AND (k.joined_at, k.seq) <= (ledger.swept_at, ledger.swept_seq)
                OFFSET 0) k
            LIMIT p_step) a
    ), gone AS (
        DELETE FROM laterq.acks k WHERE k.ctid = any(ARRAY(
            SELECT n.row_id FROM next n WHERE n.total - n.count < 4 * p_step))
        RETURNING k.*
    ), kept AS (
        INSERT INTO laterq.events (topic_id, message_id, group_id, is_first, lines)
        SELECT ledger.topic_id, m.id, k.group_id, true, k.line FROM gone k, laterq.timeline_between(
            ledger.topic_id, k.joined_at, k.seq - 1, k.last_joined_at, k.last_seq) m
        WHERE m.id = any(k.message_ids)
    )
    SELECT count(*) < p_step AND count(*) = (SELECT count(*) FROM gone) INTO is_done FROM next;
    IF is_done THEN
        ledger.acks_from := ARRAY[ledger.swept_at, ledger.swept_seq];
    END IF;
END $$;

-- The pass that went over a position. There is none if the group's present tags did.
CREATE OR REPLACE FUNCTION laterq.pass_over(p_group_id bigint, p_joined_at bigint, p_seq bigint)
RETURNS SETOF laterq.passes LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.passes p
    WHERE p.group_id = p_group_id AND (p.joined_at, p.seq) >= (p_joined_at, p_seq)
    ORDER BY p.joined_at, p.seq LIMIT 1
$$;

-- It takes in the pass before it, if that is alike.
CREATE OR REPLACE FUNCTION laterq.end_pass(ended laterq.passes) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO laterq.passes SELECT ended.* ON CONFLICT DO NOTHING;
    IF FOUND THEN
        DELETE FROM laterq.passes p
        WHERE (p.tags, p.origin) IS NOT DISTINCT FROM (ended.tags, ended.origin) AND p.ctid = (
            SELECT b.ctid FROM laterq.passes b
            WHERE b.group_id = ended.group_id
                AND (b.joined_at, b.seq) < (ended.joined_at, ended.seq)
            ORDER BY b.joined_at DESC, b.seq DESC LIMIT 1);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION laterq.record_seek(p_rules laterq.groups, p_from bigint[], p_to bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    kept_to bigint[] := least(p_from, p_to);
    cut laterq.passes;
BEGIN
    SELECT * INTO cut FROM laterq.pass_over(p_rules.id, kept_to[1], kept_to[2]);
    cut := ROW(p_rules.id, kept_to[1], kept_to[2],
        CASE WHEN FOUND THEN cut.tags ELSE p_rules.tags END, cut.origin);
    DELETE FROM laterq.passes p
    WHERE p.group_id = p_rules.id AND (p.joined_at, p.seq) > (kept_to[1], kept_to[2]);
    PERFORM laterq.end_pass(cut);
    PERFORM laterq.end_pass(ROW(p_rules.id, p_to[1], p_to[2], NULL, NULL)) WHERE p_to > p_from;
END $$;

-- Each group's standing with each message, for as many whole messages as fill p_bytes. The messages
-- follow each other in the timeline. The outcome is the one that holds if no event tells another.
--
-- A dump cannot say that a dead letter was resolved ahead of a replay. So with p_is_dump, the
-- cursor is shown as if it had sorted all up to the last such letter.
CREATE OR REPLACE FUNCTION laterq.standings(
    p_topic text, p_ids bigint[], p_is_dump boolean, p_bytes bigint
) RETURNS SETOF laterq.standing LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint := laterq.find_topic(p_topic);
    first_position bigint[];
    last_position bigint[];
    standing laterq.standing;
    previous_id bigint;
BEGIN
    PERFORM laterq.pin_plans();
    SELECT min(ARRAY[m.joined_at, m.seq]), max(ARRAY[m.joined_at, m.seq])
    INTO first_position, last_position
    FROM laterq.messages_by_id(ARRAY[p_ids[1], p_ids[cardinality(p_ids)]]) m;
    FOR standing IN
        WITH members AS MATERIALIZED (
            SELECT r.id, r.name, r.tags, r.clear_after IS NOT NULL AS is_clearing,
                ARRAY[c.joined_at, c.seq] AS cursor, (
                    SELECT ARRAY[d.joined_at, d.seq] FROM laterq.deliveries d
                    WHERE p_is_dump AND r.clear_after IS NULL AND d.group_id = r.id
                        AND (d.joined_at, d.seq) > (c.joined_at, c.seq) AND d.stage <> 'dead'
                    ORDER BY d.joined_at DESC, d.seq DESC LIMIT 1) AS reach
            FROM laterq.groups_of(owner_id) r, LATERAL (
                SELECT * FROM laterq.cursors c WHERE c.group_id = r.id
                ORDER BY c.version DESC LIMIT 1) c
            ORDER BY r.name
        ), acked AS MATERIALIZED (
            SELECT jsonb_object_agg(r.id || ' ' || message_id, a.line) AS lines
            FROM members r, laterq.acks_between(r.id, first_position, last_position) a,
                unnest(a.message_ids) message_id
        )
        SELECT m.id, s.* FROM laterq.messages_by_id(p_ids) m, LATERAL (
            SELECT r.name, coalesce((x.d).stage::text, CASE
                    WHEN ARRAY[m.joined_at, m.seq] <= r.cursor THEN 'done'
                    WHEN ARRAY[m.joined_at, m.seq] > r.reach OR r.reach IS NULL THEN NULL
                    WHEN r.tags IS NULL OR m.tag = any(r.tags) THEN 'behind' ELSE 'done' END),
                (x.d).at, coalesce((x.d).attempt, 0), coalesce((x.d).next_attempt, 1),
                coalesce((x.d).can_expire, true), (x.d).reason, laterq.error_of(x.d),
                concat_ws(
                    chr(10), (SELECT a.lines FROM acked a) ->> (r.id || ' ' || m.id), e.lines),
                CASE WHEN p.origin = 'unknown' THEN NULL
                    WHEN p.origin = 'moved'
                        THEN nullif(coalesce(e.outcome, rust.Outcome.Skipped), 'unknown')
                    WHEN passed.tags IS NULL OR m.tag = any(passed.tags) THEN rust.Outcome.Skipped
                    ELSE rust.Outcome.Filtered END
            FROM members r
            LEFT JOIN laterq.delivery_at(r.id, m.joined_at, m.seq) x
                ON NOT r.is_clearing OR (x.d).stage = 'dead'
            LEFT JOIN laterq.pass_over(r.id, m.joined_at, m.seq) p ON true
            CROSS JOIN LATERAL (
                SELECT CASE WHEN p.group_id IS NULL THEN r.tags ELSE p.tags END AS tags) passed
            CROSS JOIN LATERAL (
                SELECT string_agg(k.lines, chr(10) ORDER BY k.is_first DESC) AS lines,
                    max(k.outcome) AS outcome
                FROM laterq.events k
                WHERE k.topic_id = owner_id AND k.message_id = m.id AND k.group_id = r.id) e
            OFFSET 0) s
    LOOP
        EXIT WHEN p_bytes <= 0 AND standing.message_id <> previous_id;
        previous_id := standing.message_id;
        p_bytes := p_bytes - octet_length(standing.events) - coalesce(length(standing.error), 0);
        RETURN NEXT standing;
    END LOOP;
END $$;
