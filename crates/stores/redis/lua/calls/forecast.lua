-- Counts the scheduled messages in each of `count` spans of `step_ms`.

local place = require('place')
local serve = require('serve')
local shard = require('shard')

return serve(function(from, step_ms, count)
  local counts, meta, frontier = {}, shard.meta, shard.frontier()
  for index = 1, tonumber(count) do
    local start, stop = from + (index - 1) * step_ms, from + index * step_ms
    counts[index] = shard.line:size(place.at(math.max(start, meta.watermark + 1)), place.at(stop))
      + (meta.has_aside and shard.line:size(frontier .. place.at(start), frontier .. place.at(stop))
        or 0)
  end
  return counts
end)
