-- Work on all of a group's deliveries, which goes a bounded step at a time.

-- Locks a group and brings its cursor up to now, committing each step but the last. The caller
-- saves the cursor. Unless the group must exist, a missing one gives NULLs.
CREATE OR REPLACE PROCEDURE laterq.enter_group(
    p_topic_id bigint, p_name text, p_now bigint, p_commit text, p_must_exist boolean,
    OUT rules laterq.groups, OUT g laterq.cursors
) LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        PERFORM laterq.take_lock('group ' || p_name, p_topic_id);
        SELECT * INTO rules FROM laterq.groups r
        WHERE r.topic_id = p_topic_id AND r.name = p_name AND NOT r.is_deleted;
        IF NOT FOUND THEN
            PERFORM laterq.find_group(p_topic_id, p_name) WHERE p_must_exist;
            RETURN;
        END IF;
        g := laterq.catch_up(rules, laterq.read_cursor(rules.id), p_now, true);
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
BEGIN
    FOREACH group_name IN ARRAY laterq.group_names(p_topic_id, p_group) LOOP
        CALL laterq.enter_group(p_topic_id, group_name, p_now, 'off', false, rules, g);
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
    SELECT g.restart_after IS NULL AND (g.leases_from <= p_now) IS NOT true
$$;

-- A caller that cannot commit between steps has called `catch_up_groups`, so little is left.
CREATE OR REPLACE FUNCTION laterq.catch_up(
    p_rules laterq.groups, g laterq.cursors, p_now bigint, p_is_one_step boolean
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
BEGIN
    IF p_now + rust.CLOCK_SLACK_MS < g.latest THEN
        g.latest := p_now;
        g.restart_after := CASE WHEN p_rules.clear_after IS NULL THEN '{0, 0}'::bigint[] END;
    END IF;
    WHILE NOT laterq.is_caught_up(g, p_now) LOOP
        g := CASE WHEN g.restart_after IS NULL THEN laterq.end_leases(p_rules, g, p_now)
            ELSE laterq.restart_waits(p_rules, g, p_now) END;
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
BEGIN
    FOR d IN SELECT * FROM laterq.leases(g.group_id, g.leases_from, p_now) LIMIT step LOOP
        d.error := rust.LEASE_ENDED;
        d.error_id := NULL;
        changed := array_append(changed, laterq.fail(p_rules, d, NULL, d.at * 1000));
    END LOOP;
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
    released bigint[];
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
    ), dropped AS (
        DELETE FROM laterq.deliveries d WHERE d.ctid = any(ARRAY(
            SELECT n.row_id FROM next n WHERE rules.is_deleted OR n.stage <> 'dead'))
        RETURNING d.message_id, d.error_id
    ), finished AS (
        INSERT INTO laterq.finishes (message_id, topic_id, at)
        SELECT d.message_id, p_topic_id, p_now FROM dropped d
    )
    SELECT CASE WHEN count(*) = step THEN max(ARRAY[n.joined_at, n.seq]) END,
        ARRAY(SELECT d.error_id FROM dropped d)
    INTO last_position, released FROM next n;
    PERFORM laterq.release_errors(rules.id, released);
    UPDATE laterq.groups r SET clear_after = last_position WHERE r.id = rules.id;
    RETURN last_position IS NOT NULL;
END $$;
