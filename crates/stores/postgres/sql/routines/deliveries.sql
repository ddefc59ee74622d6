-- A group's deliveries, and the counts and bounds that its cursor keeps of them.
-- All of it runs under the group's lock. Only the ack of a plain lease does without.

CREATE OR REPLACE FUNCTION laterq.find_group(p_topic_id bigint, p_name text) RETURNS laterq.groups
LANGUAGE plpgsql AS $$
DECLARE
    rules laterq.groups;
BEGIN
    SELECT * INTO rules FROM laterq.groups r WHERE r.topic_id = p_topic_id AND r.name = p_name;
    IF rules.is_deleted IS NOT false THEN
        RAISE 'no such group' USING ERRCODE = rust.Refusal.NoGroup;
    END IF;
    RETURN rules;
END $$;

CREATE OR REPLACE FUNCTION laterq.lock_group(p_topic_id bigint, p_name text) RETURNS laterq.groups
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.take_lock('group ' || p_name, p_topic_id);
    RETURN laterq.find_group(p_topic_id, p_name);
END $$;

-- The ledger's lock, which the caller holds, keeps groups from being saved or deleted meanwhile.
CREATE OR REPLACE FUNCTION laterq.lock_groups(p_topic_id bigint) RETURNS SETOF laterq.groups
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT locked.* FROM laterq.groups_of(p_topic_id) r,
        laterq.lock_group(p_topic_id, r.name) locked;
END $$;

CREATE OR REPLACE FUNCTION laterq.read_cursor(p_group_id bigint)
RETURNS laterq.cursors LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT c FROM laterq.cursors c WHERE c.group_id = p_group_id
        ORDER BY c.version DESC LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION laterq.save_cursor(g laterq.cursors) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM laterq.cursors c
    WHERE c.group_id = g.group_id AND c.version = g.version AND c IS DISTINCT FROM g;
    IF FOUND THEN
        g.version := g.version + 1;
        INSERT INTO laterq.cursors SELECT g.*;
    END IF;
END $$;

-- Moves the cursor forward, over so many messages.
CREATE OR REPLACE FUNCTION laterq.advance_cursor(
    g laterq.cursors, p_joined_at bigint, p_seq bigint, p_count bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
BEGIN
    IF g.joined_at <= g.replay_to THEN
        DELETE FROM laterq.deliveries w
        WHERE w.group_id = g.group_id AND w.stage = 'done'
            AND (w.joined_at, w.seq) > (g.joined_at, g.seq)
            AND (w.joined_at, w.seq) <= (p_joined_at, p_seq);
    END IF;
    g.joined_at := p_joined_at;
    g.seq := p_seq;
    g.passed := g.passed + p_count;
    RETURN g;
END $$;

-- At or before the time at which the group's deliveries next give a receive something to do.
CREATE OR REPLACE FUNCTION laterq.next_work_at(g laterq.cursors, p_now bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT least(g.leases_from, CASE WHEN NOT g.has_lanes THEN g.repeats_from
        WHEN array_remove(g.turns_from, NULL) = '{}' THEN g.wakes_from ELSE p_now END)
$$;

-- What an ordered group orders a message by, or NULL.
CREATE OR REPLACE FUNCTION laterq.key_digest(p_rules laterq.groups, p_order_key bytea, p_key bytea)
RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_rules.is_ordered AND coalesce(p_order_key, p_key) IS NOT NULL
        THEN laterq.digest(p_rules.id, ARRAY[coalesce(p_order_key, p_key)]) END
$$;

CREATE OR REPLACE FUNCTION laterq.fail(
    p_rules laterq.groups, d laterq.deliveries, p_asked_ms bigint, p_failed_us bigint
) RETURNS laterq.deliveries LANGUAGE plpgsql AS $$
DECLARE
    backoff_ms bigint :=
        coalesce(p_rules.backoff_ms[least(d.attempt, cardinality(p_rules.backoff_ms))], 0);
BEGIN
    IF d.attempt >= p_rules.max_attempts THEN
        RETURN laterq.as_dead_letter(d, rust.DeadReason.Attempts, p_failed_us / 1000);
    END IF;
    d.stage := 'repeat';
    d.next_attempt := d.attempt + 1;
    d.at := laterq.after(p_failed_us,
        coalesce(p_asked_ms, backoff_ms + floor(backoff_ms * p_rules.jitter * random())::bigint));
    RETURN d;
END $$;

CREATE OR REPLACE FUNCTION laterq.as_dead_letter(d laterq.deliveries, p_reason text, p_at bigint)
RETURNS laterq.deliveries LANGUAGE plpgsql AS $$
BEGIN
    d.stage := 'dead';
    d.reason := p_reason;
    d.at := p_at;
    d.token := NULL;
    RETURN d;
END $$;

-- Writes changed deliveries over the stored ones, leaving out any that an ack has just taken.
-- One that is dead or done hands its key to the next that waits for it. For a hand-out, they are
-- in the order in which their tenants were served, and p_turns is as in `update_tenants`.
CREATE OR REPLACE FUNCTION laterq.update_deliveries(
    p_rules laterq.groups, g laterq.cursors, p_changed laterq.deliveries[], p_now bigint,
    p_turns laterq.stage[] DEFAULT NULL
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
DECLARE
    before laterq.deliveries[];
    released bigint[];
    d laterq.deliveries;
    kept laterq.deliveries[] := '{}'::laterq.deliveries[];
    finished bigint[] := '{}'::bigint[];
    freed bytea[] := '{}'::bytea[];
    has_died boolean;
BEGIN
    IF cardinality(p_changed) = 0 THEN
        RETURN g;
    END IF;
    WITH replaced AS (
        DELETE FROM laterq.deliveries stored
        USING (SELECT unnest(p_changed) AS d, generate_series(1, cardinality(p_changed)) AS n) c,
            laterq.delivery_at(g.group_id, (c.d).joined_at, (c.d).seq) x
        WHERE stored.ctid = x.row_id RETURNING stored, c.d AS changed, c.n
    )
    SELECT coalesce(array_agg(r.stored), '{}'), coalesce(array_agg(r.changed), '{}'),
        bool_or((r.changed).stage = 'dead'),
        array_agg((r.stored).error_id) FILTER (WHERE (r.stored).error_id IS NOT NULL AND (
            (r.changed).stage = 'done'
            OR (r.changed).error_id IS DISTINCT FROM (r.stored).error_id))
    INTO before, p_changed, has_died, released FROM (SELECT * FROM replaced ORDER BY n) r;
    IF has_died THEN
        PERFORM laterq.record_deaths(p_rules, p_changed);
    END IF;
    IF released IS NOT NULL THEN
        PERFORM laterq.release_errors(g.group_id, released);
    END IF;
    FOREACH d IN ARRAY p_changed LOOP
        d.is_plain := false;
        d.is_first := d.is_first AND d.stage = 'leased';
        d.began_at := coalesce(d.began_at, d.since);
        d.since := p_now;
        IF d.stage IN ('dead', 'done') AND d.key_digest IS NOT NULL THEN
            freed := array_append(freed, d.key_digest);
            d.key_digest := NULL;
        END IF;
        IF d.stage = 'done' THEN
            d.token := NULL;
            d.error_id := NULL;
            finished := array_append(finished, d.message_id);
            CONTINUE WHEN (d.joined_at, d.seq) <= (g.joined_at, g.seq);
        END IF;
        kept := array_append(kept, d);
    END LOOP;
    INSERT INTO laterq.finishes (message_id, topic_id, at)
    SELECT unnest(finished), p_rules.topic_id, p_now;
    g := laterq.insert_deliveries(laterq.count_deliveries(g, before, -1), kept, p_now);
    IF g.has_lanes THEN
        -- One that a hand-out has dropped is not kept, but may take a turn.
        g := laterq.update_tenants(p_rules, g, before,
            CASE WHEN p_turns IS NULL THEN kept ELSE p_changed END, p_turns, NULL, p_now);
    END IF;
    IF freed = '{}' THEN
        RETURN g;
    END IF;
    kept := '{}';
    FOR d IN
        SELECT waiting.* FROM unnest(freed) k, LATERAL (
            SELECT * FROM laterq.deliveries w WHERE w.key_digest = k
            ORDER BY w.joined_at, w.seq LIMIT 1) waiting
    LOOP
        IF g.is_sorting AND g.has_lanes THEN
            d.at := laterq.never();
        ELSE
            d.stage := 'repeat';
            d.at := least(d.joined_at, p_now);
        END IF;
        kept := array_append(kept, d);
    END LOOP;
    RETURN laterq.update_deliveries(p_rules, g, kept, p_now);
END $$;

CREATE OR REPLACE FUNCTION laterq.insert_deliveries(
    g laterq.cursors, p_new laterq.deliveries[], p_now bigint
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(p_new) = 0 THEN
        RETURN g;
    END IF;
    INSERT INTO laterq.deliveries SELECT * FROM unnest(p_new);
    g.latest := greatest(g.latest, p_now);
    RETURN laterq.count_deliveries(g, p_new, 1);
END $$;

-- Adds deliveries to the cursor's counts and bounds, or with a sign of -1 takes them out.
CREATE OR REPLACE FUNCTION laterq.count_deliveries(
    g laterq.cursors, p_rows laterq.deliveries[], p_sign integer
) RETURNS laterq.cursors LANGUAGE plpgsql AS $$
BEGIN
    SELECT g.leased_at_most + p_sign * count(*) FILTER (WHERE d.stage = 'leased'),
        g.repeats + p_sign * count(*) FILTER (WHERE d.stage = 'repeat'),
        g.ripe + p_sign * count(*) FILTER (WHERE d.stage = 'repeat' AND d.at <= g.ripe_to),
        g.behind + p_sign * count(*) FILTER (WHERE d.stage = 'behind'),
        g.dead + p_sign * count(*) FILTER (WHERE d.stage = 'dead'),
        least(g.leases_from, min(d.at) FILTER (WHERE d.stage = 'leased')),
        least(g.repeats_from, min(d.at) FILTER (WHERE d.stage = 'repeat'))
    INTO g.leased_at_most, g.repeats, g.ripe, g.behind, g.dead, g.leases_from, g.repeats_from
    FROM unnest(p_rows) d;
    RETURN g;
END $$;

-- Plain acks do not write the cursor, so its number of leases is exact only after this.
CREATE OR REPLACE FUNCTION laterq.recount_leases(g laterq.cursors) RETURNS laterq.cursors
LANGUAGE plpgsql AS $$
BEGIN
    SELECT count(*), min(l.at) INTO g.leased_at_most, g.leases_from
    FROM laterq.leases(g.group_id, g.leases_from, laterq.never()) l;
    RETURN g;
END $$;

CREATE OR REPLACE FUNCTION laterq.is_key_held(p_key_digest bytea)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- Whoever waits for a key has a holder ahead. The newest row is the least likely to be dead.
    PERFORM FROM laterq.deliveries d WHERE d.key_digest = p_key_digest
    ORDER BY d.joined_at DESC LIMIT 1;
    RETURN FOUND;
END $$;

-- Takes an id for each delivery that has given its error up. NULLs are ignored.
CREATE OR REPLACE FUNCTION laterq.release_errors(p_group_id bigint, p_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    released record;
BEGIN
    FOR released IN SELECT id, count(*) FROM unnest(p_ids) id WHERE id IS NOT NULL GROUP BY id LOOP
        DELETE FROM laterq.errors e
        WHERE e.group_id = p_group_id AND e.id = released.id AND e.uses = released.count;
        CONTINUE WHEN FOUND;
        UPDATE laterq.errors e SET uses = e.uses - released.count
        WHERE e.group_id = p_group_id AND e.id = released.id;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION laterq.error_of(d laterq.deliveries) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT coalesce(d.error, (
        SELECT e.error FROM laterq.errors e WHERE e.group_id = d.group_id AND e.id = d.error_id))
$$;

-- As `DeadFilter::matches`, with the letter's message given by its labels.
CREATE OR REPLACE FUNCTION laterq.takes_letter(
    f laterq.dead_filter, d laterq.deliveries, p_key bytea, p_tag bytea, p_tenant bytea
) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (f.key IS NULL OR p_key = f.key) AND (f.tag IS NULL OR p_tag = f.tag)
        AND (f.tenant IS NULL OR p_tenant = f.tenant) AND d.reason = any(f.reasons)
        AND (f.died_by IS NULL OR d.at <= f.died_by) THEN
        IF f.error IS NULL THEN
            RETURN true;
        END IF;
        RETURN f.error = coalesce(laterq.error_of(d), '');
    END IF;
    RETURN false;
END $$;
