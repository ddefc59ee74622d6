-- One shard's part of a list.

local record = require('record')
local shard = require('shard')

local STEP = 100

local page = {}

-- Whether a message has what a filter names of its key, tag and tenant. A node checks again.
function page.has_labels(message, filter)
  local key, prefix = message.key, filter.key_prefix
  return (not filter.key or key == filter.key)
    and (not prefix or key and key:sub(1, #prefix) == prefix)
    and (not filter.tag or message.tag == filter.tag)
    and (not filter.tenant or (record.lane(message) or ''):sub(2) == filter.tenant)
end

-- Lists the messages at `positions`, which are up to `reach` in a row, until it has `limit` or they
-- fill `room` bytes. `describe(message)` gives a detail, unless it leaves the message out, and any
-- bytes that this adds. `prefetch(serials)` may read ahead for it.
--
-- Gives the items, the last position that it has seen unless the list ends there, and whether a key
-- may have messages on other shards than its own.
function page.list(positions, bounds, describe, prefetch)
  local reach, limit, room, step = bounds.reach, bounds.limit, bounds.room, shard.step(STEP)
  local items, bytes, is_scattered = {}, 0, shard.meta.scattering ~= nil
  for first = 1, #positions, step do
    local last = math.min(first + step - 1, #positions)
    local serials = record.prefetch({ unpack(positions, first, last) })
    if prefetch then prefetch(serials) end
    for index, serial in ipairs(serials) do
      local message, detail, added_bytes = record.load(serial), nil, nil
      if message then detail, added_bytes = describe(message) end
      if detail ~= nil then
        items[#items + 1] = { serial, message.text, detail }
        bytes = bytes + #message.text + (added_bytes or 0)
      end
      local seen = first + index - 1
      if seen < #positions and (#items >= limit or bytes >= room or shard.must_stop()) then
        return { items, positions[seen], is_scattered }
      end
    end
  end
  return { items, #positions == reach and positions[reach], is_scattered }
end

function page.bounds(reach, limit, room)
  return { reach = tonumber(reach), limit = tonumber(limit), room = tonumber(room) }
end

return page
