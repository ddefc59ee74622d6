-- Positions in a shard's timeline, as strings that sort as the timeline does:
--
--   time serial                published for that time, or published late at that time
--   time order serial          brought to the end of the due messages at that time
--   time \255 due_time serial  overtaken: the timeline was past its due time before the clock was
--                              put back, so it waits behind all that is due

local position = {}

local OVERTAKEN = 255

position.LATEST = 2 ^ 48 - 2
position.TIME_BYTES = 6
position.SERIAL_BYTES = rust.SERIAL_BYTES
position.SHORTEST_BYTES = position.TIME_BYTES + position.SERIAL_BYTES
position.FIRST = '\0'
position.PAST_LAST = '\255\255\255\255\255\255'

function position.at(time)
  return struct.pack('>I6', math.max(0, math.min(time, position.LATEST)))
end

function position.time(text, offset)
  return (struct.unpack('>I6', text, (offset or 0) + 1))
end

function position.serial(text)
  return text:sub(-position.SERIAL_BYTES)
end

function position.serials(list)
  local serials, sub, from = { unpack(list) }, string.sub, -position.SERIAL_BYTES
  for index = 1, #list do serials[index] = sub(list[index], from) end
  return serials
end

-- The lowest string that sorts after this one.
function position.after(text)
  return text .. '\0'
end

-- What sorts after everything that joined at `time`, and before the overtaken messages there.
function position.frontier_at(time)
  return position.at(time) .. '\255'
end

function position.is_overtaken(text)
  return text:byte(position.TIME_BYTES + 1) == OVERTAKEN
end

-- When the scheduled message at this position falls due.
function position.due_time(text)
  return position.time(text, position.is_overtaken(text) and position.TIME_BYTES + 1 or 0)
end

-- Lua's own `<` follows the server's locale.
function position.precedes(first, second)
  for index = 1, #second do
    local left, right = first:byte(index), second:byte(index)
    if left ~= right then return left == nil or left < right end
  end
  return false
end

function position.later(first, second)
  return position.precedes(first, second) and second or first
end

function position.earlier(first, second)
  return position.precedes(first, second) and first or second
end

-- A user's key as a prefix that no other key shares.
function position.of_key(key)
  return struct.pack('>I4c0', #key, key)
end

return position
