-- The quick way to publish, for messages with a short body and no `if_exists` or `dedup_id`. The
-- arguments are their hints, as one string, and then their records.
--
-- Gives their serials, as one string, or nothing if it refuses strays.

local key_index = require('key_index')
local record = require('record')
local serve = require('serve')
local shard = require('shard')
local timeline = require('timeline')

return serve(function(hints)
  if shard.meta.moving then return nil, 'moving' end
  if not shard.takes_strays() then return nil end
  local pack, read, meta, now = struct.pack, struct.unpack, shard.meta, shard.now
  local serials, records, members, keys, positions = {}, {}, {}, {}, {}
  local number, watermark, earliest_due, length = meta.serial, meta.watermark, math.huge, 0
  local widest = 0
  timeline.watch()
  for index = 1, #ARGV - shard.FIRST_ARGUMENT do
    local fields, hint = ARGV[shard.FIRST_ARGUMENT + index], read('>I7', hints, index * 7 - 6)
    local due_at, _, _, _, _, flags, key = read(record.UP_TO_KEY, fields)
    number = hint > number and hint or number + 1
    local serial = pack('>I7', number)
    serials[index] = serial
    if #fields > widest then widest = #fields end
    if flags >= rust.HAS_LANE then meta.has_lanes = true end
    if due_at > now and due_at <= watermark then
      timeline.add(record.parse(fields, 1), serial)
    else
      local at = pack('>I6I7', due_at > watermark and due_at or watermark, number)
      records[length + 1], records[length + 2] = serial, '\0\13' .. at .. fields
      members[length + 1], members[length + 2] = '0', at
      length = length + 2
      if flags % 2 == rust.HAS_KEY then keys[#keys + 1], positions[#keys + 1] = key, at end
      if due_at < earliest_due then earliest_due = due_at end
    end
  end
  meta.serial = number
  shard.note_width(widest)
  shard.messages:put_all(records)
  shard.timeline:put_all(members)
  key_index.add_all(keys, positions)
  timeline.note_due(earliest_due)
  return table.concat(serials)
end)
