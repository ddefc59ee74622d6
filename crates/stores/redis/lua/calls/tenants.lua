-- One step of splitting a group's ready and leased messages by tenant.
--
-- Gives up to `limit` rows, and the stage and the place from which to go on, if any.

local open = require('open')
local position = require('position')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')
local tenants = require('tenants')

local STEP = 2000

-- Counts the members as ready, until one would need a row too many. Gives where to go on, too.
local function tally(members, is_whole, limit, lane_of)
  local rows, by_name = {}, {}
  for index, member in ipairs(members) do
    local name = (lane_of(index) or ''):sub(2)
    if not by_name[name] then
      if #rows == limit then return rows, member end
      by_name[name] = { name, 0, 0 }
      rows[#rows + 1] = by_name[name]
    end
    by_name[name][2] = by_name[name][2] + 1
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
    local ready, leased = tenant.sorted + tenants.behind(tenant), tenants.leased(tenant)
    if ready + leased > 0 then rows[#rows + 1] = { name, ready, leased } end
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
    return open.peek(group, serials[index]).lane
  end)
end

local function unsorted(group, from, limit)
  from = position.later(from, group.cursor)
  if not shard.meta.has_lanes then
    local count = shard.timeline:size(from, shard.frontier())
    return count > 0 and { { '', count, 0 } } or {}
  end
  local step = shard.step(STEP)
  local positions = shard.timeline:range(from, shard.frontier(), step)
  local serials = record.prefetch(positions)
  return tally(positions, #positions < step, limit, function(index)
    local message = record.load(serials[index])
    return message and record.lane(message)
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
