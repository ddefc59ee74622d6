-- Looking messages and dead letters up. A node calls `refresh` first.

-- A reply calls a message due only once the frontier has reached it. Until then a call that read
-- its time earlier, and has waited for a lock since, could still cancel, move or replace it.
CREATE OR REPLACE FUNCTION laterq.shown_state(
    p_joined_at bigint, p_seq bigint, p_cancelled_at bigint, p_watermark bigint
) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT laterq.state(p_joined_at, p_seq, p_cancelled_at, p_watermark, 0)
$$;

-- Brings the timeline up to now, and with p_with_groups the named group, or all of them.
CREATE OR REPLACE PROCEDURE laterq.refresh(
    p_now_us bigint, p_topic text, p_with_groups boolean, p_group text
) LANGUAGE plpgsql AS $$
DECLARE
    topic_id bigint;
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, 'off', topic_id);
    CALL laterq.advance_timeline(topic_id, p_now_us / 1000, false);
    IF p_with_groups THEN
        CALL laterq.catch_up_groups(topic_id, p_group, p_now_us / 1000);
    END IF;
    COMMIT;
END $$;

CREATE OR REPLACE FUNCTION laterq.entry_of(m laterq.messages, p_state text)
RETURNS laterq.entry LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(ARRAY[m.joined_at, m.seq, m.id], laterq.shown_id(m.id, m.created_at, m.foreign_id),
        m.created_at, m.due_at, m.expires_after_ms, m.key, m.tag, m.content, p_state, NULL, NULL,
        m.cancelled_at, m.events, coalesce(m.chain_began_at, m.created_at)
    )::laterq.entry
$$;

CREATE OR REPLACE FUNCTION laterq.next_page(p_position bigint[]) RETURNS laterq.entry
LANGUAGE plpgsql AS $$
DECLARE
    entry laterq.entry;
BEGIN
    entry.position := p_position;
    RETURN entry;
END $$;

CREATE OR REPLACE FUNCTION laterq.find_message(p_topic text, p_id text)
RETURNS SETOF laterq.entry LANGUAGE plpgsql AS $$
DECLARE
    timeline laterq.lines;
    m laterq.messages;
BEGIN
    PERFORM laterq.pin_plans();
    timeline := laterq.read_timeline(laterq.find_topic(p_topic));
    FOR m IN SELECT * FROM laterq.message_by_public_id(timeline.topic_id, p_id) LOOP
        RETURN NEXT laterq.entry_of(
            m, laterq.shown_state(m.joined_at, m.seq, m.cancelled_at, timeline.watermark));
    END LOOP;
END $$;

-- A message's content stays where it is stored unless the message is listed.
CREATE OR REPLACE FUNCTION laterq.list_messages(
    p_now_us bigint, p_topic text, p_key bytea, p_key_prefix bytea, p_tag bytea, p_tenant bytea,
    p_state text, p_from bigint, p_until bigint, p_after bigint[], p_limit bigint, p_bytes bigint
) RETURNS SETOF laterq.entry LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    most_reads bigint := p_limit + CASE
        WHEN num_nonnulls(p_key_prefix, p_tag, p_tenant, p_from, p_until) > 0 THEN 5000 ELSE 1 END;
    bytes_left bigint := greatest(p_bytes, 1);
    timeline laterq.lines;
    last_at bigint := laterq.never();
    m laterq.messages;
    state text;
BEGIN
    PERFORM laterq.pin_plans();
    timeline := laterq.read_timeline(laterq.find_topic(p_topic));
    -- No message joins before its due time, and only one that is late or put off joins after it.
    p_after := greatest(p_after, ARRAY[coalesce(p_from, 0), 0, 0]);
    IF p_until IS NOT NULL OR p_state = rust.MessageState.Due THEN
        last_at := greatest(p_until, timeline.watermark, now_ms) + 1000;
    END IF;
    IF p_state = rust.MessageState.Scheduled THEN
        p_after := greatest(p_after, ARRAY[timeline.watermark, laterq.overtaken(), 0]);
    END IF;
    FOR m IN
        SELECT * FROM (
            (SELECT * FROM laterq.messages_by_key(timeline.topic_id, p_key, p_after[1]) k
            WHERE p_key IS NOT NULL AND ARRAY[k.joined_at, k.seq, k.id] > p_after
            ORDER BY k.joined_at FETCH FIRST (most_reads) ROWS WITH TIES)
            UNION ALL
            (SELECT *
            FROM laterq.timeline_between(
                timeline.topic_id, p_after[1], p_after[2] - 1, last_at, 0) b
            WHERE p_key IS NULL AND ARRAY[b.joined_at, b.seq, b.id] > p_after
            ORDER BY b.joined_at, b.seq FETCH FIRST (most_reads) ROWS WITH TIES)
        ) near ORDER BY near.joined_at, near.seq, near.id
    LOOP
        EXIT WHEN p_limit = 0 OR bytes_left <= 0;
        p_after := ARRAY[m.joined_at, m.seq, m.id];
        most_reads := most_reads - 1;
        state := laterq.shown_state(m.joined_at, m.seq, m.cancelled_at, timeline.watermark);
        IF (p_tag IS NULL OR m.tag = p_tag) AND state = coalesce(p_state, state)
            AND (p_key_prefix IS NULL OR substr(m.key, 1, length(p_key_prefix)) = p_key_prefix)
            AND (p_tenant IS NULL OR m.tenant = p_tenant)
            AND (m.due_at < p_from OR m.due_at >= p_until) IS NOT true THEN
            RETURN NEXT laterq.entry_of(m, state);
            p_limit := p_limit - 1;
            bytes_left := bytes_left - laterq.size(m.key, m.tag, m.content);
        END IF;
    END LOOP;
    IF most_reads <= 0 OR m.id <> p_after[3] THEN
        RETURN NEXT laterq.next_page(p_after);
    END IF;
END $$;

-- Each entry's state is the reason of its death.
CREATE OR REPLACE FUNCTION laterq.list_dead(
    p_topic text, p_group text, p_filter laterq.dead_filter, p_after bigint[], p_limit bigint,
    p_bytes bigint
) RETURNS SETOF laterq.entry LANGUAGE plpgsql AS $$
DECLARE
    reads_left bigint := p_limit + 5000;
    bytes_left bigint := greatest(p_bytes, 1);
    rules laterq.groups;
    d laterq.deliveries;
    m laterq.messages;
    entry laterq.entry;
BEGIN
    PERFORM laterq.pin_plans();
    rules := laterq.find_group(laterq.find_topic(p_topic), p_group);
    FOR d IN SELECT * FROM laterq.dead_after(rules.id, p_after[1], p_after[2]) LOOP
        IF p_limit = 0 OR bytes_left <= 0 OR reads_left = 0 THEN
            RETURN NEXT laterq.next_page(p_after);
            RETURN;
        END IF;
        SELECT * INTO m FROM laterq.messages x WHERE x.id = d.message_id;
        CONTINUE WHEN NOT FOUND;
        p_after := ARRAY[m.joined_at, m.seq, m.id];
        reads_left := reads_left - 1;
        IF laterq.takes_letter(p_filter, d, m.key, m.tag, m.tenant) THEN
            entry := laterq.entry_of(m, d.reason);
            SELECT d.attempt, laterq.error_of(d), d.at
            INTO entry.attempt, entry.error, entry.died_at;
            RETURN NEXT entry;
            p_limit := p_limit - 1;
            bytes_left := bytes_left - laterq.size(m.key, m.tag, m.content)
                - coalesce(octet_length(entry.error), 0);
        END IF;
    END LOOP;
END $$;
