-- The tenants of a group that has lanes: their counts, their limits and their turns.
--
-- A tenant that could be handed a message has a turn, at its highest priority that has one ready.
-- Any other has none, so a receive never reads it. A change to its deliveries, or the time in
-- `wakes_at`, gives it a turn again. All of it runs under the group's lock.

-- A tenant's name may be longer than an index entry.
CREATE OR REPLACE FUNCTION laterq.tenant_digest(p_name bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(substr(sha256(p_name), 1, 16), '')
$$;

-- A tenant's allowance under `tenant_rate`, or NULL without one.
CREATE OR REPLACE FUNCTION laterq.tenant_tokens(
    p_rate float8, p_tokens float8, p_filled_at bigint, p_now bigint
) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT least(coalesce(p_tokens, 1) + greatest(p_now - p_filled_at, 0) / 1e3::float8 * p_rate,
        1 + p_rate * rust.RATE_SAVED_SECONDS)
$$;

-- A lane from this at, joined_at and seq on, up to an at.
CREATE OR REPLACE FUNCTION laterq.lane_from(p_lane_id bytea, p_from bigint[], p_to bigint)
RETURNS SETOF laterq.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.deliveries d
    WHERE p_from IS NOT NULL AND laterq.lane_id(d.group_id, d.tenant, d.priority) = p_lane_id
        AND d.tenant IS NOT NULL AND (d.stage = 'repeat' OR d.at = laterq.never())
        AND (d.at, d.joined_at, d.seq) >= (p_from[1], p_from[2], p_from[3]) AND d.at <= p_to
    ORDER BY d.at, d.joined_at, d.seq
$$;

-- Rewrites the tenants whose deliveries have changed from p_before to p_after, and the p_others.
-- In a hand-out, each of p_after whose stage is among p_turns sends its tenant to the back, in that
-- order, and a lease spends its allowance.
CREATE OR REPLACE FUNCTION laterq.update_tenants(
    p_rules laterq.groups, g laterq.cursors, p_before laterq.deliveries[],
    p_after laterq.deliveries[], p_turns laterq.stage[], p_others bytea[], p_now bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
DECLARE
    rate float8 := p_rules.tenant_rate;
    -- A look for a missing row steps over all its dead versions, so an idle one is kept a while.
    idle_ms CONSTANT bigint := 60000;
BEGIN
    WITH changes AS (
        SELECT d.tenant, d.priority, d.message_id, d.stage, -1 AS sign, NULL::bigint[] AS place,
            NULL::bigint AS served
        FROM unnest(p_before) d
        UNION ALL
        SELECT d.tenant, d.priority, d.message_id, d.stage, 1, ARRAY[d.at, d.joined_at, d.seq],
            CASE WHEN d.stage = any(p_turns) THEN d.ordinality END
        FROM unnest(p_after) WITH ORDINALITY d
        UNION ALL
        SELECT unnest(p_others), NULL, NULL, NULL, 0, NULL, NULL
    ), by_lane AS (
        SELECT c.tenant, min(c.message_id) AS message_id,
            sum(c.sign) FILTER (WHERE c.stage = 'leased') AS leased,
            sum(c.sign) FILTER (WHERE c.stage = 'behind') AS behind,
            count(c.served) FILTER (WHERE c.stage = 'leased') AS served,
            max(c.served) AS last_served,
            -- A turn of 0 gives up the one that it had.
            ROW(c.priority, max(c.served) * 0, min(c.place) FILTER (WHERE c.stage = 'repeat'),
                min(c.place) FILTER (WHERE c.place[1] = laterq.never()))::laterq.lane AS lane
        FROM changes c GROUP BY c.tenant, c.priority
    ), by_tenant AS (
        SELECT l.tenant, min(l.message_id) AS message_id, sum(l.leased)::bigint AS leased,
            sum(l.behind)::bigint AS behind, sum(l.served)::bigint AS served,
            array_agg(l.lane) AS lanes,
            g.turns + row_number() OVER (ORDER BY max(l.last_served) NULLS FIRST, min(l.message_id))
                AS new_turn
        FROM by_lane l GROUP BY l.tenant
    ), counted AS (
        SELECT c.tenant, c.new_turn, old.row_id, old.lanes || c.lanes AS lanes,
            coalesce(old.name, (SELECT m.tenant FROM laterq.messages m WHERE m.id = c.message_id))
                AS name,
            coalesce(old.leased, 0) + coalesce(c.leased, 0) AS leased,
            coalesce(old.behind, 0) + coalesce(c.behind, 0) AS behind,
            CASE WHEN c.served = 0 THEN old.tokens
                ELSE laterq.tenant_tokens(rate, old.tokens, old.filled_at, p_now) - c.served END
                AS tokens,
            -- A node whose clock is a little behind must not give the same time again.
            CASE WHEN old.filled_at > p_now + rust.CLOCK_SLACK_MS THEN p_now
                WHEN c.served = 0 OR rate IS NULL THEN old.filled_at
                ELSE greatest(old.filled_at, p_now) END AS filled_at
        FROM by_tenant c LEFT JOIN LATERAL (
            SELECT t.ctid AS row_id, t.* FROM laterq.tenants t
            WHERE t.group_id = g.group_id AND t.digest = c.tenant ORDER BY t.version DESC LIMIT 1
        ) old ON true OFFSET 0
    ), limited AS MATERIALIZED (
        SELECT t.*, (t.leased >= p_rules.tenant_concurrency) IS true AS is_full,
            CASE WHEN laterq.tenant_tokens(rate, t.tokens, t.filled_at, p_now) < 1 THEN greatest(
                t.filled_at + floor(least((1 - t.tokens) / rate * 1000, 1e15))::bigint, p_now + 1)
            END AS rested_at
        FROM counted t
    ), replaced AS (
        DELETE FROM laterq.tenants t WHERE t.ctid = any(ARRAY(SELECT l.row_id FROM limited l))
    ), written AS (
        INSERT INTO laterq.tenants AS w (group_id, topic_id, digest, version, name, leased, behind,
            tokens, filled_at, lanes, priority, turn, wakes_at, forget_at)
        SELECT g.group_id, p_rules.topic_id, t.tenant, t.new_turn, t.name, t.leased, t.behind,
            t.tokens, t.filled_at, own.lanes, own.top[1], own.top[2],
            CASE WHEN own.lanes IS NOT NULL AND NOT t.is_full
                THEN coalesce(t.rested_at, own.repeat_at) END,
            CASE WHEN own.lanes IS NULL AND t.leased = 0 AND t.behind = 0
                THEN greatest(t.rested_at + 1, p_now + idle_ms) END
        FROM limited t, LATERAL (
            SELECT array_agg(ROW(l.priority, ready.turn, l.repeat, l.first)::laterq.lane) AS lanes,
                max(ARRAY[l.priority, ready.turn]) FILTER (WHERE ready.turn IS NOT NULL) AS top,
                min(l.repeat[1]) FILTER (WHERE l.repeat[1] > p_now) AS repeat_at
            FROM (
                SELECT b.priority, b.turn,
                    (SELECT ARRAY[d.at, d.joined_at, d.seq]
                    FROM laterq.lane_from(b.id, b.repeat, laterq.never() - 1) d LIMIT 1) AS repeat,
                    (SELECT ARRAY[d.at, d.joined_at, d.seq]
                    FROM laterq.lane_from(b.id, b.first, laterq.never()) d LIMIT 1) AS first
                FROM (
                    SELECT k.priority, laterq.lane_id(g.group_id, t.tenant, k.priority) AS id,
                        min(k.turn) AS turn, min(k.repeat) AS repeat, min(k.first) AS first
                    FROM unnest(t.lanes) k GROUP BY k.priority
                ) b OFFSET 0
            ) l, LATERAL (
                SELECT CASE WHEN NOT t.is_full AND t.rested_at IS NULL
                    AND (l.first IS NOT NULL OR l.repeat[1] <= p_now)
                    THEN coalesce(nullif(l.turn, 0), t.new_turn) END AS turn
            ) ready
            WHERE l.repeat IS NOT NULL OR l.first IS NOT NULL
        ) own
        RETURNING w.priority, w.turn, w.wakes_at
    )
    SELECT g.turns + count(*), least(g.wakes_from, min(w.wakes_at)), ARRAY(
        SELECT least(g.turns_from[p + 1], (SELECT min(v.turn) FROM written v WHERE v.priority = p))
        FROM generate_series(0, rust.MAX_PRIORITY) p), least(g.sorted_from, (
        SELECT min(ARRAY[d.joined_at, d.seq]) FROM unnest(p_after) d WHERE d.at = laterq.never()))
    INTO g.turns, g.wakes_from, g.turns_from, g.sorted_from FROM written w;
    RETURN g;
END $$;

-- Looks again at the next tenants whose `wakes_at` has come.
CREATE OR REPLACE FUNCTION laterq.wake_tenants(
    p_rules laterq.groups, g laterq.cursors, p_now bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
BEGIN
    IF g.wakes_from <= p_now THEN
        g := laterq.update_tenants(p_rules, g, NULL, NULL, NULL, ARRAY(
            SELECT t.digest FROM laterq.tenants t
            WHERE t.group_id = g.group_id AND t.wakes_at BETWEEN g.wakes_from AND p_now
            ORDER BY t.wakes_at LIMIT rust.SORTED_AT_ONCE), p_now);
        g.wakes_from := (
            SELECT t.wakes_at FROM laterq.tenants t
            WHERE t.group_id = g.group_id AND t.wakes_at >= g.wakes_from
            ORDER BY t.wakes_at LIMIT 1);
    END IF;
    RETURN g;
END $$;

-- Looks again at the next of all tenants, after the limits have changed or the clock was put back.
CREATE OR REPLACE FUNCTION laterq.review_tenants(
    p_rules laterq.groups, g laterq.cursors, p_now bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
DECLARE
    step CONSTANT integer := 2000;
    digests bytea[] := ARRAY(
        SELECT t.digest FROM laterq.tenants t
        WHERE t.group_id = g.group_id AND t.digest >= g.review_from ORDER BY t.digest LIMIT step);
BEGIN
    g.review_from := digests[step];
    RETURN laterq.update_tenants(p_rules, g, NULL, NULL, NULL, digests, p_now);
END $$;

-- Removes the next tenants that have been idle for long. It needs no group's lock, as a missing
-- row stands for an idle tenant.
CREATE OR REPLACE FUNCTION laterq.forget_tenants(
    INOUT ledger laterq.ledgers, p_now bigint, OUT is_done boolean
) LANGUAGE plpgsql AS $$
DECLARE
    step CONSTANT integer := 5000;
BEGIN
    WITH gone AS (
        DELETE FROM laterq.tenants t WHERE t.ctid = any(ARRAY(
            SELECT r.ctid FROM laterq.tenants r
            WHERE r.topic_id = ledger.topic_id AND r.forget_at BETWEEN ledger.tenants_from AND p_now
            ORDER BY r.forget_at LIMIT step FOR UPDATE SKIP LOCKED))
        RETURNING t.forget_at
    )
    -- It follows a time that stands still on an idle topic, whose ledger is then not written.
    SELECT count(*) < step, greatest(ledger.tenants_from, max(gone.forget_at),
        CASE WHEN count(*) < step THEN least(ledger.folded_at, p_now) END)
    INTO is_done, ledger.tenants_from FROM gone;
END $$;

-- Part 0 of the counts by tenant is their own rows, 1 the repeats whose time has come, and 2 what
-- is still unsorted. Each row says how far it reaches; a part has ended once it gives none.
CREATE OR REPLACE FUNCTION laterq.count_tenants(
    p_now_us bigint, p_topic text, p_group text, p_part bigint, p_after bigint[], p_from bytea,
    p_limit bigint
) RETURNS TABLE ("position" bigint[], next_from bytea, tenant bytea, ready bigint, leased bigint)
LANGUAGE plpgsql AS $$
DECLARE
    timeline laterq.lines;
    rules laterq.groups;
    g laterq.cursors;
    after bigint[];
BEGIN
    PERFORM laterq.pin_plans();
    timeline := laterq.read_timeline(laterq.find_topic(p_topic));
    rules := laterq.find_group(timeline.topic_id, p_group);
    g := laterq.read_cursor(rules.id);
    IF p_part = 0 THEN
        RETURN QUERY SELECT p_after, t.digest || '\x00'::bytea, t.name, t.behind, t.leased
        FROM laterq.tenants t
        WHERE rules.clear_after IS NULL AND t.group_id = rules.id AND t.digest >= p_from
        ORDER BY t.digest LIMIT p_limit;
        RETURN;
    END IF;
    after := greatest(p_after, CASE p_part WHEN 1 THEN ARRAY[g.repeats_from, 0, 0]
        ELSE ARRAY[0, g.joined_at, g.seq] END);
    RETURN QUERY
    WITH seen AS MATERIALIZED (
        (SELECT ARRAY[d.at, d.joined_at, d.seq] AS at,
            (SELECT m.tenant FROM laterq.messages m WHERE m.id = d.message_id) AS name,
            true AS is_ready
        FROM laterq.deliveries d
        WHERE p_part = 1 AND d.group_id = rules.id AND d.stage = 'repeat'
            AND (d.at, d.joined_at, d.seq) > (after[1], after[2], after[3])
            AND d.at <= p_now_us / 1000
        ORDER BY d.at, d.joined_at, d.seq)
        UNION ALL
        -- A seek can put the cursor before dead letters, which are not replayed.
        SELECT ARRAY[0, m.joined_at, m.seq], m.tenant, m.joined_at > g.replay_to OR NOT EXISTS (
            SELECT FROM laterq.delivery_at(rules.id, m.joined_at, m.seq) x
            WHERE (x.d).stage = 'dead')
        FROM laterq.timeline_between(
            timeline.topic_id, after[2], after[3], timeline.watermark, timeline.frontier) m
        WHERE p_part = 2
        LIMIT least(20 * p_limit, 20000)
    )
    SELECT max(s.at), p_from, s.name, count(*) FILTER (WHERE s.is_ready), 0::bigint FROM seen s
    -- The page ends before the tenant that would be one too many.
    WHERE (s.at >= (SELECT min(f.at) FROM seen f GROUP BY f.name ORDER BY 1 OFFSET p_limit LIMIT 1))
        IS NOT true
    GROUP BY s.name ORDER BY 1;
END $$;
