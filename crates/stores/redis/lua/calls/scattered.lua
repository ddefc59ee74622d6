-- What a publish asks of other shards than its own, on a topic with strays: see `scattered.rs`.

local dedup = require('dedup')
local drafts = require('drafts')
local key_index = require('key_index')
local notes = require('notes')
local record = require('record')
local serve = require('serve')
local shard = require('shard')

local TWINS_PER_LOOK = 2000

local calls = {}

-- The arguments after the call's name and `count` others.
local function entries_after(count)
  return { unpack(ARGV, shard.FIRST_ARGUMENT + 1 + count) }
end

-- Locks are kept among the `dedup_id`s, so that upkeep removes those of a node that has died.
local function lock_fields(count)
  local fields = entries_after(count)
  for index, key in ipairs(fields) do fields[index] = rust.LOCK_MARK .. key end
  shard.dedup:prefetch(fields)
  return fields
end

-- Locks all the keys, and gives the time until which every shard may rely on that; or locks none.
function calls.lock(owner, hold_ms)
  local fields, now = lock_fields(2), shard.real_now()
  for _, field in ipairs(fields) do
    local held = shard.dedup:get(field)
    local until_at = held and held:sub(9) ~= owner and struct.unpack('>i8', held)
    if until_at and now < until_at then return nil end
  end
  local until_at = now + hold_ms + shard.CLOCK_TOLERANCE_MS
  for _, field in ipairs(fields) do
    dedup.store(field, shard.now + until_at - now, struct.pack('>i8', until_at) .. owner)
  end
  return now + hold_ms
end

function calls.unlock(owner)
  for _, field in ipairs(lock_fields(1)) do
    local held = shard.dedup:get(field)
    if held and held:sub(9) == owner then dedup.forget(field) end
  end
end

-- For each `dedup_id`, gives its first answer or else the shard and the hop at which its trail goes
-- on. A trail that ends here is led on to the shard of its message.
function calls.follow(here)
  local entries, fields, steps = entries_after(1), {}, {}
  for index, entry in ipairs(entries) do
    local created_at, to, hop, field_start = struct.unpack('>i8BI2', entry)
    entries[index], fields[index] = { created_at, to, hop }, entry:sub(field_start)
  end
  shard.dedup:prefetch(fields)
  for index, field in ipairs(fields) do
    local created_at, to, hop = unpack(entries[index])
    local first, pointer = dedup.recall(field, hop)
    if not first and not pointer and to ~= tonumber(here) then
      pointer = { created_at = created_at, to = to, hop = hop + 1 }
    end
    -- A pointer must outlive the answer that this publish may get.
    if pointer then dedup.point(field, math.max(pointer.created_at, created_at), pointer) end
    steps[index] = {
      first and dedup.pack_answer(rust.PublishOutcome.Duplicate, first) or false,
      pointer and pointer.to or to, pointer and pointer.hop or hop,
    }
  end
  return steps
end

-- This and the next give whether they are done with the draft, and its first twin.
local function look(draft)
  local keeps = draft.rule == rust.IfExists.Keep
  local twins = key_index.twins(draft, keeps and 1 or shard.step(TWINS_PER_LOOK))
  for _, twin in ipairs(twins or {}) do
    draft.chain = math.min(draft.chain or math.huge, notes.read(twin).chain)
  end
  return twins ~= nil, twins and twins[1]
end

local function look_or_remove(draft)
  if draft.rule == rust.IfExists.Keep then return look(draft) end
  return drafts.remove_twins(draft)
end

-- Each entry is an `if_exists` and a record without its payload. Gives how many it has done, and
-- for those with twins their index, when the earliest chain began, and any twin that stays.
function calls.twins(removes)
  local entries, found = entries_after(1), {}
  for index, entry in ipairs(entries) do
    entries[index] = record.parse(entry, 2)
    entries[index].rule = entry:byte()
  end
  drafts.prefetch(entries)
  for index, draft in ipairs(entries) do
    if index > 1 and shard.must_stop() then return { index - 1, found } end
    local is_done, twin = (removes == '1' and look_or_remove or look)(draft)
    if draft.chain then
      local answer = twin and dedup.pack_answer(rust.PublishOutcome.Kept, dedup.answer_of(twin))
      found[#found + 1] = { index - 1, draft.chain, answer or false }
    end
    if not is_done then return { index - 1, found } end
  end
  return { #entries, found }
end

return serve(function(call, ...)
  if shard.meta.moving and call ~= 'unlock' then return nil, 'moving' end
  return calls[call](...)
end)
