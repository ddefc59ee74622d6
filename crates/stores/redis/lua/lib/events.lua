-- Events as they are stored, one after another: see `history.rs`.

local EVENT = '>Bi8I4Bc0I2c0'
local SHORTEST_BYTES = 16

local events = {}

function events.pack(kind, at, by, attempt, error)
  kind, by, error = kind + (error and rust.HAS_ERROR or 0), by or '', error or ''
  return struct.pack(EVENT, kind, at, attempt or 0, #by, by, #error, error)
end

function events.time(event)
  return (select(2, struct.unpack(EVENT, event)))
end

function events.last_kind(stored)
  local kind, offset = nil, 1
  while offset <= #stored do
    kind, offset = stored:byte(offset), select(-1, struct.unpack(EVENT, stored, offset))
  end
  return kind
end

-- Drops the oldest if there would be too many.
function events.append(stored, event)
  if #stored < rust.HISTORY_EVENTS * SHORTEST_BYTES then return stored .. event end
  local starts, offset = {}, 1
  while offset <= #stored do
    starts[#starts + 1], offset = offset, select(-1, struct.unpack(EVENT, stored, offset))
  end
  return stored:sub(starts[#starts + 2 - rust.HISTORY_EVENTS] or 1) .. event
end

return events
