-- Draws on the rate of a sharded group, which its first shard keeps. A negative number gives back.
--
-- Gives how many messages may go out, and when the next may.

local bucket = require('bucket')
local groups = require('group')
local serve_group = require('serve_group')
local shard = require('shard')

return serve_group(function(group, wanted)
  local rate = groups.rules(group).rate
  if not rate then return { tonumber(wanted), 0 } end
  local allowance, next_at = bucket.allowance(group, rate)
  local granted = math.min(wanted, allowance)
  bucket.spend(group, granted)
  return { granted, shard.for_nodes(next_at) }
end)
