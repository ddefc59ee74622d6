-- Giving back the space of what has outlived its retention, a bounded step at a time.

-- Does a step for the first topic from p_from on, or with 0 begins a round. Gives the topic to go
-- on with, or NULL after the last one, and whether `sort_backlog` has work.
CREATE OR REPLACE PROCEDURE laterq.upkeep_step(
    p_now_us bigint, INOUT p_from bigint, OUT is_unsorted boolean
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    topic laterq.topics;
    ledger laterq.ledgers;
    clearing text;
    must_fold boolean;
    is_done boolean;
    swept record;
BEGIN
    CALL laterq.begin_step('off');
    is_unsorted := EXISTS (SELECT FROM laterq.unsorted);
    IF p_from = 0 THEN
        PERFORM laterq.move_inbox_mark();
        p_from := laterq.topic_from(0);
        COMMIT;
        RETURN;
    END IF;
    SELECT * INTO topic FROM laterq.topics t WHERE t.id >= p_from ORDER BY t.id LIMIT 1;
    IF topic.name IS NULL THEN
        p_from := topic.id + laterq.purge_topic(topic.id)::integer;
        p_from := laterq.topic_from(p_from);
        COMMIT;
        RETURN;
    END IF;
    -- A group whose lock is taken is most likely being cleared by its seek.
    clearing := (
        SELECT min(r.name) FROM laterq.groups r
        WHERE r.topic_id = topic.id AND r.clear_after IS NOT NULL);
    IF pg_try_advisory_xact_lock(laterq.lock_id('group ' || clearing, topic.id)) THEN
        PERFORM laterq.clear_step(topic.id, clearing, now_ms);
        p_from := topic.id;
        COMMIT;
        RETURN;
    END IF;
    ledger := laterq.read_ledger(topic.id);
    must_fold := abs(now_ms - ledger.folded_at) >= 4000 AND EXISTS (
        SELECT FROM laterq.tallies t WHERE t.topic_id = topic.id AND t.serial > ledger.folded_to);
    CALL laterq.advance_timeline(topic.id, now_ms, must_fold);
    CALL laterq.count_due(topic.id);
    ledger := laterq.read_ledger(topic.id);
    IF must_fold THEN
        ledger := laterq.fold_tallies(ledger, now_ms);
    END IF;
    SELECT t.* INTO topic FROM laterq.topics t WHERE t.id = topic.id;
    SELECT * INTO swept FROM laterq.sweep(topic, ledger, now_ms);
    is_done := swept.is_done;
    -- Last, as a receive may have to wait for these rows.
    SELECT * INTO swept FROM laterq.forget_tenants(swept.ledger, now_ms);
    PERFORM laterq.save_ledger(swept.ledger);
    p_from := laterq.topic_from(topic.id + (is_done AND swept.is_done)::integer);
    COMMIT;
END $$;

CREATE OR REPLACE FUNCTION laterq.topic_from(p_id bigint) RETURNS bigint LANGUAGE sql AS $$
    SELECT min(t.id) FROM laterq.topics t WHERE t.id >= p_id
$$;

CREATE OR REPLACE FUNCTION laterq.sweep(
    p_topic laterq.topics, INOUT ledger laterq.ledgers, p_now bigint, OUT is_done boolean
) LANGUAGE plpgsql AS $$
DECLARE
    step CONSTANT bigint := 5000;
    outlived_at bigint := p_now - p_topic.retention_ms;
    removed bigint;
    swept record;
    ids bigint[];
    foreign_ids text[];
BEGIN
    is_done := (laterq.read_timeline(p_topic.id)).moving IS NOT NULL;
    IF is_done THEN
        RETURN;
    END IF;
    -- A row can land behind a bound, by a late commit, a lock or a clock put back.
    IF abs(p_now - ledger.rewound_at) > 600000 THEN
        SELECT 0, 0, 0, 0, '{0, 0}'::bigint[], p_now
        INTO ledger.records_from, ledger.answers_from, ledger.finishes_from, ledger.tenants_from,
            ledger.acks_from, ledger.rewound_at;
    END IF;

    WITH gone AS (
        DELETE FROM laterq.messages m WHERE m.ctid = any(ARRAY(
            SELECT r.ctid FROM laterq.messages r
            WHERE r.topic_id = p_topic.id
                AND r.cancelled_at BETWEEN ledger.records_from AND outlived_at
            ORDER BY r.cancelled_at LIMIT step FOR UPDATE SKIP LOCKED))
        RETURNING m.cancelled_at, m.foreign_id
    )
    SELECT count(*), greatest(ledger.records_from, max(gone.cancelled_at)),
        array_agg(gone.foreign_id) FILTER (WHERE gone.foreign_id IS NOT NULL)
    INTO removed, ledger.records_from, foreign_ids FROM gone;
    PERFORM laterq.forget_foreign_ids(p_topic.id, foreign_ids) WHERE foreign_ids IS NOT NULL;
    is_done := removed < step;

    WITH gone AS (
        DELETE FROM laterq.first_answers a WHERE a.ctid = any(ARRAY(
            SELECT r.ctid FROM laterq.first_answers r WHERE r.topic_id = p_topic.id
                AND r.created_at BETWEEN ledger.answers_from AND p_now - p_topic.dedup_window_ms
            ORDER BY r.created_at LIMIT step FOR UPDATE SKIP LOCKED))
        RETURNING a.created_at
    )
    SELECT count(*), greatest(ledger.answers_from, max(gone.created_at))
    INTO removed, ledger.answers_from FROM gone;
    is_done := is_done AND removed < step;

    IF NOT EXISTS (SELECT FROM laterq.groups_of(p_topic.id)) THEN
        RETURN;
    END IF;
    PERFORM laterq.add_mark(p_topic, ledger, p_now);
    SELECT * INTO swept FROM laterq.sweep_timeline(ledger, outlived_at, step);
    ledger := swept.ledger;
    is_done := is_done AND swept.is_done;
    SELECT * INTO swept FROM laterq.sweep_acks(ledger, step);
    ledger := swept.ledger;
    is_done := is_done AND swept.is_done;

    ledger.first_group_at := least(ledger.first_group_at, p_now);
    IF ledger.first_group_at > outlived_at THEN
        RETURN;
    END IF;
    WITH next AS (
        SELECT r.row_id, laterq.weight(x.content),
            sum(laterq.weight(x.content)) OVER (ROWS UNBOUNDED PRECEDING) AS total
        FROM (
            SELECT f.ctid AS row_id, f.message_id FROM laterq.finishes f
            WHERE f.topic_id = p_topic.id AND f.at BETWEEN ledger.finishes_from AND outlived_at
            ORDER BY f.at LIMIT step
        ) r LEFT JOIN LATERAL (
            SELECT m.content FROM laterq.messages m WHERE m.id = r.message_id OFFSET 0) x ON true
    ), gone AS (
        DELETE FROM laterq.finishes f
        WHERE f.ctid = any(ARRAY(SELECT n.row_id FROM next n WHERE n.total - n.weight < step))
        RETURNING f.message_id, f.at
    )
    SELECT (SELECT coalesce(max(n.total), 0) FROM next n),
        greatest(ledger.finishes_from, max(gone.at)), array_agg(DISTINCT gone.message_id)
    INTO removed, ledger.finishes_from, ids FROM gone;
    is_done := is_done AND removed < step;
    PERFORM laterq.purge_unheld(ledger, ids);
END $$;

-- Notes how far all groups have come, at most 64 times in a retention.
CREATE OR REPLACE FUNCTION laterq.add_mark(
    p_topic laterq.topics, p_ledger laterq.ledgers, p_now bigint
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    last_mark laterq.marks := (
        SELECT k FROM laterq.marks k WHERE k.topic_id = p_topic.id
            AND (k.joined_at, k.seq) > (p_ledger.swept_at, p_ledger.swept_seq)
        ORDER BY k.joined_at DESC, k.seq DESC LIMIT 1);
    after_at bigint := coalesce(last_mark.joined_at, p_ledger.swept_at);
    after_seq bigint := coalesce(last_mark.seq, p_ledger.swept_seq);
    reached bigint[] := ARRAY[p_ledger.counted_at, p_ledger.counted_seq];
BEGIN
    IF abs(p_now - last_mark.at) < p_topic.retention_ms / 64 THEN
        RETURN;
    END IF;
    -- One statement, as a receive advances a cursor and adds its leases together.
    WITH slowest AS MATERIALIZED (
        SELECT least(reached, min((
            SELECT ARRAY[c.joined_at, c.seq] FROM laterq.cursors c WHERE c.group_id = r.id
            ORDER BY c.version DESC LIMIT 1))) AS at
        FROM laterq.groups_of(p_topic.id) r
    )
    SELECT min(least(s.at, (
        SELECT ARRAY[d.joined_at, d.seq - 1] FROM laterq.deliveries d
        WHERE d.group_id = r.id AND (d.joined_at, d.seq) > (after_at, after_seq)
            AND d.joined_at <= s.at[1] AND d.is_plain
        ORDER BY d.joined_at, d.seq LIMIT 1)))
    INTO reached FROM slowest s, laterq.groups_of(p_topic.id) r;
    INSERT INTO laterq.marks SELECT p_topic.id, reached[1], reached[2], p_now
    FROM laterq.timeline_between(p_topic.id, after_at, after_seq, reached[1], reached[2]) LIMIT 1;
END $$;

-- Moves the swept position towards the marks that have outlived, over a weight of about p_step.
CREATE OR REPLACE FUNCTION laterq.sweep_timeline(
    INOUT ledger laterq.ledgers, p_outlived_at bigint, p_step bigint, OUT is_done boolean
) LANGUAGE plpgsql AS $$
DECLARE
    mark laterq.marks;
    ids bigint[];
    last_position bigint[];
BEGIN
    FOR mark IN
        SELECT * FROM laterq.marks k WHERE k.topic_id = ledger.topic_id
            AND (k.joined_at, k.seq) > (ledger.swept_at, ledger.swept_seq)
        ORDER BY k.joined_at, k.seq
    LOOP
        EXIT WHEN mark.at > p_outlived_at OR p_step = 0;
        SELECT coalesce(array_agg(m.id), '{}'), max(ARRAY[m.joined_at, m.seq]),
            greatest(p_step - coalesce(max(m.total), 0), 0)
        INTO ids, last_position, p_step FROM (
            SELECT b.id, b.joined_at, b.seq, laterq.weight(b.content),
                sum(laterq.weight(b.content)) OVER (ROWS UNBOUNDED PRECEDING) AS total
            FROM laterq.timeline_between(ledger.topic_id, ledger.swept_at,
                ledger.swept_seq, mark.joined_at, mark.seq) b LIMIT p_step
        ) m WHERE m.total - m.weight < p_step;
        ledger.swept := ledger.swept + cardinality(ids);
        ledger.swept_at := CASE WHEN p_step > 0 THEN mark.joined_at ELSE last_position[1] END;
        ledger.swept_seq := CASE WHEN p_step > 0 THEN mark.seq ELSE last_position[2] END;
        DELETE FROM laterq.marks k WHERE k.topic_id = ledger.topic_id
            AND k.joined_at = ledger.swept_at AND k.seq = ledger.swept_seq;
        PERFORM laterq.purge_unheld(ledger, ids);
    END LOOP;
    is_done := p_step > 0;
END $$;

-- Removes those that are swept, and that no group has open or has finished within the retention.
CREATE OR REPLACE FUNCTION laterq.purge_unheld(p_ledger laterq.ledgers, p_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    group_ids bigint[] := ARRAY(
        SELECT r.id FROM laterq.groups_with_deliveries(p_ledger.topic_id) r);
BEGIN
    PERFORM laterq.purge_due(p_ledger.topic_id, ARRAY(
        SELECT x.id FROM laterq.messages_by_id(p_ids) x
        WHERE (x.joined_at, x.seq) <= (p_ledger.swept_at, p_ledger.swept_seq)
            AND NOT EXISTS (SELECT FROM laterq.finishes f WHERE f.message_id = x.id OFFSET 0)
            AND NOT EXISTS (
                SELECT FROM unnest(group_ids) g, laterq.delivery_at(g, x.joined_at, x.seq)
                OFFSET 0)));
END $$;

-- Removes a part of a deleted topic's data. Returns whether upkeep should turn to the next topic.
CREATE OR REPLACE FUNCTION laterq.purge_topic(p_topic_id bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    step CONSTANT bigint := 20000;
    group_ids bigint[] := ARRAY(SELECT r.id FROM laterq.groups r WHERE r.topic_id = p_topic_id);
    part record;
    removed bigint;
BEGIN
    IF p_topic_id IS NULL
        OR NOT pg_try_advisory_xact_lock(laterq.lock_id('ledger', p_topic_id)) THEN
        RETURN true;
    END IF;
    -- A settlement that began before the deletion may still be writing.
    PERFORM laterq.take_lock('group ' || r.name, p_topic_id)
    FROM laterq.groups_with_deliveries(p_topic_id) r;
    FOR part IN
        SELECT * FROM (VALUES
            ('messages', 'topic_id = $1 AND cancelled_at IS NULL', 'content'),
            ('messages', 'topic_id = $1 AND cancelled_at IS NOT NULL', 'content'),
            ('deliveries', 'group_id = any($2)', 'error'),
            ('errors', 'group_id = any($2)', 'error'),
            ('tenants', 'group_id = any($2)', 'NULL'), ('acks', 'group_id = any($2)', 'NULL'),
            ('passes', 'group_id = any($2)', 'NULL'), ('events', 'topic_id = $1', 'NULL'),
            ('foreign_ids', 'topic_id = $1', 'NULL'),
            ('cursors', 'group_id = any($2)', 'NULL'), ('first_answers', 'topic_id = $1', 'NULL'),
            ('finishes', 'topic_id = $1', 'NULL'), ('tallies', 'topic_id = $1', 'NULL'),
            ('minutes', 'topic_id = $1', 'NULL'), ('marks', 'topic_id = $1', 'NULL')
        ) parts (name, condition, large_column)
    LOOP
        EXECUTE format($sql$
            WITH next AS (
                SELECT r.*, sum(r.weight) OVER (ROWS UNBOUNDED PRECEDING) AS total FROM (
                    SELECT ctid AS row_id, laterq.weight(%3$s) FROM laterq.%1$I
                    WHERE %2$s LIMIT $3 FOR UPDATE SKIP LOCKED) r
            ), gone AS (
                DELETE FROM laterq.%1$I
                WHERE ctid = any(ARRAY(SELECT row_id FROM next WHERE total - weight < $3))
            )
            SELECT max(total) FROM next
        $sql$, part.name, part.condition, part.large_column)
        INTO removed USING p_topic_id, group_ids, step;
        IF removed >= step THEN
            RETURN false;
        END IF;
    END LOOP;
    DELETE FROM laterq.groups r WHERE r.topic_id = p_topic_id;
    -- A message that an application has claimed is left for a later round.
    IF pg_try_advisory_xact_lock(laterq.lock_id('claims', p_topic_id)) AND NOT EXISTS (
        SELECT FROM laterq.messages m WHERE m.topic_id = p_topic_id AND m.cancelled_at IS NULL
        UNION ALL
        SELECT FROM laterq.messages m WHERE m.topic_id = p_topic_id AND m.cancelled_at IS NOT NULL
    ) THEN
        DELETE FROM laterq.topics t WHERE t.id = p_topic_id;
    END IF;
    RETURN true;
END $$;
