-- Fills a batch from the lanes of a topic that has one shard. With several, `lanes.rs` chooses.

local groups = require('group')
local lanes = require('lanes')
local shard = require('shard')
local sorting = require('sorting')
local tenant_rates = require('tenant_rates')
local tenants = require('tenants')

local STEP = 250

return function(batch)
  local group = batch.group
  local rules, turns, wanted = groups.rules(group), cjson.decode(group.turns or '{}'), STEP

  local function quota(tenant)
    local left, until_at = (rules.tenant_concurrency or math.huge) - tenants.leased(tenant), nil
    if left > 0 and rules.tenant_rate then
      local allowance
      allowance, until_at = tenant_rates.allowance(group, tenant.name)
      left = math.min(left, allowance)
    end
    if left <= 0 then tenants.park(tenant, until_at or tenants.UNTIL_FREED) end
    return left
  end

  -- Gives how many went out before the order was upset, as by one that has expired.
  local function take(serials)
    batch:prefetch(serials)
    for index, serial in ipairs(serials) do
      if batch:is_full() then return index - 1 end
      local held, has_successor = batch:take_open(serial)
      if has_successor then sorting.sort_repeats(group) end
      if not held then return index - 1 end
      local lane = held.lane or tenants.PLAIN_LANE
      turns[lane:sub(1, 1)] = lane:sub(2)
      if rules.tenant_rate then tenant_rates.spend(group, lane:sub(2), 1) end
    end
    return #serials
  end

  while not batch:is_full() do
    wanted = math.min(wanted, shard.step(STEP), batch.max - #batch.records)
    local entries, has_active = lanes.pick(group, turns, wanted, quota)
    if not has_active then break end
    local taken = take(lanes.serials(entries))
    -- Much that is picked and not taken would be picked again and again.
    wanted = taken < #entries and taken + 1 or 2 * wanted
  end
  if batch.records[1] then group.turns = cjson.encode(turns) end
end
