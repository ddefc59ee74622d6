-- Listing all that a leaving topic holds, a part at a time.
--
-- Each function gives the rows after p_after and p_name, until they fill p_limit or p_bytes. A
-- row's `position` and `name` are where to go on from. At first they are zeros and NULL.

-- Gives the frontier. A dump calls due what was so at its start, and so has all of those first.
CREATE OR REPLACE PROCEDURE laterq.begin_dump(
    p_now_us bigint, p_topic text, OUT watermark bigint, OUT frontier bigint
) LANGUAGE plpgsql AS $$
DECLARE
    topic_id bigint;
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, 'off', topic_id);
    CALL laterq.advance_timeline(topic_id, p_now_us / 1000, true);
    SELECT l.watermark, l.frontier INTO watermark, frontier FROM laterq.read_timeline(topic_id) l;
    COMMIT;
END $$;

CREATE OR REPLACE FUNCTION laterq.leaving_topic(p_topic text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM laterq.pin_plans();
    RETURN (laterq.require_moving(
        laterq.read_timeline(laterq.find_topic(p_topic)), 'leaving')).topic_id;
END $$;

CREATE OR REPLACE FUNCTION laterq.dump_groups(
    p_are_deleted boolean, p_topic text, p_name bytea, p_limit bigint, p_bytes bigint
) RETURNS TABLE (name bytea, start text, settings text, is_paused boolean, stands_at bigint)
LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint := laterq.leaving_topic(p_topic);
BEGIN
    FOR name, start, settings, is_paused, stands_at IN
        SELECT convert_to(r.name, 'UTF8'), r.start, r.settings, r.is_paused,
            (laterq.read_cursor(r.id)).joined_at
        FROM laterq.groups r
        WHERE r.topic_id = owner_id AND r.name > coalesce(encode(p_name, 'escape'), '')
            AND r.is_deleted = p_are_deleted AND r.name NOT LIKE '#%'
        ORDER BY r.name LIMIT p_limit
    LOOP
        RETURN NEXT;
        p_bytes := p_bytes - octet_length(settings);
        EXIT WHEN p_bytes <= 0;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION laterq.dump_checkpoints(
    p_topic text, p_name bytea, p_limit bigint, p_bytes bigint
) RETURNS TABLE (name bytea, revision bigint, state bytea) LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint := laterq.leaving_topic(p_topic);
BEGIN
    FOR name, revision, state IN
        SELECT c.name, c.revision, c.state FROM laterq.checkpoints c
        WHERE c.topic_id = owner_id AND c.name >= coalesce(p_name || '\x00'::bytea, '')
        ORDER BY c.name LIMIT p_limit
    LOOP
        RETURN NEXT;
        p_bytes := p_bytes - length(state);
        EXIT WHEN p_bytes <= 0;
    END LOOP;
END $$;

-- The timeline, or the cancelled records by the time of their cancel.
CREATE OR REPLACE FUNCTION laterq.dump_messages(
    p_are_cancelled boolean, p_topic text, p_after bigint[], p_limit bigint, p_bytes bigint
) RETURNS SETOF laterq.entry LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint := laterq.leaving_topic(p_topic);
    ids bigint[];
    m laterq.messages;
    entry laterq.entry;
BEGIN
    IF p_are_cancelled THEN
        ids := ARRAY(
            SELECT near.id FROM (
                SELECT r.cancelled_at, r.id FROM laterq.messages r
                WHERE r.topic_id = owner_id AND r.cancelled_at >= p_after[1]
                    AND ARRAY[r.cancelled_at, 0, r.id] > p_after AND r.content IS NOT NULL
                ORDER BY r.cancelled_at FETCH FIRST (p_limit) ROWS WITH TIES
            ) near ORDER BY near.cancelled_at, near.id LIMIT p_limit);
    ELSE
        -- Each message has a standing in each group.
        SELECT least(p_limit, 50000 / greatest(count(*), 1) + 1) INTO p_limit
        FROM laterq.groups_of(owner_id);
        ids := ARRAY(
            SELECT near.id FROM (
                SELECT b.joined_at, b.seq, b.id
                FROM laterq.timeline_between(
                    owner_id, p_after[1], p_after[2] - 1, laterq.never(), 0) b
                WHERE ARRAY[b.joined_at, b.seq, b.id] > p_after
                ORDER BY b.joined_at, b.seq FETCH FIRST (p_limit) ROWS WITH TIES
            ) near ORDER BY near.joined_at, near.seq, near.id LIMIT p_limit);
    END IF;
    FOR m IN
        SELECT found.* FROM unnest(ids) i,
            LATERAL (SELECT * FROM laterq.messages r WHERE r.id = i OFFSET 0) found
    LOOP
        entry := laterq.entry_of(m, NULL);
        IF p_are_cancelled THEN
            entry.position := ARRAY[m.cancelled_at, 0, m.id];
        END IF;
        RETURN NEXT entry;
        p_bytes := p_bytes - laterq.size(m.key, m.tag, m.content);
        EXIT WHEN p_bytes <= 0;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION laterq.dump_answers(
    p_now_us bigint, p_topic text, p_after bigint[], p_name bytea, p_limit bigint, p_bytes bigint
) RETURNS TABLE (
    "position" bigint[], name bytea, key bytea, tag bytea, dedup_id bytea, id text, due_at bigint
) LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint := laterq.leaving_topic(p_topic);
    oldest bigint := (
        SELECT p_now_us / 1000 - t.dedup_window_ms + 1 FROM laterq.topics t WHERE t.id = owner_id);
BEGIN
    FOR "position", name, key, tag, dedup_id, id, due_at IN
        SELECT ARRAY[a.created_at, 0, 0], a.digest, a.key, a.tag, a.dedup_id, a.id, a.due_at FROM (
            SELECT * FROM laterq.first_answers r
            WHERE r.topic_id = owner_id AND r.created_at >= greatest(p_after[1], oldest)
                AND (r.created_at > p_after[1] OR r.digest > coalesce(p_name, ''))
                AND r.dedup_id IS NOT NULL
            ORDER BY r.created_at FETCH FIRST (p_limit) ROWS WITH TIES
        ) a ORDER BY a.created_at, a.digest LIMIT p_limit
    LOOP
        RETURN NEXT;
        p_bytes := p_bytes - length(dedup_id) - coalesce(length(key), 0) - coalesce(length(tag), 0);
        EXIT WHEN p_bytes <= 0;
    END LOOP;
END $$;
