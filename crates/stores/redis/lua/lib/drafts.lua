-- Publishing one message by its `if_exists`, its `max_wait` and its `dedup_id`.

local dedup = require('dedup')
local key_index = require('key_index')
local notes = require('notes')
local record = require('record')
local shard = require('shard')
local timeline = require('timeline')

local TWINS_PER_CALL = 2000

local drafts = {}

-- Reads what `Draft::write_conditions` wrote, and gives the offset after it.
function drafts.read_conditions(draft, text, offset)
  draft.rule, draft.dedup, offset = struct.unpack('>BI4c0', text, offset)
  if draft.rule < rust.HAS_TERMS then return offset end
  local max_wait_ms, chain, twin_due_at, twin_id
  max_wait_ms, chain, draft.hop, draft.deadline, twin_due_at, twin_id, offset =
    struct.unpack('>i8i8I2i8i8Bc0', text, offset)
  draft.rule = draft.rule - rust.HAS_TERMS
  draft.max_wait_ms, draft.chain = max_wait_ms >= 0 and max_wait_ms, chain >= 0 and chain
  draft.twin = twin_id ~= '' and { serial = dedup.NO_SERIAL, due_at = twin_due_at, id = twin_id }
  return offset
end

-- Reads in two commands what these entries will look up.
function drafts.prefetch(entries)
  local keys, dedup_fields = {}, {}
  for _, entry in ipairs(entries) do
    if entry.key then keys[#keys + 1] = entry.key end
    if entry.dedup and entry.dedup ~= '' then dedup_fields[#dedup_fields + 1] = entry.dedup end
  end
  shard.keys:prefetch(keys)
  shard.dedup:prefetch(dedup_fields)
end

-- On a topic with strays: whether another shard has yet to have its say about the draft.
function drafts.needs_other_shards(draft)
  if draft.dedup ~= '' then
    local first, pointer = dedup.recall(draft.dedup, draft.hop or 0)
    if first or pointer then return not first end
  end
  return draft.rule ~= rust.IfExists.Add and draft.key and (draft.deadline or 0) < shard.real_now()
end

-- Removes the draft's twins, and notes in `draft.chain` when the earliest chain began. Returns
-- false if the key is so crowded that it takes another call.
function drafts.remove_twins(draft)
  local twins, has_more = key_index.twins(draft, shard.step(TWINS_PER_CALL))
  for _, twin in ipairs(twins or {}) do
    draft.chain = math.min(draft.chain or math.huge, notes.read(twin).chain)
    timeline.remove(twin)
  end
  return twins ~= nil and not has_more
end

local function add(draft)
  local chain = draft.chain or draft.created_at
  local due_at = math.min(draft.due_at, chain + (draft.max_wait_ms or math.huge))
  if chain ~= draft.created_at or due_at ~= draft.due_at then
    draft.due_at = due_at
    notes.write(draft, chain, notes.UNMARKED, '', '')
    record.rewrite(draft)
  end
  timeline.add(draft, shard.next_serial(draft.hint), draft.body)
  local outcome = draft.chain and rust.PublishOutcome.Replaced or rust.PublishOutcome.Created
  return outcome, draft
end

local function decide(draft)
  if draft.key and draft.rule == rust.IfExists.Keep then
    local twins, first = key_index.twins(draft, 1), draft.twin
    if not twins then return nil end
    if twins[1] and not (first and first.due_at < twins[1].due_at) then
      first = dedup.answer_of(twins[1])
    end
    if first then return rust.PublishOutcome.Kept, first end
  elseif draft.key and draft.rule == rust.IfExists.Replace and not drafts.remove_twins(draft) then
    return nil
  end
  return add(draft)
end

-- Gives the outcome and the answer, or nothing if it takes another call. That call must be given
-- the `draft.chain` of the twins that have gone already.
function drafts.publish(draft)
  local first = draft.dedup ~= '' and dedup.recall(draft.dedup, 0)
  if first then return rust.PublishOutcome.Duplicate, first end
  local outcome, answer = decide(draft)
  if outcome and draft.dedup ~= '' then dedup.remember(draft.dedup, draft.created_at, answer) end
  return outcome, answer
end

return drafts
