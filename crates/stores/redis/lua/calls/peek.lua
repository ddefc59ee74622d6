-- Shows what a receive would come to first, so that a node can choose among shards: see `peek.rs`.

local groups = require('group')
local open = require('open')
local position = require('position')
local ready = require('ready')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')

local FREED_PER_CALL = 1000

-- The ready repeats as time and position, the due positions, and the size of the first of these.
local function oldest(group, max)
  local repeats = open.list(group, open.REPEAT, max, shard.now)
  for index, entry in ipairs(repeats) do repeats[index] = entry:sub(#group.prefix + 2) end
  local positions = ready.ahead(group, max)
  local first = repeats[1] or positions[1]
  local message = first and record.load(position.serial(first))
  return { repeats, positions, message and message.size or 0 }
end

local function lanes(group)
  local tenants = require('tenants')
  local freed = group.limits_leases and tenants.list(group, tenants.FREED, FREED_PER_CALL) or {}
  return { shard.meta.has_lanes or false, group.limits and true or false, freed }
end

return serve_group(function(group, max)
  if shard.meta.moving then return nil, 'moving' end
  if group.is_paused then return { false, false, 0, false, false, false, false } end
  local next_at, uses_lanes = ready.next_at(group), groups.uses_lanes(group)
  local is_ready = next_at and next_at <= shard.for_nodes(shard.now)
  return {
    next_at, is_ready, group.leased, is_ready and groups.rules(group).rate ~= nil,
    group.turns or false, is_ready and not uses_lanes and oldest(group, max),
    uses_lanes and lanes(group),
  }
end)
