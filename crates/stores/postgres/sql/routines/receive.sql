-- Handing messages out.

-- `next_at` and `needs_bytes` are for an empty reply, and the first is at most p_sleep_ms away.
-- `is_recent` says that a message was written by p_safe_xid or a later transaction.
-- `is_unsorted` says that it has left work for upkeep.
-- A batch's `bytes_left` is negative once a message has not fitted.
CREATE OR REPLACE PROCEDURE laterq.receive(
    p_now_us bigint, p_topic text, p_group text, p_max bigint, p_bytes bigint, p_lease_ms bigint,
    p_token bigint, p_sleep_ms bigint, p_safe_xid bigint,
    OUT lease_until bigint, OUT next_at bigint, OUT needs_bytes bigint, OUT is_recent boolean,
    OUT is_unsorted boolean, OUT joined_ats bigint[], OUT seqs bigint[], OUT attempts integer[],
    OUT ids text[], OUT created_ats bigint[], OUT due_ats bigint[], OUT expiries bigint[],
    OUT keys bytea[], OUT tags bytea[], OUT contents bytea[]
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    topic_id bigint;
    rules laterq.groups;
    timeline laterq.lines;
    g laterq.cursors;
    lease laterq.deliveries;
    batch laterq.batch;
    room bigint;
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, 'off', topic_id);
    CALL laterq.advance_timeline(topic_id, now_ms, false);
    CALL laterq.enter_group(topic_id, p_group, now_ms, 'off', rules, g, timeline);
    timeline := laterq.refuse_if_moving(timeline);
    IF rules.id IS NULL THEN
        PERFORM laterq.find_group(topic_id, p_group);
    ELSIF rules.is_paused OR rules.clear_after IS NOT NULL THEN
        PERFORM laterq.save_cursor(g);
        -- The seek may have been given up midway.
        PERFORM laterq.clear_step(topic_id, p_group, now_ms) WHERE rules.clear_after IS NOT NULL;
        next_at := now_ms + CASE WHEN rules.is_paused THEN p_sleep_ms ELSE rust.POLL_MS END;
        COMMIT;
        RETURN;
    END IF;
    IF g.is_sorting AND p_max > 0 THEN
        g := laterq.sort_step(rules, g, timeline, now_ms);
        is_unsorted := (g.joined_at, g.seq) < (timeline.watermark, timeline.frontier);
        IF is_unsorted THEN
            INSERT INTO laterq.unsorted VALUES (rules.topic_id, p_group) ON CONFLICT DO NOTHING;
        END IF;
    END IF;
    IF g.leased_at_most + p_max > rust.MAX_LEASES_PER_GROUP THEN
        g := laterq.recount_leases(g);
    END IF;
    room := least(p_max, rust.MAX_LEASES_PER_GROUP - g.leased_at_most);
    IF rules.rate IS NOT NULL THEN
        g.tokens := least(
            g.tokens + greatest(p_now_us - g.filled_us, 0) / 1e6::float8 * rules.rate,
            1 + rules.rate * rust.RATE_SAVED_SECONDS);
        g.filled_us := p_now_us;
        room := least(room, floor(g.tokens));
    END IF;

    lease_until := least(
        laterq.after(p_now_us, coalesce(p_lease_ms, rules.lease_ms)), now_ms + rules.timeout_ms);
    lease := ROW(rules.id, 0, 0, 0, lease_until, now_ms, p_token, 'leased'::laterq.stage, 1, 1,
        true, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true);
    batch := ROW(g, lease, room, p_bytes, '{}'::laterq.handout[]);
    IF g.has_lanes THEN
        batch.g := laterq.wake_tenants(rules, g, now_ms);
        batch := laterq.take_queued(rules, batch, now_ms);
        IF NOT g.is_sorting THEN
            batch.g := laterq.end_lanes(batch.g);
        END IF;
    END IF;
    IF NOT (batch.g).has_lanes AND (batch.g).repeats_from <= now_ms THEN
        batch := laterq.take_queued(rules, batch, now_ms);
    END IF;
    IF batch.room > 0 AND batch.bytes_left >= 0 AND NOT (batch.g).has_lanes
        AND ((batch.g).repeats_from <= now_ms) IS NOT true
        AND (g.joined_at, g.seq) < (timeline.watermark, timeline.frontier) THEN
        batch := laterq.take_from_timeline(rules, batch, timeline, now_ms);
    END IF;
    g := batch.g;

    IF batch.room < room THEN
        g.tokens := g.tokens - CASE WHEN rules.rate IS NULL THEN 0 ELSE room - batch.room END;
        SELECT array_agg(h.joined_at), array_agg(h.seq), array_agg(h.attempt), array_agg(h.id),
            array_agg(h.created_at), array_agg(h.due_at), array_agg(h.expires_after_ms),
            array_agg(h.key), array_agg(h.tag), array_agg(h.content)
        INTO joined_ats, seqs, attempts, ids, created_ats, due_ats, expiries, keys, tags, contents
        FROM unnest(batch.handouts) h;
        IF p_safe_xid IS NOT NULL THEN
            is_recent := EXISTS (
                SELECT FROM unnest(joined_ats, seqs) h (joined_at, seq), LATERAL (
                    SELECT m.xmin FROM laterq.messages m
                    WHERE m.topic_id = rules.topic_id AND m.cancelled_at IS NULL
                        AND m.joined_at = h.joined_at AND m.seq = h.seq
                    OFFSET 0) m
                WHERE age(m.xmin) <= age(p_safe_xid::text::xid8::xid));
        END IF;
    ELSIF batch.bytes_left < 0 THEN
        needs_bytes := p_bytes - batch.bytes_left;
        next_at := now_ms;
    ELSIF rules.rate IS NOT NULL AND g.tokens < 1 THEN
        next_at := laterq.after(
            p_now_us, least(ceil((1 - g.tokens) / rules.rate * 1000), p_sleep_ms)::bigint);
    ELSIF room <= 0 THEN
        next_at := now_ms + rust.FULL_GROUP_PAUSE_MS;
    ELSE
        next_at := least(now_ms + p_sleep_ms, laterq.next_work_at(g, now_ms), (
            SELECT CASE WHEN m.joined_at <= timeline.watermark AND m.seq < laterq.overtaken()
                THEN now_ms
                ELSE laterq.ready_at(m.joined_at, m.seq) END
            FROM laterq.timeline_between(timeline.topic_id, g.joined_at, g.seq,
                greatest(timeline.watermark, now_ms + p_sleep_ms) + 1, 0) m LIMIT 1));
    END IF;
    PERFORM laterq.save_cursor(g);
    COMMIT;
END $$;

-- Takes from the lanes, or in a group without lanes the repeats whose time has come.
CREATE OR REPLACE FUNCTION laterq.take_queued(p_rules laterq.groups, b laterq.batch, p_now bigint)
RETURNS laterq.batch LANGUAGE plpgsql AS $$
DECLARE
    g laterq.cursors := b.g;
    handouts laterq.handout[] := b.handouts;
    room bigint := b.room;
    bytes_left bigint := b.bytes_left;
    reads_left bigint := b.room + 5000;
    most bigint := b.room;
    in_turn record;
    heads laterq.deliveries[];
    head record;
    has_expired boolean;
    d laterq.deliveries;
    changed laterq.deliveries[];
BEGIN
    WHILE (g.has_lanes OR g.repeats_from <= p_now)
        AND room > 0 AND bytes_left >= 0 AND reads_left > 0
    LOOP
        IF g.has_lanes THEN
            SELECT * INTO in_turn FROM laterq.next_in_turn(p_rules, g, most, p_now);
            g := in_turn.g;
            heads := in_turn.heads;
            EXIT WHEN heads IS NULL;
        ELSE
            heads := ARRAY(
                SELECT r::laterq.deliveries FROM laterq.repeats(g.group_id, g.repeats_from, p_now) r
                LIMIT most);
        END IF;
        changed := '{}';
        has_expired := false;
        FOR head IN
            SELECT h.d, x.*
            FROM (SELECT unnest(heads) AS d) h, laterq.messages_by_id(ARRAY[(h.d).message_id]) x
        LOOP
            d := head.d;
            IF d.can_expire AND p_now - head.expires_after_ms > head.due_at THEN
                changed :=
                    array_append(changed, laterq.as_dead_letter(d, rust.DeadReason.Expired, p_now));
                has_expired := true;
                -- The key's next message may belong ahead of the others.
                EXIT WHEN d.key_digest IS NOT NULL;
                CONTINUE;
            END IF;
            -- The tenant of an expired message has not had its turn yet.
            EXIT WHEN has_expired AND g.has_lanes;
            bytes_left := bytes_left - laterq.size(head.key, head.tag, head.content);
            EXIT WHEN bytes_left < 0;
            d.stage := 'leased';
            d.at := (b.lease).at;
            d.token := (b.lease).token;
            d.attempt := d.next_attempt;
            d.began_at := p_now;
            changed := array_append(changed, d);
            handouts := array_append(handouts, ROW(d.joined_at, d.seq, d.attempt,
                laterq.shown_id(head.id, head.created_at, head.foreign_id), head.created_at,
                head.due_at, head.expires_after_ms, head.key, head.tag, head.content
            )::laterq.handout);
            room := room - 1;
        END LOOP;
        reads_left := reads_left - cardinality(changed) - 10;
        -- What was read beyond an expired message is read again, so that must be little.
        most := least(room, 2 * cardinality(changed) + 10);
        g := laterq.update_deliveries(p_rules, g, changed, p_now, true);
        CONTINUE WHEN g.has_lanes;
        g.repeats_from := (
            SELECT r.at FROM laterq.repeats(g.group_id, g.repeats_from, laterq.never()) r LIMIT 1);
    END LOOP;
    RETURN ROW(g, b.lease, room, bytes_left, handouts)::laterq.batch;
END $$;

CREATE OR REPLACE FUNCTION laterq.take_from_timeline(
    p_rules laterq.groups, b laterq.batch, p_timeline laterq.lines, p_now bigint
) RETURNS laterq.batch LANGUAGE plpgsql AS $$
DECLARE
    g laterq.cursors := b.g;
    handouts laterq.handout[] := b.handouts;
    room bigint := b.room;
    bytes_left bigint := b.bytes_left;
    most_reads bigint := b.room + 5000;
    reads bigint := 0;
    seen_to bigint := greatest(g.sought_to, g.replay_to);
    m laterq.messages;
    lease laterq.deliveries := b.lease;
    d laterq.deliveries;
    taken laterq.deliveries[] := '{}'::laterq.deliveries[];
    held bytea[] := '{}'::bytea[];
    has_expired boolean := false;
BEGIN
    FOR m IN
        SELECT * FROM laterq.timeline_between(
            p_timeline.topic_id, g.joined_at, g.seq, p_timeline.watermark, p_timeline.frontier)
        LIMIT most_reads
    LOOP
        reads := reads + 1;
        CONTINUE WHEN p_rules.tags IS NOT NULL AND (m.tag = any(p_rules.tags)) IS NOT true;
        d := lease;
        IF m.joined_at <= seen_to THEN
            IF m.joined_at <= g.replay_to THEN
                CONTINUE WHEN EXISTS (
                    SELECT FROM laterq.delivery_at(g.group_id, m.joined_at, m.seq));
            END IF;
            d.is_first := false;
        END IF;
        d.joined_at := m.joined_at;
        d.seq := m.seq;
        d.message_id := m.id;
        IF p_rules.is_ordered AND coalesce(m.order_key, m.key) IS NOT NULL THEN
            d.key_digest := laterq.key_digest(p_rules, m.order_key, m.key);
            d.is_plain := false;
            IF d.key_digest = any(held) OR laterq.is_key_held(d.key_digest) THEN
                d.stage := 'behind';
            END IF;
        END IF;
        IF d.stage = 'leased' AND p_now - m.expires_after_ms > m.due_at THEN
            d := laterq.as_dead_letter(d, rust.DeadReason.Expired, p_now);
            d.key_digest := NULL;
            has_expired := true;
        END IF;
        IF d.stage <> 'leased' THEN
            d.attempt := 0;
            d.token := NULL;
            d.is_plain := false;
            d.is_first := false;
            taken := array_append(taken, d);
            CONTINUE;
        END IF;
        bytes_left := bytes_left - laterq.size(m.key, m.tag, m.content);
        IF bytes_left < 0 THEN
            -- The cursor stops just short of it.
            m.seq := m.seq - 1;
            reads := reads - 1;
            EXIT;
        END IF;
        IF d.key_digest IS NOT NULL THEN
            held := array_append(held, d.key_digest);
        END IF;
        taken := array_append(taken, d);
        handouts := array_append(handouts, ROW(m.joined_at, m.seq, 1,
            laterq.shown_id(m.id, m.created_at, m.foreign_id), m.created_at, m.due_at,
            m.expires_after_ms, m.key, m.tag, m.content)::laterq.handout);
        room := room - 1;
        EXIT WHEN room = 0;
    END LOOP;
    IF room > 0 AND bytes_left >= 0 AND reads < most_reads THEN
        m.joined_at := p_timeline.watermark;
        m.seq := p_timeline.frontier;
    END IF;
    IF has_expired THEN
        PERFORM laterq.record_deaths(p_rules, taken);
    END IF;
    g := laterq.advance_cursor(g, m.joined_at, m.seq, reads);
    IF room < b.room AND cardinality(taken) = b.room - room THEN
        -- All are leases, so they need not be read again to be counted.
        INSERT INTO laterq.deliveries SELECT * FROM unnest(taken);
        g.latest := greatest(g.latest, p_now);
        g.leased_at_most := g.leased_at_most + cardinality(taken);
        g.leases_from := least(g.leases_from, lease.at);
    ELSE
        g := laterq.insert_deliveries(g, taken, p_now);
    END IF;
    RETURN ROW(g, lease, room, bytes_left, handouts)::laterq.batch;
END $$;
