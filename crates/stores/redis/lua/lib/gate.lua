-- Lets one receive at a time choose for a sharded group that limits tenants: see `gate.rs`.
--
-- A *pass* is a rising number and the limits. It is empty for a group without limits.

local shard = require('shard')

-- After this long another node may take over.
local HOLD_MS = 2000
-- A node that had to wait may go next, if it asks again this soon.
local COURTESY_MS = 10

local gate = {}

-- On the first shard. Gives a pass, or nothing if another node has to go first.
function gate.enter(group, node)
  if not group.limits then return '' end
  local held, now = group.gate or { until_at = 0 }, shard.real_now()
  local is_running = now < held.until_at and held.until_at <= now + HOLD_MS
  if is_running and held.node ~= node then
    if not held.next then held.next, group.is_changed = node, true end
    return nil
  end
  local pass = shard.next_serial() .. group.limits
  local waiting = is_running and held.next ~= node and held.next or nil
  group.gate = { node = node, pass = pass, until_at = now + HOLD_MS, next = waiting }
  group.is_changed = true
  return pass
end

function gate.leave(group, pass)
  local held = group.gate
  if not held or held.pass ~= pass then return end
  group.gate = held.next and { node = held.next, until_at = shard.real_now() + COURTESY_MS }
  group.is_changed = true
end

-- On any shard. Once it has seen a pass, it turns away the earlier ones.
function gate.admits(group, pass)
  local limits = pass:sub(rust.SERIAL_BYTES + 1)
  if group.is_paused or limits ~= (group.limits or '') then return false end
  if pass == '' then return true end
  local number, latest = struct.unpack('>I7', pass), group.latest_pass or 0
  if number > latest then group.latest_pass, group.is_changed = number, true end
  return number >= latest
end

return gate
