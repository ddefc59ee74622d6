-- One step of splitting a group's ready and leased messages by tenant.
--
-- Gives up to `limit` rows, and the stage and the place from which to go on, if any.

local groups = require('group')
local open = require('open')
local position = require('position')
local ready = require('ready')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')
local tenants = require('tenants')

local STEP = 2000

local function tenant_in(lane)
  return lane and lane:sub(2) or ''
end

-- Counts each member that `tenant_of` gives a name for as ready, until one would need a row too
-- many. Gives where to go on, too.
local function tally(members, is_whole, limit, tenant_of)
  local rows, by_name = {}, {}
  for index, member in ipairs(members) do
    local name = tenant_of(index)
    if name and not by_name[name] then
      if #rows == limit then return rows, member end
      by_name[name] = { name, 0, 0 }
      rows[#rows + 1] = by_name[name]
    end
    if name then by_name[name][2] = by_name[name][2] + 1 end
  end
  return rows, not is_whole and position.after(members[#members])
end

local function counted(group, from, limit)
  local names, rows = tenants.list(group, tenants.NAMES, limit, from), {}
  if from == '' then table.insert(names, 1, '') end
  local has_more = #names >= limit
  names[limit + 1] = nil
  tenants.prefetch(group, names)
  for _, name in ipairs(names) do
    local tenant = tenants.get(group, name)
    local waiting, leased = tenant.sorted + tenants.behind(tenant), tenants.leased(tenant)
    if waiting + leased > 0 then rows[#rows + 1] = { name, waiting, leased } end
  end
  return rows, has_more and position.after(names[limit])
end

local function repeats(group, from, limit)
  local start, to = open.queue(group, open.REPEAT, shard.now)
  from = position.later(from, start)
  if not shard.meta.has_lanes then
    local count = shard.queues:size(from, to)
    return count > 0 and { { '', count, 0 } } or {}
  end
  local entries = shard.queues:range(from, to, STEP)
  local serials = position.serials(entries)
  open.prefetch(group, serials)
  return tally(entries, #entries < STEP, limit, function(index)
    return tenant_in(open.peek(group, serials[index]).lane)
  end)
end

local function unsorted(group, from, limit)
  if not shard.meta.has_lanes then
    local count = ready.count_ahead(group)
    return count > 0 and { { '', count, 0 } } or {}
  end
  local step = shard.step(STEP)
  local positions = shard.timeline:range(position.later(from, group.cursor), shard.frontier(), step)
  local serials, is_replay = record.prefetch(positions), groups.is_replaying(group)
  if is_replay then open.prefetch(group, serials) end
  return tally(positions, #positions < step, limit, function(index)
    if is_replay and open.peek(group, serials[index]) then return nil end
    local message = record.load(serials[index])
    return tenant_in(message and record.lane(message))
  end)
end

local STAGES = { [0] = counted, repeats, unsorted }

return serve_group(function(group, stage, from, limit)
  stage = tonumber(stage)
  if not STAGES[stage] then return { {}, false, '' } end
  local rows, go_on_from = STAGES[stage](group, from, tonumber(limit))
  if go_on_from then return { rows, stage, go_on_from } end
  return { rows, STAGES[stage + 1] and stage + 1 or false, '' }
end)
