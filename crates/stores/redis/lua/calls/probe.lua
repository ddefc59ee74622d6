-- Gives how many changes this node has made in a slot, and how many all nodes have.
--
-- As a script that may write, it is refused wherever writes are.

local changes = require('changes')

local total = 0
for _, count in ipairs(redis.call('HVALS', changes.key)) do total = total + count end
return { changes.own(), total }
