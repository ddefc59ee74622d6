-- Choosing the messages of a receive one by one, and leasing them.

-- The batch's `room` is what is left of p_room. Its `bytes_left` is negative once a message has not
-- fitted.
CREATE OR REPLACE FUNCTION laterq.take(
    p_rules laterq.groups, g laterq.cursors, p_timeline laterq.lines, p_room bigint, p_bytes bigint,
    p_lease_until bigint, p_token bigint, p_now bigint
) RETURNS laterq.batch LANGUAGE plpgsql AS $$
DECLARE
    lease laterq.deliveries := ROW(p_rules.id, 0, 0, 0, p_lease_until, p_now, p_token,
        'leased'::laterq.stage, 1, 1, true, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true);
    b laterq.batch := ROW(g, lease, p_room, p_bytes, '{}'::laterq.handout[]);
BEGIN
    IF g.has_lanes THEN
        b.g := laterq.wake_tenants(p_rules, g, p_now);
        b := laterq.take_queued(p_rules, b, p_now);
        IF NOT g.is_sorting THEN
            b.g := laterq.end_lanes(b.g);
        END IF;
        IF (b.g).has_lanes THEN
            RETURN b;
        END IF;
    END IF;
    IF g.repeats_from <= p_now THEN
        b := laterq.take_queued(p_rules, b, p_now);
    END IF;
    IF b.room > 0 AND b.bytes_left >= 0 AND ((b.g).repeats_from <= p_now) IS NOT true
        AND (g.joined_at, g.seq) < (p_timeline.watermark, p_timeline.frontier) THEN
        b := laterq.take_from_timeline(p_rules, b, p_timeline, p_now);
    END IF;
    RETURN b;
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
    -- An expired or unwanted message takes no turn, until so many have been dropped that others
    -- would wait long.
    patience CONSTANT bigint := 100;
    dropped bigint := 0;
    in_turn record;
    heads laterq.deliveries[];
    head record;
    last_dropped laterq.deliveries;
    run laterq.deliveries[];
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
        last_dropped := NULL;
        FOR head IN
            SELECT h.d, x.*
            FROM (SELECT unnest(heads) AS d) h, laterq.messages_by_id(ARRAY[(h.d).message_id]) x
        LOOP
            d := head.d;
            IF d.can_expire AND p_now - head.expires_after_ms > head.due_at
                OR p_rules.tags IS NOT NULL AND laterq.is_unwanted(p_rules, d, head.tag) THEN
                changed := array_append(changed, laterq.as_dropped(p_rules, d, head.tag, p_now));
                last_dropped := d;
                dropped := dropped + 1;
                -- The key's next message may belong ahead of the others.
                EXIT WHEN d.key_digest IS NOT NULL;
                CONTINUE;
            END IF;
            EXIT WHEN g.has_lanes AND last_dropped.seq IS NOT NULL AND dropped < patience;
            last_dropped := NULL;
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
        IF g.has_lanes AND last_dropped.seq IS NOT NULL THEN
            run := laterq.dropped_behind(p_rules, last_dropped, patience, p_now);
            changed := changed || run;
            dropped := dropped + cardinality(run);
        END IF;
        reads_left := reads_left - cardinality(changed) - 10;
        -- What was read beyond a dropped message is read again, so that must be little.
        most := least(room, 2 * cardinality(changed) + 10);
        g := laterq.update_deliveries(p_rules, g, changed, p_now,
            CASE WHEN dropped < patience THEN '{leased}'
                ELSE '{leased, dead, done}' END::laterq.stage[]);
        CONTINUE WHEN g.has_lanes;
        g.repeats_from := (
            SELECT r.at FROM laterq.repeats(g.group_id, g.repeats_from, laterq.never()) r LIMIT 1);
    END LOOP;
    RETURN ROW(g, b.lease, room, bytes_left, handouts)::laterq.batch;
END $$;

-- Whether it was taken up under earlier tags, and has neither gone out nor been redriven since.
CREATE OR REPLACE FUNCTION laterq.is_unwanted(
    p_rules laterq.groups, d laterq.deliveries, p_tag bytea
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF d.attempt > 0 OR p_rules.tags IS NULL OR p_tag = any(p_rules.tags) THEN
        RETURN false;
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM laterq.events e
        WHERE e.topic_id = p_rules.topic_id AND e.message_id = d.message_id
            AND e.group_id = p_rules.id AND NOT e.is_first
            AND split_part(substring(e.lines FROM '[^\n]*$'), '"', 2) = rust.EventKind.Redriven);
END $$;

-- What becomes of a delivery that is unwanted, or else has expired.
CREATE OR REPLACE FUNCTION laterq.as_dropped(
    p_rules laterq.groups, d laterq.deliveries, p_tag bytea, p_now bigint
) RETURNS laterq.deliveries LANGUAGE plpgsql AS $$
BEGIN
    IF NOT laterq.is_unwanted(p_rules, d, p_tag) THEN
        RETURN laterq.as_dead_letter(d, rust.DeadReason.Expired, p_now);
    END IF;
    d.stage := 'done';
    d.at := p_now;
    RETURN d;
END $$;

-- The expired and unwanted deliveries that come right after this one in its lane, as dropped.
CREATE OR REPLACE FUNCTION laterq.dropped_behind(
    p_rules laterq.groups, d laterq.deliveries, p_most bigint, p_now bigint
) RETURNS laterq.deliveries[] LANGUAGE plpgsql AS $$
DECLARE
    follower record;
    run laterq.deliveries[] := '{}'::laterq.deliveries[];
BEGIN
    FOR follower IN
        SELECT r::laterq.deliveries AS delivery, x.tag, r.can_expire AND x.is_late AS has_expired
        FROM (
            SELECT * FROM laterq.lane_from(laterq.lane_id(d.group_id, d.tenant, d.priority),
                ARRAY[d.at, d.joined_at, d.seq + 1], greatest(d.at, p_now)) LIMIT p_most
        ) r, LATERAL (
            SELECT m.tag, p_now - m.expires_after_ms > m.due_at AS is_late FROM laterq.messages m
            WHERE m.id = r.message_id OFFSET 0) x
    LOOP
        EXIT WHEN follower.has_expired IS NOT true
            AND NOT laterq.is_unwanted(p_rules, follower.delivery, follower.tag);
        run := array_append(
            run, laterq.as_dropped(p_rules, follower.delivery, follower.tag, p_now));
    END LOOP;
    RETURN run;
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
    g := laterq.insert_deliveries(g, taken, p_now);
    RETURN ROW(g, lease, room, bytes_left, handouts)::laterq.batch;
END $$;
