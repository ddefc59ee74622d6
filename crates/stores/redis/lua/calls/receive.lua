-- Leases what is ready: from the lanes, or else repeats first and then messages from the timeline.
--
-- With `is_paced` the topic has several shards, and the caller has seen to the rate.

local Batch = require('batch')
local cursor = require('cursor')
local groups = require('group')
local open = require('open')
local position = require('position')
local ready = require('ready')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')

local STEP = 250

local function take_repeats(batch)
  while not batch:is_full() do
    local limit = math.min(batch.max - #batch.records, shard.step(STEP))
    local serials = position.serials(open.list(batch.group, open.REPEAT, limit, shard.now))
    if #serials == 0 then return end
    batch:prefetch(serials)
    for _, serial in ipairs(serials) do
      if batch:is_full() then return end
      local _, has_successor = batch:take_open(serial)
      -- The next message of its key may stand before the other entries.
      if has_successor then break end
    end
  end
end

local function take_up(batch, message)
  local group, serial = batch.group, message.serial
  local is_expired = Batch.is_expired(message)
  local key = groups.rules(group).ordered and record.ordering_key(message)
  local goes_out = not is_expired and not (key and require('delivery').is_key_held(group, key))
  if goes_out and not batch:fits(message) then return end
  if goes_out and not key then
    table.insert(batch.plain, serial)
    return batch:add(message)
  end
  local held = open.new(message)
  if not require('delivery').ask_for_key(group, serial, held, key) then return end
  if is_expired then return batch:expire(serial, held) end
  batch:lease(message, held)
end

-- Gives how many of the positions the cursor can advance over.
local function advance(batch, positions)
  local group, serials = batch.group, position.serials(positions)
  local texts, rules = shard.messages:fetch(serials), groups.rules(group)
  local is_replay = groups.is_replaying(group)
  if is_replay then open.prefetch(group, serials) end
  local reads_each = is_replay or rules.tags or rules.ordered
  for index = 1 + (reads_each and 0 or batch:take_plain(serials, texts)), #serials do
    if batch:is_full() then return index - 1 end
    local message = record.load(serials[index], texts[index])
    if not message then
      shard.timeline:set(positions[index], false)
      shard.spend(1)
    elseif cursor.wants(group, message, is_replay) then
      take_up(batch, message)
    end
    if batch.unfit_bytes then return index - 1 end
  end
  return #serials
end

local function take_from_timeline(batch)
  local group, all_advanced = batch.group, 0
  while not batch:is_full() do
    -- The more it has had to skip, the further it looks ahead.
    local limit = math.min(math.max(batch.max, all_advanced) - #batch.records, shard.step(STEP))
    local positions = ready.ahead(group, limit)
    local advanced = advance(batch, positions)
    if advanced > 0 then cursor.pass(group, positions[advanced]) end
    if #positions < limit then break end
    all_advanced = all_advanced + advanced
  end
  open.lease_plain(group, batch.plain, batch.timer)
end

return serve_group(function(group, max, lease_ms, room, lease, is_paced)
  if shard.meta.moving then return nil, 'moving' end
  if group.is_paused then return Batch.nothing(false) end
  local uses_lanes = groups.uses_lanes(group)
  -- It has begun to sort since the caller looked.
  if uses_lanes and is_paced == '1' then return Batch.nothing(shard.for_nodes(shard.now)) end
  if uses_lanes and max ~= '0' and not require('sorting').prepare(group) then
    return nil, 'again'
  end
  local rate = is_paced == '0' and groups.rules(group).rate
  max = math.min(max, rust.MAX_LEASES_PER_GROUP - group.leased)
  if max <= 0 then return Batch.nothing(shard.for_nodes(shard.now + rust.FULL_GROUP_PAUSE_MS)) end
  if rate then
    local allowance, next_at = require('bucket').allowance(group, rate)
    if allowance == 0 then return Batch.nothing(shard.for_nodes(next_at)) end
    max = math.min(max, allowance)
  end

  local batch = Batch.new(group, max, lease_ms, room, lease)
  if uses_lanes then require('take_lanes')(batch) end
  if not groups.sorts(group) then
    take_repeats(batch)
    take_from_timeline(batch)
  end
  if #batch.records == 0 then return Batch.nothing(ready.next_at(group), batch.unfit_bytes) end
  if rate then require('bucket').spend(group, #batch.records) end
  return batch:reply()
end)
