-- How far a group has come with a message, as `progress.rs` reads it.

local delivery = require('delivery')
local groups = require('group')
local history = require('history')
local open = require('open')
local shard = require('shard')

local function state_of(held)
  return held.stage == open.DEAD and rust.DeliveryState.Dead
    or held.stage == open.LEASED and rust.DeliveryState.Leased
    or held.stage == open.REPEAT and held.at > shard.now and rust.DeliveryState.Retrying
    or rust.DeliveryState.Waiting
end

-- Also gives about how many bytes that takes.
return function(group, message, is_due)
  local serial = message.serial
  local held = is_due and open.peek(group, serial)
  local events = is_due and history.events(group, serial) or ''
  if not held or held.stage == open.DONE then
    local is_done = held or is_due and groups.is_before_cursor(group, message.position)
    local state = is_done and rust.DeliveryState.Done or rust.DeliveryState.Waiting
    return { group.name, state, events, is_done and history.outcome(group, message), false },
      #group.name + #events
  end
  local error = open.error(group, serial, held)
  -- A lease that is given up spends no attempt.
  local next_attempt = held.stage == open.LEASED and held.attempt or held.next_attempt
  local details = {
    held.attempt, next_attempt, error, held.at or false, held.never_expires or false,
    held.stage == open.DEAD and delivery.dead_reason(held),
  }
  return { group.name, state_of(held), events, false, details },
    #group.name + #events + #(error or '')
end
