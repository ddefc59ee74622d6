-- Publishing one message by its `if_exists` and its `dedup_id`.

local key_index = require('key_index')
local shard = require('shard')
local timeline = require('timeline')

local TWINS_PER_CALL = 2000

local drafts = {}

local function recall(draft)
  local first = draft.dedup ~= '' and shard.dedup:get(draft.dedup)
  if not first then return nil end
  local created_at, serial, due_at = struct.unpack('>i8c7i8', first)
  return shard.now < created_at + shard.meta.dedup_window_ms
    and { serial = serial, due_at = due_at }
end

local function answer_with(draft, outcome, message)
  if draft.dedup ~= '' then
    local _, created_at = struct.unpack('>i8i8', draft.text, draft.start)
    shard.dedup:set(draft.dedup, struct.pack('>i8c7i8', created_at, message.serial, message.due_at))
    shard.dedup_times:set(draft.dedup, string.format('%d', created_at))
    shard.need_upkeep(created_at + shard.meta.dedup_window_ms)
  end
  return outcome, message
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

-- Gives the outcome and the message that answers, or nothing if the key is so crowded that it takes
-- another call. `draft.has_replaced` then says whether any message has gone already.
function drafts.publish(draft)
  local first = recall(draft)
  if first then return rust.PublishOutcome.Duplicate, first end
  if draft.rule ~= rust.IfExists.Add and draft.key then
    local keeps = draft.rule == rust.IfExists.Keep
    local twins, has_more = key_index.twins(draft, keeps and 1 or shard.step(TWINS_PER_CALL))
    if not twins then return nil end
    for _, twin in ipairs(twins) do
      if keeps then return answer_with(draft, rust.PublishOutcome.Kept, twin) end
      timeline.remove(twin)
      draft.has_replaced = true
    end
    if has_more then return nil end
  end
  timeline.add(draft, shard.next_serial(draft.hint), draft.body)
  local outcome = draft.has_replaced and rust.PublishOutcome.Replaced or rust.PublishOutcome.Created
  return answer_with(draft, outcome, draft)
end

return drafts
