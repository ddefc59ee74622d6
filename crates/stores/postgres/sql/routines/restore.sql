-- Storing the items of a dump in an arriving topic. Groups go through `save_group`.

-- Begins a transaction that has the topic's timeline to itself.
CREATE OR REPLACE PROCEDURE laterq.enter_arriving(
    p_now_us bigint, p_commit text, p_topic text, OUT owner_id bigint
) LANGUAGE plpgsql AS $$
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, p_commit, owner_id);
    PERFORM laterq.require_moving(laterq.lock_timeline(owner_id, NULL), 'arriving');
END $$;

-- Has the serials jump past those in any ids that look like this store's own. Other sessions go on
-- drawing serials meanwhile, so it jumps much further than they can come before it is set.
-- No store counts up to 18 digits, and such a jump would overflow what is made of serials.
CREATE OR REPLACE FUNCTION laterq.reserve_ids(p_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    highest bigint := (
        SELECT max(split_part(i, '-', 1)::bigint) FROM unnest(p_ids) i
        WHERE i ~ '^[0-9]{1,17}-[0-9a-f]{1,6}$');
BEGIN
    IF highest > (SELECT s.last_value FROM laterq.serials s) THEN
        PERFORM laterq.take_lock('serials', 0);
        PERFORM setval('laterq.serials', highest + 1000000000) FROM laterq.serials s
        WHERE highest > s.last_value;
    END IF;
END $$;

CREATE OR REPLACE PROCEDURE laterq.restore_checkpoints(
    p_now_us bigint, p_commit text, p_topic text, p_names bytea[], p_states bytea[], OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint;
BEGIN
    CALL laterq.enter_arriving(p_now_us, p_commit, p_topic, owner_id);
    INSERT INTO laterq.checkpoints
    SELECT owner_id, c.name, 1, c.state FROM unnest(p_names, p_states) c (name, state)
    WHERE (laterq.read_checkpoint(owner_id, c.name)).revision = 0 ON CONFLICT DO NOTHING;
    xid := laterq.require_sync();
    COMMIT;
END $$;

CREATE OR REPLACE PROCEDURE laterq.restore_answers(
    p_now_us bigint, p_commit text, p_topic text, p_keys bytea[], p_tags bytea[],
    p_dedup_ids bytea[], p_created_ats bigint[], p_ids text[], p_due_ats bigint[], OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint;
BEGIN
    CALL laterq.enter_arriving(p_now_us, p_commit, p_topic, owner_id);
    INSERT INTO laterq.first_answers (topic_id, digest, key, tag, dedup_id, created_at, id, due_at)
    SELECT owner_id, laterq.digest(owner_id, ARRAY[a.key, a.tag, a.dedup_id]), a.*
    FROM unnest(p_keys, p_tags, p_dedup_ids, p_created_ats, p_ids, p_due_ats) a (key, tag, dedup_id)
    ON CONFLICT DO NOTHING;
    PERFORM laterq.reserve_ids(p_ids);
    xid := laterq.require_sync();
    COMMIT;
END $$;

CREATE OR REPLACE FUNCTION laterq.given_standings(
    bigint[], text[], text[], bigint[], bigint[], bigint[], boolean[], text[], bytea[], text[],
    text[]
) RETURNS laterq.standing[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT ROW(s.*)::laterq.standing
        FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) s)
$$;

-- The arrays have an entry for each draft. A standing's message_id is the number of its draft.
CREATE OR REPLACE PROCEDURE laterq.restore_messages(
    p_now_us bigint, p_commit text, p_topic text, p_drafts laterq.draft[], p_ids text[],
    p_joined_ats bigint[], p_cancelled_ats bigint[], p_chains bigint[], p_events text[],
    p_standings laterq.standing[], OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    owner_id bigint;
    timeline laterq.lines;
    ledger laterq.ledgers;
    row_ids bigint[];
    last_at bigint;
    added laterq.marks[];
    minutes bigint[];
    has_lanes boolean;
    part record;
BEGIN
    CALL laterq.enter_arriving(p_now_us, p_commit, p_topic, owner_id);
    ledger := laterq.lock_ledger(owner_id);
    -- 0 for a message that the topic already has.
    row_ids := ARRAY(
        SELECT CASE WHEN EXISTS (SELECT FROM laterq.message_by_public_id(owner_id, i))
            THEN 0 ELSE nextval('laterq.serials') END
        FROM unnest(p_ids) i);
    -- The other store's clock has been that far.
    PERFORM laterq.move_frontier(owner_id, greatest(now_ms, max(u.at)))
    FROM unnest(p_joined_ats, row_ids) u (at, id) WHERE u.id > 0;
    timeline := laterq.read_timeline(owner_id);
    last_at := greatest(ledger.swept_at, (
        SELECT m.joined_at FROM laterq.messages m
        WHERE m.topic_id = owner_id AND m.cancelled_at IS NULL
            AND (m.joined_at, m.seq) <= (timeline.watermark, timeline.frontier)
        ORDER BY m.joined_at DESC, m.seq DESC LIMIT 1));

    -- Only here does a message join the timeline before its frontier. No group hands anything out
    -- meanwhile, and the counts are corrected below.
    WITH given AS MATERIALIZED (
        SELECT u.*, coalesce(u.joined_at, CASE WHEN u.cancelled_at IS NULL AND u.due_at
            <= greatest(now_ms, max(u.joined_at) OVER (ORDER BY u.n DESC)) THEN u.due_at END) AS due
        FROM unnest(row_ids, p_joined_ats, p_cancelled_ats, ARRAY(
            SELECT d.due_at FROM unnest(p_drafts) d
        )) WITH ORDINALITY u (id, joined_at, cancelled_at, due_at, n)
        WHERE u.id > 0
    ), placed AS MATERIALIZED (
        SELECT v.n, v.id, v.cancelled_at,
            CASE WHEN v.due IS NOT NULL THEN greatest(last_at, max(v.due) OVER (ORDER BY v.n))
                WHEN v.cancelled_at IS NOT NULL THEN v.due_at
                ELSE greatest(v.due_at, timeline.watermark) END AS joined_at,
            CASE WHEN v.due IS NOT NULL OR v.cancelled_at IS NOT NULL THEN v.id
                ELSE laterq.new_seq(v.id, v.due_at, now_ms, timeline.watermark) END AS seq
        FROM given v
    ), stored AS (
        INSERT INTO laterq.messages AS m (id, topic_id, joined_at, seq, cancelled_at, created_at,
            due_at, expires_after_ms, key, tag, content, tenant, priority, order_key,
            chain_began_at, events, foreign_id)
        SELECT p.id, owner_id, p.joined_at, p.seq, p.cancelled_at, d.created_at, d.due_at,
            d.expires_after_ms, d.key, d.tag, d.content, d.tenant, d.priority, d.order_key,
            nullif(p_chains[p.n], d.created_at), nullif(p_events[p.n], ''), p_ids[p.n]
        FROM placed p, LATERAL (SELECT p_drafts[p.n] AS draft OFFSET 0) one, LATERAL (
            SELECT (one.draft).*) d
        RETURNING m.id, m.foreign_id, m.joined_at, m.seq, m.cancelled_at,
            m.tenant IS NOT NULL OR m.priority > 0 AS has_lane
    ), listed AS (
        INSERT INTO laterq.foreign_ids SELECT owner_id, s.foreign_id, s.id FROM stored s
    )
    SELECT array_agg(ROW(owner_id, s.joined_at, s.seq, 0)::laterq.marks)
        FILTER (WHERE s.cancelled_at IS NULL), bool_or(s.has_lane)
    INTO added, has_lanes FROM stored s;
    PERFORM laterq.note_lanes(timeline) WHERE has_lanes;

    minutes := ARRAY(
        SELECT laterq.minute(a.joined_at, a.seq) FROM unnest(added) a
        WHERE (a.joined_at, a.seq) > (ledger.counted_at, ledger.counted_seq));
    PERFORM laterq.tally(owner_id, 1, minutes);
    ledger.due := ledger.due + coalesce(cardinality(added), 0) - cardinality(minutes);
    ledger.rewound_at := 0;
    PERFORM laterq.save_ledger(ledger);
    DELETE FROM laterq.marks k WHERE k.topic_id = owner_id;
    -- The frontier moves past the new serials.
    PERFORM laterq.move_frontier(owner_id, 0);

    FOR part IN
        SELECT r::laterq.groups AS rules, s.standings, s.has_progress
        FROM laterq.lock_groups(owner_id) r FULL JOIN (
            SELECT u.name, bool_or(u.stage IS NOT NULL) AS has_progress, array_agg(
                ROW(row_ids[u.message_id], u.name, u.stage, u.at, u.attempt, u.next_attempt,
                    u.can_expire, u.reason, u.error, u.events, u.outcome)::laterq.standing
            ) AS standings
            FROM unnest(p_standings) u WHERE row_ids[u.message_id] > 0 GROUP BY u.name
        ) s ON s.name = r.name
    LOOP
        IF (part.rules).id IS NOT NULL THEN
            PERFORM laterq.restore_standings(part.rules, part.standings, added, now_ms);
        ELSIF part.has_progress THEN
            RAISE 'no such group' USING ERRCODE = rust.Refusal.UnknownProgress;
        END IF;
    END LOOP;
    PERFORM laterq.reserve_ids(p_ids);
    xid := laterq.require_sync();
    COMMIT;
END $$;

-- p_added has the positions of all the new messages. The caller holds the group's lock.
CREATE OR REPLACE FUNCTION laterq.restore_standings(
    p_rules laterq.groups, p_standings laterq.standing[], p_added laterq.marks[], p_now bigint
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    g laterq.cursors;
    restored laterq.deliveries[];
    reached bigint[];
    dead_to bigint;
    done_ahead bigint;
    passed bigint;
    unopened bigint;
BEGIN
    WHILE laterq.clear_step(p_rules.topic_id, p_rules.name, p_now) LOOP END LOOP;
    g := laterq.read_cursor(p_rules.id);
    g.passed := g.passed + (
        SELECT count(*) FROM unnest(p_added) a WHERE (a.joined_at, a.seq) <= (g.joined_at, g.seq));
    INSERT INTO laterq.events (topic_id, message_id, group_id, lines, outcome)
    SELECT p_rules.topic_id, s.message_id, p_rules.id, nullif(s.events, ''), s.outcome
    FROM unnest(p_standings) s WHERE s.events <> '' OR s.outcome IS NOT NULL;

    -- Only a lane can hold a first attempt that is free to go.
    IF EXISTS (SELECT FROM unnest(p_standings) s WHERE s.stage <> 'done') THEN
        g := laterq.catch_up(p_rules, laterq.begin_lanes(g), p_now, false);
    END IF;
    WITH given AS MATERIALIZED (
        SELECT s.*, m.joined_at, m.seq, laterq.tenant_digest(m.tenant) AS tenant, m.priority,
            CASE WHEN s.stage IN ('repeat', 'behind')
                THEN laterq.key_digest(p_rules, m.order_key, m.key) END AS key_digest
        FROM unnest(p_standings) s, laterq.messages_by_id(ARRAY[s.message_id]) m
        WHERE s.stage IS NOT NULL
    ), queued AS MATERIALIZED (
        SELECT v.*, laterq.must_wait(v.key_digest,
            row_number() OVER (PARTITION BY v.key_digest ORDER BY v.joined_at, v.seq))
        FROM given v WHERE v.stage <> 'done'
    ), added AS (
        INSERT INTO laterq.deliveries AS d (group_id, joined_at, seq, message_id, since, attempt,
            next_attempt, is_plain, can_expire, reason, error, key_digest, tenant, priority, stage,
            at)
        SELECT g.group_id, q.joined_at, q.seq, q.message_id, p_now, q.attempt, q.next_attempt,
            false, q.can_expire, q.reason, q.error, q.key_digest, q.tenant, coalesce(q.priority, 0),
            CASE WHEN q.must_wait THEN 'behind' ELSE q.stage END::laterq.stage,
            CASE WHEN q.must_wait THEN 0 ELSE coalesce(q.at, laterq.never()) END
        FROM queued q RETURNING d
    )
    SELECT max(ARRAY[v.joined_at, v.seq]) FILTER (WHERE v.stage <> 'dead'),
        max(v.joined_at) FILTER (WHERE v.stage = 'dead'),
        count(*) FILTER (WHERE v.stage = 'done' AND (v.joined_at, v.seq) > (g.joined_at, g.seq)),
        ARRAY(SELECT a.d FROM added a)
    INTO reached, dead_to, done_ahead, restored FROM given v;
    g := laterq.count_in_lanes(p_rules, g, restored, p_now);
    g.replay_to := greatest(g.replay_to, dead_to);
    -- The messages may have events already.
    g.sought_to := greatest(g.sought_to, (
        SELECT max(m.joined_at) FROM unnest(p_standings) s,
            laterq.messages_by_id(ARRAY[s.message_id]) m
        WHERE s.stage IS NULL));

    IF reached > ARRAY[g.joined_at, g.seq] THEN
        SELECT count(*), count(*) FILTER (WHERE x.row_id IS NULL) INTO passed, unopened
        FROM laterq.timeline_between(p_rules.topic_id, g.joined_at, g.seq, reached[1], reached[2]) m
        LEFT JOIN laterq.delivery_at(g.group_id, m.joined_at, m.seq) x ON true;
        IF unopened > done_ahead THEN
            RAISE 'the cursor would skip a message' USING ERRCODE = rust.Refusal.MisplacedProgress;
        END IF;
        g := laterq.advance_cursor(g, reached[1], reached[2], passed);
    END IF;
    PERFORM laterq.end_pass(ROW(g.group_id, reached[1], reached[2], NULL, 'moved'))
    WHERE reached IS NOT NULL;
    PERFORM laterq.save_cursor(g);
END $$;
