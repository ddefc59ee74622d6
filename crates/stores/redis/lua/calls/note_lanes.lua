-- Tells a shard that its topic has messages with a lane, so that a look at any shard shows it.

local serve = require('serve')
local shard = require('shard')

return serve(function()
  if shard.meta.moving then return nil, 'moving' end
  shard.meta.has_lanes, shard.must_save = true, true
end)
