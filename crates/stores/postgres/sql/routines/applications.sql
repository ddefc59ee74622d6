-- The functions that applications call in their own transactions. These signatures are public.
--
-- They write to the inbox alone, and hold no lock that a node waits for, unless it begins a move.

DO $do$
DECLARE
    body_type record;
BEGIN
    FOR body_type IN
        SELECT * FROM (VALUES
            ('text', 'rust.BodyKind.Text', $$convert_to(body, 'UTF8')$$),
            ('bytea', 'rust.BodyKind.Binary', 'body'),
            ('json', 'laterq.json_kind(json_typeof(body))', 'laterq.json_bytes(body)'),
            ('jsonb', 'laterq.json_kind(jsonb_typeof(body))', 'laterq.json_bytes(body::json)')
        ) t (name, kind, bytes)
    LOOP
        EXECUTE format($$
            CREATE OR REPLACE FUNCTION laterq.publish(
                topic text, body %1$s, delay interval DEFAULT NULL, key text DEFAULT NULL,
                tag text DEFAULT NULL, due_at timestamptz DEFAULT NULL, headers jsonb DEFAULT NULL,
                expires_after interval DEFAULT NULL, if_exists text DEFAULT NULL,
                dedup_id text DEFAULT NULL, order_key text DEFAULT NULL, tenant text DEFAULT NULL,
                priority integer DEFAULT NULL, max_wait interval DEFAULT NULL
            ) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
            AS $body$
            BEGIN
                RETURN laterq.enqueue(topic, %2$s, %3$s, headers, delay, key, tag, due_at,
                    expires_after, if_exists, dedup_id, order_key, tenant, priority, max_wait);
            END $body$;
            REVOKE EXECUTE ON FUNCTION laterq.publish(
                text, %1$s, interval, text, text, timestamptz, jsonb, interval, text, text, text,
                text, integer, interval
            ) FROM PUBLIC
        $$, body_type.name, body_type.kind, body_type.bytes);
    END LOOP;
END $do$;

-- Claims the key's scheduled messages with a lock that keeps them from falling due, and returns
-- their number. The lock lets nodes update the rows, so none waits for it.
CREATE OR REPLACE FUNCTION laterq.cancel(topic text, key text, tag text DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    topic_name text := laterq.checked_topic(topic);
    wanted_key bytea := laterq.checked_label('key', key, rust.Limits.key_bytes);
    wanted_tag bytea := laterq.checked_label('tag', tag, rust.Limits.tag_bytes);
    now_ms bigint := laterq.due_up_to();
    timeline laterq.lines;
    ids bigint[];
BEGIN
    IF key IS NULL THEN
        PERFORM laterq.refuse('key: is NULL; give the key of the messages to cancel');
    END IF;
    PERFORM laterq.admit_application(topic_name);
    -- The inbox first, as a node may be moving a message from there to the timeline.
    ids := ARRAY(
        SELECT i.id FROM laterq.inbox i
        WHERE i.key_hash = laterq.key_hash(0, wanted_key) AND i.topic = topic_name
            AND (i.draft).key = wanted_key AND (wanted_tag IS NULL OR (i.draft).tag = wanted_tag)
            AND ((i.draft).due_at > now_ms OR i.xid = pg_current_xact_id())
        FOR KEY SHARE);
    SELECT l.* INTO timeline FROM laterq.lines l
    WHERE l.topic_id = (SELECT t.id FROM laterq.topics t WHERE t.name = topic_name)
    ORDER BY l.version DESC LIMIT 1;
    IF FOUND THEN
        PERFORM pg_advisory_xact_lock_shared(laterq.lock_id('claims', timeline.topic_id));
        ids := ids || ARRAY(
            SELECT c.id FROM laterq.messages c WHERE c.id = any(ARRAY(
                SELECT m.id
                FROM laterq.messages_by_key(timeline.topic_id, wanted_key, timeline.watermark) m
                WHERE (wanted_tag IS NULL OR m.tag = wanted_tag) AND laterq.state(
                    m.joined_at, m.seq, m.cancelled_at, timeline.watermark, now_ms)
                = rust.MessageState.Scheduled))
            FOR KEY SHARE);
        -- A node that looked for claims before these were made did so at an earlier time than this.
        now_ms := laterq.due_up_to();
        ids := ARRAY(
            SELECT unnest(ids) EXCEPT SELECT x.id FROM laterq.messages_by_id(ids) x
            WHERE rust.MessageState.Scheduled <> laterq.state(
                x.joined_at, x.seq, x.cancelled_at, timeline.watermark, now_ms));
    END IF;
    -- What this or a committed transaction has cancelled already does not count again.
    ids := ARRAY(
        SELECT unnest(ids) EXCEPT
        SELECT unnest(i.cancels) FROM laterq.inbox i
        WHERE i.key_hash = laterq.key_hash(0, wanted_key));
    IF ids <> '{}' THEN
        PERFORM laterq.check_unchanged(ids)
        WHERE current_setting('transaction_isolation') IN ('repeatable read', 'serializable');
        INSERT INTO laterq.inbox (id, key_hash, topic, cancels)
        VALUES (nextval('laterq.serials'), laterq.key_hash(0, wanted_key), topic_name, ids);
    END IF;
    PERFORM laterq.require_sync();
    RETURN cardinality(ids);
END $$;
REVOKE EXECUTE ON FUNCTION laterq.cancel(text, text, text) FROM PUBLIC;

-- After a crash or a failover, the timelines show all that was handed out only once an epoch has
-- begun.
CREATE OR REPLACE FUNCTION laterq.due_up_to() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN greatest(laterq.now_us() / 1000, (
        SELECT h.last_value FROM laterq.horizon h
        WHERE NOT EXISTS (SELECT FROM laterq.current_epoch())));
END $$;

-- A snapshot can show a message as scheduled that has since been moved and handed out. A share lock
-- fails on such a row. Nodes would wait for it, so it is taken in a block that is rolled back.
CREATE OR REPLACE FUNCTION laterq.check_unchanged(p_ids bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM laterq.messages m WHERE m.id = any(p_ids) FOR SHARE NOWAIT;
    RAISE SQLSTATE 'LQ000';
EXCEPTION
    WHEN SQLSTATE 'LQ000' THEN
        RETURN;
    WHEN lock_not_available THEN
        RAISE serialization_failure USING MESSAGE = 'a message is being changed; try again';
END $$;

CREATE OR REPLACE FUNCTION laterq.enqueue(
    p_topic text, p_kind integer, p_body bytea, p_headers jsonb, p_delay interval, p_key text,
    p_tag text, p_due_at timestamptz, p_expires_after interval, p_if_exists text, p_dedup_id text,
    p_order_key text, p_tenant text, p_priority integer, p_max_wait interval
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    topic_name text := laterq.checked_topic(p_topic);
    now_us bigint := laterq.now_us();
    d laterq.draft := ROW(nextval('laterq.serials'), now_us / 1000,
        laterq.after(now_us, coalesce(laterq.checked_ms('delay', p_delay), 0)),
        laterq.checked_ms('expires_after', p_expires_after),
        laterq.checked_label('key', p_key, rust.Limits.key_bytes),
        laterq.checked_label('tag', p_tag, rust.Limits.tag_bytes),
        NULL, nullif(p_if_exists, rust.IfExists.Add),
        laterq.checked_label('dedup_id', p_dedup_id, rust.Limits.key_bytes),
        laterq.checked_label('tenant', p_tenant, rust.Limits.tag_bytes), nullif(p_priority, 0),
        laterq.checked_label('order_key', p_order_key, rust.Limits.key_bytes),
        laterq.checked_ms('max_wait', p_max_wait), NULL);
BEGIN
    IF p_due_at IS NOT NULL AND p_delay IS NOT NULL THEN
        PERFORM laterq.refuse('due_at: cannot stand beside `delay`; give one of them');
    ELSIF p_due_at < to_timestamp(rust.EARLIEST_DUE_AT / 1000) THEN
        PERFORM laterq.refuse('due_at: is before March 1973, so it was probably never set; '
            'give the real time, or leave it out to deliver at once');
    ELSIF p_due_at > to_timestamp(now_us / 1e6 + rust.Limits.delay_ms / 1000) THEN
        PERFORM laterq.refuse(format('due_at: is more than %s days ahead; give an earlier time',
            rust.Limits.delay_ms / rust.DAY_MS));
    ELSIF d.expires_after_ms <= 0 THEN
        PERFORM laterq.refuse(
            'expires_after: is not positive; give at least 1 ms, or leave it out');
    ELSIF d.if_exists NOT IN (rust.IfExists.Keep, rust.IfExists.Replace) THEN
        PERFORM laterq.refuse('if_exists: is not known; write add, keep or replace');
    ELSIF d.if_exists IS NOT NULL AND d.key IS NULL THEN
        PERFORM laterq.refuse(rust.IF_EXISTS_NEEDS_KEY);
    ELSIF d.priority NOT BETWEEN 0 AND rust.MAX_PRIORITY THEN
        PERFORM laterq.refuse(
            format('priority: is %s; give 0 to %s', d.priority, rust.MAX_PRIORITY));
    ELSIF d.max_wait_ms <= 0 THEN
        PERFORM laterq.refuse('max_wait: is not positive; give at least 1 ms, or leave it out');
    ELSIF d.max_wait_ms > 0 AND d.if_exists IS DISTINCT FROM rust.IfExists.Replace THEN
        PERFORM laterq.refuse(
            'max_wait: bounds a chain of replacements; add if_exists => ''replace''');
    END IF;
    d.content := laterq.content(p_kind, p_body, p_headers, d);
    PERFORM laterq.admit_application(topic_name);
    d.due_at := coalesce(ceil(extract(epoch FROM p_due_at) * 1000)::bigint, d.due_at);
    INSERT INTO laterq.inbox (id, key_hash, topic, draft)
    VALUES (d.id, laterq.key_hash(0, d.key), topic_name, d);
    RETURN laterq.public_id(d.id, d.created_at);
END $$;
