-- Settles the receipts, each a message's serial and then that of its lease. An event keeps the
-- first `kept_bytes` of the error. An ack has each receipt only once.
--
-- Gives how many it has come to, and the indexes of the stale ones among them, from 0.

local buffer = require('buffer')
local groups = require('group')
local history = require('history')
local open = require('open')
local position = require('position')
local serve_group = require('serve_group')
local shard = require('shard')

-- This and the next make a function that settles one message, or returns that its receipt is stale.
local function extension(group, duration_ms)
  local rules, timers = groups.rules(group), {}
  local asked = shard.after(duration_ms or rules.lease_ms)
  return function(serial, held)
    local latest = rules.timeout_ms and (held.began or shard.now) + rules.timeout_ms or math.huge
    if latest <= shard.now then return true end
    local until_at = math.min(asked, latest)
    if held.stage ~= open.LEASED or until_at < held.at then groups.wake_by(group, until_at) end
    timers[until_at] = timers[until_at] or open.start_timer(group, until_at)
    open.lease(group, serial, held, timers[until_at])
  end
end

local function ending(group, how, duration_ms, error, kept_error, by)
  local delivery = require('delivery')
  return function(serial, held)
    held.receipt = nil
    if error then open.set_error(group, serial, held, error) end
    if how == rust.SettleKind.Ack then
      delivery.ack(group, serial, held, by)
    elseif how == rust.SettleKind.Snooze then
      history.note(group, serial, rust.EventKind.Snoozed, shard.now, by, held.attempt)
      delivery.snooze(group, serial, held, duration_ms)
    else
      history.note(group, serial, rust.EventKind.Nacked, shard.now, by, held.attempt, kept_error)
      if how == rust.SettleKind.Reject then
        delivery.make_dead(group, serial, held, rust.DeadReason.Rejected, shard.now)
      else
        delivery.fail(group, serial, held, duration_ms)
      end
    end
  end
end

return serve_group(function(group, how, duration_ms, has_error, error, kept_bytes, by, receipts)
  local indexes, stale, width = {}, {}, 2 * position.SERIAL_BYTES
  local count = #receipts / width
  how, duration_ms, error = tonumber(how), tonumber(duration_ms), has_error == '1' and error
  -- An ack reads no record.
  if how ~= rust.SettleKind.Ack then count = math.min(count, shard.step(count)) end
  local serials, leases = buffer.list(count), buffer.list(count)
  for index = 1, count do
    serials[index], leases[index] = struct.unpack('c7c7', receipts, (index - 1) * width + 1)
  end
  if how == rust.SettleKind.Ack then
    indexes = open.finish_plain(group, serials, leases, history.ack_seal(by, 1))
  else
    for index = 1, #serials do indexes[index] = index end
    shard.messages:prefetch(serials)
    if how ~= rust.SettleKind.Extend then history.prefetch(group, serials) end
  end
  if #indexes == 0 then return { count, stale } end

  open.prefetch(group, serials)
  local settle = how == rust.SettleKind.Extend and extension(group, duration_ms)
    or ending(group, how, duration_ms, error, error and error:sub(1, kept_bytes), by)
  for _, index in ipairs(indexes) do
    if how ~= rust.SettleKind.Ack and index > 1 and shard.must_stop() then
      return { index - 1, stale }
    end
    local held = open.load(group, serials[index])
    if not held or held.receipt ~= leases[index] or settle(serials[index], held) then
      table.insert(stale, index - 1)
    end
  end
  return { count, stale }
end)
