-- Time, places, locks and transactions.
--
-- Nodes call procedures, which commit before they answer: no lock waits for the network.
-- Locks are taken in this order: inbox, catalog, line, keys, ledger, groups by name.

-- Commits, and begins the next transaction. One that is not durable waits for no sync.
CREATE PROCEDURE laterq.begin_step(p_is_durable boolean) LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    PERFORM laterq.pin_plans(), CASE WHEN NOT p_is_durable
        THEN set_config('synchronous_commit', 'off', true) END;
END $$;

-- A queue's tables go from empty to huge faster than their statistics do, so the planner is left
-- no choice but an index. OFFSET 0 likewise keeps a look-up from being merged into a join.
CREATE FUNCTION laterq.pin_plans() RETURNS text LANGUAGE sql AS $$
    SELECT set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
        || set_config('jit', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true)
$$;

CREATE FUNCTION laterq.server_us() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;

-- The time of a call: the node's reading of this server's clock, so that the reply agrees with it,
-- unless that is ahead or stale.
CREATE FUNCTION laterq.now_us(p_node_us bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    server_us bigint := laterq.server_us();
BEGIN
    RETURN greatest(least(p_node_us, server_us), server_us - 1000000)
        + (SELECT c.offset_us FROM laterq.clock c);
END $$;

-- The first millisecond that is at least the delay away.
CREATE FUNCTION laterq.after(p_now_us bigint, p_delay_ms bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_delay_ms <= 0 THEN p_now_us / 1000
        ELSE (p_now_us + 999) / 1000 + p_delay_ms END
$$;

-- A message whose time the line has passed, by a clock that was then put back, waits aside: at the
-- watermark, with this plus its time as its seq. That puts it after all the due ones.
CREATE FUNCTION laterq.aside() RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 4611686018427387904
$$;

-- The seq of a message that is placed now. Its joined_at is the greatest of the three times.
CREATE FUNCTION laterq.new_seq(p_id bigint, p_at bigint, p_now bigint, p_watermark bigint)
RETURNS bigint LANGUAGE sql AS $$
    SELECT CASE WHEN p_at <= p_now THEN nextval('laterq.serials')
        WHEN p_at <= p_watermark THEN laterq.aside() + p_at ELSE p_id END
$$;

CREATE FUNCTION laterq.ready_at(p_joined_at bigint, p_seq bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_seq >= laterq.aside() THEN p_seq - laterq.aside() ELSE p_joined_at END
$$;

CREATE FUNCTION laterq.minute(p_joined_at bigint, p_seq bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT laterq.ready_at(p_joined_at, p_seq) / 60000
$$;

CREATE FUNCTION laterq.state(
    p_joined_at bigint, p_seq bigint, p_cancelled_at bigint, p_watermark bigint, p_now bigint
) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_cancelled_at IS NOT NULL THEN 'cancelled'
        WHEN p_seq - laterq.aside() > p_now OR p_joined_at > greatest(p_watermark, p_now)
        THEN 'scheduled' ELSE 'due' END
$$;

-- The time keeps an id from being used twice when a failover winds the sequence back.
CREATE FUNCTION laterq.public_id(p_id bigint, p_created_at bigint) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_id::text || '-' || to_hex(p_created_at & 16777215)
$$;

-- Of the parts with their lengths, so that no two lists share one.
CREATE FUNCTION laterq.digest(p_owner_id bigint, p_parts bytea[]) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT substr(sha256(int8send(p_owner_id) || array_send(p_parts)), 1, 16)
$$;

CREATE FUNCTION laterq.lock_id(p_name text, p_owner_id bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended(('laterq' || ' ' || p_name) COLLATE "C", p_owner_id)
$$;

CREATE FUNCTION laterq.take_lock(p_name text, p_owner_id bigint) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(laterq.lock_id(p_name, p_owner_id))
$$;

CREATE FUNCTION laterq.messages_by_id(p_ids bigint[])
RETURNS TABLE (n bigint, row_id tid, m laterq.messages) LANGUAGE sql STABLE AS $$
    SELECT i.n, found.ctid, found.m FROM unnest(p_ids) WITH ORDINALITY i (id, n),
        LATERAL (SELECT m.ctid, m FROM laterq.messages m WHERE m.id = i.id OFFSET 0) found
$$;

CREATE FUNCTION laterq.messages_by_key(p_topic_id bigint, p_key bytea, p_joined_from bigint)
RETURNS SETOF laterq.messages LANGUAGE sql STABLE AS $$
    SELECT keyed.* FROM (
        SELECT * FROM laterq.messages m
        WHERE laterq.key_hash(m.topic_id, m.key) = laterq.key_hash(p_topic_id, p_key)
            AND m.key = p_key AND m.joined_at >= p_joined_from
        ORDER BY m.joined_at OFFSET 0
    ) keyed WHERE keyed.topic_id = p_topic_id
$$;

-- The line after one place and up to another, in order.
CREATE FUNCTION laterq.line_between(
    p_topic_id bigint, p_after_at bigint, p_after_seq bigint, p_to_at bigint, p_to_seq bigint
) RETURNS SETOF laterq.messages LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.messages m
    WHERE m.topic_id = p_topic_id AND m.cancelled_at IS NULL
        AND (m.joined_at, m.seq) > (p_after_at, p_after_seq)
        AND (m.joined_at, m.seq) <= (p_to_at, p_to_seq)
    ORDER BY m.joined_at, m.seq
$$;

CREATE FUNCTION laterq.delivery_at(p_group_id bigint, p_joined_at bigint, p_seq bigint)
RETURNS TABLE (row_id tid, d laterq.deliveries) LANGUAGE sql STABLE AS $$
    SELECT d.ctid, d FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND d.joined_at = p_joined_at AND d.seq = p_seq OFFSET 0
$$;

CREATE FUNCTION laterq.groups_of(p_topic_id bigint) RETURNS SETOF laterq.groups
LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.groups r WHERE r.topic_id = p_topic_id AND NOT r.is_deleted ORDER BY r.name
$$;

-- The next two take both of their times in.
CREATE FUNCTION laterq.leases(p_group_id bigint, p_from bigint, p_to bigint)
RETURNS SETOF laterq.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND d.stage = 'leased' AND d.at BETWEEN p_from AND p_to
    ORDER BY d.at
$$;

CREATE FUNCTION laterq.repeats(p_group_id bigint, p_from bigint, p_to bigint)
RETURNS SETOF laterq.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND d.stage = 'repeat' AND d.at BETWEEN p_from AND p_to
    ORDER BY d.at, d.joined_at, d.seq
$$;

CREATE FUNCTION laterq.dead_after(p_group_id bigint, p_joined_at bigint, p_seq bigint)
RETURNS SETOF laterq.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND d.stage = 'dead'
        AND (d.joined_at, d.seq) > (p_joined_at, p_seq)
    ORDER BY d.joined_at, d.seq
$$;
