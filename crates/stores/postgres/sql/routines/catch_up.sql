-- Work on all of a group's deliveries, which goes a bounded step at a time.

-- Locks a group and brings its cursor up to now, committing each step but the last. The caller
-- saves the cursor. A missing group gives NULLs.
CREATE OR REPLACE PROCEDURE laterq.enter_group(
    p_topic_id bigint, p_name text, p_now bigint, p_commit text,
    OUT rules laterq.groups, OUT g laterq.cursors, OUT timeline laterq.lines
) LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        PERFORM laterq.take_lock('group ' || p_name, p_topic_id);
        timeline := laterq.read_timeline(p_topic_id);
        SELECT * INTO rules FROM laterq.groups r
        WHERE r.topic_id = p_topic_id AND r.name = p_name AND NOT r.is_deleted;
        IF NOT FOUND THEN
            RETURN;
        END IF;
        g := laterq.read_cursor(rules.id);
        g.is_sorting := timeline.has_lanes
            OR rules.tenant_concurrency IS NOT NULL OR rules.tenant_rate IS NOT NULL;
        IF g.is_sorting AND rules.clear_after IS NULL THEN
            g := laterq.begin_lanes(g);
        END IF;
        g := laterq.catch_up(rules, g, p_now, true);
        EXIT WHEN laterq.is_caught_up(g, p_now);
        PERFORM laterq.save_cursor(g);
        CALL laterq.begin_step(p_commit);
    END LOOP;
END $$;

-- Brings the named group up to now, or with NULL all groups, and keeps no lock.
CREATE OR REPLACE PROCEDURE laterq.catch_up_groups(p_topic_id bigint, p_group text, p_now bigint)
LANGUAGE plpgsql AS $$
DECLARE
    group_name text;
    rules laterq.groups;
    g laterq.cursors;
    timeline laterq.lines;
BEGIN
    FOREACH group_name IN ARRAY laterq.group_names(p_topic_id, p_group) LOOP
        CALL laterq.enter_group(p_topic_id, group_name, p_now, 'off', rules, g, timeline);
        g.latest := greatest(g.latest, p_now);
        PERFORM laterq.save_cursor(g) WHERE rules.id IS NOT NULL;
        CALL laterq.begin_step('off');
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION laterq.group_names(p_topic_id bigint, p_only text) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN p_only IS NULL THEN ARRAY(SELECT r.name FROM laterq.groups_of(p_topic_id) r)
        ELSE ARRAY[p_only] END;
END $$;

CREATE OR REPLACE FUNCTION laterq.is_caught_up(g laterq.cursors, p_now bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT g.count_after IS NULL AND g.restart_after IS NULL AND g.review_from IS NULL
        AND (g.leases_from <= p_now) IS NOT true
$$;

-- A caller that cannot commit between steps has called `catch_up_groups`, so little is left.
CREATE OR REPLACE FUNCTION laterq.catch_up(
    p_rules laterq.groups, g laterq.cursors, p_now bigint, p_is_one_step boolean
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
BEGIN
    -- A call that has waited, or that a move of the test clock has overtaken, only seems to show
    -- a clock that was put back.
    IF p_now + rust.CLOCK_SLACK_MS < g.latest
        AND laterq.present_us() / 1000 + rust.CLOCK_SLACK_MS < g.latest THEN
        g.latest := p_now;
        g.restart_after := CASE WHEN p_rules.clear_after IS NULL THEN '{0, 0}'::bigint[] END;
        g.review_from := CASE WHEN g.has_lanes THEN ''::bytea END;
    END IF;
    WHILE NOT laterq.is_caught_up(g, p_now) LOOP
        g := CASE WHEN g.count_after IS NOT NULL THEN laterq.count_plain_lane(p_rules, g, p_now)
            WHEN g.restart_after IS NOT NULL THEN laterq.restart_waits(p_rules, g, p_now)
            WHEN g.review_from IS NOT NULL THEN laterq.review_tenants(p_rules, g, p_now)
            ELSE laterq.end_leases(p_rules, g, p_now) END;
        EXIT WHEN p_is_one_step;
    END LOOP;
    RETURN g;
END $$;

CREATE OR REPLACE FUNCTION laterq.end_leases(p_rules laterq.groups, g laterq.cursors, p_now bigint)
RETURNS laterq.cursors LANGUAGE plpgsql AS $$
DECLARE
    step CONSTANT integer := 1000;
    d laterq.deliveries;
    changed laterq.deliveries[] := '{}'::laterq.deliveries[];
    ids bigint[];
    lines text[];
BEGIN
    -- Locked, so that none gets its event and is then taken by an ack.
    FOR d IN
        SELECT * FROM laterq.deliveries l
        WHERE l.group_id = g.group_id AND l.stage = 'leased'
            AND l.at BETWEEN g.leases_from AND p_now
        ORDER BY l.at LIMIT step FOR UPDATE
    LOOP
        ids := array_append(ids, d.message_id);
        lines := array_append(lines, laterq.event(d.at, rust.EventKind.LeaseEnded, d.attempt));
        d.error := rust.LEASE_ENDED;
        d.error_id := NULL;
        changed := array_append(changed, laterq.fail(p_rules, d, NULL, d.at * 1000));
    END LOOP;
    IF ids IS NOT NULL THEN
        PERFORM laterq.record_events(p_rules, ids, lines);
    END IF;
    g := laterq.update_deliveries(p_rules, g, changed, p_now);
    g.leases_from := CASE WHEN cardinality(changed) = step THEN d.at
        ELSE (SELECT l.at FROM laterq.leases(g.group_id, p_now + 1, laterq.never()) l LIMIT 1) END;
    RETURN g;
END $$;

-- After the clock has been put back, the leases and backoffs that began later than now begin again.
CREATE OR REPLACE FUNCTION laterq.restart_waits(
    p_rules laterq.groups, g laterq.cursors, p_now bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
DECLARE
    reads_left integer := 1000;
    d laterq.deliveries;
    changed laterq.deliveries[] := '{}'::laterq.deliveries[];
BEGIN
    FOR d IN
        SELECT * FROM laterq.deliveries_after(g.group_id, g.restart_after) LIMIT reads_left
    LOOP
        reads_left := reads_left - 1;
        CONTINUE WHEN d.stage NOT IN ('leased', 'repeat') OR d.since <= p_now;
        d.at := p_now + greatest(d.at - d.since, 0);
        d.began_at := least(d.began_at, p_now);
        changed := array_append(changed, d);
    END LOOP;
    g.restart_after := CASE WHEN reads_left = 0 THEN ARRAY[d.joined_at, d.seq] END;
    RETURN laterq.update_deliveries(p_rules, g, changed, p_now);
END $$;

-- Removes the next of the deliveries that a seek or a deletion has dropped, and returns whether
-- more are left. Until none is, only the group's dead letters count, and it gets no new delivery.
CREATE OR REPLACE FUNCTION laterq.clear_step(p_topic_id bigint, p_name text, p_now bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    step CONSTANT integer := 5000;
    rules laterq.groups;
    last_position bigint[];
    dropped laterq.deliveries[];
    g laterq.cursors;
BEGIN
    PERFORM laterq.take_lock('group ' || p_name, p_topic_id);
    SELECT * INTO rules FROM laterq.groups r WHERE r.topic_id = p_topic_id AND r.name = p_name;
    IF rules.clear_after IS NULL THEN
        RETURN false;
    END IF;
    WITH next AS MATERIALIZED (
        SELECT d.ctid AS row_id, d.joined_at, d.seq, d.stage FROM laterq.deliveries d
        WHERE d.group_id = rules.id
            AND (d.joined_at, d.seq) > (rules.clear_after[1], rules.clear_after[2])
        ORDER BY d.joined_at, d.seq LIMIT step
    ), gone AS (
        DELETE FROM laterq.deliveries d WHERE d.ctid = any(ARRAY(
            SELECT n.row_id FROM next n WHERE rules.is_deleted OR n.stage <> 'dead'))
        RETURNING d
    ), finished AS (
        INSERT INTO laterq.finishes (message_id, topic_id, at)
        SELECT (gone.d).message_id, p_topic_id, p_now FROM gone
    )
    SELECT CASE WHEN count(*) = step THEN max(ARRAY[n.joined_at, n.seq]) END,
        ARRAY(SELECT gone.d FROM gone)
    INTO last_position, dropped FROM next n;
    PERFORM laterq.release_errors(rules.id, ARRAY(SELECT d.error_id FROM unnest(dropped) d));
    g := laterq.read_cursor(rules.id);
    IF g.has_lanes THEN
        PERFORM laterq.save_cursor(
            laterq.update_tenants(rules, g, dropped, NULL, NULL, NULL, p_now));
    ELSIF rules.is_deleted AND last_position IS NULL AND laterq.forget_group(rules.id, step) THEN
        last_position := ARRAY[laterq.never(), 0];
    END IF;
    UPDATE laterq.groups r SET clear_after = last_position WHERE r.id = rules.id;
    -- Without its name, the row has nothing more to tell.
    DELETE FROM laterq.groups r
    WHERE r.id = rules.id AND r.name LIKE '#%' AND last_position IS NULL;
    RETURN last_position IS NOT NULL;
END $$;

-- Removes the next rows that a deleted group has besides deliveries. Returns whether more are left.
CREATE OR REPLACE FUNCTION laterq.forget_group(p_group_id bigint, p_step integer) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM laterq.passes p WHERE p.group_id = p_group_id;
    DELETE FROM laterq.tenants t WHERE t.ctid = any(ARRAY(
        SELECT r.ctid FROM laterq.tenants r WHERE r.group_id = p_group_id LIMIT p_step));
    DELETE FROM laterq.acks a WHERE a.ctid = any(ARRAY(
        SELECT r.ctid FROM laterq.acks r WHERE r.group_id = p_group_id LIMIT p_step));
    RETURN EXISTS (SELECT FROM laterq.tenants t WHERE t.group_id = p_group_id)
        OR EXISTS (SELECT FROM laterq.acks a WHERE a.group_id = p_group_id);
END $$;
