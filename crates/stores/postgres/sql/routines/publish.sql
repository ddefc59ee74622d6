-- Storing messages, with their dedup_id and if_exists.

-- They get their ids under the timeline's lock.
CREATE OR REPLACE FUNCTION laterq.drafts(
    p_created_ats bigint[], p_due_ats bigint[], p_expiries bigint[], p_keys bytea[],
    p_tags bytea[], p_contents bytea[], p_rules text[], p_dedup_ids bytea[], p_tenants bytea[],
    p_priorities bigint[], p_order_keys bytea[], p_max_waits bigint[]
) RETURNS laterq.draft[] LANGUAGE plpgsql AS $$
DECLARE
    drafts laterq.draft[] := '{}'::laterq.draft[];
BEGIN
    FOR n IN 1 .. cardinality(p_contents) LOOP
        drafts := array_append(drafts, ROW(NULL, p_created_ats[n], p_due_ats[n], p_expiries[n],
            p_keys[n], p_tags[n], p_contents[n], p_rules[n], p_dedup_ids[n], p_tenants[n],
            p_priorities[n], p_order_keys[n], p_max_waits[n], NULL)::laterq.draft);
    END LOOP;
    RETURN drafts;
END $$;

-- Takes the arguments of `drafts`. Gives only `serials` if no message has a dedup_id or an
-- if_exists, and otherwise only the rest.
CREATE OR REPLACE PROCEDURE laterq.publish_drafts(
    p_now_us bigint, p_commit text, p_topic text,
    p_created_ats bigint[], p_due_ats bigint[], p_expiries bigint[], p_keys bytea[],
    p_tags bytea[], p_contents bytea[], p_rules text[], p_dedup_ids bytea[], p_tenants bytea[],
    p_priorities bigint[], p_order_keys bytea[], p_max_waits bigint[],
    OUT serials bigint[], OUT ids text[], OUT due_ats bigint[], OUT outcomes text[], OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    topic_id bigint;
    drafts laterq.draft[];
    keys bytea[] := '{}'::bytea[];
    timeline laterq.lines;
BEGIN
    IF cardinality(p_rules) + cardinality(p_dedup_ids) > 0 THEN
        drafts := laterq.drafts(p_created_ats, p_due_ats, p_expiries, p_keys, p_tags, p_contents,
            p_rules, p_dedup_ids, p_tenants, p_priorities, p_order_keys, p_max_waits);
        keys := laterq.contested_keys(drafts);
    END IF;
    CALL laterq.enter_topic(p_now_us, p_topic, p_commit, topic_id);
    timeline := laterq.lock_timeline(topic_id, keys);
    IF timeline.watermark > now_ms + 1000 THEN
        -- The clock has been put back. Overtaken messages that are due go ahead of these.
        CALL laterq.begin_step('off');
        CALL laterq.advance_timeline(topic_id, now_ms, false);
        CALL laterq.begin_step(p_commit);
        timeline := laterq.lock_timeline(topic_id, keys);
    END IF;
    timeline := laterq.refuse_if_moving(timeline);
    IF drafts IS NULL THEN
        serials := laterq.insert_messages(timeline, NULL, p_created_ats, p_due_ats, p_expiries,
            p_keys, p_tags, p_contents, p_tenants, p_priorities, p_order_keys, NULL, true, now_ms);
    ELSE
        SELECT array_agg(a.id), array_agg(a.due_at), array_agg(a.outcome)
        INTO ids, due_ats, outcomes FROM unnest(laterq.store_drafts(timeline, drafts, now_ms)) a;
    END IF;
    -- A receive needs the timeline, so it is let go before the sync, unless a message is wanted at
    -- once. A replacement also removes some.
    IF array_position(p_rules, rust.IfExists.Replace) IS NULL AND NOT EXISTS (
        SELECT FROM (SELECT unnest(p_created_ats) AS created_at, unnest(p_due_ats) AS due_at) d
        WHERE NOT laterq.is_delayed(d.created_at, d.due_at)
    ) THEN
        PERFORM set_config('synchronous_commit', 'off', true);
        CALL laterq.begin_step(p_commit);
    END IF;
    xid := laterq.require_sync();
    COMMIT;
END $$;

-- Such a message may be visible before it is synced, so a receive checks that it is safe. A node's
-- next confirmation usually comes before it is due.
CREATE OR REPLACE FUNCTION laterq.is_delayed(p_created_at bigint, p_due_at bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_due_at > p_created_at + 2 * rust.POLL_MS
$$;

-- The keys at which these drafts must take turns with other producers.
CREATE OR REPLACE FUNCTION laterq.contested_keys(p_drafts laterq.draft[]) RETURNS bytea[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce(d.key, d.dedup_id, '') FROM unnest(p_drafts) d
        WHERE d.if_exists IS NOT NULL OR d.dedup_id IS NOT NULL);
END $$;

-- Cuts the drafts into runs in which none depends on another, and stores a run at a time.
CREATE OR REPLACE FUNCTION laterq.store_drafts(
    p_timeline laterq.lines, p_drafts laterq.draft[], p_now bigint
) RETURNS laterq.answer[] LANGUAGE plpgsql AS $$
DECLARE
    answers laterq.answer[] := '{}'::laterq.answer[];
    are_ids_new boolean := (p_drafts[1]).id IS NULL;
    d laterq.draft;
    run laterq.draft[] := '{}'::laterq.draft[];
    run_start bigint := 1;
    step record;
BEGIN
    FOR step IN
        SELECT u.n, u.draft, greatest(
            CASE WHEN (u.draft).if_exists IS NOT NULL
                THEN lag(u.n) OVER (PARTITION BY (u.draft).key, (u.draft).tag ORDER BY u.n) END,
            CASE WHEN (u.draft).dedup_id IS NOT NULL
                THEN lag(u.n) OVER (PARTITION BY (u.draft).key, (u.draft).dedup_id ORDER BY u.n) END
        ) AS depends_on
        FROM (SELECT unnest(p_drafts) AS draft, generate_series(1, cardinality(p_drafts)) AS n) u
        ORDER BY u.n
    LOOP
        IF step.depends_on >= run_start THEN
            answers := answers || laterq.store_run(p_timeline, run, are_ids_new, p_now);
            run := '{}';
            run_start := step.n;
        END IF;
        d := step.draft;
        d.id := coalesce(d.id, nextval('laterq.serials'));
        run := array_append(run, d);
    END LOOP;
    RETURN answers || laterq.store_run(p_timeline, run, are_ids_new, p_now);
END $$;

CREATE OR REPLACE FUNCTION laterq.store_run(
    p_timeline laterq.lines, p_run laterq.draft[], p_are_ids_new boolean, p_now bigint
) RETURNS laterq.answer[] LANGUAGE plpgsql AS $$
DECLARE
    window_ms bigint := (
        SELECT t.dedup_window_ms FROM laterq.topics t WHERE t.id = p_timeline.topic_id);
    answers laterq.answer[];
    stored laterq.draft[];
    one laterq.draft;
    existing record;
    firsts laterq.answer[];
    existing_ids bigint[];
    existing_for bigint[];
    replaced bigint[];
    chains bigint[];
BEGIN
    FOREACH one IN ARRAY p_run LOOP
        EXIT WHEN one.if_exists IS NOT NULL;
    END LOOP;
    IF one.if_exists IS NOT NULL THEN
        firsts := array_fill(NULL::laterq.answer, ARRAY[cardinality(p_run)]);
        FOR existing IN SELECT * FROM laterq.existing_messages(p_timeline, p_run, p_now) LOOP
            firsts[existing.n] := existing.first;
            chains[existing.n] := existing.chain_began_at;
            CONTINUE WHEN existing.ids IS NULL;
            existing_ids := existing_ids || existing.ids;
            existing_for :=
                existing_for || array_fill(existing.n, ARRAY[cardinality(existing.ids)]);
        END LOOP;
        FOR n IN 1 .. cardinality(p_run) LOOP
            CONTINUE WHEN (p_run[n]).if_exists IS DISTINCT FROM rust.IfExists.Replace;
            one := p_run[n];
            one.chain_began_at := chains[n];
            one.due_at := least(one.due_at, coalesce(chains[n], one.created_at) + one.max_wait_ms);
            p_run[n] := one;
        END LOOP;
    END IF;
    WITH judged AS MATERIALIZED (
        SELECT d.draft, d.digest, CASE
            WHEN earlier.id IS NOT NULL
                THEN ROW(earlier.id, earlier.due_at, rust.PublishOutcome.Duplicate)::laterq.answer
            WHEN (d.draft).if_exists = rust.IfExists.Keep AND (d.first).id IS NOT NULL THEN d.first
            ELSE ROW(laterq.public_id((d.draft).id, (d.draft).created_at), (d.draft).due_at,
                CASE WHEN (d.first).id IS NULL THEN rust.PublishOutcome.Created
                    ELSE rust.PublishOutcome.Replaced END)::laterq.answer
            END AS answer
        FROM (
            SELECT u.*, CASE WHEN (u.draft).dedup_id IS NOT NULL THEN laterq.digest(
                p_timeline.topic_id, ARRAY[(u.draft).key, (u.draft).tag, (u.draft).dedup_id]) END
                    AS digest
            FROM (SELECT unnest(p_run) AS draft, unnest(firsts) AS first) u OFFSET 0
        ) d
        LEFT JOIN LATERAL (
            SELECT * FROM laterq.first_answers a WHERE a.digest = d.digest OFFSET 0
        ) earlier ON p_now - window_ms < earlier.created_at
    ), remembered AS (
        INSERT INTO laterq.first_answers
            (topic_id, created_at, due_at, digest, id, key, tag, dedup_id)
        SELECT p_timeline.topic_id, (j.draft).created_at, (j.answer).due_at, j.digest,
            (j.answer).id, (j.draft).key, (j.draft).tag, (j.draft).dedup_id
        FROM judged j
        WHERE j.digest IS NOT NULL AND (j.answer).outcome <> rust.PublishOutcome.Duplicate
        ON CONFLICT (digest) DO UPDATE
        SET created_at = excluded.created_at, due_at = excluded.due_at, id = excluded.id,
            key = excluded.key, tag = excluded.tag, dedup_id = excluded.dedup_id
    )
    SELECT ARRAY(SELECT j.answer FROM judged j ORDER BY (j.draft).id),
        ARRAY(SELECT j.draft FROM judged j
            WHERE (j.answer).outcome IN (rust.PublishOutcome.Created, rust.PublishOutcome.Replaced)
            ORDER BY (j.draft).id)
    INTO answers, stored;
    IF existing_ids IS NOT NULL THEN
        replaced := ARRAY(
            SELECT t.id FROM unnest(existing_ids, existing_for) t (id, n)
            WHERE (answers[t.n]).outcome = rust.PublishOutcome.Replaced);
    END IF;
    IF replaced <> '{}' THEN
        PERFORM laterq.untally(p_timeline.topic_id, replaced);
        PERFORM laterq.purge(replaced);
    END IF;
    PERFORM laterq.add_messages(p_timeline, stored, p_are_ids_new, p_now);
    RETURN answers;
END $$;

-- The scheduled messages with the key and tag of draft n, for those with an if_exists. A run has
-- one such draft for a key and tag. Each key is read once, however many of its tags are named.
CREATE OR REPLACE FUNCTION laterq.existing_messages(
    p_timeline laterq.lines, p_run laterq.draft[], p_now bigint
) RETURNS TABLE (n bigint, first laterq.answer, ids bigint[], chain_began_at bigint)
LANGUAGE sql STABLE AS $$
    SELECT k.ns[g.position],
        ROW(laterq.shown_id(g.first[3], g.first[4], (
                SELECT m.foreign_id FROM laterq.messages m
                WHERE g.has_moved AND m.id = g.first[3])),
            g.first[5], rust.PublishOutcome.Kept)::laterq.answer, g.ids, g.chain_began_at
    FROM (
        SELECT d.key, array_agg(d.ordinality) AS ns, array_agg(d.tag) AS tags,
            bool_or(d.if_exists = rust.IfExists.Replace) AS has_replace
        FROM unnest(p_run) WITH ORDINALITY d WHERE d.if_exists IS NOT NULL GROUP BY d.key
    ) k, LATERAL (
        SELECT array_position(k.tags, m.tag) AS position,
            array_agg(m.id) FILTER (WHERE k.has_replace) AS ids,
            min(ARRAY[m.joined_at, m.seq, m.id, m.created_at, m.due_at]) AS first,
            min(coalesce(m.chain_began_at, m.created_at)) AS chain_began_at,
            count(m.foreign_id) > 0 AS has_moved
        FROM laterq.messages_by_key(p_timeline.topic_id, k.key, p_timeline.watermark) m
        WHERE array_position(k.tags, m.tag) IS NOT NULL AND laterq.state(
            m.joined_at, m.seq, m.cancelled_at, p_timeline.watermark, p_now)
        = rust.MessageState.Scheduled
        GROUP BY 1
    ) g
$$;

-- Inserts the drafts as they are, and gives their ids.
CREATE OR REPLACE FUNCTION laterq.add_messages(
    p_timeline laterq.lines, p_drafts laterq.draft[], p_are_ids_new boolean, p_now bigint
) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT laterq.insert_messages(p_timeline, array_agg(d.id), array_agg(d.created_at),
            array_agg(d.due_at), array_agg(d.expires_after_ms), array_agg(d.key), array_agg(d.tag),
            array_agg(d.content), array_agg(d.tenant), array_agg(d.priority),
            array_agg(d.order_key), array_agg(d.chain_began_at), p_are_ids_new, p_now)
        FROM unnest(p_drafts) d);
END $$;

-- Short arrays are filled up with NULLs. An id from under this lock is new enough to be a seq.
CREATE OR REPLACE FUNCTION laterq.insert_messages(
    p_timeline laterq.lines, p_ids bigint[], p_created_ats bigint[], p_due_ats bigint[],
    p_expiries bigint[], p_keys bytea[], p_tags bytea[], p_contents bytea[], p_tenants bytea[],
    p_priorities bigint[], p_order_keys bytea[], p_chains bigint[], p_are_ids_new boolean,
    p_now bigint
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint := p_timeline.topic_id;
    watermark bigint := p_timeline.watermark;
    ids bigint[];
    minutes bigint[];
    has_lanes boolean;
BEGIN
    WITH given AS (
        -- In the select list, unlike in FROM, `unnest` copies nothing.
        SELECT unnest(p_ids) AS id, unnest(p_created_ats) AS created_at,
            unnest(p_due_ats) AS due_at, unnest(p_expiries) AS expires_after_ms,
            unnest(p_keys) AS key, unnest(p_tags) AS tag, unnest(p_contents) AS content,
            unnest(p_tenants) AS tenant, unnest(p_priorities) AS priority,
            unnest(p_order_keys) AS order_key, unnest(p_chains) AS chain_began_at
    ), added AS (
        INSERT INTO laterq.messages AS m
            (id, topic_id, joined_at, seq, created_at, due_at, expires_after_ms, key, tag, content,
            tenant, priority, order_key, chain_began_at)
        SELECT d.serial, owner_id, greatest(d.due_at, p_now, watermark),
            CASE WHEN p_are_ids_new AND d.due_at <= p_now THEN d.serial
                ELSE laterq.new_seq(d.serial, d.due_at, p_now, watermark) END,
            d.created_at, d.due_at, d.expires_after_ms, d.key, d.tag, d.content,
            d.tenant, d.priority, d.order_key, d.chain_began_at
        FROM (SELECT coalesce(u.id, nextval('laterq.serials')) AS serial, u.* FROM given u) d
        RETURNING m.id, laterq.minute(m.joined_at, m.seq),
            m.tenant IS NOT NULL OR m.priority > 0 AS has_lane
    )
    SELECT array_agg(added.id), array_agg(added.minute), bool_or(added.has_lane)
    INTO ids, minutes, has_lanes FROM added;
    IF has_lanes AND NOT p_timeline.has_lanes THEN
        PERFORM laterq.note_lanes(p_timeline);
    END IF;
    PERFORM laterq.tally(owner_id, 1, minutes);
    RETURN ids;
END $$;
