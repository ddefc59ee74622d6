-- Gives whether the topic has foreign ids and, if there is a message of this name: its serial, its
-- record, its body if that is kept apart, whether it is due, and each group's progress.

local catch_up = require('catch_up')
local groups = require('group')
local names = require('names')
local progress = require('progress')
local record = require('record')
local serve = require('serve')
local shard = require('shard')

return serve(function(name)
  local message, rows = names.load(name), {}
  if not message then return { shard.meta.has_foreign or false, false } end
  local is_due = shard.is_due(message.position)
  for index, group in ipairs(message.is_cancelled and {} or groups.load_all()) do
    if not catch_up.group(group) then return nil, 'again' end
    rows[index] = progress(group, message, is_due)
  end
  return { false, { message.serial, message.text, record.body(message), is_due, rows } }
end)
