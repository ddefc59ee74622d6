-- Settles the receipts, each a message's serial and then that of its lease.
--
-- Gives the positions of the stale ones, from 0.

local delivery = require('delivery')
local groups = require('group')
local open = require('open')
local place = require('place')
local serve_group = require('serve_group')
local shard = require('shard')

local function settlement(group, how, duration_ms, error)
  if how == 'ack' then return delivery.finish end
  if how == 'extend' then
    local timer = open.start_timer(group, shard.after(duration_ms or groups.rules(group).lease_ms))
    return function(_, serial, held)
      if held.stage ~= open.LEASED or timer.until_at < held.at then
        groups.wake_by(group, timer.until_at)
      end
      open.lease(group, serial, held, timer)
    end
  end
  return function(_, serial, held)
    held.receipt, held.error = nil, error or held.error
    if how == 'snooze' then
      held.next_attempt = held.attempt
      delivery.repeat_at(group, serial, held, shard.after(duration_ms))
    elseif how == 'reject' then
      delivery.bury(group, serial, held, delivery.REJECTED, shard.now)
    else
      delivery.fail(group, serial, held, duration_ms)
    end
  end
end

return serve_group(function(group, how, duration_ms, has_error, error, receipts)
  local serials, leases, positions, stale, width = {}, {}, {}, {}, 2 * place.SERIAL_BYTES
  for index = 1, #receipts / width do
    serials[index], leases[index] = struct.unpack('c7c7', receipts, (index - 1) * width + 1)
  end
  if how == 'ack' then
    positions = open.finish_plain(group, serials, leases)
  else
    for index = 1, #serials do positions[index] = index end
    shard.messages:prefetch(serials)
  end
  if #positions == 0 then return stale end

  open.prefetch(group, serials)
  local settle = settlement(group, how, tonumber(duration_ms), has_error == '1' and error)
  for _, index in ipairs(positions) do
    local held = open.load(group, serials[index])
    if held and held.receipt == leases[index] then
      settle(group, serials[index], held)
    else
      table.insert(stale, index - 1)
    end
  end
  return stale
end)
