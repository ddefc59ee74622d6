-- Saving a checkpoint in one transaction with the publishes and cancels that it stands for.

CREATE OR REPLACE FUNCTION laterq.read_checkpoint(
    p_topic_id bigint, p_name bytea, OUT revision bigint, OUT state bytea
) LANGUAGE plpgsql AS $$
BEGIN
    SELECT c.revision, c.state INTO revision, state FROM laterq.checkpoints c
    WHERE c.topic_id = p_topic_id AND c.name = p_name ORDER BY c.revision DESC LIMIT 1;
    revision := coalesce(revision, 0);
    state := coalesce(state, '');
END $$;

-- Locks a checkpoint that must still have this revision, and then the timeline at these keys.
CREATE OR REPLACE FUNCTION laterq.lock_checkpoint(
    p_topic_id bigint, p_name bytea, p_revision bigint, p_keys bytea[], p_has_steps boolean
) RETURNS laterq.lines LANGUAGE plpgsql AS $$
DECLARE
    timeline laterq.lines;
BEGIN
    PERFORM laterq.take_lock('checkpoint ' || encode(p_name, 'hex'), p_topic_id);
    timeline := laterq.lock_timeline(p_topic_id, p_keys);
    IF p_has_steps THEN
        timeline := laterq.refuse_if_moving(timeline);
    END IF;
    PERFORM laterq.expect(p_revision::text, c.revision::text)
    FROM laterq.read_checkpoint(p_topic_id, p_name) c;
    RETURN timeline;
END $$;

-- Cancels the scheduled messages with these keys or ids, and returns their number.
CREATE OR REPLACE FUNCTION laterq.cancel_scheduled(
    p_timeline laterq.lines, p_keys bytea[], p_ids text[], p_tag bytea, p_now bigint
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(
        SELECT DISTINCT m.id FROM (
            SELECT k.* FROM unnest(p_keys) named,
                laterq.messages_by_key(p_timeline.topic_id, named, p_timeline.watermark) k
            UNION ALL
            SELECT k.* FROM unnest(p_ids) named,
                laterq.message_by_public_id(p_timeline.topic_id, named) k
        ) m
        WHERE (p_tag IS NULL OR m.tag = p_tag) AND rust.MessageState.Scheduled
            = laterq.state(m.joined_at, m.seq, m.cancelled_at, p_timeline.watermark, p_now));
BEGIN
    PERFORM laterq.cancel_messages(p_timeline.topic_id, ids, p_now);
    RETURN cardinality(ids);
END $$;

-- Step n takes the drafts, the keys or the ids from p_firsts[n] to p_lasts[n], as p_kinds[n] says.
CREATE OR REPLACE PROCEDURE laterq.save_checkpoint(
    p_now_us bigint, p_commit text, p_topic text, p_name bytea, p_revision bigint, p_state bytea,
    p_kinds text[], p_firsts bigint[], p_lasts bigint[], p_tags bytea[], p_keys bytea[],
    p_ids text[], p_drafts laterq.draft[], OUT published bigint, OUT cancelled bigint,
    OUT xid bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := p_now_us / 1000;
    owner_id bigint;
    timeline laterq.lines;
    step record;
    drafts laterq.draft[];
BEGIN
    CALL laterq.enter_topic(p_now_us, p_topic, p_commit, owner_id);
    published := 0;
    cancelled := 0;
    -- A key that is too crowded to be atomic is cancelled beforehand, in transactions of its own.
    FOR step IN
        SELECT c.keys, c.ids
        FROM unnest(p_kinds, p_firsts, p_lasts, p_tags) s (kind, first, last, tag),
            laterq.change_steps(owner_id,
                CASE s.kind WHEN 'keys' THEN p_keys[s.first:s.last] ELSE '{}' END,
                NULL, s.tag, true, false) c
        WHERE c.ids IS NOT NULL
    LOOP
        CALL laterq.begin_step(p_commit);
        timeline := laterq.lock_checkpoint(owner_id, p_name, p_revision, step.keys, true);
        cancelled := cancelled + laterq.cancel_scheduled(timeline, NULL, step.ids, NULL, now_ms);
        CALL laterq.begin_step(p_commit);
    END LOOP;
    timeline := laterq.lock_checkpoint(owner_id, p_name, p_revision,
        laterq.contested_keys(p_drafts) || p_keys || laterq.keys_of(owner_id, p_ids),
        p_kinds <> '{}');
    FOR step IN
        SELECT * FROM unnest(p_kinds, p_firsts, p_lasts, p_tags) s (kind, first, last, tag)
        WHERE s.first <= s.last
    LOOP
        IF step.kind = 'drafts' THEN
            drafts := p_drafts[step.first:step.last];
            IF laterq.contested_keys(drafts) = '{}' THEN
                published := published
                    + cardinality(laterq.add_messages(timeline, drafts, true, now_ms));
            ELSE
                published := published + (
                    SELECT count(*) FROM unnest(laterq.store_drafts(timeline, drafts, now_ms)) a
                    WHERE a.outcome IN (rust.PublishOutcome.Created, rust.PublishOutcome.Replaced));
            END IF;
        ELSE
            cancelled := cancelled + laterq.cancel_scheduled(timeline,
                CASE step.kind WHEN 'keys' THEN p_keys[step.first:step.last] END,
                CASE step.kind WHEN 'ids' THEN p_ids[step.first:step.last] END, step.tag, now_ms);
        END IF;
    END LOOP;
    DELETE FROM laterq.checkpoints c
    WHERE c.topic_id = owner_id AND c.name = p_name AND c.revision = p_revision;
    INSERT INTO laterq.checkpoints VALUES (owner_id, p_name, p_revision + 1, p_state);
    xid := laterq.require_sync();
    COMMIT;
END $$;
