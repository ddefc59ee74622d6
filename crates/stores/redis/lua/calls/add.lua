-- The quick way to publish, for messages with a short body and no `if_exists` or `dedup_id`.
-- `heads` has the hint, the due time and any key of each. Their records are the last arguments.
--
-- Gives their serials, as one string, or nothing if it refuses strays.

local buffer = require('buffer')
local position = require('position')
local serve = require('serve')
local shard = require('shard')
local watch = require('watch')

-- Most keys are new, and come once.
local function index_keys(keys, positions)
  local known, count = shard.keys:fetch(keys), 0
  local new_keys, new_positions = buffer.list(#keys), buffer.list(#keys)
  for index = 1, #keys do
    if not known[index] then
      count = count + 1
      new_keys[count], new_positions[count] = keys[index], positions[index]
    end
  end
  if shard.keys:put_all(new_keys, new_positions) == #keys then return end
  -- Of a new key that came twice, the last position has been written.
  known = shard.keys:prefetch(keys)
  for index, key in ipairs(keys) do
    if known[index] ~= positions[index] then require('key_index').add(key, positions[index]) end
  end
end

return serve(function(heads, widest, has_lanes)
  if shard.meta.moving then return nil, 'moving' end
  if not shard.takes_strays() then return nil end
  local pack, read, meta, now = struct.pack, struct.unpack, shard.meta, shard.now
  local records = { unpack(ARGV, shard.FIRST_ARGUMENT + 3) }
  local serials, positions = buffer.list(#records), buffer.list(#records)
  local keys, key_positions, key_count = buffer.list(#records), buffer.list(#records), 0
  local number, watermark, earliest_due, offset = meta.serial, meta.watermark, math.huge, 1
  watch.begin()
  for index = 1, #records do
    local hint, due_at, has_key, key, at
    hint, due_at, has_key, key, offset = read('>I7i8BI4c0', heads, offset)
    number = hint > number and hint or number + 1
    serials[index] = pack('>I7', number)
    if due_at > watermark and due_at <= position.LATEST then
      at = pack('>I6I7', due_at, number)
    else
      at = due_at <= now and pack('>I6I7', watermark, number)
        or require('timeline').position_for({ due_at = due_at, serial = serials[index] })
      records[index] = string.char(0, #at) .. at .. records[index]
    end
    positions[index] = at
    if has_key == 1 then
      key_count = key_count + 1
      keys[key_count], key_positions[key_count] = key, at
    end
    if due_at < earliest_due then earliest_due = due_at end
  end
  meta.serial, meta.has_lanes = number, meta.has_lanes or has_lanes == '1' or nil
  shard.note_width(tonumber(widest))
  shard.messages:put_all(serials, records)
  shard.timeline:put_all(positions, '0')
  index_keys(keys, key_positions)
  watch.note_due(earliest_due)
  return table.concat(serials)
end)
