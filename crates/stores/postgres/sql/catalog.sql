-- Creating, steering and deleting topics and groups, and saving schedules.
-- Errors: LQ001 no topic, LQ002 no group, LQ011 to LQ013 the quota of topics, groups or schedules.

CREATE FUNCTION laterq.find_topic(p_name text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    topic_id bigint := (SELECT t.id FROM laterq.topics t WHERE t.name = p_name);
BEGIN
    IF topic_id IS NULL THEN
        RAISE 'no such topic' USING ERRCODE = 'LQ001';
    END IF;
    RETURN topic_id;
END $$;

-- Begins a call on a topic, which must see what callers have committed.
CREATE PROCEDURE laterq.enter(
    p_now_us bigint, p_topic text, p_is_durable boolean, OUT topic_id bigint
) LANGUAGE plpgsql AS $$
BEGIN
    CALL laterq.begin_step(p_is_durable);
    IF EXISTS (SELECT FROM laterq.inbox_rows()) THEN
        CALL laterq.apply_inbox(p_now_us);
        CALL laterq.begin_step(p_is_durable);
    END IF;
    topic_id := laterq.find_topic(p_topic);
END $$;

-- It holds the catalog's lock from here on, so the topic stays. A NULL quota is none.
CREATE FUNCTION laterq.ensure_topic(p_name text, p_quota bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    new_id bigint;
BEGIN
    PERFORM laterq.take_lock('catalog', 0);
    IF NOT EXISTS (SELECT FROM laterq.topics t WHERE t.name = p_name) THEN
        IF (SELECT count(*) FROM laterq.topics t WHERE t.name IS NOT NULL) >= p_quota THEN
            RAISE 'too many topics' USING ERRCODE = 'LQ011';
        END IF;
        INSERT INTO laterq.topics AS t (name) VALUES (p_name) RETURNING t.id INTO new_id;
        INSERT INTO laterq.lines (topic_id) VALUES (new_id);
        INSERT INTO laterq.ledgers (topic_id) VALUES (new_id);
    END IF;
    RETURN laterq.find_topic(p_name);
END $$;

-- NULL settings leave those of an existing topic alone.
CREATE PROCEDURE laterq.put_topic(
    p_topic text, p_quota bigint, p_retention_ms bigint, p_dedup_window_ms bigint
) LANGUAGE plpgsql AS $$
DECLARE
    topic_id bigint;
BEGIN
    CALL laterq.begin_step(true);
    topic_id := laterq.ensure_topic(p_topic, p_quota);
    UPDATE laterq.topics t SET retention_ms = p_retention_ms, dedup_window_ms = p_dedup_window_ms
    WHERE t.id = topic_id AND p_retention_ms IS NOT NULL;
    COMMIT;
END $$;

CREATE PROCEDURE laterq.delete_topic(p_now_us bigint, p_topic text) LANGUAGE plpgsql AS $$
DECLARE
    doomed bigint;
BEGIN
    CALL laterq.enter(p_now_us, p_topic, true, doomed);
    PERFORM laterq.take_lock('catalog', 0);
    PERFORM laterq.lock_line(doomed, NULL);
    PERFORM laterq.take_lock('ledger', doomed);
    UPDATE laterq.topics t SET name = NULL WHERE t.id = doomed;
    DELETE FROM laterq.lines l WHERE l.topic_id = doomed;
    DELETE FROM laterq.ledgers l WHERE l.topic_id = doomed;
    DELETE FROM laterq.schedules s WHERE s.topic_id = doomed;
    CALL laterq.announce(p_topic);
END $$;

-- p_rules has the columns of a group. p_start is a time, or NULL for now. Unless it is a PUT, a
-- group that exists or was deleted is left alone.
CREATE PROCEDURE laterq.put_group(
    p_now_us bigint, p_topic text, p_group text, p_rules text, p_start bigint, p_quota bigint,
    p_is_put boolean
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    rules laterq.groups := jsonb_populate_record(NULL::laterq.groups, p_rules::jsonb);
    stored laterq.groups;
    owner_id bigint;
    siblings bigint;
BEGIN
    CALL laterq.enter(p_now_us, p_topic, false, owner_id);
    rules.topic_id := owner_id;
    CALL laterq.advance_line(rules.topic_id, now_ms, true);
    CALL laterq.begin_step(true);
    PERFORM laterq.lock_ledger(rules.topic_id);
    PERFORM laterq.take_lock('group ' || p_group, rules.topic_id);
    SELECT * INTO stored FROM laterq.groups r
    WHERE r.topic_id = rules.topic_id AND r.name = p_group;
    IF FOUND AND NOT p_is_put THEN
        COMMIT;
        RETURN;
    END IF;
    rules.name := p_group;
    rules.is_deleted := false;
    IF NOT stored.is_deleted THEN
        PERFORM laterq.save_cursor(laterq.catch_up(stored, laterq.read_cursor(stored.id), now_ms));
        rules.id := stored.id;
        rules.start := stored.start;
        rules.is_paused := stored.is_paused;
    ELSE
        siblings := (SELECT count(*) FROM laterq.groups_of(rules.topic_id));
        IF siblings >= p_quota THEN
            RAISE 'too many groups' USING ERRCODE = 'LQ012';
        ELSIF siblings = 0 THEN
            -- No retention has run while the topic had no group.
            DELETE FROM laterq.marks k WHERE k.topic_id = rules.topic_id;
            UPDATE laterq.finishes f SET at = now_ms WHERE f.topic_id = rules.topic_id;
        END IF;
        rules.id := nextval('laterq.serials');
        rules.is_paused := false;
        INSERT INTO laterq.cursors (group_id, filled_us) VALUES (rules.id, p_now_us);
        PERFORM laterq.seek(rules, laterq.read_cursor(rules.id), p_start, now_ms);
    END IF;
    DELETE FROM laterq.groups r WHERE r.topic_id = rules.topic_id AND r.name = p_group;
    INSERT INTO laterq.groups SELECT rules.*;
    CALL laterq.announce(CASE WHEN p_is_put THEN p_topic || ' ' || p_group END);
END $$;

-- p_how is pause, resume, delete, or seek to p_start.
CREATE PROCEDURE laterq.steer_group(
    p_now_us bigint, p_topic text, p_group text, p_how text, p_start bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    owner_id bigint;
    rules laterq.groups;
    g laterq.cursors;
BEGIN
    CALL laterq.enter(p_now_us, p_topic, false, owner_id);
    CALL laterq.advance_line(owner_id, now_ms, true);
    CALL laterq.begin_step(true);
    PERFORM laterq.lock_ledger(owner_id);
    rules := laterq.lock_group(owner_id, p_group);
    g := laterq.catch_up(rules, laterq.read_cursor(rules.id), now_ms);
    CASE p_how
        WHEN 'seek' THEN
            PERFORM laterq.seek(rules, g, p_start, now_ms);
        WHEN 'delete' THEN
            PERFORM laterq.let_go(rules, true, now_ms);
            DELETE FROM laterq.cursors c WHERE c.group_id = rules.id;
            UPDATE laterq.groups r SET is_deleted = true, settings = '{}' WHERE r.id = rules.id;
        ELSE
            PERFORM laterq.save_cursor(g);
            UPDATE laterq.groups r SET is_paused = (p_how = 'pause') WHERE r.id = rules.id;
    END CASE;
    CALL laterq.announce(CASE WHEN p_how = 'delete' THEN p_topic || ' ' || p_group END);
END $$;

CREATE FUNCTION laterq.seek(p_rules laterq.groups, g laterq.cursors, p_start bigint, p_now bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    line laterq.lines := laterq.read_line(p_rules.topic_id);
    ledger laterq.ledgers := laterq.read_ledger(p_rules.topic_id);
BEGIN
    g.joined_at := coalesce(p_start, line.watermark);
    g.seq := CASE WHEN p_start IS NULL THEN line.frontier ELSE 0 END;
    g.passed := NULL;
    IF (g.joined_at, g.seq) <= (ledger.swept_at, ledger.swept_seq) THEN
        g.joined_at := ledger.swept_at;
        g.seq := ledger.swept_seq;
        g.passed := ledger.swept;
    END IF;
    DELETE FROM laterq.marks k
    WHERE k.topic_id = p_rules.topic_id AND (k.joined_at, k.seq) > (g.joined_at, g.seq);
    PERFORM laterq.let_go(p_rules, false, p_now);
    g.replay_to := CASE WHEN g.dead > 0 THEN line.watermark ELSE -1 END;
    SELECT 0, 0, 0, 0, NULL::bigint, NULL::bigint
    INTO g.leased_at_most, g.repeats, g.ripe, g.behind, g.leases_from, g.repeats_from;
    PERFORM laterq.save_cursor(g);
END $$;

CREATE FUNCTION laterq.let_go(p_rules laterq.groups, p_dead_too boolean, p_now bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH dropped AS (
        DELETE FROM laterq.deliveries d
        WHERE d.group_id = p_rules.id AND (p_dead_too OR d.stage <> 'dead') RETURNING d.message_id
    )
    INSERT INTO laterq.finishes (message_id, topic_id, at)
    SELECT dropped.message_id, p_rules.topic_id, p_now FROM dropped;
END $$;

-- Commits, then tells the nodes that the settings of "TOPIC" or "TOPIC GROUP" changed, if not NULL.
-- NOTIFY holds a server-wide lock until its commit, so it never shares one that waits for a sync.
CREATE PROCEDURE laterq.announce(p_subject text) LANGUAGE plpgsql AS $$
BEGIN
    CALL laterq.begin_step(false);
    PERFORM pg_notify('laterq', E'\ng ' || p_subject), nextval('laterq.signals')
    WHERE p_subject IS NOT NULL;
    COMMIT;
END $$;

CREATE PROCEDURE laterq.save_schedule(
    p_now_us bigint, p_topic text, p_name text, p_revision bigint, p_next_at bigint,
    p_valid_from bigint, p_state bytea, p_quota bigint, p_ticks laterq.draft[],
    OUT is_saved boolean
) LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint;
    line laterq.lines;
BEGIN
    CALL laterq.enter(p_now_us, p_topic, true, owner_id);
    line := laterq.lock_line(owner_id, laterq.contested_keys(p_ticks));
    IF p_revision = 0 THEN
        PERFORM laterq.take_lock('schedules', 0);
        INSERT INTO laterq.schedules
        VALUES (owner_id, p_name, nextval('laterq.serials'), p_next_at, p_valid_from, p_state)
        ON CONFLICT DO NOTHING;
        IF FOUND AND (SELECT count(*) FROM laterq.schedules) > p_quota THEN
            RAISE 'too many schedules' USING ERRCODE = 'LQ013';
        END IF;
    ELSE
        UPDATE laterq.schedules s
        SET revision = nextval('laterq.serials'), next_at = p_next_at, valid_from = p_valid_from,
            state = p_state
        WHERE s.topic_id = owner_id AND s.name = p_name AND s.revision = p_revision;
    END IF;
    is_saved := FOUND;
    IF is_saved AND cardinality(p_ticks) > 0 THEN
        PERFORM laterq.store_drafts(line, p_ticks, p_now_us / 1000);
    END IF;
    COMMIT;
END $$;
