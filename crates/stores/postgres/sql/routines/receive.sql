-- Handing messages out.

-- `next_at` and `needs_bytes` are for an empty reply, and the first is at most p_sleep_ms away.
-- `is_recent` says that a message may not be safe yet. p_recent is from `confirm`. With a standby
-- that can be any message, as a commit's wait for it can be cancelled.
-- `is_unsorted` says that it has left work for upkeep.
CREATE OR REPLACE PROCEDURE laterq.receive(
    p_now_us bigint, p_topic text, p_group text, p_max bigint, p_bytes bigint, p_lease_ms bigint,
    p_token bigint, p_sleep_ms bigint, p_recent text, p_has_standby boolean,
    OUT lease_until bigint, OUT next_at bigint, OUT needs_bytes bigint, OUT is_recent boolean,
    OUT is_unsorted boolean, OUT joined_ats bigint[], OUT seqs bigint[], OUT attempts integer[],
    OUT ids text[], OUT created_ats bigint[], OUT due_ats bigint[], OUT expiries bigint[],
    OUT keys bytea[], OUT tags bytea[], OUT contents bytea[]
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    recent xid[] := p_recent::xid[];
    topic_id bigint;
    rules laterq.groups;
    timeline laterq.lines;
    g laterq.cursors;
    batch laterq.batch;
    room bigint;
    bytes_left bigint := p_bytes;
    taken bigint;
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
    IF room > 0 AND rules.tags IS NULL AND NOT rules.is_ordered AND NOT g.has_lanes
        AND (g.repeats_from <= now_ms) IS NOT true
        AND g.joined_at > greatest(g.sought_to, g.replay_to)
        AND (g.joined_at, g.seq) < (timeline.watermark, timeline.frontier) THEN
        -- The usual case in one statement: the next messages all fit, and none has expired.
        WITH next AS MATERIALIZED (
            SELECT m.id, m.joined_at, m.seq, m.created_at, m.due_at, m.expires_after_ms, m.key,
                m.tag, m.content, m.foreign_id, m.xmin AS writer
            FROM laterq.messages m
            WHERE m.topic_id = rules.topic_id AND m.cancelled_at IS NULL
                AND (m.joined_at, m.seq) > (g.joined_at, g.seq)
                AND (m.joined_at, m.seq) <= (timeline.watermark, timeline.frontier)
            ORDER BY m.joined_at, m.seq LIMIT room
        ), verdict AS MATERIALIZED (
            SELECT sum(laterq.size(n.key, n.tag, n.content)) <= p_bytes
                AND bool_or(now_ms - n.expires_after_ms > n.due_at) IS NOT true AS can_go
            FROM next n
        ), leased AS (
            INSERT INTO laterq.deliveries (group_id, joined_at, seq, message_id, at, since, token,
                stage, attempt, next_attempt, is_plain, can_expire, is_first)
            SELECT rules.id, n.joined_at, n.seq, n.id, lease_until, now_ms, p_token, 'leased', 1, 1,
                true, true, true
            FROM next n WHERE (SELECT v.can_go FROM verdict v)
        )
        SELECT count(*), array_agg(n.joined_at), array_agg(n.seq), array_agg(1),
            array_agg(laterq.shown_id(n.id, n.created_at, n.foreign_id)), array_agg(n.created_at),
            array_agg(n.due_at), array_agg(n.expires_after_ms), array_agg(n.key), array_agg(n.tag),
            array_agg(n.content), bool_or(laterq.is_recent(n.writer, recent)
                AND (p_has_standby OR laterq.is_delayed(n.created_at, n.due_at)))
        INTO taken, joined_ats, seqs, attempts, ids, created_ats, due_ats, expiries, keys, tags,
            contents, is_recent
        FROM next n WHERE (SELECT v.can_go FROM verdict v);
    END IF;
    IF taken > 0 THEN
        g.joined_at := CASE WHEN taken < room THEN timeline.watermark ELSE joined_ats[taken] END;
        g.seq := CASE WHEN taken < room THEN timeline.frontier ELSE seqs[taken] END;
        g.passed := g.passed + taken;
        g.latest := greatest(g.latest, now_ms);
        g.leased_at_most := g.leased_at_most + taken;
        g.leases_from := least(g.leases_from, lease_until);
    ELSE
        batch := laterq.take(rules, g, timeline, room, p_bytes, lease_until, p_token, now_ms);
        g := batch.g;
        taken := room - batch.room;
        bytes_left := batch.bytes_left;
        IF taken > 0 THEN
            SELECT array_agg(h.joined_at), array_agg(h.seq), array_agg(h.attempt), array_agg(h.id),
                array_agg(h.created_at), array_agg(h.due_at), array_agg(h.expires_after_ms),
                array_agg(h.key), array_agg(h.tag), array_agg(h.content)
            INTO joined_ats, seqs, attempts, ids, created_ats, due_ats, expiries, keys, tags,
                contents
            FROM unnest(batch.handouts) h;
            is_recent := EXISTS (
                SELECT FROM unnest(joined_ats, seqs, created_ats, due_ats)
                    h (joined_at, seq, created_at, due_at), LATERAL (
                    SELECT m.xmin FROM laterq.messages m
                    WHERE m.topic_id = rules.topic_id AND m.cancelled_at IS NULL
                        AND m.joined_at = h.joined_at AND m.seq = h.seq
                    OFFSET 0) m
                WHERE laterq.is_recent(m.xmin, recent)
                    AND (p_has_standby OR laterq.is_delayed(h.created_at, h.due_at)));
        END IF;
    END IF;

    IF taken > 0 THEN
        IF rules.rate IS NOT NULL THEN
            g.tokens := g.tokens - taken;
        END IF;
    ELSIF bytes_left < 0 THEN
        needs_bytes := p_bytes - bytes_left;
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
