-- Redrives the dead letters with these serials, in line order, or without a spread discards them.
--
-- Gives their number.

local delivery = require('delivery')
local open = require('open')
local place = require('place')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')

local function redrive(group, serial, held, spread_ms)
  held.attempt, held.next_attempt = 0, 1
  held.is_ageless = held.is_ageless or held.reason == delivery.EXPIRED
  if delivery.ask_for_key(group, serial, held, record.load(serial).key) then
    delivery.repeat_at(group, serial, held, shard.now + math.floor(math.random() * spread_ms))
  end
end

return serve_group(function(group, spread_ms)
  local serials, letters = { unpack(ARGV, shard.FIRST_ARGUMENT + 2) }, {}
  local is_chosen = {}
  open.prefetch(group, serials)
  for _, serial in ipairs(serials) do
    local held = open.load(group, serial)
    if held and held.stage == open.DEAD and not is_chosen[serial] then
      is_chosen[serial] = true
      table.insert(letters, held)
    end
  end
  table.sort(letters, function(first, second) return place.precedes(first.place, second.place) end)
  local resolve = spread_ms == '' and delivery.finish or redrive
  for _, held in ipairs(letters) do
    resolve(group, place.serial(held.place), held, tonumber(spread_ms))
  end
  return #letters
end)
