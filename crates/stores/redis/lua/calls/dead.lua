-- Lists a group's dead letters that a filter takes, in timeline order from a position on.

local delivery = require('delivery')
local open = require('open')
local page = require('page')
local serve_group = require('serve_group')
local shard = require('shard')

return serve_group(function(group, from, reach, limit, room, filter)
  filter = cjson.decode(filter)
  local start, to = open.queue(group, open.DEAD)
  local positions = shard.queues:range(start .. from, to, reach)
  for index, entry in ipairs(positions) do positions[index] = entry:sub(#start + 1) end

  local function describe(message)
    local held = open.peek(group, message.serial)
    local reason = delivery.dead_reason(held)
    local is_taken = page.has_labels(message, filter) and reason == (filter.reason or reason)
      and held.at <= (filter.died_by or math.huge)
    if not is_taken then return nil end
    local error = open.error(group, message.serial, held)
    local text = error or ''
    shard.spend(#text / 4096)
    if text ~= (filter.error or text) then return nil end
    return { reason, held.attempt, error, held.at }, #text
  end
  local function prefetch(serials) open.prefetch(group, serials) end
  return page.list(positions, page.bounds(reach, limit, room), describe, prefetch)
end)
