-- Saving and deleting schedules.

CREATE OR REPLACE PROCEDURE laterq.save_schedule(
    p_now_us bigint, p_commit text, p_topic text, p_name text, p_revision bigint, p_next_at bigint,
    p_valid_from bigint, p_state bytea, p_quota bigint, p_ticks laterq.draft[],
    OUT is_saved boolean, OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint;
    timeline laterq.lines;
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, p_commit, owner_id);
    -- The schedules of other topics are fired in the same pass.
    PERFORM set_config('lock_timeout', '5s', true);
    timeline := laterq.lock_timeline(owner_id, laterq.contested_keys(p_ticks));
    IF cardinality(p_ticks) > 0 THEN
        timeline := laterq.refuse_if_moving(timeline);
    END IF;
    IF p_revision = 0 THEN
        INSERT INTO laterq.schedules
        VALUES (owner_id, p_name, nextval('laterq.serials'), p_next_at, p_valid_from, p_state)
        ON CONFLICT DO NOTHING;
        IF (SELECT laterq.add_to_total('schedules', 1) WHERE FOUND) > p_quota THEN
            RAISE 'too many schedules' USING ERRCODE = rust.Refusal.TooManySchedules;
        END IF;
    ELSE
        UPDATE laterq.schedules s
        SET revision = nextval('laterq.serials'), next_at = p_next_at, valid_from = p_valid_from,
            state = p_state
        WHERE s.topic_id = owner_id AND s.name = p_name AND s.revision = p_revision;
    END IF;
    is_saved := FOUND;
    IF is_saved AND cardinality(p_ticks) > 0 THEN
        PERFORM laterq.store_drafts(timeline, p_ticks, p_now_us / 1000);
    END IF;
    xid := laterq.require_sync();
    COMMIT;
END $$;

CREATE OR REPLACE PROCEDURE laterq.delete_schedule(
    p_commit text, p_topic text, p_name text, p_expected text, OUT existed boolean, OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    owner_id bigint;
    stored bigint;
BEGIN
    CALL laterq.begin_step(p_commit);
    owner_id := laterq.find_topic(p_topic);
    DELETE FROM laterq.schedules s WHERE s.topic_id = owner_id AND s.name = p_name
    RETURNING s.revision INTO stored;
    existed := FOUND;
    PERFORM laterq.expect(p_expected, stored::text);
    PERFORM laterq.add_to_total('schedules', -1) WHERE existed;
    xid := laterq.require_sync();
    COMMIT;
END $$;
