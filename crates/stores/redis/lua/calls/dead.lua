-- Lists a group's dead letters in line order from a place on.

local open = require('open')
local page = require('page')
local serve_group = require('serve_group')
local shard = require('shard')

return serve_group(function(group, from, limit, room)
  local start, to = open.queue(group, open.DEAD)
  return page(shard.queues:range(start .. from, to, limit), limit, room, function(message)
    local held = open.peek(group, message.serial)
    return { message.text, { held.reason, held.attempt, held.error or false, held.at } }
  end)
end)
