-- Sorting a group's due messages into lanes, and choosing among the lanes.

-- The deliveries from before a group sorts are all of the plain lane. `catch_up` counts them.
CREATE OR REPLACE FUNCTION laterq.begin_lanes(g laterq.cursors) RETURNS laterq.cursors
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT g.has_lanes THEN
        g.has_lanes := true;
        g.count_after := '{0, 0}';
    END IF;
    RETURN g;
END $$;

CREATE OR REPLACE FUNCTION laterq.count_plain_lane(
    p_rules laterq.groups, g laterq.cursors, p_now bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
DECLARE
    step CONSTANT integer := 5000;
    counted laterq.deliveries[];
BEGIN
    WITH next AS MATERIALIZED (
        SELECT d.ctid AS row_id, d.joined_at, d.seq FROM laterq.deliveries d
        WHERE d.group_id = g.group_id
            AND (d.joined_at, d.seq) > (g.count_after[1], g.count_after[2])
        ORDER BY d.joined_at, d.seq LIMIT step
    ), marked AS (
        UPDATE laterq.deliveries d SET tenant = '', priority = 0, is_plain = false
        WHERE d.ctid = any(ARRAY(SELECT n.row_id FROM next n)) RETURNING d
    )
    SELECT CASE WHEN count(*) = step THEN max(ARRAY[n.joined_at, n.seq]) END,
        ARRAY(SELECT m.d FROM marked m)
    INTO g.count_after, counted FROM next n;
    RETURN laterq.update_tenants(p_rules, g, NULL, counted, NULL, NULL, p_now);
END $$;

-- A group that no longer sorts has only the plain lane, and drops it once nothing in it is sorted.
CREATE OR REPLACE FUNCTION laterq.end_lanes(g laterq.cursors) RETURNS laterq.cursors
LANGUAGE plpgsql AS $$
BEGIN
    g.sorted_from := laterq.first_sorted(g);
    IF g.sorted_from IS NULL THEN
        DELETE FROM laterq.tenants t WHERE t.group_id = g.group_id;
        SELECT false, '{}'::bigint[], NULL::bigint INTO g.has_lanes, g.turns_from, g.wakes_from;
    END IF;
    RETURN g;
END $$;

-- The position of the earliest sorted message in any lane.
CREATE OR REPLACE FUNCTION laterq.first_sorted(g laterq.cursors) RETURNS bigint[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT ARRAY[d.joined_at, d.seq] FROM laterq.deliveries d
        WHERE g.sorted_from IS NOT NULL AND d.group_id = g.group_id AND d.at = laterq.never()
            AND (d.joined_at, d.seq) >= (g.sorted_from[1], g.sorted_from[2])
        ORDER BY d.joined_at, d.seq LIMIT 1);
END $$;

-- Advances the cursor over the next due messages. Each joins its lane, or waits behind its key.
CREATE OR REPLACE FUNCTION laterq.sort_step(
    p_rules laterq.groups, g laterq.cursors, p_timeline laterq.lines, p_now bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
DECLARE
    reads bigint;
    reached bigint[];
    sorted laterq.deliveries[];
BEGIN
    IF (g.joined_at, g.seq) >= (p_timeline.watermark, p_timeline.frontier) THEN
        RETURN g;
    END IF;
    WITH next AS MATERIALIZED (
        SELECT m.id, m.joined_at, m.seq, laterq.tenant_digest(m.tenant) AS tenant, m.priority,
            laterq.key_digest(p_rules, m.order_key, m.key),
            p_rules.tags IS NULL OR m.tag = any(p_rules.tags) AS is_taken
        FROM laterq.timeline_between(
            p_timeline.topic_id, g.joined_at, g.seq, p_timeline.watermark, p_timeline.frontier) m
        LIMIT rust.SORTED_AT_ONCE
    ), added AS (
        INSERT INTO laterq.deliveries AS d (group_id, joined_at, seq, message_id, since, stage,
            attempt, next_attempt, is_plain, can_expire, key_digest, tenant, priority, at)
        SELECT g.group_id, n.joined_at, n.seq, n.id, p_now, 'behind', 0, 1, false, true,
            n.key_digest, n.tenant, coalesce(n.priority, 0),
            CASE WHEN laterq.must_wait(n.key_digest,
                row_number() OVER (PARTITION BY n.key_digest ORDER BY n.joined_at, n.seq))
                THEN 0 ELSE laterq.never() END
        FROM next n WHERE n.is_taken AND (n.joined_at > g.replay_to
            OR NOT EXISTS (SELECT FROM laterq.delivery_at(g.group_id, n.joined_at, n.seq)))
        RETURNING d
    )
    SELECT count(*), max(ARRAY[n.joined_at, n.seq]), ARRAY(SELECT a.d FROM added a)
    INTO reads, reached, sorted FROM next n;
    IF reads < rust.SORTED_AT_ONCE THEN
        reached := ARRAY[p_timeline.watermark, p_timeline.frontier];
    END IF;
    g := laterq.advance_cursor(g, reached[1], reached[2], reads);
    RETURN laterq.count_in_lanes(p_rules, g, sorted, p_now);
END $$;

-- Whether the nth of some new deliveries with this key waits behind it.
CREATE OR REPLACE FUNCTION laterq.must_wait(p_key_digest bytea, n bigint) RETURNS boolean
LANGUAGE sql AS $$
    SELECT CASE WHEN p_key_digest IS NULL THEN false WHEN n > 1 THEN true
        ELSE laterq.is_key_held(p_key_digest) END
$$;

-- For deliveries that have just been inserted.
CREATE OR REPLACE FUNCTION laterq.count_in_lanes(
    p_rules laterq.groups, g laterq.cursors, p_new laterq.deliveries[], p_now bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(p_new) = 0 THEN
        RETURN g;
    END IF;
    g.latest := greatest(g.latest, p_now);
    g := laterq.count_deliveries(g, p_new, 1);
    RETURN laterq.update_tenants(p_rules, g, NULL, p_new, NULL, NULL, p_now);
END $$;

-- Sorts a step for one of the groups that a receive has left unsorted.
CREATE OR REPLACE PROCEDURE laterq.sort_backlog(p_now_us bigint) LANGUAGE plpgsql AS $$
DECLARE
    chosen laterq.unsorted;
    rules laterq.groups;
    g laterq.cursors;
    timeline laterq.lines;
    has_more boolean;
BEGIN
    CALL laterq.begin_step('off');
    SELECT * INTO chosen FROM laterq.unsorted ORDER BY random() LIMIT 1;
    IF EXISTS (SELECT FROM laterq.topics t WHERE t.id = chosen.topic_id AND t.name IS NOT NULL) THEN
        CALL laterq.enter_group(
            chosen.topic_id, chosen.name, p_now_us / 1000, 'off', rules, g, timeline);
    END IF;
    IF g.is_sorting AND NOT rules.is_paused AND rules.clear_after IS NULL
        AND timeline.moving IS NULL THEN
        g := laterq.sort_step(rules, g, timeline, p_now_us / 1000);
        has_more := (g.joined_at, g.seq) < (timeline.watermark, timeline.frontier);
    END IF;
    PERFORM laterq.save_cursor(g) WHERE rules.id IS NOT NULL;
    DELETE FROM laterq.unsorted u
    WHERE has_more IS NOT true AND u.topic_id = chosen.topic_id AND u.name = chosen.name;
    COMMIT;
END $$;

-- Up to p_most deliveries of the highest priority that has any, in the order to hand them out: the
-- first of each tenant by its turn, then the second of each, and so on. NULL if there are none.
CREATE OR REPLACE FUNCTION laterq.next_in_turn(
    p_rules laterq.groups, INOUT g laterq.cursors, p_most bigint, p_now bigint,
    OUT heads laterq.deliveries[]
) LANGUAGE plpgsql AS $$
DECLARE
    top smallint := rust.MAX_PRIORITY::smallint;
    queue laterq.tenants[];
    share bigint;
BEGIN
    WHILE top >= 0 AND heads IS NULL LOOP
        IF g.turns_from[top + 1] IS NULL THEN
            top := top - 1;
            CONTINUE;
        END IF;
        queue := ARRAY(
            SELECT t FROM laterq.tenants t
            WHERE t.group_id = g.group_id AND t.priority = top AND t.turn >= g.turns_from[top + 1]
            ORDER BY t.turn LIMIT p_most);
        g.turns_from[top + 1] := (queue[1]).turn;
        CONTINUE WHEN cardinality(queue) = 0;
        share := (p_most - 1) / cardinality(queue) + 1;
        SELECT array_agg(next.d) INTO heads FROM (
            SELECT h.d FROM unnest(queue) t, unnest(t.lanes) l, LATERAL (
                SELECT own.d, row_number() OVER () AS round FROM (
                    SELECT r::laterq.deliveries AS d FROM laterq.lane_from(
                        laterq.lane_id(g.group_id, t.digest, top), l.repeat, p_now) r
                    UNION ALL
                    SELECT r::laterq.deliveries FROM laterq.lane_from(
                        laterq.lane_id(g.group_id, t.digest, top), l.first, laterq.never()) r
                    LIMIT greatest(least(share, p_rules.tenant_concurrency - t.leased, floor(
                        laterq.tenant_tokens(p_rules.tenant_rate, t.tokens, t.filled_at, p_now)
                    )), 0)
                ) own
            ) h
            WHERE l.priority = top ORDER BY h.round, t.turn LIMIT p_most
        ) next;
        IF heads IS NULL THEN
            -- They got their turns at a later time than this call's.
            g := laterq.update_tenants(
                p_rules, g, NULL, NULL, NULL, ARRAY(SELECT t.digest FROM unnest(queue) t), p_now);
        END IF;
    END LOOP;
END $$;
