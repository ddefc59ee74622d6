-- The steps of a receive from the lanes of several shards: see `lanes.rs`. Lists come as JSON.

local Batch = require('batch')
local gate = require('gate')
local groups = require('group')
local lanes = require('lanes')
local ready = require('ready')
local serve_group = require('serve_group')
local shard = require('shard')
local tenants = require('tenants')

local STEP = 250

local calls = {}

-- Gives the pass if the node may go on, the turns, and the limits.
function calls.enter(group, node)
  local rules = groups.rules(group)
  return {
    gate.enter(group, node) or false, group.turns or false, rules.tenant_concurrency or false,
    rules.tenant_rate ~= nil,
  }
end

-- Notes whose turns were last, and gives back what was drawn and not used.
function calls.leave(group, pass, served, unused)
  local turns = cjson.decode(group.turns or '{}')
  for digit, name in pairs(cjson.decode(served)) do
    turns[digit], group.is_changed = name, true
  end
  group.turns = cjson.encode(turns)
  for name, count in pairs(groups.rules(group).tenant_rate and cjson.decode(unused) or {}) do
    require('tenant_rates').spend(group, name, -count)
  end
  gate.leave(group, pass)
end

-- These need a good pass.
local passed = {}

-- Gives the entries that this shard would hand out next, and when to ask again if there are none.
function passed.offer(group, max, turns, has_lanes, is_first, freed)
  if has_lanes == '1' and not shard.meta.has_lanes then
    shard.meta.has_lanes, shard.must_save = true, true
  end
  freed = cjson.decode(freed)
  tenants.prefetch(group, freed)
  for _, name in ipairs(freed) do
    local tenant = tenants.get(group, name)
    if tenant.parked_until == tenants.UNTIL_FREED then tenants.unpark(tenant) end
  end
  if is_first == '1' and not require('sorting').prepare(group) then return nil, 'again' end

  local rules = groups.rules(group)
  local most = math.min(rules.tenant_concurrency or math.huge,
    math.floor(1 + (rules.tenant_rate or math.huge) * rust.RATE_SAVED_SECONDS))
  local entries = lanes.pick(group, cjson.decode(turns), tonumber(max), function() return most end)
  for index, entry in ipairs(entries) do entries[index] = entry:sub(#group.prefix + 2) end
  return { entries, not entries[1] and ready.next_at(group) }
end

-- Gives the number of each tenant's leases. All shards have been told of those that were `freed`.
function passed.count(group, names, freed)
  local counts = {}
  names = cjson.decode(names)
  tenants.forget_freed(group, cjson.decode(freed))
  tenants.prefetch(group, names)
  for index, name in ipairs(names) do counts[index] = tenants.leased(tenants.get(group, name)) end
  return counts
end

-- Gives how many of its wanted messages each tenant's rate lets out, and when it next lets out one.
function passed.draw(group, wanted)
  local tenant_rates, grants = require('tenant_rates'), {}
  for index, pair in ipairs(cjson.decode(wanted)) do
    local allowance, next_at = tenant_rates.allowance(group, pair[1])
    grants[index] = { math.min(allowance, pair[2]), next_at }
    tenant_rates.spend(group, pair[1], grants[index][1])
  end
  return grants
end

-- Gives how many of the messages went out.
local function take_all(batch, serials)
  local before = #batch.records
  batch:prefetch(serials)
  for _, serial in ipairs(serials) do
    if batch:is_full() then break end
    batch:take_open(serial)
  end
  return #batch.records - before
end

-- Parks tenants, each until a time or else until it is freed. Then leases so many from each lane.
function passed.take(group, lease_ms, room, lease, parked, wanted)
  for _, pair in ipairs(cjson.decode(parked)) do
    tenants.park(tenants.get(group, pair[1]), tonumber(pair[2]) or tenants.UNTIL_FREED)
  end
  local batch = Batch.new(group, math.huge, lease_ms, room, lease)
  for _, pair in ipairs(cjson.decode(wanted)) do
    local lane, left = pair[1], pair[2]
    while left > 0 and not batch:is_full() do
      local entries = lanes.first(group, lane, math.min(left, shard.step(STEP)))
      if not entries[1] then break end
      left = left - take_all(batch, lanes.serials(entries))
    end
  end
  return batch:reply()
end

return serve_group(function(group, call, pass, ...)
  if calls[call] then return calls[call](group, pass, ...) end
  if shard.meta.moving then return nil, 'moving' end
  if gate.admits(group, pass) then return passed[call](group, ...) end
end)
