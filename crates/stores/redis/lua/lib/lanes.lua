-- The messages in a group's lanes, and the order in which they go out.
--
-- A round goes through the tenants by name, from after the one whose *turn* was last at that
-- priority. So all shards agree on it.

local position = require('position')
local shard = require('shard')
local tenants = require('tenants')

-- After its lane an entry has one of these and a repeat's time, then its position and its size.
local REPEAT, FIRST_ATTEMPT, PAST_ALL = '\0', '\1', '\2'
local SIZE_BYTES = 4
local STEP = 500

local lanes = {}
local queues = shard.queues

local function stem(group, lane)
  return group.prefix .. 'M' .. struct.pack('>I2c0', #lane, lane)
end

-- Adds an open message to its lane, or with a `change` of -1 takes it out.
function lanes.count(group, held, change)
  local lane = held.lane or tenants.PLAIN_LANE
  local rank = held.at and REPEAT .. position.at(held.at) or FIRST_ATTEMPT
  local entry = stem(group, lane) .. rank .. held.position .. struct.pack('>I4', held.size or 0)
  queues:set(entry, change > 0 and '0')
  tenants.count_sorted(group, lane, change)
end

function lanes.first(group, lane, count)
  local start = stem(group, lane)
  return queues:range(start, start .. PAST_ALL, count)
end

function lanes.serials(entries)
  local serials = {}
  for index, entry in ipairs(entries) do
    serials[index] = entry:sub(-SIZE_BYTES - position.SERIAL_BYTES, -SIZE_BYTES - 1)
  end
  return serials
end

-- The first active lanes of one priority, in the order of a round.
local function round_of(group, digit, turn, limit)
  local split = turn and position.after(digit .. turn) or digit
  local round = tenants.list(group, tenants.ACTIVE, limit, split, digit .. '\255')
  if turn and #round < limit then
    for _, lane in ipairs(tenants.list(group, tenants.ACTIVE, limit - #round, digit, split)) do
      round[#round + 1] = lane
    end
  end
  return round
end

-- Gives a hand for each lane that may give something: how many it has been dealt, and may be.
local function hands_of(group, round, quota, dealt)
  local names, hands = {}, {}
  for index, lane in ipairs(round) do names[index] = lane:sub(2) end
  tenants.prefetch(group, names)
  for index, lane in ipairs(round) do
    local tenant = tenants.get(group, names[index])
    local left = quota(tenant) - (dealt[tenant] or 0)
    local most = math.min(tenant.lanes[lane:sub(1, 1)] or 0, left)
    if most > 0 then
      hands[#hands + 1] = { lane = lane, tenant = tenant, most = most, dealt = 0 }
    end
  end
  shard.spend(#round / 2)
  return hands
end

-- Gives up to `wanted` entries that are next, and whether any lane was active. `quota(tenant)` says
-- how many a tenant may have. Where that leaves one out, there may be more to pick afterwards.
function lanes.pick(group, turns, wanted, quota)
  local order, dealt, from, is_cut = {}, {}, nil, false
  while #order < wanted and not is_cut do
    local top = tenants.list(group, tenants.ACTIVE, 1, from)[1]
    if not top then break end
    local digit, limit = top:sub(1, 1), wanted - #order
    local round = round_of(group, digit, turns[digit], limit)
    local hands = hands_of(group, round, quota, dealt)
    is_cut = #round == limit
    repeat
      local staying = {}
      for index = 1, math.min(#hands, wanted - #order) do
        local hand = hands[index]
        order[#order + 1], hand.dealt = hand, hand.dealt + 1
        dealt[hand.tenant] = (dealt[hand.tenant] or 0) + 1
        if hand.dealt < hand.most then staying[#staying + 1] = hand end
      end
      hands = staying
    until is_cut or not hands[1]
    from = digit .. '\255'
  end
  local entries = {}
  for _, hand in ipairs(order) do
    hand.entries, hand.used = hand.entries or lanes.first(group, hand.lane, hand.dealt),
      (hand.used or 0) + 1
    entries[#entries + 1] = hand.entries[hand.used]
  end
  return entries, from ~= nil
end

-- Ends the parking whose time has come, or that new limits or the clock have made wrong. Returns
-- false if that takes another call.
function lanes.unpark(group)
  local to = not group.is_unparking and position.at(shard.now + 1) or nil
  repeat
    if shard.must_stop() then return false end
    local names = tenants.list(group, tenants.PARKED, STEP, nil, to)
    for index, entry in ipairs(names) do names[index] = entry:sub(position.TIME_BYTES + 1) end
    tenants.prefetch(group, names)
    for _, name in ipairs(names) do tenants.unpark(tenants.get(group, name)) end
    shard.spend(#names)
  until #names < STEP
  if group.is_unparking then group.is_unparking, group.is_changed = false, true end
  return true
end

-- When the lanes may next give something, if no lease ends.
function lanes.next_at(group)
  local is_ready = group.limits_leases and tenants.list(group, tenants.FREED, 1)[1]
    or group.sorted > 0 and (group.is_unparking or tenants.list(group, tenants.ACTIVE, 1)[1])
  if is_ready then return shard.now end
  local parked = tenants.list(group, tenants.PARKED, 1, nil, position.at(tenants.UNTIL_FREED))[1]
  return parked and position.time(parked)
end

return lanes
