-- Creating, steering and deleting topics and groups.

-- A p_expected of NULL takes anything, and an empty one that nothing is stored.
CREATE OR REPLACE FUNCTION laterq.expect(p_expected text, p_stored text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF p_expected <> coalesce(p_stored, '') THEN
        RAISE 'not as expected' USING ERRCODE = rust.Refusal.Stale;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION laterq.expect_topic(p_expected text, p_name text) RETURNS void
LANGUAGE sql AS $$
    SELECT laterq.expect(p_expected, (
        SELECT concat_ws(' ', t.retention_ms, t.dedup_window_ms, t.transfer) FROM laterq.topics t
        WHERE t.name = p_name))
$$;

CREATE OR REPLACE FUNCTION laterq.expect_group(p_expected text, p_rules laterq.groups) RETURNS void
LANGUAGE sql AS $$
    SELECT laterq.expect(p_expected,
        CASE WHEN NOT p_rules.is_deleted THEN p_rules.start || p_rules.settings END)
$$;

CREATE OR REPLACE FUNCTION laterq.find_topic(p_name text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    topic_id bigint := (SELECT t.id FROM laterq.topics t WHERE t.name = p_name);
BEGIN
    IF topic_id IS NULL THEN
        RAISE 'no such topic' USING ERRCODE = rust.Refusal.NoTopic;
    END IF;
    RETURN topic_id;
END $$;

-- Begins a call on a topic, which must see what applications have committed.
CREATE OR REPLACE PROCEDURE laterq.enter_topic(
    p_now_us bigint, p_topic text, p_commit text, OUT topic_id bigint
) LANGUAGE plpgsql AS $$
DECLARE
    has_inbox boolean;
BEGIN
    CALL laterq.begin_step(p_commit);
    SELECT (SELECT t.id FROM laterq.topics t WHERE t.name = p_topic),
        EXISTS (SELECT FROM laterq.inbox_rows_of(p_topic))
    INTO topic_id, has_inbox;
    IF has_inbox THEN
        CALL laterq.apply_inbox(p_now_us, p_topic, NULL);
        CALL laterq.begin_step(p_commit);
    END IF;
    IF has_inbox OR topic_id IS NULL THEN
        topic_id := laterq.find_topic(p_topic);
    END IF;
END $$;

-- Returns the new number of topics or schedules, whose row stays locked until the commit.
CREATE OR REPLACE FUNCTION laterq.add_to_total(p_name text, p_change bigint) RETURNS bigint
LANGUAGE sql AS $$
    INSERT INTO laterq.totals AS t VALUES (p_name, p_change)
    ON CONFLICT (name) DO UPDATE SET count = t.count + p_change RETURNING t.count
$$;

-- It holds the lock of the name from here on, so the topic stays. A NULL quota is none.
CREATE OR REPLACE FUNCTION laterq.ensure_topic(p_name text, p_quota bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    new_id bigint;
BEGIN
    PERFORM laterq.take_lock('topic ' || p_name, 0);
    IF NOT EXISTS (SELECT FROM laterq.topics t WHERE t.name = p_name) THEN
        IF laterq.add_to_total('topics', 1) > p_quota THEN
            RAISE 'too many topics' USING ERRCODE = rust.Refusal.TooManyTopics;
        END IF;
        INSERT INTO laterq.topics AS t (name, retention_ms, dedup_window_ms)
        VALUES (p_name, rust.TopicSettings.retention_ms, rust.TopicSettings.dedup_window_ms)
        RETURNING t.id INTO new_id;
        INSERT INTO laterq.lines (topic_id) VALUES (new_id);
        INSERT INTO laterq.ledgers (topic_id) VALUES (new_id);
    END IF;
    RETURN laterq.find_topic(p_name);
END $$;

-- NULL settings leave those of an existing topic alone. p_moving is what p_transfer comes to.
CREATE OR REPLACE PROCEDURE laterq.save_topic(
    p_now_us bigint, p_commit text, p_topic text, p_expected text, p_quota bigint,
    p_retention_ms bigint, p_dedup_window_ms bigint, p_transfer text, p_moving text, OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    topic_id bigint;
BEGIN
    CALL laterq.begin_step(p_commit);
    IF p_moving IS NOT NULL THEN
        CALL laterq.close_inbox(p_now_us, p_commit, p_topic);
    END IF;
    PERFORM laterq.take_lock('topic ' || p_topic, 0);
    PERFORM laterq.expect_topic(p_expected, p_topic);
    topic_id := laterq.ensure_topic(p_topic, p_quota);
    IF p_retention_ms IS NOT NULL THEN
        UPDATE laterq.topics t
        SET retention_ms = p_retention_ms, dedup_window_ms = p_dedup_window_ms,
            transfer = p_transfer
        WHERE t.id = topic_id;
        PERFORM laterq.set_moving(topic_id, p_moving, p_now_us / 1000);
    END IF;
    xid := laterq.require_sync();
    COMMIT;
END $$;

CREATE OR REPLACE PROCEDURE laterq.delete_topic(
    p_now_us bigint, p_commit text, p_topic text, p_expected text, OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint;
    schedules bigint;
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, p_commit, owner_id);
    PERFORM laterq.take_lock('topic ' || p_topic, 0);
    PERFORM laterq.lock_timeline(owner_id, NULL);
    PERFORM laterq.expect_topic(p_expected, p_topic);
    PERFORM laterq.take_lock('ledger', owner_id);
    UPDATE laterq.topics t SET name = NULL WHERE t.id = owner_id;
    DELETE FROM laterq.lines l WHERE l.topic_id = owner_id;
    DELETE FROM laterq.ledgers l WHERE l.topic_id = owner_id;
    DELETE FROM laterq.checkpoints c WHERE c.topic_id = owner_id;
    DELETE FROM laterq.schedules s WHERE s.topic_id = owner_id;
    GET DIAGNOSTICS schedules = ROW_COUNT;
    PERFORM laterq.add_to_total('schedules', -schedules) WHERE schedules > 0;
    PERFORM laterq.add_to_total('topics', -1);
    xid := laterq.require_sync();
    CALL laterq.announce(p_topic);
END $$;

-- p_rules has the columns of a group. p_start is a time, or NULL for now. p_how is put, create or
-- restore. The last two leave a group alone that exists or was deleted.
CREATE OR REPLACE PROCEDURE laterq.save_group(
    p_now_us bigint, p_commit text, p_topic text, p_group text, p_expected text, p_rules text,
    p_start bigint, p_quota bigint, p_how text, OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    rules laterq.groups := jsonb_populate_record(NULL::laterq.groups, p_rules::jsonb);
    stored laterq.groups;
    ledger laterq.ledgers;
    owner_id bigint;
    siblings bigint;
    g laterq.cursors;
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, 'off', owner_id);
    rules.topic_id := owner_id;
    CALL laterq.catch_up_groups(owner_id, p_group, now_ms);
    CALL laterq.advance_timeline(rules.topic_id, now_ms, true);
    CALL laterq.begin_step(p_commit);
    ledger := laterq.lock_ledger(rules.topic_id);
    PERFORM laterq.take_lock('group ' || p_group, rules.topic_id);
    PERFORM laterq.require_moving(laterq.read_timeline(owner_id), 'arriving')
    WHERE p_how = 'restore';
    SELECT * INTO stored FROM laterq.groups r
    WHERE r.topic_id = rules.topic_id AND r.name = p_group;
    IF FOUND AND p_how <> 'put' THEN
        COMMIT;
        RETURN;
    END IF;
    PERFORM laterq.expect_group(p_expected, stored);
    rules.name := p_group;
    IF NOT stored.is_deleted THEN
        g := laterq.catch_up(stored, laterq.read_cursor(stored.id), now_ms, false);
        IF g.has_lanes AND (rules.tenant_concurrency, rules.tenant_rate)
            IS DISTINCT FROM (stored.tenant_concurrency, stored.tenant_rate) THEN
            g.review_from := '';
        END IF;
        PERFORM laterq.save_cursor(g);
        PERFORM laterq.end_pass(ROW(stored.id, g.joined_at, g.seq, stored.tags, NULL))
        WHERE rules.tags IS DISTINCT FROM stored.tags;
        rules.id := stored.id;
        rules.start := stored.start;
        rules.is_paused := stored.is_paused;
        rules.clear_after := stored.clear_after;
    ELSIF rules.is_deleted THEN
        rules.id := nextval('laterq.serials');
    ELSE
        siblings := (SELECT count(*) FROM laterq.groups_of(rules.topic_id));
        IF siblings >= p_quota THEN
            RAISE 'too many groups' USING ERRCODE = rust.Refusal.TooManyGroups;
        ELSIF siblings = 0 THEN
            -- No retention has run while the topic had no group.
            DELETE FROM laterq.marks k WHERE k.topic_id = rules.topic_id;
            ledger.first_group_at := now_ms;
            PERFORM laterq.save_ledger(ledger);
        END IF;
        -- Upkeep goes on clearing a deleted group under a name that no other can have.
        UPDATE laterq.groups r SET name = '#' || r.id
        WHERE r.id = stored.id AND r.clear_after IS NOT NULL;
        rules.id := nextval('laterq.serials');
        INSERT INTO laterq.cursors (group_id, filled_us) VALUES (rules.id, p_now_us);
        PERFORM laterq.seek(rules, laterq.read_cursor(rules.id), p_start);
    END IF;
    DELETE FROM laterq.groups r WHERE r.topic_id = rules.topic_id AND r.name = p_group;
    INSERT INTO laterq.groups SELECT rules.*;
    xid := laterq.require_sync();
    CALL laterq.announce(CASE WHEN p_how <> 'create' THEN p_topic || ' ' || p_group END);
END $$;

-- p_how is pause, resume, delete, forget (which also frees the name), or seek to p_start. All of it
-- takes effect with one commit. Then a seek goes on clearing the group, while a deletion leaves the
-- rest of that to upkeep.
CREATE OR REPLACE PROCEDURE laterq.steer_group(
    p_now_us bigint, p_commit text, p_topic text, p_group text, p_expected text, p_how text,
    p_start bigint, OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    owner_id bigint;
    rules laterq.groups;
    g laterq.cursors;
    is_clearing boolean := false;
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, 'off', owner_id);
    CALL laterq.catch_up_groups(owner_id, p_group, now_ms);
    CALL laterq.advance_timeline(owner_id, now_ms, true);
    CALL laterq.begin_step(p_commit);
    PERFORM laterq.lock_ledger(owner_id);
    PERFORM laterq.refuse_if_moving(laterq.read_timeline(owner_id)) WHERE p_how = 'seek';
    rules := laterq.lock_group(owner_id, p_group);
    PERFORM laterq.expect_group(p_expected, rules);
    g := laterq.catch_up(rules, laterq.read_cursor(rules.id), now_ms, false);
    CASE p_how
        WHEN 'seek' THEN
            g.sought_to := (laterq.read_timeline(owner_id)).watermark;
            DELETE FROM laterq.unsorted u WHERE u.topic_id = owner_id AND u.name = p_group;
            PERFORM laterq.seek(rules, g, p_start);
        WHEN 'delete', 'forget' THEN
            rules.name := CASE p_how WHEN 'forget' THEN '#' || rules.id ELSE p_group END;
            DELETE FROM laterq.cursors c WHERE c.group_id = rules.id;
            UPDATE laterq.groups r SET is_deleted = true, settings = '{}', name = rules.name
            WHERE r.id = rules.id;
        ELSE
            PERFORM laterq.save_cursor(g);
            UPDATE laterq.groups r SET is_paused = (p_how = 'pause') WHERE r.id = rules.id;
    END CASE;
    IF p_how IN ('seek', 'delete', 'forget') THEN
        UPDATE laterq.groups r SET clear_after = '{0, 0}' WHERE r.id = rules.id;
        is_clearing := laterq.clear_step(owner_id, rules.name, now_ms);
    END IF;
    xid := laterq.require_sync();
    WHILE is_clearing AND p_how = 'seek' LOOP
        -- Each step is synced, so that the commits of others never wait for more than one step.
        CALL laterq.begin_step(p_commit);
        -- With a time of their own, upkeep finds a step's rows without reading over those before.
        now_ms := now_ms + 1;
        is_clearing := laterq.clear_step(owner_id, p_group, now_ms);
    END LOOP;
    CALL laterq.announce(
        CASE WHEN p_how IN ('delete', 'forget') THEN p_topic || ' ' || p_group END);
END $$;

-- Moves the cursor, and takes all deliveries but the dead letters out of its counts.
CREATE OR REPLACE FUNCTION laterq.seek(p_rules laterq.groups, g laterq.cursors, p_start bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    timeline laterq.lines := laterq.read_timeline(p_rules.topic_id);
    ledger laterq.ledgers := laterq.read_ledger(p_rules.topic_id);
    stood_at bigint[] := ARRAY[g.joined_at, g.seq];
BEGIN
    g.joined_at := coalesce(p_start, timeline.watermark);
    g.seq := CASE WHEN p_start IS NULL THEN timeline.frontier ELSE 0 END;
    g.passed := NULL;
    ledger := laterq.unsweep_sorted(ledger, g);
    IF (g.joined_at, g.seq) <= (ledger.swept_at, ledger.swept_seq) THEN
        g.joined_at := ledger.swept_at;
        g.seq := ledger.swept_seq;
        g.passed := ledger.swept;
    END IF;
    PERFORM laterq.record_seek(p_rules, stood_at, ARRAY[g.joined_at, g.seq]);
    DELETE FROM laterq.marks k
    WHERE k.topic_id = p_rules.topic_id AND (k.joined_at, k.seq) > (g.joined_at, g.seq);
    g.replay_to := CASE WHEN g.dead > 0 THEN timeline.watermark ELSE -1 END;
    SELECT 0, 0, 0, 0, NULL::bigint, NULL::bigint, NULL::bigint[]
    INTO g.leased_at_most, g.repeats, g.ripe, g.behind, g.leases_from, g.repeats_from,
        g.sorted_from;
    PERFORM laterq.save_cursor(g);
END $$;

-- The retention passes messages that wait in a lane. A seek drops them from there, so those after
-- the cursor's new position must be on its way again.
CREATE OR REPLACE FUNCTION laterq.unsweep_sorted(ledger laterq.ledgers, g laterq.cursors)
RETURNS laterq.ledgers LANGUAGE plpgsql AS $$
DECLARE
    sorted bigint[] := laterq.first_sorted(g);
    back_to bigint[] := greatest(ARRAY[g.joined_at, g.seq], ARRAY[sorted[1], sorted[2] - 1]);
BEGIN
    IF sorted IS NOT NULL AND back_to < ARRAY[ledger.swept_at, ledger.swept_seq] THEN
        SELECT ledger.swept - count(*), back_to[1], back_to[2]
        INTO ledger.swept, ledger.swept_at, ledger.swept_seq
        FROM laterq.timeline_between(
            ledger.topic_id, back_to[1], back_to[2], ledger.swept_at, ledger.swept_seq);
        PERFORM laterq.save_ledger(ledger);
    END IF;
    RETURN ledger;
END $$;

-- Commits, then tells the nodes that the settings of "TOPIC" or "TOPIC GROUP" changed, if not NULL.
-- NOTIFY holds a server-wide lock until its commit, so it never shares one that waits for a sync.
CREATE OR REPLACE PROCEDURE laterq.announce(p_subject text) LANGUAGE plpgsql AS $$
BEGIN
    CALL laterq.begin_step('off');
    PERFORM pg_notify('laterq', E'\ng ' || p_subject), nextval('laterq.signals')
    WHERE p_subject IS NOT NULL;
    COMMIT;
END $$;
