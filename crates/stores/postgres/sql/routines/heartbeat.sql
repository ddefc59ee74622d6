-- What a node asks on a connection of its own: how the server is, and whether commits are safe.

-- Asked several times a second. p_xid is the node's last confirmed change, or 0. `origin` differs
-- after a dump and restore, and `defaults` once new sessions would start with other settings.
CREATE OR REPLACE FUNCTION laterq.heartbeat(
    p_xid bigint, OUT epoch bigint, OUT horizon bigint, OUT origin text, OUT writes bigint,
    OUT lacks_xid boolean, OUT defaults text, OUT fsync boolean, OUT commit text,
    OUT standbys text, OUT unlogged text, OUT signals bigint, OUT has_inbox boolean,
    OUT offset_us bigint, OUT server_us bigint
) LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE 'it does not allow writes: it is a standby, or default_transaction_read_only is on';
    END IF;
    -- In this order, as the horizon moves again once there is an epoch.
    horizon := (SELECT h.last_value FROM laterq.horizon h);
    epoch := (SELECT * FROM laterq.current_epoch());
    IF epoch IS NULL THEN
        PERFORM laterq.check_restored();
    END IF;
    origin := (SELECT f.tableoid || ' ' || f.xmin FROM laterq.format f);
    writes := (SELECT w.last_value FROM laterq.writes w);
    lacks_xid := CASE WHEN p_xid = 0 THEN false
        WHEN p_xid::text::xid8 >= pg_snapshot_xmax(pg_current_snapshot()) THEN true
        ELSE pg_xact_status(p_xid::text::xid8) <> 'committed' IS true END;
    defaults := (
        SELECT coalesce(md5(string_agg(s::text, '' ORDER BY s.setdatabase, s.setrole)), '')
        FROM pg_db_role_setting s
        WHERE s.setrole IN (0, to_regrole(quote_ident(session_user))) AND s.setdatabase IN (
            0, (SELECT d.oid FROM pg_database d WHERE d.datname = current_database())));
    fsync := current_setting('fsync')::boolean;
    commit := current_setting('synchronous_commit');
    standbys := current_setting('synchronous_standby_names');
    unlogged := (SELECT min(t.relname) FROM laterq.tables() t
        WHERE t.relpersistence = 'u' AND t.relname <> 'epochs');
    signals := (SELECT s.last_value FROM laterq.signals s);
    offset_us := (SELECT c.offset_us FROM laterq.clock c);
    PERFORM laterq.pin_plans();
    has_inbox := EXISTS (SELECT FROM laterq.inbox_rows());
    server_us := laterq.server_us();
END $$;

-- By name, as the schema may hold tables of others too.
CREATE OR REPLACE FUNCTION laterq.tables() RETURNS SETOF pg_class LANGUAGE sql STABLE AS $$
    SELECT c.* FROM pg_class c
    WHERE c.relnamespace = to_regnamespace(quote_ident('laterq')) AND c.relname = any(
        '{acks, checkpoints, clock, cursors, deliveries, epochs, errors, events, finishes,
        first_answers, foreign_ids, format, groups, inbox, inbox_marks, ledgers, lines, marks,
        messages, minutes, passes, routines, schedules, tallies, tenants, topics, totals,
        unsorted}'::name[])
$$;

-- A restore adds the primary keys once the rows and the sequences are in.
CREATE OR REPLACE FUNCTION laterq.check_restored() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    keyless text := (
        SELECT min(t.relname) FROM laterq.tables() t
        WHERE NOT EXISTS (SELECT FROM pg_index i WHERE i.indrelid = t.oid AND i.indisprimary));
BEGIN
    IF keyless IS NOT NULL THEN
        RAISE 'a restore has not ended: the table % has no primary key yet', keyless;
    END IF;
END $$;

-- Moves the horizon p_ahead_ms ahead of now, and commits once all that came before is safe.
-- `recent` is for `is_recent`.
CREATE OR REPLACE PROCEDURE laterq.confirm(
    p_commit text, p_epoch bigint, p_ahead_ms bigint, p_has_written boolean,
    OUT horizon bigint, OUT writes bigint, OUT recent text
) LANGUAGE plpgsql AS $$
BEGIN
    CALL laterq.begin_step('off');
    IF p_epoch NOT IN (SELECT * FROM laterq.current_epoch()) THEN
        RAISE 'it has just crashed, failed over or been restored; try again';
    END IF;
    PERFORM laterq.take_lock('horizon', 0);
    horizon := setval('laterq.horizon', greatest(laterq.now_us() / 1000 + p_ahead_ms, 0));
    writes := (SELECT w.last_value FROM laterq.writes w);
    IF p_has_written THEN
        writes := setval('laterq.writes', writes + 1);
    END IF;
    CALL laterq.begin_step(p_commit);
    SELECT (pg_snapshot_xmax(s)::xid || ARRAY(SELECT pg_snapshot_xip(s)::xid))::text INTO recent
    FROM pg_current_snapshot() s;
    PERFORM laterq.require_sync();
    COMMIT;
END $$;

-- Whether a confirmation may have missed this transaction. p_recent has the one after the last that
-- had ended, and then the open ones. So a long transaction makes no other look recent.
CREATE OR REPLACE FUNCTION laterq.is_recent(p_xid xid, p_recent xid[]) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT age(p_xid) <= age(p_recent[1]) OR p_xid = any(p_recent)
$$;

-- Begins an epoch. Hand-outs wait for no sync, so any message up to the horizon may have had one:
-- they are all made due. The node has waited until their time has come.
CREATE OR REPLACE PROCEDURE laterq.recover(p_horizon bigint) LANGUAGE plpgsql AS $$
DECLARE
    topic_id bigint;
    is_rewound boolean := false;
    behind bigint[];
BEGIN
    CALL laterq.begin_step('off');
    behind := ARRAY(
        SELECT t.id FROM laterq.topics t, laterq.read_timeline(t.id) l
        WHERE t.name IS NOT NULL AND EXISTS (
            SELECT FROM laterq.timeline_between(t.id, l.watermark, l.frontier,
                greatest(l.watermark, p_horizon), laterq.overtaken() + p_horizon) OFFSET 0));
    -- A transaction for each topic, as their locks could fill the server's table, and a last one.
    FOREACH topic_id IN ARRAY array_append(behind, NULL) LOOP
        CALL laterq.begin_step('off');
        PERFORM laterq.take_lock('recovery', 0);
        EXIT WHEN EXISTS (SELECT FROM laterq.current_epoch());
        PERFORM laterq.rewind_inbox() WHERE NOT is_rewound;
        is_rewound := true;
        IF topic_id IS NOT NULL THEN
            PERFORM laterq.move_frontier(topic_id, p_horizon);
        ELSE
            DELETE FROM laterq.epochs;
            INSERT INTO laterq.epochs
            VALUES (laterq.server_us(), 'laterq.epochs'::regclass, pg_current_xact_id()::xid);
        END IF;
    END LOOP;
    COMMIT;
END $$;
