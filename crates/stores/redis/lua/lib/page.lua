-- One shard's part of a list.

local record = require('record')
local shard = require('shard')

local STEP = 100

-- Gives `describe(message)` for the messages at the ends of `members` until their records fill
-- `room` bytes, and whether the list ends with them. `describe` also gives any bytes that it adds.
return function(members, limit, room, describe)
  local items, bytes, step = {}, 0, shard.step(STEP)
  for first = 1, #members, step do
    local part = { unpack(members, first, math.min(first + step - 1, #members)) }
    for _, serial in ipairs(record.prefetch(part)) do
      if bytes >= tonumber(room) then return { items, false } end
      local message = record.load(serial)
      if message then
        local item, added_bytes = describe(message)
        items[#items + 1], bytes = item, bytes + #message.text + (added_bytes or 0)
      end
    end
  end
  return { items, #members < tonumber(limit) }
end
