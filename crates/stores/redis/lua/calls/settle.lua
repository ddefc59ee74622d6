-- Settles the receipts, each a message's serial and then that of its lease.
--
-- Gives how many it has come to, and the indexes of the stale ones among them, from 0.

local delivery = require('delivery')
local groups = require('group')
local open = require('open')
local position = require('position')
local serve_group = require('serve_group')
local shard = require('shard')

local function settlement(group, how, duration_ms, error)
  if how == rust.SettleKind.Ack then return delivery.finish end
  if how == rust.SettleKind.Extend then
    local timer = open.start_timer(group, shard.after(duration_ms or groups.rules(group).lease_ms))
    return function(_, serial, held)
      if held.stage ~= open.LEASED or timer.until_at < held.at then
        groups.wake_by(group, timer.until_at)
      end
      open.lease(group, serial, held, timer)
    end
  end
  return function(_, serial, held)
    held.receipt = nil
    if error then open.set_error(group, serial, held, error) end
    if how == rust.SettleKind.Snooze then
      delivery.snooze(group, serial, held, duration_ms)
    elseif how == rust.SettleKind.Reject then
      delivery.make_dead(group, serial, held, rust.DeadReason.Rejected, shard.now)
    else
      delivery.fail(group, serial, held, duration_ms)
    end
  end
end

return serve_group(function(group, how, duration_ms, has_error, error, receipts)
  local serials, leases, indexes, stale, width = {}, {}, {}, {}, 2 * position.SERIAL_BYTES
  local count = #receipts / width
  how = tonumber(how)
  -- An ack reads no record.
  if how ~= rust.SettleKind.Ack then count = math.min(count, shard.step(count)) end
  for index = 1, count do
    serials[index], leases[index] = struct.unpack('c7c7', receipts, (index - 1) * width + 1)
  end
  if how == rust.SettleKind.Ack then
    indexes = open.finish_plain(group, serials, leases)
  else
    for index = 1, #serials do indexes[index] = index end
    shard.messages:prefetch(serials)
  end
  if #indexes == 0 then return { count, stale } end

  open.prefetch(group, serials)
  local settle = settlement(group, how, tonumber(duration_ms), has_error == '1' and error)
  for _, index in ipairs(indexes) do
    local held = open.load(group, serials[index])
    if held and held.receipt == leases[index] then
      settle(group, serials[index], held)
    else
      table.insert(stale, index - 1)
    end
  end
  return { count, stale }
end)
