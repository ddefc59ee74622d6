-- Counts the changes in a slot, by which a node tells that some are gone: see `losses.rs`.
--
-- Every script has the counters as its last key, and a last argument that only this module sees.

local changes = { key = KEYS[#KEYS] }
local counter, effect = struct.unpack('BB', table.remove(ARGV))

function changes.own()
  return tonumber(redis.call('HGET', changes.key, counter)) or 0
end

-- Adds the node's count to a script's reply. A call that vouches for what it has found writes too,
-- since WAIT covers nothing after the last write of its own connection.
function changes.conclude(reply)
  local added = effect == rust.Effect.Changes and 1 or 0
  local count = effect ~= rust.Effect.Looks and redis.call('HINCRBY', changes.key, counter, added)
  return { reply or false, count }
end

return changes
