-- Counts and the forecast.
--
-- Producers append tallies, and so never wait for a counter. Each message that falls due is counted
-- once, by the next reader or upkeep. A group's backlog is that count less what its cursor has
-- advanced over.

CREATE OR REPLACE FUNCTION laterq.read_ledger(p_topic_id bigint)
RETURNS laterq.ledgers LANGUAGE plpgsql AS $$
DECLARE
    ledger laterq.ledgers := (
        SELECT l FROM laterq.ledgers l WHERE l.topic_id = p_topic_id
        ORDER BY l.version DESC LIMIT 1);
BEGIN
    IF ledger.version IS NULL THEN
        RAISE 'no such topic' USING ERRCODE = rust.Refusal.NoTopic;
    END IF;
    RETURN ledger;
END $$;

CREATE OR REPLACE FUNCTION laterq.lock_ledger(p_topic_id bigint)
RETURNS laterq.ledgers LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.take_lock('ledger', p_topic_id);
    RETURN laterq.read_ledger(p_topic_id);
END $$;

CREATE OR REPLACE FUNCTION laterq.save_ledger(ledger laterq.ledgers)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM laterq.ledgers l
    WHERE l.topic_id = ledger.topic_id AND l.version = ledger.version AND l <> ledger;
    IF FOUND THEN
        ledger.version := ledger.version + 1;
        INSERT INTO laterq.ledgers SELECT ledger.*;
    END IF;
END $$;

-- Counts what has fallen due. It leaves its last transaction open, with the ledger's lock.
CREATE OR REPLACE PROCEDURE laterq.count_due(p_topic_id bigint) LANGUAGE plpgsql AS $$
DECLARE
    ledger laterq.ledgers;
    step CONSTANT bigint := 100000;
    timeline laterq.lines;
    counted bigint;
    last_position bigint[];
BEGIN
    LOOP
        CALL laterq.begin_step('off');
        ledger := laterq.lock_ledger(p_topic_id);
        timeline := laterq.read_timeline(p_topic_id);
        WITH instants AS (
            SELECT m.joined_at, count(*), max(m.seq) AS seq FROM (
                SELECT b.joined_at, b.seq
                FROM laterq.timeline_between(p_topic_id, ledger.counted_at,
                    ledger.counted_seq, timeline.watermark, timeline.frontier) b LIMIT step
            ) m GROUP BY m.joined_at
        ), tallied AS (
            INSERT INTO laterq.tallies (topic_id, weight, entries, minutes)
            SELECT p_topic_id, -sum(i.count), 1, ARRAY[laterq.minute(i.joined_at, 0)]
            FROM instants i GROUP BY laterq.minute(i.joined_at, 0)
        )
        SELECT coalesce(sum(i.count), 0), max(ARRAY[i.joined_at, i.seq]) INTO counted, last_position
        FROM instants i;
        ledger.due := ledger.due + counted;
        ledger.counted_at :=
            CASE WHEN counted < step THEN timeline.watermark ELSE last_position[1] END;
        ledger.counted_seq :=
            CASE WHEN counted < step THEN timeline.frontier ELSE last_position[2] END;
        PERFORM laterq.save_ledger(ledger);
        EXIT WHEN counted < step;
    END LOOP;
END $$;

-- A topic with all its groups, or with the one that is named, as JSON.
CREATE OR REPLACE PROCEDURE laterq.describe(
    p_now_us bigint, p_topic text, p_group text, OUT info text
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    owner_id bigint;
    ledger laterq.ledgers;
    scheduled bigint;
    group_name text;
    rules laterq.groups;
    g laterq.cursors;
    timeline laterq.lines;
    groups json[] := '{}'::json[];
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, 'off', owner_id);
    CALL laterq.advance_timeline(owner_id, now_ms, true);
    CALL laterq.count_due(owner_id);
    ledger := laterq.read_ledger(owner_id);
    SELECT ledger.scheduled + coalesce(sum(t.weight * t.entries), 0) INTO scheduled
    FROM laterq.tallies t WHERE t.topic_id = owner_id AND t.serial > ledger.folded_to;
    FOREACH group_name IN ARRAY laterq.group_names(owner_id, p_group) LOOP
        CALL laterq.begin_step('off');
        CALL laterq.enter_group(owner_id, group_name, now_ms, 'off', rules, g, timeline);
        CONTINUE WHEN rules.id IS NULL;
        groups := array_append(groups, laterq.describe_group(rules, g, now_ms));
    END LOOP;
    SELECT json_build_object('retention_ms', t.retention_ms, 'dedup_window_ms', t.dedup_window_ms,
        'transfer', t.transfer::json, 'scheduled', scheduled, 'groups', groups)::text
    INTO info FROM laterq.topics t WHERE t.id = owner_id;
    COMMIT;
END $$;

CREATE OR REPLACE FUNCTION laterq.describe_group(
    p_rules laterq.groups, g laterq.cursors, p_now bigint
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    ledger laterq.ledgers := laterq.read_ledger(p_rules.topic_id);
    ready_since bigint;
    unread bigint;
BEGIN
    g := laterq.recount_leases(g);
    g.latest := greatest(g.latest, p_now);
    IF g.passed IS NULL AND (g.joined_at, g.seq) <= (ledger.counted_at, ledger.counted_seq) THEN
        g.passed := ledger.due - (SELECT count(*) FROM laterq.timeline_between(
            p_rules.topic_id, g.joined_at, g.seq, ledger.counted_at, ledger.counted_seq));
    END IF;
    g.repeats_from := (
        SELECT r.at FROM laterq.repeats(g.group_id, g.repeats_from, laterq.never()) r LIMIT 1);
    g.ripe := g.ripe + CASE WHEN p_now < g.ripe_to THEN -1 ELSE 1 END * (
        SELECT count(*) FROM laterq.repeats(g.group_id,
            greatest(least(g.ripe_to, p_now) + 1, g.repeats_from), greatest(g.ripe_to, p_now))
        WHERE g.repeats > 0);
    g.ripe_to := p_now;
    g.sorted_from := laterq.first_sorted(g);
    -- A seek can put the cursor before dead letters, which are not replayed.
    SELECT greatest(ledger.due - g.passed - count(*), 0) INTO unread
    FROM (SELECT FROM laterq.dead_after(g.group_id, g.joined_at, g.seq)
        WHERE g.dead > 0 LIMIT 10000) d;
    SELECT least(g.repeats_from, min(
        CASE WHEN m.joined_at > p_now THEN greatest(m.due_at, m.created_at) ELSE m.joined_at END))
    INTO ready_since
    FROM (VALUES (g.joined_at, g.seq), (g.sorted_from[1], g.sorted_from[2] - 1)) p (at, seq),
        LATERAL (
            SELECT * FROM laterq.timeline_between(
                p_rules.topic_id, p.at, p.seq, ledger.counted_at, ledger.counted_seq)
            LIMIT 1) m;
    PERFORM laterq.save_cursor(g);
    RETURN json_build_object(
        'name', p_rules.name, 'start', p_rules.start, 'settings', p_rules.settings,
        'paused', p_rules.is_paused,
        'ready', unread + g.ripe + g.behind,
        'leased', g.leased_at_most, 'retrying', g.repeats - g.ripe, 'dead', g.dead,
        'lag_ms', greatest(p_now - ready_since, 0));
END $$;

CREATE OR REPLACE PROCEDURE laterq.forecast(
    p_now_us bigint, p_topic text, p_from_minute bigint, p_step_minutes bigint, p_count bigint,
    OUT counts bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    last_minute bigint := p_from_minute + p_step_minutes * p_count - 1;
    owner_id bigint;
    ledger laterq.ledgers;
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, 'off', owner_id);
    CALL laterq.advance_timeline(owner_id, p_now_us / 1000, false);
    CALL laterq.count_due(owner_id);
    ledger := laterq.read_ledger(owner_id);
    counts := ARRAY(
        SELECT sum(c.count) FROM (
            SELECT k.minute, k.count FROM laterq.minutes k WHERE k.topic_id = owner_id
            UNION ALL
            SELECT unnest(t.minutes), t.weight FROM laterq.tallies t
            WHERE t.topic_id = owner_id AND t.serial > ledger.folded_to
            UNION ALL
            SELECT generate_series(p_from_minute, last_minute, p_step_minutes), 0
        ) c
        WHERE c.minute BETWEEN p_from_minute AND last_minute
        GROUP BY (c.minute - p_from_minute) / p_step_minutes
        ORDER BY (c.minute - p_from_minute) / p_step_minutes);
    COMMIT;
END $$;

-- Adds up the tallies that are known to be committed: those from before the frontier was set.
CREATE OR REPLACE FUNCTION laterq.fold_tallies(ledger laterq.ledgers, p_now bigint)
RETURNS laterq.ledgers LANGUAGE plpgsql AS $$
DECLARE
    frontier bigint := (laterq.read_timeline(ledger.topic_id)).frontier;
    emptied bigint[];
BEGIN
    WITH folded AS (
        DELETE FROM laterq.tallies t
        WHERE t.topic_id = ledger.topic_id AND t.serial > ledger.folded_to AND t.serial <= frontier
        RETURNING t.weight, t.entries, t.minutes
    ), summed AS (
        INSERT INTO laterq.minutes AS k
        SELECT ledger.topic_id, f.minute, sum(f.weight)
        FROM (SELECT unnest(folded.minutes) AS minute, folded.weight FROM folded) f
        GROUP BY f.minute HAVING sum(f.weight) <> 0 ORDER BY f.minute
        ON CONFLICT (topic_id, minute) DO UPDATE SET count = k.count + excluded.count
        RETURNING k.minute, k.count
    )
    SELECT ledger.scheduled + coalesce(sum(folded.weight * folded.entries), 0),
        ARRAY(SELECT summed.minute FROM summed WHERE summed.count = 0)
    INTO ledger.scheduled, emptied FROM folded;
    DELETE FROM laterq.minutes k WHERE k.topic_id = ledger.topic_id AND k.minute = any(emptied);
    ledger.folded_to := frontier;
    ledger.folded_at := p_now;
    RETURN ledger;
END $$;
