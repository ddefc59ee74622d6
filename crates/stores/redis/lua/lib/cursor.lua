-- What becomes of the messages that a group's cursor comes to.

local groups = require('group')
local open = require('open')
local position = require('position')
local shard = require('shard')

local cursor = {}

local function takes_tag(group, tag)
  local tags = groups.rules(group).tags
  if tags and not group.tags then
    group.tags = {}
    for _, each in ipairs(tags) do group.tags[each] = true end
  end
  return not tags or group.tags[tag]
end

-- Whether the group takes the message up; it skips the others.
function cursor.wants(group, message, is_replay)
  local serial = message.serial
  local held = is_replay and open.peek(group, serial)
  if held and held.stage ~= open.DONE then return false end
  if held then
    open.remove(group, serial, held)
  elseif is_replay then
    require('history').unseal(group, serial)
  end
  if held or not takes_tag(group, message.tag) then
    shard.note_finished(serial)
    return false
  end
  return true
end

-- Whether it was taken up under earlier tags, and has neither gone out nor been redriven since.
function cursor.is_unwanted(group, message, held)
  if held.attempt > 0 or takes_tag(group, message.tag) then return false end
  local stored = require('history').events(group, message.serial)
  return require('events').last_kind(stored) ~= rust.EventKind.Redriven
end

function cursor.pass(group, at)
  group.cursor, group.is_changed = position.after(at), true
end

return cursor
