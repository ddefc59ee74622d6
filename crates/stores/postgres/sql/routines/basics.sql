-- Time, positions, locks and transactions.
--
-- Nodes call procedures, which commit before they answer: no lock waits for the network.
-- Locks are taken in this order: applications, topic, checkpoint, timeline, keys, ledger, groups by
-- name, and then one of totals, moves and serials.

-- Commits, and begins the next transaction, with nothing left to the session's defaults. p_commit
-- is its synchronous_commit: `off`, or for what a reply confirms, the one that the node reports.
CREATE OR REPLACE PROCEDURE laterq.begin_step(p_commit text) LANGUAGE plpgsql AS $$
DECLARE
    _pinned text;
BEGIN
    -- Asked first, as any expression after the COMMIT would settle the level.
    IF current_setting('default_transaction_isolation') = 'read committed' THEN
        COMMIT;
    ELSE
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    -- Only a warning tells the node that a commit has stopped waiting for the standby.
    _pinned := laterq.pin_plans() || set_config('synchronous_commit', p_commit, true)
        || set_config('client_min_messages', 'warning', true);
END $$;

-- Gives the transaction's id, and has it write to the log even if it changes nothing. Its commit
-- then waits for all that it has seen, which can include commits that never waited for a standby.
CREATE OR REPLACE FUNCTION laterq.require_sync() RETURNS bigint LANGUAGE sql AS $$
    SELECT setval('laterq.synced_xid', pg_current_xact_id()::text::bigint)
$$;

-- A queue's tables go from empty to huge faster than their statistics do, so the planner is left
-- no choice but an index. OFFSET 0 likewise keeps a look-up from being merged into a join.
CREATE OR REPLACE FUNCTION laterq.pin_plans() RETURNS text LANGUAGE sql AS $$
    SELECT set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
        || set_config('jit', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true)
$$;

CREATE OR REPLACE FUNCTION laterq.server_us() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint
$$;

CREATE OR REPLACE FUNCTION laterq.now_us() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN laterq.server_us() + (SELECT c.offset_us FROM laterq.clock c);
END $$;

-- As `now_us`, unless a test's clock stands in for the server's.
CREATE OR REPLACE FUNCTION laterq.present_us() RETURNS bigint LANGUAGE sql AS $$
    SELECT coalesce(nullif(current_setting('stand_in.now_us', true), '')::bigint, laterq.now_us())
$$;

-- No row from a crash, a failover or a restore until `recover` has ended.
CREATE OR REPLACE FUNCTION laterq.current_epoch() RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT r.id FROM laterq.epochs r WHERE r.tableoid = r.written_in AND r.xmin = r.written_by
$$;

-- The time of a node's call: its reading of this server's clock, so that the reply agrees with it,
-- unless that is ahead or stale.
CREATE OR REPLACE FUNCTION laterq.call_us(p_node_us bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    server_us bigint := laterq.server_us();
    offset_us bigint := (SELECT c.offset_us FROM laterq.clock c, laterq.current_epoch());
BEGIN
    IF offset_us IS NULL THEN
        RAISE 'it has just crashed, failed over or been restored; try again';
    END IF;
    RETURN greatest(least(p_node_us, server_us), server_us - 1000000) + offset_us;
END $$;

-- The first millisecond that is at least the delay away.
CREATE OR REPLACE FUNCTION laterq.after(p_now_us bigint, p_delay_ms bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_delay_ms <= 0 THEN p_now_us / 1000
        ELSE (p_now_us + 999) / 1000 + p_delay_ms END
$$;

-- Later than any time.
CREATE OR REPLACE FUNCTION laterq.never() RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 9223372036854775807
$$;

-- A message is overtaken if the watermark had reached its time before the clock was put back. It
-- waits at the watermark with this plus its time as its seq, which puts it after all the due ones.
CREATE OR REPLACE FUNCTION laterq.overtaken() RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT 4611686018427387904
$$;

-- The seq of a message that is placed now. Its joined_at is the greatest of the three times.
CREATE OR REPLACE FUNCTION laterq.new_seq(
    p_id bigint, p_at bigint, p_now bigint, p_watermark bigint
) RETURNS bigint LANGUAGE sql AS $$
    SELECT CASE WHEN p_at <= p_now THEN nextval('laterq.serials')
        WHEN p_at <= p_watermark THEN laterq.overtaken() + p_at ELSE p_id END
$$;

CREATE OR REPLACE FUNCTION laterq.ready_at(p_joined_at bigint, p_seq bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_seq >= laterq.overtaken() THEN p_seq - laterq.overtaken()
        ELSE p_joined_at END
$$;

CREATE OR REPLACE FUNCTION laterq.minute(p_joined_at bigint, p_seq bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT laterq.ready_at(p_joined_at, p_seq) / rust.MINUTE_MS
$$;

CREATE OR REPLACE FUNCTION laterq.state(
    p_joined_at bigint, p_seq bigint, p_cancelled_at bigint, p_watermark bigint, p_now bigint
) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_cancelled_at IS NOT NULL THEN rust.MessageState.Cancelled
        WHEN p_seq - laterq.overtaken() > p_now OR p_joined_at > greatest(p_watermark, p_now)
        THEN rust.MessageState.Scheduled ELSE rust.MessageState.Due END
$$;

-- The time keeps an id from being used twice when a failover winds the sequence back.
CREATE OR REPLACE FUNCTION laterq.public_id(p_id bigint, p_created_at bigint) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT p_id::text || '-' || to_hex(p_created_at & 16777215)
$$;

CREATE OR REPLACE FUNCTION laterq.shown_id(p_id bigint, p_created_at bigint, p_foreign_id text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(p_foreign_id, laterq.public_id(p_id, p_created_at))
$$;

-- Of the parts with their lengths, so that no two lists share one.
CREATE OR REPLACE FUNCTION laterq.digest(p_owner_id bigint, p_parts bytea[]) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT substr(sha256(int8send(p_owner_id) || array_send(p_parts)), 1, 16)
$$;

CREATE OR REPLACE FUNCTION laterq.lock_id(p_name text, p_owner_id bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT hashtextextended(('laterq' || ' ' || p_name) COLLATE "C", p_owner_id)
$$;

CREATE OR REPLACE FUNCTION laterq.take_lock(p_name text, p_owner_id bigint)
RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(laterq.lock_id(p_name, p_owner_id))
$$;

-- The bytes that count towards the room of a reply, without reading the content. The few bytes that
-- frame the extras are counted too.
CREATE OR REPLACE FUNCTION laterq.size(p_key bytea, p_tag bytea, p_content bytea) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT octet_length(p_content)::bigint - 1
        + coalesce(octet_length(p_key), 0) + coalesce(octet_length(p_tag), 0)
$$;

-- What removing a row counts towards the bound of a step, as a large value takes many pages.
CREATE OR REPLACE FUNCTION laterq.weight(p_value bytea) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT 1 + coalesce(octet_length(p_value), 0) / 8192
$$;

-- Column by column, as a value that holds a whole row has its content read into it.
CREATE OR REPLACE FUNCTION laterq.messages_by_id(p_ids bigint[]) RETURNS TABLE (
    n bigint, row_id tid, id bigint, topic_id bigint, joined_at bigint, seq bigint,
    created_at bigint, due_at bigint, expires_after_ms bigint, cancelled_at bigint,
    key bytea, tag bytea, content bytea, tenant bytea, priority smallint, order_key bytea,
    chain_began_at bigint, mark bigint, events text, foreign_id text
) LANGUAGE sql STABLE AS $$
    SELECT i.n, found.* FROM unnest(p_ids) WITH ORDINALITY i (id, n),
        LATERAL (SELECT m.ctid, m.* FROM laterq.messages m WHERE m.id = i.id OFFSET 0) found
$$;

CREATE OR REPLACE FUNCTION laterq.messages_by_key(
    p_topic_id bigint, p_key bytea, p_joined_from bigint
) RETURNS SETOF laterq.messages LANGUAGE sql STABLE AS $$
    SELECT keyed.* FROM (
        SELECT * FROM laterq.messages m
        WHERE laterq.key_hash(m.topic_id, m.key) = laterq.key_hash(p_topic_id, p_key)
            AND m.key = p_key AND m.joined_at >= p_joined_from
        ORDER BY m.joined_at OFFSET 0
    ) keyed WHERE keyed.topic_id = p_topic_id
$$;

-- The timeline after one position and up to another, in order.
CREATE OR REPLACE FUNCTION laterq.timeline_between(
    p_topic_id bigint, p_after_at bigint, p_after_seq bigint, p_to_at bigint, p_to_seq bigint
) RETURNS SETOF laterq.messages LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.messages m
    WHERE m.topic_id = p_topic_id AND m.cancelled_at IS NULL
        AND (m.joined_at, m.seq) > (p_after_at, p_after_seq)
        AND (m.joined_at, m.seq) <= (p_to_at, p_to_seq)
    ORDER BY m.joined_at, m.seq
$$;

CREATE OR REPLACE FUNCTION laterq.delivery_at(p_group_id bigint, p_joined_at bigint, p_seq bigint)
RETURNS TABLE (row_id tid, d laterq.deliveries) LANGUAGE sql STABLE AS $$
    SELECT d.ctid, d FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND d.joined_at = p_joined_at AND d.seq = p_seq OFFSET 0
$$;

CREATE OR REPLACE FUNCTION laterq.groups_of(p_topic_id bigint) RETURNS SETOF laterq.groups
LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.groups r WHERE r.topic_id = p_topic_id AND NOT r.is_deleted ORDER BY r.name
$$;

-- With the deleted ones that are still being cleared.
CREATE OR REPLACE FUNCTION laterq.groups_with_deliveries(p_topic_id bigint)
RETURNS SETOF laterq.groups LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.groups r
    WHERE r.topic_id = p_topic_id AND (NOT r.is_deleted OR r.clear_after IS NOT NULL)
    ORDER BY r.name
$$;

CREATE OR REPLACE FUNCTION laterq.deliveries_after(p_group_id bigint, p_after bigint[])
RETURNS SETOF laterq.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND (d.joined_at, d.seq) > (p_after[1], p_after[2])
    ORDER BY d.joined_at, d.seq
$$;

-- In the next two, both times are included.
CREATE OR REPLACE FUNCTION laterq.leases(p_group_id bigint, p_from bigint, p_to bigint)
RETURNS SETOF laterq.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND d.stage = 'leased' AND d.at BETWEEN p_from AND p_to
    ORDER BY d.at
$$;

CREATE OR REPLACE FUNCTION laterq.repeats(p_group_id bigint, p_from bigint, p_to bigint)
RETURNS SETOF laterq.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND d.stage = 'repeat' AND d.at BETWEEN p_from AND p_to
    ORDER BY d.at, d.joined_at, d.seq
$$;

CREATE OR REPLACE FUNCTION laterq.dead_after(p_group_id bigint, p_joined_at bigint, p_seq bigint)
RETURNS SETOF laterq.deliveries LANGUAGE sql STABLE AS $$
    SELECT * FROM laterq.deliveries d
    WHERE d.group_id = p_group_id AND d.stage = 'dead'
        AND (d.joined_at, d.seq) > (p_joined_at, p_seq)
    ORDER BY d.joined_at, d.seq
$$;
