-- The keys that all topics share, and what the calls on them have in common.

local catalog = {
  meta = KEYS[1],
  topics = KEYS[2],
  topic_names = KEYS[3],
  unsettled = KEYS[4],
  schedules = KEYS[5],
  schedule_names = KEYS[6],
  schedule_times = KEYS[7],
  schedule_validity = KEYS[8],
  outbox = KEYS[9],
  ticks = KEYS[10],
  deleted_groups = KEYS[11],
}

-- A page takes no further item once it holds this much.
local PAGE_BYTES = 4 * 2 ^ 20

-- Reserves rising numbers for versions, revisions and ticks, and gives the first. They follow the
-- clock, so that none returns after a failover.
function catalog.reserve(count)
  local time = redis.call('TIME')
  local last = tonumber(redis.call('HGET', catalog.meta, 'serial')) or 0
  local first = math.max(last + 1, math.min(time[1] * 1e6 + time[2], 2 ^ 52))
  redis.call('HSET', catalog.meta, 'serial', string.format('%d', first + count - 1))
  return first
end

-- A field of `meta` that is there while the topic is leaving or arriving.
function catalog.moving_field(topic)
  return 'moving ' .. topic
end

function catalog.wake(text)
  redis.call('PUBLISH', ARGV[1], text)
end

-- Gives pairs of a name and its value in `hash`, as many as fit a page and any `room`, and whether
-- that leaves some out. `forget` is called for a name whose value Redis has evicted.
function catalog.fetch(hash, names, forget, room)
  local items, bytes = {}, 0
  room = math.min(tonumber(room) or PAGE_BYTES, PAGE_BYTES)
  for _, name in ipairs(names) do
    if items[1] and bytes >= room then return items, true end
    local value = redis.call('HGET', hash, name)
    if value then items[#items + 1], bytes = { name, value }, bytes + #value else forget(name) end
  end
  return items, false
end

-- Gives the pairs after `after` whose names begin with `prefix`, and whether there are more.
function catalog.page(hash, names, prefix, after, limit, room)
  local listed =
    redis.call('ZRANGEBYLEX', names, '(' .. prefix .. after, '(' .. prefix .. '\255', 'LIMIT', 0,
      limit + 1)
  local has_more = #listed > tonumber(limit)
  listed[limit + 1] = nil
  local function forget(name) redis.call('ZREM', names, name) end
  local items, is_cut = catalog.fetch(hash, listed, forget, room)
  return { items, has_more or is_cut }
end

function catalog.remove_schedule(id)
  for _, set in ipairs({ 'schedule_names', 'schedule_times', 'schedule_validity' }) do
    redis.call('ZREM', catalog[set], id)
  end
  return redis.call('HDEL', catalog.schedules, id)
end

-- Runs the one of `calls` that the second argument names.
function catalog.serve(calls)
  return calls[ARGV[2]](unpack(ARGV, 3, math.min(#ARGV, 12)))
end

return catalog
