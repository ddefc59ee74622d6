-- Places in a shard's line, as strings that sort as the line does:
--
--   time serial                published for that time, or published late at that time
--   time order serial          brought to the end of the due ones at that time
--   time \255 due_time serial  set aside: the line had passed its due time before the clock was put
--                              back, so it waits behind all that is due

local place = {}

local LATEST = 2 ^ 48 - 2
local ASIDE = 255

place.TIME_BYTES = 6
place.SERIAL_BYTES = 7
place.FIRST = '\0'
place.PAST_LAST = '\255\255\255\255\255\255'

function place.at(time)
  return struct.pack('>I6', math.max(0, math.min(time, LATEST)))
end

function place.time(text, offset)
  return (struct.unpack('>I6', text, (offset or 0) + 1))
end

function place.serial(text)
  return text:sub(-place.SERIAL_BYTES)
end

function place.serials(list)
  local serials, sub, from = {}, string.sub, -place.SERIAL_BYTES
  for index = 1, #list do serials[index] = sub(list[index], from) end
  return serials
end

-- The lowest string that sorts after this one.
function place.after(text)
  return text .. '\0'
end

-- What sorts after everything that joined at `time`, and before what is set aside there.
function place.aside(time)
  return place.at(time) .. '\255'
end

function place.is_aside(text)
  return text:byte(place.TIME_BYTES + 1) == ASIDE
end

-- When the scheduled message at this place falls due.
function place.due_time(text)
  return place.time(text, place.is_aside(text) and place.TIME_BYTES + 1 or 0)
end

-- Lua's own `<` follows the server's locale.
function place.precedes(first, second)
  for index = 1, #second do
    local left, right = first:byte(index), second:byte(index)
    if left ~= right then return left == nil or left < right end
  end
  return false
end

function place.later(first, second)
  return place.precedes(first, second) and second or first
end

function place.earlier(first, second)
  return place.precedes(first, second) and first or second
end

-- A user's key as a prefix that no other key shares.
function place.of_key(key)
  return struct.pack('>I4c0', #key, key)
end

return place
