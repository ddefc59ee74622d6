-- What consumers do with deliveries, and operators with dead letters.

-- p_how is a `SettleKind`. `good` numbers the receipts that counted, from 1.
-- `wake_at` is the group's `next_work_at`, if this may have moved it. p_by and p_excerpt, which is
-- of the error, are JSON.
CREATE OR REPLACE PROCEDURE laterq.settle(
    p_now_us bigint, p_commit text, p_topic text, p_group text, p_joined_ats bigint[],
    p_seqs bigint[], p_tokens bigint[], p_how text, p_ms bigint, p_error bytea, p_excerpt text,
    p_by text, OUT good bigint[], OUT wake_at bigint, OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    rules laterq.groups;
    g laterq.cursors;
    error_id bigint := CASE WHEN length(p_error) > 256 THEN nextval('laterq.serials') END;
    timeline laterq.lines;
    plain record;
    named record;
    ended laterq.deliveries[];
    d laterq.deliveries;
    changed laterq.deliveries[] := '{}'::laterq.deliveries[];
BEGIN
    CALL laterq.begin_step(p_commit);
    SELECT * INTO rules FROM laterq.groups r
    WHERE r.topic_id = (SELECT t.id FROM laterq.topics t WHERE t.name = p_topic)
        AND r.name = p_group AND NOT r.is_deleted;
    IF NOT FOUND THEN
        rules := laterq.find_group(laterq.find_topic(p_topic), p_group);
    END IF;
    good := '{}';
    IF p_how = rust.SettleKind.Ack AND rules.clear_after IS NULL THEN
        -- Without the group's lock, so that no receive waits for this sync.
        SELECT coalesce(array_agg(r.n), '{}') AS ns, array_agg(w.ctid) AS row_ids,
            array_agg(w.message_id) AS ids, array_agg(w.joined_at) AS joined_ats,
            array_agg(w.seq) AS seqs, array_agg(w.token) AS tokens,
            array_agg(CASE WHEN w.is_first IS NOT true THEN w.attempt END) AS attempts
        INTO plain
        FROM unnest(p_joined_ats, p_seqs, p_tokens) WITH ORDINALITY r (joined_at, seq, token, n),
            LATERAL (
                SELECT s.ctid, s.message_id, s.joined_at, s.seq, s.token, s.is_first, s.attempt
                FROM laterq.deliveries s
                WHERE s.group_id = rules.id AND s.joined_at = r.joined_at AND s.seq = r.seq
                    AND s.token = r.token AND s.is_plain AND s.at > now_ms
                FOR UPDATE SKIP LOCKED
            ) w;
        good := plain.ns;
        IF good <> '{}' THEN
            DELETE FROM laterq.deliveries w WHERE w.ctid = any(plain.row_ids);
            PERFORM laterq.record_acks(rules, plain.ids, plain.joined_ats, plain.seqs,
                plain.tokens, plain.attempts, now_ms, p_by);
        END IF;
        IF cardinality(good) = cardinality(p_tokens) THEN
            xid := laterq.require_sync();
            COMMIT;
            RETURN;
        END IF;
        CALL laterq.begin_step(p_commit);
    END IF;

    CALL laterq.enter_group(rules.topic_id, p_group, now_ms, p_commit, rules, g, timeline);
    IF rules.id IS NULL THEN
        PERFORM laterq.find_group(timeline.topic_id, p_group);
    END IF;
    ended := '{}';
    FOR named IN
        SELECT r.n, found.w
        FROM unnest(p_joined_ats, p_seqs, p_tokens) WITH ORDINALITY r (joined_at, seq, token, n),
            LATERAL (
                SELECT w FROM laterq.deliveries w
                WHERE w.group_id = rules.id AND w.joined_at = r.joined_at AND w.seq = r.seq
                    AND w.token = r.token
                FOR UPDATE
            ) found
        WHERE rules.clear_after IS NULL
    LOOP
        d := named.w;
        d.began_at := coalesce(d.began_at, d.since);
        CONTINUE WHEN p_how = rust.SettleKind.Extend AND d.began_at + rules.timeout_ms <= now_ms;
        ended := array_append(ended, d);
        IF p_error IS NOT NULL THEN
            d.error := CASE WHEN error_id IS NULL THEN p_error END;
            d.error_id := error_id;
        END IF;
        d.token := CASE WHEN p_how = rust.SettleKind.Extend THEN d.token END;
        CASE p_how
            WHEN rust.SettleKind.Ack THEN
                d.stage := 'done';
            WHEN rust.SettleKind.Nack THEN
                d := laterq.fail(rules, d, p_ms, p_now_us);
            WHEN rust.SettleKind.Reject THEN
                d := laterq.as_dead_letter(d, rust.DeadReason.Rejected, now_ms);
            WHEN rust.SettleKind.Snooze THEN
                d.stage := 'repeat';
                d.next_attempt := d.attempt;
                d.at := laterq.after(p_now_us, p_ms);
            WHEN rust.SettleKind.Extend THEN
                d.stage := 'leased';
                d.at := least(laterq.after(p_now_us, coalesce(p_ms, rules.lease_ms)),
                    d.began_at + rules.timeout_ms);
        END CASE;
        changed := array_append(changed, d);
        good := array_append(good, named.n);
    END LOOP;
    IF error_id IS NOT NULL AND cardinality(changed) > 0 THEN
        INSERT INTO laterq.errors VALUES (rules.id, error_id, cardinality(changed), p_error);
    END IF;
    IF p_how = rust.SettleKind.Ack THEN
        PERFORM laterq.record_acks(rules, array_agg(e.message_id), array_agg(e.joined_at),
            array_agg(e.seq), array_agg(e.token),
            array_agg(CASE WHEN e.is_first IS NOT true THEN e.attempt END), now_ms, p_by)
        FROM unnest(ended) e;
    ELSIF p_how <> rust.SettleKind.Extend THEN
        PERFORM laterq.record_events(rules, array_agg(e.message_id), array_agg(laterq.event(now_ms,
            CASE p_how WHEN rust.SettleKind.Snooze THEN rust.EventKind.Snoozed
                ELSE rust.EventKind.Nacked END, e.attempt, p_by, p_excerpt)))
        FROM unnest(ended) e;
    END IF;
    g := laterq.update_deliveries(rules, g, changed, now_ms);
    wake_at := laterq.next_work_at(g, now_ms);
    PERFORM laterq.save_cursor(g);
    IF p_how = rust.SettleKind.Ack AND g.has_lanes AND NOT rules.is_ordered THEN
        -- It has freed no key, so receives need not wait for its sync. The next commit covers it.
        PERFORM set_config('synchronous_commit', 'off', true);
        CALL laterq.begin_step(p_commit);
    END IF;
    xid := laterq.require_sync();
    COMMIT;
END $$;

-- Redrives dead letters over p_spread_ms, or discards them if that is NULL. Without p_ids it reads
-- a bounded number after the position given, and gives the position to go on from, or NULL.
CREATE OR REPLACE PROCEDURE laterq.resolve_dead(
    p_now_us bigint, p_commit text, p_topic text, p_group text, p_ids text[],
    p_filter laterq.dead_filter, p_spread_ms bigint, p_by text, INOUT p_after bigint[],
    OUT done bigint, OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    most_reads CONSTANT bigint := 2000;
    rules laterq.groups;
    g laterq.cursors;
    timeline laterq.lines;
    letters laterq.deliveries[];
    letter record;
    d laterq.deliveries;
    changed laterq.deliveries[] := '{}'::laterq.deliveries[];
    held bytea[] := '{}'::bytea[];
BEGIN
    LOOP
        CALL laterq.begin_step(p_commit);
        CALL laterq.enter_group(
            laterq.find_topic(p_topic), p_group, now_ms, p_commit, rules, g, timeline);
        timeline := laterq.refuse_if_moving(timeline);
        PERFORM laterq.find_group(timeline.topic_id, p_group) WHERE rules.id IS NULL;
        EXIT WHEN rules.clear_after IS NULL;
        PERFORM laterq.save_cursor(g);
        PERFORM laterq.clear_step(rules.topic_id, p_group, now_ms);
    END LOOP;
    IF p_ids IS NULL THEN
        letters := ARRAY(
            SELECT w::laterq.deliveries FROM laterq.dead_after(rules.id, p_after[1], p_after[2]) w
            LIMIT most_reads);
        d := letters[most_reads];
    ELSE
        letters := ARRAY(
            SELECT x.d FROM (SELECT DISTINCT unnest(p_ids) AS id) i,
                laterq.message_by_public_id(rules.topic_id, i.id) m,
                laterq.delivery_at(rules.id, m.joined_at, m.seq) x
            WHERE (x.d).stage = 'dead');
    END IF;
    p_after := CASE WHEN d.seq IS NOT NULL THEN ARRAY[d.joined_at, d.seq] END;
    FOR letter IN
        SELECT l.d, laterq.key_digest(rules, x.order_key, x.key)
        FROM (SELECT unnest(letters) AS d) l, laterq.messages_by_id(ARRAY[(l.d).message_id]) x
        WHERE laterq.takes_letter(p_filter, l.d, x.key, x.tag, x.tenant)
        ORDER BY (l.d).joined_at, (l.d).seq
    LOOP
        d := letter.d;
        d.stage := 'done';
        IF p_spread_ms IS NOT NULL THEN
            d.stage := 'repeat';
            d.at := now_ms + floor(random() * (p_spread_ms + 1))::bigint;
            d.attempt := 0;
            d.next_attempt := 1;
            d.can_expire := d.can_expire AND d.reason <> rust.DeadReason.Expired;
            IF letter.key_digest IS NOT NULL THEN
                d.key_digest := letter.key_digest;
                IF d.key_digest = any(held) OR laterq.is_key_held(d.key_digest) THEN
                    d.stage := 'behind';
                END IF;
                held := array_append(held, d.key_digest);
            END IF;
        END IF;
        changed := array_append(changed, d);
    END LOOP;
    done := cardinality(changed);
    PERFORM laterq.record_events(rules, array_agg(c.message_id), array_agg(laterq.event(now_ms,
        CASE WHEN p_spread_ms IS NULL THEN rust.EventKind.Discarded
            ELSE rust.EventKind.Redriven END, NULL, p_by)))
    FROM unnest(changed) c;
    PERFORM laterq.save_cursor(laterq.update_deliveries(rules, g, changed, now_ms));
    xid := laterq.require_sync();
    COMMIT;
END $$;
