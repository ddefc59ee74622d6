-- One shard's part of a list.

local record = require('record')

local STEP = 100

-- Gives `describe(message)` for the messages at the ends of `members` until their records fill
-- `room` bytes, and whether the list ends with them.
return function(members, limit, room, describe)
  local items, bytes = {}, 0
  for first = 1, #members, STEP do
    local part = { unpack(members, first, math.min(first + STEP - 1, #members)) }
    for _, serial in ipairs(record.prefetch(part)) do
      if bytes >= tonumber(room) then return { items, false } end
      local message = record.load(serial)
      items[#items + 1], bytes = describe(message), bytes + #message.text
    end
  end
  return { items, #members < tonumber(limit) }
end
