-- Lists a group's dead letters in timeline order from a position on.

local delivery = require('delivery')
local open = require('open')
local page = require('page')
local serve_group = require('serve_group')
local shard = require('shard')

return serve_group(function(group, from, limit, room)
  local start, to = open.queue(group, open.DEAD)
  return page(shard.queues:range(start .. from, to, limit), limit, room, function(message)
    local held = open.peek(group, message.serial)
    local error = open.error(group, message.serial, held)
    local death = { delivery.dead_reason(held), held.attempt, error, held.at }
    return { message.text, death }, error and #error
  end)
end)
