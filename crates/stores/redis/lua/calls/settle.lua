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
  local serials, leases, stale, width = {}, {}, {}, place.SERIAL_BYTES
  for index = 1, #receipts / (2 * width) do
    serials[index], leases[index] = struct.unpack('c7c7', receipts, (index - 1) * 2 * width + 1)
  end
  open.prefetch(group, serials)
  if how ~= 'ack' then shard.messages:prefetch(serials) end
  local settle = settlement(group, how, tonumber(duration_ms), has_error == '1' and error)
  for index = 1, #serials do
    local serial = serials[index]
    local held = open.peek(group, serial)
    if held and held.receipt == leases[index] then
      -- A plain ack changes nothing in what it shares.
      settle(group, serial, how == 'ack' and not held.place and held or open.load(group, serial))
    else
      stale[#stale + 1] = index - 1
    end
  end
  return stale
end)
