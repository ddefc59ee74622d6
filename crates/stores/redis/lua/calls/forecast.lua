-- Counts the scheduled messages in each of `count` spans of `step_ms`.

local position = require('position')
local serve = require('serve')
local shard = require('shard')

return serve(function(from, step_ms, count)
  local counts, meta, timeline, frontier = {}, shard.meta, shard.timeline, shard.frontier()
  for index = 1, tonumber(count) do
    local start, stop = from + (index - 1) * step_ms, position.at(from + index * step_ms)
    counts[index] = timeline:size(position.at(math.max(start, meta.watermark + 1)), stop)
      + (meta.has_aside and timeline:size(frontier .. position.at(start), frontier .. stop) or 0)
  end
  return counts
end)
