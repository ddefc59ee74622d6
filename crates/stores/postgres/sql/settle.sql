-- What consumers do with deliveries, and operators with dead letters.

-- p_how is ack, nack, reject, snooze or extend. `good` numbers the receipts that counted, from 1.
-- `wake_at` is at or before the group's next repeat or end of a lease, if this may have moved it.
CREATE PROCEDURE laterq.settle(
    p_now_us bigint, p_topic text, p_group text, p_joined_ats bigint[], p_seqs bigint[],
    p_tokens bigint[], p_how text, p_ms bigint, p_error bytea,
    OUT good bigint[], OUT wake_at bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    rules laterq.groups;
    g laterq.cursors;
    named record;
    d laterq.deliveries;
    changed laterq.deliveries[] := '{}'::laterq.deliveries[];
BEGIN
    CALL laterq.begin_step(true);
    rules := laterq.find_group(laterq.find_topic(p_topic), p_group);
    good := '{}';
    IF p_how = 'ack' THEN
        -- Without the group's lock, so that no receive waits for this sync.
        WITH acked AS (
            DELETE FROM laterq.deliveries stored
            USING unnest(p_joined_ats, p_seqs, p_tokens)
                WITH ORDINALITY r (joined_at, seq, token, n),
                LATERAL (
                    SELECT w.ctid FROM laterq.deliveries w
                    WHERE w.group_id = rules.id AND w.joined_at = r.joined_at AND w.seq = r.seq
                        AND w.token = r.token AND w.is_plain AND w.at > now_ms
                    FOR UPDATE SKIP LOCKED
                ) plain
            WHERE stored.ctid = plain.ctid RETURNING r.n
        )
        SELECT ARRAY(SELECT acked.n FROM acked) INTO good;
        IF cardinality(good) = cardinality(p_tokens) THEN
            COMMIT;
            RETURN;
        END IF;
        CALL laterq.begin_step(true);
    END IF;

    rules := laterq.lock_group(rules.topic_id, p_group);
    g := laterq.catch_up(rules, laterq.read_cursor(rules.id), now_ms);
    FOR named IN
        SELECT r.n, found.w
        FROM unnest(p_joined_ats, p_seqs, p_tokens) WITH ORDINALITY r (joined_at, seq, token, n),
            LATERAL (
                SELECT w FROM laterq.deliveries w
                WHERE w.group_id = rules.id AND w.joined_at = r.joined_at AND w.seq = r.seq
                    AND w.token = r.token
                FOR UPDATE
            ) found
    LOOP
        d := named.w;
        d.error := coalesce(p_error, d.error);
        d.token := CASE WHEN p_how = 'extend' THEN d.token END;
        CASE p_how
            WHEN 'ack' THEN
                d.stage := 'done';
            WHEN 'nack' THEN
                d := laterq.fail(rules, d, p_ms, p_now_us);
            WHEN 'reject' THEN
                d := laterq.bury(d, 'rejected', now_ms);
            WHEN 'snooze' THEN
                d.stage := 'repeat';
                d.next_attempt := d.attempt;
                d.at := laterq.after(p_now_us, p_ms);
            WHEN 'extend' THEN
                d.stage := 'leased';
                d.at := laterq.after(p_now_us, coalesce(p_ms, rules.lease_ms));
        END CASE;
        changed := array_append(changed, d);
        good := array_append(good, named.n);
    END LOOP;
    g := laterq.restage(rules, g, changed, now_ms);
    wake_at := least(g.leases_from, g.repeats_from);
    PERFORM laterq.save_cursor(g);
    COMMIT;
END $$;

-- Redrives dead letters over p_spread_ms, or discards them if that is NULL. Without p_ids it looks
-- at a bounded number after the place given, and gives the place to go on from, or NULL.
CREATE PROCEDURE laterq.resolve_dead(
    p_now_us bigint, p_topic text, p_group text, p_ids text[], p_key bytea, p_tag bytea,
    p_reasons text[], p_spread_ms bigint, INOUT p_after bigint[], OUT done bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    most_looks CONSTANT bigint := 2000;
    rules laterq.groups;
    g laterq.cursors;
    letters laterq.deliveries[];
    letter record;
    d laterq.deliveries;
    changed laterq.deliveries[] := '{}'::laterq.deliveries[];
    held bytea[] := '{}'::bytea[];
BEGIN
    CALL laterq.begin_step(true);
    rules := laterq.lock_group(laterq.find_topic(p_topic), p_group);
    g := laterq.catch_up(rules, laterq.read_cursor(rules.id), now_ms);
    IF p_ids IS NULL THEN
        letters := ARRAY(
            SELECT w::laterq.deliveries FROM laterq.dead_after(rules.id, p_after[1], p_after[2]) w
            LIMIT most_looks);
        d := letters[most_looks];
    ELSE
        letters := ARRAY(
            SELECT x.d FROM (SELECT DISTINCT unnest(p_ids) AS id) i,
                laterq.message_by_public_id(rules.topic_id, i.id) m,
                laterq.delivery_at(rules.id, m.joined_at, m.seq) x
            WHERE (x.d).stage = 'dead');
    END IF;
    p_after := CASE WHEN d.seq IS NOT NULL THEN ARRAY[d.joined_at, d.seq] END;
    FOR letter IN
        SELECT l.d, (x.m).key
        FROM (SELECT unnest(letters) AS d) l, laterq.messages_by_id(ARRAY[(l.d).message_id]) x
        WHERE (p_key IS NULL OR (x.m).key = p_key) AND (p_tag IS NULL OR (x.m).tag = p_tag)
            AND (l.d).reason = any(p_reasons)
        ORDER BY (l.d).joined_at, (l.d).seq
    LOOP
        d := letter.d;
        d.stage := 'done';
        IF p_spread_ms IS NOT NULL THEN
            d.stage := 'repeat';
            d.at := now_ms + floor(random() * (p_spread_ms + 1))::bigint;
            d.attempt := 0;
            d.next_attempt := 1;
            d.can_expire := d.can_expire AND d.reason <> 'expired';
            IF rules.is_ordered AND letter.key IS NOT NULL THEN
                d.key_digest := laterq.digest(rules.id, ARRAY[letter.key]);
                IF d.key_digest = any(held) OR laterq.is_key_held(d.key_digest) THEN
                    d.stage := 'behind';
                END IF;
                held := array_append(held, d.key_digest);
            END IF;
        END IF;
        changed := array_append(changed, d);
    END LOOP;
    done := cardinality(changed);
    PERFORM laterq.save_cursor(laterq.restage(rules, g, changed, now_ms));
    COMMIT;
END $$;
