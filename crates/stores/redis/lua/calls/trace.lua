-- Gives a message's record, its body if that is kept apart, whether it is due, and each group's
-- name, state, attempt and error. Gives nothing if there is no such message.

local catch_up = require('catch_up')
local groups = require('group')
local open = require('open')
local record = require('record')
local serve = require('serve')
local shard = require('shard')

local function trace(group, message, is_due)
  local held = open.peek(group, message.serial)
  if not held or held.stage == open.DONE then
    local is_done = held or is_due and groups.is_before_cursor(group, message.position)
    local state = is_done and rust.DeliveryState.Done or rust.DeliveryState.Waiting
    return { group.name, state, 0, false }
  end
  local state = held.stage == open.DEAD and rust.DeliveryState.Dead
    or held.stage == open.LEASED and rust.DeliveryState.Leased
    or held.stage == open.REPEAT and held.at > shard.now and rust.DeliveryState.Retrying
    or rust.DeliveryState.Waiting
  return { group.name, state, held.attempt, open.error(group, message.serial, held) }
end

return serve(function(serial)
  local message, traces = record.load(serial), {}
  if not message then return nil end
  local is_due = shard.is_due(message.position)
  for index, group in ipairs(message.is_cancelled and {} or groups.load_all()) do
    if not catch_up.group(group) then return nil, 'again' end
    traces[index] = trace(group, message, is_due)
  end
  return { message.text, record.body(message), is_due, traces }
end)
